"""DRF's parsers, with limits. A host may also name them as its `DEFAULT_PARSER_CLASSES`."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import IO, Any

from django.utils.translation import gettext as _
from rest_framework import exceptions, parsers
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from notifications import conf
from notifications.types.arguments import finite, levels

# Room for the deepest payload, inside a body that wraps it.
MAX_DEPTH = 2 * conf.MAX_PAYLOAD_DEPTH

Context = Mapping[str, Any] | None


class Refusal(exceptions.APIException):
    """A refusal with a status for which DRF has no exception."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code)
        self.status_code = status


class BodyTooLarge(Refusal):
    def __init__(self) -> None:
        message = _("The body is larger than the limit of {limit} MiB.")
        super().__init__(413, "too_large", message.format(limit=conf.MAX_BODY_BYTES // 2**20))


def check_length(request: Request) -> None:
    """Refuse a large body before it is read."""
    meta = request.META
    if not meta.get("CONTENT_LENGTH"):
        # DRF takes a body of no stated length for an empty one: "mark all read" would lose its version.
        if "wsgi.input" not in meta:
            meta["CONTENT_LENGTH"] = str(len(request.body))
        elif "HTTP_TRANSFER_ENCODING" in meta:
            raise Refusal(411, "length_required", _("This server needs a Content-Length header with a body."))
    length = str(meta.get("CONTENT_LENGTH"))
    if length.isdecimal() and float(length) > conf.MAX_BODY_BYTES:
        raise BodyTooLarge


class Limited(parsers.BaseParser):
    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Context = None) -> Any:
        if parser_context and "request" in parser_context:
            check_length(parser_context["request"])
        try:
            return self.read(stream, media_type, parser_context)
        except (ValueError, LookupError) as error:
            raise ParseError(_("The body cannot be read: {cause}").format(cause=error)) from None

    def read(self, stream: IO[Any], media_type: str | None, context: Context) -> Any:
        return super().parse(stream, media_type, context)


class JSONParser(Limited, parsers.JSONParser):
    def read(self, stream: IO[Any], media_type: str | None, context: Context) -> Any:
        try:
            data = json.loads(stream.read(), parse_float=finite, parse_constant=finite)
            # What only just parses would overflow the stack later, in a validator or an error message.
            if not any(islice(levels(data), MAX_DEPTH, None)):
                return data
        except RecursionError:
            pass
        raise ParseError(
            _("The body is nested deeper than the limit of {limit} levels.").format(limit=MAX_DEPTH)
        )


class FormParser(Limited, parsers.FormParser):
    pass


class MultiPartParser(Limited, parsers.MultiPartParser):
    pass
