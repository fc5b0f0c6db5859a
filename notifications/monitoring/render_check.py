"""Renders stored events for staff, and finds the types that readers cannot see.

A type's code runs in a forked copy of this process, so that nothing it does can take the admin or the status command
down. A thread could not be stopped when it hangs, and would end the whole process when it crashes. Windows cannot
fork, so there it is a thread all the same.
"""

import gc
import logging
import math
import os
import signal
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from multiprocessing import Pipe
from threading import Thread
from typing import Any, Generic, NamedTuple, TypeVar

from django.db import connections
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
    HANGS = "hangs", _("Its code did not return")
    KILLS = "kills", _("Its code ended the process")
    UNDECLARED = "undeclared", _("No code declares this type")
    UNTRIED = "untried", _("There was no time left to run its code")


class Call(NamedTuple, Generic[T]):
    type_name: str
    run: Callable[[], T]  # Its result must be picklable.


@dataclass(frozen=True)
class Isolation:
    call_seconds: float = 2
    total_seconds: float = 6

    def run(self, calls: Sequence[Call[T]]) -> list[T | Fault]:
        """Make the calls in order. Once one hangs or kills, the later calls of its type share that fault."""
        deadline = time.monotonic() + self.total_seconds
        results: list[T | Fault] = [Fault.UNTRIED] * len(calls)
        untried = dict(enumerate(calls))
        while untried and time.monotonic() < deadline:
            with start_calls(list(untried.values()), self.total_seconds + self.call_seconds) as pipe:
                for index in list(untried):
                    name, results[index] = untried.pop(index).type_name, self.receive(pipe)
                    if results[index] in (Fault.HANGS, Fault.KILLS):
                        for later in [later for later, call in untried.items() if call.type_name == name]:
                            results[later] = results[index]
                            del untried[later]
                        break
                    if time.monotonic() > deadline:
                        break
        return results

    def receive(self, pipe: Any) -> Any:
        try:
            return pipe.recv() if pipe.poll(self.call_seconds) else Fault.HANGS
        except (EOFError, OSError):
            return Fault.KILLS


@contextmanager
def start_calls(calls: list[Call[Any]], lifetime: float) -> Iterator[Any]:
    """Start the calls in a child process, and yield the pipe that their results arrive on."""
    receiving, sending = Pipe(duplex=False)
    if not hasattr(os, "fork"):
        Thread(target=copy_context().run, args=[make_calls, calls, sending], daemon=True).start()
        with receiving:
            yield receiving
        return
    pid = os.fork()
    if pid == 0:
        try:
            # The child's garbage holds the parent's sockets, and must not be cleaned up.
            gc.freeze()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)
            signal.alarm(math.ceil(lifetime))  # In case the parent dies first.
            with own_connections():
                make_calls(calls, sending)
        finally:
            os._exit(0)
    sending.close()
    try:
        yield receiving
    finally:
        receiving.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def make_calls(calls: list[Call[Any]], pipe: Any) -> None:
    with pipe:
        for call in calls:
            try:
                pipe.send(call.run())
            except Exception:
                logger.exception("The code of the type %r raised an error.", call.type_name)
                pipe.send(Fault.RAISES)


@contextmanager
def own_connections() -> Iterator[None]:
    """Give the child new database connections. The inherited ones are the parent's, and must stay open and unused."""
    inherited = connections.all()
    for old in inherited:
        options = {name: value for name, value in old.settings_dict["OPTIONS"].items() if name != "pool"}
        if old.vendor == "sqlite":
            # A child does not hold the file locks that its copy of SQLite remembers, so it must never write.
            options["init_command"] = "PRAGMA query_only = ON"
        connections[old.alias] = type(old)({**old.settings_dict, "OPTIONS": options}, old.alias)
    yield


@dataclass(frozen=True)
class Rendered:
    """An event as a recipient would see it, or else why it cannot be shown."""

    event: Event
    item: Item | None = None
    fault: Fault | None = None


def item_of(event: Event) -> Item | Fault:
    """Render an event. That runs the type's code, so call it only in isolation."""
    columns = {**vars(event), "event_id": event.pk}
    item = reading.Row._make(columns.get(name) for name in reading.Row._fields).item(0)
    # Rendering logs a type's error, and falls back on this text.
    return Fault.RAISES if item.text == rendering.plain_text() else item


def render(events: Collection[Event], isolation: Isolation) -> dict[int, Rendered]:
    """Render events in isolation, and return the results by event id."""
    found = {event.pk: Rendered(event, fault=Fault.UNDECLARED) for event in events}
    known = [event for event in events if event.type in registry.declared]
    results = isolation.run([Call(event.type, partial(item_of, event)) for event in known])
    for event, result in zip(known, results, strict=True):
        item, fault = (None, result) if isinstance(result, Fault) else (result, None)
        found[event.pk] = Rendered(event, item, fault)
    return found


def faults(isolation: Isolation) -> list[Rendered]:
    """Try the newest events of each type, and return for each type the newest that cannot be shown."""
    place = Window(RowNumber(), partition_by=["type", "payload_version"], order_by="-pk")
    newest = recent_events().annotate(place=place).filter(place__lte=EVENTS_TRIED)
    of_newest = sql.Among("id", list(newest.values_list("pk", flat=True)))
    # Only events that somebody still holds count, so that retracting a bad one ends the report. The lowest state
    # is one look into an index, however many people the event reached.
    states = Notification.objects.filter(event=OuterRef("pk")).order_by("state").values("state")
    held = Event.objects.alias(state=Subquery(states[:1])).filter(of_newest, state__in=LIVE)
    found: dict[str, Rendered] = {}
    for one in render(list(held.order_by("-pk")), isolation).values():
        if one.fault not in (None, Fault.UNTRIED):
            found.setdefault(one.event.type, one)
    return [found[name] for name in sorted(found)]


def recent_events() -> QuerySet[Event]:
    """Select as many of the latest events as can be searched without an index."""
    last = Event.objects.aggregate(last=Max("pk", default=0))["last"]
    return Event.objects.filter(pk__gt=last - statistics.rows_at_once())
