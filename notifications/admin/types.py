"""The types that the code declares, each with its figures and previews."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern
from django.views.decorators.clickjacking import xframe_options_sameorigin

from notifications.admin import previews
from notifications.admin.base import BaseAdmin, may
from notifications.models import Event
from notifications.monitoring import inspecting, statistics
from notifications.monitoring.isolation import Fault
from notifications.types import registry
from notifications.types.base import BaseType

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
# Mail needs inline styles. It gets a frame of its own, where nothing else is allowed.
MAIL_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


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

    def one_type(self, request: HttpRequest, name: str) -> HttpResponse:
        declared, event = type_named(name), latest_event(request, name)
        preview = previews.of(declared, event, request.user, self.isolation)
        daily = statistics.daily()
        by_channel, (off, off_anywhere, capped) = daily.by_channel(name), statistics.switched_off(name)
        return self.render(
            request,
            "type",
            title=str(declared.label),
            type=declaration(declared),
            figures=[
                (channel, by_channel.get(channel, [0, 0, 0]), off.get(channel, 0))
                for channel in dict.fromkeys([*declared.channels, *by_channel])
            ],
            off_anywhere=off_anywhere,
            capped=capped,
            counted_at=daily.counted_at,
            event=event,
            fault=preview if isinstance(preview, Fault) else None,
            preview=None if isinstance(preview, Fault) else preview,
            mail_url=self.url("mail", name),
        )

    def mail(self, request: HttpRequest, name: str) -> HttpResponse:
        preview = previews.of(type_named(name), latest_event(request, name), request.user, self.isolation)
        if isinstance(preview, Fault) or preview.mail is None:
            raise Http404("This type has no mail that can be shown.")
        return HttpResponse(preview.mail["html"], headers={"Content-Security-Policy": MAIL_POLICY})


def type_named(name: str) -> type[BaseType]:
    if name not in registry.declared:
        raise Http404("No type has this name.")
    return registry.declared[name]


def declaration(declared: type[BaseType]) -> dict[str, Any]:
    """Plain values, since a template would call the class, and so run its code."""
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


def latest_event(request: HttpRequest, name: str) -> Event | None:
    """Only for those who may see events."""
    found = inspecting.newest(Event.objects.filter(type=name), 1) if may(request, "view", Event) else []
    return found[0] if found else None
