"""The limit `per_recipient`."""

from collections import Counter

import pytest
from django.core.checks import run_checks

from notifications import Address, Inbox
from notifications.delivery import OutcomeUnknown, Retry, Twilio, envelopes, floods, retrying
from notifications.delivery.channels.email import Email
from notifications.models import Delivery, RecentMessage
from notifications.testing import run_jobs
from notifications.work.leases import CRASHES_BEFORE_QUARANTINE
from tests.support.pager import Costly, Pager, accept, fates, in_threads, refuse, sent, tell
from tests.support.types.delivery import Mailed, Paged, Receipt, Siren, Translated
from tests.support.waiting import wait_until
from tests.support.work import lease_deliveries, workers

NUMBER = Address("pager", "555")


@pytest.fixture
def sizes(use):
    """How many notifications each message held, under a limit of three an hour."""
    use(Pager, per_recipient=3)
    found = []
    Pager.answer = lambda user, message: found.append(len(message) + message.more)
    return found


def flood(to, count, kind=Paged):
    kind.send_many({"to": to, "payload": {"words": f"Item {n}"}} for n in range(count))


def test_email_and_sms_have_a_limit_and_other_channels_none(ana, configure):
    assert [floods.limit_of("any", one) for one in (Email, Twilio, Pager)] == [60, 10, None]
    configure(LIMITS={"email": {"per_recipient": None}, "push": {"per_recipient": 5}})
    assert (floods.limit_of("email", Email), floods.limit_of("push", Pager)) == (None, 5)
    assert "notifications.E016" not in [one.id for one in run_checks()]


def test_what_is_over_the_limit_leaves_as_one_message(ana, ben, sizes, clock, outcomes):
    for _ in range(7):
        tell(ana)
        run_jobs()
        clock.shift(minutes=1)
    tell(ben)
    clock.run_at("2027-03-01T12:59:59")
    assert (sizes, outcomes(ana, "pager")) == ([1, 1, 1, 1], [("waiting", "per_recipient")])
    clock.run_after(seconds=1)
    assert sizes[4:] == [4]


def test_backlog_of_a_bare_address_leaves_as_one_message(sizes, clock, configure):
    configure(CHUNK_SIZE=20)
    flood(NUMBER, 50)
    tell(Address("pager", "556"))
    run_jobs()
    assert sizes == [1] * 4
    clock.run_after(hours=1)
    assert sizes[4:] == [47]
    assert Pager.calls[-1].split("\n") == [f"Item {n}" for n in range(49, 2, -1)]
    clock.run_after(hours=1)
    assert not RecentMessage.objects.exists()


@pytest.mark.parametrize("error", [Retry(), OutcomeUnknown()])
def test_merged_message_to_a_bare_address_stays_merged_on_a_retry(sizes, clock, error):
    flood(NUMBER, 10)
    run_jobs()
    refuse(error)
    clock.run_after(hours=1)
    accept()
    clock.run_after(minutes=5)
    assert (len(Pager.calls), sent(), Pager.ended[-1]) == (5, 10, Pager.ended[-2])


def test_refused_messages_do_not_count(ana, sizes, clock):
    refuse(Retry())
    tell(ana)
    for _ in range(4):
        clock.run_after(minutes=4)
    accept()
    for _ in range(3):
        tell(ana)
        clock.run_after(minutes=8)
    assert (len(Pager.calls), sent()) == (7, 4)


def test_urgent_messages_are_counted_apart(sizes, clock):
    flood(NUMBER, 5)
    run_jobs()
    flood(NUMBER, 5, Siren)
    run_jobs()
    assert sizes == [1] * 6
    clock.run_after(hours=1)
    assert sizes[6:] == [2, 2]


def test_what_cannot_be_merged_fails_after_three_days(ana, sizes, clock, monkeypatch, outcomes):
    monkeypatch.setattr(Pager, "merges", False)
    flood(ana, 20)
    for hours in (0, 1, 70):
        clock.run_after(hours=hours)
    assert fates() == {("sent", 1): 9, ("waiting", 0): 11}
    clock.run_after(hours=1)
    assert fates() == {("sent", 1): 12, ("failed", 0): 8}
    assert outcomes(ana, "pager") == [("failed", "per_recipient")]


def test_flood_of_one_type_does_not_starve_another(ana, mailoutbox, clock, configure, monkeypatch):
    configure(LIMITS={"email": {"per_recipient": 2}})
    monkeypatch.setattr(Translated, "email_context", lambda self, user, notification: {})
    flood(ana, 10, Translated)
    tell(ana, Mailed, "Other")
    for _ in range(2):
        clock.run_after(minutes=10)
    clock.run_after(hours=1)
    assert Counter(mail.subject for mail in mailoutbox) == {"Monday": 3, "Other": 1}


def test_what_is_read_while_it_is_held_is_dropped(ana, sizes, clock):
    for _ in range(5):
        tell(ana)
        run_jobs()
    Inbox(ana).mark_all_read()
    clock.run_after(hours=1)
    assert sizes == [1, 1, 1]


def test_bare_address_gets_only_the_types_that_it_still_wants(db, mailoutbox, clock, configure, client):
    configure(LIMITS={"email": {"per_recipient": 1}})
    guest = Address("email", "guest@example.com")
    for kind, words in ((Mailed, "First"), (Mailed, "Unwanted"), (Translated, ""), (Translated, "")):
        tell(guest, kind, words)
        run_jobs()
    client.post(mailoutbox[0].extra_headers["List-Unsubscribe"].strip("<>"))
    tell(guest, Receipt, "Urgent")
    clock.run_after(hours=1)
    assert [mail.subject for mail in mailoutbox] == ["First", "Urgent", "2 new notifications"]
    assert "Unwanted" not in mailoutbox[-1].body


def test_admins_retry_of_a_merged_message_is_one_message(use, clock):
    use(Costly, per_recipient=3)
    flood(NUMBER, 20)
    run_jobs()
    refuse(OutcomeUnknown())
    clock.run_after(hours=1)
    accept()
    assert retrying.retry(Delivery.objects.all()) == 17
    clock.run_after(minutes=1)
    assert (len(Pager.calls), sent()) == (5, 20)


def test_repeats_keep_to_the_limit_and_to_their_ids(use, clock):
    use(Pager, per_recipient=3)
    refuse(ConnectionError())
    flood(NUMBER, 3)
    run_jobs()
    accept()
    clock.run_after(minutes=59)
    assert len(Pager.calls) == 3
    clock.run_after(minutes=1)
    assert (sent(), list(Counter(Pager.ended).values())) == (3, [2, 2, 2])


def test_merged_message_stays_whole_in_quarantine(sizes, clock):
    flood(NUMBER, 20)
    run_jobs()
    clock.shift(hours=1)
    for _ in range(CRASHES_BEFORE_QUARANTINE):
        [envelope] = lease_deliveries("pager")
        clock.shift(minutes=1)
    clock.run_after(hours=1)
    assert not Delivery.objects.filter(held_at__isnull=False, flow__gt=0).exists()
    assert (sizes[3:], Pager.ended[3:]) == ([17], [envelope.message.id])


def test_message_that_is_turned_down_gives_its_place_to_one_that_is_held(ana, sizes, clock, monkeypatch):
    monkeypatch.setattr(Pager, "merges", False)
    monkeypatch.setattr(Paged, "should_deliver", lambda self, user, item: item.text == "Item 3")
    flood(ana, 4)
    run_jobs()
    clock.run_after(minutes=1)
    assert sizes == [1]


def test_long_mail_to_a_bare_address_counts_its_oldest(db, mailoutbox, clock, configure, monkeypatch):
    configure(LIMITS={"email": {"per_recipient": 1}})
    monkeypatch.setattr(envelopes, "MAX_LINES", 25)
    flood(Address("email", "guest@example.com"), 30, Mailed)
    for hours in (0, 1):
        clock.run_after(hours=hours)
    assert (mailoutbox[1].body.count("Item"), "\nand 4 more\n" in mailoutbox[1].body) == (25, True)


@in_threads
def test_workers_together_keep_to_the_limit(sizes):
    for number in range(5):
        flood(Address("pager", str(number)), 30)
    with workers(3):
        wait_until(lambda: sent() + Delivery.objects.filter(reason="per_recipient").count() == 150)
    assert sizes == [1] * 15
