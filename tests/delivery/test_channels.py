"""A host's own channel, and the outbox's leases."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone, translation

from notifications import ON, Inbox, health
from notifications.delivery import Channel, Retry, Undeliverable, results, retrying
from notifications.models import Delivery
from notifications.testing import run_jobs
from notifications.testing.worker import inline_worker
from notifications.types import registry
from tests.support.types.delivery import Paged
from tests.support.work import lease_deliveries


class Pager(Channel):
    calls = []
    faults = {}

    def deliver(self, user, notifications):
        self.calls.append((user.username, [one.text for one in notifications]))
        if fault := self.faults.get(user.username):
            raise fault


@pytest.fixture(autouse=True)
def pager(configure, monkeypatch):
    configure(DELIVERY_CHANNELS={"pager": f"{__name__}.Pager"})
    monkeypatch.setattr(Paged, "channels", {"inbox": ON, "pager": ON})
    Pager.calls, Pager.faults = [], {}


def tell(users, words="Hello"):
    Paged.send(users, payload={"words": words})


def test_channel_gets_all_that_is_due_for_a_user_in_one_call(ana, ben):
    tell([ana, ben], "One")
    tell(ana, "Two")
    run_jobs()
    run_jobs()
    assert sorted(Pager.calls) == [("ana", ["Two", "One"]), ("ben", ["One"])]


def test_channel_runs_in_the_users_language_and_zone_outside_any_transaction(
    transactional_db, ana, monkeypatch
):
    seen = []

    async def deliver(self, user, notifications):
        seen.append((translation.get_language(), timezone.get_current_timezone_name(), ours.in_atomic_block))

    ours = connections["default"]
    monkeypatch.setattr(Pager, "deliver", deliver)
    Inbox(ana).configure(language="es", timezone="Europe/Madrid")
    tell(ana)
    run_jobs()
    assert seen == [("es", "Europe/Madrid", False)]


@pytest.mark.parametrize("after", [300, timedelta(minutes=5)])
def test_retry_waits_as_long_as_it_asks(ana, ben, clock, after):
    Pager.faults["ana"] = Retry(after=after)
    tell([ana, ben])
    run_jobs()
    Pager.faults.clear()
    clock.run_after(seconds=299)
    assert len(Pager.calls) == 2
    clock.run_after(seconds=1)
    assert Pager.calls[2:] == [("ana", ["Hello"])]


def test_undeliverable_is_final_and_its_reason_is_shown(ana, clock):
    Pager.faults["ana"] = Undeliverable("No pager number")
    tell(ana)
    run_jobs()
    clock.run_after(days=1)
    assert len(Pager.calls) == 1
    assert Inbox(ana).explain(Inbox(ana).page().items[0].id)[1].text == "It was refused. (No pager number)"


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_other_errors_are_retried_for_three_days(ana, clock, caplog, error):
    Pager.faults["ana"] = error("\0\ud800 https://me:hunter2@pager.example/hook/s3cret?key=s3cret")
    tell(ana)
    for _ in range(6):
        clock.run_after(hours=12)
    assert (len(Pager.calls), health().lanes["pager"].retrying, health().failed_deliveries) == (6, 1, 0)
    clock.run_after(hours=12)
    clock.run_after(hours=12)
    assert (len(Pager.calls), health().failed_deliveries) == (7, 1)
    assert Delivery.objects.get().detail == f"{error.__name__}: \ufffd\ufffd https://pager.example"
    assert "in deliver" in caplog.text
    assert "s3cret" not in caplog.text
    assert "hunter2" not in caplog.text


@pytest.fixture(params=["channel", "channel's code", "type"])
def old_code(request, settings, monkeypatch):
    """Within this, the process lacks something, as an old worker does in a deploy."""

    @contextmanager
    def lacking():
        channels = {"channel": {}, "channel's code": {"pager": "missing.Pager"}}.get(request.param)
        with monkeypatch.context() as patch:
            if channels is None:
                patch.delitem(registry.declared, "paged")
            else:
                patch.setitem(settings.NOTIFICATIONS, "DELIVERY_CHANNELS", channels)
            yield

    return lacking


def test_work_waits_for_a_worker_that_knows_it(ana, ben, clock, old_code):
    tell(ana)
    Paged.publish(actor=ana, payload={"words": "Hello"})
    with old_code():
        for _ in range(10):
            clock.run_after(hours=1)
    assert (Pager.calls, health().failed_deliveries, health().failed_jobs) == ([], 0, 0)
    clock.run_after(hours=1)
    assert sorted(Pager.calls) == [("ana", ["Hello"]), ("ben", ["Hello"])]
    assert set(Delivery.objects.values_list("attempts", flat=True)) == {1}


def test_work_that_no_worker_knows_fails_in_the_end_and_can_be_retried(ana, clock, old_code):
    tell(ana)
    with old_code():
        run_jobs()
        clock.run_after(days=3)
    assert (Pager.calls, retrying.retry(Delivery.objects.all())) == ([], 1)
    run_jobs()
    assert Pager.calls == [("ana", ["Hello"])]


def test_health_shows_how_long_deliveries_have_waited(ana, ben, clock):
    tell([ana, ben])
    clock.shift(seconds=90)
    assert (health().due_deliveries, health().delivery_lag_seconds) == (2, 90)
    run_jobs()
    assert (health().due_deliveries, health().delivery_lag_seconds) == (0, 0)


def test_lease_keeps_others_off_until_it_ends_and_its_late_answer_is_ignored(ana, clock):
    tell(ana)
    leases = inline_worker().leases
    [lost] = lease_deliveries("pager", leases)
    clock.run_after(seconds=29)
    assert Pager.calls == []
    clock.run_after(seconds=2)
    lost.error = Retry()
    results.record([lost], leases)
    clock.run_after(hours=1)
    assert (len(Pager.calls), Delivery.objects.get().attempts) == (1, 2)


def test_delivery_that_always_loses_its_worker_is_given_up(ana, clock, outcomes):
    tell(ana)
    while lease_deliveries("pager"):
        clock.shift(minutes=2)
    assert (Delivery.objects.get().attempts, outcomes(ana, "pager")) == (8, [("failed", "interrupted")])


def test_deliveries_that_lost_their_worker_twice_go_alone(ana, ben, clock, monkeypatch):
    tell([ana, ben])
    for _ in range(2):
        assert len(lease_deliveries("pager")) == 2
        clock.shift(minutes=1)
    claimed, under_way = Delivery.objects.exclude(leased_until=None), []
    monkeypatch.setattr(Pager, "deliver", lambda *args: under_way.append(claimed.count()))
    run_jobs()
    assert under_way == [1, 1]


def test_channel_named_like_a_push_lane_delivers(ana, configure, monkeypatch):
    configure(DELIVERY_CHANNELS={"push:fcm": f"{__name__}.Pager"})
    monkeypatch.setattr(Paged, "channels", {"inbox": ON, "push:fcm": ON})
    tell(ana)
    run_jobs()
    assert Pager.calls == [("ana", ["Hello"])]
