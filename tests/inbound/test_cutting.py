"""What `reply` gets of a mail: all that the user typed, and nothing of the mail that they quote."""

import re
from datetime import timedelta
from itertools import product
from textwrap import wrap
from urllib.parse import quote

import pytest
from django.utils import timezone

from notifications import Actor, Inbox, receive_email, refresh
from tests.inbound import clients, samples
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


@pytest.fixture
def thread(ana, ben, issue, time_machine):
    """A mail of several comments."""
    code = "```\nretry()\n```\nhttps://example.org/?a=1&b=2"
    for words in (FIRST, "+1", "We should add a retry.", code, "Thanks,\nBen"):
        Discussed.send(ana, actor=ben, subject=issue, payload={"words": words})
    time_machine.move_to(timezone.now() + timedelta(minutes=11))
    [sent] = new_mails()
    return sent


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


def test_other_languages_and_charsets(ana, issue, cut):
    issue.name = samples.ISSUE
    sent = notify(ana, Actor("Cleo"), issue, samples.WORDS)
    found = {name: cut(sample.mail(ana.email, sent.reply_to[0])) for name, sample in SAMPLES.items()}
    assert found == {name: sample.typed for name, sample in SAMPLES.items()}


def test_trimmed_quote_with_no_heading_is_cut_and_the_users_own_stays(sent, cut):
    assert (
        cut(answer(sent, f"> {FIRST}\nYes.\n\n> {SECOND}\nMe.\n\n> make notes"))
        == "Yes.\n\nMe.\n\n> make notes"
    )


def test_quote_that_is_past_recognition_stays_without_its_heading(sent, cut):
    typed = f"> {FIRST} Yes\nOr Monday."
    assert cut(answer(sent, f"On 1/4/27 10:00, Belfry wrote:\n{typed}")) == typed


def test_reply_to_ones_own_reply_leaves_out_both_quotes(ana, sent, cut):
    earlier = clients.gmail(sent, "First thought.\n" * 30, {FIRST: "Yes."}).get_body(["plain"]).get_content()
    text = f"Second thought.\n\nOn Mon, Jan 4, 2027 at 11:00 AM Ana <{ana.email}> wrote:\n{clients.quoted(earlier, {})}"
    assert cut(answer(sent, text)) == "Second thought."


def test_what_prepare_email_added_never_passes_for_typed(ana, ben, issue, cut, monkeypatch):
    def add_code(self, mail, user, notifications):
        mail.alternatives.clear()
        mail.attach_alternative(f"<body><p>{FIRST}</p><p>Your code is 4711</p><p>{SECOND}</p>", "text/html")

    monkeypatch.setattr(Discussed, "prepare_email", add_code)
    sent = notify(ana, ben, issue)
    assert cut(clients.outlook_html(sent, "Fine.", {SECOND: "I do."})) == "Fine.\n\nI do."


@pytest.mark.parametrize("change", ["edited", "renamed", "language and zone", "a month later"])
def test_quote_is_known_whatever_has_changed_since(change, ana, ben, issue, cut, time_machine):
    sent = notify(ana, ben, issue, key="comment")
    if change == "edited":
        Discussed.send(ana, actor=ben, subject=issue, key="comment", payload={"words": "Never mind."})
    elif change == "renamed":
        ben.first_name = "Benedict"
        ben.save()
        refresh(ben)
    elif change == "language and zone":
        Inbox(ana).configure(language="de", timezone="Asia/Tokyo")
    else:
        time_machine.move_to(timezone.now() + timedelta(days=40))
    new_mails()
    found = {one: cut(one(sent, "See below.", {FIRST: "Yes."})) for one in CLIENTS}
    assert found == dict.fromkeys(CLIENTS, "See below.\n\nYes.")


def test_answers_stay_in_an_unmarked_quote_that_is_trimmed(sent, cut):
    text = f"See below.\n\n{clients.outlook_heading(sent)}\n\nFirst this.\n{FIRST}\nwe ship on Friday\n{SECOND}\nMe"
    assert cut(answer(sent, text)) == "See below.\n\nFirst this.\n\nwe ship on Friday\n\nMe"


@pytest.mark.parametrize("client", [clients.outlook, clients.outlook_html, clients.gmail])
def test_answer_may_repeat_any_part_of_the_thread(client, thread, cut):
    for typed in (
        "+1",
        "Ben",
        "We should add a retry.",
        "Can view group",
        ":-)",
        "⭐",
        "7. https://example.org/a",
        "https://example.org/?a=1&b=3",
    ):
        assert cut(client(thread, inline={FIRST: typed})) == cut(client(thread, below=typed)) == typed


def test_short_answer_stays_under_an_unmarked_quote_that_ends_early(thread, cut):
    quote = f"{clients.outlook_heading(thread)}\n\nBen commented on Can view group\n{FIRST}"
    assert cut(answer(thread, f"{quote}\n+1\n\nThanks,\nAna")) == "+1\n\nThanks,\nAna"
    assert cut(answer(thread, f"Fine.\n\n{clients.outlook_heading(thread)}\n")) == "Fine."


def test_own_line_that_looks_like_a_heading_stays(sent, cut):
    for typed in (
        f"I am out until 14:00, but about this:\n> {FIRST}\nYes.",
        "At 10:15 Belfry said:\n> Error 500",
        "Note: ask cleo@example.org",
    ):
        assert {one: cut(one(sent, typed)) for one in CLIENTS} == dict.fromkeys(CLIENTS, typed)


def test_comment_that_is_mostly_a_quote_is_cut(ana, ben, issue, cut):
    quote = "\n".join(f"> Line {n} of what was said at some length last week" for n in range(30))
    sent = notify(ana, ben, issue, f"{quote}\nAgreed.")
    assert {cut(one(sent, "Fine.")) for one in CLIENTS} == {"Fine."}


def test_numbers_that_a_client_gives_a_list_do_not_pass_for_typed(ana, ben, issue, cut, monkeypatch):
    def add_list(self, mail, user, notifications):
        page = mail.alternatives.pop()[0]
        mail.attach_alternative(
            page.replace("</h1>", "</h1><ol><li>Read</li><li>Answer</li></ol>"), "text/html"
        )

    monkeypatch.setattr(Discussed, "prepare_email", add_list)
    assert cut(clients.outlook_html(notify(ana, ben, issue), "1. Fine.")) == "1. Fine."


def test_text_typed_on_a_marked_line_stays_and_what_a_filter_added_does_not(sent, cut):
    body = f"From outside.\n{sent.body}\nScanned for viruses.".replace(FIRST, f"{FIRST} Yes we shall")
    text = f"See below.\n\nOn 1/4/27 10:00, Belfry wrote:\n{clients.quoted(body, {})}"
    assert cut(answer(sent, text)) == f"See below.\n\n> {FIRST} Yes we shall"
    trimmed = f"On 1/4/27 10:00, Belfry wrote:\n> {FIRST}\n> {SECOND} Me"
    assert cut(answer(sent, trimmed)) == f"> {SECOND} Me"


def test_links_that_a_provider_has_rewritten_do_not_pass_for_typed(sent, cut):
    html = re.sub('href="[^"]+"', 'href="https://clicks.example.net/abc"', clients.html_of(sent))
    body = clients.as_text(html, "\n<{}>".format)
    for heading, mark in ("On 1/4/27 10:00, Belfry wrote:", "> "), (clients.outlook_heading(sent), ""):
        assert cut(answer(sent, f"Fine.\n\n{heading}\n\n{clients.quoted(body, {}, mark)}")) == "Fine."


def test_pictures_and_links_of_the_quote_do_not_pass_for_typed(ana, ben, issue, cut, monkeypatch):
    monkeypatch.setattr(Discussed, "image", lambda self, actor: "/ben.png")
    sent = notify(ana, ben, issue, f"https://example.org/plan\n{FIRST}")
    assert "ben.png" in clients.html_of(sent)
    found = {cut(one(sent, "Fine.", {FIRST: "https://example.org/notes"})) for one in CLIENTS}
    assert found == {"Fine.\n\nhttps://example.org/notes"}


def test_mail_that_is_pasted_in_place_of_the_quote_stays(sent, cut):
    for pasted in (
        f"{'_' * 32}\nFrom: c@example.org\nSent: Monday\nTo: Ana\nSubject: Red build\n\nIt is red.",
        "On 1/3/27 09:00, Cleo <c@example.org> wrote:\n> It is red.",
    ):
        assert cut(answer(sent, text := f"I got this:\n\n{pasted}\n\nIs it true?")) == text


def test_comment_that_quotes_another_is_cut_twice(ana, ben, issue, cut):
    long = " ".join(f"word{n}" for n in range(60))
    sent = notify(ana, ben, issue, f"{long}\n\n> As I said: {long}\n\n{FIRST}")
    assert {cut(one(sent, "Fine.", {FIRST: "Yes."})) for one in CLIENTS} == {"Fine.\n\nYes."}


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


def test_halves_of_wrapped_links_do_not_pass_for_typed(ana, ben, issue, cut):
    Inbox(ana).watch(issue)
    sent = notify(ana, ben, issue)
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
