"""How tasks are queued, whatever becomes of the broker."""

import sys
from datetime import timedelta
from threading import Event

import pytest
from celery import Celery
from django.core import checks
from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django_q.models import OrmQ

from notifications import Inbox, health, tasks
from notifications.models import Job, QueuedTask
from notifications.work import Runner, queue
from tests.support.processes import free_port, output_of
from tests.support.types.engine import Hello

pytestmark = pytest.mark.django_db(transaction=True)


class Listing(Runner):
    queued = []
    hangs_until = None

    def enqueue(self, task, delay):
        self.queued.append(task)
        if self.hangs_until:
            self.hangs_until.wait()


@pytest.fixture
def configure(settings):
    Listing.queued = []
    return lambda **keys: setattr(settings, "NOTIFICATIONS", settings.NOTIFICATIONS | keys)


def test_burst_of_publishes_shares_one_task_until_that_starts(ana, time_machine):
    time_machine.move_to("2027-03-01 12:00 +0000", tick=False)
    for _ in range(50):
        Hello.publish()
    assert OrmQ.objects.count() == 1
    tasks.work()
    assert Inbox(ana).unread_count == 50
    OrmQ.objects.all().delete()
    QueuedTask.objects.all().delete()
    Hello.publish()
    assert OrmQ.objects.count() == 1


def test_send_that_is_due_before_the_next_sweep_gets_a_task_at_its_time(ana):
    Hello.send(ana, send_at=timezone.now() + timedelta(hours=1))
    assert OrmQ.objects.count() == 0
    soon = timezone.now() + timedelta(seconds=8)
    Hello.send(ana, send_at=soon)
    assert soon <= OrmQ.objects.get().lock < soon + timedelta(seconds=4)


def test_task_that_was_lost_is_soon_replaced():
    Hello.publish()
    OrmQ.objects.all().delete()
    QueuedTask.objects.update(due_at=queue.database_time(-queue.LOST_AFTER_SECONDS))
    Hello.publish()
    assert OrmQ.objects.count() == 1


def test_own_runner_is_asked_after_the_commit_and_not_after_a_rollback(configure):
    configure(RUNNER=f"{__name__}.Listing")
    with transaction.atomic():
        Hello.publish()
        transaction.set_rollback(True)
    with transaction.atomic():
        Hello.publish()
        assert Listing.queued == []
    queue.flush()
    assert Listing.queued == ["work"]


def test_broker_that_hangs_stalls_no_caller_and_takes_few_threads(ana, configure, monkeypatch):
    configure(RUNNER=f"{__name__}.Listing")
    monkeypatch.setattr(Listing, "hangs_until", Event())
    try:
        for _ in range(10):
            Hello.publish()
            QueuedTask.objects.all().delete()
        assert len(Listing.queued) <= queue.MAX_BROKER_CALLS
    finally:
        Listing.hangs_until.set()
    call_command("notifications_work")
    assert Inbox(ana).unread_count == 10


def test_broker_that_is_down_fails_no_caller_and_its_password_is_not_logged(ana, configure, caplog):
    configure(RUNNER="celery")
    options = {"max_retries": 0}
    Celery(
        broker=f"redis://:hunter2@127.0.0.1:{free_port()}/0", broker_transport_options=options
    ).set_default()
    Hello.publish()
    for call in queue.broker_calls:
        call.join()
    assert "The broker took no task" in caplog.text
    assert "hunter2" not in caplog.text
    assert health().due_jobs == 1


def mistakes():
    return {one.id.removeprefix("notifications."): one for one in checks.run_checks(tags=["notifications"])}


@pytest.mark.parametrize(
    ("given", "id", "advice"),
    [
        ({"RUNNER": "celry"}, "E012", 'Did you mean "celery"?'),
        ({"RUNNER": "django-q"}, "E012", 'Did you mean "django_q"?'),
        ({"RUNNER": "nowhere.Runner"}, "E012", "dotted path"),
        ({"RUNNER": "notifications.Inbox"}, "E012", "subclass"),
        ({"RUNNER": "notifications.work.Runner"}, "E012", "subclass"),
        ({"RUNNER": ["celery"]}, "E012", "dotted path"),
        ({"RUNNER": "celery"}, "W017", '"task": "notifications.sweep"'),
        ({"LIMITS": 3}, "E016", '{"email": {"connections": 32'),
        ({"LIMITS": {"mail": {"connections": 3}}}, "E016", "push, email"),
        ({"LIMITS": {"inbox": {"connections": 3}}}, "E016", "push, email"),
        ({"LIMITS": {"email": 3}}, "E016", "connections"),
        ({"LIMITS": {"email": {"per_second": 3}}}, "E016", "per_minute"),
        ({"LIMITS": {"email": {"connections": 0}}}, "E016", "from 1 up"),
        ({"LIMITS": {"email": {"per_minute": "600"}}}, "E016", "whole numbers"),
        ({"WORKER": {"leese": 3}}, "E019", "lease"),
        ({"WORKER": {"lease": -1}}, "E019", "above 0"),
    ],
)
def test_wrong_setting_is_named_with_its_fix(configure, given, id, advice):
    Celery().set_default()
    configure(**given)
    assert list(mistakes()) == [id]
    assert advice in mistakes()[id].hint


@pytest.mark.parametrize("runner", ["django_q", "celery", "tasks", "cron", f"{__name__}.Listing"])
def test_right_settings_pass(configure, runner):
    Celery(beat_schedule={"ours": {"task": "notifications.sweep", "schedule": 20}}).set_default()
    configure(RUNNER=runner, LIMITS={"email": {"connections": 32, "per_minute": 600}}, WORKER={"lease": 2.5})
    assert mistakes() == {}


WITHOUT_A_QUEUE = """
import sys, django
from django.conf import settings
from django.core.management import call_command

settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "notifications"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    NOTIFICATIONS={"RUNNER": "cron"},
)
django.setup()
from django.contrib.auth.models import User
from django.core.checks import run_checks
from notifications.models import Job
from notifications import Inbox
from tests.support.types.engine import Hello

call_command("migrate", verbosity=0)
ana = User.objects.create(username="ana")
Hello.publish()
call_command("notifications_work")
print("unread", Inbox(ana).unread_count, "django_q" in sys.modules)
settings.NOTIFICATIONS = {"RUNNER": "tasks"}
print(*(message.id for message in run_checks()))
"""


def test_project_without_django_q_is_served_by_the_command_alone(tmp_path):
    printed = output_of([sys.executable, "-c", WITHOUT_A_QUEUE, tmp_path / "db"])
    assert "unread 1 False" in printed
    assert "notifications.E018" in printed  # Django's default backend would run tasks inside the request.


@pytest.mark.sqlite
def test_worker_leaves_checkpoints_to_sqlite(ana):
    """Before 3.51.3, a checkpoint that races another connection's write can lose a commit."""
    for _ in range(300):
        Hello.publish()
    with CaptureQueriesContext(connection) as queries:
        call_command("notifications_work")
    assert Inbox(ana).unread_count == 300
    assert not [query for query in queries if "checkpoint" in query["sql"]]


def test_a_new_process_can_do_every_kind_of_job():
    code = "from notifications.work import jobs; print('handled:', *sorted(jobs.handlers))"
    printed = output_of([sys.executable, "manage.py", "shell", "--no-imports", "-c", code])
    assert f"handled: {' '.join(sorted(Job.Kind.values))}\n" in printed
