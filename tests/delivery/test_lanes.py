"""The rules of a lane: shared, limited, ordered, paused, patient and bounded."""

import threading
import time
from collections import Counter
from datetime import timedelta
from math import inf

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import Address, Inbox, health
from notifications.delivery import OutcomeUnknown, Unavailable, results, retrying, send
from notifications.models import Delivery, Lane
from notifications.tasks import Worker
from notifications.testing import run_jobs
from notifications.testing.worker import inline_worker, run_all_due
from tests.support.pager import Awaited, Costly, Hosts, Pager, crowd, fates, in_threads, raising, sent, tell
from tests.support.types.delivery import Paged, Receipt, Siren
from tests.support.waiting import wait_until
from tests.support.work import lease_deliveries, workers

pytestmark = pytest.mark.usefixtures("use")


# Shared and limited


@in_threads
def test_workers_share_a_lane_and_send_each_message_once():
    Pager.answer = lambda user, message: time.sleep(0.1 if max(Pager.at_once) <= Pager.concurrency else 0.005)
    people = crowd(300)
    tell(people)
    with workers(3):
        wait_until(lambda: sent() == 300, timeout=60)
    assert sorted(Pager.calls) == sorted(person.username for person in people)
    assert max(Pager.at_once) > Pager.concurrency


@in_threads
def test_limit_on_connections_holds_across_workers_and_time_slices(use):
    use(Pager, connections=6)
    Pager.answer = lambda user, message: time.sleep(0.03)
    tell(crowd(200))
    with workers(3, time_slice=0.3):
        wait_until(lambda: sent() == 200, timeout=60)
    assert (max(Pager.at_once), len(Pager.calls)) == (6, 200)


@pytest.mark.parametrize("per_minute", [1, 30, 150])
def test_no_minute_holds_more_than_the_rate(use, clock, per_minute):
    use(Pager, per_minute=per_minute)
    tell(crowd(2 * per_minute))
    totals = [0]
    for _ in range(70):
        run_all_due()
        totals.append(len(Pager.calls))
        clock.shift(seconds=1)
    in_a_minute = [later - earlier for earlier, later in zip(totals, totals[60:], strict=False)]
    assert 0.9 * per_minute <= max(in_a_minute) <= per_minute


@in_threads
def test_command_waits_for_a_lane_that_has_a_rate(use):
    use(Pager, per_minute=1200)
    tell(crowd(40))
    while Worker().run_slice():
        pass
    assert sent() == 40


# Ordered


def test_urgent_goes_first_and_then_events_take_turns(ana, ben):
    tell(crowd(50))
    tell(ben)
    tell(ana, Siren)
    run_jobs()
    assert Pager.calls[0] == "ana"
    assert Pager.calls.index("ben") == 2


def test_events_that_come_due_together_take_turns(ana, clock, monkeypatch):
    monkeypatch.setattr(Paged, "pager_after", timedelta(minutes=5), raising=False)
    tell(crowd(50))
    tell(ana)
    clock.run_after(minutes=5)
    assert Pager.calls.index("ana") == 1


@in_threads
def test_urgent_message_overtakes_a_backlog_that_is_under_way(ana):
    Pager.answer = lambda user, message: time.sleep(0 if "ana" in Pager.calls else 0.1)
    tell(crowd(400))
    with workers(1):
        wait_until(lambda: len(Pager.calls) > 20)
        tell(ana, Siren)
        before = len(Pager.calls)
        wait_until(lambda: sent() == 401, timeout=60)
    assert Pager.calls.index("ana") < before + 80


# Paused


def test_lane_at_fault_pauses_tries_one_at_a_time_and_resumes(ana, clock, outcomes):
    Pager.answer = raising(Unavailable("Wrong password"))
    tell([*crowd(19), ana])
    run_jobs()
    lane = health().lanes["pager"]
    assert (len(Pager.calls), lane.paused, lane.error, lane.waiting) == (1, True, "Wrong password", 20)
    assert outcomes(ana, "pager") == [("waiting", "unreachable")]
    for seconds, calls in ((4, 1), (1, 2), (9, 2), (1, 3), (20, 4)):
        clock.run_after(seconds=seconds)
        assert len(set(Pager.calls)) == calls
    assert health().lanes["pager"].oldest_seconds == 35
    Pager.answer = lambda user, message: None
    clock.run_after(seconds=40)
    assert (fates(), health().lanes) == ({("sent", 1): 20}, {})


def test_pause_lasts_as_long_as_it_asks_unless_someone_tries_now(ana, clock):
    Pager.answer = raising(Unavailable("Over quota", after=3600))
    tell(ana)
    run_jobs()
    Pager.answer = lambda user, message: None
    clock.run_after(minutes=59)
    assert (len(Pager.calls), retrying.try_now(Delivery.objects.all())) == (1, 1)
    run_jobs()
    assert fates() == {("sent", 1): 1}


@in_threads
def test_wrong_password_is_tried_a_handful_of_times_however_wide_the_lane(use):
    use(Pager, connections=32)
    Pager.answer = raising(Unavailable("Wrong password"))
    tell(crowd(200))
    for _ in range(3):
        Worker(first_pause=600).run_task()
    assert 1 <= len(Pager.calls) <= 4
    assert fates() == {("waiting", 0): 200}


def test_one_message_that_looks_like_the_lanes_fault_does_not_keep_it_paused(ana, clock):
    def refuse_p0(user, message):
        if user.username == "p0":
            raise Unavailable(f"Relay access denied, session {len(Pager.calls)}")

    Pager.answer = refuse_p0
    tell(crowd(5))
    run_jobs()
    clock.run_after(seconds=5)
    lane = health().lanes["pager"]
    assert (sent(), lane.paused, lane.retrying) == (4, False, 1)
    clock.run_after(minutes=1)
    tell(ana)
    run_jobs()
    assert Pager.calls[-2:] == ["p0", "ana"]


def test_what_waits_in_a_lane_that_stays_down_is_given_up_after_three_days(ana, clock):
    Pager.answer = raising(Unavailable("No route"))
    tell(crowd(20))
    run_jobs()
    clock.run_after(hours=71)
    tell(ana)
    assert health().failed_deliveries == 0
    clock.run_after(hours=1)
    assert (health().lanes["pager"].failed, health().lanes["pager"].waiting) == (20, 1)
    assert set(Delivery.objects.filter(due_at=None).values_list("detail", flat=True)) == {"No route"}


def test_what_was_read_while_its_lane_stayed_down_does_not_count_as_failed(ana, ben, clock):
    Pager.answer = raising(Unavailable("No route"))
    tell([ana, ben])
    run_jobs()
    Inbox(ana).mark_all_read()
    Lane.objects.update(opens_at=timezone.now() + timedelta(days=4))  # so that no probe finds it first
    clock.run_after(hours=72)
    assert dict(Delivery.objects.values_list("user", "reason")) == {ana.pk: "read", ben.pk: "unreachable"}
    assert health().failed_deliveries == 1


# Repeats


@pytest.mark.parametrize("error", [OutcomeUnknown("No answer"), TimeoutError()])
@pytest.mark.parametrize(("channel", "calls"), [(Pager, 2), (Costly, 1)])
def test_unknown_outcome_is_repeated_once_at_most(ana, use, clock, outcomes, error, channel, calls):
    use(channel)
    Pager.answer = raising(error)
    tell(ana)
    for _ in range(4):
        clock.run_after(hours=1)
    assert (len(Pager.ended), len(set(Pager.ended)), outcomes(ana, "pager")) == (
        calls,
        1,
        [("failed", "timeout")],
    )


@pytest.mark.parametrize("fault", ["crash", "unexpected error"])
def test_channel_that_never_repeats_does_not_after_a_crash_or_a_bug(ana, use, clock, fault):
    use(Costly)
    Pager.answer = raising(ValueError())
    tell(ana)
    if fault == "crash":
        lease_deliveries("pager")
    for _ in range(3):
        clock.run_after(hours=1)
    assert (len(Pager.calls), fates()) == (fault != "crash", {("failed", 1): 1})


def test_server_that_never_answers_pauses_its_lane_before_it_has_had_every_message(clock):
    Pager.answer = raising(OutcomeUnknown("No answer"))
    tell(crowd(20))
    run_jobs()
    assert (len(Pager.calls), health().lanes["pager"].paused) == (3, True)


@in_threads
def test_slow_call_keeps_its_lease_and_is_not_repeated(ana, gate):
    Pager.answer = lambda user, message: gate.wait()
    tell(ana)
    with workers(2, lease=1.5, time_slice=0.2):
        wait_until(lambda: Pager.calls)
        first_end = Delivery.objects.get().leased_until
        wait_until(lambda: Delivery.objects.get().leased_until > first_end + timedelta(seconds=1.5))
        gate.set()
        wait_until(sent)
    assert (Pager.calls, fates()) == (["ana"], {("sent", 1): 1})


@in_threads
def test_outcomes_are_kept_while_the_database_is_away(monkeypatch):
    faults, record = [OperationalError("Gone")] * 2, results.record

    def run(*args):
        if faults:
            raise faults.pop()
        return record(*args)

    monkeypatch.setattr(results, "record", run)
    tell(crowd(3))
    with pytest.raises(OperationalError):
        Worker().run_task()
    assert (len(Pager.calls), fates()) == (3, {("sent", 1): 3})


# What hangs


@in_threads
@pytest.mark.parametrize("channel", [Pager, Awaited])
def test_call_that_outlasts_the_timeout_is_an_unknown_outcome_and_holds_up_no_other(use, gate, channel):
    use(channel)
    Pager.answer = lambda user, message: user.username == "p0" and gate.wait()
    tell(crowd(10))
    Worker(timeout=3).run_task()
    assert fates() == {("sent", 1): 9, ("waiting", 1): 1}
    assert Delivery.objects.values_list("reason", "unknowns").get(user__username="p0") == ("timeout", 1)


@in_threads
def test_hanging_lane_takes_one_worker_which_still_serves_the_other_lanes(ana, gate, mailoutbox):
    Pager.answer = lambda user, message: gate.wait()
    tell(crowd(50))
    with workers(1, time_slice=0.1):
        try:
            wait_until(lambda: len(Pager.calls) == Pager.concurrency)
            Worker().run_task()
            assert len(Pager.calls) == Pager.concurrency
            tell(ana, Receipt)
            wait_until(lambda: mailoutbox)
        finally:
            gate.set()


# Bounded


@in_threads
@pytest.mark.parametrize("channel", [Pager, Awaited])
def test_one_thread_is_kept_for_the_next_task_and_ends_with_the_process(use, channel):
    use(channel)
    before, kept = set(threading.enumerate()), []
    for person in crowd(3)[1:]:
        tell(person)
        Worker().run_task()
        kept.append(set(threading.enumerate()) - before)
    assert (sent(), len(kept[0]), kept[1]) == (2, 1, kept[0])
    send.close_idle()
    assert set(threading.enumerate()) <= before


def test_deliveries_take_queries_by_the_batch_and_not_by_the_lane(use, clock):
    use(Hosts)
    counts = []
    for hosts in (3, 3, 60):
        tell([Address("pager", f"host{n}.example/hook") for n in range(hosts)])
        with CaptureQueriesContext(connection) as queries:
            run_all_due()
        counts.append(len(queries))
        clock.shift(minutes=5)
    assert (sent(), counts[1]) == (66, counts[2])


@in_threads
def test_dead_host_with_a_long_queue_holds_up_no_other(use, gate):
    use(Hosts)
    Pager.answer = lambda user, message: message.text == "dead" and gate.wait()
    tell([Address("pager", f"dead.example/{n}") for n in range(1000)], words="dead")
    with workers(1):
        try:
            wait_until(lambda: Pager.calls)
            tell(Address("pager", "well.example/hook"), words="well")
            wait_until(sent)
            assert Counter(Pager.calls) == {"dead": Pager.concurrency, "well": 1}
        finally:
            Pager.answer = raising(Unavailable("No route"))
            gate.set()


def test_sweep_takes_the_same_queries_with_5000_paused_lanes(use, clock):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            run_all_due()
        return len(captured)

    use(Hosts)
    queries()
    idle = queries()
    tell([Address("pager", f"host{n}.example/hook") for n in range(5000)])
    now = Delivery.objects.first().due_at
    names = Delivery.objects.values_list("lane", flat=True)
    Lane.objects.bulk_create(
        Lane(name=name, paused_since=now, opens_at=now + timedelta(minutes=5)) for name in names
    )
    assert (queries(), Pager.calls) == (idle, [])
    assert sum(lane.paused for lane in health().lanes.values()) == 5000


@pytest.mark.postgres
@pytest.mark.parametrize("statistics", ["none", "from before the fan-out", "fresh"])
def test_lease_reads_few_rows_however_long_the_queues_are(statistics):
    def run(text):
        with connection.cursor() as cursor:
            cursor.execute(text)
            return cursor.description and cursor.fetchone()[0]

    insert = """INSERT INTO belfry_delivery (user_id, slot, born, channel, lane, created_at, state, due_at, ready, rank)
                SELECT -n, n, 1, 'pager', 'pager', now(), {}, n FROM generate_series(100, 30000) n"""
    rows_read = (
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^belfry_delivery'"
    )
    run("TRUNCATE belfry_delivery")  # Other tests' dead rows would count as read.
    if statistics == "from before the fan-out":
        run(insert.format("2, NULL, FALSE"))
        run("ANALYZE belfry_delivery")
    tell(crowd(20))
    run(insert.format("0, now() + n % 2 * interval '1 day', n % 2 = 0"))
    if statistics == "fresh":
        run("ANALYZE belfry_delivery")
    before = run(rows_read)
    leases = inline_worker().leases
    leased = lease_deliveries("pager", leases)
    leases.renewed_at[Delivery] = -inf
    leases.renew(Delivery)
    assert (len(leased), run(rows_read) - before < 10_000) == (20, True)
