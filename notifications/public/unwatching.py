"""Unwatching as the pages and the API offer it: from a notification."""

import logging

from django.utils.translation import gettext as _

from notifications.inbox import watch_reasons
from notifications.inbox.watch_reasons import WatchReason
from notifications.models import Watch
from notifications.preferences import watches
from notifications.public.inbox import Inbox
from notifications.public.watching import read_token, token_for
from notifications.types import registry
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput
from notifications.types.items import Item

logger = logging.getLogger("notifications")

NOTHING_REPLACED = "none"


def targets_of(item: Item) -> list[str]:
    """List what a notification is about, the narrowest first. Where there is nothing, the error says why."""
    if not registry.declared.get(item.type, BaseType).overrides("watched"):
        raise InvalidInput("id", _("Notifications of this type do not come from watching."))
    try:
        targets = watch_reasons.targets_of(item.type, item.event_id)
    except Exception:
        logger.exception("The watched() of type %r failed.", item.type)
        targets = []
    if not targets:
        raise InvalidInput("id", _("What this notification is about can no longer be found."))
    return targets


def reason_for(inbox: Inbox, item: Item, targets: list[str]) -> WatchReason | None:
    return watch_reasons.find(inbox.key, item, targets, tenant=inbox.tenant_id)


def tenant_of(item: Item) -> str | None:
    """Say where a choice must be stored to stop the next one like this. A tenant's inbox also shows general ones."""
    return item.tenant.id if item.tenant else None


def unwatch(inbox: Inbox, item: Item, target: str) -> None:
    watches.unwatch(inbox.key, tenant_of(item), target)


def undo_token(inbox: Inbox, item: Item, reason: WatchReason | None, target: str) -> str:
    """Note what `undo` needs. An unwatch takes the place of a watch of the same object, and so loses its name."""
    if reason is None:
        return ""
    watch = reason.watch
    if watch.value != target or tenant_of(item) not in (None, watch.tenant):
        return NOTHING_REPLACED
    return token_for(inbox.key, watches.Watchable(target, watch.name, watch.url))


def undo(inbox: Inbox, item: Item, target: str, token: str) -> None:
    if token == NOTHING_REPLACED:
        Watch.objects.filter(
            user=inbox.key, tenant=tenant_of(item) or "", target=target, watching=False
        ).delete()
    else:
        watches.watch(inbox.key, tenant_of(item), read_token(inbox.key, token))
