"""Renders stored events for staff, and finds the types that readers cannot see."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from django.db.models import Max, OuterRef, QuerySet, Subquery, TextChoices, Window
from django.db.models.functions import RowNumber
from django.utils.translation import gettext_lazy as _

from notifications.db import sql
from notifications.inbox import reading
from notifications.models import LIVE, Event, Notification
from notifications.monitoring import statistics
from notifications.types import registry, rendering
from notifications.types.items import Item

logger = logging.getLogger("notifications")

T = TypeVar("T")

EVENTS_TRIED = 10  # of each type and payload version


class Fault(TextChoices):
    RAISES = "raises", _("Its code raised an error: see the log")
    UNDECLARED = "undeclared", _("No code declares this type")


def catching(type_name: str, call: Callable[[], T]) -> T | Fault:
    """Run a type's code, and log what it raises."""
    try:
        return call()
    except Exception:
        logger.exception("The code of the type %r raised an error.", type_name)
        return Fault.RAISES


@dataclass(frozen=True)
class Rendered:
    """An event as a recipient would see it, or else why it cannot be shown."""

    event: Event
    item: Item | None = None
    fault: Fault | None = None


def item_of(event: Event) -> Item | Fault:
    """Render an event. That runs the type's code, so call it through `catching`."""
    columns = {**vars(event), "event_id": event.pk}
    item = reading.Row._make(columns.get(name) for name in reading.Row._fields).item(0)
    # Rendering logs a type's error, and falls back on this text.
    return Fault.RAISES if item.text == rendering.plain_text() else item


def render(events: Collection[Event]) -> dict[int, Rendered]:
    """Render events, and return the results by event id."""
    return {event.pk: render_one(event) for event in events}


def render_one(event: Event) -> Rendered:
    if event.type not in registry.declared:
        return Rendered(event, fault=Fault.UNDECLARED)
    result = catching(event.type, partial(item_of, event))
    return Rendered(event, fault=result) if isinstance(result, Fault) else Rendered(event, result)


def faults() -> list[Rendered]:
    """Try the newest events of each type, and return for each type the newest that cannot be shown."""
    place = Window(RowNumber(), partition_by=["type", "payload_version"], order_by="-pk")
    newest = recent_events().annotate(place=place).filter(place__lte=EVENTS_TRIED)
    of_newest = sql.Among("id", list(newest.values_list("pk", flat=True)))
    # Only events that somebody still holds count, so that retracting a bad one ends the report. The lowest state
    # is one look into an index, however many people the event reached.
    states = Notification.objects.filter(event=OuterRef("pk")).order_by("state").values("state")
    held = Event.objects.alias(state=Subquery(states[:1])).filter(of_newest, state__in=LIVE)
    found: dict[str, Rendered] = {}
    for one in map(render_one, held.order_by("-pk")):
        if one.fault:
            found.setdefault(one.event.type, one)
    return [found[name] for name in sorted(found)]


def recent_events() -> QuerySet[Event]:
    """Select as many of the latest events as can be searched without an index."""
    last = Event.objects.aggregate(last=Max("pk", default=0))["last"]
    return Event.objects.filter(pk__gt=last - statistics.rows_at_once())
