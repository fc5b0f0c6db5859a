"""Each route in words. A client's author should need nothing but the file that this becomes."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import OpenApiResponse

from notifications import conf
from notifications.api import inbox, inputs, outputs, preferences
from notifications.api.base import NoRoute, NotUpgraded
from notifications.api.errors import ErrorSerializer
from notifications.api.openapi.operations import describe, response
from notifications.types import registry
from notifications.types.base import ALWAYS

LATER = "2099-01-31T09:00:00Z"


def preference_examples() -> dict[str, Any]:
    """Name a switch that this project has, so that the example is accepted."""
    switches = [
        {"type": name, "channel": channel, "enabled": True}
        for name, notification_type in sorted(registry.declared.items())
        for channel, default in notification_type.channels.items()
        if default is not ALWAYS
    ]
    return {"One switch": {"preferences": switches[:1]}}


def device_examples() -> dict[str, Any]:
    """Give an example for each platform that this project has set up."""
    host = next(iter(conf.setting("PUSH_HOSTS")), "").replace(":*", "").replace("*", "web")
    keys = {
        "p256dh": "BCC0UhvcnwbsZjGSiCz_Z_84C1irB1zsUNEuwk1PzhAKMZECGkO_FQ3Rp5L7d9qiZWk_gjtTmMJjl6Mbfl6a3d8",
        "auth": "ZXhhbXBsZS1leGFtcGxlIQ",
    }
    by_setting = {
        "VAPID_PRIVATE_KEY": ("A browser", {"endpoint": f"https://{host}/example", "keys": keys}),
        "FCM": ("An Android app", {"platform": "fcm", "token": "example:" + "A" * 140, "name": "Pixel"}),
        "APNS": ("An iOS app", {"platform": "apns", "token": "0" * 64, "sandbox": True, "name": "iPhone"}),
    }
    return dict(example for name, example in by_setting.items() if conf.setting(name))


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
    3. Show those whose `archived_at` and `snoozed_until` are null, by `position`, highest first.
       Take the badge from `unread_count`: you may hold only part of the inbox.
    4. While offline, change your copy and queue the writes. Replay them in order, then call `changes`.
       Marking and deleting are safe to repeat. Give `read-all` the version that the user saw.

    Texts follow `Accept-Language`, so load the list again when the language changes.
    """,
    outputs.Page,
    query=inputs.Filters,
)
describe(
    inbox.List, "delete", "clear", "Delete every notification\nIt takes no filter. Clients get a `reset`."
)
describe(inbox.UnreadCount, "get", "unread_count", "Count the unread notifications", outputs.Count)
describe(
    inbox.Changes,
    "get",
    "changes",
    """What has changed since a version

    A client that applies `changed` and `removed` holds what the server holds, and applying them twice does no
    harm. `reset` is true after the inbox was cleared, or when `since` is more than 1,000 notifications or
    30 days behind, or ahead of the server.
    """,
    outputs.Changes,
    query=inputs.Since,
)
describe(
    inbox.ReadBatch,
    "post",
    "read_batch",
    "Mark several read\nAn empty list marks nothing.",
    body=inputs.ReadBatch,
    examples={"One id": {"ids": ["0b7c6a1e-52d4-8f3a-8c11-6f0e9a7d2b45"]}},
)
describe(
    inbox.ReadAll,
    "post",
    "read_all",
    "Mark all read",
    body=inputs.ReadAll,
    examples={"Up to what was shown": {"version": 41}, "Everything": {}},
)
describe(inbox.Detail, "get", "get", "Get one notification", outputs.ItemJson)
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
    examples={"Until a time": {"until": LATER}},
)
describe(
    inbox.Undo,
    "post",
    "undo",
    "Take back a delete or an archive\nGive it the same `bundled` as that call.",
    query=inputs.Scope,
)
describe(
    inbox.Act,
    "post",
    "act",
    "Answer one\n`name` is that of one of its `actions`. The notification is then read, and has an `answer`.",
    outputs.Answered,
    in_path="name",
    statuses={
        409: OpenApiResponse(ErrorSerializer, "`already_answered`: by this user, or by another for all."),
        422: OpenApiResponse(ErrorSerializer, "`refused`: show `detail` to the user. It stays unanswered."),
    },
)
describe(
    inbox.Deliveries,
    "get",
    "deliveries",
    "Why was I told, or not?\nWhat became of one notification on each channel and device.",
    outputs.Deliveries,
)

describe(preferences.Preferences, "get", "preferences", "List the switches", outputs.Preferences)
describe(
    preferences.Preferences,
    "post",
    "set_preferences",
    "Set some switches\nAll or nothing, and safe to repeat. Switches that it doesn't name stay as they are.",
    outputs.Preferences,
    body=inputs.PreferenceChoices,
    examples=preference_examples(),
)
describe(preferences.Settings, "get", "settings", "Get the user's settings", outputs.SettingsJson)
describe(
    preferences.Settings,
    "patch",
    "configure",
    "Change some settings\nAll or nothing. What is left out stays, null clears, and an unknown field is refused.",
    outputs.SettingsJson,
    body=inputs.Settings,
    examples={
        "Time zone and quiet hours": {
            "timezone": "Europe/Berlin",
            "quiet_hours": {"start": "22:00", "end": "07:00"},
        },
        "A weekly digest": {"digest": {"every": "weekly", "hour": 8, "weekday": 0}},
    },
)

describe(preferences.Mutes, "get", "mutes", "List the mutes", outputs.Mutes)
describe(
    preferences.Mutes,
    "post",
    "mute",
    "Mute a channel, topic, subject, actor or tenant\nIt wins over every switch that is not locked. Safe to repeat.",
    outputs.MuteJson,
    body=inputs.NewMute,
    examples={"Pause email": {"channel": "email", "until": LATER}, "A topic": {"topic": "east-wing"}},
)
describe(
    preferences.MutePart,
    "post",
    "mute_part",
    "Mute the actor, subject or topic of one notification\nThe mute keeps the name that the notification shows.",
    outputs.MuteJson,
    body=inputs.MutePart,
    examples={"Its actor": {"what": "actor"}},
)
describe(
    preferences.Mutes,
    "delete",
    "unmute",
    "Remove a mute\nSafe to repeat. Answers with the mutes that are left.",
    outputs.Mutes,
    query=inputs.MuteChoice,
)

describe(
    preferences.GoneAddresses,
    "get",
    "gone_addresses",
    "List the user's gone addresses\nNothing is sent to one, after a bounce or a complaint, until it is restored.",
    outputs.GoneAddresses,
)
describe(
    preferences.RestoreAddress,
    "post",
    "restore_address",
    "Use a gone address again\nSafe to repeat. Answers with the addresses that are still gone.",
    outputs.GoneAddresses,
    body=inputs.AddressChoice,
    examples={"One address": {"id": 1}},
)

describe(preferences.PushKey, "get", "push_key", "Get the key to subscribe with", outputs.PushKey)
describe(preferences.Subscriptions, "get", "devices", "List the devices that get pushes", outputs.Devices)
describe(
    preferences.Subscriptions,
    "post",
    "subscribe",
    """Register a browser or an app for push

    Safe to repeat. An endpoint or token belongs to the last user who registered it. One that is registered by cookie is
    removed when that login ends; with a token, remove it yourself on sign-out. Past 50, the stalest gives way.
    """,
    outputs.DeviceJson,
    body=inputs.Subscription,
    examples=device_examples(),
    statuses={201: response(outputs.DeviceJson, "A new device.")},
)
describe(
    preferences.Subscriptions,
    "delete",
    "unsubscribe",
    """Remove a device

    Safe to repeat. Answers with the devices that are left. Better send `endpoint` or `token` in a JSON body,
    which keeps it out of access logs.
    """,
    outputs.Devices,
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
UNAVAILABLE = OpenApiResponse(ErrorSerializer, "The login cannot be checked just now. Try again.")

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
        (200, "text/event-stream"): response(outputs.Event, "The stream."),
        429: TOO_MANY,
        503: UNAVAILABLE,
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
    went back to an earlier version, or the tenant has changed: load the list again),
    4413 and 4429 (past a limit), and 4503 (try again).
    With the cookie, `Origin` must be the site's own.
    {STREAMS}""",
    None,
    statuses={
        101: response(outputs.Frame, "Connected. Each message has this shape."),
        426: OpenApiResponse(ErrorSerializer, "The request did not arrive as a WebSocket handshake."),
    },
)

urlpatterns = [path("events", Events.as_view())]
