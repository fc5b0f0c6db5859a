"""An inbox, a live unread badge, Web Push and email for Django.

These names can be imported before Django's apps are loaded.
"""

from notifications.drafts import Actor
from notifications.errors import InvalidInput, NotificationNotFound
from notifications.inbox import Inbox
from notifications.items import Item
from notifications.links import Links
from notifications.signals import notify
from notifications.status import health
from notifications.types import ALWAYS, OFF, ON, NotificationType, Result, aretract, retract

__all__ = [
    "ALWAYS",
    "OFF",
    "ON",
    "Actor",
    "Inbox",
    "InvalidInput",
    "Item",
    "Links",
    "NotificationNotFound",
    "NotificationType",
    "Result",
    "aretract",
    "health",
    "notify",
    "retract",
]
