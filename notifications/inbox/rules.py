"""What an event does to an inbox that already holds a notification with its key."""

from datetime import datetime
from enum import Enum, auto

from notifications import conf
from notifications.inbox.counts import Entry
from notifications.models import Event, State

# All that the rules read of a held row's event.
EVENT_COLUMNS = "id, type, priority, digest, created_at, scheduled, expires_at"


class Outcome(Enum):
    CREATE = auto()
    RESTORE = auto()  # back, with the read state it had
    SKIP = auto()
    REPEAT = auto()  # skipped, as it says what the held one says
    UPDATE = auto()
    RESURFACE = auto()  # updated, on top and unread
    REPLACE = auto()


def is_older(event: Event, other: Event) -> bool:
    # A scheduled event counts from when it is due, not from when it got its id.
    if event.scheduled or other.scheduled:
        return (event.created_at, event.pk) < (other.created_at, other.pk)
    return event.pk < other.pk


def decide(event: Event, held: Entry, old: Event, *, resurface: bool, now: datetime) -> Outcome:
    """`old` is the event of the held row. The first match wins; docs/sending.md has this as a table."""
    same_type = old.type == event.type
    more_important = event.priority is not None and old.priority is not None and event.priority < old.priority
    age = now - (held.state_at or now)
    update = Outcome.RESURFACE if resurface else Outcome.UPDATE

    # Had the two arrived in order, a more important one would have kept the other out.
    if is_older(event, old) and not more_important:
        return Outcome.SKIP
    if old.expires_at and old.expires_at <= now:
        return Outcome.CREATE
    if held.state == State.RETRACTED:
        if not same_type or age > conf.RESTORE_WINDOW:
            return Outcome.CREATE
        return Outcome.RESURFACE if resurface else Outcome.RESTORE
    if held.state == State.DELETED and age > conf.retention():
        return Outcome.CREATE
    if same_type and old.digest == event.digest:
        return Outcome.REPEAT
    if held.state == State.DELETED and not resurface:
        return Outcome.SKIP
    if event.priority is None or old.priority is None:
        return update
    if held.read and not resurface:
        return Outcome.SKIP
    if more_important:
        return Outcome.REPLACE
    return update if same_type else Outcome.SKIP
