"""Each route in words. A client's author should need nothing but the file that this becomes."""

from django.urls import path
from drf_spectacular.utils import OpenApiResponse

from notifications.api import inbox, inputs, preferences, push
from notifications.api.base import NoRoute, NotUpgraded
from notifications.api.errors import ErrorSerializer
from notifications.api.openapi import shapes
from notifications.api.openapi.operations import describe

describe(
    inbox.List,
    "get",
    "list",
    """List the inbox, newest first

    Follow `next` until it is null. What arrives meanwhile makes no page repeat or skip an item.

    **To build an inbox that works offline:**

    1. Load this list, and `archived=true` and `snoozed=true` if you show those. Store the notifications by id,
       and the `version` of the *first* page that you loaded.
    2. To catch up, call `changes` with that version, apply the answer, and store its `version`. Do so on
       start, on a push, and whenever a stream shows a higher version than yours.
    3. Show those whose `archived_at` and `snoozed_until` are null, by `created_at`, and put one that returns
       from a snooze on top. Take the badge from `unread_count`: you may hold only part of the inbox.
    4. While offline, change your copy and queue the writes. Replay them in order, then call `changes`.
       Marking and deleting are safe to repeat. Give `read-all` the version that the user saw.

    Texts follow `Accept-Language`, so load the list again when the language changes.
    """,
    shapes.Page,
    query=inputs.Filters,
)
describe(
    inbox.List, "delete", "clear", "Delete every notification\nIt takes no filter. Clients get a `reset`."
)
describe(inbox.UnreadCount, "get", "unread_count", "Count the unread notifications", shapes.Count)
describe(
    inbox.Changes,
    "get",
    "changes",
    """What has changed since a version

    A client that applies `changed` and `removed` holds what the server holds, and applying them twice does no
    harm. `reset` is true after the inbox was cleared, or when `since` is more than 1,000 notifications or
    30 days behind, or ahead of the server.
    """,
    shapes.Changes,
    query=inputs.Since,
)
describe(
    inbox.ReadBatch,
    "post",
    "read_batch",
    "Mark several read\nAn empty list marks nothing.",
    body=inputs.ReadBatch,
)
describe(inbox.ReadAll, "post", "read_all", "Mark all read", body=inputs.ReadAll)
describe(inbox.Detail, "get", "get", "Get one notification", shapes.Notification)
describe(inbox.Detail, "delete", "delete", "Delete one", query=inputs.Scope)
describe(inbox.Read, "post", "read", "Mark one read\nAlso takes the id in a push.", query=inputs.Scope)
describe(
    inbox.Unread, "post", "unread", "Mark one unread\nAlso ends an archive or a snooze.", query=inputs.Scope
)
describe(
    inbox.Archive, "post", "archive", "Archive one\nIt is read, and leaves the list.", query=inputs.Scope
)
describe(inbox.Unarchive, "post", "unarchive", "Put one back from the archive", query=inputs.Scope)
describe(
    inbox.Snooze,
    "post",
    "snooze",
    "Snooze one\nIt leaves the list and the count, and returns on top, unread, within a minute of `until`.",
    body=inputs.Snooze,
)
describe(
    inbox.Deliveries,
    "get",
    "deliveries",
    "Why was I told, or not?\nWhat became of one notification on each channel and device.",
    shapes.Deliveries,
)

describe(preferences.Preferences, "get", "preferences", "List the switches", shapes.Preferences)
describe(
    preferences.Preferences,
    "post",
    "set_preferences",
    "Set some switches\nAll or nothing, and safe to repeat. Switches that it doesn't name stay as they are.",
    shapes.Preferences,
    body=inputs.PreferenceChoices,
)
describe(preferences.Settings, "get", "settings", "Get the user's settings", shapes.Settings)
describe(
    preferences.Settings,
    "patch",
    "configure",
    "Change some settings\nAll or nothing. What is left out stays, null clears, and an unknown field is refused.",
    shapes.Settings,
    body=shapes.Settings,
)

describe(push.Key, "get", "push_key", "Get the key to subscribe with", shapes.PushKey)
describe(push.Subscriptions, "get", "devices", "List the devices that get Web Push", shapes.Devices)
describe(
    push.Subscriptions,
    "post",
    "subscribe",
    """Register a device for Web Push

    Safe to repeat. An endpoint belongs to the last user who registered it. One that is registered by cookie is
    removed when that login ends; with a token, remove it yourself on sign-out. Past 50, the stalest gives way.
    """,
    shapes.Device,
    body=shapes.Subscription,
    statuses={201: OpenApiResponse(shapes.Device, "A new device.")},
)
describe(
    push.Subscriptions,
    "delete",
    "unsubscribe",
    """Remove a device

    Safe to repeat. Answers with the devices that are left. Better send `endpoint` in a JSON body, which keeps it
    out of access logs.
    """,
    shapes.Devices,
    query=inputs.DeviceChoice,
)


class Events(NoRoute):
    """Never reached: notifications.live serves this path first. drf-spectacular lists only DRF views."""

    def get(self) -> None: ...


STREAMS = """
    Sign in with the `Authorization` header or the login cookie; a token never goes in the URL. The stream ends
    within a minute of sign-out or of the token's expiry. Whenever it ends, reconnect after a random, growing delay.
    """
TOO_MANY = OpenApiResponse(ErrorSerializer, "This user has too many streams open.")

describe(
    Events,
    "get",
    "events",
    f"""Stream the unread count (Server-Sent Events)

    The event `notifications.unread` comes on connecting and after each change. Its `id` is the inbox's version,
    and its data is `{{"count": 3}}`. When the id is above your version, call `changes`. Comments are heartbeats.
    A server without ASGI sends one event and ends, so that reconnecting after `retry` polls it.
    {STREAMS}""",
    None,
    statuses={
        (200, "text/event-stream"): OpenApiResponse(shapes.Event, "The stream."),
        429: TOO_MANY,
    },
)
describe(
    NotUpgraded,
    "get",
    "websocket",
    f"""Stream every change (WebSocket)

    Open this path with `ws:` or `wss:`. The server sends one `InboxFrame` in each text message, and the client sends
    nothing. After a gap or a burst, the frames may be any that lead to the same state.

    A handshake without a valid login gets a 403. The close codes are 4401 (the login has ended), 4409 (the inbox
    went back to an earlier version: load the list again), 4413 and 4429 (past a limit), and 4503 (try again).
    With the cookie, `Origin` must be the site's own.
    {STREAMS}""",
    None,
    statuses={
        101: OpenApiResponse(shapes.Frame, "Connected. Each message has this shape."),
        426: OpenApiResponse(ErrorSerializer, "The request did not arrive as a WebSocket handshake."),
    },
)

urlpatterns = [path("events", Events.as_view())]
