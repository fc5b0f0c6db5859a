"""Splits a plain-text body into lines, and notes which of them are marked as quoted."""

import re
from typing import NamedTuple

from notifications.inbound import links

SIGNATURE_MARK = "-- "  # RFC 3676
LINE_BREAK = re.compile(r"\r\n|\r|\n")


class Line(NamedTuple):
    text: str  # with its "> ", if it has one
    quoted: bool = False

    @property
    def content(self) -> str:
        return self.text.lstrip("> \t").strip(" \t\ufeff\xa0")


def of_plain(text: str) -> list[Line]:
    unwrapped = links.rejoined(LINE_BREAK.sub("\n", text))
    return [Line(line, line.startswith(">")) for line in unwrapped.split("\n")]


def of_flowed(text: str, delete_space: bool) -> list[Line]:
    """Join the lines that the mail client has wrapped, as RFC 3676 says."""
    paragraphs: list[tuple[int, list[str]]] = []
    goes_on = False
    for line in LINE_BREAK.split(text):
        unquoted = line.lstrip(">")
        depth, content = len(line) - len(unquoted), unquoted.removeprefix(" ")
        if not goes_on or depth != paragraphs[-1][0] or content == SIGNATURE_MARK:
            paragraphs.append((depth, []))
        goes_on = content.endswith(" ") and content != SIGNATURE_MARK
        paragraphs[-1][1].append(content[:-1] if goes_on and delete_space else content)
    return [at_depth(depth, "".join(parts)) for depth, parts in paragraphs]


def at_depth(depth: int, content: str) -> Line:
    return Line(f"{'>' * depth} {content}", quoted=True) if depth else Line(content)
