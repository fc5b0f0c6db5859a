"""Writes the mail that a reply answers once more, since no copy of it is kept."""

import logging
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.conf import settings

from notifications.db import host
from notifications.delivery.channels.base import Message, describe, make_channel, site_for
from notifications.delivery.channels.email.composing import compose
from notifications.inbound import html_lines
from notifications.inbound.original import Original
from notifications.inbox import reading
from notifications.inbox.reading import Row, Scope
from notifications.models import HELD, Delivery
from notifications.types import ids, registry
from notifications.types.errors import NotificationNotFound

logger = logging.getLogger("notifications")


def original_of(user: Any, id: UUID | None, reply_subject: str) -> Original:
    """Describe the mail of a notification. If it cannot be written again, a reply is cut without that help."""
    try:
        with suppress(NotificationNotFound):
            return recomposed(user, reading.find(Scope(host.key_of(user, "user")), id), reply_subject)
    except Exception as error:
        logger.error("The mail of notification %s cannot be written again: %s", id, describe(error))
    return Original(settings.DEFAULT_FROM_EMAIL, reply_subject)


def recomposed(user: Any, row: Row, reply_subject: str) -> Original:
    key, site = host.key_of(user, "user"), site_for(row.tenant_id)
    rows, unchanged = mailed_with(key, row)
    items = [one.item(key, strict=True) for one in rows or [row]]
    message = Message.of(items[0])
    message[:], message.types = items, {registry.declared[item.type] for item in items}
    mail = compose(user, message, site)
    html = [line.text for page, _type in mail.alternatives for line in html_lines.of_html(str(page))]
    # These two are not run again, as they may make secrets or files. What they added must not pass for typed.
    has_more = any(
        one.overrides(name) for one in message.types for name in ("email_context", "prepare_email")
    )
    versions = [str(mail.body).splitlines(), html]
    return Original(str(mail.from_email), reply_subject, versions, exact=unchanged and not has_more)


def mailed_with(user: host.Key, row: Row) -> tuple[list[Row], bool]:
    """Read the notifications of a row's last mail, newest first, and say whether all are still as they were."""
    sent = Delivery.objects.filter(user=user, channel="email", state=Delivery.State.SENT)
    last = sent.filter(slot=row.slot, born=row.born).order_by("pk").last()
    members = (
        sent.filter(message=last.message).values_list("slot", "born", "event").distinct() if last else []
    )
    if not members or len(members) > (make_channel("email").max_items or len(members)):
        return [], False
    rows = []
    for slot, born, event_id in members:
        with suppress(NotificationNotFound):
            found = reading.find(Scope(user), ids.notification_id(user, slot, born), HELD)
            rows += [found] if found.event_id == event_id and found.type else []
    return sorted(rows, key=lambda one: -one.position), len(rows) == len(members)
