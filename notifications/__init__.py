"""An inbox, a live unread badge, Web Push and email for Django.

These names can be imported before Django's apps are loaded.
"""

from typing import TYPE_CHECKING

from notifications.public.addresses import AddressStatus, address_status, restore_address
from notifications.public.inbox import Inbox, get_defaults, set_default
from notifications.public.types import NotificationType, aretract, erase, refresh, retract
from notifications.public.watching import watch_token, watchers
from notifications.public.wording import set_wording
from notifications.signals import notify
from notifications.types.base import ALWAYS, OFF, ON, Action, Actor, Address, Result
from notifications.types.brands import clean_brand
from notifications.types.errors import AlreadyAnswered, InvalidInput, NotificationNotFound, Refused
from notifications.types.items import Item, Links
from notifications.types.tenants import Tenants

if TYPE_CHECKING:
    from notifications.inbound.receiving import Outcome
    from notifications.monitoring.health import Health

__all__ = [
    "ALWAYS",
    "OFF",
    "ON",
    "Action",
    "Actor",
    "Address",
    "AddressStatus",
    "AlreadyAnswered",
    "Inbox",
    "InvalidInput",
    "Item",
    "Links",
    "NotificationNotFound",
    "NotificationType",
    "Refused",
    "Result",
    "Tenants",
    "address_status",
    "aretract",
    "clean_brand",
    "erase",
    "get_defaults",
    "health",
    "notify",
    "receive_email",
    "refresh",
    "restore_address",
    "retract",
    "set_default",
    "set_wording",
    "watch_token",
    "watchers",
]


def health() -> "Health":
    """Report how the workers are keeping up. Cheap enough for a health endpoint."""
    from notifications.monitoring.health import health  # Needs Django's apps to be loaded.

    return health()


def receive_email(raw_bytes: bytes, recipient: str | None = None) -> "Outcome":
    """Take a user's reply from a mail. `recipient` is the envelope's. If this raises, deliver the mail again later."""
    from notifications.inbound.receiving import receive  # Needs Django's apps to be loaded.

    return receive(raw_bytes, recipient)
