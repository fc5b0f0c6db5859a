"""A refusal holds up only what it has been seen to affect, and a fault of ours loses no message."""

from datetime import timedelta

import pytest
from django.utils import timezone

from notifications import Address, health
from notifications.delivery import (
    AddressGone,
    BadAddress,
    Dropped,
    OutcomeUnknown,
    Retry,
    Throttled,
    Unavailable,
    Undeliverable,
    lanes,
    results,
)
from notifications.models import Delivery, Lane
from notifications.testing import run_jobs
from notifications.work.leases import QUARANTINE
from tests.support import mail_server
from tests.support.pager import (
    Costly,
    Hosts,
    Pager,
    accept,
    crowd,
    fates,
    is_paused,
    probe,
    raising,
    refuse,
    sent,
    tell,
)
from tests.support.types.delivery import Paged, Receipt, Siren
from tests.support.work import inline_worker, lease_deliveries, run_due_jobs

pytestmark = pytest.mark.usefixtures("use", "clock")


def test_one_refused_recipient_delays_no_password_reset(ana, ben, smtp):
    smtp.answers[ben.email] = ["550 5.7.1 Not for this recipient"] * 5
    for _ in range(5):
        tell(ben, Receipt)
        run_jobs()
    tell(ana, Receipt)
    run_jobs()
    assert ([mail.recipients for mail in smtp.received], is_paused("email")) == ([[ana.email]], False)


@pytest.mark.parametrize(
    "answer", ["554 5.2.2 mailbox full; STOREDRV.Submission", "550 No", "451 4.3.0 Later"]
)
def test_refusal_of_our_account_after_the_dot_loses_no_mail(smtp, clock, answer):
    smtp.data_answer, people = answer, crowd(20)
    tell(people, Receipt)
    run_jobs()
    assert (is_paused("email"), fates(), len(smtp.asked_for)) == (True, {("waiting", 0): 20}, 3)
    for _ in range(30):
        clock.run_after(hours=1)
    smtp.data_answer = mail_server.OK
    clock.run_after(minutes=5)
    assert (fates(), health().lanes) == ({("sent", 1): 20}, {})


def test_those_that_had_just_failed_wait_too(clock):
    refuse(Undeliverable("Account 123 is suspended"))
    for failed, person in zip((1, 2, 0), crowd(3), strict=True):
        tell(person)
        clock.run_after(minutes=10)
        assert health().failed_deliveries == failed
    accept()
    clock.run_after(seconds=5)
    assert fates() == {("sent", 1): 3}


def test_fault_that_comes_back_after_one_acceptance_still_loses_nothing(clock):
    refuse(Undeliverable("Over quota"))
    tell(crowd(3))
    run_jobs()
    refuse(Undeliverable("Over quota"), unless=lambda user, message: len(Pager.calls) == 4)
    clock.run_after(seconds=5)
    assert (sent(), health().failed_deliveries) == (1, 0)
    accept()
    clock.run_after(minutes=5)
    assert sent() == 3


def test_backlog_behind_a_quota_that_lets_every_other_one_through_is_not_lost(clock):
    refuse(Undeliverable("Over quota"))
    people = crowd(20)
    tell(people)
    run_jobs()
    tell(people[:3], words="It joins one that was refused")
    refuse(Undeliverable("Over quota"), unless=lambda user, message: len(Pager.calls) % 2 == 0)
    clock.run_after(seconds=5)
    assert (sent() < 23, is_paused(), health().failed_deliveries) == (True, False, 0)
    accept()
    clock.run_after(hours=1)
    assert sent() == 23


@pytest.mark.parametrize(
    ("hours", "refusal", "failed"), [(71, "Over quota", 0), (72, "Over quota", 1), (1, "Too large", 1)]
)
def test_refusal_that_has_paused_a_lane_is_not_final_for_three_days(ana, clock, hours, refusal, failed):
    refuse(Undeliverable("Over quota"))
    tell(crowd(3))
    run_jobs()
    accept()
    clock.run_after(days=2)
    clock.shift(hours=hours)
    refuse(Undeliverable(refusal))
    tell(ana)
    run_jobs()
    assert (sent(), health().failed_deliveries) == (3, failed)


def test_recipients_that_are_always_refused_pause_their_lane_once(ana, clock, caplog):
    refuse(Undeliverable("Bad token"), unless=lambda user, message: user == ana)
    tell(crowd(3))
    run_jobs()
    tell(ana, Siren)
    run_jobs()
    for _ in range(8):
        clock.run_after(hours=12)
    assert (sent(), health().failed_deliveries, caplog.text.count("is paused")) == (1, 3, 1)


def test_second_fault_in_other_words_loses_nothing(clock):
    refuse(Undeliverable("Suspended"))
    for person in crowd(10):
        tell(person, Siren)
        run_jobs()
    refuse(Undeliverable("Too fast"), unless=lambda user, message: len(Pager.calls) <= 12)
    probe(clock, 1)
    assert (sent(), is_paused()) == (2, True)
    accept()
    probe(clock, 1)
    assert sent() == 10


@pytest.mark.parametrize(("minutes", "tenant", "failed"), [(0, "a", 0), (11, "a", 1), (0, "b", 1)])
def test_pause_takes_back_what_failed_just_before_the_last_acceptance(
    ana, ben, clock, minutes, tenant, failed
):
    """As when a quota runs out while an earlier call is still under way."""
    refuse(Undeliverable("Over quota"), unless=lambda user, message: user == ben)
    for person in (ana, ben):
        tell(person, tenant=tenant)
        run_jobs()
    clock.shift(minutes=minutes)
    tell(crowd(3), tenant="a")
    run_jobs()
    assert (is_paused(), health().failed_deliveries) == (True, failed)


def test_pause_takes_back_a_refused_message_that_had_once_got_no_answer(clock):
    first, *others = crowd(3)
    refuse(OutcomeUnknown("Reset", code="unreachable"))
    tell(first)
    run_jobs()
    refuse(Undeliverable("Over quota"))
    clock.run_after(seconds=30)
    tell(others)
    run_jobs()
    accept()
    probe(clock, 1)
    assert sent() == 3


def test_pause_repeats_no_message_that_may_have_arrived_since_its_refusal(use, clock):
    use(Costly)
    first, *others = crowd(3)
    refuse(Retry(reason="HTTP 503"))
    tell(first)
    run_jobs()
    refuse(OutcomeUnknown("No answer"))
    clock.run_after(seconds=30)
    refuse(Retry(reason="HTTP 503"))
    tell(others)
    run_jobs()
    assert is_paused()
    accept()
    clock.run_after(minutes=1)
    assert (Pager.calls.count("p0"), fates()) == (2, {("failed", 2): 1, ("sent", 1): 2})


@pytest.mark.parametrize(
    "answer",
    [
        raising(AddressGone("No such pager")),
        raising(BadAddress("Not a pager")),
        lambda user, message: raising(Undeliverable("abcdef"[int(user.username[1])] + " is full"))(
            user, message
        ),
        lambda user, message: len(Pager.calls) % 3 and raising(Undeliverable("Full"))(user, message),
    ],
    ids=["gone", "plainly the address's", "not alike", "with others accepted between"],
)
def test_refusals_that_are_no_evidence_pause_nothing(answer):
    Pager.answer = answer
    tell(crowd(6))
    run_jobs()
    assert (is_paused(), len(Pager.calls), Delivery.objects.filter(finished_at=None).count()) == (False, 6, 0)


def test_one_tenants_refusals_hold_up_no_other_and_lose_nothing(clock):
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: message.tenant.id == "south")
    people = crowd(10)
    for tenant in ("north", "south"):
        tell(people, tenant=tenant)
    run_jobs()
    lane = health().lanes["pager"]
    assert (fates(), lane.paused, lane.error) == (
        {("sent", 1): 10, ("waiting", 0): 10},
        False,
        "Unknown sender",
    )
    accept()
    assert lanes.probe_now("pager") == 1
    run_jobs()
    assert fates() == {("sent", 1): 20}


@pytest.mark.parametrize(
    ("error", "people", "tenant", "paused"),
    [
        (Undeliverable("Full"), 3, None, "The lane pager, for messages with no tenant,"),
        (Undeliverable("Full"), 3, "north", "The tenant 'north' in the lane pager"),
        (Throttled(60), 1, None, "A recipient in the lane pager"),
    ],
)
def test_log_says_what_is_paused(caplog, error, people, tenant, paused):
    refuse(error)
    tell(crowd(people), tenant=tenant)
    run_jobs()
    assert f"{paused} is paused until" in caplog.text


def test_tenant_of_two_loses_nothing_to_a_refused_sender(ana, ben, clock):
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: message.tenant.id == "south")
    for _ in range(3):
        tell([ana, ben], tenant="north")
        tell(ana, tenant="south")
        clock.run_after(hours=1)
    accept()
    probe(clock, 1)
    assert sent() == 9


def test_lane_does_not_count_as_paused_while_a_tenants_messages_get_through(ana):
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: message.tenant)
    tell(crowd(3))
    run_jobs()
    assert is_paused()
    tell(ana, tenant="south")
    run_jobs()
    assert (sent(), is_paused(), health().lanes["pager"].error) == (1, False, "Unknown sender")


def test_one_tenants_refusals_hide_no_fault_that_all_share(clock):
    people = crowd(6)
    refuse(Undeliverable("Unknown sender"))
    tell(people[:3], tenant="north")
    run_jobs()
    refuse(Undeliverable("Over quota"))
    for number, person in enumerate(people[3:]):
        tell(person, tenant=f"t{number}")
    run_jobs()
    assert fates() == {("waiting", 0): 6}


def test_message_that_kills_workers_in_a_paused_tenant_holds_up_no_other(ana):
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: user == ana)
    tell(crowd(3), tenant="north")
    run_jobs()
    Delivery.objects.update(flow=QUARANTINE, crashes=2, urgent=True)
    tell(ana, tenant="south")
    run_jobs()
    assert sent() == 1


@pytest.mark.parametrize("notification_type", [Paged, Siren])
def test_messages_that_outlived_two_crashes_wait_only_for_their_own_tenant(
    ana, ben, clock, notification_type
):
    tell(crowd(3), notification_type, tenant="north")
    tell(ana, notification_type, tenant="south")
    run_due_jobs()
    for _ in range(2):
        lease_deliveries("pager")
        clock.shift(seconds=31)
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: message.tenant.id != "north")
    tell(ben, tenant="west")
    run_jobs()
    assert (sent(), health().failed_deliveries) == (2, 0)
    assert sorted(Delivery.objects.values_list("crashes", flat=True)) == [0, 2, 2, 2, 2]
    accept()
    probe(clock, 1)
    assert sent() == 5


def test_probe_of_a_recipient_that_is_not_sent_shortens_no_other_pause(ana, clock, monkeypatch):
    refuse(Throttled(10))
    tell(ana)
    run_jobs()
    clock.shift(seconds=11)
    opens_at = timezone.now() + timedelta(hours=1)

    def pause_meanwhile(self, user, notification):
        Lane.objects.filter(name="pager").update(paused_since=timezone.now(), opens_at=opens_at)
        return False

    monkeypatch.setattr(Paged, "should_deliver", pause_meanwhile)
    run_jobs()
    assert (fates(), Lane.objects.get(name="pager").opens_at) == ({("dropped", 2): 1}, opens_at)


def test_tenants_with_one_message_each_pause_the_whole_lane():
    refuse(Undeliverable("Over quota"))
    for number, person in enumerate(crowd(10)):
        tell(person, tenant=f"t{number}")
    run_jobs()
    assert (is_paused(), len(Pager.calls), fates()) == (True, 3, {("waiting", 0): 10})


def test_probe_that_the_channel_drops_ends_no_outage(ana, clock):
    refuse(Unavailable("Down"))
    tell(ana)
    run_jobs()
    refuse(Dropped())
    probe(clock, 1)
    assert (fates(), bool(Lane.objects.get(name="pager").paused_since)) == ({("dropped", 1): 1}, True)


def test_outage_that_interrupts_a_pause_loses_none_of_its_evidence(clock):
    refuse(Undeliverable("Over quota"))
    for number, person in enumerate(crowd(6)):
        tell(person, tenant="ab"[number % 2])
    run_jobs()
    probe(clock, 2)
    refuse(Unavailable("Down"))
    probe(clock, 1)
    refuse(Undeliverable("Over quota"))
    called = len(Pager.calls)
    probe(clock, 1)
    assert (len(Pager.calls) - called, is_paused()) == (1, True)
    accept()
    probe(clock, 1)
    assert sent() == 6


def test_refused_login_pauses_at_once_also_for_messages_that_were_deferred_before(clock):
    for person in crowd(20):
        refuse(Retry(reason="SMTP 450 4.2.0 Greylisted", code="busy"), unless=lambda user, message: not user)
        tell(person)
        run_jobs()
        tell(Address("pager", "accepted"))
        run_jobs()
    refuse(Unavailable("SMTP 535 5.7.8 Wrong password", code="busy"))
    called = len(Pager.calls)
    clock.run_after(seconds=20)
    assert (len(Pager.calls) - called <= Pager.concurrency, is_paused()) == (True, True)


def test_pause_names_the_refusal_that_caused_it(ana):
    tell([*crowd(3), ana])
    run_due_jobs()
    worker = inline_worker()
    envelopes = lease_deliveries("pager", worker.leases)
    for envelope in envelopes:
        envelope.call_seconds = 0
        envelope.error = Retry(reason="Greylisted") if envelope.user == ana else Undeliverable("Over quota")
    results.record(sorted(envelopes, key=lambda envelope: envelope.user == ana), worker.leases)
    assert (is_paused(), health().lanes["pager"].error) == (True, "Over quota")


def test_what_a_refusal_holds_up_is_given_up_after_three_days(clock):
    refuse(Undeliverable("Over quota"))
    tell(crowd(20), tenant="a")
    run_jobs()
    clock.run_after(hours=71)
    assert health().failed_deliveries == 0
    clock.run_after(hours=1)
    assert health().failed_deliveries == 20


def test_address_that_is_told_to_wait_is_left_alone_and_then_gets_all(use, clock, monkeypatch):
    use(Hosts)
    monkeypatch.setattr(Hosts, "merges", False)
    refuse(Throttled(3600), unless=lambda user, message: message.address == "host/calm")
    for _ in range(5):
        tell([Address("pager", "host/busy"), Address("pager", "host/calm")])
        clock.run_after(minutes=10)
    assert (sent(), len(Pager.calls), is_paused("pager:host")) == (5, 6, False)
    accept()
    clock.run_after(minutes=20)
    assert (sent(), len(Pager.calls)) == (10, 11)
