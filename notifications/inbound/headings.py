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
from notifications.inbound.original import Original

MAX_LINE_LENGTH = 300  # of a heading. The library's patterns are slow on long lines.
MAX_WRAPPED_LINES = 3
MIN_WRAPPED_LENGTH = 30
MIN_HEADERS, MAX_HEADER_LINES = 3, 12
MAX_BLANK_LINES = 5
OUR_SUBJECT = 10  # more evidence than an attribution can have

HEADER = re.compile(r"\*?[^\W\d](?:[^\W\d]|[ -]){0,24}[:：](?!//)\*?(.*)")
RULE = re.compile(r"_{20,}|-{20,}|-{5} ?[^-]{2,40}-{5}")
ADDRESS = re.compile(r"<\s?[^\s<>@]+@[^\s<>]+")
RUNS_ON = re.compile(r"@[^\s<>]+> ?[^\W\d][^\d:]{0,40}:")
DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069]")
TIME = re.compile(r"\b\d{1,2}[:.h]\d\d|\d:\d\d|\b20\d\d\b")


class Heading(NamedTuple):
    start: int
    stop: int
    evidence: int  # that it is of our mail
    is_certain: bool


def find(lines: Sequence[Line], original: Original) -> Heading | None:
    """Find the likeliest heading of our mail. Of two that are in doubt, the later one loses less."""
    found = list(candidates(lines, original))
    if not found:
        return None
    best = max(
        found, key=lambda one: (one.is_certain, one.evidence, -one.start if one.is_certain else one.start)
    )
    return outermost(best, found, lines) if lines[best.start].quoted else best


def outermost(inner: Heading, found: list[Heading], lines: Sequence[Line]) -> Heading:
    """Find the heading of the quote that another one stands in, as in a reply to the user's own reply."""
    top = inner.start
    while top > 0 and lines[top - 1].quoted:
        top -= 1
    while top > 0 and not lines[top - 1].content:
        top -= 1
    return next((one for one in found if one.is_certain and top <= one.stop <= inner.start), inner)


def candidates(lines: Sequence[Line], original: Original) -> Iterator[Heading]:
    # With more than this above the quote, the reply is too long anyway.
    offsets = takewhile(
        lambda offset: offset < 2 * conf.MAX_REPLY_LENGTH, accumulate(len(one.text) for one in lines)
    )
    starts = starts_of_our_quote(lines, original)
    for index, _offset in enumerate(offsets):
        if heading := attribution(lines, index, original, starts) or header_block(lines, index, original):
            yield heading


def starts_of_our_quote(lines: Sequence[Line], original: Original) -> set[int]:
    """Find the lines from which the ">" go on, unbroken, to a line of our mail."""
    ours = set(original.find_in(lines, only_marked=True).lines)
    for index in reversed(range(len(lines))):
        if lines[index].quoted and index + 1 in ours:
            ours.add(index)
    return ours


def attribution(lines: Sequence[Line], last: int, original: Original, starts: set[int]) -> Heading | None:
    """Recognise "On Monday at 10:00, Belfry wrote:", given the last of the lines that it is wrapped over."""
    if not (text := text_of(lines[last])).endswith((":", "：")):
        # Yahoo's app starts the quote on the same line.
        runs_on = original.has_sender_address(text) and TIME.search(text) and RUNS_ON.search(text)
        return Heading(last, last + 1, evidence=0, is_certain=False) if runs_on else None
    below = range(last + 1, min(last + 1 + MAX_BLANK_LINES, len(lines)))
    following = next((index for index in below if lines[index].content), None)
    start, text = unwrapped(lines, last, original)
    is_dated, has_address = bool(TIME.search(text)), bool(ADDRESS.search(text))
    is_known, is_named = is_known_wording(text), original.names_sender(text)
    is_ours = has_address and original.has_sender_address(text)
    if following is None or not lines[following].quoted:
        # Some clients leave the quote unmarked. Only our address then tells it from the user's own words.
        is_certain = is_dated and original.has_sender_address(text) and (is_known or has_address)
    elif following in starts:
        is_certain = is_known or has_address or (is_named and is_dated)
    else:
        is_certain = is_dated and (is_ours or (is_named and is_known))
    evidence = sum([is_dated, has_address, is_known, is_named, is_ours, following in starts])
    return Heading(start, last + 1, evidence, is_certain=True) if is_certain else None


def unwrapped(lines: Sequence[Line], last: int, original: Original) -> tuple[int, str]:
    """Join a line with those before it, as far back as the date and our address. Either may come first."""
    joined = [(last, text_of(lines[last]))]
    for start in range(last - 1, max(last - MAX_WRAPPED_LINES, -1), -1):
        if len(text_of(lines[start])) < MIN_WRAPPED_LENGTH:
            break
        joined.append((start, f"{text_of(lines[start])} {joined[-1][1]}"))
    dated = [(start, text) for start, text in joined if TIME.search(text)]
    whole = [one for one in dated if any(map(original.has_sender_address, ADDRESS.findall(one[1])))]
    return (whole or dated or joined)[0]


def header_block(lines: Sequence[Line], first: int, original: Original) -> Heading | None:
    """Recognise Outlook's "From: … Sent: … To: … Subject: …", with the rule above it."""
    sender = text_of(lines[first])
    if not HEADER.match(sender) or not ("@" in sender or original.names_sender(sender)):
        return None
    block = list(takewhile(bool, map(text_of, lines[first : first + MAX_HEADER_LINES])))
    values = {index: found[1] for index, text in enumerate(block) if (found := HEADER.match(text))}
    # If a later one is our "From", this line is the last that the user typed.
    if len(values) < MIN_HEADERS or any(
        map(original.has_sender_address, [*values.values()][1 : 1 - MIN_HEADERS])
    ):
        return None
    above = next((index for index in (first - 1, first - 2) if index >= 0 and lines[index].content), first)
    has_rule = bool(RULE.fullmatch(text_of(lines[above])))
    for index, value in values.items():
        for stop in range(index + 1, min(index + MAX_WRAPPED_LINES, len(block)) + 1):
            if original.is_subject(" ".join([value, *block[index + 1 : stop]])):
                start = above if has_rule or is_known_wording(text_of(lines[above])) else first
                return Heading(start, first + max(stop, max(values) + 1), OUR_SUBJECT, is_certain=True)
    if has_rule or original.names_sender(sender):
        return Heading(above if has_rule else first, first + max(values) + 1, evidence=0, is_certain=False)
    return None


def is_known_wording(text: str) -> bool:
    return len(quotequail.quote(text)) > 1


def text_of(line: Line) -> str:
    return " ".join(DIRECTION_MARKS.sub("", line.content[:MAX_LINE_LENGTH]).split())
