"""The browsers and apps that each user can be reached on by push, and the checks of what they register with."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec
from django.contrib.auth import get_user_model
from django.db import DEFAULT_DB_ALIAS
from django.db.models import OuterRef, QuerySet
from django.dispatch import receiver
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import locks, sql, transactions
from notifications.db.host import Key
from notifications.delivery import logins, outbox, vapid
from notifications.delivery.channels import push
from notifications.delivery.channels.base import stripped
from notifications.inbox import counts
from notifications.models import Device, InboxState
from notifications.models.deliveries import APNS, APNS_SANDBOX, FCM, FCM_FID
from notifications.types.arguments import label
from notifications.types.errors import InvalidInput

MAX_ENDPOINT_LENGTH = 4096
UNKNOWN_BADGE = 2**31 - 1  # above every count, so the true one is always sent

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
APPLE_APP = re.compile(r"CFNetwork|\biOS\b|iPhone|iPad")  # in the User-Agent of an app's request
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


def of(user: Key) -> list[Device]:
    """List the devices on which a user is signed in, with the one that was seen last first."""
    found = list(Device.objects.filter(user=user).order_by("-seen_at", "-pk"))
    if not found:
        return []
    account = get_user_model()._base_manager.using(DEFAULT_DB_ALIAS).get(pk=user)
    ended = logins.signed_out(found, {user: account})
    return [device for device in found if device not in ended]


def register(
    user: Key, given: Any, *, user_agent: str = "", login: logins.Login | None = None
) -> tuple[Device, bool]:
    """Store a PushSubscription or an app's token, and say whether it is new."""
    subscription = parse_subscription(given)
    in_browser = subscription.platform == "web"
    name = " ".join(label("name", given.get("name")).split())
    if in_browser:
        name = name or device_name(user_agent)
    # An FCM token does not say which kind of phone it belongs to.
    app_name = "iOS" if subscription.platform == "apns" or APPLE_APP.search(user_agent) else "Android"
    replaces = given.get("replaces")  # the endpoint or the token that this one renews
    if subscription.service == FCM_FID:
        # An app that gives both would otherwise be two devices, and get each push twice.
        replaces = replaces or given.get("token")
    replaced = replaces and hash_of(parse_endpoint(replaces)[0] if in_browser else parse_token(replaces))
    digest = hash_of(subscription.endpoint)
    same, mine = Device.objects.filter(endpoint_hash=digest), Device.objects.filter(user=user)
    with transactions.atomic():
        locks.inbox(user)
        transactions.lock("endpoint", digest)
        # Deleted rather than handed over, so that nothing that waits for its last owner reaches it.
        same.exclude(user=user).delete()
        renewed = mine.filter(endpoint_hash=replaced).first() if replaced else None
        device = same.first() or renewed or Device(user_id=user)
        if renewed and renewed != device:
            renewed.delete()
        created = device.pk is None
        if (device.endpoint, device.service) != (subscription.endpoint, subscription.service):
            device.vapid_key, device.refused_since = (in_browser and vapid.public_key()) or "", None
        device.platform, device.endpoint, device.service, device.p256dh, device.auth = subscription
        device.name = name or device.name or (device.service if in_browser else app_name)
        if not created and device.platform == "apns" and outbox.sent_empty_since(device, device.seen_at):
            # Apple does not store a badge, so a phone that was offline has missed it. Now it is online.
            device.badge = UNKNOWN_BADGE
            outbox.add_empty("push", [device], purpose="badge")
        device.login, device.session_key, device.password_fingerprint = login or logins.Login()
        device.endpoint_hash, device.seen_at = digest, timezone.now()
        device.save()
        if created:
            mine.filter(pk__in=mine.order_by("-seen_at", "-pk").values("pk")[conf.MAX_DEVICES :]).delete()
    return device, created


def remove(
    user: Key, *, endpoint: object = None, token: object = None, fid: object = None, id: object = None
) -> bool:
    """Delete the device that one of the four names, and say whether the user had it."""
    if id is not None:
        return bool(numbered(user, id).delete()[0])
    if fid is not None:
        digest = hash_of(parse_token(fid, "fid"))
    else:
        digest = hash_of(parse_endpoint(endpoint)[0] if token is None else parse_token(token))
    return bool(Device.objects.filter(user=user, endpoint_hash=digest).delete()[0])


def hash_of(endpoint: str) -> str:
    return sha256(endpoint.encode()).hexdigest()


def numbered(user: Key, id: object) -> QuerySet[Device]:
    if not isinstance(id, str | int) or not re.fullmatch("[0-9]{1,18}", str(id).strip()):
        raise InvalidInput("id", _("This is not the id of a device."))
    return Device.objects.filter(user=user, pk=int(id))


def queue_test(user: Key, device_id: object = None) -> int:
    """Queue a test push to one of the user's devices, or to all. Returns how many devices that is."""
    chosen = of(user) if device_id is None else list(numbered(user, device_id))
    outbox.add_empty("push", chosen, purpose="test")
    return len(chosen)


@receiver([counts.count_fell, push.badges_sent])
def check_badges(users: Collection[Key], **kwargs: Any) -> None:
    # After the commit, so that of a read and a push that overlap, the later one sees both.
    if conf.setting("APNS"):
        transactions.after_commit(partial(lower_badges, users))


def lower_badges(users: Collection[Key]) -> None:
    """Queue the true count for each iPhone whose badge shows more."""
    count = InboxState.objects.filter(user=OuterRef("user")).values("unread_count")
    if stale := list(Device.objects.filter(sql.Among("user", users), platform="apns", badge__gt=count)):
        outbox.add_empty("push", stale, purpose="badge")


def parse_subscription(given: object) -> Subscription:
    if not isinstance(given, Mapping):
        raise InvalidInput("endpoint", _("A subscription is an object with an endpoint and keys."))
    platform = label("platform", given.get("platform")).strip().lower()
    if platform in TOKENS:
        return parse_app(platform, given)
    if platform != "web" and (platform or given.get("token") or given.get("fid")):
        raise InvalidInput("platform", _("platform must be fcm or apns, or be left out for a browser."))
    if not vapid.is_on():
        raise InvalidInput("push", _("Push is not set up on this site."))
    endpoint, service = parse_endpoint(given.get("endpoint"))
    if not vapid.is_allowed(service):
        message = _("{service} is not a push service that this site sends to.")
        raise InvalidInput("endpoint", message.format(service=service))
    return Subscription("web", endpoint, service, *parse_keys(given.get("keys")))


def parse_app(platform: str, given: Mapping[str, object]) -> Subscription:
    if not conf.setting(platform.upper()):
        message = _("Push through {platform} is not set up on this site.")
        raise InvalidInput("platform", message.format(platform=platform))
    if platform == "fcm" and given.get("fid"):
        return Subscription(platform, parse_token(given["fid"], "fid"), FCM_FID)
    token = parse_token(given.get("token"))
    if not TOKENS[platform].fullmatch(token):
        raise InvalidInput("token", _("An APNs token is 64 or more hexadecimal digits."))
    sandbox = YES_OR_NO.get(str(given.get("sandbox")).strip().lower())
    if sandbox is None:
        raise InvalidInput("sandbox", _("sandbox must be true or false."))
    return Subscription(platform, token, FCM if platform == "fcm" else APNS_SANDBOX if sandbox else APNS)


def parse_token(given: object, field: str = "token") -> str:
    """Give a token of either platform its one spelling. Only Apple's ignore case."""
    token = stripped(field, given, MAX_ENDPOINT_LENGTH)
    # Xcode prints a token as <0a1b2c3d 4e5f…>.
    if TOKENS["apns"].fullmatch(digits := token.strip("<>").replace(" ", "").lower()):
        return digits
    if not TOKENS["fcm"].fullmatch(token):
        raise InvalidInput(field, _("token must be the text that FCM or APNs gave the app."))
    return token


def parse_endpoint(given: object) -> tuple[str, str]:
    """Give an endpoint its one spelling, and name its service: the host, with the port unless that is 443."""
    match = ENDPOINT.fullmatch(stripped("endpoint", given, MAX_ENDPOINT_LENGTH))
    if not match or len(match["host"]) > 253 or int(match["port"] or 0) > 65535:
        raise InvalidInput("endpoint", _("endpoint must be the https URL that the browser gave."))
    service = match["host"].lower() + ("" if match["port"] in (None, "443") else f":{match['port']}")
    return f"https://{service}{match['path'] or '/'}", service


def parse_keys(given: object) -> tuple[str, str]:
    """Check the keys. RFC 8291 asks for an uncompressed point on P-256, and a secret of 16 bytes."""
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
    """Decode a key. The result is empty unless the key is base64 of that many bytes."""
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
