"""A notification as a card, a push and a mail, from the code that makes the real ones."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.utils import timezone
from django.utils.translation import gettext as _

from notifications.models import Event
from notifications.monitoring import render_check
from notifications.monitoring.isolation import Call, Fault, Isolation
from notifications.types import rendering
from notifications.types.base import BaseType
from notifications.types.items import ActorParty, Item, Party
from notifications.types.rendering import completed

MAX_BLANKS = 50


@dataclass
class Preview:
    item: Item
    has_card: bool
    push: dict[str, Any] | None = None
    mail: dict[str, Any] | None = None


def of(
    notification_type: type[BaseType],
    event: Event | None,
    reader: Any,
    isolation: Isolation,
    channels: Collection[str] | None = None,
) -> Preview | Fault:
    """Without an event, a made-up notification is shown."""
    # Here, so that no process loads an HTTP client at start-up for a page that it may never serve.
    from notifications.delivery.channels.email import composing
    from notifications.delivery.channels.push import content

    shown = channels or notification_type.channels

    def compose() -> Preview | Fault:
        item = render_check.item_of(event) if event else sample(notification_type)
        if item.text == rendering.plain_text():
            return Fault.RAISES
        preview = Preview(item, has_card="inbox" in shown)
        if "push" in shown:
            push = content.preview(item)
            preview.push = {"title": push.title, "body": push.body}
        if "email" in shown:
            mail = composing.preview(reader, item)
            preview.mail = {"subject": mail.subject, "text": mail.body, "html": mail.alternatives[0][0]}
        return preview

    [result] = isolation.run([Call(notification_type.name, compose)])
    return result


class Blank(str):
    """Stands for a payload value of any kind, so it takes any format."""

    def __format__(self, spec: str) -> str:
        return str(self)


def sample(notification_type: type[BaseType]) -> Item:
    """A made-up notification. Its payload has a blank for each key that the type asks for."""
    model = notification_type.subject_model
    item = Item(
        id=UUID(int=0),
        type=notification_type.name,
        actor=ActorParty("1", _("‹actor›"), "/"),
        subject=Party("1", f"‹{model._meta.verbose_name}›" if model else _("‹subject›"), "/"),
        topic=_("‹topic›"),
        payload_version=notification_type.payload_version,
        created_at=timezone.now(),
    )
    for _attempt in range(MAX_BLANKS):
        try:
            rendering.word(notification_type(), item, None)
            item.links = completed(notification_type().links(item))
        except KeyError as error:
            item.payload[error.args[0]] = Blank(f"‹{error.args[0]}›")
        except Exception:
            break  # The type computes with its payload, so only a real one will do.
        else:
            break
    item.text = item.text or str(notification_type.text or notification_type.label)
    return item
