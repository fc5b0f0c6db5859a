"""The runner for django-q, with any of its brokers."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Warning
from django.db import DEFAULT_DB_ALIAS, connections, router
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.conf import Conf
from django_q.models import OrmQ, Schedule
from django_q.tasks import async_task

from notifications.work.queue import Runner


class DatabaseBroker(ORM):
    """The ORM broker, except that it keeps the caller's connection open, and can hold a task back."""

    delay: float = 0

    @staticmethod
    def get_connection(list_key: str | None = None) -> Any:
        return OrmQ.objects.using(Conf.ORM)

    def enqueue(self, task: str) -> int:
        # A task is not picked up while its lock lies in the future.
        due_at = timezone.now() + timedelta(seconds=self.delay)
        return int(self.connection.create(key=self.list_key, payload=task, lock=due_at).pk)


class DjangoQ(Runner):
    command = "`manage.py qcluster`"

    def __init__(self) -> None:
        self.timeout = Conf.TIMEOUT or self.timeout
        # django-q prefers any of these three to the ORM broker.
        other_broker = Conf.BROKER_CLASS or Conf.IRON_MQ or isinstance(Conf.SQS, dict)
        self.supports_delay = bool(Conf.ORM) and not other_broker
        self.is_local = self.supports_delay and Conf.ORM == DEFAULT_DB_ALIAS

    def enqueue(self, task: str, delay: float) -> None:
        broker = None
        if self.supports_delay:
            broker = DatabaseBroker()
            broker.delay = delay
        async_task(f"notifications.tasks.{task}", broker=broker, save=False, sync=False, ack_failure=True)

    def schedule_sweep(self) -> None:
        # `migrate notifications` can run before django-q has its tables; the next `migrate` then gets here again.
        if Schedule._meta.db_table in connections[router.db_for_write(Schedule)].introspection.table_names():
            Schedule.objects.get_or_create(
                func="notifications.tasks.tick",
                defaults={
                    "name": "Notifications sweep",
                    "schedule_type": Schedule.MINUTES,
                    "minutes": 1,
                    "kwargs": repr({"q_options": {"save": False, "ack_failure": True}}),
                },
            )

    def check(self) -> list[CheckMessage]:
        cluster, found = settings.Q_CLUSTER, list[CheckMessage]()
        if cluster.get("sync"):
            message = (
                "Q_CLUSTER has sync on. Notifications ignore it, as their work would run inside a request."
            )
            hint = (
                'Remove "sync" and run `manage.py qcluster`. In tests, call notifications.testing.run_jobs().'
            )
            found.append(Warning(message, hint, id="notifications.W013"))
        timeout, retry = cluster.get("timeout"), cluster.get("retry", 60)
        if not timeout or retry <= timeout:
            message = (
                f"Q_CLUSTER has timeout {timeout} and retry {retry}, so a task that hangs is started again "
                "while it still holds a worker."
            )
            hint = 'Set a "timeout", and a "retry" above it, as in "timeout": 60, "retry": 120.'
            found.append(Warning(message, hint, id="notifications.W014"))
        if not cluster.get("scheduler", True):
            message = (
                "Q_CLUSTER has the scheduler off, so nothing starts the sweep: timed notifications, "
                "retries and retention would wait for ever."
            )
            hint = 'Remove "scheduler": False, at least for one cluster.'
            found.append(Warning(message, hint, id="notifications.W015"))
        return found
