"""Mail about one thing: threads, a type's own mail, and the watch for which it came."""

import re

import pytest
from bs4 import BeautifulSoup
from django.utils.translation import gettext_lazy

from notifications import ON, Action, Actor, Inbox
from notifications.delivery import envelopes
from notifications.models import Delivery
from tests.support.pager import tell
from tests.support.types.conversations import Discussed, new_issue, new_project
from tests.support.types.delivery import Mailed

pytestmark = pytest.mark.usefixtures("clock")

MAILED = {"channels": {"inbox": ON, "email": ON}}


@pytest.fixture
def issue(db):
    return new_issue(new_project())


@pytest.fixture
def templates(settings):
    def add(**by_name):
        [engine] = settings.TEMPLATES
        found = {f"notifications/email/{name}/body.txt": text for name, text in by_name.items()}
        loaders = [
            ("django.template.loaders.locmem.Loader", found),
            "django.template.loaders.app_directories.Loader",
        ]
        settings.TEMPLATES = [engine | {"APP_DIRS": False, "OPTIONS": {"loaders": loaders}}]

    return add


def comment(to, subject, words, name="Ben", **options):
    tell(to, Discussed, words, subject=subject, actor=Actor(name), **options)


def said(text):
    return re.findall(r"Word \w+", text)


def test_thread_holds_one_subject_of_all_its_types_oldest_first(
    ana, issue, mailoutbox, clock, declare, monkeypatch
):
    monkeypatch.setattr(Discussed, "bundle_text", "{actor} and {others} more")
    closed = declare(
        "closed", text="Word closed", thread_title="{subject}", display_name=Discussed.display_name, **MAILED
    )
    other = new_issue(issue.content_type, "Other")
    for n in range(25):
        comment(ana, issue, f"Word {n}")
    clock.run_after(minutes=3)
    comment(ana, other, "Word other")
    closed.send(ana, subject=issue)
    tell(ana, Mailed, "Word plain", subject=issue)
    clock.run_after(minutes=7)
    [thread] = mailoutbox
    expected = [*(f"Word {n}" for n in range(25)), "Word closed"]
    assert (thread.subject, said(thread.body), said(thread.alternatives[0].content)) == (
        "Broken link",
        expected,
        expected,
    )
    comment(ana, issue, "Word later")
    clock.run_after(minutes=10)
    by_words = {said(mail.body)[0]: mail for mail in mailoutbox}
    assert {words: mail.subject for words, mail in by_words.items()} == {
        "Word 0": "Broken link",
        "Word other": "Other",
        "Word plain": "Word plain",
        "Word later": "Broken link",
    }
    threads = [by_words[f"Word {one}"].extra_headers["References"] for one in (0, "later", "other")]
    assert threads[0] == threads[1] != threads[2]
    assert len({mail.extra_headers["Message-Id"] for mail in mailoutbox}) == 4


@pytest.mark.parametrize("digest", [None, {"every": "daily"}])
def test_thread_is_in_the_order_of_the_calls(ana, issue, mailoutbox, clock, digest):
    Inbox(ana).configure(digest=digest)
    Inbox(ana).watch(issue)
    Discussed.publish(subject=issue, payload={"words": "Word published"})
    comment(ana, issue, "Word sent")
    clock.run_after()
    clock.run_after(days=1)
    assert said(mailoutbox[0].body) == ["Word published", "Word sent"]


def test_very_long_thread_counts_its_oldest(ana, issue, mailoutbox, clock, monkeypatch):
    monkeypatch.setattr(envelopes, "MAX_LINES", 2)
    for n in range(5):
        comment(ana, issue, f"Word {n}")
    clock.run_after(minutes=10)
    assert (said(mailoutbox[0].body), "and 3 more" in mailoutbox[0].body) == (["Word 3", "Word 4"], True)


def test_title_is_translated_and_needs_no_subject(ana, mailoutbox, clock, declare):
    Inbox(ana).configure(language="de")
    kind = declare(thread_title=gettext_lazy("Monday"), **MAILED)
    kind.send(ana)
    kind.send(ana)
    clock.run_after(minutes=10)
    assert [mail.subject for mail in mailoutbox] == ["Montag", "Montag"]


def test_digest_stays_one_mail_with_a_section_for_each_thread(ana, issue, mailoutbox, clock):
    Inbox(ana).configure(digest={"every": "daily"})
    other = new_issue(issue.content_type, "Other")
    for subject, words in ((issue, "a1"), (other, "b1"), (issue, "a2")):
        comment(ana, subject, f"Word {words}")
    tell(ana, Mailed, "Word plain")
    clock.run_after(days=1)
    [mail] = mailoutbox
    found = re.findall(r"Word \w+|== .* ==", mail.body)
    assert found == ["Word plain", "== Broken link ==", "Word a1", "Word a2", "== Other ==", "Word b1"]
    assert ("References" in mail.extra_headers, mail.reply_to) == (False, [])


def test_own_template_gets_a_thread_as_lines(ana, issue, mailoutbox, clock, templates, monkeypatch):
    templates(discussed="{{ greeting }}{% for line in lines %} {{ line.name }}={{ line.body }}{% endfor %}")
    monkeypatch.setattr(Discussed, "email_context", lambda self, user, item: {"greeting": item.body})
    comment(ana, issue, "one")
    comment(ana, issue, "two", "Cleo")
    clock.run_after(minutes=10)
    assert [mail.body for mail in mailoutbox] == ["two Ben=one Cleo=two"]


def test_type_with_its_own_template_is_never_merged(ana, mailoutbox, clock, templates, declare):
    templates(shipped="Parcel {{ notification.payload.words }}", broken="{% if %}")
    shipped, broken = declare("shipped", **MAILED), declare("broken", **MAILED)
    for kind, words in ((shipped, "1"), (broken, ""), (shipped, "2"), (Mailed, "Word a"), (Mailed, "Word b")):
        tell(ana, kind, words)
    clock.run_after(minutes=10)
    assert sorted(said(mail.body) or [mail.body] for mail in mailoutbox) == [
        ["Parcel 1"],
        ["Parcel 2"],
        ["Word b", "Word a"],
    ]
    assert list(Delivery.objects.filter(finished_at=None).values_list("event__type", flat=True)) == ["broken"]


def invoice(self, mail, user, notifications):
    mail.cc, mail.subject = ["accounts@example.com"], f"Invoice for {user.username}"
    for one in notifications:
        mail.attach(f"{one.payload['words']}.pdf", b"%PDF", "application/pdf")


def attached(mail):
    return [part.get_filename() for part in mail.iter_attachments()]


def test_prepare_email_has_the_last_word(ana, smtp, clock, declare):
    single = declare("single", prepare_email=invoice, **MAILED)
    bundled = declare("bundled", prepare_email=invoice, bundle_text="{others} more", **MAILED)
    for kind, words in ((single, "1"), (single, "2"), (bundled, "3"), (bundled, "4")):
        tell(ana, kind, words)
    clock.run_after(minutes=10)
    mails = smtp.mails_to("accounts@example.com")
    assert sorted(map(attached, mails)) == [["1.pdf"], ["2.pdf"], ["3.pdf", "4.pdf"]]
    assert {mail["Subject"] for mail in mails} == {"Invoice for ana"}


def test_digest_takes_attachments_and_goes_to_nobody_else(ana, smtp, clock, declare):
    Inbox(ana).configure(digest={"every": "daily"})
    for name in ("first", "second"):
        tell(ana, declare(name, prepare_email=invoice, **MAILED), name)
    for _ in range(20):
        tell(ana, Mailed, "Private")
    clock.run_after(days=1)
    [mail] = smtp.mails
    assert (attached(mail), mail["Cc"]) == (["first.pdf", "second.pdf"], None)
    assert mail["Subject"] == "Your daily digest: 22 new notifications"


def test_cc_gets_no_line_of_another_type(ana, issue, mailoutbox, clock, declare):
    copied = declare(text="Word public", thread_title="{subject}", prepare_email=invoice, **MAILED)
    comment(ana, issue, "Word internal")
    tell(ana, copied, subject=issue)
    clock.run_after(minutes=10)
    assert {said(mail.body)[0]: len(mail.cc) for mail in mailoutbox} == {"Word internal": 0, "Word public": 1}


def test_footer_names_the_watch_and_offers_to_stop(ana, issue, mailoutbox, clock, client):
    Inbox(ana).watch(issue.content_type)
    Discussed.publish(subject=issue, payload={"words": "Hello"})
    clock.run_after()
    clock.run_after(minutes=10)
    [mail] = mailoutbox
    url = re.search(r"You watch [\w |]*website\.\nStop watching Broken link: (\S+)", mail.body)[1]
    assert url in mail.alternatives[0].content
    client.force_login(ana)
    client.post(url)
    assert (
        Inbox(ana).is_watching(issue, issue.content_type),
        Inbox(ana).is_watching(issue.content_type),
    ) == (False, True)


@pytest.mark.parametrize("watched", ["issue", "project"])
def test_link_to_stop_outlasts_the_notification(watched, ana, issue, mailoutbox, clock, client):
    Inbox(ana).watch(issue if watched == "issue" else issue.content_type)
    Discussed.publish(subject=issue, payload={"words": "Hello"})
    clock.run_after()
    clock.run_after(minutes=10)
    Discussed.retract(subject=issue)
    clock.run_after(days=2)
    client.force_login(ana)
    page = client.get(re.search(r"Stop watching Broken link: (\S+)", mailoutbox[0].body)[1], follow=True)
    form = BeautifulSoup(page.content, "html.parser").select_one(".belfry-watch form")
    assert Inbox(ana).is_watching(issue, issue.content_type)
    client.post(form["action"], {one["name"]: one["value"] for one in form.select("[name]")})
    assert not Inbox(ana).is_watching(issue, issue.content_type)


def test_a_reply_is_about_one_subject(ana, issue, mailoutbox, clock, configure, monkeypatch):
    configure(REPLY_TO="reply+{token}@in.example.com")
    monkeypatch.setattr(Discussed, "thread_title", None)
    for subject in (issue, issue, new_issue(issue.content_type, "Other")):
        comment(ana, subject, "Word said")
    tell(ana, Mailed)
    clock.run_after(minutes=10)
    assert sorted((len(said(mail.body)), len(mail.reply_to)) for mail in mailoutbox) == [
        (0, 0),
        (1, 1),
        (2, 1),
    ]


def test_buttons_of_a_thread_appear_once(ana, issue, mailoutbox, clock, monkeypatch):
    monkeypatch.setattr(Discussed, "actions", [Action("resolve", "Resolve")])
    for count in (1, 2):
        for _ in range(count):
            comment(ana, issue, "Hello", "<i>Ben</i>")
        clock.run_after(minutes=10)
        html = mailoutbox[-1].alternatives[0].content
        assert (html.count(">Resolve<"), html.count("<b>&lt;i&gt;Ben&lt;/i&gt;</b> commented")) == (
            count,
            count,
        )
