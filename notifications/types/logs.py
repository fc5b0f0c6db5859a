"""Keeps addresses, tokens and payloads out of the log, and out of the errors that are stored for staff."""

import json
import logging
import re
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

from notifications.types.text import leaves, storable

URL = re.compile(r"(\w{1,20}://)(?:[^/\s]*@)?([^/?\s]*)(\S*)")
EMAIL_ADDRESS = re.compile(r"""[^\s<@"(,;:]{1,100}@[\w.-]*\w""")
PHONE_OR_TOKEN = re.compile(r"\+\d{7,15}\b|(?=[\w-]*\d)[\w-]{20,}")
MAX_READ = 2_000  # characters of an error's text
SHORTEST_VALUE = 4
SHORT_WORD = 7  # A value up to this length may be part of a longer word by chance.
SHORTEST_QUOTE = 16  # An error may quote only the start of a long value.


class Private:
    """Values that an error may quote. They are indexed, since one large payload may meet many errors."""

    def __init__(self, values: Iterable[object]) -> None:
        self.by_start = defaultdict[str, set[str]](set)
        for value in {str(one).strip()[:MAX_READ] for one in values if not isinstance(one, bool | None)}:
            for spelled in spellings(storable(value)) if len(value) >= SHORTEST_VALUE else ():
                self.by_start[spelled[:SHORTEST_VALUE]].add(spelled)

    def places_in(self, text: str) -> Iterator[int]:
        for start in range(len(text)):
            for value in self.by_start.get(text[start : start + SHORTEST_VALUE], ()):
                pairs = enumerate(zip(text[start:], value, strict=False), start)
                end = next(
                    (at for at, (one, other) in pairs if one != other), min(len(text), start + len(value))
                )
                is_word = not any(char.isalnum() for char in text[start - 1 : start] + text[end : end + 1])
                if end - start >= SHORTEST_QUOTE or (
                    end - start == len(value) and (is_word or len(value) > SHORT_WORD)
                ):
                    yield from range(start, end)


def spellings(value: str) -> set[str]:
    """Spell a value as an error may: plainly, on one line, as JSON or Python does and, for a URL, as its path."""
    quoted = (repr(value), repr(value.encode())[1:], json.dumps(value), json.dumps(value, ensure_ascii=False))
    path = [url[3]] if (url := URL.match(value)) else []
    return {value, " ".join(value.split()), *(one[1:-1] for one in quoted), *path}


def in_payload(payload: Any) -> Private:
    """Collect the strings and numbers of a payload, as it is stored or decoded."""
    return (
        in_stored(payload) if isinstance(payload, str) else Private(leaf for _path, leaf in leaves(payload))
    )


@lru_cache(maxsize=16)
def in_stored(payload: str) -> Private:
    with suppress(ValueError, RecursionError):
        return in_payload([json.loads(payload)])
    return Private([payload])


def without_values(text: str, private: Iterable[Private]) -> str:
    text = storable(text[:MAX_READ])
    hidden = {index for values in private for index in values.places_in(text)}
    runs = groupby(enumerate(text), lambda pair: pair[0] in hidden)
    return "".join("…" if is_hidden else "".join(char for _, char in run) for is_hidden, run in runs)


def without_addresses_or_tokens(text: str) -> str:
    return PHONE_OR_TOKEN.sub("…", EMAIL_ADDRESS.sub("…", URL.sub(r"\1\2", text)))


def note_private(error: BaseException, *private: Private) -> None:
    """Tell an error what it may be quoting, so that this is taken out wherever the error is logged or stored."""
    vars(error)["_belfry_private"] = {*private_in(error), *private}


def private_in(error: BaseException) -> set[Private]:
    return vars(error).get("_belfry_private", set())


@contextmanager
def handling(*payloads: Any) -> Iterator[None]:
    """Run the host's code on payloads."""
    try:
        yield
    except Exception as error:
        note_private(error, *map(in_payload, payloads))
        raise


def redact_text(text: object, private: Iterable[Private] = ()) -> str:
    """Make text fit for the log: one short line, with nothing private in it."""
    return without_addresses_or_tokens(" ".join(without_values(str(text), private).split()))[:300]


def describe(error: BaseException) -> str:
    """Give an exception's class and text, fit for the log."""
    return redact_text(traceback.format_exception_only(error)[0], private_in(error))


def redacted(error: BaseException, of_outer: Sequence[Private] = (), depth: int = 10) -> BaseException:
    """Give the error itself or, if it or a cause says something private, a stand-in with the same name and stack."""
    private = [*of_outer, *private_in(error)]
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    safe_cause = redacted(cause, private, depth - 1) if cause and depth else None
    said = "".join(traceback.format_exception_only(error)).partition(": ")[2].strip()
    safe = without_addresses_or_tokens(without_values(said, private))
    if safe == said and safe_cause is cause and not isinstance(error, BaseExceptionGroup):
        return error
    stand_in = type(type(error).__name__, (Exception,), {"__module__": type(error).__module__})(safe)
    stand_in.__cause__ = safe_cause
    return stand_in.with_traceback(error.__traceback__)


def redact_record(record: logging.LogRecord) -> bool:
    """A filter for the app's logger. Error trackers read the exception itself, so that is what is replaced."""
    if record.exc_info and (error := record.exc_info[1]):
        safe = redacted(error)
        record.exc_info = (type(safe), safe, safe.__traceback__)
    if isinstance(record.args, tuple):
        record.args = tuple(redacted(one) if isinstance(one, BaseException) else one for one in record.args)
    return True
