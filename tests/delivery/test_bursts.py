"""A message that leaves takes along what waits, and merging loses nothing."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group

from notifications import Actor, Inbox
from notifications.delivery import Message, OutcomeUnknown, Retry
from notifications.delivery.channels.email import Email
from notifications.models import Delivery
from tests.support.mail_server import ACCEPT_AND_HANG_UP
from tests.support.pager import Pager, raising, refuse, tell
from tests.support.types.delivery import Applauded, Everywhere, Mailed, Paged, Translated
from tests.support.work import lease_deliveries

pytestmark = pytest.mark.usefixtures("clock")


def text(mail):
    return mail.get_body(["plain"]).get_content()


def test_five_in_three_minutes_are_one_mail_ten_minutes_after_the_first(ana, mailoutbox, clock):
    for n in range(5):
        tell(ana, Mailed, f"Comment {n}")
        clock.run_after(seconds=36)
    clock.run_at("2027-03-01T12:09:59")
    assert mailoutbox == []
    clock.run_after(seconds=1)
    assert [mail.body.count("Comment") for mail in mailoutbox] == [5]
    clock.run_after(hours=1)
    assert len(mailoutbox) == 1


def test_longer_delay_and_other_tenant_are_not_taken_along(ana, mailoutbox, clock, monkeypatch):
    monkeypatch.setattr(Everywhere, "email_after", timedelta(minutes=11))
    tell(ana, Mailed, "First")
    tell(ana, Everywhere, "Longer")
    clock.run_after(minutes=1)
    tell(ana, Mailed, "Elsewhere", tenant="acme")
    tell(ana, Translated)  # It has no delay, so it takes nothing along.
    clock.run_after()
    clock.run_after(minutes=9)
    assert [mail.subject for mail in mailoutbox] == ["Monday", "First"]


@pytest.mark.parametrize("reason", ["read", "unwanted"])
def test_nothing_leaves_early_with_a_message_that_does_not_leave(ana, mailoutbox, clock, monkeypatch, reason):
    monkeypatch.setattr(Mailed, "should_deliver", lambda self, user, item: item.text != "unwanted")
    tell(ana, Mailed, reason)
    if reason == "read":
        Inbox(ana).mark_all_read()
    clock.run_after(minutes=5)
    tell(ana, Mailed, "Second")
    clock.run_after(minutes=5)
    assert mailoutbox == []
    clock.run_after(minutes=5)
    assert [mail.subject for mail in mailoutbox] == ["Second"]


@pytest.mark.parametrize("reason", ["read", "unwanted"])
def test_what_is_not_due_is_judged_at_its_own_time(ana, mailoutbox, clock, monkeypatch, reason):
    unwanted = {"unwanted"}
    monkeypatch.setattr(Mailed, "should_deliver", lambda self, user, item: item.text not in unwanted)
    tell(ana, Mailed, "First")
    clock.run_after(minutes=5)
    tell(ana, Mailed, reason)
    second = Inbox(ana).page().items[0]
    Inbox(ana).mark_read([second.id] if reason == "read" else [])
    clock.run_after(minutes=5)
    Inbox(ana).mark_unread([second.id])
    unwanted.clear()
    clock.run_after(minutes=5)
    assert [mail.subject for mail in mailoutbox] == ["First", reason]


@pytest.mark.parametrize("digest", [None, {"every": "daily", "hour": 13}])
def test_burst_that_may_have_arrived_is_repeated_whole_and_gains_nothing(ana, smtp, clock, digest):
    Inbox(ana).configure(digest=digest)
    clock.set("2027-03-01T12:50")
    tell(ana, Mailed, "Item one")
    clock.run_after(minutes=9)
    tell(ana, Mailed, "Item two")
    smtp.answers[ana.email] = [ACCEPT_AND_HANG_UP]
    clock.run_after(minutes=1)
    tell(ana, Mailed, "Item three")
    clock.run_after(minutes=1)
    first, second = smtp.mails
    assert (first["Message-Id"], text(first).count("Item")) == (second["Message-Id"], 2)
    assert text(second) == text(first)


def test_burst_outlasts_a_killed_worker(ana, mailoutbox, clock):
    tell(ana, Mailed, "Item one")
    clock.run_after(minutes=9)
    tell(ana, Mailed, "Item two")
    clock.shift(minutes=1)
    [envelope] = lease_deliveries("email")
    clock.run_after(minutes=1)
    [mail] = mailoutbox
    assert (mail.body.count("Item"), envelope.message.id in mail.extra_headers["Message-Id"]) == (2, True)


def test_burst_stays_one_message_at_each_address_through_a_refusal(ana, use, clock, monkeypatch):
    monkeypatch.setattr(Paged, "pager_after", timedelta(minutes=10), raising=False)
    monkeypatch.setattr(Pager, "addresses", lambda self, user: ["home", "work"])
    tell(ana, words="One")
    clock.run_after(minutes=9)
    tell(ana, words="Two")
    refuse(Retry())
    clock.run_after(minutes=1)
    got = []
    Pager.answer = lambda user, message: got.append((message.address, message.text))
    clock.run_after(minutes=1)
    clock.run_after(hours=1)
    assert sorted(got) == [("home", "Two\nOne"), ("work", "Two\nOne")]


def applaud(user, *comments):
    club = Group.objects.get_or_create(name="the club")[0]
    for name, words in comments:
        Applauded.send(user, actor=Actor(name), subject=club, payload={"words": words})


@pytest.fixture
def _bodies(monkeypatch):
    for one in (Applauded, Everywhere):
        monkeypatch.setattr(one, "body", "Says {words}")


@pytest.mark.usefixtures("_bodies")
@pytest.mark.parametrize("alone", [True, False])
def test_mail_keeps_each_body_whole(ana, mailoutbox, clock, alone):
    long = "very " * 200 + "<b>long</b>"
    applaud(ana, ("Ben", "first"), ("Cleo", long))
    if not alone:
        tell(ana, Everywhere, "much " * 200 + "more")
    clock.run_after(minutes=10)
    [mail] = mailoutbox
    html = mail.alternatives[0].content
    assert f"Ben:\nSays first\n\nCleo:\nSays {long}\n" in mail.body
    assert html.index("Says first") < html.index("Says very") < html.index("very &lt;b&gt;long&lt;/b&gt;")
    assert alone or f"Says {'much ' * 200}more" in html


@pytest.mark.usefixtures("_bodies")
def test_push_shows_the_bodies(ana, subscribe, clock):
    phone = subscribe(ana)
    applaud(ana, ("Ben", "first"), ("Cleo", "second"))
    clock.run_after()
    tell(ana, Everywhere, "One")
    tell(ana, Everywhere, "Two")
    clock.run_after()
    assert [push["notification"]["body"] for push in phone.messages] == [
        "Cleo: Says second\nBen: Says first",
        "Two – Says Two\nOne – Says One",
    ]


@pytest.mark.usefixtures("_bodies")
def test_member_that_cannot_be_rendered_waits_and_its_bundle_goes(ana, mailoutbox, clock, monkeypatch):
    monkeypatch.setattr(Applauded, "render", lambda self, item: {"good": "Fine"}[item.payload["words"]])
    applaud(ana, ("Ben", "good"), ("Cleo", "bad"), ("Dan", "good"))
    clock.run_after(minutes=10)
    assert [mail.subject for mail in mailoutbox] == ["Dan and 1 others applauded the club"]
    assert Delivery.objects.filter(finished_at=None).count() == 1


@pytest.mark.usefixtures("_bodies")
def test_text_gives_up_bodies_before_lines(ana):
    tell(ana, Everywhere, "Old")
    tell(ana, Everywhere, "New")
    message = Message()
    message += Inbox(ana).page().items
    message[0].body = "x" * 1000
    assert message.text_within(lambda text: True) == f"New\n{'x' * 1000}\nOld\nSays Old"
    assert message.text_within(lambda text: len(text) < 200) == f"New\n{'x' * 99}…\nOld\nSays Old"
    assert message.text_within(lambda text: len(text) < 50) == "2 new notifications\nNew\nOld"


@pytest.fixture
def fails_once(monkeypatch):
    def fail(error):
        real, errors = Email.deliver, [error]
        monkeypatch.setattr(
            Email, "deliver", lambda *given: raising(errors.pop())(None, None) if errors else real(*given)
        )

    return fail


def ids_of(mails):
    return {mail.extra_headers["Message-Id"] for mail in mails}


@pytest.mark.parametrize(("error", "mails"), [(Retry(), 2), (OutcomeUnknown(), 1)])
def test_no_two_digests_share_an_id(ana, mailoutbox, clock, fails_once, error, mails):
    Inbox(ana).configure(digest={"every": "daily", "hour": 13})
    tell(ana, Mailed, "Item one")
    clock.run_at("2027-03-01T12:55")
    clock.set("2027-03-01T13:00:05")
    tell(ana, Mailed, "Item two")
    fails_once(error)
    for moment in ("01T13:00:10", "01T13:01", "02T13:00"):
        clock.run_at(f"2027-03-{moment}")
    assert len(ids_of(mailoutbox)) == len(mailoutbox) == mails
    assert sum(mail.body.count("Item") for mail in mailoutbox) == 2


@pytest.mark.parametrize("how", ["read", "retracted"])
def test_what_parts_from_a_refused_mail_comes_later_under_its_own_id(ana, mailoutbox, clock, fails_once, how):
    tell(ana, Mailed, "First")
    clock.run_after(minutes=9)
    tell(ana, Mailed, "Second", key="second")
    second = Inbox(ana).page().items[0]
    fails_once(Retry())
    clock.run_after(minutes=1)
    Inbox(ana).mark_read([second.id]) if how == "read" else Mailed.retract(key="second")
    clock.run_after(minutes=1)
    Inbox(ana).mark_unread([second.id]) if how == "read" else tell(ana, Mailed, "Second", key="second")
    clock.run_after(minutes=10)
    assert ([mail.subject for mail in mailoutbox], len(ids_of(mailoutbox))) == (["First", "Second"], 2)
