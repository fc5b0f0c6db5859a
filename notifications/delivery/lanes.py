"""Limits and pauses. A lane is what is slow or down together: email, one push service, or one webhook host.

A pause holds up a scope: a whole lane, or one tenant's or one recipient's messages in it. Each time that it runs out,
one message goes as a probe. `picking` chooses that message, and `blame` decides from answers what to pause and resume.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple, Self

from django.db.models import Q
from django.utils import timezone

from notifications import conf
from notifications.db import sql, transactions
from notifications.delivery.channels.base import Channel, find_channel
from notifications.models import Lane
from notifications.work import queue
from notifications.work.timings import Timings

LONGEST_PAUSE = timedelta(minutes=5)  # that we choose ourselves, and of any pause by refusals
LONGEST_WAIT = timedelta(days=1)  # that the other side can ask for
PROMPT_FOR = timedelta(seconds=5)  # how long a prompt answer shows that a lane's server does not hang

# The columns that `editing` saves.
EDITED = [
    *("paused_since", "opens_at", "failures", "reason", "error", "next_at"),
    *("refusals", "paused_by_refusals", "refused_flows", "last_id_before_pause", "fault", "forget_fault_at"),
]


class Scope(NamedTuple):
    lane: str
    kind: str = Lane.Kind.WHOLE
    tenant: str | None = None
    recipient: int = 0  # the fingerprint of a device, an address or a user

    @classmethod
    def of_tenant(cls, lane: str, tenant: str | None) -> Self:
        return cls(lane, Lane.Kind.TENANT, tenant=tenant)

    @classmethod
    def of_recipient(cls, lane: str, recipient: int) -> Self:
        return cls(lane, Lane.Kind.RECIPIENT, recipient=recipient)

    @property
    def name(self) -> str:
        if self.kind == Lane.Kind.TENANT:
            return f"{self.lane} of {self.tenant or ''}"
        return self.lane if self.kind == Lane.Kind.WHOLE else f"{self.lane} to {self.recipient:x}"


class Scopes(NamedTuple):
    """Those that one message belongs to."""

    lane: Scope
    tenant: Scope
    recipient: Scope


def load(scopes: Collection[Scope]) -> dict[Scope, Lane]:
    """Read the rows of those scopes that have one."""
    by_name = {scope.name: scope for scope in scopes}
    rows = Lane.objects.filter(sql.Among("name", by_name)) if scopes else ()
    return {by_name[row.name]: row for row in rows}


def load_with_tenants(names: Collection[str]) -> dict[Scope, Lane]:
    """Read the rows of some lanes, and of the tenants that are paused in them."""
    tenants = Q(sql.Among("parent", names), kind=Lane.Kind.TENANT, paused_since__isnull=False)
    return load_lanes_and_tenants(Q(sql.Among("name", names)) | tenants) if names else {}


def load_lanes_and_tenants(where: Q) -> dict[Scope, Lane]:
    rows = Lane.objects.filter(where).exclude(kind=Lane.Kind.RECIPIENT)
    return {Scope(row.parent or row.name, row.kind, row.tenant): row for row in rows}


def lane_or_tenant_pause(rows: dict[Scope, Lane], lane: str, tenant: str | None) -> Lane | None:
    """Find the lane's row if that is paused, or else the tenant's if that is."""
    found = (rows.get(Scope(lane)), rows.get(Scope.of_tenant(lane, tenant)))
    return next((row for row in found if row and row.paused_since), None)


def describe(row: Lane) -> str:
    """Say for the log whose messages a row stands for."""
    if row.kind == Lane.Kind.WHOLE:
        return f"The lane {row.name}"
    if row.kind == Lane.Kind.RECIPIENT:
        return f"A recipient in the lane {row.parent}"
    if row.tenant is None:
        return f"The lane {row.parent}, for messages with no tenant,"
    return f"The tenant {row.tenant!r} in the lane {row.parent}"


def new_row(scope: Scope) -> Lane:
    parent = None if scope.kind == Lane.Kind.WHOLE else scope.lane
    return Lane(name=scope.name, kind=scope.kind, parent=parent, tenant=scope.tenant, opens_at=timezone.now())


@contextmanager
def editing(channel: str, scopes: Collection[Scope]) -> Iterator[dict[Scope, Lane]]:
    """Give a row for each scope, while no other worker edits this channel's, and then save those that have changed."""
    if not scopes:
        yield {}
        return
    with transactions.atomic(savepoint=False):
        transactions.lock("lanes", channel)
        stored = load(scopes)
        rows = {scope: stored.get(scope) or new_row(scope) for scope in scopes}
        edited = attrgetter(*EDITED)
        before = {scope: edited(row) for scope, row in rows.items()}
        yield rows
        changed = [row for scope, row in rows.items() if edited(row) != before[scope]]
        save(changed, EDITED)


def save(rows: list[Lane], columns: list[str]) -> None:
    for row in rows:
        row.used_at = timezone.now()
    sql.upsert(sorted(rows, key=str), unique=["name"], update=[*columns, "used_at"])


def pause_length(row: Lane, asked: timedelta | None, timings: Timings) -> timedelta:
    if asked is not None:
        return min(max(asked, timedelta(seconds=1)), LONGEST_WAIT)
    # A fault that is new is likely to be put right soon, and a host that has been dead for hours is not.
    age = timezone.now() - (row.paused_since or timezone.now())
    longest = min(max(age / 10, timedelta(minutes=1)), LONGEST_PAUSE)
    first = timedelta(seconds=timings.first_pause)
    return min(first * 2 ** min(row.failures - 1, 20), max(first, longest))


def probe_now(*names: str) -> int:
    """Have all that is paused in these lanes probed now. Returns how many pauses there were."""
    within = Q(sql.Among("name", names)) | Q(sql.Among("parent", names))
    with transactions.atomic():
        queue.wake()
        return Lane.objects.filter(within, paused_since__isnull=False).update(opens_at=timezone.now())


def has_answered(row: Lane | None, within: timedelta = PROMPT_FOR) -> bool:
    return bool(row and row.worked_at and abs(timezone.now() - row.worked_at) < within)


def note_answers(names: Collection[str]) -> None:
    """Tell other workers that these lanes' servers answer promptly, so that they may join in."""
    now = timezone.now()
    save([Lane(name=name, worked_at=now, opens_at=now) for name in names], ["worked_at"])


def prune(timings: Timings) -> None:
    """Forget the rows that nothing has used for days."""
    long_ago = timezone.now() - timedelta(days=1, seconds=timings.patience)
    Lane.objects.filter(opens_at__lt=long_ago).exclude(used_at__gt=long_ago).delete()


@dataclass(frozen=True)
class Pace:
    """Spreads a lane's messages evenly, so that no 60 seconds hold more than `per_minute` of them."""

    per_minute: int

    @property
    def burst(self) -> int:
        """About a second's worth may go at once, which spares a transaction for each message."""
        return 1 + self.per_minute // 60

    @property
    def interval(self) -> timedelta:
        return timedelta(minutes=1) / (self.per_minute - self.burst + 1)

    def allowance(self, row: Lane | None, now: datetime) -> int:
        return (
            min(self.burst, 1 + (now - row.next_at) // self.interval) if row and row.next_at else self.burst
        )

    def spend_one(self, row: Lane, now: datetime) -> None:
        earliest = now - (self.burst - 1) * self.interval
        row.next_at = max(row.next_at or earliest, earliest) + self.interval


def connections_of(channel: str) -> int | None:
    """Give the limit on calls at once in each of a channel's lanes, across all workers."""
    usual = (find_channel(channel) or Channel).connections
    return conf.setting("LIMITS").get(channel, {}).get("connections", usual)


def pace_of(channel: str, lane: str) -> Pace | None:
    per_minute = conf.setting("LIMITS").get(channel, {}).get("per_minute")
    # Where each address has its lane, the channel's own lane only looks up addresses, and sends nothing.
    if not per_minute or (lane == channel and (find_channel(channel) or Channel).lane is not Channel.lane):
        return None
    return Pace(per_minute)
