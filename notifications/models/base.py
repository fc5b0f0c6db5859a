"""What all our tables share."""

from typing import Any, ClassVar, Self, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, models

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
