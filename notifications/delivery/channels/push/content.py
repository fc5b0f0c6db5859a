"""What a push says, whichever service carries it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from notifications.delivery.channels.base import Message, Site
from notifications.types.items import Button, Item
from notifications.types.text import storable

LINES = 4
LINE_BYTES = 250
MIN_TEXT_BYTES = 500
TTL_SECONDS = 3 * 24 * 3600


@dataclass(slots=True, kw_only=True)
class Content:
    title: str
    body: str = ""
    image: str | None = None
    link: str | None = None  # for an app
    actions: list[Button] = field(default_factory=list)
    tag: str
    replaces: bool = False  # whether a later push may have the same tag
    alerts_again: bool = False  # whether it alerts even when it replaces one
    urgent: bool = False
    ttl: int
    # APNs and FCM store one push for a phone that is offline. One with no notification must not take that place.
    stored: bool = True


def of(message: Message, site: Site) -> Content:
    """Word a push in the active language. A message with no items is a test."""
    if not message:
        title = _("Push works on this device.")
        return Content(title=title, tag="test", alerts_again=True, urgent=True, ttl=60, stored=False)
    resurfaces = any(one.resurface for one in message.types)
    urgent = any(one.urgent for one in message.types)
    ttl = max(map(seconds_to_live, message))
    if item := message.only_item:
        image = item.actor and item.actor.image
        return Content(
            title=message.with_tenant(item.text),
            body="\n".join(message.bodies(item)[::-1][:LINES]),
            image=site.absolute(image) if image else None,
            link=item.links.mobile,
            actions=list(item.actions),
            tag=item.bundle_key or item.id.hex,
            replaces=resurfaces or bool(item.bundle_key),
            alerts_again=resurfaces,
            urgent=urgent,
            ttl=ttl,
        )
    lines = [" – ".join([item.text, *message.bodies(item)[-1:]]) for item in message[:LINES]]
    if message.urgent:  # The newest one's text is the title.
        lines[0] = "".join(message.bodies(message[0])[-1:])
    return Content(
        title=message.with_tenant(message.title),
        body="\n".join(shortened(line, LINE_BYTES) for line in lines if line),
        link=None if message.in_inbox else message[0].links.mobile,
        tag=message.id or message[0].id.hex,
        urgent=urgent,
        ttl=ttl,
    )


def seconds_to_live(item: Item) -> int:
    """Say how long a service should keep the push. It is never 0, which Windows refuses."""
    left = (item.expires_at - timezone.now()).total_seconds() if item.expires_at else TTL_SECONDS
    return int(max(1, min(TTL_SECONDS, left)))


def app_alert(content: Content) -> dict[str, str]:
    """Give an app's title and body. A phone shows one line of a title, so a text that stands alone is the body."""
    return {"title": content.title, "body": content.body} if content.body else {"body": content.title}


def app_data(content: Content, message: Message) -> dict[str, Any]:
    """Give what an app needs in order to open the newest notification and to answer it."""
    data = {
        "id": str(message[0].id) if message else None,
        "type": message[0].type if message else None,
        "link": content.link,
        "unread_count": message.unread_count,
        "tenant": message.tenant and message.tenant.id,
        "image": content.image,
        "actions": [{"name": one.name, "label": one.label} for one in content.actions] or None,
    }
    return {name: value for name, value in data.items() if value is not None}


def fitted(content: Content, shape: Callable[[Content], object], limit: int) -> bytes:
    """Pack a push into `limit` bytes. The text is shortened. What would leave it too little room is left out."""
    content.title, content.body = storable(content.title[:limit]), storable(content.body[:limit])
    if len(whole := packed(shape(content))) <= limit:
        return whole
    extras: list[dict[str, Any]] = [{}, {"image": None}, {"actions": []}, {"link": None}]
    for without in extras:
        content = replace(content, **without)
        room = limit - len(packed(shape(replace(content, title="…", body=content.body and "…"))))
        if room >= MIN_TEXT_BYTES:
            break
    title = shortened(content.title, room - min(len(packed(content.body)), room // 2))
    body = content.body and shortened(content.body, room - len(packed(title)))
    return packed(shape(replace(content, title=title, body=body)))


def packed(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def shortened(text: str, limit: int) -> str:
    """Cut a text to `limit` bytes of JSON, where a character takes from one to six."""
    whole = storable(text[: limit + 1])
    if len(packed(whole)) <= limit:
        return whole
    kept = whole
    while kept and (excess := len(packed(kept + "…")) - limit) > 0:
        kept = kept[: -max(1, excess // 6)]
    return kept + "…"
