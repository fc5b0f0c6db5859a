"""Renders the cards of a list, each with its type's template."""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.http import HttpRequest
from django.template.loader import get_template, select_template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString
from django.utils.text import Truncator
from django.utils.timesince import timeuntil
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, ngettext_lazy, pgettext

from notifications import Inbox, Item
from notifications.pages.base import tenant_query
from notifications.types import base, logs, registry
from notifications.types.items import Party
from notifications.types.text import isolate

logger = logging.getLogger("notifications")

AGES = (
    (timedelta(days=365), ngettext_lazy("%d year ago", "%d years ago")),
    (timedelta(days=30), ngettext_lazy("%d month ago", "%d months ago")),
    (timedelta(weeks=1), ngettext_lazy("%d week ago", "%d weeks ago")),
    (timedelta(days=1), ngettext_lazy("%d day ago", "%d days ago")),
    (timedelta(hours=1), ngettext_lazy("%d hour ago", "%d hours ago")),
    (timedelta(minutes=1), ngettext_lazy("%d minute ago", "%d minutes ago")),
)
TINTS = 6
MAX_MENU_NAME = 40
CARD = "notifications/card.html"


class Cards:
    """Builds the context of each card. What they share is translated and escaped once."""

    def __init__(self, request: HttpRequest, inbox: Inbox, tab: str = "", opened: int | None = None) -> None:
        """`opened` is when the user opened the bundle that is listed, in milliseconds. That read its new members."""
        self.inbox, self.tab, self.opened, self.now = inbox, tab, opened, timezone.now()
        self.root = reverse("notifications:inbox")
        self.mute_label = _("Mute {name}")
        labels = {
            "unread": _("Unread"),
            "mark_read": _("Mark as read"),
            "mark_unread": _("Mark as unread"),
            "more": _("More actions"),
            "to_inbox": _("Move to inbox"),
            "archive": pgettext("verb", "Archive"),
            "snooze_hour": _("Snooze for an hour"),
            "snooze_day": _("Snooze for a day"),
            "snooze_week": _("Snooze for a week"),
            "details": _("Details"),
            "delete": _("Delete"),
        }
        self.shared = {
            "request": request,
            "user": inbox.user,
            "query": escape(tenant_query(inbox)),
            **{f"{name}_label": escape(label) for name, label in labels.items()},
        }
        self.age = cache(lambda minutes: escape(age_in_words(timedelta(minutes=minutes))))
        self.action = cache(lambda type_name: escape(action_label(type_name)))

    def render(self, items: Iterable[Item], *, bundled: bool) -> SafeString:
        templates: dict[str, Any] = {}
        html = []
        for item in items:
            context = self.context(item, bundled=bundled)
            try:
                if item.type not in templates:
                    templates[item.type] = select_template([f"notifications/cards/{item.type}.html", CARD])
                html.append(templates[item.type].render(context))
            except Exception as error:
                logs.note_private(error, logs.in_payload(item.payload))
                # One type's template must not take the whole list down, with the button that deletes its card.
                logger.exception("The card template of type %r failed.", item.type)
                html.append(get_template(CARD).render(context))
        return SafeString("".join(html))

    def context(self, item: Item, *, bundled: bool = False) -> dict[str, Any]:
        id, name = SafeString(item.id), item.actor.name if item.actor else ""
        is_bundle = item.bundle_size > 1
        delay = timeuntil(item.snoozed_until) if item.snoozed_until else ""
        context = {
            **self.shared,
            "notification": item,
            "id": id,
            # A bundle stays the same card when a newer member comes to stand for it.
            "key": (bundled and item.bundle_key) or id,
            "state": state_of(item),
            "url": escape(f"{self.root}/{id}"),
            "text": item.text,
            "body": item.body,
            "has_actor": bool(name),
            "initial": next(filter(str.isalnum, name), "").upper(),
            "tint": str(sum(map(ord, name)) % TINTS),
            "image": item.actor and item.actor.image,
            "created_at": item.created_at.isoformat(),
            "age": self.age((self.now - item.created_at) // timedelta(minutes=1)),
            "delay": delay,
            "returns": delay and _("Back in %(delay)s") % {"delay": delay},
            "tenant": item.tenant.name if item.tenant and self.inbox.tenant_id is None else "",
            "action": self.action(item.type) if item.links.web and not is_bundle else "",
            "stays": not (item.links.web or is_bundle),
            "answerable": bool(item.actions or item.answer),
            # A bundle's card names only one of its actors.
            "mute_actor": "" if is_bundle else self.mute(item.actor),
            "mute_subject": self.mute(item.subject),
            "reply_url": item.can_reply
            and SafeString(f"{escape(self.root)}/{id}/reply{self.shared['query']}"),
        }
        if self.opened and item.read_at and milliseconds(item.read_at) >= self.opened:
            context["new_label"] = pgettext("notification", "New")
        if is_bundle:
            tab = {self.tab: "true"} if self.tab else {}
            context["members_url"] = self.root + tenant_query(self.inbox, bundle=item.bundle_key, **tab)
            label = ngettext("Show {count} notification", "Show all {count}", item.bundle_size)
            context["members_label"] = label.format(count=item.bundle_size)
        return context

    def mute(self, party: Party | None) -> str:
        return self.mute_label.format(name=short_name(party)) if party and party.name else ""


def milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def short_name(party: Party) -> str:
    name = party.name
    return isolate(name if len(name) <= MAX_MENU_NAME else Truncator(name).chars(MAX_MENU_NAME))


def state_of(item: Item) -> str:
    if item.snoozed_until:
        return "snoozed"
    return "archived" if item.archived_at else "read" if item.read_at else "unread"


def action_label(type_name: str) -> str:
    return str(registry.declared.get(type_name, base.BaseType).action_label)


def age_in_words(age: timedelta) -> str:
    return next((text % (age // unit) for unit, text in AGES if age >= unit), None) or _("Just now")
