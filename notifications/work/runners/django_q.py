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

from notifications import conf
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


def clusters() -> dict[str, dict[str, Any]]:
    """Give each cluster's settings by its name. django-q's `Conf` holds only those of this process's cluster."""
    main = dict(conf.as_mapping(getattr(settings, "Q_CLUSTER", None)))
    others = conf.as_mapping(main.get("ALT_CLUSTERS"))
    found = {name: {**main, **conf.as_mapping(changes)} for name, changes in others.items()}
    return found | {main.get("cluster_name", main.get("name", "default")): main}


class DjangoQ(Runner):
    def __init__(self) -> None:
        self.cluster = conf.queue_name()
        variable = f"Q_CLUSTER_NAME={self.cluster} " if self.cluster else ""
        self.command = f"`{variable}manage.py qcluster`"
        self.settings = clusters().get(self.cluster) if self.cluster else None
        self.timeout = (self.settings.get("timeout") if self.settings else Conf.TIMEOUT) or self.timeout
        # django-q prefers any of these three to the ORM broker.
        other_broker = Conf.BROKER_CLASS or Conf.IRON_MQ or isinstance(Conf.SQS, dict)
        self.supports_delay = bool(Conf.ORM) and not other_broker
        self.is_local = self.supports_delay and Conf.ORM == DEFAULT_DB_ALIAS

    def enqueue(self, task: str, delay: float) -> None:
        broker = None
        if self.supports_delay:
            broker = DatabaseBroker(self.cluster)
            broker.delay = delay
        options = {"save": False, "sync": False, "ack_failure": True}
        async_task(f"notifications.tasks.{task}", broker=broker, cluster=self.cluster, **options)

    def schedule_sweep(self) -> None:
        # `migrate notifications` can run before django-q has its tables; the next `migrate` then gets here again.
        if Schedule._meta.db_table in connections[router.db_for_write(Schedule)].introspection.table_names():
            Schedule.objects.update_or_create(
                func="notifications.tasks.tick",
                defaults={"cluster": self.cluster},
                create_defaults={
                    "cluster": self.cluster,
                    "name": "Notifications sweep",
                    "schedule_type": Schedule.MINUTES,
                    "minutes": 1,
                    "kwargs": repr({"q_options": {"save": False, "ack_failure": True}}),
                },
            )

    def check(self) -> list[CheckMessage]:
        cluster, found = self.settings or settings.Q_CLUSTER, list[CheckMessage]()
        # Only a warning, since the workers may have a settings module of their own.
        if self.cluster and self.settings is None:
            message = (
                f'NOTIFICATIONS["QUEUE"] is {self.cluster!r}, but Q_CLUSTER has no cluster of that name.'
            )
            hint = (
                f'Add "ALT_CLUSTERS": {{"{self.cluster}": {{}}}} to Q_CLUSTER and run {self.command}, '
                f"or use one of: {', '.join(clusters())}."
            )
            found.append(Warning(message, hint, id="notifications.W009"))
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
            hint = 'Remove "scheduler": False, at least for one cluster that does the notifications.'
            found.append(Warning(message, hint, id="notifications.W015"))
        return found
