"""What operators and support staff look at. Each read is bounded, so that it stays quick in full tables."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Count, F, Func, IntegerField, Max, Min, Model, Q, QuerySet, Sum
from django.utils import timezone

from notifications.db import sql
from notifications.db.host import Key
from notifications.models import HELD, Delivery, Event, Job, Notification, Retraction, State
from notifications.types import ids, registry

M = TypeVar("M", bound=Model)

RECENT_ROWS = 20_000
# Past these, a count is shown as "at least".
COUNTED_IN_LISTS = 1_000
COUNTED_IN_EACH_STATE = 250_000
DELIVERIES_COUNTED = 20_000


def last_id(model: type[Model]) -> int:
    return model._default_manager.aggregate(last=Max("pk", default=0))["last"]


def newest(rows: QuerySet[M], limit: int, before: int | None = None) -> list[M]:
    """The rows with the highest ids below `before`, quickly whether the filter matches many or few.

    What is common fills a page from the recent rows. What is rare is then found by the filter's own index: the
    sum in that ordering keeps the planner from walking the whole table by id.
    """
    found: list[M] = []
    before = before or last_id(rows.model) + 1
    for width in (RECENT_ROWS, 10 * RECENT_ROWS):
        found += rows.filter(pk__lt=before, pk__gte=before - width).order_by("-pk")[: limit - len(found)]
        before -= width
        if len(found) == limit or before <= 1:
            return found
    older = rows.alias(place=F("pk") + 0).filter(place__lt=before).order_by("-place")
    older_ids = list(older.values_list("pk", flat=True)[: limit - len(found)])
    return [*found, *rows.filter(pk__in=older_ids).order_by("-pk")]


def with_key(events: QuerySet[Event], key: str, tenant_id: str | None) -> QuerySet[Event]:
    """A key is indexed only together with its type and tenant. Without them, the recent events are searched."""
    slots = [ids.slot_for(one.name, one.priority_group, key, tenant_id) for one in registry.declared.values()]
    recent = Event.objects.filter(pk__gt=last_id(Event) - RECENT_ROWS, key=key).values_list("slot", flat=True)
    return events.filter(sql.Among("slot", {*slots, *recent}), key=key)


def in_slots(user: Key, slots: Collection[int]) -> list[Notification]:
    """Newest first, in every state: also what no list of the user's shows."""
    found = Notification.objects.filter(sql.Among("slot", slots), user=user)
    return sorted((row for row in found if row.state in HELD), key=lambda row: -row.position)


def deliveries_of(user: Key, rows: Iterable[Notification]) -> dict[tuple[int, int], list[Delivery]]:
    """By the slot and birth of each notification."""
    grouped: dict[tuple[int, int], list[Delivery]] = {(row.slot, row.born): [] for row in rows}
    slots = sql.Among("slot", {slot for slot, _born in grouped})
    for delivery in Delivery.objects.filter(slots, user=user).order_by("pk"):
        grouped.get((delivery.slot, delivery.born), []).append(delivery)
    return grouped


@dataclass
class Progress:
    """How far an event has come."""

    reached: int = 0
    capped: bool = False  # it has reached more than that
    retracted: bool = False  # from everyone whom it reached
    retracting: bool = False
    expired: bool = False
    scheduled: bool = False
    jobs: int = 0
    failed_jobs: int = 0

    @property
    def under_way(self) -> bool:
        return self.retracting or (self.jobs > self.failed_jobs and not self.scheduled)


def progress(events: Collection[Event]) -> dict[int, Progress]:
    now = timezone.now()
    found = {
        event.pk: Progress(
            scheduled=event.scheduled and event.created_at > now,
            expired=bool(event.expires_at and event.expires_at <= now),
        )
        for event in events
    }
    where, packed = sql.among("e.id", found, "bigint")
    rows = "SELECT state FROM belfry_notification n WHERE n.event_id = e.id ORDER BY n.state"
    for id, reached, lowest_state in sql.run(
        f"""SELECT e.id, (SELECT count(*) FROM ({rows} LIMIT {COUNTED_IN_LISTS + 1}) part), ({rows} LIMIT 1)
            FROM belfry_event e WHERE {where}""",
        [packed],
    ):
        one = found[id]
        one.reached, one.capped = min(reached, COUNTED_IN_LISTS), reached > COUNTED_IN_LISTS
        one.retracted = lowest_state == State.RETRACTED
    of_events = sql.Among("event", found)
    jobs = Job.objects.filter(of_events).values_list("event")
    for id, total, failed in jobs.annotate(total=Count("pk"), failed=Count("pk", filter=Q(due_at=None))):
        found[id].jobs, found[id].failed_jobs = total, failed
    for id in Retraction.objects.filter(of_events).values_list("event", flat=True):
        found[id].retracting = True
    return found


def states_of(event: Event) -> dict[State, int]:
    counts = [
        f"""(SELECT count(*) FROM (SELECT 1 FROM belfry_notification WHERE event_id = %s AND state = {state:d}
                                   ORDER BY event_id, state LIMIT {COUNTED_IN_EACH_STATE}) part)"""
        for state in State
    ]
    [found] = sql.run(f"SELECT {', '.join(counts)}", [event.pk] * len(counts))
    return {state: count for state, count in zip(State, found, strict=True) if count}


def still_to_reach(event: Event) -> tuple[int, bool]:
    """How many recipients wait in jobs, and whether the audience is still being listed."""
    length = f"json_array_length(%(expressions)s{'::json' if connection.vendor == 'postgresql' else ''})"
    found = Job.objects.filter(event=event).aggregate(
        waiting=Sum(Func("users", template=length, output_field=IntegerField()), default=0),
        listing=Count("pk", filter=Q(kind=Job.Kind.PUBLISH)),
    )
    return found["waiting"], bool(found["listing"])


def outcomes_of(event: Event) -> list[tuple[str, Delivery.State, int]]:
    found = sql.run(
        f"""SELECT channel, state, count(*) FROM (SELECT channel, state FROM belfry_delivery
                                                  WHERE event_id = %s LIMIT {DELIVERIES_COUNTED}) part
            GROUP BY channel, state ORDER BY channel, state""",
        [event.pk],
    )
    return [(channel, Delivery.State(state), count) for channel, state, count in found]


def finished(state: int) -> Q:
    """Spelled so that the log's partial index applies."""
    return Q(state=state, finished_at__isnull=False)


def failures_since(moment: datetime) -> list[Any]:
    """Rows of channel, reason, count and a sample of the details."""
    failed = Delivery.objects.filter(finished(Delivery.State.FAILED), finished_at__gte=moment)
    grouped = failed.values_list("channel", "reason").annotate(count=Count("pk"), sample=Min("detail"))
    return list(grouped.order_by("-count"))
