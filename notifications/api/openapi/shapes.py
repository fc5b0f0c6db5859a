"""The answers. No request runs these serializers: they only describe what the routes build."""

from typing import Any

from rest_framework.serializers import (
    BooleanField,
    CharField,
    ChoiceField,
    DateTimeField,
    DictField,
    IntegerField,
    ListField,
    Serializer,
    UUIDField,
)


class Shape(Serializer[Any]):
    pass


def version() -> IntegerField:
    return IntegerField(help_text="Rises with every change to this inbox. Never go back to a lower one.")


class Party(Shape):
    """An actor or a subject, as it was when the notification was sent."""

    id = CharField(allow_null=True, help_text="Null for a remote actor.")
    name = CharField()
    url = CharField(allow_null=True)


class Links(Shape):
    """Where a notification leads. A link that starts with `/` is relative to the site."""

    web = CharField(allow_null=True)
    mobile = CharField(
        allow_null=True, help_text="May use the app's own scheme. Otherwise the same as `web`."
    )
    email = CharField(allow_null=True, help_text="Absolute.")


class Notification(Shape):
    """It is in the inbox's list while `archived_at` and `snoozed_until` are null, and counts if `read_at` is too."""

    id = UUIDField()
    type = CharField(help_text="Expect new types, and show their `text`.")
    text = CharField(help_text="Plain text, never HTML, in the request's language.")
    actor = Party(allow_null=True)
    subject = Party(allow_null=True)
    topic = CharField(allow_null=True)
    payload = DictField(help_text="The type's own data.")
    payload_version = IntegerField()
    links = Links()
    created_at = DateTimeField()
    read_at = DateTimeField(allow_null=True)
    archived_at = DateTimeField(allow_null=True)
    snoozed_until = DateTimeField(allow_null=True, help_text="It then returns on top, unread.")
    expires_at = DateTimeField(allow_null=True, help_text="It is removed within a minute of this time.")
    bundle_key = CharField(allow_null=True, help_text="Notifications that share one may be shown as one.")
    bundle_size = IntegerField(
        required=False, help_text="Only with `bundled=true`: how many this one stands for."
    )


class State(Shape):
    """The inbox after a write. It may include other changes, so don't take this `version` for your `since`."""

    unread_count = IntegerField()
    version = version()


class Count(Shape):
    count = IntegerField()
    version = version()


class Page(Shape):
    results = Notification(many=True, help_text="Newest first.")
    next = CharField(allow_null=True, help_text="The absolute URL of the next page.")
    unread_count = IntegerField(help_text="Of the whole inbox, whatever the filters.")
    version = version()


class Changes(Shape):
    version = IntegerField(help_text="Send it as the next `since`.")
    unread_count = IntegerField()
    changed = Notification(many=True, help_text="Insert or replace each by id. In the order of the list.")
    removed = ListField(child=UUIDField(), help_text="Drop each. It may name ids that you never held.")
    reset = BooleanField(help_text="Drop all that you hold, and load the list again.")


class Preference(Shape):
    type = CharField()
    channel = CharField()
    enabled = BooleanField()
    topic = CharField(allow_null=True, help_text="A topic's own entry wins over its type's.")


class OfferedChannel(Shape):
    channel = CharField(help_text="`inbox`, `push`, `email`, or one of the site's own.")
    default = BooleanField()
    locked = BooleanField(help_text="It cannot be switched off.")


class Type(Shape):
    type = CharField()
    label = CharField(help_text="In the request's language.")  # type: ignore[assignment]
    channels = OfferedChannel(many=True)
    topics = ListField(child=CharField(), help_text="The topics for which to offer this user a switch.")


class Preferences(Shape):
    preferences = Preference(
        many=True, help_text="Each type and channel as it stands, then the topic choices."
    )
    types = Type(many=True)


class QuietHours(Shape):
    """Push and mail wait from `start` to `end`, in the user's time zone. The inbox doesn't wait."""

    start = CharField(help_text="As in `22:00`.")
    end = CharField(help_text="As in `07:00`.")


class Digest(Shape):
    """Mail is gathered, and sent at a local hour."""

    every = ChoiceField(["daily", "weekly"])
    hour = IntegerField(min_value=0, max_value=23)
    weekday = IntegerField(
        min_value=0,
        max_value=6,
        allow_null=True,
        required=False,
        help_text="0 is Monday. Null for a daily one.",
    )


class Settings(Shape):
    """Null means the site's default, or off."""

    language = CharField(allow_null=True, help_text="Of push and mail, as in `de`.")
    timezone = CharField(allow_null=True, help_text="As in `Europe/Berlin`.")
    quiet_hours = QuietHours(allow_null=True)
    digest = Digest(allow_null=True)


class PushKey(Shape):
    public_key = CharField(allow_null=True, help_text="The VAPID key, in base64url. Null while push is off.")


class SubscriptionKeys(Shape):
    p256dh = CharField(help_text="A P-256 public key, in base64url.")
    auth = CharField(help_text="16 bytes, in base64url.")


class Subscription(Shape):
    """A browser's `PushSubscription`, as JSON."""

    endpoint = CharField(help_text="An https URL of a push service that the site allows.")
    keys = SubscriptionKeys()
    replaces = CharField(required=False, allow_null=True, help_text="The endpoint that this one renews.")


class Device(Shape):
    id = IntegerField()
    name = CharField(help_text="Its browser and system.")
    service = CharField(help_text="The host of its push service.")
    endpoint = CharField()
    created_at = DateTimeField()
    seen_at = DateTimeField(help_text="When it last registered.")


class Devices(Shape):
    results = Device(many=True)


class Delivery(Shape):
    channel = CharField()
    device = CharField(allow_null=True, help_text="The device's name, for a push.")
    status = CharField(help_text="`sent`, `waiting`, `failed` or `not_sent`.")
    reason = CharField(help_text="A code, such as `quiet_hours` or `no_device`. Expect new ones.")
    text = CharField(help_text="What happened and why, in the request's language.")
    at = DateTimeField(allow_null=True, help_text="When it happened or, while it waits, when it is due.")
    attempts = IntegerField()
    link = CharField(allow_null=True, help_text="The page with the switch that would change this.")


class Deliveries(Shape):
    results = Delivery(many=True)


class Event(Shape):
    """The fields of one Server-Sent Event."""

    event = CharField(help_text="`notifications.unread`")
    id = CharField(help_text="The inbox's version.")
    data = CharField(help_text='JSON, as in `{"count": 3}`.')  # type: ignore[assignment]


FRAMES = {
    "HELLO": "The first frame. If `version` is above yours, call `changes`.",
    "NOTIFICATION_CREATED": "Put `notification` on top.",
    "NOTIFICATION_UPDATED": "Insert or replace `notification`.",
    "NOTIFICATION_SEEN": "`id` was read.",
    "NOTIFICATIONS_MARKED_SEEN": "`ids` were read.",
    "NOTIFICATIONS_ALL_SEEN": "All in the list were read.",
    "NOTIFICATION_DELETED": "`id` was deleted, retracted or replaced, or has expired.",
    "NOTIFICATIONS_RESET": "Drop all that you hold, and load the list again.",
}


class Frame(Shape):
    """One text message of the WebSocket."""

    # Not an enum: drf-spectacular would name it TypeEnum, and warn about the host's own.
    type = CharField(help_text="\n".join(f"* `{name}`: {meaning}" for name, meaning in FRAMES.items()))
    unseenCount = IntegerField(help_text="The unread count.")  # noqa: N815
    version = IntegerField(help_text="The last version that this frame completes. It is safe as a `since`.")
    notification = Notification(required=False)
    id = UUIDField(required=False)
    ids = ListField(child=UUIDField(), required=False)
