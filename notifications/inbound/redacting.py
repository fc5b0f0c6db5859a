"""Keeps the secrets of our own mail out of a reply, even if some of the quoted mail stays in it."""

import re

REMOVED = "[…]"
WRAP = r"(?:[ ]?\n[> ]{0,8})?"  # A mail client may wrap a long word anywhere, and quote both halves.

# Whatever has the form of a token, and is in an address.
REPLY_TOKEN = re.compile(rf"(?:[a-z2-7]{WRAP}){{34,64}}(?=[\w.+=-]{{0,30}}{WRAP}(?:@|%40))", re.IGNORECASE)
# The signature in a link to one of our pages, also where a mail filter has escaped the link inside its own.
SIGNED_LINK = re.compile(
    rf"notifications(?:/|%2F|_)(?:[\w./%-]{WRAP}){{1,1000}}?(?::|%3A|%253A|-3A)(?:{WRAP}[\w-]){{43}}",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    return SIGNED_LINK.sub(REMOVED, REPLY_TOKEN.sub(REMOVED, text))
