"""django-q, which runs fan-outs, deliveries and the sweep."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.db import DEFAULT_DB_ALIAS
from django.utils.module_loading import import_string

MINIMAL = 'Q_CLUSTER = {"orm": "default", "timeout": 60, "retry": 120}'


@register("notifications")
def check_worker(**kwargs: Any) -> list[CheckMessage]:
    if not apps.is_installed("django_q"):
        hint = 'Add "django_q" to INSTALLED_APPS, and run `manage.py migrate`.'
        return [Error("django-q is not installed, so no job can run.", hint, id="notifications.E010")]
    cluster = getattr(settings, "Q_CLUSTER", None)
    if not cluster:
        message = "Q_CLUSTER is not set, so a worker would look for its tasks in Redis and find none."
        return [Error(message, f"Add {MINIMAL} to the settings.", id="notifications.E011")]
    return list(mistakes(cluster))


def mistakes(cluster: Mapping[str, Any]) -> Iterator[CheckMessage]:
    if not uses_orm_broker(cluster):
        yield Error(
            "Q_CLUSTER does not use the ORM broker on the default database, which is where tasks are queued: "
            "only there do they commit with your transaction and outlive a killed worker.",
            'Set "orm": "default" in Q_CLUSTER, and remove "broker_class", "iron_mq" and "sqs".',
            id="notifications.E012",
        )
    if cluster.get("sync"):
        yield Warning(
            "Q_CLUSTER has sync on. Notification jobs ignore it, as they would run before the commit.",
            'Remove "sync" and run `manage.py qcluster`. In tests, call notifications.testing.run_jobs().',
            id="notifications.W013",
        )
    timeout, retry = cluster.get("timeout"), cluster.get("retry", 60)
    if not timeout or retry <= timeout:
        yield Warning(
            f"Q_CLUSTER has timeout {timeout} and retry {retry}, so a task that hangs is started again "
            "while it still holds a worker.",
            'Set a "timeout", and a "retry" above it, as in "timeout": 60, "retry": 120.',
            id="notifications.W014",
        )
    if not cluster.get("scheduler", True):
        yield Warning(
            "Q_CLUSTER has the scheduler off, so nothing starts the sweep: timed notifications, "
            "retries and retention would wait for ever.",
            'Remove "scheduler": False, at least for one cluster.',
            id="notifications.W015",
        )


def uses_orm_broker(cluster: Mapping[str, Any]) -> bool:
    """In the order in which django-q chooses: "redis" and "mongo" count only where "orm" is missing."""
    if cluster.get("orm") != DEFAULT_DB_ALIAS:
        return False
    if path := cluster.get("broker_class"):
        try:
            return issubclass(import_string(path), import_string("django_q.brokers.orm.ORM"))
        except ImportError:
            return False
    return not cluster.get("iron_mq") and not isinstance(cluster.get("sqs"), dict)
