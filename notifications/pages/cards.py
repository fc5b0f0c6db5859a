"""Notifications as the list shows them. What cards have in common is worked out once a page."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cache
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext, ngettext_lazy

from notifications import Item, types
from notifications.items import timestamp

AGES = (
    (timedelta(days=365), ngettext_lazy("%d year ago", "%d years ago")),
    (timedelta(days=30), ngettext_lazy("%d month ago", "%d months ago")),
    (timedelta(weeks=1), ngettext_lazy("%d week ago", "%d weeks ago")),
    (timedelta(days=1), ngettext_lazy("%d day ago", "%d days ago")),
    (timedelta(hours=1), ngettext_lazy("%d hour ago", "%d hours ago")),
    (timedelta(minutes=1), ngettext_lazy("%d minute ago", "%d minutes ago")),
)
TINTS = 6


def cards(items: Iterable[Item]) -> list[dict[str, Any]]:
    """Dicts of strings, which a template reads and prints fastest."""
    now, ago, action = timezone.now(), cache(minutes_ago), cache(action_label)
    return [
        {
            "id": str(item.id),
            # A bundle stays the same card when a newer member comes to stand for it. Snoozed ones are listed singly.
            "key": item.bundle_key if item.bundle_key and not item.snoozed_until else str(item.id),
            "snoozed_until": item.snoozed_until,
            "state": state_of(item),
            "text": item.text,
            "initial": item.actor.name[:1].upper() if item.actor else "",
            "tint": str(sum(map(ord, item.actor.name)) % TINTS) if item.actor else "",
            "created_at": timestamp(item.created_at),
            "age": ago((now - item.created_at) // timedelta(minutes=1)),
            "action": action(item.type) if item.links.web else "",
        }
        for item in items
    ]


def state_of(item: Item) -> str:
    if item.snoozed_until:
        return "snoozed"
    return "archived" if item.archived_at else "read" if item.read_at else "unread"


def action_label(type_name: str) -> str:
    return str(types.declared().get(type_name, types.NotificationType).action_label)


def minutes_ago(minutes: int) -> str:
    age = timedelta(minutes=minutes)
    return next((text % (age // unit) for unit, text in AGES if age >= unit), None) or gettext("Just now")
