"""Asks the host's task queue for a task, through its runner. A task only says "look now", so one may be lost
or repeated.

Each task that is queued has a row until a worker starts. That is how a million sends come to share a few tasks.
"""

import atexit
import logging
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from threading import Thread

from django.core.checks import CheckMessage
from django.db.models import DateTimeField, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone
from django.utils.module_loading import import_string

from notifications import conf
from notifications.db import sql, transactions
from notifications.db.threads import in_thread
from notifications.models import QueuedTask

RUNNERS = {
    "django_q": "notifications.work.runners.django_q.DjangoQ",
    "celery": "notifications.work.runners.celery.Celery",
    "tasks": "notifications.work.runners.django_tasks.DjangoTasks",
    "cron": "notifications.work.queue.Cron",
}

logger = logging.getLogger("notifications")

# A task that has not started this long after it was due counts as lost, so another may be queued.
LOST_AFTER_SECONDS = 10
SAME_MOMENT_SECONDS = 0.1
BROKER_WAIT_SECONDS = 0.05
MAX_BROKER_CALLS = 4

broker_calls: set[Thread] = set()


class Runner:
    """Has a task queue call `notifications.tasks.work` or `.sweep`. Only `enqueue` is needed."""

    command = "your task queue's worker"  # what to start, for messages to operators
    timeout: float = 60  # the seconds after which the queue ends a task
    supports_delay = False
    is_local = False  # True: `enqueue` waits for no server but the default database, so it needs no thread

    def enqueue(self, task: str, delay: float) -> None:
        """Queue a call of the function `task` of notifications.tasks. `delay` is 0 unless it `supports_delay`."""
        raise NotImplementedError(f"{type(self).__name__} must define enqueue(task, delay).")

    def register(self, tasks: Mapping[str, Callable[[], None]]) -> None:
        """Make the tasks known to a queue that finds them by name."""

    def schedule_sweep(self) -> None:
        """Set up the recurring sweep, where the queue keeps its schedule in the database. Runs after `migrate`."""

    def check(self) -> list[CheckMessage]:
        """Report what is wrong with the queue's settings, as a system check does."""
        return []


class Cron(Runner):
    """No queue at all: the work waits for `manage.py notifications_work`."""

    command = "`manage.py notifications_work` from cron, each minute"
    is_local = True

    def enqueue(self, task: str, delay: float) -> None:
        pass


def current_runner() -> Runner:
    name = conf.setting("RUNNER")
    return import_string(RUNNERS.get(name, name))()


def schedule_sweep(**kwargs: object) -> None:
    current_runner().schedule_sweep()


def wake(at: datetime | None = None) -> None:
    """Have a worker look for work, once the caller's transaction commits. `at` is when the work is due."""
    is_delayed = at is not None and current_runner().supports_delay
    transactions.after_commit(partial(add_task_at, at) if at and is_delayed else add_task)


def add_task(limit: int = 1) -> int:
    """Queue a task, unless `limit` are waiting already. Returns how many were."""
    if (count := waiting().count()) < limit:
        QueuedTask.objects.create(due_at=database_time())
        enqueue("work")
    return count


def add_task_at(moment: datetime) -> None:
    """Queue a task for later, unless one will start by then. The runner must support delays."""
    delay = max(0, (moment - timezone.now()).total_seconds())
    if not waiting(within=delay + SAME_MOMENT_SECONDS).exists():
        QueuedTask.objects.create(due_at=database_time(delay))
        enqueue("work", delay)


def database_time(plus: float = 0) -> RawSQL:
    """Give a time by the one clock that all machines agree on."""
    return RawSQL(sql.now(plus), [], output_field=DateTimeField())


def waiting(within: float = 0) -> QuerySet[QueuedTask]:
    """Select the tasks that are due, or will be within some seconds, and are not taken for lost."""
    return QueuedTask.objects.filter(
        due_at__gt=database_time(-LOST_AFTER_SECONDS), due_at__lte=database_time(within)
    )


def note_start() -> None:
    """Record that a task has left the queue. It must come before the task first looks for work."""
    # Another task that starts at this moment takes another row.
    oldest = f"""SELECT id FROM belfry_queued_task
                 WHERE due_at > {sql.now(-LOST_AFTER_SECONDS)} AND due_at <= {sql.now(SAME_MOMENT_SECONDS)}
                 ORDER BY due_at LIMIT 1 {sql.for_update(skip_busy=True)}"""
    sql.update(f"DELETE FROM belfry_queued_task WHERE id = ({oldest})", [])


def forget_lost() -> None:
    QueuedTask.objects.filter(due_at__lte=database_time(-LOST_AFTER_SECONDS)).delete()


def enqueue(task: str, delay: float = 0) -> None:
    """Queue one of notifications.tasks. A broker that is down or hangs neither fails nor stalls the caller."""
    runner = current_runner()
    if runner.is_local:
        runner.enqueue(task, delay)
        return

    def call_broker() -> None:
        try:
            runner.enqueue(task, delay)
        except Exception as error:
            # Only its class, as its text may quote the broker's URL with the password.
            logger.warning(
                "The broker took no task (%s). The work waits for the sweep.", type(error).__name__
            )

    broker_calls.difference_update([call for call in list(broker_calls) if not call.is_alive()])
    if len(broker_calls) < MAX_BROKER_CALLS:
        broker_calls.add(call := in_thread(call_broker))
        call.join(BROKER_WAIT_SECONDS)


@atexit.register
def flush() -> None:
    """Give the broker a moment to take what a task, or a process that is about to end, has just queued."""
    for call in list(broker_calls):
        call.join(1)
        if call.is_alive():
            return
