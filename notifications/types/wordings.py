"""Chooses the wordings that take the place of a type's texts: a tenant's before the site's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from django.conf import settings
from django.utils import translation
from django.utils.translation import gettext as _

from notifications.types import placeholders
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput, invalid

FIELDS = ("text", "body", "thread_title")


class Place(NamedTuple):
    """What one wording is for."""

    tenant: str  # empty for the whole site
    type: str
    language: str
    field: str


class Wordings:
    """All that are in force at one moment."""

    def __init__(self, texts: Mapping[Place, str | None]) -> None:
        self.texts = {place: text for place, text in texts.items() if text is not None}
        self.types = {place.type for place in self.texts}
        self.by_field: Callable[..., dict[str, list[str]]] = lru_cache(maxsize=1024)(self.find)

    def for_reader(self, declared: type[BaseType], tenant: str | None) -> Mapping[str, list[str]]:
        """List each field's wordings for the active language, the one that wins first."""
        if declared.name not in self.types:
            return {}
        return self.by_field(declared, tenant or "", translation.get_language() or settings.LANGUAGE_CODE)

    def find(self, declared: type[BaseType], tenant: str, language: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for place, text in self.usable(declared, tenant, language):
            found[place.field].append(text)
        return dict(found)

    def usable(self, declared: type[BaseType], tenant: str, language: str) -> Iterator[tuple[Place, str]]:
        """Yield the wordings that apply, the strongest first. "pt" also serves "pt-br", as in gettext."""
        languages = dict.fromkeys((language.lower(), language.lower().partition("-")[0]))
        for scope, code, field in product(dict.fromkeys((tenant, "")), languages, FIELDS):
            place = Place(scope, declared.name, code, field)
            if (text := self.texts.get(place)) and not fault_of(declared, field, text):
                yield place, text


def fields_of(declared: type[BaseType]) -> list[str]:
    """Name the texts that can be reworded. A new `thread_title` cannot: it would change how mail is merged."""
    return [field for field in FIELDS if field == "body" or field in declared.format_strings()]


def check_field(declared: type[BaseType], field: str) -> None:
    if field not in (offered := fields_of(declared)):
        message = _("“{type}” has no “{name}” to reword. It has: {offered}.")
        raise invalid("field", message, type=declared.name, name=field, offered=", ".join(offered))


def fault_of(declared: type[BaseType], field: str, text: str) -> str | None:
    """Say why the code no longer takes a stored wording, if it does not."""
    try:
        check_field(declared, field)
        placeholders.cleaned(declared, text)
    except InvalidInput as error:
        return error.message
    return None
