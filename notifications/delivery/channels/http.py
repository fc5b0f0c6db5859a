"""Posting over HTTPS: the client, its guard against private addresses, and the channels that are built on it.

aiohttp is imported where it is used, because every process loads this module and that takes a tenth of a second.
"""

import asyncio
import json
import os
import re
import socket
import ssl
import urllib.request
from collections.abc import Collection, Container, Mapping
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from functools import cache, cached_property, lru_cache
from ipaddress import IPv6Address, ip_address, ip_network
from string import punctuation
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from urllib.parse import quote, urlsplit

from django.utils import timezone
from django.utils.translation import gettext as _
from yarl import URL

from notifications.delivery.channels import base
from notifications.delivery.channels.base import (
    BadAddress,
    DeliveryError,
    OutcomeUnknown,
    Retry,
    Throttled,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.channels.text import strip_invisible
from notifications.types.errors import InvalidInput

if TYPE_CHECKING:
    from aiohttp import ClientSession

CALL_SECONDS = 20  # for a whole HTTP call, connecting included
CONNECT_SECONDS = 10
# How long an idle connection is kept. A request that is written just as the server closes has an unknown outcome,
# so each is below a usual limit: 5 seconds for web servers, and 60 for large services' load balancers.
KEEP_ALIVE_SECONDS = 4
PUSH_KEEP_ALIVE_SECONDS = 50
MAX_ANSWER_BYTES = 4096
# Parsers disagree on where the host ends once there is a backslash, a space or an @.
HTTPS_URL = re.compile(r"https://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?([/?#][^\s\\]*)?", re.IGNORECASE)

GLOBAL_IPV6 = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# In some versions of Python, `is_global` lets these through. The last is Azure's host agent.
NOT_PUBLIC = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20", "168.63.129.16/32")
]


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str

    def __str__(self) -> str:
        return f"HTTP {self.status} {self.text}".strip()

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after(self) -> timedelta | None:
        """The wait in the Retry-After header, which holds either seconds or a date."""
        value = self.headers.get("Retry-After", "").strip()
        try:
            if value.isdigit():
                return timedelta(seconds=min(int(value), 10**9))
            at = parsedate_to_datetime(value)
            return at.replace(tzinfo=at.tzinfo or UTC) - timezone.now()
        except (ValueError, OverflowError):
            return None

    def json(self) -> dict[str, Any]:
        """Read the body as an object. Empty if it is none, as when a gateway answers in the service's place."""
        try:
            found = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}

    def error(
        self,
        detail: str = "",
        *,
        pauses: Container[int] = (),
        throttles: Container[int] = (),
        retried: Container[int] = (),
    ) -> DeliveryError:
        """Judge a refusal by its status alone. A channel first looks for what is particular to its service.

        `pauses` are about the whole account or host, and `throttles` about the one address.
        """
        if self.status in throttles:
            return Throttled(self.retry_after, detail or self)
        if self.status in pauses or self.status == 429:
            return Unavailable(detail or self, self.retry_after, code="busy")
        if self.status == 504:  # A gateway that gave up waiting may have passed the message on.
            return OutcomeUnknown(detail or self, code="busy")
        if self.status >= 500 or self.status in retried:
            return Retry(self.retry_after, detail or self)
        return Undeliverable(detail or self)


class Client:
    """Posts over connections that it keeps until it is closed. It follows no redirect and keeps no cookie."""

    def __init__(self, keep_alive: float = KEEP_ALIVE_SECONDS) -> None:
        self.keep_alive = keep_alive
        self.sessions: dict[bool, ClientSession] = {}
        self.proxy_for = cache(proxy_for)

    async def post(
        self, address: str, body: bytes, headers: dict[str, str], *, seconds: float, public_only: bool = False
    ) -> Response:
        """Post a body. Raises Unavailable if it did not leave, and OutcomeUnknown if it left and got no answer."""
        import aiohttp

        seconds = min(seconds, CALL_SECONDS)
        url = URL(address, encoded=True)  # Requoting would change a token in the path or the query.
        proxy, target, name = self.proxy_for(url.origin()), url, None
        try:
            if proxy and public_only:
                # The proxy is given the address that was checked, or it would resolve the name again.
                target, name = url.with_host(await public_address(url)), url.raw_host
                headers = headers | {"Host": url.host_port_subcomponent or ""}
            async with self.session(guarded=public_only and not proxy).post(
                target,
                data=body,
                headers=headers,
                proxy=proxy,
                server_hostname=name,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, connect=min(CONNECT_SECONDS, seconds / 2)),
            ) as response:
                try:
                    said = await response.content.readexactly(MAX_ANSWER_BYTES)
                except asyncio.IncompleteReadError as whole:
                    said = whole.partial
                except (TimeoutError, aiohttp.ClientError):
                    said = b""  # The status has come, and it decides the outcome.
        except (aiohttp.ConnectionTimeoutError, socket.gaierror):
            raise Unavailable(f"No connection to {url.host}.") from None
        except aiohttp.InvalidURL:  # such as an IP address in an old spelling, which could pass for a name
            raise BadAddress("The URL is not valid.") from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unavailable(f"The proxy answered {error.status}.") from None
        except (aiohttp.ClientConnectorError, NotPublic) as error:
            if isinstance(cause := getattr(error, "os_error", error), NotPublic):
                raise BadAddress(cause) from None
            raise Unavailable(error) from None
        except TimeoutError:
            raise OutcomeUnknown(f"No answer in {seconds:g} seconds.") from None
        except (aiohttp.ClientError, OSError) as error:
            # Only the error's name, because its text holds the whole URL.
            raise OutcomeUnknown(type(error).__name__, code="unreachable") from None
        text = said.decode(errors="replace")
        # Servers quote the path in their errors, and it is often the secret.
        if len(url.raw_path_qs) > 1:
            text = text.replace(url.raw_path_qs, "/")
        return Response(response.status, response.headers, text)

    def session(self, guarded: bool) -> "ClientSession":
        import aiohttp

        if guarded not in self.sessions:
            connector = aiohttp.TCPConnector(
                limit=0,  # The lane limits how many requests are open.
                keepalive_timeout=self.keep_alive,
                ssl=tls_context(),
                socket_factory=public_socket if guarded else None,
            )
            self.sessions[guarded] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=["Accept-Encoding"],
                auto_decompress=False,
            )
        return self.sessions[guarded]

    async def close(self) -> None:
        while self.sessions:
            await self.sessions.popitem()[1].close()


def proxy_for(url: URL) -> URL | None:
    """Find the proxy that HTTPS_PROXY and NO_PROXY choose."""
    proxy = urllib.request.getproxies().get("https")
    if not proxy or url.scheme != "https" or urllib.request.proxy_bypass(f"{url.raw_host}:{url.port}"):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def tls_context() -> ssl.SSLContext:
    return load_certificates(os.environ.get("SSL_CERT_FILE"))


@lru_cache(maxsize=4)  # Reading the system's certificates takes longer than a request.
def load_certificates(file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=file)
    context.set_alpn_protocols(["http/1.1"])
    return context


class NotPublic(OSError):
    def __init__(self) -> None:
        super().__init__("The address is not on the public internet.")


def is_public(text: str) -> bool:
    """Say whether an IP address is on the public internet. One that wraps an IPv4 address is judged by that."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in NAT64:
            return is_public(str(ip_address(address.packed[-4:])))
        if address not in GLOBAL_IPV6:
            return False
    return address.is_global and not address.is_multicast and not any(address in one for one in NOT_PUBLIC)


def may_be_public(host: str) -> bool:
    """Judge a URL's host without resolving it, since a name may resolve otherwise by the time that it is called."""
    try:
        return is_public(host)
    except ValueError:
        top_level = host.rstrip(".").rpartition(".")[2]
        # A number there is an IP address in an old spelling, such as 127.1, which is never called.
        return top_level != "localhost" and not top_level.isdigit()


def public_socket(target: tuple[Any, ...]) -> socket.socket:
    """Make the socket for a connection. Checked here, a name cannot resolve to one address and reach another."""
    family, socket_type, protocol, _name, address = target
    if not is_public(address[0]):
        raise NotPublic
    return socket.socket(family, socket_type, protocol)


async def public_address(url: URL) -> str:
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    for *_socket, address in found:
        if is_public(str(address[0])):
            return str(address[0])
    raise NotPublic


class HttpChannel(base.SiteChannel):
    """Posts with a client that it keeps for the next message."""

    addresses = base.no_addresses

    @cached_property
    def client(self) -> Client:
        return Client()

    async def close(self) -> None:
        await self.client.close()


class UrlChannel(HttpChannel):
    """Posts JSON to https URLs that customers type, and so only to the public internet."""

    private_hosts: ClassVar[Collection[str]] = ()  # each a "host:port" that may be private

    def clean_address(self, value: str) -> str:
        text = base.stripped("address", strip_invisible(value), base.MAX_URL_LENGTH)
        try:
            if not (HTTPS_URL.fullmatch(text) and text.isprintable()):
                raise ValueError(text)
            url, parts = URL(text), urlsplit(text)
            (url.raw_host or "").encode("idna")  # Refuses an empty or overlong part, as the resolver would.
        except ValueError:
            message = _("The address must be an https URL, with no login in it.")
            raise InvalidInput("address", message) from None
        if not (self.is_listed(url) or may_be_public(url.raw_host or "")):
            raise InvalidInput("address", _("The address is not on the public internet."))
        # The path and the query stay as they were typed, because they may be signed.
        rest = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=punctuation)
        return f"https://{url.host_port_subcomponent}{rest}"

    def lane(self, address: str) -> str:
        return urlsplit(address).netloc

    def is_listed(self, url: URL) -> bool:
        return f"{url.host_subcomponent}:{url.port}" in {one.strip().lower() for one in self.private_hosts}

    async def post(self, message: base.Message, body: bytes, headers: dict[str, str]) -> Response:
        address = message.address or ""
        public_only = not self.is_listed(URL(address, encoded=True))
        headers = headers | {"Content-Type": "application/json"}
        return await self.client.post(
            address, body, headers, seconds=message.timeout, public_only=public_only
        )


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
