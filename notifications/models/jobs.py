"""Work that is still to do, and how the workers share it."""

from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from notifications.models.base import LOOSE, Table, Work, work_indexes
from notifications.models.events import Event, UserKeys


class Job(Work):
    """Work that commits with the host's transaction, and is done after it in steps that can be repeated."""

    class Kind(models.TextChoices):
        PUBLISH = "publish", _("Find the audience")
        SEND = "send", _("Notify recipients")
        RETRACT = "retract", _("Retract")
        ERASE = "erase", _("Erase a user")
        ERASE_AGAIN = "reerase", _("Erase what reached a user late")
        ERASE_TENANT = "untenant", _("Erase a tenant")
        RENAME = "rename", _("Copy a changed name")
        REFRESH = "refresh", _("Show a changed name")
        ANSWER = "answer", _("Show an answer")
        READ = "read", _("Read a large bundle")
        PURGE = "purge", _("Apply retention")
        PURGE_UNREAD = "unread", _("Remove old unread notifications")
        PRUNE_WATCHES = "watches", _("Forget the watches of what is deleted")
        SIGNAL = "signal", _("Call a signal receiver")
        TALLY = "tally", _("Count a day for the chart")

    kind = models.CharField(max_length=10, choices=Kind)
    lane = models.TextField(default="", db_default="")  # the host's code that it runs, which gets one worker
    event = models.ForeignKey(Event, null=True, **LOOSE)
    users = UserKeys(default=list)  # for a retraction, none means everyone
    excluded = UserKeys(default=list)  # users for whom the event was retracted before it reached them
    arguments: Any = models.JSONField(null=True)  # what its handler needs, by name. NULL in a job of 0.2
    cursor: Any = models.JSONField(null=True)  # the key of the last row that it has dealt with
    # Which chunk or step this is. Low ranks go first, so a large fan-out never holds up a small one.
    rank = models.IntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now)  # NULL once it has failed for good
    attempts = models.IntegerField(default=0)  # that raised an error
    error = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "belfry_job"
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        indexes = work_indexes("belfry_job")

    def __str__(self) -> str:
        return f"{self.kind} #{self.pk}" + (f" to {self.receiver}" if self.receiver else "")

    @property
    def receiver(self) -> str | None:
        """The dotted name of what a signal's job calls."""
        return self.lane.partition(":")[2] if self.kind == self.Kind.SIGNAL else None


class Retraction(Table):
    """An event that a job has yet to withdraw. Named at the call, so a later event is never touched."""

    job = models.ForeignKey(Job, **LOOSE)
    event = models.ForeignKey(Event, **LOOSE)

    class Meta:
        db_table = "belfry_retraction"
        default_permissions = ()


class Permit(Table):
    """One place within a limit that holds across workers. See work/permits.py."""

    name = models.TextField()  # of the limit, which is mostly a lane's
    number = models.IntegerField()
    holder = models.BigIntegerField()
    leased_until = models.DateTimeField()  # by the database's clock

    class Meta:
        db_table = "belfry_permit"
        default_permissions = ()
        constraints = (models.UniqueConstraint(name="belfry_permit_once", fields=["name", "number"]),)


class LastRun(Table):
    """When recurring work, which is the sweep or retention, was last started."""

    name = models.CharField(primary_key=True, max_length=20)
    at = models.DateTimeField()

    class Meta:
        db_table = "belfry_last_run"
        default_permissions = ()


class QueuedTask(Table):
    """Stands for a task that waits in the runner's queue."""

    due_at = models.DateTimeField()  # by the database's clock

    class Meta:
        db_table = "belfry_queued_task"
        default_permissions = ()
