"""What the mail templates are given."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.utils import formats, timezone, translation
from django.utils.translation import gettext as _

from notifications.delivery.channels.base import Message, Site
from notifications.delivery.channels.email.unsubscribing import unsubscribe_url
from notifications.inbox.watch_reasons import WatchReason
from notifications.preferences import switches
from notifications.types import ids, registry, rendering, tenants
from notifications.types.base import BaseType
from notifications.types.items import Item
from notifications.types.text import isolate

# Common mail clients do not show an SVG picture.
SVG = re.compile(r"\.svgz?($|[?#])|^data:image/svg", re.IGNORECASE)
TINTS = ("#3b5bb5", "#1f7a6b", "#9a5a14", "#a03d6b", "#6a4bb0", "#52657a")  # behind a white initial

Line = dict[str, Any]


def context_of(
    user: Any,
    message: Message,
    site: Site,
    extras: Mapping[UUID, dict[str, Any]],
    watch: tuple[Item, WatchReason] | None,
) -> dict[str, Any]:
    item, has_account = None if message.digest else message.only_item, user is not None
    lines = [line_of(one, site, has_account) for one in message]
    for one, line in zip(message, lines, strict=True):
        members = [member for member in message.members.get(one.id, ()) if member.body]
        line["members"] = [line_of(member, site, has_account) for member in members]
        if url := extras.get(one.id, {}).get("url"):
            line["url"] = site.absolute(url)
    action_label = registry.declared.get(message[0].type, BaseType).action_label
    inbox_url, buttons = site.page("inbox") if has_account else None, [*lines[0]["actions"]] if item else []
    if (item or message.thread_title) and lines[0]["url"]:
        buttons.append({"label": action_label, "url": lines[0]["url"], "primary": not buttons})
    elif inbox_url and message.in_inbox:
        buttons.append({"label": _("See all notifications"), "url": inbox_url, "primary": True})
    return {
        "user": user,
        "notification": item,
        "thread_title": message.thread_title,
        "lines": lines[::-1]
        if message.thread_title
        else with_threads_together(lines)
        if message.digest
        else lines,
        "more": message.and_more,
        "title": title(message),
        "image": lines[0]["image"] if item else None,
        "tenant": message.tenant_name,
        "host": site.host,
        "sent_to": sent_to(user, message, site),
        "action_label": action_label,
        "buttons": buttons,
        "inbox_url": inbox_url,
        "preferences_url": preferences_url(message, site) if has_account else None,
        "unsubscribe_url": unsubscribe_url(user, message, site),
        "watch": watch and watch_of(*watch, site),
        "language": translation.get_language(),
        "direction": "rtl" if translation.get_language_bidi() else "ltr",
    }


def preferences_url(message: Message, site: Site) -> str:
    """Lead to the tenant's own page if the mail came by its lock, which the general page does not show."""
    has_lock = any(switches.is_optional(one, "email") for one in message.locked)
    # A confined request gets that page anyway, and is refused if it names another tenant.
    if has_lock and not tenants.configured().overrides("current"):
        return f"{site.page('preferences')}?{urlencode({'tenant': message.tenant.id})}"
    return site.page("preferences")


def line_of(item: Item, site: Site, has_account: bool) -> Line:
    name, image = (item.actor.name, item.actor.image) if item.actor else ("", None)
    # So that a template can stress the name, where it stands as a word of its own.
    before, found, after = item.text.partition(name) if name else (item.text, "", "")
    is_word = not (before[-1:].isalnum() or after[:1].isalnum())
    return {
        "notification": item,
        "text": item.text,
        "text_parts": {"before": before, "name": found, "after": after} if found and is_word else None,
        "body": item.body,
        "name": name,
        "image": site.absolute(image) if image and not SVG.search(image) else None,
        "initial": next(filter(str.isalnum, name), "").upper(),
        "tint": TINTS[sum(map(ord, name)) % len(TINTS)],
        "time": local_time(item.created_at),
        "url": site.opening(item) if has_account else item.links.email,
        "actions": [
            {"name": action.name, "label": action.label, "primary": action.primary, "url": url}
            for action, url in (site.buttons(item) if has_account else ())
        ],
    }


def with_threads_together(lines: list[Line]) -> list[Line]:
    """Give each thread of a digest a section of its own, oldest first and under a `heading`. They follow the rest."""
    threads, others = defaultdict(list), []
    for line in lines:
        item = line["notification"]
        if registry.declared[item.type].has_threads():
            threads[subject_of(item) or item.id].append(line)
        else:
            others.append(line)
    for thread in threads.values():
        thread.sort(key=lambda line: (line["notification"].created_at, line["notification"].event_id))
        thread[0]["heading"] = rendering.thread_title(thread[-1]["notification"])
    return others + [line for thread in threads.values() for line in thread]


def subject_of(item: Item) -> str | None:
    """Name an item's subject, whichever class stood for it."""
    label, _colon, key = item.subject.ref.partition(":") if item.subject else ("", "", "")
    return f"{ids.identity(label)}:{key}" if label else None


def is_about_one_thing(message: Message) -> bool:
    if message.digest:
        return False
    if message.thread_title or message.only_item:
        return True
    subjects = set(map(subject_of, message))
    return not message.more and len(subjects) == 1 and None not in subjects


def watch_of(item: Item, reason: WatchReason, site: Site) -> dict[str, str]:
    name = isolate(reason.narrowest_name)
    return {
        "reason": _("You watch {name}.").format(name=isolate(reason.watch.name)),
        "stop": _("Stop watching {name}").format(name=name) if name else _("Stop watching"),
        "url": f"{site.page('unwatch', item.id)}?for={reason.signed()}",
    }


def local_time(moment: datetime) -> str:
    local = timezone.localtime(moment)
    return f"{formats.date_format(local, 'DATETIME_FORMAT')} ({local.tzname()})"


def title(message: Message) -> str:
    if message.digest is None:
        return message.thread_title or message.title
    heading = _("Your daily digest: {news}") if message.digest == "daily" else _("Your weekly digest: {news}")
    return heading.format(news=message.summary)


def sent_to(user: Any, message: Message, site: Site) -> str:
    if user is None:
        sentence = _("{site} sent this to {account}. Times are in {zone}.")
    else:
        sentence = _("{site} sent this to the account {account}. Times are in {zone}.")
    account = isolate(str(message.address if user is None else user.get_username()))
    return sentence.format(site=site.host, account=account, zone=timezone.get_current_timezone())
