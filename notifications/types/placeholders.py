"""Checks a wording against its type. It may use only placeholders that the code uses, so it can reach nothing else."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from string import Formatter
from typing import NamedTuple

from django.conf import settings
from django.utils import translation
from django.utils.translation import gettext as _

from notifications import conf
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput, invalid
from notifications.types.text import UNSTORABLE, form_of

# It allows no width, as in %999999999Y, which would take a gigabyte.
DATE_FORMAT = re.compile(r"[^%{}]*(%[-_]?[A-Za-z%][^%{}]*)+")
TEMPLATE_VARIABLE = re.compile(r"\{\{ *[^\W\d][\w.|]* *\}\}")


class Placeholder(NamedTuple):
    name: str  # with any index or attribute, as in "order[id]"
    spec: str = ""
    conversion: str | None = None

    def __str__(self) -> str:
        conversion, spec = f"!{self.conversion}" if self.conversion else "", self.spec and f":{self.spec}"
        return f"{{{self.name}{conversion}{spec}}}"


def parts_of(text: str) -> Iterator[tuple[str, Placeholder | None]]:
    """Yield each run of plain text, with the placeholder that follows it."""
    for literal, name, spec, conversion in Formatter().parse(text):
        yield literal, None if name is None else Placeholder(name, spec or "", conversion)


def used_in(text: str) -> list[Placeholder]:
    return [placeholder for _literal, placeholder in parts_of(text) if placeholder]


def allowed(declared: type[BaseType]) -> list[Placeholder]:
    found = [Placeholder("actor"), Placeholder("subject")]
    # Also the site's language, for a project whose source strings are only keys.
    for language, number in product((None, settings.LANGUAGE_CODE), (1, 2)):
        for field, template in declared.format_strings().items():
            own = "others" if field == "bundle_text" else "user" if field.endswith("done") else None
            with translation.override(language), suppress(ValueError):  # A translation may be malformed.
                found += [one for one in used_in(form_of(template, number)) if one.name != own]
    return list(dict.fromkeys(found))


def cleaned(declared: type[BaseType], text: object) -> str:
    """Give a wording its one spelling, or raise `InvalidInput`."""
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("text", "text must be a string that is not blank, or None for the code's own.")
    if len(text) > conf.MAX_WORDING_LENGTH:
        message = _("{field} is longer than the limit of {limit} characters.")
        raise invalid("text", message, limit=conf.MAX_WORDING_LENGTH)
    if UNSTORABLE.search(text):
        raise invalid("text", _("{field} holds a NUL or a lone surrogate."))
    known, text = allowed(declared), "\n".join(text.strip().splitlines())
    try:
        parts = list(parts_of(text))
    except ValueError:
        message = _("A brace is not closed, or not opened. Write a brace of your own twice.")
        raise refusal(message, known) from None
    if found := TEMPLATE_VARIABLE.search(text):  # Readers would see the name, in braces.
        raise refusal(_("Write {wrong} with single braces.").format(wrong=found[0]), known)
    if len(used_in(text)) > conf.MAX_PLACEHOLDERS:
        raise invalid("text", _("A text can have at most {limit} placeholders."), limit=conf.MAX_PLACEHOLDERS)
    spelled = []
    for literal, typed in parts:
        if typed and not matching(typed, known):
            raise refusal(_("{wrong} is no placeholder of this type.").format(wrong=typed), known)
        spelled += [re.sub("[{}]", r"\g<0>\g<0>", literal), str(matching(typed, known)) if typed else ""]
    return "".join(spelled)


def matching(typed: Placeholder, known: list[Placeholder]) -> Placeholder | None:
    """Find what a typed placeholder stands for. Its format must be the code's, none, or for a date another date's."""
    name = typed.name.strip()
    exact = [one for one in known if one.name == name]
    alike = exact or [one for one in known if one.name.casefold() == name.casefold()]
    if len({one.name for one in alike}) != 1:
        return None
    found = typed._replace(name=alike[0].name)
    is_date = DATE_FORMAT.fullmatch(found.spec) and any(DATE_FORMAT.fullmatch(one.spec) for one in alike)
    return found if found in alike or (not found.conversion and (is_date or not found.spec)) else None


def refusal(problem: str, known: list[Placeholder]) -> InvalidInput:
    hint = _("You can use: {placeholders}").format(placeholders=", ".join(map(str, known)))
    return InvalidInput("text", f"{problem} {hint}")
