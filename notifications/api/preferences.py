"""The routes by which a user chooses what reaches them, where and when."""

from typing import Annotated, Any, TypedDict
from uuid import UUID

from django.http import HttpResponse
from django.utils.translation import gettext as _
from rest_framework import serializers

from notifications import conf
from notifications.api.fields import Batch, Flag, Input, Moment, Name, Raw, Strict, Text
from notifications.api.routes import Call, Route, json_response
from notifications.delivery import addresses, devices, logins, vapid
from notifications.delivery.channels.base import channels_without_users
from notifications.models.deliveries import BlockedAddressJson, DeviceJson
from notifications.preferences import timing
from notifications.preferences.choices import Choices
from notifications.public import muting
from notifications.types import registry
from notifications.types.base import ALWAYS, OFF, BaseType
from notifications.types.errors import InvalidInput
from notifications.types.items import Mute

SettingsJson = Annotated[dict[str, Any], timing.Settings]
MuteJson = Annotated[dict[str, Any], Mute]


# Switches


class Preference(TypedDict):
    type: str
    channel: str
    enabled: bool
    topic: Annotated[str | None, "A topic's own entry wins over its type's."]


class OfferedChannel(TypedDict):
    channel: Annotated[str, "`inbox`, `push`, `email`, or one of the site's own."]
    default: bool
    locked: Annotated[bool, "The site or the tenant keeps it at its `default`, so offer no switch."]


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


@Route("get", "/preferences")
def preferences(call: Call) -> Preferences:
    """List the switches."""
    choices = Choices(call.inbox.user, call.inbox.tenant_id, channels_without_users())
    offered = sorted(choices.types, key=lambda notification_type: notification_type.name)
    switches: list[Any] = choices.as_list()
    return {"preferences": switches, "types": [type_json(one, choices) for one in offered]}


def type_json(notification_type: type[BaseType], choices: Choices) -> Type:
    topics = choices.topics(notification_type)
    return {
        "type": notification_type.name,
        "label": str(notification_type.label),
        "category": str(notification_type.category or "") or None,
        "channels": [
            channel_json(notification_type, one, choices) for one in choices.channels(notification_type)
        ],
        "topics": sorted(topics),
        "topic_labels": {topic: str(label) for topic, label in topics.items()},
    }


def channel_json(notification_type: type[BaseType], channel: str, choices: Choices) -> OfferedChannel:
    if choices.is_locked(notification_type, channel):
        return {"channel": channel, "default": choices.is_on(notification_type, channel), "locked": True}
    return {"channel": channel, "default": notification_type.channels[channel] is not OFF, "locked": False}


class PreferenceChoice(Strict):
    type = Name(lambda: registry.declared)
    channel = Name(conf.channel_names)
    enabled = Flag(allow_null=True, help_text="Null forgets the choice, so that the default applies again.")
    topic = serializers.CharField(
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=conf.MAX_KEY_LENGTH,
        help_text="Without one, the choice is for the whole type.",
    )


class PreferenceChoices(Input):
    preferences = Batch(child=PreferenceChoice(), max_length=conf.MAX_PREFERENCES)


def preference_examples() -> dict[str, Any]:
    """Name a switch that this project has, so that the example is accepted."""
    switches = [
        {"type": name, "channel": channel, "enabled": True}
        for name, notification_type in sorted(registry.declared.items())
        for channel, default in notification_type.channels.items()
        if default is not ALWAYS
    ]
    return {"One switch": {"preferences": switches[:1]}}


@Route("post", "/preferences", body=PreferenceChoices, examples=preference_examples)
def set_preferences(call: Call, **given: Any) -> Preferences:
    """Set some switches.

    All or nothing, and safe to repeat. Switches that it doesn't name stay as they are.
    """
    call.inbox.set_preferences(**given)
    return preferences(call)


# Settings


@Route("get", "/settings")
def settings(call: Call) -> SettingsJson:
    """Get the user's settings."""
    return call.inbox.settings().as_json()


class Settings(Strict):
    language = Raw(str | None, "Of push and mail, as in `de`.")
    timezone = Raw(str | None, "As in `Europe/Berlin`.")
    quiet_hours = Raw(timing.QuietHours | None)
    digest = Raw(timing.Digest | None)


SETTINGS_EXAMPLES = {
    "Time zone and quiet hours": {
        "timezone": "Europe/Berlin",
        "quiet_hours": {"start": "22:00", "end": "07:00"},
    },
    "A weekly digest": {"digest": {"every": "weekly", "hour": 8, "weekday": 0}},
}


@Route("patch", "/settings", body=Settings, examples=SETTINGS_EXAMPLES)
def configure(call: Call, **given: Any) -> SettingsJson:
    """Change some settings.

    All or nothing. What is left out stays, null clears, and an unknown field is refused.
    """
    return call.inbox.configure(**given).as_json()


# Mutes


class Mutes(TypedDict):
    results: list[MuteJson]


@Route("get", "/mutes")
def mutes(call: Call) -> Mutes:
    """List the mutes.

    In a tenant, they are its own and those that hold everywhere.
    """
    return {"results": [one.as_json() for one in muting.in_effect(call.inbox)]}


class MuteTarget(Strict):
    """One of the four, or none for the whole tenant."""

    channel = Name(conf.channel_names, required=False)
    topic = Text()
    subject = Text(help_text="As `app.model:id`.")
    actor = Text(help_text="A user's id, or `app.model:id`.")


class NewMute(MuteTarget):
    until = Moment(required=False, allow_null=True, help_text="Without one, it lasts until it is removed.")


MUTE_EXAMPLES = {
    "Pause email": {"channel": "email", "until": "2099-01-31T09:00:00Z"},
    "A topic": {"topic": "east-wing"},
}


@Route("post", "/mutes", body=NewMute, examples=MUTE_EXAMPLES)
def mute(call: Call, **given: Any) -> MuteJson:
    """Mute a channel, topic, subject, actor or tenant.

    It wins over every switch that is not locked. Safe to repeat.
    """
    return call.inbox.mute(**given).as_json()


class MutePart(Strict):
    what = Name(lambda: ("actor", "subject", "topic"), help_text="`actor`, `subject` or `topic`.")
    until = Moment(required=False, allow_null=True, help_text="Without one, it lasts until it is removed.")


@Route("post", "/<id>/mute", body=MutePart, url_name="mute", examples={"Its actor": {"what": "actor"}})
def mute_part(call: Call, id: UUID, what: str, **given: Any) -> MuteJson:
    """Mute the actor, subject or topic of one notification.

    The mute keeps the name that the notification shows. If that is its tenant, the whole tenant is muted.
    """
    item = call.inbox.peek(id)
    part = {"actor": item.actor, "subject": item.subject, "topic": item.topic}.get(what)
    if part is None:
        raise InvalidInput("what", _("Name the actor, subject or topic, whichever this notification has."))
    return muting.mute_part(call.inbox, item, what, **given).as_json()


class MuteChoice(MuteTarget):
    id = serializers.IntegerField(
        required=False, min_value=0, help_text="The mute's id, in place of what it mutes."
    )


@Route("delete", "/mutes", query=MuteChoice)
def unmute(call: Call, **given: Any) -> Mutes:
    """Remove a mute.

    Safe to repeat. Answers with the mutes that are left.
    """
    call.inbox.unmute(**given)
    return mutes(call)


# Addresses and devices


class GoneAddresses(TypedDict):
    results: list[BlockedAddressJson]


@Route("get", "/gone-addresses")
def gone_addresses(call: Call) -> GoneAddresses:
    """List the user's gone addresses.

    Nothing is sent to one, after a bounce or a complaint, until it is restored.
    """
    return {"results": [address.as_json() for address in addresses.gone_for(call.inbox.user)]}


class AddressChoice(Input):
    id = serializers.IntegerField(min_value=0, help_text="The id of a gone address.")


@Route("post", "/gone-addresses/restore", body=AddressChoice, examples={"One address": {"id": 1}})
def restore_address(call: Call, id: int) -> GoneAddresses:
    """Use a gone address again.

    Safe to repeat. Answers with the addresses that are still gone.
    """
    addresses.restore(call.inbox.user, id)
    return gone_addresses(call)


class PushKey(TypedDict):
    public_key: Annotated[str | None, "The VAPID key, in base64url. Null while Web Push is off."]


@Route("get", "/push/key")
def push_key(call: Call) -> PushKey:
    """Get the key to subscribe with."""
    return {"public_key": vapid.public_key()}


class Devices(TypedDict):
    results: list[DeviceJson]


@Route("get", "/push/subscriptions", name="devices", url_name="push-subscriptions")
def list_devices(call: Call) -> Devices:
    """List the devices that get pushes."""
    return {"results": [device.as_json() for device in devices.of(call.inbox.key)]}


class SubscriptionKeys(TypedDict):
    p256dh: Annotated[str, "A P-256 public key, in base64url."]
    auth: Annotated[str, "16 bytes, in base64url."]


class Subscription(Input):
    """A browser's `PushSubscription` as JSON, or an app's `platform` and its `token` or `fid`."""

    endpoint = Raw(str, "An https URL of a push service that the site allows.")
    keys = Raw(SubscriptionKeys)
    platform = Raw(str, "`fcm` or `apns`.")
    token = Raw(str, "The app's registration token or device token.")
    fid = Raw(str, "For FCM, the app's installation id, in place of `token`.")
    sandbox = Flag(
        required=False, allow_null=True, help_text="The token is of Apple's development environment."
    )
    name = Raw(str, "What to call the app's device in the preferences.")
    replaces = Raw(str | None, "The endpoint or token that this one renews.")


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


NEW_DEVICE = (DeviceJson, "A new device.")


@Route("post", "/push/subscriptions", body=Subscription, examples=device_examples, statuses={201: NEW_DEVICE})
def subscribe(call: Call, **given: Any) -> Annotated[HttpResponse, DeviceJson]:
    """Register a browser or an app for push.

    Safe to repeat. An endpoint or token belongs to the last user who registered it, until that login ends or the
    password changes. With a JWT, remove it yourself on sign-out. Past 50, the stalest gives way.
    """
    login = logins.of_request(call.request, by_cookie=call.by_cookie)
    agent = call.request.headers.get("User-Agent", "")
    device, created = devices.register(call.inbox.key, given, user_agent=agent, login=login)
    response = json_response(device.as_json(), 201 if created else 200)
    logins.remember(call.request, response, login, by_cookie=call.by_cookie)
    return response


class DeviceChoice(Input):
    endpoint = serializers.CharField(required=False, help_text="A browser's endpoint.")
    token = serializers.CharField(required=False, help_text="Or an app's token.")
    fid = serializers.CharField(required=False, help_text="Or an app's installation id.")
    id = serializers.IntegerField(required=False, min_value=0, help_text="Or the device's id.")


@Route("delete", "/push/subscriptions", query=DeviceChoice)
def unsubscribe(call: Call, **given: Any) -> Devices:
    """Remove a device.

    Safe to repeat. Answers with the devices that are left. Better send `endpoint`, `token` or `fid` in a JSON
    body, which keeps it out of access logs.
    """
    devices.remove(call.inbox.key, **given)
    return list_devices(call)
