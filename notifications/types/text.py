"""Prepares values for a reader: safe to store and to link, in their language and zone, and in the right direction."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.utils import dateformat, formats, timezone, translation
from django.utils.dateparse import parse_date, parse_datetime, parse_duration, parse_time
from django.utils.functional import Promise
from django.utils.text import format_lazy
from django.utils.timesince import timesince
from django.utils.translation import get_language_bidi

from notifications import conf

# Text and URLs that come from outside

# NUL and lone surrogates, which cannot be stored in a PostgreSQL text column.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Browsers read a backslash as a slash and skip control characters, so either can hide a host or a scheme.
REST = r"[^\\\x00-\x1f\x7f]*"
WEB = re.compile(rf"(https?://[^/\\\s]|/(?!/)){REST}", re.IGNORECASE)
APP = re.compile(rf"(?!(javascript|vbscript|data|file|blob|about):)[a-z][a-z0-9+.-]*:{REST}", re.IGNORECASE)


def storable(text: str) -> str:
    """Replace what cannot be stored, in text that cannot be refused, such as a name."""
    return UNSTORABLE.sub("\ufffd", text)


def safe_url(url: object, pattern: re.Pattern[str] = WEB) -> str | None:
    """Check that a URL may be a link: a web address or a path or, with APP, an app's own. Returns None if not."""
    text = str(url or "")
    return text if text and len(text) <= conf.MAX_URL_LENGTH and pattern.fullmatch(text) else None


# Isolating a name, so that its direction cannot reorder the words around it

RIGHT_TO_LEFT = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
CONTROLS = "\u202a-\u202e\u2066-\u2069"
REORDERS = re.compile(f"[{RIGHT_TO_LEFT}{CONTROLS}]")
# Unicode's "first strong isolate" and "pop directional isolate". A line break also ends an isolate.
OPEN, CLOSE = "\u2068", "\u2069"
ISOLATES = re.compile("[\u2066-\u2069]")
LINE = re.compile("[^\n\r\x1c-\x1e\x85\u2029]+")


def isolate(text: str) -> str:
    """Make a name safe to put into a sentence. Plain left-to-right text stays as it is."""
    return enclosed(text) if REORDERS.search(text) else text


def enclosed(text: str) -> str:
    # The text's own isolate marks are removed, since one of them could close ours.
    return LINE.sub(lambda line: OPEN + line[0] + CLOSE, ISOLATES.sub("", text))


def isolate_in(sentence: str, names: Iterable[str]) -> str:
    """Isolate the names in a sentence that a type's own code has put together."""
    if not REORDERS.search(sentence):
        return sentence
    risky = {name for name in names if name != sentence and REORDERS.search(name)}
    choices = [
        # A mark inside a word would break the joins of Arabic letters.
        re.escape(name) if re.search(f"[{CONTROLS}]", name) else rf"(?<!\w){re.escape(name)}(?!\w)"
        for name in sorted(risky, key=len, reverse=True)
    ]
    if not choices:
        return sentence
    name_or_isolate = f"({'|'.join(choices)})|{OPEN}[^{CLOSE}]*{CLOSE}"
    return re.sub(name_or_isolate, lambda found: enclosed(found[1]) if found[1] else found[0], sentence)


# Filling in a format string

# strftime names days and months in the server's language, so these go through Django's own formats.
NAMED_PARTS = {"%A": "l", "%a": "D", "%B": "F", "%b": "M"}


def fill(template: Any, values: Mapping[str, Any]) -> str:
    """Do as `template.format(**values)`, for the reader. The template may be lazy, also from `ngettext_lazy`."""
    wording = str(template)
    if not wording:
        # An ngettext_lazy string is empty until format() picks its plural. That method has its own `self`.
        always = get_language_bidi()
        return template.format(**{name: wrapped(values[name], always) for name in values if name != "self"})
    # A value that is the whole text has nothing to reorder, and gives the text its direction.
    if wording[0] + wording[-1] == "{}" and isinstance(whole := values.get(wording[1:-1]), str):
        return whole
    return wording.format_map(Value(values, always=bool(REORDERS.search(wording))))


class Value:
    """Stands for a value in a format string, which may also ask for its items and attributes.

    With `always`, even left-to-right text is isolated, as a sentence in a right-to-left language needs.
    """

    __slots__ = ("_always", "_value")

    def __init__(self, value: Any, always: bool) -> None:
        self._value, self._always = value, always

    def __format__(self, spec: str) -> str:
        text = shown(self._value, spec)
        return enclosed(text) if self._always and isinstance(self._value, str) else isolate(text)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return isolate(repr(self._value))

    def __getitem__(self, key: Any) -> Any:
        return wrapped(self._value[key], self._always)

    def __getattr__(self, name: str) -> Any:
        return wrapped(getattr(self._value, name), self._always)


def wrapped(value: Any, always: bool) -> Any:
    # Numbers stay bare, since ngettext_lazy picks its plural by one.
    if isinstance(value, int | float) or (isinstance(value, str) and value.isascii() and not always):
        return value
    return Value(value, always)


def shown(value: Any, spec: str) -> str:
    """Format a value for a sentence, in the active language and zone."""
    if isinstance(value, datetime) and timezone.is_aware(value):
        value = timezone.localtime(value)
    if isinstance(value, date | time):
        if "%" not in spec:
            return format(formats.localize(value, use_l10n=True), spec)
        return value.strftime(re.sub("%.", lambda code: named_part(value, code[0]), spec))
    if isinstance(value, timedelta):
        start = datetime(2001, 1, 1)  # noqa: DTZ001
        in_words = timedelta(minutes=1) <= value < timedelta(days=365_000)
        return format(timesince(start, start + value) if in_words else str(value), spec)
    if isinstance(value, Decimal):
        marks = {".": "DECIMAL_SEPARATOR", ",": "THOUSAND_SEPARATOR"}
        return re.sub("[.,]", lambda mark: formats.get_format(marks[mark[0]]), format(value, spec or "f"))
    return format(value, spec)


def named_part(value: date | time, code: str) -> str:
    if code in NAMED_PARTS and isinstance(value, date):
        return dateformat.format(value, NAMED_PARTS[code])
    return code


# Keeping a payload's dates, decimals and translations, which JSON turns into strings

# For the path of each such value, what `restore` needs to bring it back.
PayloadTypes = dict[str, list[Any]]

# datetime comes before date, which it subclasses.
TYPES = {datetime: "datetime", date: "date", time: "time", timedelta: "duration", Decimal: "decimal"}
PARSERS: dict[str, Any] = {
    "datetime": parse_datetime,
    "date": parse_date,
    "time": parse_time,
    "duration": parse_duration,
    "decimal": Decimal,
}


def lazy_call(value: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Get the function and arguments of a lazy string, which Django exposes only for pickling."""
    return value.__reduce__()[1][:3]


def form_of(template: Any, number: int = 2) -> str:
    """Give a format string in the active language. An `ngettext_lazy` one is empty until it is given a number."""
    if (text := str(template)) or not template:
        return text
    function, _class, _name_of_number, keywords = template.__reduce__()[1]
    return function(**keywords, number=number)


LAZY_FUNCTIONS: dict[str, Any] = {
    "gettext": translation.gettext,
    "pgettext": translation.pgettext,
    "ngettext": translation.ngettext,
    "npgettext": translation.npgettext,
    "format": lazy_call(format_lazy(""))[0],
}


def leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value of a payload, with its path."""
    if isinstance(data, Mapping | list | tuple):
        for key, part in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield from leaves(part, f"{path}/{key}")
    else:
        yield path, data


def types_in(payload: Mapping[str, Any] | None) -> PayloadTypes:
    return {path: found for path, leaf in leaves(payload) if (found := describe(leaf))}


def typed(data: Any, types: PayloadTypes, path: str = "") -> Any:
    """Copy a decoded payload, with its dates, decimals and translations restored."""
    if not types:
        return data
    if isinstance(data, dict):
        return {key: typed(part, types, f"{path}/{key}") for key, part in data.items()}
    if isinstance(data, list):
        return [typed(part, types, f"{path}/{index}") for index, part in enumerate(data)]
    return restore(data, types[path]) if path in types and isinstance(data, str) else data


def moved_types(before: Mapping[str, Any], types: PayloadTypes, after: Mapping[str, Any]) -> PayloadTypes:
    """Find the types of an upgraded payload, in which a value may have a new path."""
    by_text = {leaf: types[path] for path, leaf in leaves(before) if path in types}
    return {path: by_text[leaf] for path, leaf in leaves(after) if leaf in by_text} | types_in(after)


def describe(value: object) -> list[Any] | None:
    """Note what `restore` needs beside the value's JSON. None for a value that JSON keeps as it is."""
    if value is None or isinstance(value, str | int | float):
        return None
    if isinstance(value, Promise):
        return recipe if isinstance(recipe := recipe_of(value), list) else None
    return next(([name] for known, name in TYPES.items() if isinstance(value, known)), None)


def recipe_of(value: object) -> Any:
    """Write a lazy translation as [function, arguments, keywords], and anything else as it reads now."""
    if isinstance(value, Promise):
        function, args, keywords = lazy_call(value)
        for name, known in LAZY_FUNCTIONS.items():
            if function is known:
                return [name, [*map(recipe_of, args)], {key: recipe_of(one) for key, one in keywords.items()}]
    return value if isinstance(value, int | float) else str(value)


def translation_of(recipe: Any) -> Any:
    if not isinstance(recipe, list):
        return recipe
    name, args, keywords = recipe
    keywords = {key: translation_of(one) for key, one in keywords.items()}
    return LAZY_FUNCTIONS[name](*map(translation_of, args), **keywords)


def restore(text: str, description: list[Any]) -> Any:
    """Turn a stored string back into its value. Falls back on the string, which a type's own code may have changed."""
    try:
        if description[0] in LAZY_FUNCTIONS:
            return translation_of(description)
        value = PARSERS[description[0]](text)
        if isinstance(value, datetime) and timezone.is_aware(value):
            value = timezone.localtime(value)
    except (ArithmeticError, ValueError):
        return text
    return text if value is None else value
