"""Turns an HTML body into lines of plain text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from lxml import etree

from notifications.inbound.lines import LINE_BREAK, SIGNATURE_MARK, Line, at_depth
from notifications.inbound.parsing import TooLarge

MAX_NESTING = 200

UNSEEN = {"head", "script", "style", "template", "title"}
PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6"}
BLOCKS = PARAGRAPHS | {
    "blockquote",
    "dd",
    "div",
    "dt",
    "hr",
    "li",
    "ol",
    "pre",
    "section",
    "table",
    "tr",
    "ul",
}
SPACES = re.compile(r"[ \t\r\n]+")
RULE = "_" * 32  # as Outlook writes one in plain text


@dataclass
class Element:
    """An open element, with what it inherits from those around it."""

    tag: str = ""
    quote_depth: int = 0
    list_depth: int = 0
    unseen: bool = False
    keeps_spaces: bool = False
    in_signature: bool = False
    is_spaced: bool = False  # A blank line follows it.
    link: str = ""
    items: int = 0


class Writer:
    """Takes the events of lxml's parser. A picture that is part of the mail becomes "[cid:…]", as in Outlook's text."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.pieces: list[str] = []  # of the line that is being written
        self.indent = ""
        self.open = [Element()]

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self.open) > MAX_NESTING:
            raise TooLarge
        if tag in BLOCKS:
            self.end_line()
        parent = self.open[-1]
        self.open.append(element := opened(tag, attributes, parent))
        if element.unseen:
            return
        if tag == "br":
            self.end_line(even_if_empty=True)
        elif tag == "hr":
            self.pieces.append(RULE)
        elif tag == "li":
            parent.items += 1
            self.indent = "  " * (element.list_depth - 1) + (
                f"{parent.items}. " if parent.tag == "ol" else "- "
            )
        elif tag in ("td", "th"):
            self.data(" ")
        elif tag == "img" and not attributes.get("src", "").startswith("cid:"):
            # Some clients send an emoji as a picture.
            self.data(alt if len(alt := attributes.get("alt", "")) <= 8 and not re.search(r"\w", alt) else "")
        elif tag == "img" and not element.in_signature:
            self.pieces.append(f"[{attributes['src']}]")

    def data(self, text: str) -> None:
        element = self.open[-1]
        if element.unseen:
            return
        if element.keeps_spaces:
            first, *others = LINE_BREAK.split(text)
            self.write(first)
            for line in others:
                self.end_line(even_if_empty=True)
                self.write(line)
        else:
            text = SPACES.sub(" ", text)
            self.write(text if self.pieces and not self.pieces[-1].endswith(" ") else text.lstrip(" "))

    def end(self, tag: str) -> None:
        element = self.open[-1]
        if element.link and not element.unseen and not self.shows(element.link):
            self.write(f" <{element.link}>")
        if tag in BLOCKS:
            self.end_line()
        if element.is_spaced and self.lines and self.lines[-1].content:
            self.end_line(even_if_empty=True)
        if len(self.open) > 1:
            self.open.pop()

    def close(self) -> list[Line]:
        self.end_line()
        return self.lines

    def shows(self, link: str) -> bool:
        """Say whether the text of a link that has just ended is its address."""
        return "".join(self.pieces[-5:]).rstrip("/ ").endswith(link.partition("://")[2].rstrip("/"))

    def write(self, text: str) -> None:
        if text:
            self.pieces.append(text)

    def end_line(self, *, even_if_empty: bool = False) -> None:
        if self.pieces or even_if_empty:
            text = self.indent + "".join(self.pieces).replace("\xa0", " ")
            text = text if text == SIGNATURE_MARK else text.rstrip()
            self.lines.append(at_depth(self.open[-1].quote_depth, text))
            self.pieces, self.indent = [], ""


def opened(tag: str, attributes: Mapping[str, str], parent: Element) -> Element:
    names = f"{attributes.get('class', '')} {attributes.get('id', '')}".lower()
    style, link = attributes.get("style", "").lower().replace(" ", ""), attributes.get("href", "")
    # Gmail also indents with a blockquote, which then has no border.
    is_quote = tag == "blockquote" and "border:none" not in style
    return replace(
        parent,
        tag=tag,
        quote_depth=parent.quote_depth + is_quote,
        list_depth=parent.list_depth + (tag in ("ol", "ul")),
        unseen=parent.unseen or tag in UNSEEN or "display:none" in style,
        keeps_spaces=parent.keeps_spaces or tag == "pre" or "white-space:pre" in style,
        in_signature=parent.in_signature or "signature" in names,
        # Outlook makes each line a paragraph with no margin.
        is_spaced=tag in PARAGRAPHS and "mso" not in names and not re.search(r"margin(-bottom)?:0", style),
        link=link if tag == "a" and link.startswith(("http://", "https://")) else "",
        items=0,
    )


def of_html(html: str) -> list[Line]:
    parser = etree.HTMLParser(target=Writer(), encoding="utf-8")
    parser.feed(html.encode(errors="replace") or b" ")
    return parser.close()
