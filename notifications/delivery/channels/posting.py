"""What the channels that post over HTTPS have in common, and those whose URL a customer types."""

import json
import re
from collections.abc import Collection
from functools import cached_property
from string import punctuation
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote, urlsplit

from django.utils.translation import gettext as _
from yarl import URL

from notifications.delivery.channels import http
from notifications.delivery.channels.base import Message, SiteChannel
from notifications.types.errors import InvalidInput

if TYPE_CHECKING:
    from notifications.delivery.channels.http_client import Client

MAX_URL_LENGTH = 2048
# Parsers disagree on where the host ends once there is a backslash, a space or an @.
HTTPS_URL = re.compile(r"https://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?([/?#][^\s\\]*)?", re.IGNORECASE)


class HttpChannel(SiteChannel):
    """Posts with a client that it keeps for the next message."""

    def addresses(self, user: Any) -> list[str]:
        """A user has no address until a subclass says so. Bare addresses need none."""
        return []

    @cached_property
    def client(self) -> "Client":
        # Imported here, because every process loads this module, and aiohttp takes a tenth of a second.
        from notifications.delivery.channels.http_client import Client

        return Client()

    async def close(self) -> None:
        await self.client.close()


class UrlChannel(HttpChannel):
    """Posts JSON to https URLs on the public internet."""

    private_hosts: ClassVar[Collection[str]] = ()  # each a "host:port" that may be private

    def clean_address(self, value: str) -> str:
        text = value.strip()
        if len(text) > MAX_URL_LENGTH:
            message = _("{field} is longer than the limit of {limit} characters.")
            raise InvalidInput("address", message.format(field="address", limit=MAX_URL_LENGTH))
        try:
            if not (HTTPS_URL.fullmatch(text) and text.isprintable()):
                raise ValueError(text)
            url, parts = URL(text), urlsplit(text)
            (url.raw_host or "").encode("idna")  # Refuses an empty or overlong part, as the resolver would.
        except ValueError:
            raise InvalidInput(
                "address", _("The address must be an https URL, with no login in it.")
            ) from None
        # The path and the query stay as they were typed, because they may be signed.
        rest = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=punctuation)
        return f"https://{url.host_port_subcomponent}{rest}"

    def lane(self, address: str) -> str:
        return urlsplit(address).netloc

    async def post(self, message: Message, body: bytes, headers: dict[str, str]) -> http.Response:
        address = message.address or ""
        url = URL(address, encoded=True)
        is_listed = f"{url.host_subcomponent}:{url.port}" in {
            one.strip().lower() for one in self.private_hosts
        }
        headers = headers | {"Content-Type": "application/json"}
        return await self.client.post(
            address, body, headers, seconds=message.timeout, public_only=not is_listed
        )


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
