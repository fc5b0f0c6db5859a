"""The types that the code declares, with their figures and previews."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import translation
from django.views.decorators.clickjacking import xframe_options_sameorigin

from notifications.admin.base import BaseAdmin, may
from notifications.admin.previews import Example, Reader, type_named
from notifications.models import Wording
from notifications.monitoring import statistics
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
        example, daily = example_of(request, name), statistics.daily()
        declared, query = example.declared, example.reader.query()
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
            reader=example.reader,
            event=example.event,
            shown=example.shown(),
            mail_url=self.url("mail", name) + query,
            wording_url=may(request, "view", Wording) and self.url("change", name, model=Wording) + query,
        )

    def mail(self, request: HttpRequest, name: str) -> HttpResponse:
        return example_of(request, name).shown().mail_response()


def example_of(request: HttpRequest, name: str) -> Example:
    return Example(
        request, type_named(name), Reader(request, translation.get_language() or settings.LANGUAGE_CODE)
    )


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
