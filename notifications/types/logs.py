"""Keeps addresses, tokens and payloads out of the log, and out of the errors that are stored for staff."""

import json
import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby, takewhile
from operator import eq
from typing import Any

from notifications.types.text import leaves, storable

URL = re.compile(r"(\w{1,20}://)(?:[^/\s]*@)?([^/?\s]*)\S*")
EMAIL_ADDRESS = re.compile(r"""[^\s<@"(,;:]{1,100}@[\w.-]*\w""")
PHONE_OR_TOKEN = re.compile(r"\+\d{7,15}\b|(?=[\w-]*\d)[\w-]{20,}")
MAX_READ = 2_000  # of an error's text
SHORTEST_VALUE, RECOGNIZED_BY = 4, 16  # characters. An error may quote only the start of a long value


def without_secrets(text: str) -> str:
    """Cut URLs down to their host, and take out what looks like an address or a token."""
    return PHONE_OR_TOKEN.sub("…", EMAIL_ADDRESS.sub("…", URL.sub(r"\1\2", text)))


def without_values(text: str, values: Iterable[str]) -> str:
    """Take known values out of a text, also where it quotes them as JSON or as Python does."""
    starts = {start for value in values if len(start := value.strip()[:MAX_READ]) >= SHORTEST_VALUE}
    spellings = {one for start in starts for one in (start, repr(start)[1:-1], json.dumps(start)[1:-1])}
    hidden = {index for one in spellings if one[:RECOGNIZED_BY] in text for index in places_of(one, text)}
    runs = groupby(enumerate(text), lambda pair: pair[0] in hidden)
    return "".join("…" if is_hidden else "".join(char for _, char in run) for is_hidden, run in runs)


def places_of(value: str, text: str) -> Iterator[int]:
    start = re.escape(value[:RECOGNIZED_BY])
    # A short value counts only as a whole word.
    for found in re.finditer(start if len(value) >= RECOGNIZED_BY else rf"(?<!\w){start}(?!\w)", text):
        pairs = zip(text[found.start() :], value, strict=False)
        yield from range(found.start(), found.start() + len(list(takewhile(lambda pair: eq(*pair), pairs))))


def values_in(payloads: Iterable[Any]) -> set[str]:
    """Collect the strings and numbers of payloads, each as it is stored or decoded."""
    found = set[str]()
    for payload in payloads:
        with suppress(ValueError, RecursionError):
            data = json.loads(payload) if isinstance(payload, str) else payload
            found.update(str(leaf) for _path, leaf in leaves(data) if not isinstance(leaf, bool | None))
    return found


def note_private(error: BaseException, values: Iterable[str]) -> None:
    """Tell an error what it may be quoting, so that this is taken out wherever the error is logged or stored."""
    vars(error).setdefault("_belfry_private", set()).update(values)


@contextmanager
def handling(*payloads: Any) -> Iterator[None]:
    """Run the host's code on payloads."""
    try:
        yield
    except Exception as error:
        note_private(error, values_in(payloads))
        raise


def private_in(error: BaseException) -> set[str]:
    return vars(error).get("_belfry_private", set())


def redact_text(text: object, private: Iterable[str] = ()) -> str:
    """Make text fit for the log: one short line, with nothing private in it."""
    hidden = without_values(storable(str(text)[:MAX_READ]), private)
    return without_secrets(" ".join(hidden.split()))[:300]


def describe(error: BaseException) -> str:
    """Give an exception's class and text, fit for the log."""
    return redact_text(traceback.format_exception_only(error)[0], private_in(error))


def redacted(error: BaseException, private: Iterable[str] = (), depth: int = 10) -> BaseException:
    """Give the error itself or, if it or a cause says something private, a stand-in with the same name and stack."""
    private = {*private, *private_in(error)}
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    safe_cause = redacted(cause, private, depth - 1) if cause and depth else None
    said = "".join(traceback.format_exception_only(error)).partition(": ")[2].strip()
    safe = without_secrets(without_values(storable(said[:MAX_READ]), private))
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
