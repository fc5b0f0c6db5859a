"""Reads what a user has sent: the text that they typed, and whether they attached anything."""

import re
from typing import NamedTuple

from notifications.inbound import attachments, bodies, cutting, parsing
from notifications.inbound.original import Original

# Where a picture was, in Outlook's text and in Apple Mail's.
PICTURE = re.compile(r"\[cid:[^\s\]]{1,200}\]|\ufffc")


class Content(NamedTuple):
    text: str = ""
    has_attachments: bool = False
    is_too_large: bool = False


def read(raw: bytes, original: Original) -> Content:
    try:
        mail = parsing.whole(raw)
        text = cutting.typed_text(bodies.lines_of(mail), original)
        has_attachments = attachments.any_in(mail, original)
    except parsing.TooLarge:
        return Content(is_too_large=True)
    return Content(PICTURE.sub("", text), has_attachments)
