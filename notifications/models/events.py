"""What happened, and the work that is still to do about it."""
# ruff: noqa: DJ001

import json

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from notifications import conf
from notifications.models.base import LOOSE, Primary


class Event(models.Model):
    """Stored once, however many people it reaches. A higher id is a later event."""

    type = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    key = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")
    slot = models.BigIntegerField()
    priority = models.IntegerField(null=True)
    # A name of NULL means that there is no actor, or no subject. A remote actor has no model and no id.
    actor_model = models.TextField(null=True)
    actor_id = models.TextField(null=True)
    actor_name = models.TextField(null=True)
    actor_url = models.TextField(null=True)
    subject_model = models.TextField(null=True)
    subject_id = models.TextField(null=True)
    subject_name = models.TextField(null=True)
    subject_url = models.TextField(null=True)
    topic = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")
    # JSON as text: jsonb refuses a NUL and reorders keys, so the two databases would differ.
    payload = models.TextField(default="{}")
    payload_version = models.IntegerField(default=1)
    digest = models.BigIntegerField()  # equal for equal content
    created_at = models.DateTimeField()  # for a scheduled event, when it is due
    scheduled = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True)
    expiry_queued = models.BooleanField(db_default=False)

    objects = Primary["Event"]()

    class Meta:
        db_table = "belfry_event"
        verbose_name = _("event")
        verbose_name_plural = _("events")
        indexes = (
            models.Index(name="belfry_event_slot", fields=["slot"]),
            models.Index(name="belfry_event_created", fields=["created_at"]),
            models.Index(
                name="belfry_event_actor",
                fields=["actor_id", "actor_model"],
                condition=Q(actor_id__isnull=False),
            ),
            models.Index(
                name="belfry_event_subject",
                fields=["subject_id", "subject_model"],
                condition=Q(subject_id__isnull=False),
            ),
            models.Index(
                name="belfry_event_expiry",
                fields=["expires_at"],
                condition=Q(expires_at__isnull=False, expiry_queued=False),
            ),
        )

    def __str__(self) -> str:
        return f"{self.type} #{self.pk}"


class UserKeys(models.JSONField):
    """JSON kept as text. Turning thousands of keys into jsonb and back would slow a fan-out by a tenth."""

    def db_type(self, connection: object) -> str:
        return "text"

    def db_check(self, connection: object) -> None:
        return None

    def get_db_prep_value(self, value: object, connection: object, prepared: bool = False) -> str:
        return json.dumps(value, separators=(",", ":"))


class Job(models.Model):
    """Work that commits with the host's transaction, and is done after it in steps that can be repeated."""

    class Kind(models.TextChoices):
        PUBLISH = "publish", _("Find the audience")
        SEND = "send", _("Notify recipients")
        RETRACT = "retract", _("Retract")
        ERASE = "erase", _("Erase a user")
        PURGE = "purge", _("Apply retention")
        SIGNAL = "signal", _("Call a signal receiver")

    kind = models.CharField(max_length=10, choices=Kind)
    event = models.ForeignKey(Event, null=True, **LOOSE)
    users = UserKeys(default=list)  # for a retraction, none means everyone
    excluded = UserKeys(default=list)  # users for whom the event was retracted before it reached them
    cursor = models.JSONField(null=True)
    # Which chunk of its event this is. Low ranks go first, so a large fan-out never holds up a small one.
    rank = models.IntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now)  # NULL once it has failed for good
    attempts = models.IntegerField(default=0)
    error = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)

    objects = Primary["Job"]()

    class Meta:
        db_table = "belfry_job"
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        indexes = (models.Index(name="belfry_job_due", fields=["rank", "due_at"]),)

    def __str__(self) -> str:
        return f"{self.kind} #{self.pk}" + (f" to {self.receiver}" if self.receiver else "")

    @property
    def receiver(self) -> str | None:
        """The dotted name of what a signal's job calls."""
        return self.cursor["receiver"] if self.cursor and self.kind == self.Kind.SIGNAL else None


class Retraction(models.Model):
    """An event that a job has yet to withdraw. Named at the call, so a later event is never touched."""

    job = models.ForeignKey(Job, **LOOSE)
    event = models.ForeignKey(Event, **LOOSE)

    objects = Primary["Retraction"]()

    class Meta:
        db_table = "belfry_retraction"
        default_permissions = ()

    def __str__(self) -> str:
        return f"retraction of #{self.event_id}"


class Timer(models.Model):
    """A named window of time: a throttle's, or that of recurring work."""

    key = models.BigIntegerField(primary_key=True)
    until = models.DateTimeField(db_index=True)

    objects = Primary["Timer"]()

    class Meta:
        db_table = "belfry_timer"
        default_permissions = ()

    def __str__(self) -> str:
        return f"timer until {self.until}"
