"""Renders stored events in isolation: to show them to staff, and to find the types that readers cannot see."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from django.db.models import OuterRef, Subquery, Window
from django.db.models.functions import RowNumber

from notifications.db import sql
from notifications.inbox import reading
from notifications.models import LIVE, Event, Notification
from notifications.monitoring import inspecting
from notifications.monitoring.isolation import Call, Fault, Isolation
from notifications.types import registry, rendering
from notifications.types.items import Item

EVENTS_TRIED = 10  # of each type and payload version


@dataclass(frozen=True)
class Rendered:
    """An event as a recipient would see it, or else why it cannot be shown."""

    event: Event
    item: Item | None = None
    fault: Fault | None = None


def item_of(event: Event) -> Item:
    """Runs the type's code, so call it only in isolation."""
    columns = {**vars(event), "event_id": event.pk}
    return reading.Row._make(columns.get(name) for name in reading.Row._fields).item(0)


def render(events: Collection[Event], isolation: Isolation) -> dict[int, Rendered]:
    """By the id of each event."""
    found = {event.pk: Rendered(event, fault=Fault.UNDECLARED) for event in events}
    known = [event for event in events if event.type in registry.declared]
    results = isolation.run([Call(event.type, partial(item_of, event)) for event in known])
    for event, result in zip(known, results, strict=True):
        if isinstance(result, Fault):
            found[event.pk] = Rendered(event, fault=result)
        elif result.text == rendering.plain_text():
            found[event.pk] = Rendered(event, fault=Fault.RAISES)
        else:
            found[event.pk] = Rendered(event, result)
    return found


def faults(isolation: Isolation) -> list[Rendered]:
    """The newest event that cannot be shown, for each type that has one. Reading an inbox records no such thing."""
    found: dict[str, Rendered] = {}
    for one in render(newest_events(), isolation).values():
        if one.fault not in (None, Fault.UNTRIED):
            found.setdefault(one.event.type, one)
    return [one for _name, one in sorted(found.items())]


def newest_events() -> list[Event]:
    """Only those that somebody still holds, so retracting a bad event settles it."""
    place = Window(RowNumber(), partition_by=["type", "payload_version"], order_by="-pk")
    recent = Event.objects.filter(pk__gt=inspecting.last_id(Event) - inspecting.RECENT_ROWS)
    newest = list(recent.annotate(place=place).filter(place__lte=EVENTS_TRIED).values_list("pk", flat=True))
    # The lowest state is one look into an index, however many people the event reached.
    states = Notification.objects.filter(event=OuterRef("pk")).order_by("state").values("state")
    held = Event.objects.alias(state=Subquery(states[:1])).filter(sql.Among("id", newest), state__in=LIVE)
    return list(held.order_by("-pk"))
