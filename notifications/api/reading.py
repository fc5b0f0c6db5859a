"""Gathers a request's input, whether it came as JSON, a form or a query, and checks it."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext as _
from rest_framework.exceptions import ParseError
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request

from notifications.api.inputs import Input


def read(shape: type[Input], request: Request) -> dict[str, Any]:
    """A write takes each field from its body or, failing that, from the query."""
    checker, query = instance(shape), respelled(request.query_params)
    body: Any = {} if request.method in SAFE_METHODS else request.data
    if not isinstance(body, Mapping):
        raise ParseError(_("The body must be a JSON object."))
    if not body:
        return checker.run_validation(query)
    merged = respelled(body) if isinstance(body, MultiValueDict) else dict(body)
    for name in query.keys() & checker.fields.keys() - merged.keys():
        merged[name] = query[name]
    return checker.run_validation(merged)


@cache
def instance(shape: type[Input]) -> Input:
    """Building a serializer costs more than a small query, and `run_validation` keeps no state in it."""
    return shape()


def respelled(form: MultiValueDict[str, Any]) -> MultiValueDict[str, Any]:
    """Clients write `ids[]`, `keys[auth]` and `list[0][type]`. DRF reads `ids`, `keys.auth` and `list[0]type`."""
    result: MultiValueDict[str, Any] = MultiValueDict()
    for key, values in form.lists():
        # Cut short, since DRF gives an index of any length to int().
        name = re.sub(r"\[([a-z]\w*)\]", r".\1", key[:100].removesuffix("[]")).replace("].", "]")
        result.setlistdefault(name).extend(values)
    return result
