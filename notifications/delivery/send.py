"""Calls the channels' `deliver`, in threads or on an event loop, and keeps their connections for the next task.

Nothing here touches the database. Envelopes go into a `LaneQueue`, and come out of `Sender.finished`.
"""

import asyncio
import atexit
import logging
import os
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from inspect import isawaitable, iscoroutinefunction
from threading import Condition, Event, Thread, current_thread

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.signals import setting_changed
from django.db import close_old_connections, connections

from notifications import tracing
from notifications.db.threads import in_thread, run_loop
from notifications.delivery import blame
from notifications.delivery.channels.base import (
    Channel,
    DeliveryError,
    Dropped,
    OutcomeUnknown,
    Unavailable,
    find_channel,
    make_channel,
)
from notifications.delivery.envelopes import Envelope, reason_of
from notifications.delivery.rendering import logged
from notifications.models import Reason
from notifications.types import logs
from notifications.work.backlog import round_robin

logger = logging.getLogger("notifications")

SLOW_SECONDS = 2.0  # A call that takes longer may be hanging.


class LaneQueue:
    """One lane's messages in this process: those that wait for a connection, and the calls under way.

    Each caller, which is a thread or a coroutine, stands for one connection.
    """

    def __init__(self, name: str, channel: str, sender: "Sender") -> None:
        self.name, self.channel, self.sender = name, channel, sender
        self.channel_class = find_channel(channel) or Channel
        self.is_async = iscoroutinefunction(self.channel_class.deliver)
        self.changed = Condition()  # guards all that follows
        self.waiting = deque[Envelope]()
        self.calls = dict[Envelope, float]()  # each with its start
        self.width = self.callers = 0  # how many callers there may be, and are
        self.connections = list[Channel]()  # the callers' instances of a plain channel, until they are closed
        self.low_water = 0  # The worker is woken once no more than this many messages are left.
        self.refused_in_a_row = 0
        # The latest outcomes could pause the lane, so no call starts until the worker has recorded them.
        self.awaits_blame = False

    def unfinished(self) -> int:
        with self.changed:
            return len(self.waiting) + len(self.calls)

    def put(self, envelopes: list[Envelope]) -> None:
        with self.changed:
            in_turns = round_robin([*self.waiting, *envelopes], lambda envelope: envelope.deliveries[0].flow)
            self.waiting = deque(sorted(in_turns, key=lambda envelope: not envelope.message.urgent))
        self.resize(self.width)

    def take_back(self, wanted: Callable[[Envelope], bool]) -> None:
        """Finish some of the waiting envelopes with no call."""
        with self.changed:
            for envelope in list(filter(wanted, self.waiting)):
                self.waiting.remove(envelope)
                self.sender.hand_back([envelope])

    def resize(self, width: int) -> None:
        """Start or end callers, for the messages that are here and up to `width`."""
        with self.changed:
            self.width = width
            new = max(0, min(width, self.unfinished()) - self.callers) if self.has_next() else 0
            self.callers += new
            self.changed.notify_all()
        self.sender.start_callers(self, new)

    def has_next(self) -> bool:
        return bool(self.waiting) and not self.awaits_blame

    def restart(self) -> None:
        with self.changed:
            self.refused_in_a_row, self.awaits_blame = 0, False
        self.resize(self.width)

    def next_call(self, idle_seconds: float = 0) -> Envelope | None:
        """Give a caller its next envelope, waiting up to `idle_seconds` for one. With None, the caller ends."""
        with self.changed:
            self.changed.wait_for(lambda: self.has_next() or self.callers > self.width, idle_seconds)
            if not self.has_next() or self.callers > self.width:
                self.callers -= 1
                return None
            envelope = self.waiting.popleft()
            self.calls[envelope] = time.monotonic()
            return envelope

    @contextmanager
    def call(self, envelope: Envelope) -> Iterator[None]:
        """Turn whatever the block raises into the envelope's outcome."""
        error: DeliveryError | None = None
        with envelope.span() as span:
            try:
                with envelope.recipient_locale(), tracing.without_http_spans():
                    yield
            except (Exception, SystemExit) as raised:
                error = self.outcome_of(raised, envelope)
            is_error = error is not None and not isinstance(error, Dropped)
            span.end_as(reason_of(error) if error else "sent", is_error=is_error)
        self.end_call(envelope, error)

    def outcome_of(self, raised: BaseException, envelope: Envelope) -> DeliveryError:
        if isinstance(raised, DeliveryError):
            return raised
        if isinstance(raised, TimeoutError):
            logs.note_private(raised, *envelope.private())
            return OutcomeUnknown(logs.describe(raised))
        may_repeat = self.channel_class.repeat_unknown
        return (DeliveryError if may_repeat else OutcomeUnknown)(
            logged(raised, envelope).reason, code=Reason.ERROR
        )

    def end_call(self, envelope: Envelope, error: DeliveryError | None) -> None:
        with self.changed:
            if (started := self.calls.pop(envelope, None)) is None:
                return  # The task has stopped waiting for it.
            envelope.error, envelope.call_seconds = error, time.monotonic() - started
            self.refused_in_a_row = self.refused_in_a_row + blame.may_be_our_fault(envelope) if error else 0
            if isinstance(error, Unavailable) or self.refused_in_a_row >= blame.REFUSALS_TO_PAUSE:
                self.awaits_blame = True
            self.sender.finished.append(envelope)
            if self.unfinished() <= self.low_water or self.awaits_blame:
                self.sender.attention.set()

    def has_slow_call(self) -> bool:
        now = time.monotonic()
        return now - min(self.calls.copy().values(), default=now) > SLOW_SECONDS


class Sender:
    """The threads, event loops and connections that one task after another uses."""

    def __init__(self) -> None:
        self.holder = secrets.randbits(60)  # of the permits for its connections
        self.kept = dict[str, LaneQueue]()  # by lane: those with a connection and no task
        self.loops = dict[str, Loop]()  # by channel
        self.threads = list[Thread]()
        self.finished = deque[Envelope]()
        self.attention = Event()  # wakes the worker

    def queue(self, lane: str, channel: str) -> LaneQueue:
        return self.kept.pop(lane, None) or LaneQueue(lane, channel, self)

    def retire(self, queue: LaneQueue) -> None:
        self.kept = {name: one for name, one in (self.kept | {queue.name: queue}).items() if one.connections}

    def hand_back(self, envelopes: Iterable[Envelope]) -> None:
        """Finish envelopes that get no call."""
        for envelope in envelopes:
            self.finished.append(envelope)
            self.attention.set()

    def start_callers(self, queue: LaneQueue, count: int) -> None:
        if count and queue.is_async:
            if queue.channel not in self.loops:
                self.loops[queue.channel] = Loop(queue.channel_class.keep_idle)
            self.loops[queue.channel].start_callers(queue, count)
        elif count:
            self.threads = [thread for thread in self.threads if thread.is_alive()]
            self.threads += [
                in_thread(self.call_all, queue, queue.channel_class.keep_idle) for _ in range(count)
            ]

    def call_all(self, queue: LaneQueue, keep_idle: float) -> None:
        """Be one caller of a channel whose `deliver` blocks. Its instance of the channel holds the connection."""
        channel = None
        while envelope := queue.next_call(keep_idle):
            with queue.call(envelope):
                if channel is None:
                    queue.connections.append(channel := make_channel(queue.channel))
                channel.deliver(envelope.user, envelope.message)
            if not queue.waiting:
                self.rest()
        if channel is not None:
            with logging_errors():
                channel.close()
            queue.connections.remove(channel)
            self.attention.set()

    def rest(self) -> None:
        close_old_connections()  # as after a request, in case `deliver` has made a query

    def close(self, seconds: float = 1) -> None:
        """Close every connection, and wait up to that long for the threads to end."""
        until = time.monotonic() + seconds
        for queue in self.kept.values():
            queue.resize(0)
        for loop in self.loops.values():
            loop.end()
        for thread in [*self.threads, *(loop.thread for loop in self.loops.values())]:
            thread.join(max(0, until - time.monotonic()))


class AsyncChannel:
    """The one instance of a channel whose `deliver` is async, which all callers in all its lanes share."""

    channel: Channel | None = None

    async def call_all(self, queue: LaneQueue) -> None:
        while envelope := queue.next_call():
            with queue.call(envelope):
                self.channel = self.channel or make_channel(queue.channel)
                # A little later than the channel's own timeout, which can say whether the message had left.
                async with asyncio.timeout(envelope.message.timeout + 0.25):
                    await self.channel.deliver(envelope.user, envelope.message)

    async def close(self) -> None:
        channel, self.channel = self.channel, None
        with logging_errors():
            if channel and isawaitable(closing := channel.close()):
                await closing


class Loop:
    """A thread with the event loop of one async channel."""

    def __init__(self, keep_idle: float) -> None:
        self.to_start, self.is_ending = deque[LaneQueue](), False
        self.running = Event()
        self.thread = in_thread(self.run, keep_idle)
        self.running.wait()

    def start_callers(self, queue: LaneQueue, count: int) -> None:
        self.to_start.extend([queue] * count)
        self.loop.call_soon_threadsafe(self.woken.set)

    def end(self) -> None:
        self.is_ending = True
        self.loop.call_soon_threadsafe(self.woken.set)

    def run(self, keep_idle: float) -> None:
        try:
            run_loop(self.serve(keep_idle)).join()  # asgiref tells that thread to end, but does not wait.
        except RuntimeError:
            # A process that is exiting has ended its thread pools already, and they refuse any further call.
            if not self.is_ending:
                raise

    async def serve(self, keep_idle: float) -> Thread:
        """Start callers until the loop is told to end. Returns the thread behind its `sync_to_async` calls."""
        self.loop, self.woken = asyncio.get_running_loop(), asyncio.Event()
        self.running.set()
        shared, callers, is_last = AsyncChannel(), set[asyncio.Task[None]](), False
        # With a context of its own, that thread is not shared with other code, and ends with the loop.
        async with ThreadSensitiveContext():
            while not is_last:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.woken.wait(), max(keep_idle, 1) if callers else None)
                self.woken.clear()
                callers, is_last = {caller for caller in callers if not caller.done()}, self.is_ending
                while self.to_start:
                    callers.add(asyncio.create_task(shared.call_all(self.to_start.popleft())))
                if is_last or not callers:
                    await shared.close()
                    await sync_to_async(connections.close_all)()
            return await sync_to_async(current_thread)()


@contextmanager
def logging_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("A channel could not be closed.")


# Senders that no task is using. A process has several only if it runs tasks in threads or greenlets.
idle = list[Sender]()


def borrow() -> Sender:
    try:
        return idle.pop()
    except IndexError:
        return Sender()


@atexit.register
def close_idle(**kwargs: object) -> None:
    while idle:
        borrow().close()


setting_changed.connect(close_idle)
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=idle.clear)
