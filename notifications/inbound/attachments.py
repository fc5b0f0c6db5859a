"""Tells what a user has attached from what their mail client adds by itself."""

import re
from email.message import Message
from urllib.parse import unquote

from notifications.inbound import bodies, cutting
from notifications.inbound.original import Original

MAX_LOGO_BYTES = 20 * 1024

ADDED_BY_CLIENTS = {
    "application/pgp-keys",
    "application/pgp-signature",
    "application/pkcs7-signature",
    "application/x-pkcs7-signature",
    # Other versions of the text.
    "text/enriched",
    "text/vnd.google.email-reaction+json",
    "text/watch-html",
    "text/x-amp-html",
}
REFERENCE = re.compile(r"""cid:([^\s"'<>\])]+)""")


def any_in(mail: Message, original: Original) -> bool:
    """Say whether a mail has a file, or a picture that is neither a logo nor in the signature or the quoted mail."""
    parts = [part for part in bodies.leaves(mail) if not bodies.is_text(part)]
    files = [part for part in parts if part.get_content_type() not in ADDED_BY_CLIENTS]
    if not files:
        return False
    embedded = references_in("\n".join(map(bodies.text_of, bodies.text_parts(mail, bodies.HTML))))
    if any(content_id(part) not in embedded for part in files):
        return True
    pasted = references_in(cutting.typed_text(bodies.lines_of(mail, bodies.HTML), original))
    return any(content_id(part) in pasted and len(bodies.content_of(part)) > MAX_LOGO_BYTES for part in files)


def references_in(text: str) -> set[str]:
    return set(map(unquote, REFERENCE.findall(text)))


def content_id(part: Message) -> str:
    return part.get("Content-ID", "").strip("<>")
