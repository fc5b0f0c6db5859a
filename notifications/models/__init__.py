"""The tables. They are not public: read and write through `Inbox` and the types."""

from notifications.models.bookkeeping import Announcement, DeclaredType, Import, News, Overview, Tally
from notifications.models.deliveries import BlockedAddress, Delivery, Device, Reason
from notifications.models.events import Event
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
    TenantCount,
)
from notifications.models.jobs import Job, Lane, QueuedTask, Retraction, Seat, Timer
from notifications.models.preferences import Answer, Mute, Preference, UserSettings
