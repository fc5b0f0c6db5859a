"""Web Push's settings: the key by which push services know this site (RFC 8292), and the services that it may call."""

import re
import time
from base64 import b64decode, urlsafe_b64encode
from fnmatch import fnmatchcase
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from py_vapid import Vapid02

from notifications import conf

SUBJECT = re.compile(r"mailto:[^@\s]+@[^@\s]+|https://\S+")
HOUR = 3600


def encode(raw: bytes) -> str:
    return urlsafe_b64encode(raw).rstrip(b"=").decode()


def decode(text: str) -> bytes:
    """Decode either base64 alphabet, padded or not. Raises ValueError."""
    bare = text.strip().rstrip("=")
    return b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)


def new_private_key() -> str:
    return encode(ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value.to_bytes(32))


@lru_cache(maxsize=4)
def load(private_key: str) -> ec.EllipticCurvePrivateKey:
    raw = decode(private_key)
    if len(raw) != 32:
        raise ValueError("A P-256 private key has 32 bytes.")
    return ec.derive_private_key(int.from_bytes(raw), ec.SECP256R1())


def problem() -> str | None:
    """Say what is wrong with the two settings. Leaving out both is not wrong: push is then off."""
    key, subject = conf.setting("VAPID_PRIVATE_KEY"), conf.setting("VAPID_SUBJECT")
    if not key and not subject:
        return None
    try:
        load(str(key))
    except ValueError:
        return "VAPID_PRIVATE_KEY must be 32 bytes in base64url. `manage.py notifications_keygen` makes one."
    if not SUBJECT.fullmatch(str(subject)):
        return "VAPID_SUBJECT must be a mailto: or https: URL at which a push service can reach you."
    return None


def is_on() -> bool:
    return bool(conf.setting("VAPID_PRIVATE_KEY")) and problem() is None


def public_key() -> str | None:
    """Give the key that a browser takes as `applicationServerKey`. None while push is off."""
    if not is_on():
        return None
    key = load(conf.setting("VAPID_PRIVATE_KEY")).public_key()
    return encode(key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))


def authorization(service: str) -> str:
    """Make the header for one push service. It changes once an hour, which is as often as Apple allows."""
    expires = (int(time.time()) // HOUR + 12) * HOUR
    return sign(conf.setting("VAPID_PRIVATE_KEY"), conf.setting("VAPID_SUBJECT"), service, expires)


@lru_cache(maxsize=256)
def sign(private_key: str, subject: str, service: str, expires: int) -> str:
    # Its strict mode refuses an https subject that has a path, which the RFC allows.
    signer = Vapid02(load(private_key), conf={"no-strict": True})
    return str(signer.sign({"aud": f"https://{service}", "sub": subject, "exp": expires})["Authorization"])


def is_allowed(service: str) -> bool:
    return pattern_for(service) is not None


def pattern_for(service: str) -> str | None:
    """Find the entry of PUSH_HOSTS that a push service matches."""

    def host_and_port(text: str) -> tuple[str, str]:
        host, _colon, port = text.lower().partition(":")
        return host, port or "443"

    patterns, given = conf.setting("PUSH_HOSTS"), host_and_port(service)
    return next((one for one in patterns if all(map(fnmatchcase, given, host_and_port(one)))), None)
