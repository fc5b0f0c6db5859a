"""Shows what a notification would be, by the code that makes real cards and messages. Nothing is stored or sent."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from django.core.mail import EmailMultiAlternatives
from django.db import transaction

from notifications.db import host
from notifications.delivery.channels.base import Message, make_channel, site_for
from notifications.delivery.channels.email import Email
from notifications.delivery.channels.push import content
from notifications.inbox import reading, watch_reasons, wordings
from notifications.models import Event
from notifications.preferences import choices, settings
from notifications.preferences.timing import Settings, is_urgent
from notifications.types import registry, rendering
from notifications.types.arguments import Draft
from notifications.types.base import Address
from notifications.types.items import Item


@dataclass(frozen=True)
class Preview:
    """`push` and `email` are None unless the type sends this notification by that channel."""

    item: Item
    push: content.Content | None
    email: EmailMultiAlternatives | None


def of_draft(draft: Draft, to: Any, language: object) -> Preview:
    event = Event(id=0, **draft.columns)
    with reader_locale(to, language):
        row = reading.row_of(event, wordings.current())
        item = row.item(to.value if isinstance(to, Address) else host.key_of(to, "user"), strict=True)
        item.can_reply &= not isinstance(to, Address)
        return of_item(item, to, event, with_hooks=True)


@contextmanager
def reader_locale(to: Any, language: object) -> Iterator[None]:
    """Activate what a worker would for this recipient, or else another language."""
    chosen = Settings() if isinstance(to, Address) else settings.of(host.key_of(to, "user"))
    code = chosen.message_language if language is None else wordings.language_of(language)
    with rendering.locale(code, chosen.zone):
        yield


def of_item(item: Item, to: Any, event: Event | None, *, with_hooks: bool) -> Preview:
    """Preview a rendered item. Without hooks, the mail lacks what `email_context` and `prepare_email` would add."""
    declared, push, email = registry.declared[item.type], None, None

    def message_by(channel: str) -> Message | None:
        if channel not in declared.channels or (isinstance(to, Address) and to.channel != channel):
            return None
        if event and not declared().uses_channel(channel, json.loads(event.payload)):
            return None
        message = Message.of(item)
        message.urgent = is_urgent(declared, channel)
        message.in_inbox = "inbox" in declared.channels and not isinstance(to, Address)
        if isinstance(to, Address):
            message.address, message.address_key = to.value, 0
        else:
            is_locked = item.tenant and (declared.name, channel) in choices.locks_of(item.tenant.id)
            message.locked = {declared} if is_locked else set()
        return message

    if message := message_by("push"):
        push = content.of(message, site_for(item.tenant.id if item.tenant else None))
    if message := message_by("email"):
        has_hooks = declared.overrides("email_context") or declared.overrides("prepare_email")
        with rolled_back() if with_hooks and has_hooks else nullcontext():
            email = mail_of(message, None if isinstance(to, Address) else to, event, with_hooks=with_hooks)
    return Preview(item, push, email)


def mail_of(message: Message, user: Any, event: Event | None, *, with_hooks: bool) -> EmailMultiAlternatives:
    channel = found if isinstance(found := make_channel("email"), Email) else Email()
    channel.watched_by = lambda type_name, event_id: watch_reasons.targets_in(event) if event else []
    mail, _secret = channel.write(user, message, with_hooks=with_hooks)
    return mail


@contextmanager
def rolled_back() -> Iterator[None]:
    """Undo what a type's mail hooks store, such as a token for a link."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
