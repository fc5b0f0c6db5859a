"""Keeps the secrets of our own mail out of a reply, even if some of the quoted mail stays in it."""

import re

from notifications.delivery.channels.email import reply_addresses
from notifications.inbound.links import SIGNED_TOKEN, WRAP, wrapped

REMOVED = "[…]"
# Also where a mail filter has escaped the link, to put it inside its own.
UNSUBSCRIBE_LINK = re.compile(f"({wrapped('unsubscribe')}(?:/|%2F|_){WRAP}){SIGNED_TOKEN}", re.IGNORECASE)


def without_secrets(text: str) -> str:
    before, after, domain = reply_addresses.around_token()
    patterns = [rf"()(?:[a-z2-7]{WRAP}){{29,53}}(?={escaped(f'{after}@{domain}')})"]
    if before:
        patterns.insert(0, rf"({escaped(before)}){reply_addresses.TOKEN}(?={escaped(after)})")
    for pattern in patterns:
        text = re.sub(pattern, rf"\1{REMOVED}", text, flags=re.IGNORECASE)
    return UNSUBSCRIBE_LINK.sub(rf"\1{REMOVED}", text)


def escaped(text: str) -> str:
    """Write a pattern for a piece of an address, as it is or as it stands in a URL."""
    return "".join(f"(?:{re.escape(one)}|%{ord(one):02X}){WRAP}" for one in text)
