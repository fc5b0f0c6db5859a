"""What waits to leave and what became of it, the devices that it goes to, and the addresses that are not used."""

from typing import Literal, TypedDict, cast

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from notifications import conf
from notifications.models.base import LOOSE, USER, Table, Work, work_indexes
from notifications.models.events import Event
from notifications.types.items import timestamp

Platform = Literal["web", "fcm", "apns"]

# The slash keeps these apart from every Web Push host and every channel's name.
APNS, APNS_SANDBOX = "apns/production", "apns/sandbox"
FCM, FCM_FID = "fcm/v1", "fcm/fid"  # addressed by a registration token, and by an installation id


class DeviceJson(TypedDict):
    id: int
    name: str
    platform: Platform
    sandbox: bool
    service: str
    endpoint: str | None
    created_at: str
    seen_at: str


class Device(Table):
    """A browser's push subscription or an app's token. The endpoint and the keys are secrets."""

    user = models.ForeignKey(USER, **LOOSE)
    platform = models.CharField(max_length=8, default="web", db_default="web")
    endpoint = models.TextField()  # a browser's URL, or an app's token
    endpoint_hash = models.CharField(max_length=64, unique=True)  # an endpoint is too long for an index
    service = models.TextField()  # a Web Push host, or one of the four above
    p256dh = models.TextField()
    auth = models.TextField()
    vapid_key = models.TextField()  # our public key when it subscribed
    name = models.TextField()
    # The login that it belongs to, and two ways to tell that this has ended. See delivery/logins.py.
    login = models.CharField(max_length=64, default="")
    # Set where sessions are in the database, and empty once the login is signed out.
    session_key = models.TextField(null=True)
    password_fingerprint = models.BigIntegerField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)  # when it last registered
    # The first of an unbroken run of refused or dropped pushes.
    refused_since = models.DateTimeField(null=True)
    badge = models.IntegerField(default=0, db_default=0)  # the count that an iPhone was last sent

    class Meta:
        db_table = "belfry_device"
        verbose_name = _("device")
        verbose_name_plural = _("devices")
        indexes = (models.Index(name="belfry_device_login", fields=["login"]),)

    def __str__(self) -> str:
        return self.name

    @property
    def sandbox(self) -> bool:
        return self.service == APNS_SANDBOX

    @property
    def redacted(self) -> str:
        """Enough of the endpoint or the token to tell it from another, for an export or the admin."""
        return f"https://{self.service}/…" if self.platform == "web" else f"{self.endpoint[:6]}…"

    def as_json(self) -> DeviceJson:
        return {
            "id": self.pk,
            "name": self.name,
            "platform": cast(Platform, self.platform),
            "sandbox": self.sandbox,
            "service": self.service,
            "endpoint": self.endpoint if self.platform == "web" else None,
            "created_at": cast(str, timestamp(self.created_at)),
            "seen_at": cast(str, timestamp(self.seen_at)),
        }


class Reason(models.TextChoices):
    """Why a delivery waits, was dropped or failed. Each label is a sentence for the recipient."""

    QUEUED = "queued", _("It is about to be sent.")
    EMAIL_AFTER = "email_after", _("It waits to see whether you read it here first.")
    DIGEST = "digest", _("It waits for your digest.")
    QUIET_HOURS = "quiet_hours", _("It waits for your quiet hours to end.")
    PER_RECIPIENT = "per_recipient", _("Too many messages had been sent to you within an hour.")

    READ = "read", _("You read it before it was due.")
    SNOOZED = "snoozed", _("You snoozed it before it was due.")
    DELETED = "deleted", _("You deleted it before it was due.")
    RETRACTED = "retracted", _("It was withdrawn before it was due.")
    EXPIRED = "expired", _("It expired before it was due.")
    OFF = "off", _("This is switched off for this type of notification.")
    OFF_FOR_TOPIC = "off_for_topic", _("This is switched off for this topic.")
    LOCKED_OFF = "locked_off", _("Your workspace has switched this off.")
    OFF_THEN = "off_then", _("This was switched off or not set up at the time.")
    INACTIVE = "inactive", _("Your account was not active.")
    NO_DEVICE = "no_device", _("No device of yours was set up for push.")
    NO_ADDRESS = "no_address", _("Your account had no address for this.")
    DEVICE_REMOVED = "device_removed", _("The device was removed before it was due.")
    SIGNED_OUT = "signed_out", _("You were no longer signed in on this device.")
    UNCONFIRMED = "unconfirmed", _("Your email address is not confirmed yet.")
    ADDRESS_GONE = "address_gone", _("The address did not take messages at the time.")
    UNSUBSCRIBED = "unsubscribed", _("This address has unsubscribed.")
    MUTED = "muted", _("You have muted this.")
    ANSWERED = "answered", _("It was answered before it was due.")
    NOT_MEMBER = "not_member", _("You were no longer a member when it was due.")
    NOT_WANTED = "not_wanted", _("It no longer applied when it was due.")
    NOT_CONFIGURED = "not_configured", _("This site is not set up to send it.")
    FORGOTTEN = "forgotten", _("It is too long ago: no record is kept.")

    DEVICE_GONE = "device_gone", _("The device's subscription has ended, so it was removed.")
    KEY_REFUSED = "key_refused", _("The push service refused this site's key.")
    REFUSED = "refused", _("It was refused.")
    BUSY = "busy", _("The service was busy or out of order.")
    UNREACHABLE = "unreachable", _("The service could not be reached.")
    TIMEOUT = "timeout", _("The service did not answer in time.")
    INTERRUPTED = "interrupted", _("Sending was interrupted.")
    ERROR = "error", _("Something went wrong on this site.")


class Delivery(Work):
    """One notification on its way by one channel, to one device or address. Once finished, it is the log."""

    class State(models.IntegerChoices):
        WAITING = 0, _("Waiting")
        SENDING = 1, _("Sending")
        SENT = 2, _("Sent")
        DROPPED = 3, _("Dropped")
        FAILED = 4, _("Failed")

    class Purpose(models.TextChoices):
        TEST = "test"
        BADGE = "badge"

    # With `slot` and `born`, this names the notification. A bare address has no user, and its `born` is 0.
    user = models.ForeignKey(USER, null=True, db_index=False, **LOOSE)
    slot = models.BigIntegerField()
    born = models.IntegerField()
    event = models.ForeignKey(Event, null=True, **LOOSE)
    # Set for a message that carries no notification. It has no event, and its `slot` and `born` are 0.
    purpose = models.CharField(max_length=10, choices=Purpose, null=True)
    channel = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    lane = models.TextField()  # the channel's name, and after a colon the service or host, if it has several
    device = models.ForeignKey(Device, null=True, db_index=False, **LOOSE)
    # A secret. NULL stands for the user's address, whatever that is when the message leaves.
    address = models.TextField(null=True)
    address_key = models.BigIntegerField(null=True)  # its fingerprint, which fits into an index
    # Says where it goes without a secret: a device's name, or an address cut short.
    label = models.TextField(db_default="", db_column="device_name")
    state = models.SmallIntegerField(choices=State, db_default=0)
    reason = models.CharField(max_length=20, choices=Reason, db_default="")
    detail = models.TextField(db_default="")  # for operators
    # Rows that 0.2 adds during a deploy share a flow.
    flow = models.BigIntegerField(db_default=1)
    # Its place in its flow: counted within its event so that events take turns, and in a quarantine by crashes.
    rank = models.IntegerField(null=True)
    attempts = models.SmallIntegerField(db_default=0)
    unknowns = models.SmallIntegerField(db_default=0)  # the attempts that got no answer
    # Set at the first attempt. With the recipient, it names the message that carries this.
    message = models.BigIntegerField(null=True)
    # Nobody knows whether that message has arrived, so a retry keeps its id and gains no items.
    in_doubt = models.BooleanField(db_default=False)
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)  # NULL once finished
    first_due_at = models.DateTimeField(null=True)  # for the metrics, once a failure has moved `due_at`
    # When it first failed, or was first held up by its recipient's pause. It is given up `patience` later.
    first_failed_at = models.DateTimeField(null=True, db_column="tried_at")
    # When its recipient's hourly limit first held it back. From then on, a bare address's may be merged.
    held_at = models.DateTimeField(null=True)
    withdrawn_at = models.DateTimeField(null=True)  # for a bare address, when its event was retracted
    finished_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "belfry_delivery"
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")
        indexes = (
            models.Index(name="belfry_delivery_of", fields=["user", "slot"]),
            *work_indexes("belfry_delivery"),
            # Not by `due_at`, or with old statistics PostgreSQL would read all of this index to find what is due.
            models.Index(
                name="belfry_delivery_open", fields=["user", "due_at"], condition=Q(finished_at=None)
            ),
            models.Index(
                name="belfry_delivery_log",
                fields=["state", "finished_at"],
                condition=Q(finished_at__isnull=False),
            ),
            models.Index(
                name="belfry_delivery_address",
                fields=["address_key", "slot"],
                condition=Q(address_key__isnull=False),
            ),
            models.Index(name="belfry_delivery_tenant", fields=["tenant"], condition=Q(tenant__isnull=False)),
        )

    def __str__(self) -> str:
        return f"{self.channel} #{self.pk}"


class Lane(Table):
    """What workers must know of a lane of deliveries, or of one tenant's or one recipient's part of it.

    One without a row is simply open. See delivery/lanes.py.
    """

    class Kind(models.TextChoices):
        WHOLE = "whole"
        TENANT = "tenant"  # The messages that have no tenant are such a part too.
        RECIPIENT = "recipient"

    name = models.TextField(primary_key=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.WHOLE, db_default="whole")
    parent = models.TextField(null=True)  # for a part, its lane's name
    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, null=True)  # for a part of the kind TENANT
    used_at = models.DateTimeField(null=True)  # when a worker last wrote it
    next_at = models.DateTimeField(null=True)  # when its rate limit allows the next message
    worked_at = models.DateTimeField(null=True)  # about when its server last gave a prompt answer
    # The evidence for a pause: what it has refused since it last accepted a message. See delivery/blame.py.
    refusals = models.JSONField(null=True)

    paused_since = models.DateTimeField(null=True)
    opens_at = models.DateTimeField(db_index=True)  # when a paused one is next tried
    failures = models.IntegerField(default=0)  # the one that paused it, and each probe that has failed since
    reason = models.CharField(max_length=20, default="")
    error = models.TextField(default="")
    paused_by_refusals = models.BooleanField(db_default=False, default=False)  # and not by an outage
    # These two choose what is tried during such a pause. See delivery/picking.py.
    refused_flows = models.JSONField(null=True)  # pairs of a flow and its tenant, the latest refused last
    last_id_before_pause = models.BigIntegerField(null=True)  # of a delivery. Those above it are new
    fault = models.TextField(null=True)  # what the refusals behind the last such pause had in common
    forget_fault_at = models.DateTimeField(null=True)  # set when that pause ends

    class Meta:
        db_table = "belfry_lane"
        default_permissions = ()
        indexes = (models.Index(name="belfry_lane_parts", fields=["parent", "kind"]),)

    def __str__(self) -> str:
        return self.name


class RecentMessage(Table):
    """A message that counts against its recipient's hourly limit. See delivery/floods.py."""

    recipient = models.BigIntegerField()  # a fingerprint
    number = models.IntegerField()  # of its place within the limit
    at = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "belfry_recent_message"
        default_permissions = ()
        constraints = (models.UniqueConstraint(name="belfry_recent_once", fields=["recipient", "number"]),)


class SentMail(Table):
    """A mail that can be answered. See delivery/channels/email/sent_mails.py."""

    key = models.BigIntegerField(primary_key=True)  # the fingerprint of the secret in its reply address
    user = models.ForeignKey(USER, **LOOSE)
    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")
    sender = models.TextField()
    notifications = models.JSONField()  # their ids, in the order in which a reply tries them
    checksums = models.BinaryField()
    at = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "belfry_sent_mail"
        default_permissions = ()


class PushAcceptance(Table):
    """Shows that a push service has lately accepted a push under the site's present identity."""

    key = models.BigIntegerField(primary_key=True)  # of the service and the identity
    until = models.DateTimeField()

    class Meta:
        db_table = "belfry_push_acceptance"
        default_permissions = ()


class BlockedAddressJson(TypedDict):
    id: int
    channel: str
    address: str
    reason: str
    created_at: str


class BlockedAddress(Table):
    """An address that is gone, or a bare one that has unsubscribed from a type. Only its fingerprint is kept."""

    key = models.BigIntegerField()  # of the channel and the address
    channel = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    label = models.TextField(default="")  # the address, cut short
    type = models.CharField(max_length=conf.MAX_NAME_LENGTH, default="")  # empty if it is gone
    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")
    user = models.ForeignKey(USER, null=True, **LOOSE)  # whose it was, if that is known
    reason = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "belfry_blocked_address"
        verbose_name = _("blocked address")
        verbose_name_plural = _("blocked addresses")
        constraints = (models.UniqueConstraint(name="belfry_blocked_once", fields=["key", "type", "tenant"]),)

    def __str__(self) -> str:
        return f"{self.channel} {self.label}"

    def as_json(self) -> BlockedAddressJson:
        return {
            "id": self.pk,
            "channel": self.channel,
            "address": self.label,
            "reason": self.reason,
            "created_at": str(timestamp(self.created_at)),
        }
