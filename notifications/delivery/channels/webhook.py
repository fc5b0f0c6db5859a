"""Webhooks as the Standard Webhooks specification has them: one signed POST for each event."""

import hmac
import time
from base64 import b64decode, b64encode
from typing import Any

from django.core.checks import CheckMessage, Error
from django.utils.translation import gettext_lazy

from notifications.delivery.channels.base import AddressGone, Message, Retry, Undeliverable
from notifications.delivery.channels.http import UrlChannel, as_json


class Webhook(UrlChannel):
    """An address is a URL. A subclass defines `secrets`."""

    label = gettext_lazy("Webhook")
    merges = False
    idempotent = True

    def secrets(self, address: str) -> list[str]:
        """List the `whsec_…` secrets to sign with: one, or two while the customer changes over."""
        raise NotImplementedError(f"{type(self).__name__} must define secrets(address).")

    def prepare(self, user: Any, message: Message) -> list[bytes]:
        super().prepare(user, message)
        try:
            keys = [key_of(secret) for secret in self.secrets(message.address or "")]
        except ValueError:
            keys = []
        if not keys:
            reason = "secrets() must give a list of whsec_ secrets, each 24 to 64 bytes in base64."
            raise Retry(reason=reason, code="not_configured")
        return keys

    async def deliver(self, user: Any, message: Message) -> None:
        data = message[0].as_json()
        body = as_json({"type": data["type"], "timestamp": data["created_at"], "data": data})
        # Each attempt is signed anew, because a receiver refuses an old signature.
        now = str(int(time.time()))
        signed = f"{message.id}.{now}.".encode() + body
        signatures = [
            f"v1,{b64encode(hmac.digest(key, signed, 'sha256')).decode()}" for key in message.prepared
        ]
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(signatures),
        }
        response = await self.post(message, body, headers)
        if response.status == 410:
            raise AddressGone(response)
        if 300 <= response.status < 400:
            raise Undeliverable(f"HTTP {response.status}. Redirects are not followed.")
        if not response.ok:
            # Even a 4xx is retried: the receiver's owner may yet mend its route or its secret.
            raise response.error(throttles=(429, 502, 503, 504), retried=range(400, 500))

    def check(self) -> list[CheckMessage]:
        if type(self).secrets is not Webhook.secrets:
            return []
        hint = "Subclass Webhook, and define secrets(address) to return a list of whsec_ secrets."
        return [Error(f"The channel {self.name!r} has nothing to sign with.", hint, id="notifications.E044")]


def key_of(secret: str) -> bytes:
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    key = b64decode(text + "=" * (-len(text) % 4), validate=True)
    if not 24 <= len(key) <= 64:
        raise ValueError("A secret has 24 to 64 bytes.")
    return key
