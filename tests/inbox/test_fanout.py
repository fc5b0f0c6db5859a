from datetime import timedelta

import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django_q.models import OrmQ, Schedule

from notifications import Inbox, Result, health, retract, tasks
from notifications.inbox import write
from notifications.models import Event, InboxState, Job, Notification
from notifications.testing import run_jobs
from notifications.work import jobs
from notifications.work.queue import schedule_sweep
from tests.support.factories import UserFactory
from tests.support.types.engine import Founded, Hello, Nag
from tests.support.waiting import wait_until
from tests.support.work import lease_jobs, run_due_jobs

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("small_chunks")]
User = get_user_model()


@pytest.fixture
def crowd():
    return UserFactory.create_batch(14)


def counts(users):
    return [Inbox(user).unread_count for user in users]


def run_steps(count):
    for _ in range(count):
        lease_jobs().run()


def test_everyone_but_the_actor_and_the_inactive_gets_it_once(crowd):
    User.objects.filter(pk=crowd[1].pk).update(is_active=False)
    Hello.publish(actor=crowd[0])
    assert counts(crowd) == [0] * 14
    run_jobs()
    assert counts(crowd) == [0, 0] + [1] * 12


def test_large_send_is_done_on_return(crowd):
    assert Hello.send(crowd) == Result(created=14)
    assert counts(crowd) == [1] * 14


@pytest.mark.parametrize(
    "audience",
    [
        lambda: User.objects.filter(groups__isnull=False),
        lambda: User.objects.filter(groups__isnull=False).distinct().order_by("-username"),
        lambda: User.objects.order_by("-pk")[:14],
        lambda: User.objects.filter(is_staff=False).union(User.objects.all()),
        lambda: Group.objects.first().user_set,
    ],
    ids=["with repeats", "distinct", "sliced", "union", "manager"],
)
def test_audience_can_be_any_queryset_of_users(crowd, audience, monkeypatch):
    for name in "abcd":
        Group.objects.create(name=name).user_set.set(crowd)
    monkeypatch.setattr(Hello, "audience", lambda self, event: audience())
    Hello.publish()
    run_jobs()
    assert counts(crowd) == [1] * 14


@pytest.mark.parametrize("groups", ["a", "abc"])
def test_audience_of_many_chunks_is_listed_in_steps(groups, monkeypatch, configure):
    configure(CHUNK_SIZE=1)
    crowd = UserFactory.create_batch(25)
    for name in groups:
        Group.objects.create(name=name).user_set.set(crowd)
    monkeypatch.setattr(Hello, "audience", lambda self, event: User.objects.filter(groups__isnull=False))
    Hello.publish(key="k", exclude=crowd[-1])
    run_steps(1)
    assert Job.objects.get(kind=Job.Kind.PUBLISH).cursor < crowd[-2].pk
    Hello.retract(key="k", to=[crowd[0], crowd[-2]])
    run_jobs()
    assert counts(crowd) == [0] + [1] * 22 + [0, 0]


def test_publishing_costs_the_same_for_any_audience(ana):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            Hello.publish(actor=ana, key="k")
        return len(captured)

    queries()  # The first also queues a task, which the others share.
    few = queries()
    UserFactory.create_batch(10)
    assert queries() == few


def test_small_fanout_overtakes_a_large_one(crowd, monkeypatch):
    monkeypatch.setattr(Nag, "audience", lambda self, event: User.objects.filter(pk=crowd[-1].pk))
    Hello.publish()
    run_steps(2)
    Nag.publish()
    run_steps(1)
    assert counts(crowd) == [1] * 3 + [0] * 10 + [1]


def test_chunk_that_fails_is_repeated_and_counts_once(crowd, monkeypatch, clock):
    Hello.publish()
    run_steps(2)
    with monkeypatch.context() as patch:
        patch.setattr(write.Pass, "alert", lambda *args: 1 / 0)
        run_due_jobs()
    assert sum(counts(crowd)) == 3
    clock.shift(timedelta(minutes=1))
    run_jobs()
    assert counts(crowd) == [1] * 14


def test_job_of_a_killed_worker_resumes_when_its_lease_ends(crowd, clock):
    Hello.publish()
    stalled = lease_jobs()
    run_jobs()
    assert sum(counts(crowd)) == 0
    clock.shift(timedelta(minutes=1))
    run_jobs()
    stalled.run()  # It was only slow, after all.
    run_jobs()
    assert counts(crowd) == [1] * 14


def test_failing_audience_is_given_up_on_and_holds_up_nothing(ana, monkeypatch, clock):
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(Nag, "audience", lambda self, event: calls.append(1) or [ana])
        Nag.publish()
        Hello.publish()
        for _ in range(jobs.MAX_ATTEMPTS + 2):
            run_due_jobs()
            clock.shift(timedelta(hours=1))
    assert (len(calls), health().failed_jobs, counts([ana])) == (jobs.MAX_ATTEMPTS, 1, [1])
    assert "Nag.audience() must be a QuerySet of User, not list" in Job.objects.get().error
    jobs.retry(Job.objects.all())
    run_jobs()
    assert counts([ana]) == [2]


def test_job_that_kills_its_worker_is_given_up_on(clock):
    Hello.publish()
    for _ in range(jobs.MAX_ATTEMPTS):
        assert (lease_jobs() is not None, health().failed_jobs) == (True, 0)
        clock.shift(timedelta(minutes=1))
    run_jobs()
    assert (lease_jobs(), health().failed_jobs) == (None, 1)


@pytest.mark.parametrize("steps_before", [0, 1, 3, 5, 8])
class TestWhileItRuns:
    @pytest.fixture(autouse=True)
    def _eight_steps(self, small_chunks, configure):
        configure(CHUNK_SIZE=2)

    def test_retraction_stops_it(self, crowd, steps_before):
        Hello.publish(key="k")
        run_steps(steps_before)
        Hello.retract(key="k")
        run_jobs()
        assert (counts(crowd), Job.objects.count()) == ([0] * 14, 0)

    def test_retraction_for_some_leaves_the_others(self, crowd, steps_before):
        Hello.publish(key="k")
        run_steps(steps_before)
        Hello.retract(key="k", to=crowd[::2])
        run_jobs()
        assert counts(crowd) == [0, 1] * 7

    def test_deleting_the_subject_stops_it(self, crowd, steps_before):
        Founded.publish(subject=Group.objects.create(name="Choir"))
        run_steps(steps_before)
        Group.objects.all().delete()
        run_jobs()
        assert (counts(crowd), Job.objects.count()) == ([0] * 14, 0)


def test_subject_that_vanished_unannounced_ends_the_job(ana):
    group = Group.objects.create(name="Choir")
    Hello.publish(subject=group)
    group.delete()
    run_jobs()
    assert (counts([ana]), Job.objects.count()) == ([0], 0)


def test_retract_matches_all_that_is_given(ana):
    choir, band = (Group.objects.create(name=name) for name in ("Choir", "Band"))
    Hello.send(ana, subject=choir, key="a")
    Hello.send(ana, subject=band)
    Nag.send(ana, subject=choir, key="a")
    Hello.retract(key="a", subject=band)
    assert counts([ana]) == [3]
    retract(subject=choir)
    assert [item.subject.name for item in Inbox(ana).page().items] == ["Band"]
    with pytest.raises(ValueError, match="needs a key or a subject"):
        Hello.retract(to=ana)


def test_deleting_a_user_erases_them_everywhere(crowd, clock):
    ana, ben, *others = crowd
    ana_id = ana.pk
    Hello.send(crowd, actor=ana)
    for _ in range(4):
        Hello.send(ben, subject=ana)
    Inbox(ben).delete([Inbox(ben).page().items[0].id])
    Hello.send([ana, ben], actor=ben)
    Hello.publish(actor=ana, send_at=timezone.now() + timedelta(minutes=1))
    Inbox(ana).set_preference(Hello, "inbox", enabled=False)
    seen = Inbox(ben).version
    ana.delete()
    clock.shift(timedelta(minutes=2))
    run_jobs()
    assert counts([ben, *others]) == [1] + [0] * 12
    assert len(Inbox(ben).changes(seen).removed) == 5
    assert list(Event.objects.values_list("actor_id", flat=True)) == [str(ben.pk)]
    assert not Notification.objects.filter(user=ana_id).exists()
    assert not InboxState.objects.filter(user=ana_id).exists()


def test_erasure_takes_what_was_sent_to_that_user_alone(ana, ben):
    Hello.send(ana, payload={"for": "ana"})
    Hello.send([ana, ben], payload={"for": "both"})
    ana.delete()
    assert list(Event.objects.values_list("payload", flat=True)) == ['{"for":"both"}']


def test_send_that_raced_with_an_erasure_is_erased_too(ana, ben, clock):
    stale = User.objects.get(pk=ana.pk)
    ana.delete()
    Hello.send(ben, actor=stale)
    clock.shift(timedelta(minutes=6))
    run_jobs()
    assert (counts([ben]), Event.objects.count(), Job.objects.count()) == ([0], 0, 0)


def test_retention_removes_the_old_and_read_and_then_their_events(crowd, clock):
    Hello.send(crowd)
    Nag.send(crowd[:5])
    for user in crowd[1:]:
        Inbox(user).mark_all_read()
    clock.shift(timedelta(days=89))
    run_jobs()
    assert len(Inbox(crowd[1]).page().items) == 2
    clock.shift(timedelta(days=2))
    run_jobs()
    assert [len(Inbox(user).page().items) for user in crowd] == [2] + [0] * 13
    Inbox(crowd[0]).mark_all_read()
    for _ in range(2):
        clock.shift(timedelta(days=31))
        run_jobs()
    assert (Event.objects.count(), Notification.objects.count()) == (0, 0)


def test_sweep_schedules_itself_once():
    schedule_sweep()
    schedule_sweep()
    assert Schedule.objects.filter(func="notifications.tasks.tick").count() == 1
    tasks.tick()
    assert [task.func() for task in OrmQ.objects.all()] == ["notifications.tasks.sweep"] * 3


@pytest.mark.django_db(transaction=True)
def test_real_worker_carries_a_publish(ana, worker):
    Hello.publish()
    wait_until(lambda: Inbox(ana).unread_count == 1)
