"""Slack, by incoming webhooks."""

import re
from hashlib import sha256
from html import escape
from typing import Any

from notifications.delivery.channels import base
from notifications.delivery.channels.base import (
    AddressGone,
    Message,
    OutcomeUnknown,
    Retry,
    Unavailable,
    Undeliverable,
    link_of,
)
from notifications.delivery.channels.posting import UrlChannel, as_json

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
        link = escape(link_of(message), quote=False)
        link = f"\n{link}" if 0 < len(link) < MAX_LENGTH // 2 else ""
        text = shortened(escape(base.plain_text(message), quote=False), MAX_LENGTH - len(link))
        # Escaping stops mentions and disguised links, and `mrkdwn` stops *bold*. Slack links a bare URL by itself.
        body = {"text": text + link, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        response = await self.post(message, as_json(body), {})
        if response.ok:
            return
        if response.text.strip() in GONE or response.status == 410:
            raise AddressGone(response)
        if response.status == 429:
            raise Unavailable(response, response.retry_after, code="busy")
        if response.status == 504:
            raise OutcomeUnknown(response, code="busy")
        raise Retry(response.retry_after, response) if response.status >= 500 else Undeliverable(response)


def shortened(escaped: str, limit: int) -> str:
    return escaped if len(escaped) <= limit else re.sub(r"&\w*$", "", escaped[: limit - 1]) + "…"
