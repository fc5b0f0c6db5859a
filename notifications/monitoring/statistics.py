"""Counts what became of the last two weeks' notifications, by day of sending, type and channel.

A few rows are counted while the page loads. More are counted by a worker, and only while somebody asks for the figures.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from notifications import conf
from notifications.db import sql, transactions
from notifications.models import Delivery, Event, Job, Notification, Preference, State, Tally
from notifications.work import jobs, queue

DAYS = 14
TODAY_FRESH_FOR = timedelta(minutes=10)
EARLIER_DAYS_FRESH_FOR = timedelta(hours=3)
CHOICES_COUNTED = 50_000

TOTALS = ("sent", "read", "failed")
BY_CHANNEL = ("delivered", "read", "answered")

# By type name, channel and figure. The channel "" has the TOTALS, and each other has BY_CHANNEL.
Counts = Counter[tuple[str, str, str]]


@dataclass(frozen=True)
class Daily:
    days: dict[date, Counts]
    counted_at: datetime | None  # None while a worker has yet to count some day

    def by_day(self, type_name: str | None = None) -> dict[date, list[int]]:
        """Sum the TOTALS of one type, or of all, for each day."""
        names = [type_name] if type_name else self.names()
        return {
            day: [sum(counts[name, "", figure] for name in names) for figure in TOTALS]
            for day, counts in self.days.items()
        }

    def by_type(self) -> dict[str, list[int]]:
        """Sum the TOTALS for each type. The type that was sent most comes first."""
        found = {name: self.figures(name, "", TOTALS) for name in self.names()}
        return dict(sorted(found.items(), key=lambda pair: -pair[1][0]))

    def by_channel(self, type_name: str) -> dict[str, list[int]]:
        used = {channel for counts in self.days.values() for name, channel, _ in counts if name == type_name}
        return {channel: self.figures(type_name, channel, BY_CHANNEL) for channel in sorted(used - {""})}

    def names(self) -> list[str]:
        return sorted({name for counts in self.days.values() for name, _, _ in counts})

    def figures(self, name: str, channel: str, figures: Iterable[str]) -> list[int]:
        return [sum(counts[name, channel, figure] for counts in self.days.values()) for figure in figures]


def rows_at_once() -> int:
    """Say how many rows a page may read in one query without an index to narrow them."""
    return 4 * conf.chunk_size()


def daily() -> Daily:
    """Count the last days now if that is quick, and otherwise return what a worker has counted."""
    days = last_days()
    events = list(events_of(days[0], days[-1])[: conf.chunk_size() + 1])
    if len(events) <= conf.chunk_size() and has_few_rows([id for id, _, _ in events]):
        counted = count(events)
        return Daily({day: counted[day] for day in days}, timezone.now())

    tallies = Tally.objects.in_bulk(days)
    if stale_days(tallies):
        ask_for_tally()
    return Daily(
        {day: unpacked(tallies[day].counts if day in tallies else []) for day in days},
        tallies[days[-1]].counted_at if len(tallies) == DAYS else None,
    )


def switched_off(type_name: str) -> tuple[Counter[str], int, bool]:
    """Count the users who have switched a type off: by channel, on any channel, and whether there are more."""
    choices = Preference.objects.filter(type=type_name, topic="", enabled=False, user__isnull=False)
    found = list(choices.values_list("channel", "user")[:CHOICES_COUNTED])
    by_channel = Counter(channel for channel, _ in set(found))  # A user may have one choice in each tenant.
    return by_channel, len({user for _, user in found}), len(found) == CHOICES_COUNTED


def last_days() -> list[date]:
    today = timezone.localdate(timezone=timezone.get_default_timezone())
    return [today - timedelta(days=back) for back in reversed(range(DAYS))]


def events_of(first: date, last: date) -> QuerySet[Event, tuple[int, str, datetime]]:
    zone = timezone.get_default_timezone()
    start, end = (datetime.combine(day, time(), zone) for day in (first, last + timedelta(days=1)))
    events = Event.objects.filter(created_at__gte=start, created_at__lt=end)
    return events.order_by("created_at", "pk").values_list("pk", "type", "created_at")


def has_few_rows(event_ids: list[int]) -> bool:
    of_events, room = sql.Among("event", event_ids), rows_at_once()
    for rows in (Notification.objects, Delivery.objects):
        room -= rows.filter(of_events).values("event")[: room + 1].count()
        if room < 0:
            return False
    return True


def count(events: Sequence[tuple[int, str, datetime]]) -> dict[date, Counts]:
    counted: dict[date, Counts] = defaultdict(Counter)
    zone = timezone.get_default_timezone()
    places = {id: (counted[created_at.astimezone(zone).date()], name) for id, name, created_at in events}

    def add(event_id: int, channel: str, figures: Iterable[str], numbers: Iterable[int]) -> None:
        counts, name = places[event_id]
        for figure, number in zip(figures, numbers, strict=True):
            if number:
                counts[name, channel, figure] += number

    of_events, shown = sql.Among("event", places), ~Q(state=State.HIDDEN)
    rows = Notification.objects.filter(of_events).values_list("event")
    in_inbox = {f"shown_{name}": Count(name, filter=shown) for name in ("state", "read_at", "answer_id")}
    for id, sent, read, *numbers in rows.annotate(sent=Count("state"), read=Count("read_at"), **in_inbox):
        add(id, "", ["sent", "read"], [sent, read])
        add(id, "inbox", BY_CHANNEL, numbers)
    for id, channel, failures, *numbers in count_deliveries(list(places)):
        add(id, "", ["failed"], [failures])
        add(id, channel, BY_CHANNEL, numbers)
    return counted


def count_deliveries(event_ids: list[int]) -> list[Any]:
    """Count the failures and the BY_CHANNEL figures for each event and channel. Several devices deliver once.

    A user's deliveries are found through the notification, since an update by key deletes the event that they name.
    """
    held, packed = sql.among("n.event_id", event_ids, "bigint")
    addressed, _ = sql.among("d.event_id", event_ids, "bigint")
    sent, failed = (f"state = {state:d}" for state in (Delivery.State.SENT, Delivery.State.FAILED))
    outcomes = f"count(*) FILTER (WHERE d.{failed}) AS failures, count(*) FILTER (WHERE d.{sent}) AS sent"
    return sql.run(
        f"""SELECT event_id, channel, CAST(sum(failures) AS bigint), count(*) FILTER (WHERE sent > 0),
                   count(read_at) FILTER (WHERE sent > 0), count(answer_id) FILTER (WHERE sent > 0)
            FROM (SELECT n.event_id, d.channel, n.read_at, n.answer_id, {outcomes}
                  FROM belfry_notification n CROSS JOIN belfry_delivery d
                  WHERE {held} AND d.user_id = n.user_id AND d.slot = n.slot AND d.born = n.born
                  GROUP BY n.event_id, d.channel, n.user_id, n.born, n.read_at, n.answer_id
                  UNION ALL
                  SELECT d.event_id, d.channel, NULL, NULL, {outcomes} FROM belfry_delivery d
                  WHERE {addressed} AND d.user_id IS NULL
                  GROUP BY d.event_id, d.channel, d.address_key) recipients
            GROUP BY event_id, channel""",
        [packed, packed],
    )


# The worker's part


def stale_days(tallies: dict[date, Tally]) -> list[date]:
    """List the days that need counting, newest first."""
    days, now = last_days(), timezone.now()
    return [
        day
        for day in reversed(days)
        if day not in tallies
        or now - tallies[day].counted_at > (TODAY_FRESH_FOR if day == days[-1] else EARLIER_DAYS_FRESH_FOR)
    ]


def ask_for_tally() -> None:
    queued = Job.objects.filter(kind=Job.Kind.TALLY)
    # Checked before the transaction too, so that loading a page does not wait for SQLite's write lock.
    if not queued.exists():
        with transactions.atomic():
            transactions.lock("tally")
            if not queued.exists():
                jobs.add(Job.Kind.TALLY)
                queue.wake()


def tally(batch: list[Job]) -> None:
    """Count one batch of a day's events. That can be slow, so it is done before the step's transaction."""
    [job] = batch
    days = job.arguments.get("days") or [day.isoformat() for day in stale_days(Tally.objects.in_bulk())]
    day = date.fromisoformat(days[0]) if days else last_days()[-1]
    remaining = events_of(day, day)
    if job.cursor:
        created_at, id = job.cursor
        remaining = remaining.filter(created_at__gte=created_at).exclude(created_at=created_at, pk__lte=id)
    events = list(remaining[: conf.chunk_size()])
    counts = packed(unpacked(job.arguments.get("counts", [])) + count(events)[day])

    def record(locked: Job) -> bool:
        if len(events) == conf.chunk_size():
            id, _, created_at = events[-1]
            locked.arguments, locked.cursor = {"days": days, "counts": counts}, [created_at.isoformat(), id]
            return True
        Tally.objects.filter(day__lt=last_days()[0]).delete()
        Tally.objects.update_or_create(day=day, defaults={"counts": counts, "counted_at": timezone.now()})
        locked.arguments, locked.cursor = {"days": days[1:]}, None
        return len(days) > 1

    jobs.stepwise(record)(batch)


def packed(counts: Counts) -> list[list[Any]]:
    return [[*place, number] for place, number in counts.items()]


def unpacked(rows: list[list[Any]]) -> Counts:
    return Counter({(name, channel, figure): number for name, channel, figure, number in rows})


jobs.register(Job.Kind.TALLY, tally)
