"""Finds a mail's text and its attachments among its MIME parts."""

from collections.abc import Iterator
from email.message import Message
from typing import Any
from urllib.parse import unquote

from notifications.inbound import html_lines, lines
from notifications.inbound.lines import Line
from notifications.inbound.parsing import TooLarge, decoded

MAX_TEXT_BYTES = 1024 * 1024
MAX_TEXT_LINES = 20_000
MAX_LOGO_BYTES = 20 * 1024

PLAIN, HTML = "text/plain", "text/html"
# What a mail client adds by itself.
NO_ATTACHMENTS = {
    "application/pgp-keys",
    "application/pgp-signature",
    "application/pkcs7-signature",
    "application/x-pkcs7-signature",
    "text/enriched",
    "text/vnd.google.email-reaction+json",
    "text/watch-html",
    "text/x-amp-html",
}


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


def lines_in(part: Message) -> list[Line]:
    text = decoded(content_of(part), parameter(part, "charset")).removeprefix("\ufeff")
    if part.get_content_type() == HTML:
        return html_lines.of_html(text)
    if parameter(part, "format") == "flowed":
        return lines.of_flowed(text, delete_space=parameter(part, "delsp") == "yes")
    return lines.of_plain(text)


def attachments_of(mail: Message) -> list[Message]:
    """List the parts that are not the text, nor a digital signature, nor a small picture within the text."""
    return [
        part
        for part in leaves(mail)
        if not is_text(part)
        and part.get_content_type() not in NO_ATTACHMENTS
        and not (is_embedded(part) and len(content_of(part)) <= MAX_LOGO_BYTES)
    ]


def is_embedded(part: Message) -> bool:
    """Say whether a part is a picture that the HTML may show."""
    is_picture = part.get_content_maintype() == "image"
    return is_picture and "Content-ID" in part and part.get_content_disposition() != "attachment"


def shows(text: str, picture: Message) -> bool:
    """Say whether a text that was made from HTML has the place of an embedded picture."""
    return f"[cid:{picture['Content-ID'].strip('<>')}]" in unquote(text)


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
