"""The NOTIFICATIONS setting, and the fixed limits."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "SITE_URL": None,
    "BRAND": {},
    "RETENTION_DAYS": 90,
    "UNREAD_RETENTION_DAYS": None,
    "VAPID_PRIVATE_KEY": None,
    "VAPID_SUBJECT": None,
    "PUSH_HOSTS": [
        "fcm.googleapis.com",
        "jmt17.google.com",
        "updates.push.services.mozilla.com",
        "*.push.apple.com",
        "*.notify.windows.com",
    ],
    "FCM": None,
    "APNS": None,
    "DELIVERY_CHANNELS": {},
    "RUNNER": "django_q",
    "QUEUE": None,
    "LIMITS": {},
    "WORKER": {},
    "TENANTS": None,
    "REPLY_TO": None,
    "CHUNK_SIZE": 5_000,
}

BUILT_IN_CHANNELS = ("inbox", "push", "email")

MAX_PAYLOAD_BYTES = 64 * 1024
MAX_PAYLOAD_DEPTH = 32
MAX_KEY_LENGTH = 255
MAX_NAME_LENGTH = 100
MAX_COPIED_NAME = 255
MAX_URL_LENGTH = 2048
MAX_REPLY_LENGTH = 20_000
MAX_WORDING_LENGTH = 2_000
MAX_PLACEHOLDERS = 20
MAX_MUTES = 10_000
MAX_IDS = 10_000
MAX_PREFERENCES = 10_000
MAX_BODY_BYTES = 1024 * 1024
MAX_PAGE_SIZE = 100
MAX_DEVICES = 50
MAX_STREAMS = 100
MAX_CHANGES = 1_000
MAX_VERSION = 2**31 - 1
MAX_ABSENCE = timedelta(days=30)
RESTORE_WINDOW = timedelta(hours=24)


def setting(name: str) -> Any:
    return as_mapping(getattr(settings, "NOTIFICATIONS", None)).get(name, DEFAULTS[name])


def as_mapping(value: object) -> Mapping[str, Any]:
    """Take anything but a mapping as empty. Types are declared before the system checks can explain a wrong setting."""
    return value if isinstance(value, Mapping) else {}


def retention() -> timedelta:
    return timedelta(days=setting("RETENTION_DAYS"))


def unread_retention() -> timedelta | None:
    days = setting("UNREAD_RETENTION_DAYS")
    return None if days is None else timedelta(days=days)


def chunk_size() -> int:
    """Say how many rows one transaction takes: enough to be cheap a row, and so few that others barely wait."""
    return setting("CHUNK_SIZE")


def queue_name() -> str | None:
    """Name the queue that the app's tasks go to. None leaves that to the runner."""
    name = setting("QUEUE")
    # Tasks are registered before the system checks can explain a wrong value.
    return name if name and isinstance(name, str) else None


def channel_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN_CHANNELS, *as_mapping(setting("DELIVERY_CHANNELS"))]))
