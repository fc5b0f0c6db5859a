"""Renders stored events for staff, and finds the types that readers cannot see."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from django.db.models import Max, OuterRef, QuerySet, Subquery, TextChoices, Window
from django.db.models.functions import RowNumber
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from notifications.db import sql
from notifications.inbox import reading, wordings
from notifications.models import LIVE, Event, Notification
from notifications.monitoring import statistics
from notifications.types import logs, registry, rendering
from notifications.types.items import Item
from notifications.types.wordings import Place, Wordings, fault_of

logger = logging.getLogger("notifications")

T = TypeVar("T")

EVENTS_TRIED = 10  # of each type and payload version


class Fault(TextChoices):
    RAISES = "raises", _("Its code raised an error: see the log")
    UNDECLARED = "undeclared", _("No code declares this type")


def catching(type_name: str, call: Callable[[], T], payload: str | None = None) -> T | Fault:
    """Run a type's code, and log what it raises."""
    try:
        with logs.handling(payload):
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


def item_of(event: Event, in_force: Wordings) -> Item | Fault:
    """Render an event. That runs the type's code, so call it through `catching`."""
    item = reading.row_of(event, in_force).item(0)
    # Rendering logs a type's error, and falls back on this text.
    return Fault.RAISES if item.text == rendering.plain_text() else item


def render(events: Collection[Event]) -> dict[int, Rendered]:
    """Render events, and return the results by event id."""
    in_force = wordings.current()
    return {event.pk: render_one(event, in_force) for event in events}


def render_one(event: Event, in_force: Wordings) -> Rendered:
    if event.type not in registry.declared:
        return Rendered(event, fault=Fault.UNDECLARED)
    result = catching(event.type, partial(item_of, event, in_force))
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
    for one in render(held.order_by("-pk")).values():
        if one.fault:
            found.setdefault(one.event.type, one)
    return [found[name] for name in sorted(found)]


def unused_wordings() -> dict[Place, str]:
    """Find the wordings that readers are not shown, because the code has changed since. Each comes with the reason."""
    stored, found = wordings.current().texts, {}

    @cache
    def newest(type_name: str) -> Item | None:
        event = recent_events().filter(type=type_name).last()
        return render_one(event, Wordings({})).item if event else None

    for place, text in sorted(stored.items()):
        if (declared := registry.declared.get(place.type)) is None:
            found[place] = gettext("No code declares this type. If it was renamed, run notifications_rename.")
        elif fault := fault_of(declared, place.field, text):
            found[place] = fault
        elif (item := newest(place.type)) and rendering.try_wording(item, place.field, text) is None:
            found[place] = gettext("It uses a value that the type’s latest notification does not have.")
    return found


def recent_events() -> QuerySet[Event]:
    """Select as many of the latest events as can be searched without an index."""
    last = Event.objects.aggregate(last=Max("pk", default=0))["last"]
    return Event.objects.filter(pk__gt=last - statistics.rows_at_once())
