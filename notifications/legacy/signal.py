"""The `notify` signal, and the built-in type for calls made as django-notifications takes them."""

from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import DateTimeField, Model
from django.dispatch import receiver
from django.utils import timezone
from django.utils.translation import gettext, gettext_lazy

from notifications.db import host
from notifications.inbox import sending
from notifications.public.types import NotificationType
from notifications.signals import notify
from notifications.types import arguments, base, registry
from notifications.types.arguments import Draft, draft
from notifications.types.base import Actor
from notifications.types.errors import InvalidInput
from notifications.types.ids import reference
from notifications.types.items import Item, Links
from notifications.types.text import safe_url

OWN_KEYS = frozenset({"verb", "description", "level", "action_object", "target"})


class Message(NotificationType):
    name = "message"
    built_in = True
    label = gettext_lazy("Messages")

    def render(self, notification: Item) -> str:
        payload, actor = notification.payload, notification.actor
        things = [
            payload[role] or gettext("Someone") for role in ("action_object", "target") if role in payload
        ]
        words = [actor.name if actor else "", payload.get("verb", ""), *things[:1]]
        action = " ".join(filter(None, words))
        if len(things) == 2:
            return gettext("{action} on {target}").format(action=action, target=things[1])
        return action

    def links(self, notification: Item) -> Links:
        url = safe_url(notification.payload.get("url"))
        return Links(url) if url else super().links(notification)


def payload_of(own: dict[str, Any], data: object) -> dict[str, Any]:
    """Put the caller's data beside our own keys, or under "data" if it is no dict or would clash with them."""
    if data is None:
        return own
    if isinstance(data, Mapping) and OWN_KEYS.isdisjoint(data):
        return {**data, **own}
    return {**own, "data": data}


def draft_message(
    actor: Model | Actor | None,
    *,
    verb: object = None,
    action_object: Model | None = None,
    target: Model | None = None,
    description: object = None,
    level: str = "info",
    timestamp: object = None,
    data: object = None,
    **extra: Any,
) -> Draft:
    if verb is None:
        raise InvalidInput("verb", "notify.send() needs a notification_type or a verb.")
    description = None if description is None else str(description)
    own = {"verb": str(verb), "description": description, "level": level}
    things = []
    for role, thing in {"action_object": action_object, "target": target}.items():
        if thing is not None:
            reference(role, thing)
            own[role] = arguments.name(Message().display_name(thing))
            things.append(thing)
    # A user comes first as the subject, so that erasing them takes their name along.
    subject = min(things, key=lambda thing: not isinstance(thing, get_user_model()), default=None)

    # The old package dropped extra arguments by default, so calls pass instances among them.
    extra = {
        name: reference(name, value)[1] if isinstance(value, Model) else value
        for name, value in extra.items()
        if not name.endswith("_for_concrete_model")
    }
    payload = extra | payload_of(own, data)
    message = draft(Message, {"actor": actor, "subject": subject, "payload": payload})
    if timestamp is not None:
        message.columns["created_at"] = arguments.moment("timestamp", aware(timestamp))
    return message


def aware(timestamp: object) -> object:
    """Parse a timestamp as a DateTimeField does, since the old package handed it to one."""
    try:
        moment = DateTimeField().to_python(timestamp)
    except (TypeError, ValidationError):
        return timestamp
    return moment if timezone.is_aware(moment) else moment.replace(tzinfo=timezone.get_default_timezone())


@receiver(notify)
def send_for_signal(
    sender: object, signal: object, recipient: Any = None, notification_type: str | None = None, **what: Any
) -> base.Result:
    # Senders that are only a class or a name stand for the system.
    actor = what.pop("actor", sender if isinstance(sender, Model | Actor) else None)
    if isinstance(recipient, apps.get_model("auth", "Group")):
        recipient = get_user_model()._base_manager.filter(groups=recipient)
    if notification_type is None:
        return sending.send([(draft_message(actor, **what), host.keys_of(recipient))])
    if notification_type not in registry.declared:
        known = ", ".join(sorted(registry.declared))
        raise InvalidInput("notification_type", f"No type is named {notification_type!r}. Declared: {known}.")
    declared: Any = registry.declared[notification_type]
    return declared.send(recipient, actor=actor, **what)
