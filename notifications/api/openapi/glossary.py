"""The words that OpenAPI adds to the classes of the lower layers. Their fields and types come from the classes."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from notifications.models.deliveries import BlockedAddressJson, DeviceJson
from notifications.preferences.timing import Digest, QuietHours, Settings
from notifications.types.items import ActorParty, Explanation, Item, Links, Mute, Party


class Entry(NamedTuple):
    name: str
    text: str | None
    fields: Mapping[str, str] = {}
    optional: Collection[str] = ()


ENTRIES: dict[type, Entry] = {
    Item: Entry(
        "Notification",
        "It is in the inbox's list while `archived_at` and `snoozed_until` are null, and counts if `read_at` is too.",
        {
            "type": "Expect new types, and show their `text`.",
            "text": "Plain text, never HTML, in the request's language.",
            "body": "A second, longer text.",
            "event_id": "The same for all recipients of one send.",
            "position": "The list is ordered by this, highest first.",
            "payload": "The type's own data.",
            "actions": "The buttons to show. Empty once it is answered.",
            "snoozed_until": "It then returns on top, unread.",
            "expires_at": "It is removed within a minute of this time.",
            "bundle_key": "Notifications that share one may be shown as one.",
            "bundle_size": "Only with `bundled=true`: how many this one stands for.",
        },
        optional=["bundle_size"],
    ),
    Party: Entry("Party", "A subject, as it was when the notification was sent."),
    ActorParty: Entry("Actor", "Who did it, as they were then.", {"id": "Null for a remote actor."}),
    Mute: Entry(
        "Mute",
        "Something that the user does not want to hear of.",
        {
            "value": "The channel, the topic, or `app.model:id`. Empty for a whole tenant.",
            "name": "What to call it.",
            "tenant": "Where it holds. Null is everywhere.",
        },
    ),
    Links: Entry(
        "Links",
        "Where a notification leads. A link that starts with `/` is relative to the site.",
        {"mobile": "May use the app's own scheme. Otherwise the same as `web`.", "email": "Absolute."},
    ),
    Explanation: Entry(
        "Delivery",
        "What became of a notification on one channel and device.",
        {
            "device": "The device's name, for a push.",
            "reason": "A code, such as `quiet_hours` or `no_device`. Expect new ones.",
            "text": "What happened and why, in the request's language.",
            "at": "When it happened or, while it waits, when it is due.",
            "link": "The page with the switch that would change this.",
        },
    ),
    Settings: Entry(
        "Settings",
        "Null means the site's default, or off.",
        {"language": "Of push and mail, as in `de`.", "timezone": "As in `Europe/Berlin`."},
    ),
    QuietHours: Entry(
        "QuietHours",
        "Push and mail wait from `start` to `end`, in the user's time zone. The inbox doesn't wait.",
        {"start": "As in `22:00`.", "end": "As in `07:00`."},
    ),
    Digest: Entry(
        "Digest",
        "Mail is gathered, and sent at a local hour.",
        {
            "every": "`daily` or `weekly`.",
            "hour": "0 to 23.",
            "weekday": "0 is Monday. Null for a daily one.",
        },
        optional=["weekday"],
    ),
    BlockedAddressJson: Entry("GoneAddress", "An address that is not used.", {"address": "Cut short."}),
    DeviceJson: Entry(
        "Device",
        "A browser or an app that gets pushes.",
        {
            "service": "The host of its push service.",
            "endpoint": "Null for an app.",
            "seen_at": "When it last registered.",
        },
    ),
}
