"""Finds a mail's text among its MIME parts."""

from collections.abc import Iterator
from email.message import Message
from typing import Any

from notifications.inbound import html_lines, lines
from notifications.inbound.lines import Line
from notifications.inbound.parsing import TooLarge, decoded

MAX_TEXT_BYTES = 1024 * 1024
MAX_TEXT_LINES = 20_000

PLAIN, HTML = "text/plain", "text/html"


def lines_of(mail: Message, preferred: str = PLAIN) -> list[Line]:
    """Read the text. It has several parts where Apple Mail has put an attachment in the middle of it."""
    parts = text_parts(mail, preferred)
    if sum(len(content_of(part)) for part in parts) > MAX_TEXT_BYTES:
        raise TooLarge
    found = [line for part in parts for line in lines_in(part)]
    if len(found) > MAX_TEXT_LINES:
        raise TooLarge
    return found


def text_parts(part: Message, preferred: str) -> list[Message]:
    if not children(part):
        return [part] if is_text(part) and content_of(part).strip() else []
    found = [texts for child in children(part) if (texts := text_parts(child, preferred))]
    if part.get_content_subtype() == "alternative":
        return min(found, key=lambda texts: texts[0].get_content_type() != preferred, default=[])
    return [text for texts in found for text in texts]


def text_of(part: Message) -> str:
    return decoded(content_of(part), parameter(part, "charset")).removeprefix("\ufeff")


def lines_in(part: Message) -> list[Line]:
    text = text_of(part)
    if part.get_content_type() == HTML:
        return html_lines.of_html(text)
    if parameter(part, "format") == "flowed":
        return lines.of_flowed(text, delete_space=parameter(part, "delsp") == "yes")
    return lines.of_plain(text)


def leaves(part: Message) -> Iterator[Message]:
    if not children(part):
        yield part
    for child in children(part):
        yield from leaves(child)


def children(part: Message) -> list[Message]:
    """List a multipart's parts. An attached mail counts as one part, since its text is not the reply."""
    payload: Any = part.is_multipart() and part.get_content_maintype() == "multipart" and part.get_payload()
    return payload or []


def is_text(part: Message) -> bool:
    is_file = part.get_content_disposition() == "attachment" or "filename" in part.get(
        "Content-Disposition", ""
    )
    return part.get_content_type() in (PLAIN, HTML) and not is_file


def content_of(part: Message) -> bytes:
    content: Any = part.get_payload(decode=True)
    return content or b""


def parameter(part: Message, name: str) -> str:
    try:
        value = part.get_param(name, "")
    except (TypeError, ValueError):  # malformed numbering of RFC 2231's continuations
        return ""
    return (value if isinstance(value, str) else value[2]).lower()
