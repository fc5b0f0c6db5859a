"""What happened."""

import json
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from notifications import conf
from notifications.models.base import Table
from notifications.types.base import Address


class Event(Table):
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
    actor_image = models.TextField(null=True)
    subject_model = models.TextField(null=True)
    subject_id = models.TextField(null=True)
    subject_name = models.TextField(null=True)
    subject_url = models.TextField(null=True)
    tenant_id = models.TextField(null=True)
    tenant_name = models.TextField(null=True)
    recipient = models.TextField(null=True)  # the user's key, if it was sent to just one
    topic = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")
    # JSON as text: jsonb refuses a NUL and reorders keys, so the two databases would differ.
    payload = models.TextField(default="{}")
    payload_types = models.TextField(null=True)  # which values were dates, numbers or translatable texts
    payload_version = models.IntegerField(default=1)
    digest = models.BigIntegerField()  # equal for equal content
    created_at = models.DateTimeField()  # for a scheduled event, when it is due
    scheduled = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True)
    expiry_queued = models.BooleanField(db_default=False)
    # The throttle window that it asks for, until the window is granted after the sender's commit.
    throttle = models.BigIntegerField(null=True)
    throttle_until = models.DateTimeField(null=True)
    aged = models.BooleanField(db_default=False)  # retention has visited it, and need not again
    trace = models.TextField(null=True)  # the W3C `traceparent` of the call that sent it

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
            models.Index(name="belfry_event_type", fields=["type", "recipient"]),
            models.Index(name="belfry_event_topic", fields=["topic", "recipient"], condition=~Q(topic="")),
            models.Index(
                name="belfry_event_tenant", fields=["tenant_id"], condition=Q(tenant_id__isnull=False)
            ),
            models.Index(name="belfry_event_recipient", fields=["recipient", "slot"]),
            models.Index(
                name="belfry_event_throttle", fields=["throttle"], condition=Q(throttle__isnull=False)
            ),
            models.Index(name="belfry_event_young", fields=["created_at"], condition=Q(aged=False)),
        )

    def __str__(self) -> str:
        return f"{self.type} #{self.pk}"


class ThrottleWindow(Table):
    """The time in which a throttle lets no further event through."""

    key = models.BigIntegerField(primary_key=True)
    until = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "belfry_timer"
        default_permissions = ()


class UserKeys(models.JSONField):
    """A list of recipients: users' keys, and a [channel, value] pair for each bare address.

    It is kept as text, because turning thousands of keys into jsonb and back would slow a fan-out by a tenth.
    """

    def db_type(self, connection: object) -> str:
        return "text"

    def db_check(self, connection: object) -> None:
        return None

    def get_db_prep_value(self, value: object, connection: object, prepared: bool = False) -> str:
        return json.dumps(value, separators=(",", ":"))

    def from_db_value(self, value: Any, expression: object, connection: object) -> list[Any]:
        return parse_recipients(value)


def parse_recipients(text: str) -> list[Any]:
    stored = json.loads(text)
    has_pairs = "[" in text[1:]  # Much quicker than a look at each of a chunk's keys.
    return [Address(*one) if isinstance(one, list) else one for one in stored] if has_pairs else stored
