"""Slack, by incoming webhooks."""

from hashlib import sha256
from html import escape
from typing import Any

from notifications.delivery.channels.base import AddressGone, Message
from notifications.delivery.channels.http import UrlChannel, as_json
from notifications.delivery.channels.text import shorten

MAX_LENGTH = 4000  # Slack splits a longer text.
GONE = {
    "channel_is_archived",
    "channel_not_found",
    "no_active_hooks",
    "no_service",
    "no_service_id",
    "no_team",
    "team_disabled",
    "user_not_found",
}


class Slack(UrlChannel):
    """An address is the URL of an incoming webhook."""

    label = "Slack"
    concurrency = 1  # Slack takes about one message a second for each webhook.
    max_items = 20

    def lane(self, address: str) -> str:
        """Each webhook is a lane, because all share a host, but each has a rate limit of its own."""
        return f"{super().lane(address)}#{sha256(address.encode()).hexdigest()[:12]}"

    async def deliver(self, user: Any, message: Message) -> None:
        text = shorten(message.text_within(fits), message.link, fits)
        # Escaping stops mentions and disguised links, and `mrkdwn` stops *bold*. Slack links a bare URL by itself.
        body = {"text": escaped(text), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        response = await self.post(message, as_json(body), {})
        if not response.ok:
            is_gone = response.text.strip() in GONE or response.status == 410
            raise AddressGone(response) if is_gone else response.error()


def fits(text: str) -> bool:
    return len(escaped(text)) <= MAX_LENGTH


def escaped(text: str) -> str:
    return escape(text, quote=False)
