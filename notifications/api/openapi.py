"""Describes the declared routes to drf-spectacular. It is imported only where the host has installed that app."""

import re
import typing
from collections.abc import Collection, Mapping
from datetime import datetime, time
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Union
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework import serializers

from notifications.api import background
from notifications.api.errors import ErrorSerializer
from notifications.api.fields import Input, Raw, Strict
from notifications.api.routes import Narrowing, Route, views
from notifications.models.deliveries import BlockedAddressJson, DeviceJson
from notifications.preferences.timing import Digest, QuietHours, Settings
from notifications.types.items import ActorParty, Explanation, Item, Links, Mute, Party, Watch, json_fields

REFUSALS = {
    400: "Bad input. `errors` names the field and the cause, and nothing was changed.",
    401: "No valid credentials.",
    403: "Not signed in, a write by cookie without the `X-CSRFToken` header, or a tenant that is refused.",
    404: "This inbox holds no such notification. When replaying an offline write, take it as done.",
    411: "A chunked body, which a WSGI server cannot pass on.",
    413: "The body is larger than 1 MiB.",
    415: "The body is neither JSON nor a form.",
}
CONDITIONAL = (
    OpenApiParameter("If-None-Match", str, "header", description="An earlier answer's `ETag`."),
    OpenApiParameter("ETag", str, "header", response=[200, 304]),
)
BACKGROUND = OpenApiParameter(
    background.PARAMETER,
    bool,
    description="No user asked for this, so it does not extend a cookie's session.",
)
FIELDS: dict[Any, Any] = {
    str: serializers.CharField,
    time: serializers.CharField,
    int: serializers.IntegerField,
    bool: serializers.BooleanField,
    UUID: serializers.UUIDField,
    datetime: serializers.DateTimeField,
    ErrorSerializer: ErrorSerializer,
}


class Entry(NamedTuple):
    name: str
    text: str | None
    fields: Mapping[str, str] = {}
    optional: Collection[str] = ()


# The words that OpenAPI adds to the classes of the lower layers. Their fields and types come from the classes.
GLOSSARY: dict[type, Entry] = {
    Item: Entry(
        "Notification",
        "It is in the inbox's list while `archived_at` and `snoozed_until` are null, and counts if `read_at` is too.",
        {
            "type": "Expect new types, and show their `text`.",
            "text": "Plain text, never HTML, in the request's language.",
            "body": "A second, longer text.",
            "event_id": "The same for all recipients of one send.",
            "position": "The list is ordered by this, highest first.",
            "payload": "The type's own data.",
            "actions": "The buttons to show. Empty once it is answered.",
            "can_reply": "Show a reply box, and post its text to `/{id}/reply`.",
            "snoozed_until": "It then returns on top, unread.",
            "expires_at": "It is removed within a minute of this time.",
            "bundle_key": "Notifications that share one may be shown as one.",
            "bundle_size": "Only with `bundled=true`: how many this one stands for.",
        },
        optional=["bundle_size"],
    ),
    Party: Entry("Party", "A subject, as it was when the notification was sent."),
    ActorParty: Entry("Actor", "Who did it, as they were then.", {"id": "Null for a remote actor."}),
    Mute: Entry(
        "Mute",
        "Something that the user does not want to hear of.",
        {
            "value": "The channel, the topic, or `app.model:id`. Empty for a whole tenant.",
            "name": "What to call it.",
            "tenant": "Where it holds. Null is everywhere.",
        },
    ),
    Watch: Entry(
        "Watch",
        "Something that the user has chosen to hear of.",
        {
            "value": "`app.model:id`.",
            "name": "What it was called when it was watched.",
            "tenant": "Where it holds. Null is everywhere.",
            "automatic": "The site made it, as when the user commented.",
        },
    ),
    Links: Entry(
        "Links",
        "Where a notification leads. A link that starts with `/` is relative to the site.",
        {"mobile": "May use the app's own scheme. Otherwise the same as `web`.", "email": "Absolute."},
    ),
    Explanation: Entry(
        "Delivery",
        "What became of a notification on one channel and device.",
        {
            "device": "The device's name, for a push.",
            "reason": "A code, such as `quiet_hours` or `no_device`. Expect new ones.",
            "text": "What happened and why, in the request's language.",
            "at": "When it happened or, while it waits, when it is due.",
            "link": "The page with the switch that would change this.",
        },
    ),
    Settings: Entry(
        "Settings",
        "Null means the site's default, or off.",
        {"language": "Of push and mail, as in `de`.", "timezone": "As in `Europe/Berlin`."},
    ),
    QuietHours: Entry(
        "QuietHours",
        "Push and mail wait from `start` to `end`, in the user's time zone. The inbox doesn't wait.",
        {"start": "As in `22:00`.", "end": "As in `07:00`."},
    ),
    Digest: Entry(
        "Digest",
        "Mail is gathered, and sent at a local hour.",
        {
            "every": "`daily` or `weekly`.",
            "hour": "0 to 23.",
            "weekday": "0 is Monday. Null for a daily one.",
        },
        optional=["weekday"],
    ),
    BlockedAddressJson: Entry("GoneAddress", "An address that is not used.", {"address": "Cut short."}),
    DeviceJson: Entry(
        "Device",
        "A browser or an app that gets pushes.",
        {
            "service": "The host of its push service.",
            "endpoint": "Null for an app.",
            "seen_at": "When it last registered.",
        },
    ),
}


class Components(OpenApiSerializerExtension):
    """Prefixes our components' names, which share one namespace with the host's."""

    target_class: Any = Input
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return f"Inbox{type(self.target).__name__}"

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        schema = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        return {**schema, "additionalProperties": False} if isinstance(self.target, Strict) else schema


def field_for(hint: Any, **options: Any) -> Any:
    """Make the serializer field that describes a type hint."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is NotRequired:
        return field_for(arguments[0], **options, required=False)
    if origin is Annotated:
        hint, note = arguments
        if isinstance(note, str):
            return field_for(hint, **options, help_text=note)
        return field_for(note, **options)
    if origin in (Union, UnionType):
        [hint] = set(arguments) - {NoneType}
        return field_for(hint, **options, allow_null=True)
    if origin is Literal:
        # Not an enum: drf-spectacular names one after its field, and would warn of a clash with the host's.
        return field_for(str, **{"help_text": ", ".join(f"`{value}`" for value in arguments), **options})
    if origin in (list, tuple):
        return serializers.ListField(child=field_for(arguments[0]), **options)
    if origin is dict:
        values = {} if arguments[1] is Any else {"child": field_for(arguments[1])}
        return serializers.DictField(**values, **options)
    return (FIELDS.get(hint) or serializer_for(hint))(**options)


@cache
def serializer_for(shape: type) -> type[Input]:
    """Describe a TypedDict, a dataclass or a NamedTuple. No request runs the result."""
    entry = GLOSSARY.get(shape) or Entry(shape.__name__, shape.__doc__)
    hints = typing.get_type_hints(shape, include_extras=True)
    names = hints if typing.is_typeddict(shape) else [*json_fields(shape), *entry.optional]
    hints |= {name: Annotated[hints[name], text] for name, text in entry.fields.items()}
    hints |= {name: NotRequired[hints[name]] for name in entry.optional}
    fields = {name: field_for(hints[name]) for name in names}
    return type(entry.name, (Input,), {"__doc__": entry.text, **fields})


def typed(shape: type[Input]) -> type[Input]:
    """Describe an input's `Raw` fields by their hints."""
    fields = {
        name: field_for(field.hint, required=False, help_text=field.help_text)
        for name, field in shape().fields.items()
        if isinstance(field, Raw)
    }
    return type(shape.__name__, (shape,), {"__doc__": shape.__doc__, **fields})


def describe(route: Route) -> None:
    """Attach a route's operation to its view, with the parameters and the refusals that all routes share."""
    summary, _, description = route.text.partition("\n")
    summary = summary.removesuffix(".")
    parameters: list[Any] = [route.query, Narrowing] if route.query and route.query().fields else [Narrowing]
    codes = [400, 401, 403] if route.method == "get" else [400, 401, 403, 411, 413, 415]
    for name in re.findall(r"<(\w+)>", route.path):
        parameters.append(OpenApiParameter(name, UUID if name == "id" else str, "path"))
    if "<id>" in route.path:
        codes.append(404)
    answers: dict[Any, Any] = {code: (ErrorSerializer, REFUSALS[code]) for code in sorted(codes)}
    returns = typing.get_type_hints(route.handler, include_extras=True)["return"]
    if returns is not HttpResponse:  # A stream has only its `statuses`.
        answers = {200: (returns, "Done."), **answers}
        if route.method == "get":
            parameters += [BACKGROUND, *CONDITIONAL]
            answers[304] = (None, "What you hold is still right.")
    examples = route.examples() if callable(route.examples) else route.examples
    operation = extend_schema(
        operation_id=f"notifications_{route.name}",
        summary=summary,
        description=description.strip() or summary,
        tags=["notifications"],
        parameters=parameters,
        # Forms work too, but a generated client is simpler with one kind of body.
        request=route.body and {"application/json": typed(route.body)},
        examples=[OpenApiExample(title, body, request_only=True) for title, body in examples.items()],
        responses={
            status: OpenApiResponse(hint and field_for(hint), text)
            for status, (hint, text) in (answers | route.statuses).items()
        },
    )
    operation(getattr(views[route.path], route.method))
