"""The types that the code declares, with their figures, and previews made by the code that makes real messages."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.clickjacking import xframe_options_sameorigin

from notifications.admin.base import BaseAdmin, may, newest
from notifications.delivery.channels.email import composing
from notifications.delivery.channels.push import content
from notifications.models import Event
from notifications.monitoring import render_check, statistics
from notifications.monitoring.render_check import Fault
from notifications.types import registry, rendering
from notifications.types.base import BaseType
from notifications.types.items import ActorParty, Item, Party
from notifications.types.rendering import completed

OPTIONS = (
    "category",
    "priority_group",
    "priority",
    "resurface",
    "throttle",
    "urgent",
    "bundle_text",
    "first_answer_settles",
    "payload_version",
)
MAX_BLANKS = 50
# Mail needs inline styles. It gets a frame of its own, where nothing else is allowed.
MAIL_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


@dataclass
class Preview:
    """A notification as a card, a push and a mail, or why it cannot be shown."""

    item: Item | None = None
    fault: Fault | None = None
    has_card: bool = False
    push: dict[str, Any] | None = None
    mail: dict[str, Any] | None = None


class TypeAdmin(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.all_types, "changelist"),
            self.route("<name>/", self.one_type, "change"),
            self.route("<name>/mail/", xframe_options_sameorigin(self.mail), "mail"),
        ]

    def all_types(self, request: HttpRequest) -> HttpResponse:
        rows = [declaration(registry.declared[name]) for name in sorted(registry.declared)]
        return self.render(request, "types", rows=rows)

    def latest(self, request: HttpRequest, name: str) -> tuple[type[BaseType], Event | None, Preview]:
        """Find a type, and preview its latest event. Staff who may not see events get a made-up one."""
        if name not in registry.declared:
            raise Http404("No type has this name.")
        found = newest(Event.objects.filter(type=name), 1) if may(request, "view", Event) else []
        declared, event = registry.declared[name], found[0] if found else None
        return declared, event, preview_of(declared, event, request.user, declared.channels)

    def one_type(self, request: HttpRequest, name: str) -> HttpResponse:
        declared, event, preview = self.latest(request, name)
        daily = statistics.daily()
        by_channel, (off, off_anywhere, capped) = daily.by_channel(name), statistics.switched_off(name)
        return self.render(
            request,
            "type",
            title=str(declared.label),
            type=declaration(declared),
            figures=[
                (channel, by_channel.get(channel, [0, 0, 0]), off[channel])
                for channel in dict.fromkeys([*declared.channels, *by_channel])
            ],
            off_anywhere=off_anywhere,
            capped=capped,
            counted_at=daily.counted_at,
            event=event,
            preview=preview,
            mail_url=self.url("mail", name),
        )

    def mail(self, request: HttpRequest, name: str) -> HttpResponse:
        _declared, _event, preview = self.latest(request, name)
        if preview.mail is None:
            raise Http404("This type has no mail that can be shown.")
        return HttpResponse(preview.mail["html"], headers={"Content-Security-Policy": MAIL_POLICY})


def declaration(declared: type[BaseType]) -> dict[str, Any]:
    """Describe a type in plain values. Given the class, a template would call it, and so run its code."""
    options = [*OPTIONS, *(f"{channel}_after" for channel in declared.channels)]
    return {
        "name": declared.name,
        "label": declared.label,
        "text": declared.text,
        "source": f"{declared.__module__}.{declared.__qualname__}",
        "channels": declared.channels,
        "options": [
            (option, str(value) or "…")  # A plural has no text until it has a number.
            for option in options
            if (value := getattr(declared, option, None)) is not getattr(BaseType, option, None)
        ],
    }


def preview_of(
    declared: type[BaseType], event: Event | None, reader: Any, channels: Collection[str]
) -> Preview:
    """Preview an event on these channels, or a made-up notification if there is no event."""

    def compose() -> Preview | Fault:
        item = render_check.item_of(event) if event else sample(declared)
        if isinstance(item, Fault):
            return item
        preview = Preview(item, has_card="inbox" in channels)
        if "push" in channels:
            push = content.preview(item)
            preview.push = {"title": push.title, "body": push.body}
        if "email" in channels:
            mail = composing.preview(reader, item)
            preview.mail = {"subject": mail.subject, "text": mail.body, "html": mail.alternatives[0][0]}
        return preview

    result = render_check.catching(declared.name, compose)
    return Preview(fault=result) if isinstance(result, Fault) else result


class Blank(str):
    """A placeholder for a payload value of any kind, which accepts any format."""

    def __format__(self, spec: str) -> str:
        return str(self)


def sample(notification_type: type[BaseType]) -> Item:
    """Make up a notification. Its payload has a blank for each key that the type asks for."""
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
