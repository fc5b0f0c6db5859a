"""Runs the code that may hang, away from the worker's own thread: wording a message, and the channel's `deliver`."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from inspect import isawaitable
from threading import Condition, Event, Lock, Thread, current_thread
from typing import TypeVar

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections

from notifications.db import host
from notifications.db.threads import in_thread, run_loop
from notifications.delivery import addresses, logins, rendering, results
from notifications.delivery.channels.base import (
    Channel,
    DeliveryError,
    Dropped,
    OutcomeUnknown,
    Undeliverable,
    describe,
    find_channel,
    make_channel,
)
from notifications.delivery.messages import Envelope, Target
from notifications.delivery.rendering import log_unexpected
from notifications.models import Reason, Seat

STUCK_SECONDS = 1.0
MAX_THREADS = 4  # A thread in which the host's code hangs is replaced, up to this many.

T = TypeVar("T")

# A lane that has not worked lately gets this many calls at first, so a wrong password is tried a few times only.
FIRST_CALLS = 4
FIRST_CALLS_SECONDS = 2.0
SLOW_SECONDS = 1.0
AHEAD_SECONDS = 0.5  # How much work a lane has in hand. More would keep an urgent message waiting.


def drained(shared: deque[T]) -> Iterator[T]:
    """Empty a queue that other threads may take from too."""
    with suppress(IndexError):
        while True:
            yield shared.popleft()


class Preparer:
    """Runs the host's code that a message needs before it can leave: `addresses`, `members`, `render` and so on.

    It uses one thread, and so one database connection, and adds more (up to MAX_THREADS) only when all are stuck.
    It runs apart from `deliver`, so code that hangs never holds one of a lane's few connections.
    It passes each envelope on to `ready`, or to `finished` if it has its outcome already.
    """

    def __init__(
        self,
        ready: Callable[[Envelope], None],
        finished: Callable[[Envelope], None],
        idle: Callable[[], None],
    ) -> None:
        self.ready, self.finished, self.idle = ready, finished, idle
        self.channel = cache(make_channel)
        self.new: deque[Envelope] = deque()
        self.addressed: deque[Envelope] = deque()
        self.checked: deque[Envelope] = deque()
        self.running: dict[Thread, tuple[Envelope, float]] = {}  # what each thread is at, and since when
        self.threads: list[Thread] = []
        self.changed, self.closed = Condition(), False
        self.errors: list[Exception] = []  # what `should_deliver` has raised

    def add(self, envelopes: list[Envelope]) -> None:
        with self.changed:
            self.new.extend(envelopes)
            self.changed.notify_all()

    def take_back(self, wanted: Callable[[Envelope], bool]) -> Iterator[Envelope]:
        """Remove envelopes whose turn has not come."""
        for waiting in (self.new, self.addressed, self.checked):
            for envelope in filter(wanted, waiting.copy()):
                with suppress(ValueError):
                    waiting.remove(envelope)
                    yield envelope

    def stuck(self) -> list[tuple[Envelope, float]]:
        now = time.monotonic()
        return [at for at in self.running.copy().values() if now - at[1] > STUCK_SECONDS]

    def keep_running(self) -> None:
        """Start a thread if there is work and none that can take it."""
        has_work = self.new or self.addressed or self.checked
        if has_work and len(self.stuck()) == len(self.threads) < MAX_THREADS:
            self.threads.append(in_thread(self.serve))

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()

    def serve(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.closed or self.new or self.addressed or self.checked)
            if self.closed:
                return
            self.work()

    def work(self) -> None:
        for envelope in drained(self.new):
            if self.attempt(self.find_address, envelope):
                self.addressed.append(envelope)
        self.check_addresses(list(drained(self.addressed)))
        for envelope in drained(self.checked):
            if self.attempt(self.render, envelope):
                self.ready(envelope)
        self.idle()

    def attempt(self, step: Callable[[Envelope], None], envelope: Envelope) -> bool:
        """Say whether the envelope goes on to the next step."""
        self.running[current_thread()] = envelope, time.monotonic()
        try:
            step(envelope)
        except DeliveryError as error:
            envelope.error = error
        except (Exception, SystemExit) as error:
            log_unexpected(error)
            envelope.error = DeliveryError(describe(error))
        finally:
            del self.running[current_thread()]
        if envelope.error or envelope.targets:
            self.finished(envelope)
            return False
        return True

    def find_address(self, envelope: Envelope) -> None:
        message, channel = envelope.message, self.channel(envelope.channel)
        if not self.is_member(envelope):
            raise Dropped(code=Reason.NOT_MEMBER)
        if envelope.user is not None and not message.device:
            found = addresses.of_user(channel, envelope.user)
            if not found or (message.address and message.address not in found):
                raise Dropped(code=Reason.NO_ADDRESS)
            if message.address is None and found != {None: None}:
                lanes = {one: addresses.lane_of(channel, one, valid=not found[one]) for one in found if one}
                if list(lanes.values()) != [envelope.lane]:
                    envelope.targets = [Target(one, lane, channel.redact(one)) for one, lane in lanes.items()]
                    return
                [message.address] = lanes
            if mistake := found[message.address]:
                raise Undeliverable(mistake)
        if message.address is not None:
            message.address_key = addresses.key_of(envelope.channel, message.address)

    def is_member(self, envelope: Envelope) -> bool:
        batch, tenant_id = envelope.batch, envelope.deliveries[0].tenant
        if tenant_id is None:
            return True
        if tenant_id not in batch.members:
            keys = {one.user for one in batch.groups if one.tenant == tenant_id} - {None}
            batch.members[tenant_id] = host.members(tenant_id, keys)
        if (members := batch.members[tenant_id]) is None:
            raise Dropped(code=Reason.RETRACTED)  # The tenant has been deleted.
        return envelope.user is None or envelope.key in members

    def check_addresses(self, envelopes: list[Envelope]) -> None:
        """Stop what goes to a blocked address or to a device that is signed out, in a query for each."""
        keys = {envelope.message.address_key for envelope in envelopes} - {None}
        blocked = cache(lambda: addresses.Blocked(keys))
        devices = {one.message.device for one in envelopes if one.message.device}
        signed_out = cache(lambda: logins.signed_out(devices, {one.key: one.user for one in envelopes}))

        def check(envelope: Envelope) -> None:
            if envelope.message.address_key is not None:
                blocked().check(envelope)
            elif envelope.message.device in signed_out():
                raise Dropped(code=Reason.SIGNED_OUT)

        self.checked.extend([envelope for envelope in envelopes if self.attempt(check, envelope)])

    def render(self, envelope: Envelope) -> None:
        rendering.render(envelope, self.channel(envelope.channel), self.errors)


class LaneCalls:
    """One task's part in one lane: its messages, its calls under way, and what their answers say of the lane."""

    def __init__(
        self, name: str, channel: str, deadline: Callable[[], float], finished: Callable[[Envelope], None]
    ) -> None:
        self.name, self.channel, self.deadline, self.finished = name, channel, deadline, finished
        self.channel_class = find_channel(channel) or Channel

        # Kept by the dispatcher.
        self.seat: Seat | None = None
        self.held: set[Envelope] = set()  # leased, and not recorded yet
        self.width = self.lookahead = self.unrecorded = 0
        self.is_probe = self.is_warm = self.has_room = self.has_suspect = False
        self.opened_at = self.used_at = time.monotonic()

        # Shared with the callers.
        self.lock = Lock()
        self.waiting: deque[Envelope] = deque()
        self.calls: dict[Envelope, float] = {}  # each with its start
        self.callers = 0
        self.idle: list[Channel] = []  # instances of a plain channel, each perhaps with a connection open
        self.closing = 0
        self.sent = self.answered = self.unanswered = 0
        self.call_seconds = self.longest_call = 0.0
        self.fault: DeliveryError | None = None  # what pauses the lane; no call is started after it

    def allowed_calls(self) -> int:
        trusted = self.is_warm or self.answered or time.monotonic() - self.opened_at > FIRST_CALLS_SECONDS
        return 0 if self.fault else self.width if trusted else min(self.width, FIRST_CALLS)

    def connections(self) -> int:
        with self.lock:
            return max(self.callers, len(self.calls) + len(self.idle)) + self.closing

    def oldest_call(self) -> float | None:
        return min(self.calls.copy().values(), default=None)

    def is_slow(self) -> bool:
        now = time.monotonic()
        return max(self.longest_call, now - (self.oldest_call() or now)) > SLOW_SECONDS

    def rounds_ahead(self) -> float:
        """Work out how many messages to have in hand for each connection, from how long the calls take."""
        if not self.answered:
            return 0
        now = time.monotonic()
        seconds = max(self.call_seconds, now - (self.oldest_call() or now), 0.001)
        return min(AHEAD_SECONDS / seconds, 4 * self.answered) if seconds < AHEAD_SECONDS else 0

    def add_callers(self) -> int:
        """Count in as many new callers as there is work and room for, and return how many that is."""
        with self.lock:
            count = max(0, min(self.allowed_calls() - self.callers, len(self.waiting)))
            self.callers += count
            return count

    def next_call(self) -> Envelope | None:
        """Give a caller its next envelope. None means that the caller has ended."""
        with self.lock:
            if not self.waiting or self.callers > self.allowed_calls():
                self.callers -= 1
                return None
            envelope = self.waiting.popleft()
            self.calls[envelope] = time.monotonic()
            return envelope

    def take_back(self, wanted: Callable[[Envelope], bool]) -> list[Envelope]:
        with self.lock:
            taken = list(filter(wanted, self.waiting))
            for envelope in taken:
                self.waiting.remove(envelope)
        return taken

    @contextmanager
    def calling(self, envelope: Envelope) -> Iterator[None]:
        """Turn whatever a call raises into the envelope's outcome."""
        envelope.message.deadline = self.deadline()
        error: DeliveryError | None = None
        try:
            with envelope.recipient_locale():
                yield
        except DeliveryError as raised:
            error = raised
        except TimeoutError as raised:
            error = OutcomeUnknown(describe(raised))
        except (Exception, SystemExit) as raised:
            log_unexpected(raised)
            may_repeat = self.channel_class.repeat_unknown
            error = (DeliveryError if may_repeat else OutcomeUnknown)(describe(raised), code=Reason.ERROR)
        self.end_call(envelope, error)

    def end_call(self, envelope: Envelope, error: DeliveryError | None) -> None:
        with self.lock:
            started = self.calls.pop(envelope, None)
            if started is None:
                return  # The task has stopped waiting for it.
            envelope.error, seconds = error, time.monotonic() - started
            self.longest_call = max(self.longest_call, seconds)
            if results.is_fault_of_lane(envelope, self.is_probe):
                self.fault = self.fault or error
            elif isinstance(error, OutcomeUnknown) and error.code == Reason.TIMEOUT:
                # A server that takes messages and never answers would otherwise use up every one's single repeat.
                self.unanswered += 1
                if self.is_probe or self.unanswered >= 2:
                    self.fault = self.fault or error
            else:
                self.call_seconds += (seconds - self.call_seconds) / min(self.answered + 1, 10)
                self.answered, self.unanswered = self.answered + 1, 0
                self.sent += error is None
        self.finished(envelope)


class PlainCaller:
    """Calls a channel whose `deliver` blocks. Each instance is one connection, and is kept for the next message."""

    def __init__(self, start: Callable[..., object]) -> None:
        self.start = start

    def feed(self, lane: LaneCalls) -> None:
        for _ in range(lane.add_callers()):
            self.start(self.call_all, lane)

    def call_all(self, lane: LaneCalls) -> None:
        while envelope := lane.next_call():
            # Borrowed inside the call, so that a broken __init__ counts as that call's failure.
            with lane.calling(envelope), self.borrow(lane) as channel:
                channel.deliver(envelope.user, envelope.message)

    @contextmanager
    def borrow(self, lane: LaneCalls) -> Iterator[Channel]:
        with lane.lock:
            channel = lane.idle.pop() if lane.idle else None
        channel = channel or make_channel(lane.channel)
        try:
            yield channel
        finally:
            lane.idle.append(channel)

    def close_spare(self, lane: LaneCalls, keep: int) -> None:
        with lane.lock:
            count = min(len(lane.idle), len(lane.calls) + len(lane.idle) - keep)
            spare = [lane.idle.pop() for _ in range(count)]
            lane.closing += len(spare)
        for channel in spare:
            self.start(self.close_one, lane, channel)

    def close_one(self, lane: LaneCalls, channel: Channel) -> None:
        try:
            channel.close()
        except Exception as error:
            log_unexpected(error)
        with lane.lock:
            lane.closing -= 1

    def close(self) -> None:
        pass


class AsyncCaller:
    """Calls a channel whose `deliver` is async: all of its lanes on one instance, and on one event loop."""

    channel: Channel | None = None

    def __init__(self, start: Callable[..., object]) -> None:
        self.running = Event()
        start(run_loop, self.serve())
        self.running.wait()

    def feed(self, lane: LaneCalls) -> None:
        if count := lane.add_callers():
            self.loop.call_soon_threadsafe(self.orders.put_nowait, [lane] * count)

    async def serve(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.orders: asyncio.Queue[list[LaneCalls]] = asyncio.Queue()
        self.running.set()
        # With a context of its own, the thread behind the channel's `sync_to_async` calls ends with the task.
        async with ThreadSensitiveContext():
            async with asyncio.TaskGroup() as callers:
                while lanes := await self.orders.get():
                    for lane in lanes:
                        callers.create_task(self.call_all(lane))
            await self.close_channel()
            await sync_to_async(connections.close_all)()

    async def call_all(self, lane: LaneCalls) -> None:
        while envelope := lane.next_call():
            with lane.calling(envelope):
                self.channel = self.channel or make_channel(lane.channel)
                # A little later than the channel's own timeout, which can say whether the message had left.
                async with asyncio.timeout(envelope.message.timeout + 0.25):
                    await self.channel.deliver(envelope.user, envelope.message)

    async def close_channel(self) -> None:
        channel, self.channel = self.channel, None
        try:
            if channel and isawaitable(closing := channel.close()):
                await closing
        except Exception as error:
            log_unexpected(error)

    def close_spare(self, lane: LaneCalls, keep: int) -> None:
        pass

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.orders.put_nowait, [])
