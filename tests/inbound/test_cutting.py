"""What `reply` gets of a mail: all that the user typed, and nothing of the mail that they quote."""

import re
from datetime import timedelta
from itertools import product
from textwrap import wrap
from urllib.parse import quote

import pytest
from django.utils import timezone

from notifications import Inbox, receive_email
from notifications.models import Delivery
from tests.inbound import clients
from tests.inbound.clients import CLIENTS, TYPED
from tests.inbound.samples import SAMPLES
from tests.support.replying import WORDS, answer, new_mails, notify
from tests.support.types.conversations import Discussed

FIRST, SECOND = WORDS.split("\n")


@pytest.fixture
def cut(texts):
    def cut(mail):
        outcome = receive_email(bytes(mail))
        return texts.pop() if outcome == "accepted" else outcome

    return cut


@pytest.mark.parametrize("client", CLIENTS)
def test_reply_is_what_was_typed_above_within_and_below_the_quote(client, sent, cut):
    assert {name: cut(client(sent, above=typed)) for name, typed in TYPED.items()} == TYPED
    assert cut(client(sent, below="At the bottom.\n\nTwo paragraphs.")) == "At the bottom.\n\nTwo paragraphs."
    # The first answer is a word of the question.
    inline = {FIRST: "Friday", SECOND: "I do:\n\n- today\n- https://example.org/notes"}
    assert (
        cut(client(sent, "See below.", inline, "Bye")) == f"See below.\n\nFriday\n\n{inline[SECOND]}\n\nBye"
    )
    assert cut(client(sent, inline={FIRST: TYPED["code"]})) == TYPED["code"]
    assert cut(client(sent)) == "refused"


@pytest.mark.parametrize(
    "client", [clients.gmail, clients.outlook, clients.outlook_html, clients.thunderbird]
)
def test_answers_within_a_thread_stay_when_the_watch_is_gone(client, ana, ben, issue, cut, time_machine):
    Inbox(ana).watch(issue)
    for words in (FIRST, "Hello", SECOND):
        Discussed.publish(actor=ben, subject=issue, payload={"words": words})
    assert new_mails() == []
    time_machine.move_to(timezone.now() + timedelta(minutes=11))
    [sent] = new_mails()
    assert "You watch" in sent.body
    mail = client(sent, "See below.", {FIRST: "Yes.", SECOND: "I do."})
    assert cut(mail) == "See below.\n\nYes.\n\nI do."
    Inbox(ana).unwatch(issue)
    assert cut(client(sent, "Leaving.", {FIRST: "No."})) == "Leaving.\n\nNo."


def test_other_languages_and_charsets(ana, sent, cut):
    found = {name: cut(sample.mail(ana.email, sent.reply_to[0])) for name, sample in SAMPLES.items()}
    assert found == {name: sample.typed for name, sample in SAMPLES.items()}


def test_trimmed_quote_with_no_heading_is_cut_and_the_users_own_stays(sent, cut):
    assert (
        cut(answer(sent, f"> {FIRST}\nYes.\n\n> {SECOND}\nMe.\n\n> make notes"))
        == "Yes.\n\nMe.\n\n> make notes"
    )


def test_answers_stay_in_a_quote_that_the_site_cannot_write_again(sent, cut):
    text = "On 1/4/27 10:00, Belfry wrote:\n> Too blue?\nNo.\n\n> Too big?\nYes.\n> Cleo"
    assert cut(answer(sent, text)) == "No.\n\nYes."


def test_reply_to_ones_own_reply_leaves_out_both_quotes(ana, sent, cut):
    earlier = clients.gmail(sent, "First thought.").get_body(["plain"]).get_content()
    text = f"Second thought.\n\nOn Mon, Jan 4, 2027 at 11:00 AM Ana <{ana.email}> wrote:\n{clients.quoted(earlier, {})}"
    assert cut(answer(sent, text)) == "Second thought."


def test_what_email_context_added_never_passes_for_typed(ana, ben, issue, cut, monkeypatch):
    monkeypatch.setattr(Discussed, "email_context", lambda self, user, notification: {})
    sent = notify(ana, ben, issue)
    sent.alternatives[0] = (
        clients.interrupted(sent.alternatives[0][0], {FIRST: "Your code is 4711"}),
        "text/html",
    )
    assert cut(clients.outlook_html(sent, "Fine.", below="Bye")) == "Fine.\n\nBye"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Fine.\n\n-- \nAna Sample\n+1 555 0100", "Fine."),
        ("Fine.\n--\nAna", None),
        (
            "Fine.\n-- \n" + "\n".join(f"Step {n}" for n in range(12)),
            "Fine.\n--\n" + "\n".join(f"Step {n}" for n in range(12)),
        ),
        ("Sent from my iPhone\nis what the bug report says.", None),
    ],
)
def test_only_a_marked_signature_is_cut(text, kept, sent, cut):
    assert cut(answer(sent, text)) == (kept or text)


@pytest.mark.parametrize("can_be_written_again", [True, False])
def test_halves_of_wrapped_links_do_not_pass_for_typed(can_be_written_again, sent, cut):
    if not can_be_written_again:
        Delivery.objects.all().delete()
    heading = f"From: {sent.from_email}\nSent: Monday\nSubject: {sent.subject}"
    filtered = re.sub(r"http\S+", lambda link: f"<https://filter.example.net/?u={quote(link[0])}>", sent.body)
    for body, width in product([sent.body, filtered], [40, 57]):
        wrapped = re.sub(r"\S*http\S+", lambda link, n=width: "\n".join(wrap(link[0], n)), body)
        assert cut(answer(sent, f"Fine.\n\n{heading}\n\n{wrapped}\nBye")) == "Fine.\n\nBye"


def test_padded_quoted_printable_is_joined(sent, cut):
    mail = answer(sent)
    mail.set_content(long := "Grüße " * 30 + "Ana", cte="quoted-printable")
    assert cut(bytes(mail).replace(b"=\n", b"= \t\r\n")) == long


def test_flowed_text_is_joined_with_or_without_its_spaces(sent, cut):
    mail = answer(sent)
    mail.set_content(
        "金曜日で \n大丈夫です。\nsee  \nyou", params={"format": "Flowed", "delsp": "Yes"}, cte="8bit"
    )
    assert cut(mail) == "金曜日で大丈夫です。\nsee you"


def test_html_becomes_plain_text(sent, cut):
    html = """<!-- note --><script>alert(1)</script><div style="display: none">preview</div>
        <p>See <a href="https://example.org/plan">the   plan</a> and <a href="https://example.org/">example.org</a>
        <img alt="👍" src="https://example.org/e.png"><p>1 &lt; 2</p>
        <ol><li><p class="MsoNormal">one</p><li>two<ul><li>half</ul></ol><pre>if x:\n    y()</pre>
        <table><tr><td>a</td><td>b</td></tr></table>
        <blockquote style="margin:0 0 0 40px;border:none">indented</blockquote><blockquote>cited</blockquote>"""
    assert cut(clients.html_only(sent, html)).split("\n") == [
        "See the plan <https://example.org/plan> and example.org 👍",
        "",
        "1 < 2",
        "",
        "1. one",
        "2. two",
        "  - half",
        "if x:",
        "    y()",
        "a b",
        "indented",
        "> cited",
    ]


def test_html_is_read_where_the_plain_part_is_blank(sent, cut):
    mail = answer(sent, " ")
    mail.add_alternative("<p>Fine.</p>", "html")
    assert cut(mail) == "Fine."


def test_secrets_of_our_mail_never_reach_reply(sent, cut):
    address, link = sent.reply_to[0], sent.extra_headers["List-Unsubscribe"].strip("<>")
    token, signature = re.search(r"\+(\w+)@", address)[1], link[-43:]
    for pasted in (
        f"{address} {link}",
        f"<MAILTO:{address.upper()}>",
        f"https://safelinks.example.net/?url={quote(link, safe='')}&data={quote(address, safe='')}",
        f"| {address[:30]}\n{address[30:]} {link[:-20]}\n{link[-20:]}",
        f"reply+{token} (at) in.example.com",
    ):
        found = cut(answer(sent, f"Why is this here? {pasted} Odd."))
        assert found.startswith("Why is this here?")
        assert found.endswith("Odd.")
        assert not any(
            part.lower() in found.lower()
            for part in (token[:20], token[-12:], signature[:20], signature[-12:])
        )


def test_text_that_only_looks_like_a_secret_stays(sent, cut):
    text = f"Write to {'a' * 40}@example.org about notifications/models.py:{'b' * 43}"
    assert cut(answer(sent, text)) == text
