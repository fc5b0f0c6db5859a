"""What all our tables share."""

from typing import Any, ClassVar, Self, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, models
from django.db.models import Q

from notifications import conf

M = TypeVar("M", bound=models.Model)
USER = settings.AUTH_USER_MODEL
# A database foreign key makes fan-out 60% slower, and deadlocks with a host that locks user rows.
# The app removes dependent rows itself.
LOOSE: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "related_name": "+"}


class Primary(models.Manager[M]):
    """Never reads a replica, whatever the host's routers say: these rows are read under locks."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(DEFAULT_DB_ALIAS)


class Table(models.Model):
    objects: ClassVar[Primary[Self]] = Primary()

    class Meta:
        abstract = True


class Work(Table):
    """What jobs and deliveries have in common, so that workers hold both in the same way. See work/leases.py."""

    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, null=True)
    urgent = models.BooleanField(db_default=False)
    flow = models.BigIntegerField(db_default=0)  # names its queue within its lane. See work/backlog.py
    ready = models.BooleanField(db_default=False)  # it is due, and no worker holds it
    holder = models.BigIntegerField(null=True)  # the task that has claimed it
    leased_until = models.DateTimeField(null=True)  # by the database's clock
    crashes = models.SmallIntegerField(db_default=0)  # how often its lease has run out

    class Meta:
        abstract = True


def work_indexes(table: str) -> tuple[models.Index, ...]:
    """Index the rows that are ready, those that will be, and those that are claimed."""
    unfinished = Q(due_at__isnull=False)
    return (
        models.Index(
            name=f"{table}_ready", fields=["lane", "flow", "rank", "id"], condition=Q(ready=True) & unfinished
        ),
        models.Index(
            name=f"{table}_coming",
            fields=["urgent", "due_at"],
            condition=Q(ready=False, leased_until=None) & unfinished,
        ),
        models.Index(
            name=f"{table}_leased", fields=["leased_until"], condition=Q(leased_until__isnull=False)
        ),
    )
