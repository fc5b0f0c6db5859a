"""Notes what an answerable mail was about and what it said, since either may change before a reply comes."""

from typing import Any

from django.core.mail import EmailMultiAlternatives
from django.utils import timezone

from notifications import conf
from notifications.delivery.channels.base import Message
from notifications.delivery.channels.email.checksums import Checksums
from notifications.delivery.channels.email.context import is_about_one_thing, subject_of
from notifications.models import SentMail
from notifications.types import ids


def can_be_answered(user: Any, message: Message) -> bool:
    if user is None or not conf.setting("REPLY_TO"):
        return False
    return any(item.can_reply for item in message) and is_about_one_thing(message)


def record(secret: bytes, user: Any, message: Message, mail: EmailMultiAlternatives) -> None:
    """Store this before the mail leaves, since a reply may come even if the worker dies just after."""
    newest = next(item for item in message if item.can_reply)
    shown = [one for item in message for one in (item, *reversed(message.members.get(item.id, ())))]
    # A bundle's members can be about different things.
    same_subject = [item for item in shown if item.subject and subject_of(item) == subject_of(newest)]
    pages = [str(content) for content, type in mail.alternatives if type == "text/html"]
    SentMail.objects.create(
        key=key_of(secret),
        user_id=user.pk,
        tenant=message.tenant.id if message.tenant else "",
        sender=str(mail.from_email),
        notifications=list(dict.fromkeys(str(item.id) for item in (newest, *same_subject))),
        checksums=Checksums.of(secret, str(mail.body), pages).packed(),
        at=timezone.now(),
    )


def find(secret: bytes) -> SentMail | None:
    return SentMail.objects.filter(key=key_of(secret)).first()


def key_of(secret: bytes) -> int:
    return ids.fingerprint("sent mail", secret.hex())
