"""The tables. They are not public: read and write through `Inbox` and the types."""

from notifications.models.bookkeeping import Import, Tally
from notifications.models.deliveries import Delivery, Device, Reason, UserSettings
from notifications.models.events import Event, Job, Retraction, Timer
from notifications.models.inboxes import (
    HELD,
    LISTED,
    LIVE,
    VISIBLE,
    Bundle,
    Cause,
    InboxState,
    Notification,
    State,
)
from notifications.models.news import News
from notifications.models.preferences import Preference
from notifications.models.screens import Announcement, DeclaredType, Overview

__all__ = [
    "HELD",
    "LISTED",
    "LIVE",
    "VISIBLE",
    "Announcement",
    "Bundle",
    "Cause",
    "DeclaredType",
    "Delivery",
    "Device",
    "Event",
    "Import",
    "InboxState",
    "Job",
    "News",
    "Notification",
    "Overview",
    "Preference",
    "Reason",
    "Retraction",
    "State",
    "Tally",
    "Timer",
    "UserSettings",
]
