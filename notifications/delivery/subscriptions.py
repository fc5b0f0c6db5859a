"""Checks what a device registers with: a browser's PushSubscription, or an app's token."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec
from django.utils.translation import gettext as _

from notifications import conf
from notifications.delivery import vapid
from notifications.models.deliveries import APNS, APNS_SANDBOX, FCM
from notifications.types.arguments import label
from notifications.types.errors import InvalidInput

MAX_ENDPOINT_LENGTH = 4096

# Narrower than a URL. Parsers disagree on where the host ends once there is a backslash or an @.
ENDPOINT = re.compile(
    r"https://(?P<host>[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,9})(?::(?P<port>[1-9][0-9]{0,4}))?"
    r"(?P<path>/[a-z0-9._~:/?!$&'()*+,;=%-]*)?",
    re.IGNORECASE | re.ASCII,
)

TOKENS = {
    "fcm": re.compile(r"[\w:.-]+", re.ASCII),
    "apns": re.compile(r"(?:[0-9a-f]{2}){32,200}"),  # 32 bytes today, and Apple says that it may grow
}
APP_NAMES = {"fcm": "Android", "apns": "iOS"}
YES_OR_NO = {"true": True, "1": True, "false": False, "0": False, "none": False, "": False}

# The first that a User-Agent mentions wins: Edge also says Chrome, and Chrome also says Safari.
BROWSERS = {
    "Edg": "Edge",
    "OPR/": "Opera",
    "SamsungBrowser": "Samsung Internet",
    "Firefox": "Firefox",
    "Chrome": "Chrome",
    "Safari": "Safari",
}
SYSTEMS = {
    "Android": "Android",
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Windows": "Windows",
    "CrOS": "ChromeOS",
    "Macintosh": "macOS",
    "Linux": "Linux",
}


class Subscription(NamedTuple):
    platform: str
    endpoint: str  # or an app's token
    service: str
    p256dh: str = ""
    auth: str = ""


def parse(given: object) -> Subscription:
    if not isinstance(given, Mapping):
        raise InvalidInput("endpoint", _("A subscription is an object with an endpoint and keys."))
    platform = label("platform", given.get("platform")).strip().lower()
    if platform in TOKENS:
        return parse_app(platform, given)
    if platform != "web" and (platform or given.get("token")):
        raise InvalidInput("platform", _("platform must be fcm or apns, or be left out for a browser."))
    if not vapid.is_on():
        raise InvalidInput("push", _("Push is not set up on this site."))
    endpoint, service = parse_endpoint(given.get("endpoint"))
    if not is_allowed(service):
        message = _("{service} is not a push service that this site sends to.")
        raise InvalidInput("endpoint", message.format(service=service))
    return Subscription("web", endpoint, service, *parse_keys(given.get("keys")))


def parse_app(platform: str, given: Mapping[str, object]) -> Subscription:
    if not conf.setting(platform.upper()):
        message = _("Push through {platform} is not set up on this site.")
        raise InvalidInput("platform", message.format(platform=platform))
    token = parse_token(given.get("token"))
    if not TOKENS[platform].fullmatch(token):
        raise InvalidInput("token", _("An APNs token is 64 or more hexadecimal digits."))
    sandbox = YES_OR_NO.get(str(given.get("sandbox")).strip().lower())
    if sandbox is None:
        raise InvalidInput("sandbox", _("sandbox must be true or false."))
    return Subscription(platform, token, FCM if platform == "fcm" else APNS_SANDBOX if sandbox else APNS)


def parse_token(given: object) -> str:
    """Give a token of either platform its one spelling. Only Apple's ignore case."""
    if isinstance(given, str) and len(given) > MAX_ENDPOINT_LENGTH:
        message = _("{field} is longer than the limit of {limit} characters.")
        raise InvalidInput("token", message.format(field="token", limit=MAX_ENDPOINT_LENGTH))
    token = given.strip() if isinstance(given, str) else ""
    # Xcode prints a token as <0a1b2c3d 4e5f…>.
    if TOKENS["apns"].fullmatch(digits := token.strip("<>").replace(" ", "").lower()):
        return digits
    if not TOKENS["fcm"].fullmatch(token):
        raise InvalidInput("token", _("token must be the text that FCM or APNs gave the app."))
    return token


def parse_endpoint(given: object) -> tuple[str, str]:
    """The endpoint in its one spelling, and its service: the host, with the port unless that is 443."""
    if isinstance(given, str) and len(given) > MAX_ENDPOINT_LENGTH:
        message = _("{field} is longer than the limit of {limit} characters.")
        raise InvalidInput("endpoint", message.format(field="endpoint", limit=MAX_ENDPOINT_LENGTH))
    match = ENDPOINT.fullmatch(given.strip()) if isinstance(given, str) else None
    if not match or len(match["host"]) > 253 or int(match["port"] or 0) > 65535:
        raise InvalidInput("endpoint", _("endpoint must be the https URL that the browser gave."))
    service = match["host"].lower() + ("" if match["port"] in (None, "443") else f":{match['port']}")
    return f"https://{service}{match['path'] or '/'}", service


def is_allowed(service: str) -> bool:
    def host_and_port(text: str) -> tuple[str, str]:
        host, _colon, port = text.lower().partition(":")
        return host, port or "443"

    return any(
        all(map(fnmatchcase, host_and_port(service), host_and_port(pattern)))
        for pattern in conf.setting("PUSH_HOSTS")
    )


def parse_keys(given: object) -> tuple[str, str]:
    """RFC 8291 asks for an uncompressed point on P-256, and a secret of 16 bytes."""
    p256dh, auth = (given.get(name) if isinstance(given, Mapping) else None for name in ("p256dh", "auth"))
    point, secret = raw_key(p256dh, 65), raw_key(auth, 16)
    try:
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point if point[:1] == b"\x04" else b"")
    except ValueError:
        raise InvalidInput("keys", _("keys.p256dh must be a P-256 public key, in base64url.")) from None
    if not secret:
        raise InvalidInput("keys", _("keys.auth must be 16 bytes, in base64url."))
    return vapid.encode(point), vapid.encode(secret)


def raw_key(given: object, length: int) -> bytes:
    """Empty unless it is base64 of that many bytes."""
    try:
        raw = vapid.decode(given) if isinstance(given, str) else b""
    except ValueError:
        return b""
    return raw if len(raw) == length else b""


def device_name(user_agent: str) -> str:
    """Name a browser, as in "Firefox, Linux", which needs no translation. Empty if neither part is known."""
    found = (
        next((name for mark, name in names.items() if mark in user_agent), "")
        for names in (BROWSERS, SYSTEMS)
    )
    return ", ".join(filter(None, found))
