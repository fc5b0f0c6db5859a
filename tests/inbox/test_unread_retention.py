from datetime import timedelta

import pytest
from django.utils import timezone

from notifications import Inbox
from notifications.models import Event, Notification
from tests.delivery.conftest import clock  # noqa: F401
from tests.support.factories import UserFactory
from tests.support.types.delivery import Pushed

# ruff: noqa: F811


def tell(to, words, **options):
    Pushed.send(to, payload={"words": words}, **options)
    return Inbox(to[0]).page().items[0].id


def held(user, **filters):
    return [item.text for item in Inbox(user).page(**filters).items]


def test_unread_ones_stay_by_default(ana, clock):
    tell([ana], "old")
    clock.run_after(days=3650)
    assert held(ana) == ["old"]


@pytest.mark.parametrize("days", [30, 200])
def test_old_unread_ones_go_and_counts_and_clients_follow(db, clock, configure, days):
    configure(UNREAD_RETENTION_DAYS=days, CHUNK_SIZE=2)
    ana = (people := UserFactory.create_batch(5))[0]
    inbox = Inbox(ana)
    inbox.archive([tell([ana], "archived")])
    inbox.snooze([tell([ana], "snoozed")], timezone.now() + timedelta(days=999))
    old = [tell(people, "old", tenant=tenant) for tenant in (None, "acme", None)]
    clock.run_after(days=days - 1)
    tell(people, "young")
    version = inbox.version
    assert inbox.unread_count == 4

    clock.run_after(days=2)
    assert [(held(one), Inbox(one).unread_count) for one in people] == [(["young"], 1)] * 5
    assert (sorted(inbox.changes(version).removed), inbox.unread_by_tenant()) == (sorted(old), {})
    assert (held(ana, archived=True), held(ana, snoozed=True)) == (["archived"], ["snoozed"])
    assert Event.objects.count() == 3


def test_snoozed_one_counts_from_when_it_came_back(ana, clock, configure):
    configure(UNREAD_RETENTION_DAYS=30)
    Inbox(ana).snooze([tell([ana], "later")], timezone.now() + timedelta(days=40))
    clock.run_after(days=41)
    clock.run_after(days=28)
    assert held(ana) == ["later"]
    clock.run_after(days=2)
    assert held(ana) == []


def test_read_ones_keep_their_own_time_and_one_marked_unread_late_goes_too(ana, clock, configure):
    configure(UNREAD_RETENTION_DAYS=10)
    ids = [tell([ana], words) for words in ("first", "second")]
    Inbox(ana).mark_read(ids)
    clock.run_after(days=20)
    Inbox(ana).mark_unread(ids[:1])
    clock.run_after(days=1)
    assert held(ana) == ["second"]


@pytest.mark.parametrize("unread_days", [None, 90])
def test_capacity_plan_counts_the_rows_of_a_simulated_year(db, clock, configure, unread_days):
    from benchmarks import capacity

    configure(UNREAD_RETENTION_DAYS=unread_days)
    people, step = UserFactory.create_batch(5), 15
    for _ in range(0, 360, step):
        tell(people, "news")
        for reader in people[round(5 * capacity.DORMANT) :]:
            Inbox(reader).mark_all_read()
        clock.run_after(days=step, seconds=1)
    days_stored = Notification.objects.count() * step / len(people)
    assert days_stored == pytest.approx(capacity.days_stored(360, unread_days), abs=step)
