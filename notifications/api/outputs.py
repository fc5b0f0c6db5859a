"""The JSON that the routes and the streams answer with. mypy holds the code to it, and OpenAPI is made from it.

A text in `Annotated` describes a field. A dataclass there says that the value is that class's `as_json()`.
"""

from typing import Annotated, Any, NotRequired, TypedDict

from django.core.serializers.json import DjangoJSONEncoder

from notifications.models.deliveries import BlockedAddressJson, DeviceJson
from notifications.preferences.timing import Settings
from notifications.types.items import Explanation, Item, Mute

encode = DjangoJSONEncoder(separators=(",", ":")).encode

Version = Annotated[int, "Rises with every change to this inbox. Never go back to a lower one."]
UnreadCount = Annotated[int, "Of the whole inbox or tenant, whatever the filters."]
ItemJson = Annotated[dict[str, Any], Item]
SettingsJson = Annotated[dict[str, Any], Settings]
MuteJson = Annotated[dict[str, Any], Mute]


class Tenanted(TypedDict):
    tenants: NotRequired[
        Annotated[
            dict[str, int],
            "The unread count of each tenant that has one. Absent where the request is confined to a tenant, "
            "and until the user has had a notification with one.",
        ]
    ]


class State(Tenanted):
    """The inbox after a write. It may include other changes, so don't take this `version` for your `since`."""

    unread_count: UnreadCount
    version: Version


class Answered(State):
    notification: ItemJson


class Count(Tenanted):
    count: UnreadCount
    version: Version


class Page(Tenanted):
    results: Annotated[list[ItemJson], "Newest first."]
    next: Annotated[str | None, "The absolute URL of the next page."]
    unread_count: UnreadCount
    version: Version


class Changes(Tenanted):
    version: Annotated[int, "Send it as the next `since`."]
    unread_count: UnreadCount
    changed: Annotated[list[ItemJson], "Insert or replace each by id. In the order of the list."]
    removed: Annotated[list[str], "Drop each. It may name ids that you never held."]
    reset: Annotated[bool, "Drop all that you hold, and load the list again."]


class Deliveries(TypedDict):
    results: list[Annotated[dict[str, Any], Explanation]]


class Preference(TypedDict):
    type: str
    channel: str
    enabled: bool
    topic: Annotated[str | None, "A topic's own entry wins over its type's."]


class OfferedChannel(TypedDict):
    channel: Annotated[str, "`inbox`, `push`, `email`, or one of the site's own."]
    default: bool
    locked: Annotated[bool, "It cannot be switched off."]


class Type(TypedDict):
    type: str
    label: Annotated[str, "In the request's language."]
    category: Annotated[str | None, "The heading to list it under."]
    channels: list[OfferedChannel]
    topics: Annotated[list[str], "The topics for which to offer this user a switch."]
    topic_labels: Annotated[dict[str, str], "What to call each of those topics."]


class Preferences(TypedDict):
    preferences: Annotated[list[Preference], "Each type and channel as it stands, then the topic choices."]
    types: list[Type]


class Mutes(TypedDict):
    results: list[MuteJson]


class GoneAddresses(TypedDict):
    results: list[BlockedAddressJson]


class PushKey(TypedDict):
    public_key: Annotated[str | None, "The VAPID key, in base64url. Null while Web Push is off."]


class Devices(TypedDict):
    results: list[DeviceJson]


class Event(TypedDict):
    """The fields of one Server-Sent Event."""

    event: Annotated[str, "`notifications.unread`"]
    id: Annotated[str, "The inbox's version."]
    data: Annotated[str, 'JSON, as in `{"count": 3}`, with `tenants` where `unread-count` has it.']


FRAME_TYPES = """\
* `HELLO`: The first frame. If `version` is above yours, call `changes`.
* `NOTIFICATION_CREATED`: Put `notification` on top.
* `NOTIFICATION_UPDATED`: Insert or replace `notification`.
* `NOTIFICATION_SEEN`: `id` was read.
* `NOTIFICATIONS_MARKED_SEEN`: `ids` were read.
* `NOTIFICATIONS_ALL_SEEN`: All in the list were read.
* `NOTIFICATION_DELETED`: `id` was deleted, retracted or replaced, or has expired.
* `NOTIFICATIONS_RESET`: Drop all that you hold, and load the list again.
* `TENANT_COUNTS`: Only `tenants` has changed, on a socket that `tenant` narrows."""


class Frame(Tenanted):
    """One text message of the WebSocket."""

    type: Annotated[str, FRAME_TYPES]
    unseenCount: Annotated[int, "The unread count."]
    version: Annotated[int, "The last version that this frame completes. It is safe as a `since`."]
    notification: NotRequired[ItemJson]
    id: NotRequired[str]
    ids: NotRequired[list[str]]
