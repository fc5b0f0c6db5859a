"""Mail that is too large, too deep or malformed."""

import random
from unittest.mock import patch

import pytest

from notifications import receive_email
from notifications.inbound import bodies, html_lines, matching, parsing
from tests.inbound.clients import CLIENTS, TYPED
from tests.inbound.samples import SAMPLES
from tests.support.replying import new_mails, notify

TEXT, HTML = b"Content-Type: text/plain\n\n", b"Content-Type: text/html\n\n"


def head(sent, number=0):
    return f"From: {sent.to[0]}\nTo: {sent.reply_to[0]}\nMessage-ID: <{number}@example.com>\n".encode()


def nested(depth):
    return (
        b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(depth))
        + TEXT
        + b"Hi"
    )


def parts(count):
    return b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nHi\n" * count


def test_mail_past_a_limit_is_refused_and_its_sender_told(sent, texts):
    within = [nested(parsing.MAX_NESTING), parts(parsing.MAX_PARTS - 1), HTML + b"<div>" * 150 + b"Hi"]
    past = [
        TEXT + b"a" * parsing.MAX_BYTES,
        TEXT + b"\r" * (parsing.MAX_LINES + 1),
        TEXT + b"a" * (bodies.MAX_TEXT_BYTES + 1),
        TEXT + b"Hi" + b"\n" * bodies.MAX_TEXT_LINES,
        nested(parsing.MAX_NESTING + 1),
        nested(5_000),
        b"Content-Type: message/rfc822\n\n" * 5_000,
        parts(parsing.MAX_PARTS),
        HTML + b"<div>" * html_lines.MAX_NESTING + b"Hi",
        HTML + b"<blockquote>" * 50_000 + b"Hi",
    ]
    for number, body in enumerate(past):
        assert receive_email(head(sent, number) + body) == "refused"
        [notice] = new_mails()
        assert "too large or too complex" in notice.body
    assert {receive_email(head(sent, f"within{n}") + body) for n, body in enumerate(within)} == {"accepted"}


def test_long_reply_to_a_long_mail_is_refused_and_a_short_one_taken(ana, ben, issue):
    sent = notify(ana, ben, issue, "word " * 10_000)
    with patch.object(matching, "MAX_COMPARISONS", 1_000_000):
        found = [receive_email(head(sent, lines) + TEXT + b"Hi\n" * lines) for lines in (90, 110)]
    assert found == ["accepted", "refused"]


def test_body_of_a_strangers_mail_is_never_parsed(sent, monkeypatch):
    monkeypatch.delattr(parsing, "whole")
    assert receive_email(head(sent).replace(b"From: ", b"From: not.") + nested(5_000)) == "dropped"


@pytest.mark.parametrize(
    "header",
    [
        b"Cc: " + b"(" * 5_000,
        b"Subject: =?unknown?b?####?= =?utf-8?b?a?= \xff\x00",
        b"Subject: =?utf-8?q?a?= \\u12 \\ud800",
        b"Content-Type: text/plain; charset=unknown",
        b"Content-Type: text/plain; charset=hex",
        b"Content-Type: text/plain; charset=punycode",
        b"Content-Type: text/plain; charset*=a; charset*0=b",
        b'Content-Type: text/plain; a="' + b";" * 50_000,
    ],
    ids=lambda header: ascii(header[:60]),
)
def test_malformed_header_costs_no_text(header, sent, texts):
    assert (receive_email(head(sent) + header + b"\n\nHi"), texts) == ("accepted", ["Hi"])


@pytest.mark.parametrize("boundary", [b"", b"; boundary*=a; boundary*0=b", b"; boundary*=idna''b"])
def test_mail_whose_parts_cannot_be_found_is_refused(boundary, sent):
    assert (
        receive_email(head(sent) + b"Content-Type: multipart/mixed" + boundary + b"\n\n--b\n\nHi")
        == "refused"
    )


ROUNDS = 200
SCRAPS = [
    *b'\n|\n\n|\r|\x00|\xff\xfe|\xed\xa0\x80|=|=?utf-8?b?|?=|"|;|*0*=|(|\\|\n> |\n-- \n|\n--|:\n'.split(b"|"),
    *b"<blockquote>|</div>|<pre>|<li>|<!--|<![|&#xd800;|<img src=cid:>".split(b"|"),
    b"\nContent-Type: text/html; charset=utf-16\n",
    b"\nContent-Type: message/delivery-status\n",
    b"\nContent-Transfer-Encoding: base64\n",
    b"\nContent-Transfer-Encoding: uuencode\n",
    b"\nFrom: Belfry <belfry@localhost>\nTo: a\nSubject: b\n",
]


def mangled(raw, chance):
    for _ in range(chance.randint(1, 6)):
        start = chance.randrange(min(len(raw), chance.choice([300, len(raw)])) + 1)
        stop = start + chance.choice([0, 0, 1, 20, 400])
        raw = raw[:start] + chance.choice([*SCRAPS, chance.randbytes(3), raw[start:stop] * 3]) + raw[stop:]
    return raw


def test_mangled_mail_never_crashes_and_never_gives_away_a_secret(sent, texts):
    chance, secrets = (
        random.Random(25),
        [sent.reply_to[0], sent.extra_headers["List-Unsubscribe"].strip("<>")],
    )
    seeds = [sample.mail("", "").split(b"\n", 2)[2] for sample in SAMPLES.values()]
    for client in CLIENTS * 4:
        mail = client(sent, chance.choice(list(TYPED.values())))
        del mail["From"], mail["To"], mail["Message-ID"]
        if mail.is_multipart():
            mail.set_boundary("sample")
        seeds.append(bytes(mail))
    outcomes = [receive_email(head(sent, n) + mangled(chance.choice(seeds), chance)) for n in range(ROUNDS)]
    assert outcomes.count("accepted") > ROUNDS / 2
    assert not any(secret in text for text in texts for secret in secrets)
