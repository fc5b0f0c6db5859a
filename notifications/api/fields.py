"""Reads input as people send it: JSON, a form or a query. No field here reads the host's DRF settings."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

from django.utils.datastructures import MultiValueDict
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext as _
from rest_framework import serializers
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.fields import empty
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.utils import html

from notifications import conf
from notifications.types import ids
from notifications.types.errors import InvalidInput

# Django's forms and DRF's clients add the first two by themselves, and every route takes the third.
ALWAYS_ALLOWED = ("csrfmiddlewaretoken", "format", "tenant")

Source = Mapping[str, Any]


class Input(serializers.Serializer[Any]):
    # It checks the form of a value, and `Inbox` checks its meaning. A docstring here would show in OpenAPI.
    pass


class Strict(Input):
    """Refuses unknown fields. For input in which a misspelt field would silently mean something else."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            self.refuse_unknown(data)
        return super().to_internal_value(data)

    def refuse_unknown(self, source: Source, allowed: Collection[str] = ()) -> None:
        for key in source:
            name = key.partition(".")[0]
            if name not in self.fields and name not in allowed:
                known = ", ".join(self.fields)
                message = (
                    _("Unknown field. The fields are: {known}.")
                    if known
                    else _("This route takes no fields.")
                )
                raise ValidationError({key[:50] or '""': message.format(known=known)})


def sources_of(request: Request) -> list[Source]:
    """List where a request has input: its body if it is a write, and then its query."""
    body = {} if request.method in SAFE_METHODS else request.data
    if not isinstance(body, Mapping):
        raise ParseError(_("The body must be a JSON object."))
    given = filter(None, (body, request.query_params))
    return [respelled(source) if isinstance(source, MultiValueDict) else source for source in given]


def respelled(form: MultiValueDict[str, Any]) -> MultiValueDict[str, Any]:
    """Rename `ids[]`, `ids[0]`, `keys[auth]` and `list[0][type]` to DRF's `ids`, `keys.auth` and `list[0]type`."""
    result: MultiValueDict[str, Any] = MultiValueDict()
    for key, values in form.lists():
        # Cut short, since DRF gives an index of any length to int().
        name = re.sub(r"\[\d*\]$", "", key[:100])
        name = re.sub(r"\[([a-z]\w*)\]", r".\1", name).replace("].", "]")
        result.setlistdefault(name).extend(values)
    return result


def read(shape: type[Input], sources: list[Source]) -> dict[str, Any]:
    """Gather and check a route's input. Lists from several sources are joined. Otherwise the first source wins."""
    checker = instance(shape)
    given: dict[str, Any] = {}
    for source in sources:
        if isinstance(checker, Strict):
            checker.refuse_unknown(source, ALWAYS_ALLOWED)
        for name, field in checker.fields.items():
            # A flag may come twice, as a form's hidden field and its checkbox. The last one counts.
            if not isinstance(field, Batch | Flag) and is_repeated(name, source):
                raise ValidationError({name: _("This field takes one value, and was given several.")})
            if (value := field.get_value(source)) is empty:
                continue
            if isinstance(value, list) and isinstance(given.get(name), list):
                given[name] = given[name] + value
            else:
                given.setdefault(name, value)
    return checker.run_validation(given)


def is_repeated(name: str, source: Source) -> bool:
    return isinstance(source, MultiValueDict) and len(set(source.getlist(name))) > 1


@cache
def instance(shape: type[Input]) -> Input:
    """Build each serializer once. That costs more than a small query, and `run_validation` keeps no state."""
    return shape()


class Raw(serializers.Field[Any, Any, Any, Any]):
    """An optional value that a lower layer checks in full. `hint` is its type, for OpenAPI."""

    def __init__(self, hint: Any, help_text: str | None = None) -> None:
        super().__init__(required=False, allow_null=True, help_text=help_text)
        self.hint = hint

    def get_value(self, dictionary: Any) -> Any:
        parts = (
            html.is_html_input(dictionary) and html.parse_html_dict(dictionary, str(self.field_name)).dict()
        )
        return parts or super().get_value(dictionary)

    def to_internal_value(self, data: Any) -> Any:
        return data


class Flag(serializers.BooleanField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.default_empty_html = empty  # DRF would take a flag that a form leaves out for false.

    def to_internal_value(self, data: Any) -> bool:
        return super().to_internal_value(data.strip() if isinstance(data, str) else data)


class Text(serializers.CharField):
    """An optional text that limits a write. DRF would take a form's blank one as left out, and so widen the write."""

    def __init__(self, *, required: bool = False, **options: Any) -> None:
        super().__init__(required=required, **options)

    def get_value(self, dictionary: Any) -> Any:
        return dictionary.get(self.field_name, empty)


class Name(Text):
    """A name in any letter case. One that is not `among` the known ones is left for `Inbox` to judge."""

    def __init__(
        self, among: Callable[[], Collection[str]], *, required: bool = True, **options: Any
    ) -> None:
        super().__init__(required=required, max_length=conf.MAX_KEY_LENGTH, **options)
        self.among = among

    def to_internal_value(self, data: Any) -> str:
        name, known = super().to_internal_value(data), self.among()
        if name in known:
            return name
        return next((other for other in known if other.casefold() == name.casefold()), name)


class Id(serializers.UUIDField):
    def to_internal_value(self, data: Any) -> UUID:
        try:
            return ids.parse(data)
        except InvalidInput as error:
            raise ValidationError(error.message) from None


class Batch(serializers.ListField):
    """A list whose length is checked before its items. In a form or a query, commas may part them."""

    max_length: int

    def get_value(self, dictionary: Any) -> Any:
        values = super().get_value(dictionary)
        if html.is_html_input(dictionary) and values is not empty and all(isinstance(v, str) for v in values):
            return [part for value in values for part in value.split(",") if part.strip()]
        return values

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and len(data) > self.max_length:
            raise ValidationError(_("This list takes at most {limit} items.").format(limit=self.max_length))
        return super().to_internal_value(data)


class Moment(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        moment, text = None, value.strip().upper() if isinstance(value, str) else ""
        with suppress(ValueError):
            # In a form or a query, an offset's unquoted + arrives as a space.
            moment = parse_datetime(re.sub(r"(:[\d.]{2,12}) (?=\d)", r"\1+", text))
        if moment is None:
            raise ValidationError(_("Write the time in ISO 8601, as in 2027-01-31T09:00:00Z."))
        if moment.tzinfo is None:
            raise ValidationError(
                _("A time with no time zone is ambiguous. End it with Z or an offset such as +01:00.")
            )
        return moment
