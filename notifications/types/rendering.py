"""Runs a type's own code on a stored notification, for its texts and links in the active language and zone."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import tzinfo
from functools import cache, lru_cache
from urllib.parse import urljoin

from django.conf import settings
from django.conf.urls.i18n import is_language_prefix_patterns_used
from django.urls import get_script_prefix, translate_url
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from notifications import conf
from notifications.types import arguments, logs, registry, text
from notifications.types.base import BaseType
from notifications.types.items import Button, Item, Links
from notifications.types.text import APP, safe_url

logger = logging.getLogger("notifications")

decode = json.JSONDecoder(parse_float=arguments.finite, parse_constant=arguments.finite).decode


def plain_text() -> str:
    """Give what a card says when its type's code has failed."""
    return _("This notification can no longer be shown.")


def render_card(item: Item, payload: str, payload_types: str | None, answered_by: str | None) -> Item:
    """Do as `render`, but whatever fails, keep the item usable, as a plain card."""
    try:
        render(item, payload, payload_types, answered_by)
    except Exception as error:
        logs.note_private(error, logs.in_payload(payload))
        logger.exception("Notification %s of type %r cannot be shown.", item.id, item.type)
        item.text, item.body, item.actions, item.payload = plain_text(), None, [], {}
        item.can_reply = False
        item.links = completed(BaseType().links(item))
    return item


def render(item: Item, payload: str, payload_types: str | None, answered_by: str | None) -> Item:
    """Fill in the payload, texts, links and buttons."""
    declared = registry.declared[item.type]()
    item.payload = {**decode(payload)}  # Refuses JSON that is no object.
    item.payload_types = decode(payload_types) if payload_types else {}
    if item.payload_version < declared.payload_version:
        upgraded = declared.upgrade(decode(payload), item.payload_version)
        payload = arguments.encode_payload(upgraded)
        item.payload_types = text.moved_types(item.payload, item.payload_types, upgraded)
        item.payload, item.payload_version = decode(payload), declared.payload_version
    word(declared, item, answered_by)
    item.links = completed(declared.links(item))
    item.can_reply = declared.overrides("reply")
    item.payload = decode(payload)  # The type's code may have added values that are not for the reader.
    return item


def word(declared: BaseType, item: Item, answered_by: str | None) -> None:
    """Fill in an item's text, its body, and its buttons or its answer."""
    is_bundle = item.bundle_size > 1 and bool(declared.bundle_text)
    sentence = plain(declared.render_bundle(item) if is_bundle else reworded(declared, "text", item))
    item.text = text.isolate_in(sentence, names_in(item))
    if is_bundle:
        # A body, buttons or an answer would be those of one member, and read as those of all.
        item.answer = None
        return
    if declared.body or item.wordings:
        item.body = plain(reworded(declared, "body", item)).strip() or None
    if item.answer is None:
        item.actions = [Button(one.name, str(one.label), one.primary) for one in declared.actions]
    elif action := declared.action_named(item.answer.action):
        done = action.done and declared.fill(action.done, item, user=answered_by or _("Someone"))
        item.answer = replace(item.answer, text=plain(done or action.label))


def thread_title(item: Item) -> str:
    """Fill in the title of the thread that a rendered item belongs to. Empty if its type has none."""
    declared = registry.declared.get(item.type, BaseType)()
    if not declared.has_threads():
        return ""
    return plain(reworded(declared, "thread_title", item)).strip() or item.text


def reworded(declared: BaseType, field: str, item: Item) -> str:
    """Fill in a text, by the first of its wordings that works for this item, or else by the code's."""
    for wording in item.wordings.get(field, ()) if item.wordings else ():
        text = try_wording(item, field, wording)
        if text is not None and (text.strip() or field == "body"):
            return text
    return filled(declared, field, item)


def try_wording(item: Item, field: str, wording: str) -> str | None:
    """Fill in a wording. None if the item lacks a value for it."""
    # On an instance, so that a type's own `render` finds it as `self.text`.
    setattr(declared := registry.declared[item.type](), field, wording)
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        return filled(declared, field, item)
    return None


def filled(declared: BaseType, field: str, item: Item) -> str:
    return declared.render(item) if field == "text" else declared.fill(getattr(declared, field) or "", item)


@contextmanager
def locale(language: str, zone: tzinfo) -> Iterator[None]:
    with translation.override(language), timezone.override(zone):
        yield


def plain(value: object) -> str:
    """Make plain text, with no "safe" mark. A lone surrogate fails here, and not in the page."""
    return str(value).encode().decode()


def names_in(item: Item) -> Iterator[str]:
    yield from (party.name for party in (item.actor, item.subject, item.tenant) if party)
    yield from (leaf for _path, leaf in text.leaves(item.payload) if isinstance(leaf, str))


# Links


def completed(links: Links) -> Links:
    """Drop the unsafe links, fill the gaps from `web`, and make the mail's link absolute."""
    web, site = safe_url(links.web), conf.setting("SITE_URL")
    mobile = safe_url(links.mobile, APP) or safe_url(links.mobile) or web
    email = (safe_url(links.email) or web) if site else None
    return Links(web, mobile, origin_of(site) + email if email and email.startswith("/") else email)


@cache
def origin_of(site: str) -> str:
    """Give the site's scheme and host. A link's path already holds any prefix that the site is served under."""
    return urljoin(site, "/").removesuffix("/")


def in_active_language(url: str | None) -> str | None:
    """Give a path the reader's language prefix. Under i18n_patterns, it was copied with the sender's."""
    if not url or not is_language_prefix_patterns_used(settings.ROOT_URLCONF)[0]:
        return url
    return translated(url, translation.get_language() or settings.LANGUAGE_CODE, get_script_prefix())


@lru_cache(maxsize=1024)
def translated(url: str, language: str, script_prefix: str) -> str:
    if not url.startswith(script_prefix):
        return url
    path = "/" + url.removeprefix(script_prefix)
    made_in = path.split("/")[1] if translation.get_language_from_path(path) else settings.LANGUAGE_CODE
    try:
        # Outside a request the language can be "en-us", where only /en/ is served.
        served = translation.get_supported_language_variant(language)
    except LookupError:
        served = translation.get_supported_language_variant(settings.LANGUAGE_CODE)
    with translation.override(made_in):
        found = translate_url(path, served)
    return url if found == path else found
