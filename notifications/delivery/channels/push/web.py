"""Web Push: a push for a browser, encrypted (RFC 8291), signed (RFC 8292) and posted to its service (RFC 8030)."""

from functools import partial
from typing import Any

from django.utils import translation
from pywebpush import WebPusher

from notifications.delivery import vapid
from notifications.delivery.channels import http
from notifications.delivery.channels.base import (
    AddressGone,
    BadAddress,
    DeliveryError,
    Message,
    Site,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.channels.push.content import Content, fitted
from notifications.models import Device

# RFC 8291 leaves room for 3,993 bytes, but not every service passes that much on to a phone.
MAX_BYTES = 2000


def payload(message: Message, site: Site, content: Content) -> dict[str, Any]:
    """Give a push the declarative shape, which Safari shows without a service worker."""
    if not message:
        page = site.page("preferences")
    elif message.in_inbox and not message.only_item:
        page = site.page("inbox")
    else:
        page = site.opening(message[0])
    shown: dict[str, Any] = {
        "title": content.title,
        "body": content.body or None,
        "icon": content.image,
        "navigate": page,
        "tag": content.tag,
        "renotify": content.alerts_again or None,
        "lang": translation.get_language(),
        "dir": "rtl" if translation.get_language_bidi() else "ltr",
        "timestamp": int(message[0].created_at.timestamp() * 1000) if message else None,
        "app_badge": message.unread_count,  # Safari read it here until mid-2025.
    }
    if content.actions:
        shown["actions"] = [
            {"action": action.name, "title": action.label, "navigate": url}
            for action, url in site.buttons(message[0])
        ]
    push = {
        "notification": {name: value for name, value in shown.items() if value is not None},
        "app_badge": message.unread_count,
    }
    # Safari drops a declarative push whose link is not absolute. Without the mark, the service worker shows it.
    return {"web_push": 8030, **push} if site.url else push


class Sender:
    def __init__(self) -> None:
        self.client = http.Client(keep_alive=http.PUSH_KEEP_ALIVE_SECONDS)

    async def send(self, device: Device, message: Message, content: Content) -> None:
        # The settings may have changed since the device was stored.
        if not vapid.is_on():
            raise Unavailable(vapid.problem() or "Web Push is off.", code="not_configured")
        if not vapid.is_allowed(device.service):
            raise Undeliverable(f"{device.service} is not in PUSH_HOSTS.", code="not_configured")
        headers = {
            "Authorization": vapid.authorization(device.service),
            "Content-Encoding": "aes128gcm",
            "Content-Type": "application/octet-stream",
            "TTL": str(content.ttl),
            "Urgency": "high" if content.urgent else "normal",
        }
        # For a device that is offline, a service keeps few pushes that have a Topic. Apple's refuses most topics.
        if content.replaces and not device.service.endswith(".push.apple.com"):
            headers["Topic"] = content.tag.zfill(32)
        pusher = WebPusher(
            {"endpoint": device.endpoint, "keys": {"p256dh": device.p256dh, "auth": device.auth}}
        )
        body = pusher.encode(fitted(content, partial(payload, message, message.prepared), MAX_BYTES))["body"]
        response = await self.client.post(device.endpoint, body, headers, seconds=message.timeout)
        if not response.ok:
            raise refusal(device, response)

    async def close(self) -> None:
        await self.client.close()


def refusal(device: Device, response: http.Response) -> DeliveryError:
    status = response.status
    detail = f"{response} {response.headers.get('X-WNS-ERROR-DESCRIPTION', '')}".strip()
    if status in (404, 410):
        return AddressGone(detail, code="device_gone")
    if status in (401, 403) or "VapidPkHashMismatch" in response.text:
        if device.vapid_key != vapid.public_key():
            return BadAddress(f"{detail} (it subscribed under another VAPID key)", code="key_refused")
        return Undeliverable(detail, code="key_refused")
    return response.error(detail, throttles=(406, 429), retried=[408])  # Windows throttles with 406.
