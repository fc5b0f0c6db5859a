"""JSON answers, and the ETags that let a client skip them."""

from hashlib import blake2b
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpResponse, HttpResponseNotModified
from django.utils.translation import get_language
from rest_framework.request import Request

encode = DjangoJSONEncoder(separators=(",", ":")).encode


def json_response(data: Any, status: int = 200) -> HttpResponse:
    # Not DRF's Response: under ASGI, its late rendering costs one more trip to a thread.
    return HttpResponse(encode(data), content_type="application/json", status=status)


def etag(request: Request, state: object) -> str:
    """Names what this user gets from this URL, in this language, while `state` holds."""
    meta = request.META
    parts = (str(request.user.pk), state, get_language(), request.path, meta.get("QUERY_STRING"))
    return f'"{blake2b(ascii(parts).encode(), digest_size=12).hexdigest()}"'


def not_modified(request: Request, tag: str) -> HttpResponse | None:
    # A proxy that compresses marks the tag as weak, and a cache may offer several.
    if tag in request.META.get("HTTP_IF_NONE_MATCH", ""):
        return HttpResponseNotModified(headers={"ETag": tag})
    return None


def tagged(request: Request, data: Any, version: int | None = None) -> HttpResponse:
    """The answer to a GET. What the inbox's version doesn't cover is tagged by its content."""
    response = json_response(data)
    response["ETag"] = tag = etag(request, response.content if version is None else version)
    return not_modified(request, tag) or response
