"""Shares out a lane among the workers: who has a seat in it, how fast it may go, and whether it is paused.

A lane is what is slow or down together: one type's audience, one receiver, email, one push service or one
webhook host. Taking a seat, pacing and pausing need a lock. Renewing or leaving a seat, and `resume`, take none.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from notifications.db import sql, transactions
from notifications.models import Lane, Seat
from notifications.work import queue

LONGEST_PAUSE = timedelta(minutes=5)  # unless the other side asks for longer
LONGEST_WAIT = timedelta(days=1)


@dataclass(frozen=True, kw_only=True)
class Timings:
    """All in seconds. These are the arguments of `Worker`, and the keys of NOTIFICATIONS["WORKER"]."""

    timeout: float = 60  # when the runner ends a task
    time_slice: float = 4  # about the longest that a task of the host's waits behind ours
    lease: float = 30  # how long the work of a killed worker stays untouched
    first_retry: float = 15  # of a delivery; then three times as long each time
    first_job_retry: float = 10  # likewise, for a job
    first_pause: float = 5  # of a lane; then twice as long each time
    patience: float = 3 * 24 * 3600  # how long a delivery is tried, and work waits for a worker that knows it
    sweep_every: float = 20  # what is due later than this is left to the sweep

    @property
    def seat_lease(self) -> float:
        """Shorter than the lease of the work, since a killed worker's seats hold up other messages too."""
        return self.lease / 3

    def wait_for_other_code(self, waited: timedelta) -> timedelta:
        """Give the retry delay for work whose type or channel this process lacks. It grows with the time waited."""
        return min(max(waited / 10, timedelta(seconds=self.first_retry / 3)), timedelta(hours=1))


@dataclass
class LaneHealth:
    waiting: int = 0  # all that is unfinished, whether it is due or not
    retrying: int = 0  # those of them that have failed before
    failed: int = 0
    oldest_seconds: float = 0  # how long the oldest has been due
    paused: bool = False
    error: str = ""  # why it is paused, or else why something in it is being retried
    resumes_at: datetime | None = None  # when a paused lane is tried next


def seats() -> QuerySet[Seat]:
    return Seat.objects.filter(until__gt=timezone.now())


def save_seats(taken: Iterable[Seat], timings: Timings) -> None:
    until = timezone.now() + timedelta(seconds=timings.seat_lease)
    rows = [Seat(lane=s.lane, holder=s.holder, count=s.count, open=s.open, until=until) for s in taken]
    sql.upsert(rows, unique=["lane", "holder"], update=["count", "open", "until"])


def take_only_seat(lane: str, holder: int, timings: Timings) -> bool:
    """Take a lane that has room for one worker. Says whether it was free."""
    with transactions.atomic():
        transactions.lock("lane", lane)
        if seats().filter(lane=lane).exclude(holder=holder).exists():
            return False
        save_seats([Seat(lane=lane, holder=holder)], timings)
    return True


def renew_seats(holder: int, timings: Timings) -> None:
    Seat.objects.filter(holder=holder).update(until=timezone.now() + timedelta(seconds=timings.seat_lease))


def leave(holder: int, names: Collection[str] | None = None) -> None:
    """Give up a worker's seats in these lanes, or in all."""
    held = Seat.objects.filter(holder=holder)
    (held if names is None else held.filter(sql.Among("lane", names))).delete()


def share(limit: int, holder: int, others: list[Seat]) -> int:
    """Work out how many of a lane's connections a worker may use now: its even share, as far as that is free."""
    each, left_over = divmod(limit, len(others) + 1)
    place = sum(seat.holder < holder for seat in others)
    return max(0, min(each + (place < left_over), limit - sum(seat.count for seat in others)))


def load(names: Collection[str]) -> dict[str, Lane]:
    """Give each lane's row, which is unsaved for a lane that has none."""
    stored = {lane.name: lane for lane in Lane.objects.filter(sql.Among("name", names))}
    long_open = timezone.now() - LONGEST_PAUSE
    return {name: stored.get(name) or Lane(name=name, opens_at=long_open) for name in names}


def save(changed: Iterable[Lane]) -> None:
    fields = [field.name for field in Lane._meta.concrete_fields if not field.primary_key]
    sql.upsert(list(changed), unique=["name"], update=fields)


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

    def allowance(self, lane: Lane, now: datetime) -> int:
        return min(self.burst, 1 + (now - lane.opens_at) // self.interval)

    def spend(self, lane: Lane, count: int, now: datetime) -> None:
        lane.opens_at = max(lane.opens_at, now - (self.burst - 1) * self.interval) + count * self.interval


def pause(lane: Lane, reason: str, error: str, asked: timedelta | None, timings: Timings) -> None:
    now = timezone.now()
    # Calls that were under way together fail together, and count as one failure.
    if not lane.paused_since or lane.opens_at <= now:
        lane.failures += 1
    # A fault that is new is likely to be put right soon, and a host that has been dead for hours is not.
    longest = min(max((now - (lane.paused_since or now)) / 10, timedelta(minutes=1)), LONGEST_PAUSE)
    first = timedelta(seconds=timings.first_pause)
    growing = min(first * 2 ** min(lane.failures - 1, 20), max(first, longest))
    wait = growing if asked is None else min(max(asked, timedelta(seconds=1)), LONGEST_WAIT)
    lane.opens_at = max(lane.opens_at, now + wait)
    lane.paused_since, lane.reason, lane.error = lane.paused_since or now, reason, error


def unpause(lane: Lane) -> None:
    lane.failures, lane.paused_since, lane.reason, lane.error = 0, None, "", ""


def resume(*names: str) -> int:
    """Have paused lanes try their next message now. Returns how many were paused."""
    paused = Lane.objects.filter(sql.Among("name", names), paused_since__isnull=False)
    with transactions.atomic():
        queue.wake()
        return paused.update(opens_at=timezone.now())


def prune(timings: Timings) -> None:
    """Forget the seats of workers that were killed, and lanes that nothing has used for days."""
    now = timezone.now()
    Seat.objects.filter(until__lt=now - LONGEST_PAUSE).delete()
    Lane.objects.filter(opens_at__lt=now - timedelta(days=1, seconds=timings.patience)).delete()
