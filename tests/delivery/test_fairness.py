"""Urgent work goes first. Then tenants take turns, and within a tenant, types."""

from datetime import timedelta

import pytest
from django.utils import timezone

from notifications import ON, Inbox
from notifications.models import Delivery
from notifications.tasks import Worker
from notifications.testing import run_jobs
from notifications.work import jobs
from tests.support.pager import Pager, crowd, in_threads, tell
from tests.support.types.delivery import Pushed, Siren
from tests.support.work import lease_jobs, run_due_jobs

pytestmark = pytest.mark.usefixtures("use")


@in_threads
@pytest.mark.parametrize("other", [{"tenant": "small"}, {"tenant": "large", "notification_type": Pushed}])
def test_one_message_does_not_wait_behind_single_sends_of_another_tenant_or_type(ana, monkeypatch, other):
    monkeypatch.setattr(Pushed, "channels", {"inbox": ON, "pager": ON})
    for person in crowd(150):
        tell(person, tenant="large")
    tell(ana, **other)
    while Worker().run_slice():
        pass
    assert (len(Pager.calls), Pager.calls.index("ana") < 10) == (151, True)


def test_tenant_with_many_types_gets_no_more_turns(ana, monkeypatch):
    monkeypatch.setattr(Pushed, "channels", {"inbox": ON, "pager": ON})
    monkeypatch.setattr("notifications.testing.worker.MAX_BATCH", 0)
    people = crowd(120)
    tell(people[:40], tenant="large")
    tell(people[40:80], Pushed, tenant="large")
    tell(people[80:], tenant="small")
    run_jobs()
    assert sum(int(name[1:]) >= 80 for name in Pager.calls[:40]) == 20


@in_threads
def test_turns_go_on_from_one_task_to_the_next(ana, use, clock, configure):
    use(Pager, per_minute=1)
    configure(WORKER={"sweep_every": 1})
    tell(crowd(5), tenant="first")
    tell(ana, tenant="second")
    for _ in range(2):
        Worker(time_slice=0.3).run_task()
        clock.shift(minutes=1)
    assert Pager.calls == ["p0", "ana"]


def test_urgent_scheduled_send_overtakes_those_that_were_due_before(ana, ben, clock, configure):
    configure(CHUNK_SIZE=10)
    soon = timezone.now() + timedelta(minutes=1)
    for _ in range(50):
        tell(ben, send_at=soon)
    tell(ana, Siren, send_at=soon + timedelta(seconds=1))
    clock.shift(minutes=2)
    lease_jobs().run()
    assert (Inbox(ana).unread_count, Inbox(ben).unread_count) == (1, 0)


def test_jobs_of_tenants_take_turns(ana, ben, clock, configure, monkeypatch):
    configure(CHUNK_SIZE=10)
    monkeypatch.setitem(jobs.handlers, "send", jobs.handlers["send"]._replace(batch=20))
    soon = timezone.now() + timedelta(minutes=1)
    for _ in range(200):
        tell(ben, send_at=soon, tenant="large")
    tell(ana, send_at=soon + timedelta(seconds=1), tenant="small")
    clock.shift(minutes=2)
    run_due_jobs()
    assert list(Delivery.objects.order_by("pk").values_list("tenant", flat=True)).index("small") == 20
