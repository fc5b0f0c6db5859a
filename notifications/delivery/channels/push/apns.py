"""Apple's push service for apps: a provider token, and many requests at once on one HTTP/2 connection.

APNs takes only HTTP/2, which aiohttp lacks. pyreqwest reads the answers that follow a GOAWAY, and sends again only what
the server has not taken. httpx loses those answers, and libcurl repeats requests whose connection was cut.
"""

import os
import time
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pyreqwest.client import Client as Session
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import RequestError
from pyreqwest.proxy import ProxyBuilder
from yarl import URL

from notifications import conf
from notifications.delivery.channels.base import (
    AddressGone,
    BadAddress,
    DeliveryError,
    Message,
    OutcomeUnknown,
    Retry,
    Throttled,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.channels.http import CALL_SECONDS, CONNECT_SECONDS, Response, proxy_for
from notifications.delivery.channels.push import apple
from notifications.delivery.channels.push.content import Content, app_alert, app_data, fitted, packed
from notifications.models import Device
from notifications.types.logs import describe

ORIGIN, SANDBOX_ORIGIN = "https://api.push.apple.com", "https://api.sandbox.push.apple.com"
REQUIRED, OPTIONAL = ("KEY", "KEY_ID", "TEAM_ID", "TOPIC"), ("SANDBOX_KEY", "SANDBOX_KEY_ID", "URL")
KEYS = ("KEY", "SANDBOX_KEY")  # A new key of Apple's covers only one of the two environments.
MAX_BYTES = 4096
TOKEN_SECONDS = 40 * 60  # Apple refuses a token older than an hour, and a new one sooner than 20 minutes.
SERVER_ERROR_WAIT = timedelta(minutes=15)  # as Apple asks
LANE_FAULTS = ("BadTopic", "MissingTopic", "TopicDisallowed", "BadPath", "TooManyProviderTokenUpdates")
# Two of these find a connection that died in silence, so the repeat of a push that timed out goes on a new one.
PING_INTERVAL = timedelta(seconds=CALL_SECONDS / 2)

# How pyreqwest words the causes of an error. With any other, the push may have arrived.
NO_CONNECTION = "client error (Connect)"
NOT_TAKEN = (
    "connection error received",  # GOAWAY, for a stream after the last that the server took
    "stream error received: refused stream",
    "client error (Canceled)",  # The connection ended before the request was written.
)


class ProviderToken:
    def __init__(self, pem: str, key_id: str, team_id: str) -> None:
        key = load_pem_private_key(pem.encode(), password=None)
        if not (isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1)):
            raise ValueError("It is not the P-256 key of a .p8 file.")
        self.key, self.key_id, self.team_id = key, key_id, team_id
        self.header, self.issued_at = "", 0

    def authorization(self, refused: str | None = None) -> str:
        if self.header == refused or not 0 <= time.time() - self.issued_at < TOKEN_SECONDS:
            self.issued_at = int(time.time())
            claims = {"iss": self.team_id, "iat": self.issued_at}
            self.header = "bearer " + jwt.encode(claims, self.key, "ES256", {"kid": self.key_id})
        return self.header


load = lru_cache(maxsize=2)(ProviderToken)  # A process keeps its token from one task to the next.


def credentials(name: str) -> ProviderToken:
    """Load one of KEYS, which is given as a path or as the file's text. Raises OSError or ValueError."""
    given = conf.setting("APNS")
    key, key_id = str(given[name]).strip(), given.get(f"{name}_ID")
    if not key_id:
        raise ValueError(f"{name}_ID is missing.")
    return load(key if "PRIVATE KEY" in key else Path(key).read_text(), key_id, given["TEAM_ID"])


def payload(message: Message, content: Content) -> dict[str, Any]:
    return {"aps": {"alert": app_alert(content), **apple.aps(message, content)}, **app_data(content, message)}


class Sender:
    def __init__(self) -> None:
        given = conf.setting("APNS")
        self.token = credentials("KEY")
        self.sandbox_token = credentials("SANDBOX_KEY") if given.get("SANDBOX_KEY") else self.token
        url = given.get("URL")
        self.production, self.sandbox = Client(url or ORIGIN), Client(url or SANDBOX_ORIGIN)

    async def send(self, device: Device, message: Message, content: Content) -> None:
        headers = {"apns-topic": conf.setting("APNS")["TOPIC"], **apple.headers(message, content)}
        if message.purpose == "badge":
            body = packed({"aps": {"badge": message.unread_count}, "unread_count": message.unread_count})
        else:
            body = fitted(content, partial(payload, message), MAX_BYTES)

        client, signer = (
            (self.sandbox, self.sandbox_token) if device.sandbox else (self.production, self.token)
        )

        async def post(token: str) -> Response:
            path = f"/3/device/{device.endpoint}"
            return await client.post(path, body, headers | {"authorization": token}, seconds=message.timeout)

        response = await post(token := signer.authorization())
        if not response.ok and response.json().get("reason") == "ExpiredProviderToken":
            response = await post(signer.authorization(refused=token))
        if not response.ok:
            raise refusal(device, response)

    async def close(self) -> None:
        await self.production.close()
        await self.sandbox.close()


def refusal(device: Device, response: Response) -> DeliveryError:
    status, reason = response.status, response.json().get("reason", "")
    detail = f"HTTP {status} {reason}".strip()
    if status == 410:
        ended = response.json().get("timestamp")  # in milliseconds
        if isinstance(ended, int) and ended < device.seen_at.timestamp() * 1000:
            return BadAddress(f"{detail}, but the app has registered again since.")
        return AddressGone(detail, code="device_gone")
    if status == 403 or reason in LANE_FAULTS:
        return Unavailable(detail, code="key_refused")
    if status == 429:  # one device's limit
        return Throttled(response.retry_after, detail)
    if reason in ("IdleTimeout", "Shutdown"):  # one connection's end
        return Retry(response.retry_after, detail)
    if status >= 500:
        return Retry(response.retry_after or SERVER_ERROR_WAIT, detail)
    # BadDeviceToken and DeviceTokenNotForTopic are among these: a wrong environment or TOPIC causes them too.
    return Undeliverable(detail)


class Client:
    """Posts to one origin, on one connection that it keeps until it is closed, and replaces when that ends."""

    def __init__(self, origin: str) -> None:
        self.origin = URL(origin).origin()
        self.session: Session | None = None

    async def post(self, path: str, body: bytes, headers: dict[str, str], *, seconds: float) -> Response:
        """Post a body. Raises Unavailable or Retry if it was not taken, and OutcomeUnknown if it may have been."""
        seconds = min(seconds, CALL_SECONDS)
        self.session = self.session or self.new_session()
        request = self.session.post(f"{self.origin}{path}").headers(headers).body_bytes(body)
        try:
            response = await request.timeout(timedelta(seconds=seconds)).build().send()
            return Response(response.status, response.headers, await response.text())
        except RequestError as error:
            raise self.failure(error, seconds) from None

    def new_session(self) -> Session:
        builder = (
            ClientBuilder()
            .http2_prior_knowledge()
            .follow_redirects(False)
            .no_proxy()
            .connect_timeout(timedelta(seconds=CONNECT_SECONDS))
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_INTERVAL)
            .http2_keep_alive_while_idle(True)
        )
        try:
            if proxy := proxy_for(self.origin):
                builder = builder.proxy(ProxyBuilder.all(str(proxy)))
            if file := os.environ.get("SSL_CERT_FILE"):  # The library reads this by itself only on Linux.
                builder = builder.add_root_certificate_pem(Path(file).read_bytes())
            return builder.build()
        # RuntimeError is for a process that forked after a push.
        except (OSError, ValueError, RuntimeError) as error:
            raise Unavailable(f"No client for {self.origin.host}: {describe(error)}") from None

    def failure(self, error: RequestError, seconds: float) -> DeliveryError:
        """Judge an error by its causes, because a lost answer and a refused connection have the same class."""
        # The first cause quotes the URL, which holds the device's token.
        causes = [cause["message"] for cause in (error.details["causes"] or [])[1:]]
        if NO_CONNECTION in causes:
            return Unavailable(f"No connection to {self.origin.host}: {causes[-1]}")
        if any(cause.startswith(NOT_TAKEN) for cause in causes):
            return Retry(reason=f"{self.origin.host} did not take the push: {causes[-1]}")
        if isinstance(error, TimeoutError):
            return OutcomeUnknown(f"No answer in {seconds:g} seconds.")
        return OutcomeUnknown("The connection was lost before the answer came.", code="unreachable")

    async def close(self) -> None:
        session, self.session = self.session, None
        if session:
            await session.close()
