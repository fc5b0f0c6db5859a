"""What all operations share: their refusals, their ETags and the names of their components."""

from inspect import cleandoc
from typing import Any

from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema, extend_schema_view

from notifications.api import inputs
from notifications.api.base import OneRoute, Route
from notifications.api.errors import ErrorSerializer
from notifications.api.openapi import shapes

REFUSALS = {
    400: "Bad input. `errors` names the field and the cause, and nothing was changed.",
    401: "No valid credentials.",
    403: "Not signed in, or a write by cookie without the `X-CSRFToken` header.",
    404: "This inbox holds no such notification. When replaying an offline write, take it as done.",
    413: "The body is larger than 1 MiB.",
    415: "The body is neither JSON nor a form.",
}
ID = OpenApiParameter("id", {"type": "string", "format": "uuid"}, "path")
CONDITIONAL = (
    OpenApiParameter("If-None-Match", str, "header", description="An earlier answer's `ETag`."),
    OpenApiParameter("ETag", str, "header", response=[200, 304]),
)


class Inputs(OpenApiSerializerExtension):
    """Prefixes our components' names, which share one namespace with the host's."""

    target_class: Any = inputs.Input
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return f"Inbox{type(self.target).__name__}"

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        schema = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        return {**schema, "additionalProperties": False} if isinstance(self.target, inputs.Strict) else schema


class Shapes(Inputs):
    target_class = shapes.Shape


def describe(
    view: type[Route],
    method: str,
    name: str,
    text: str,
    answer: Any = shapes.State,
    *,
    query: type[inputs.Input] | None = None,
    body: type[inputs.Input | shapes.Shape] | None = None,
    statuses: dict[Any, Any] | None = None,
) -> None:
    """The first line of `text` is the summary. Without `statuses`, a GET is conditional."""
    summary, _, description = cleandoc(text).partition("\n")
    parameters: list[Any] = [query] if query else []
    codes = [400, 401, 403] if method == "get" else [400, 401, 403, 413, 415]
    if issubclass(view, OneRoute):
        parameters.append(ID)
        codes.append(404)
    responses: dict[Any, Any] = {
        code: OpenApiResponse(ErrorSerializer, REFUSALS[code]) for code in sorted(codes)
    }
    if answer:
        responses = {200: OpenApiResponse(answer, "Done."), **responses}
    if method == "get" and not statuses:
        parameters += CONDITIONAL
        responses[304] = OpenApiResponse(None, "What you hold is still right.")
    operation = extend_schema(
        operation_id=f"notifications_{name}",
        summary=summary,
        description=description.strip() or summary,
        tags=["notifications"],
        parameters=parameters,
        # Forms work too, but a generated client is simpler with one kind of body.
        request=body and {"application/json": body},
        responses=responses | (statuses or {}),
    )
    extend_schema_view(**{method: operation})(view)
