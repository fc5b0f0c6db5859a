"""The tables. They are not public: read and write through `Inbox` and the types."""

from notifications.models.base import Work
from notifications.models.bookkeeping import Announcement, DeclaredType, Import, News, Overview, Tally
from notifications.models.deliveries import (
    BlockedAddress,
    Delivery,
    Device,
    Lane,
    PushAcceptance,
    Reason,
    RecentMessage,
    SentMail,
)
from notifications.models.events import Event, ThrottleWindow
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
from notifications.models.jobs import Job, LastRun, Permit, QueuedTask, Retraction
from notifications.models.metrics import LaneSnapshot, OutcomeCount
from notifications.models.preferences import Answer, Mute, Preference, Reply, UserSettings, Watch
from notifications.models.wordings import Wording, WordingRevision
