"""Takes a mail to the type's `reply`: checks who sent it, finds what they typed, and records it once."""

import logging
from email.message import Message
from typing import Any, Literal

from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import host, transactions
from notifications.delivery.channels.email import sent_mails
from notifications.delivery.channels.email.reply_addresses import Token
from notifications.inbound import content, notices, parsing, redacting, senders
from notifications.inbound.content import Content
from notifications.inbound.original import Original
from notifications.inbox import marking, replying
from notifications.inbox.reading import Scope
from notifications.models import SentMail
from notifications.preferences import settings
from notifications.types import rendering
from notifications.types.errors import InvalidInput, NotificationNotFound, Refused
from notifications.types.text import storable

logger = logging.getLogger("notifications")

Outcome = Literal["accepted", "refused", "repeated", "dropped"]


def receive(raw: bytes, recipient: str | None = None) -> Outcome:
    if not isinstance(raw, bytes):
        raise InvalidInput("raw_bytes", f"A mail must be given as bytes, not {type(raw).__name__}.")
    if not conf.setting("REPLY_TO"):
        raise ImproperlyConfigured('Replies by mail need NOTIFICATIONS["REPLY_TO"].')
    headers = parsing.headers_of(raw)
    try:
        user, token = senders.authenticate(headers, recipient)
    except senders.Dropped as reason:
        message_id = redacting.without_secrets(headers.get("Message-ID", ""))
        logger.warning("A mail was dropped: %s. Its Message-ID is %.200r.", reason, message_id)
        return "dropped"
    chosen = settings.of(host.key_of(user, "user"))
    with rendering.locale(chosen.message_language, chosen.zone):
        return take(raw, headers, user, token)


def take(raw: bytes, headers: Message, user: Any, token: Token) -> Outcome:
    """Run `reply`, or queue the mail that says why not. An unexpected error leaves no trace, so a retry works."""
    key, subject = host.key_of(user, "user"), parsing.subject_of(headers)
    answered = sent_mails.find(token.secret)
    sent = content.read(raw, Original(answered, token.secret, subject)) if answered else Content()
    tenant = answered.tenant if answered else ""
    with transactions.atomic():
        if replying.record(key, "mail", name_of(raw, headers, token)):
            return "repeated"
        try:
            reply(user, answered, sent)
        except Refused as refusal:
            notices.send(key, tenant, subject, refusal.message)
            return "refused"
        if sent.has_attachments:
            notices.send(key, tenant, subject, no_attachments(), text_was_taken=True)
        return "accepted"


def name_of(raw: bytes, headers: Message, token: Token) -> str:
    """Name a mail by what stays the same when it is delivered again. Each server on the way adds headers."""
    if message_id := headers.get("Message-ID", "").strip("<> \t"):
        return storable(message_id)
    return f"{token.secret.hex()} {headers.get('Date')!a} {parsing.body_hash(raw, headers)}"


def reply(user: Any, answered: SentMail | None, sent: Content) -> None:
    """Call `reply`. Raises `Refused`, with what to tell the user."""
    too_late = _("The notification that you answered has been removed, or can no longer be replied to.")
    if answered is None:
        raise Refused(too_late)
    if sent.is_too_large:
        raise Refused(_("The email is too large or too complex. Send your text again, without attachments."))
    if not sent.text.strip():
        hint = no_attachments() if sent.has_attachments else _("Write your text above the quoted email.")
        raise Refused(f"{_('The reply is empty.')} {hint}")
    try:
        text = redacting.without_secrets(replying.cleaned(sent.text))
    except InvalidInput as error:
        raise Refused(error.message) from None
    scope = Scope(host.key_of(user, "user"))
    for id in answered.notifications:
        try:
            replying.reply(user, scope, id, text)
        except NotificationNotFound:
            continue
        except InvalidInput as error:
            if error.field != "id":  # Any other comes from a mistake in the host's `reply`.
                raise
        else:
            marking.mark_read(scope, answered.notifications, bundled=False)
            return
    raise Refused(too_late)


def no_attachments() -> str:
    return _("Files and pictures cannot be added by email.")
