"""The `notify` signal, and the built-in type for calls made as django-notifications takes them."""

from datetime import datetime
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.db.models import Model
from django.dispatch import receiver
from django.utils import timezone
from django.utils.translation import gettext, gettext_lazy

from notifications import arguments, store, types
from notifications.drafts import Actor, Draft, draft
from notifications.errors import InvalidInput
from notifications.items import Item
from notifications.signals import notify


class Message(types.NotificationType):
    name = "message"
    label = gettext_lazy("Messages")

    def render(self, notification: Item) -> str:
        payload, actor = notification.payload, notification.actor
        text = " ".join(filter(None, [actor.name if actor else None, payload["verb"], payload.get("action_object")]))
        if target := payload.get("target"):
            return gettext("{action} on {target}").format(action=text, target=target)
        return text


def draft_message(
    actor: Model | Actor | None,
    *,
    verb: object = None,
    action_object: Model | None = None,
    target: Model | None = None,
    description: object = None,
    level: str = "info",
    timestamp: datetime | None = None,
    **data: Any,
) -> Draft:
    if verb is None:
        raise InvalidInput("verb", "notify.send() needs a notification_type or a verb.")
    payload = {**data, "verb": str(verb), "description": description, "level": level}
    named = {"action_object": action_object, "target": target}
    things = {role: thing for role, thing in named.items() if thing is not None}
    for role, thing in things.items():
        payload[role] = Message().display_name(thing) or gettext("Someone")
    # A user comes first as the subject, so that erasing them takes their name along.
    subject = min(things.values(), key=lambda thing: not isinstance(thing, get_user_model()), default=None)
    message = draft(Message, {"actor": actor, "subject": subject, "payload": payload})
    if timestamp is not None:
        if isinstance(timestamp, datetime) and timezone.is_naive(timestamp):
            timestamp = timezone.make_aware(timestamp)
        message.columns["created_at"] = arguments.moment("timestamp", timestamp)
    return message


@receiver(notify)
def send_for_signal(
    sender: object, signal: object, recipient: Any = None, notification_type: str | None = None, **what: Any
) -> types.Result:
    # Senders that are only a class or a name stand for the system.
    actor = what.pop("actor", sender if isinstance(sender, Model | Actor) else None)
    if isinstance(recipient, apps.get_model("auth", "Group")):
        recipient = get_user_model()._base_manager.filter(groups=recipient)
    if notification_type is None:
        return store.sending.send(draft_message(actor, **what), recipient)
    if notification_type not in types.declared():
        known = ", ".join(sorted(types.declared()))
        raise InvalidInput("notification_type", f"No type is named {notification_type!r}. Declared: {known}.")
    return types.declared()[notification_type].send(recipient, actor=actor, **what)
