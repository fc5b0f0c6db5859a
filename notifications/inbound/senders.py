"""Decides whether a mail is a user's own reply."""

from email.message import Message
from typing import Any

from notifications.delivery import addresses
from notifications.delivery.channels.base import make_channel
from notifications.delivery.channels.email import reply_addresses
from notifications.delivery.channels.email.reply_addresses import Token
from notifications.inbound import automatic, parsing

RECIPIENT_HEADERS = ("X-Original-To", "Delivered-To", "Envelope-To", "To", "Cc", "Bcc")
MAX_RECIPIENTS = 500


class Dropped(Exception):
    """A mail is not a user's own reply. The reason goes to the log, so it holds no address and no token."""


def authenticate(headers: Message, recipient: str | None) -> tuple[Any, Token]:
    """Find the user who wrote a mail, and the token that they wrote to."""
    if header := automatic.marking_header(headers):
        raise Dropped(f"its {header} header marks it as automatic")
    recipients = [recipient or "", *parsing.addresses_in(headers, *RECIPIENT_HEADERS)][:MAX_RECIPIENTS]
    tokens = dict.fromkeys(filter(None, map(reply_addresses.read, recipients)))
    if not tokens:
        raise Dropped("it is not to a reply address that this site has signed")
    senders = set(map(comparable, parsing.addresses_in(headers, "From")))
    for token in tokens:
        if (user := token.user()) and len(senders) == 1 and senders <= own_addresses(user):
            return user, token
    raise Dropped(
        f"it is not from an address of user {user.pk}" if user else "its user is inactive or deleted"
    )


def own_addresses(user: Any) -> set[str]:
    found = addresses.of_user(make_channel("email"), user)
    return {comparable(address) for address, fault in found.items() if address and not fault}


def comparable(address: str) -> str:
    """Spell an address in lower case, and its domain in Punycode, as a mail client may."""
    mailbox, _, domain = address.lower().rpartition("@")
    try:
        return f"{mailbox}@{domain[:255].encode('idna').decode()}"
    except UnicodeError:
        return address.lower()
