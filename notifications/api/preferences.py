"""The routes by which a user chooses what reaches them, where and when."""

from typing import Any

from django.http import HttpResponse
from django.utils.translation import gettext as _
from rest_framework.request import Request

from notifications.api import inputs, outputs
from notifications.api.base import OneRoute, Route, json_response
from notifications.delivery import addresses, devices, vapid
from notifications.preferences.choices import Choices
from notifications.types.base import ALWAYS, OFF, BaseType
from notifications.types.errors import InvalidInput


class Preferences(Route):
    def get(self, request: Request) -> HttpResponse:
        return self.tagged(self.switches())

    def post(self, request: Request) -> HttpResponse:
        self.inbox.set_preferences(**self.given(inputs.PreferenceChoices))
        return json_response(self.switches())

    def switches(self) -> outputs.Preferences:
        """List how each switch stands, in the form that a POST takes, and what a client needs to draw them."""
        choices = Choices(self.inbox.user, self.inbox.tenant_id)
        offered = sorted(choices.types(), key=lambda notification_type: notification_type.name)
        whole_types = [
            outputs.Preference(
                type=one.name, channel=channel, enabled=choices.is_on(one, channel), topic=None
            )
            for one in offered
            for channel in one.channels
        ]
        topics = [
            outputs.Preference(type=one["type"], channel=one["channel"], enabled=one["enabled"], topic=topic)
            for one in self.inbox.preferences()
            if (topic := one["topic"])
        ]
        return {"preferences": whole_types + topics, "types": [self.offer(one, choices) for one in offered]}

    def offer(self, notification_type: type[BaseType], choices: Choices) -> outputs.Type:
        topics = choices.topics(notification_type)
        return {
            "type": notification_type.name,
            "label": str(notification_type.label),
            "category": str(notification_type.category or "") or None,
            "channels": [
                {"channel": channel, "default": default is not OFF, "locked": default is ALWAYS}
                for channel, default in notification_type.channels.items()
            ],
            "topics": sorted(topics),
            "topic_labels": {topic: str(label) for topic, label in topics.items()},
        }


class Settings(Route):
    def get(self, request: Request) -> HttpResponse:
        return self.tagged(self.inbox.settings().as_json())

    def patch(self, request: Request) -> HttpResponse:
        return json_response(self.inbox.configure(**self.given(inputs.Settings)).as_json())


class Mutes(Route):
    def get(self, request: Request) -> HttpResponse:
        return self.tagged(self.mutes())

    def post(self, request: Request) -> HttpResponse:
        return json_response(self.inbox.mute(**self.given(inputs.NewMute)).as_json())

    def delete(self, request: Request) -> HttpResponse:
        self.inbox.unmute(**self.given(inputs.MuteChoice))
        return json_response(self.mutes())

    def mutes(self) -> outputs.Mutes:
        return {"results": [mute.as_json() for mute in self.inbox.mutes()]}


class MutePart(OneRoute):
    def post(self, request: Request, id: str) -> HttpResponse:
        given, item = self.given(inputs.MutePart), self.inbox.peek(self.id)
        what = given.pop("what")
        part: Any = {"actor": item.actor, "subject": item.subject, "topic": item.topic}.get(what)
        if part is None:
            raise InvalidInput(
                "what", _("Name the actor, subject or topic, whichever this notification has.")
            )
        return json_response(self.inbox.mute(**{what: part}, **given).as_json())


class GoneAddresses(Route):
    def get(self, request: Request) -> HttpResponse:
        return self.tagged(gone_addresses(self.inbox.user))


class RestoreAddress(Route):
    def post(self, request: Request) -> HttpResponse:
        addresses.restore(self.inbox.user, **self.given(inputs.AddressChoice))
        return json_response(gone_addresses(self.inbox.user))


def gone_addresses(user: object) -> outputs.GoneAddresses:
    return {"results": [address.as_json() for address in addresses.gone_for(user)]}


class PushKey(Route):
    def get(self, request: Request) -> HttpResponse:
        return self.tagged(outputs.PushKey(public_key=vapid.public_key()))


class Subscriptions(Route):
    def get(self, request: Request) -> HttpResponse:
        return self.tagged(self.devices())

    def post(self, request: Request) -> HttpResponse:
        device, created = devices.register_from_request(
            request, self.given(inputs.Subscription), by_cookie=self.by_cookie
        )
        response = json_response(device.as_json(), 201 if created else 200)
        devices.set_login_cookie(request, response)
        return response

    def delete(self, request: Request) -> HttpResponse:
        devices.remove(self.inbox.key, **self.given(inputs.DeviceChoice))
        return json_response(self.devices())

    def devices(self) -> outputs.Devices:
        return {"results": [device.as_json() for device in devices.of(self.inbox.key)]}
