"""Writes the mail that a reply answers once more, since no copy of it is kept."""

import logging
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from notifications.db import host
from notifications.delivery import messages
from notifications.delivery.channels.base import Message, describe, site_for
from notifications.delivery.channels.email import Email
from notifications.delivery.channels.email.composing import compose
from notifications.delivery.envelopes import Batch
from notifications.inbound import html_lines
from notifications.inbound.original import Original
from notifications.models import Delivery
from notifications.types import ids

logger = logging.getLogger("notifications")


def original_of(user: Any, id: UUID | None, reply_subject: str) -> Original:
    """Describe a notification's last mail. If it cannot be written again, a reply is cut without that help."""
    try:
        if id and (found := last_message(host.key_of(user, "user"), id)):
            return described(user, *found, reply_subject)
    except Exception as error:  # of the host's templates or `render`
        logger.error("The mail of notification %s cannot be written again: %s", id, describe(error))
    return Original(settings.DEFAULT_FROM_EMAIL, reply_subject)


def described(user: Any, message: Message, is_unchanged: bool, reply_subject: str) -> Original:
    site = site_for(message.tenant and message.tenant.id)
    mail = compose(user, message, site, watch=Email().watch_reason(user, message))
    html = [line.text for page, _type in mail.alternatives for line in html_lines.of_html(str(page))]
    # These two are not run again, as they may make secrets or files. What they added must not pass for typed.
    has_more = any(one.overrides("email_context") or one.overrides("prepare_email") for one in message.types)
    versions = [str(mail.body).splitlines(), html]
    return Original(str(mail.from_email), reply_subject, versions, exact=is_unchanged and not has_more)


def last_message(user: host.Key, id: UUID) -> tuple[Message, bool] | None:
    """Render the notifications of that mail, and say whether all of them are still as they were."""
    sent = Delivery.objects.filter(user=user, channel="email", state=Delivery.State.SENT)
    if (last := sent.filter(slot=ids.slot_of(id)).order_by("pk").last()) is None:
        return None
    events = dict(sent.filter(message=last.message, address=last.address).values_list("pk", "event"))
    loaded = messages.load_due(list(events))
    facts = messages.Facts("email", Email, loaded, timezone.now())
    if not (members := [due for due in loaded if facts.type_of(due) and due.event == events[due.id]]):
        return None
    [group] = messages.group(members[:1], facts)
    batch = Batch({group: members}, facts)
    [envelope] = batch.envelopes()
    batch.fill(envelope)
    envelope.message.digest = None  # The user may have chosen one since. A digest cannot be replied to.
    return envelope.message, len(members) == len(events)
