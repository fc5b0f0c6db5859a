"""Firebase Cloud Messaging, by its HTTP v1 API."""

import asyncio
import json
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from google.auth.exceptions import GoogleAuthError, RefreshError
from google.auth.transport.requests import Request
from google.oauth2.service_account import Credentials

from notifications import conf
from notifications.delivery.channels import http
from notifications.delivery.channels.base import (
    AddressGone,
    BadAddress,
    DeliveryError,
    Message,
    Retry,
    Unavailable,
)
from notifications.delivery.channels.push import apple
from notifications.delivery.channels.push.content import Content, app_alert, app_data, fitted, packed
from notifications.models import Device
from notifications.models.deliveries import FCM_FID
from notifications.types.logs import describe
from notifications.work.timings import Timings

ORIGIN = "https://fcm.googleapis.com"
SCOPE = "https://www.googleapis.com/auth/firebase.messaging"
REQUIRED = KEYS = ("CREDENTIALS",)
OPTIONAL = ("URL",)
MAX_BYTES = 4000  # FCM and APNs take 4,096, not counting the token.
QUOTA_WAIT = timedelta(seconds=60)  # as Google asks after a 429 with no Retry-After
SHORTEST_WAIT = timedelta(seconds=10)  # as Google asks before any retry


def credentials(name: str) -> Credentials:
    """Load the service account. Raises OSError or ValueError."""
    given = conf.setting("FCM")[name]
    return load(json.dumps(dict(given)) if isinstance(given, Mapping) else Path(given).read_text())


@lru_cache(maxsize=2)  # A process keeps its access token from one task to the next.
def load(text: str) -> Credentials:
    account = json.loads(text)
    if not isinstance(account, dict) or not account.get("project_id"):
        raise ValueError("CREDENTIALS is not the JSON key of a service account: it has no project_id.")
    return Credentials.from_service_account_info(account, scopes=[SCOPE])


def payload(message: Message, content: Content) -> dict[str, Any]:
    """Build a message for both kinds of phone, since a token does not say which it belongs to."""
    data = app_data(content, message)
    # Launchers add up the counts of all that is shown, so this is not the unread count.
    count = message.more + sum(item.bundle_size for item in message)
    return {
        "notification": app_alert(content),
        "data": {
            name: value if isinstance(value, str) else packed(value).decode() for name, value in data.items()
        },
        # No `collapse_key`: FCM ignores it in a message that has a `notification`. The tag does the replacing.
        "android": {
            "priority": "high" if content.urgent else "normal",
            "ttl": f"{content.ttl if content.stored else 0}s",
            "notification": {"tag": content.tag, "notification_count": count},
        },
        "apns": {"headers": apple.headers(message, content), "payload": {"aps": apple.aps(message, content)}},
    }


class Sender:
    def __init__(self) -> None:
        self.credentials = credentials("CREDENTIALS")
        origin = (conf.setting("FCM").get("URL") or ORIGIN).rstrip("/")
        self.url = f"{origin}/v1/projects/{self.credentials.project_id}/messages:send"
        self.client = http.Client(keep_alive=http.PUSH_KEEP_ALIVE_SECONDS)
        self.signing_in: asyncio.Task[None] | None = None

    async def send(self, device: Device, message: Message, content: Content) -> None:
        fields = fitted(content, partial(payload, message), MAX_BYTES)
        target = b"fid" if device.service == FCM_FID else b"token"
        body = b'{"message":{"%b":%b,%b}' % (target, packed(device.endpoint), fields[1:])

        async def post(token: str) -> http.Response:
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            return await self.client.post(self.url, body, headers, seconds=message.timeout)

        response = await post(token := await self.access_token())
        if response.status == 401 and not detail_of(response, "errorCode"):  # Google ended the token early.
            response = await post(await self.access_token(refused=token))
        if not response.ok:
            error = refusal(device, response)
            error.after = retry_wait(response)
            raise error

    async def access_token(self, refused: str | None = None) -> str:
        """Give a valid token. All the pushes that need a new one wait for the same sign-in."""
        if not self.credentials.valid or self.credentials.token == refused:
            if self.signing_in is None or self.signing_in.done():
                self.signing_in = asyncio.create_task(asyncio.to_thread(self.sign_in))
            await asyncio.shield(self.signing_in)
        return str(self.credentials.token)

    def sign_in(self) -> None:
        try:
            self.credentials.refresh(partial(Request(), timeout=http.CONNECT_SECONDS))
        except GoogleAuthError as error:
            code = "key_refused" if isinstance(error, RefreshError) else "unreachable"
            raise Unavailable(describe(error), code=code) from None

    async def close(self) -> None:
        await self.client.close()


def error_of(response: http.Response) -> dict[str, Any]:
    error = response.json().get("error")
    return error if isinstance(error, dict) else {}


def detail_of(response: http.Response, name: str) -> Any:
    """Find a field in any of an error's details, which come from FCM, from Apple or from Google's front end."""
    return next((one[name] for one in error_of(response).get("details", ()) if name in one), None)


def blames_token(response: http.Response) -> bool:
    """Say whether a 400 is about the device's token or installation id, and not about the payload."""
    if detail_of(response, "statusCode"):
        return False  # Apple's refusal. It also calls a token bad that is only in the wrong environment.
    if violations := detail_of(response, "fieldViolations"):
        return any(one.get("field") in ("message.token", "message.fid") for one in violations)
    return "not a valid FCM registration token" in error_of(response).get("message", "")


def refusal(device: Device, response: http.Response) -> DeliveryError:
    status, error, code = response.status, error_of(response), detail_of(response, "errorCode")
    said = (code or error.get("status"), detail_of(response, "reason"), error.get("message"))
    detail = " ".join([f"HTTP {status}", *filter(None, said)]).replace(device.endpoint, "…")
    if code == "UNREGISTERED" or (status == 400 and blames_token(response)):
        return AddressGone(detail, code="device_gone")
    # These concern only some devices, so the others must not wait.
    if code == "SENDER_ID_MISMATCH":
        return BadAddress(detail, code="key_refused")
    if code in ("THIRD_PARTY_AUTH_ERROR", "APNS_AUTH_ERROR"):
        return Retry(reason=detail, code="key_refused")
    if status in (401, 403, 404):
        return Unavailable(detail, code="key_refused")
    # A device's quota and the project's are refused in the same words. Several devices in a row tell them apart.
    return response.error(detail, throttles=[429])


def retry_wait(response: http.Response) -> timedelta | None:
    """Say how long to wait after a refusal. None leaves it to the worker's backoff, which has jitter."""
    if response.retry_after is not None:
        return max(response.retry_after, SHORTEST_WAIT)
    if response.status == 429:
        return QUOTA_WAIT
    too_soon = Timings(**conf.setting("WORKER")).first_retry < SHORTEST_WAIT.total_seconds()
    return SHORTEST_WAIT if response.status >= 500 and too_soon else None
