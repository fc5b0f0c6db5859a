"""Finds the lines with which a mail client introduces the mail that it quotes.

quotequail knows their wording in several languages. A user may type the same words, and clients speak many more
languages, so a heading is also checked against the mail that was sent.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

import quotequail

from notifications import conf
from notifications.inbound.lines import Line
from notifications.inbound.original import Original, words_of

MAX_LINE_LENGTH = 300  # of a heading. The library's patterns are slow on long lines.
MAX_WRAPPED_LINES = 3
MIN_WRAPPED_LENGTH = 30
MIN_HEADERS, MAX_HEADER_LINES = 3, 12
SAMPLED_LINES = 20

HEADER = re.compile(r"\*?[^\W\d][\w -]{0,24}[:：](?!//)\*?(.*)")
RULE = re.compile(r"_{20,}|-{20,}|-{5} ?[^-]{2,40}-{5}")
ADDRESS = re.compile(r"<\s?[^\s<>@]+@[^\s<>]+")
TIME = re.compile(r"\b\d{1,2}[:.h]\d\d|\d:\d\d|\b20\d\d\b")


class Heading(NamedTuple):
    start: int
    stop: int
    is_certain: bool


def find(lines: Sequence[Line], original: Original) -> Heading | None:
    """Find the first heading that is certainly of our mail. Failing that, the last one loses the least."""
    last = None
    for heading in candidates(lines, original):
        if heading.is_certain:
            return heading
        last = heading
    return last


def candidates(lines: Sequence[Line], original: Original) -> Iterator[Heading]:
    # With more than this above the quote, the reply is too long anyway.
    offsets = takewhile(
        lambda offset: offset < 2 * conf.MAX_REPLY_LENGTH, accumulate(len(one.text) for one in lines)
    )
    for index, _offset in enumerate(offsets):
        if heading := attribution(lines, index, original) or header_block(lines, index, original):
            yield heading


def attribution(lines: Sequence[Line], last: int, original: Original) -> Heading | None:
    """Recognise "On Monday at 10:00, Belfry wrote:", given the last of the lines that it is wrapped over."""
    if not text_of(lines[last]).endswith((":", "：")):
        return None
    following = [line for line in lines[last + 1 : last + SAMPLED_LINES] if line.content]
    quote = list(takewhile(lambda line: line.quoted, following))
    start, text = unwrapped(lines, last)
    is_dated, has_address = bool(TIME.search(text)), bool(ADDRESS.search(text))
    is_known = is_known_wording(text)
    if (
        not quote
    ):  # Some clients leave the quote unmarked. Only our address then tells it from the user's own words.
        is_ours = is_dated and original.has_sender_address(text) and (is_known or has_address)
        return Heading(start, last + 1, is_certain=True) if is_ours else None
    is_ours = original.names_sender(text) or any(
        original.holds(words_of(line.text)) or original.has_sender_address(line.text) for line in quote
    )
    if (is_dated and (is_known or has_address or is_ours)) or (is_ours and (is_known or has_address)):
        return Heading(start, last + 1, is_certain=is_ours)
    return None


def unwrapped(lines: Sequence[Line], last: int) -> tuple[int, str]:
    """Join a line with those before it, as far back as the date with which an attribution starts."""
    start, text = last, text_of(lines[last])
    while not TIME.search(text):
        start -= 1
        if start < 0 or last - start == MAX_WRAPPED_LINES or len(text_of(lines[start])) < MIN_WRAPPED_LENGTH:
            return last, text_of(lines[last])
        text = f"{text_of(lines[start])} {text}"
    return start, text


def header_block(lines: Sequence[Line], first: int, original: Original) -> Heading | None:
    """Recognise Outlook's "From: … Sent: … To: … Subject: …", with the rule above it."""
    sender = text_of(lines[first])
    if not HEADER.match(sender) or not ("@" in sender or original.names_sender(sender)):
        return None
    block = list(takewhile(bool, map(text_of, lines[first : first + MAX_HEADER_LINES])))
    values = {index: found[1] for index, text in enumerate(block) if (found := HEADER.match(text))}
    if len(values) < MIN_HEADERS:
        return None
    above = next((index for index in (first - 1, first - 2) if index >= 0 and lines[index].content), first)
    has_rule = bool(RULE.fullmatch(text_of(lines[above])))
    for index, value in values.items():
        for stop in range(index + 1, min(index + MAX_WRAPPED_LINES, len(block)) + 1):
            if original.is_subject(" ".join([value, *block[index + 1 : stop]])):
                start = above if has_rule or is_known_wording(text_of(lines[above])) else first
                return Heading(start, first + max(stop, max(values) + 1), is_certain=True)
    if has_rule or original.names_sender(sender):
        return Heading(above if has_rule else first, first + max(values) + 1, is_certain=False)
    return None


def is_known_wording(text: str) -> bool:
    return len(quotequail.quote(text)) > 1


def text_of(line: Line) -> str:
    return " ".join(line.content[:MAX_LINE_LENGTH].split())
