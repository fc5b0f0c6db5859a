"""Takes a mail to the type's `reply`: checks who sent it, finds what they typed, and records it once."""

import logging
import re
from dataclasses import dataclass
from email.message import Message
from hashlib import sha256
from typing import Any, Literal
from uuid import UUID

from django.conf import settings as django_settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import host, transactions
from notifications.delivery import addresses
from notifications.delivery.channels.base import make_channel
from notifications.delivery.channels.email import reply_addresses
from notifications.delivery.channels.email.reply_addresses import Token
from notifications.inbound import automatic, bodies, cutting, notices, parsing, redacting
from notifications.inbound.original import Original
from notifications.inbox import replying
from notifications.inbox.reading import Scope
from notifications.preferences import settings
from notifications.types.errors import InvalidInput, NotificationNotFound, Refused

logger = logging.getLogger("notifications")

Outcome = Literal["accepted", "refused", "repeated", "dropped"]

RECIPIENT_HEADERS = ("X-Original-To", "Delivered-To", "Envelope-To", "To", "Cc", "Bcc")


class Dropped(Exception):
    """A mail is not a user's own reply. The reason goes to the log, so it holds no address and no token."""


def receive(raw: bytes, recipient: str | None = None) -> Outcome:
    if not isinstance(raw, bytes):
        raise InvalidInput("raw_bytes", f"A mail must be given as bytes, not {type(raw).__name__}.")
    if not conf.setting("REPLY_TO"):
        raise ImproperlyConfigured('Replies by mail need NOTIFICATIONS["REPLY_TO"].')
    headers = parsing.headers_of(raw)
    try:
        user, token = authenticate(headers, recipient)
    except Dropped as reason:
        logger.warning(
            "A mail was dropped: %s. Its Message-ID is %.200r.", reason, redacted(headers, "Message-ID")
        )
        return "dropped"
    chosen = settings.of(host.key_of(user, "user"))
    language = chosen.language or chosen.browser_language
    language = language or translation.get_supported_language_variant(django_settings.LANGUAGE_CODE)
    with translation.override(language), timezone.override(chosen.zone):
        return take(raw, headers, user, token)


def redacted(headers: Message, name: str) -> str:
    return redacting.without_secrets(headers.get(name, ""))


def authenticate(headers: Message, recipient: str | None) -> tuple[Any, Token]:
    """Find the user who wrote a mail, and the token that they wrote to."""
    if header := automatic.marking_header(headers):
        raise Dropped(f"its {header} header marks it as automatic")
    recipients = [(recipient or "").strip("<> "), *parsing.addresses_in(headers, *RECIPIENT_HEADERS)]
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
    mailbox, _at, domain = address.lower().rpartition("@")
    try:
        return f"{mailbox}@{domain.encode('idna').decode()}"
    except UnicodeError:
        return address.lower()


@dataclass(frozen=True)
class Content:
    text: str = ""
    has_attachments: bool = False
    too_large: bool = False


def take(raw: bytes, headers: Message, user: Any, token: Token) -> Outcome:
    """Run `reply`, or queue the mail that says why not. An unexpected error leaves no trace, so a retry works."""
    key, subject = host.key_of(user, "user"), redacting.without_secrets(parsing.subject_of(headers))
    id = token.notification_id(key)
    try:
        content = content_of(parsing.whole(raw), Original.of("", subject, []))
    except parsing.TooLarge:
        content = Content(too_large=True)
    with transactions.atomic():
        if replying.record(key, "mail", *name_of(headers, token, content)):
            return "repeated"
        try:
            reply(user, id, content)
        except Refused as refusal:
            notices.send(key, subject, refusal.message)
            return "refused"
        if content.has_attachments:
            notices.send(key, subject, no_attachments(), notices.Taken.TEXT)
        return "accepted"


def name_of(headers: Message, token: Token, content: Content) -> list[object]:
    """Name a mail by what stays the same when it is delivered again."""
    if message_id := headers.get("Message-ID", "").strip("<> \t"):
        return [message_id]
    return [token.slot, headers.get("Date"), sha256(content.text.encode(errors="replace")).hexdigest()]


def content_of(mail: Message, original: Original) -> Content:
    files = bodies.attachments_of(mail)
    if files and all(map(bodies.is_embedded, files)):
        shown = cutting.typed_text(bodies.lines_of(mail, bodies.HTML), original)
        files = [picture for picture in files if bodies.shows(shown, picture)]
    text = re.sub(r"\[cid:[^\s\]]{1,200}\]|\ufffc", "", cutting.typed_text(bodies.lines_of(mail), original))
    return Content(redacting.without_secrets(text), bool(files))


def reply(user: Any, id: UUID | None, content: Content) -> None:
    """Call `reply`. Raises `Refused`, with what to tell the user."""
    too_late = _("The notification that you answered has been removed, or can no longer be replied to.")
    if id is None:
        raise Refused(too_late)
    if content.too_large:
        raise Refused(_("The email is too large or too complex. Send your text again, without attachments."))
    try:
        text = replying.cleaned(content.text)
    except InvalidInput as error:
        raise Refused(
            f"{error.message} {no_attachments()}" if content.has_attachments else error.message
        ) from None
    try:
        replying.reply(user, Scope(host.key_of(user, "user")), id, text)
    except NotificationNotFound:
        raise Refused(too_late) from None
    except InvalidInput as error:
        if error.field != "id":  # Any other comes from a mistake in the host's `reply`.
            raise
        raise Refused(too_late) from None


def no_attachments() -> str:
    return _("Files and pictures cannot be added by email.")
