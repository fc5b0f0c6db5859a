"""Keeps one task's deliveries moving: leases from every lane that has room, and records what comes back.

Only `Dispatcher.step` and `renew` touch the tables, and neither runs a type's code or waits for a server.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from inspect import iscoroutinefunction
from threading import Event, Thread

from django.utils import timezone

from notifications.db.threads import in_thread
from notifications.delivery import leasing
from notifications.delivery.calling import MAX_THREADS, AsyncCaller, LaneCalls, PlainCaller, Preparer, drained
from notifications.delivery.channels.base import OutcomeUnknown, Retry
from notifications.delivery.messages import Envelope
from notifications.delivery.results import Recorder
from notifications.models import Reason, Seat
from notifications.work import lanes
from notifications.work.lanes import Timings

MAX_LANES = 100  # of one channel, with messages under way in one task
# In seconds.
SCAN_EVERY = 0.1
KEEP_IDLE = 0.2  # how long a lane's connections wait for the next chunk of a fan-out
KEEP_UNSENT = 3.0  # after which a message still in hand goes back, to be checked against its inbox again
QUICK_CALL = 0.025  # With calls this short, the worker and not the server sets the pace.


class Dispatcher:
    async_caller = AsyncCaller

    def __init__(self, holder: int, timings: Timings) -> None:
        self.holder, self.timings = holder, timings
        self.started, self.started_cpu = time.monotonic(), time.process_time()
        self.lanes: dict[str, LaneCalls] = {}
        self.callers: dict[str, PlainCaller | AsyncCaller] = {}  # by channel
        self.preparer = Preparer(self.pass_on, self.finish, self.feed_all)
        self.threads: list[Thread] = []
        self.finished: deque[Envelope] = deque()
        self.unrecorded: list[Envelope] = []
        self.attention = Event()  # set when a step is due before the usual time
        self.open_lanes: dict[str, str] = {}
        self.next_scan = 0.0
        self.hanging: set[str] = set()
        self.is_serving = True

    def deadline(self) -> float:
        """Say when a call must have its answer, so that it can be recorded before the runner ends the task."""
        return self.started + self.timings.timeout - min(2, self.timings.timeout / 5)

    def start(self, work: Callable[..., object], *args: object) -> None:
        self.threads.append(in_thread(work, *args))

    def start_calls(self) -> None:
        self.preparer.keep_running()
        self.feed_all()

    def step(self, *, serve: bool, rescan: bool = False) -> bool:
        """Record, lease and tidy up. Says whether the outbox has changed, so that another step may find more."""
        self.attention.clear()
        self.is_serving = serve and len(self.preparer.stuck()) < MAX_THREADS
        self.take_back()
        changed = self.record()
        if self.is_serving:
            if rescan or time.monotonic() >= self.next_scan:
                self.scan()
            changed |= self.lease()
        self.start_calls()
        self.update_seats()
        return changed

    # Leasing

    def scan(self) -> None:
        began = time.monotonic()
        if leasing.next_due_at(timezone.now()):
            leasing.queue_due()
        self.open_lanes = leasing.open_lanes(self.holder)
        # With thousands of lanes a scan takes a while, and must not take most of the time.
        self.next_scan = began + max(SCAN_EVERY, 5 * (time.monotonic() - began))

    def lease(self) -> bool:
        busy: dict[str, int] = defaultdict(int)
        for one in self.lanes.values():
            busy[one.channel] += bool(one.held)
        by_channel: dict[str, dict[str, leasing.Request]] = defaultdict(dict)
        for name, channel in self.open_lanes.items():
            lane = self.lanes.get(name)
            if lane and not self.wants_more(lane):
                continue
            if (lane and lane.held) or busy[channel] + len(by_channel[channel]) < MAX_LANES:
                by_channel[channel][name] = self.request_for(lane)
        changed = False
        for channel, requests in by_channel.items():
            has_suspect = any(one.has_suspect for one in self.lanes.values())
            if requests:
                leasing.Claim(channel, requests, self.holder, self.timings).run(takes_suspect=not has_suspect)
            for name, request in requests.items():
                changed |= bool(request.envelopes or request.removed)
                self.accept(name, channel, request)
        return changed

    def request_for(self, lane: LaneCalls | None) -> leasing.Request:
        if lane is None:
            return leasing.Request()
        held, has_worked = self.load_of(lane), lane.sent > 0
        return leasing.Request(lane.seat, held, lane.rounds_ahead(), lane.lookahead, has_worked)

    def load_of(self, lane: LaneCalls) -> int:
        """Count a lane's messages in hand, apart from those whose wording hangs."""
        return len(lane.held.difference(envelope for envelope, _since in self.preparer.stuck()))

    def may_serve(self, lane: LaneCalls) -> bool:
        """Say whether to lease for a lane. Late in a task, a slow server is left to a task that can wait for it."""
        is_late = time.monotonic() - self.started > self.timings.timeout / 3
        return self.is_serving and not lane.fault and not (is_late and lane.is_slow())

    def wants_more(self, lane: LaneCalls) -> bool:
        """Say whether half of what a lane had in hand is gone. Waiting until then keeps batches large."""
        if not self.may_serve(lane) or lane.has_suspect:
            return False
        return not lane.width or self.load_of(lane) < self.low_water(lane)

    def low_water(self, lane: LaneCalls) -> float:
        return lane.width + min(leasing.MAX_BATCH, lane.width * lane.rounds_ahead()) / 2

    def accept(self, name: str, channel: str, request: leasing.Request) -> None:
        """Take over what a lane has granted, and hand its messages to the preparer."""
        if not request.envelopes and not request.removed:
            del self.open_lanes[name]  # until the next scan
        if request.seat is None:
            return
        lane = self.lanes.get(name) or LaneCalls(name, channel, self.deadline, self.finish)
        self.lanes[name] = lane
        if channel not in self.callers:
            is_async = iscoroutinefunction(lane.channel_class.deliver)
            self.callers[channel] = (self.async_caller if is_async else PlainCaller)(self.start)
        lane.seat, lane.width, lane.has_room = request.seat, request.width, request.has_room
        lane.is_probe, lane.is_warm = request.is_probe, request.is_warm
        lane.lookahead = min(leasing.MAX_BATCH, 4 * request.removed)
        if request.envelopes or not request.width:  # Without a connection, it waits for others to make room.
            lane.used_at = time.monotonic()
        for envelope in request.envelopes:
            envelope.leased_at = lane.used_at
            lane.has_suspect |= any(due.crashes >= leasing.SUSPECT_AFTER for due in envelope.deliveries)
        lane.held.update(request.envelopes)
        self.preparer.add(request.envelopes)

    # Called from the other threads

    def pass_on(self, envelope: Envelope) -> None:
        lane = self.lanes[envelope.lane]
        with lane.lock:
            lane.waiting.append(envelope)
        if len(lane.waiting) % 16 == 0:  # The first calls need not wait until a whole batch is worded.
            self.callers[lane.channel].feed(lane)

    def feed_all(self) -> None:
        for lane in self.lanes.copy().values():
            self.callers[lane.channel].feed(lane)

    def finish(self, envelope: Envelope) -> None:
        self.finished.append(envelope)
        if lane := self.lanes.get(envelope.lane):
            lane.unrecorded += 1
            left = len(lane.held) - lane.unrecorded
            is_low = lane.name in self.open_lanes and self.is_serving and left < self.low_water(lane)
            if left <= 0 or is_low or lane.fault:
                self.attention.set()

    # Recording

    def take_back(self) -> None:
        """Return the messages that will not be started soon."""
        now = time.monotonic()
        has_preparer = len(self.preparer.stuck()) < MAX_THREADS

        def is_stale(envelope: Envelope) -> bool:
            lane = self.lanes[envelope.lane]
            return bool(lane.fault) or not lane.width or now - envelope.leased_at > KEEP_UNSENT

        taken = list(self.preparer.take_back(lambda envelope: not has_preparer or is_stale(envelope)))
        for lane in self.lanes.values():
            taken += lane.take_back(is_stale)
        for envelope in taken:
            envelope.untried = True
            self.finish(envelope)

    def record(self) -> bool:
        # Outcomes are kept until they are stored, so that a database that is away for a moment causes no repeat.
        self.unrecorded += [one for one in drained(self.finished) if self.is_held(one)]
        channels = {envelope.channel for envelope in self.unrecorded}
        for channel in channels:
            some = [envelope for envelope in self.unrecorded if envelope.channel == channel]
            touched = {self.lanes[envelope.lane] for envelope in some}
            pauses = {lane.name: lane.fault for lane in touched if lane.fault}
            worked = {one.lane for one in some if not (one.error or one.untried or one.targets)}
            resumed = {lane.name for lane in touched if lane.is_probe and lane.name in worked} - set(pauses)
            Recorder(channel, self.holder, self.timings).run(some, pauses, resumed)
            self.unrecorded = [envelope for envelope in self.unrecorded if envelope.channel != channel]
            for lane in touched:
                lane.held.difference_update(some)
                lane.used_at, lane.unrecorded = time.monotonic(), 0
                lane.has_suspect &= bool(lane.held)
                lane.is_probe &= lane.name not in resumed
            if resumed or any(envelope.targets for envelope in some):
                self.next_scan = 0
        return bool(channels)

    def is_held(self, envelope: Envelope) -> bool:
        return envelope.lane in self.lanes and envelope in self.lanes[envelope.lane].held

    def renew(self) -> None:
        if held := [envelope for lane in self.lanes.values() for envelope in lane.held]:
            leasing.renew(held, self.holder, self.timings)

    # Seats

    def update_seats(self) -> None:
        """Close the connections that are no longer needed, and tell other workers what they may take."""
        now, changed, ended = time.monotonic(), [], []
        is_cpu_bound = time.process_time() - self.started_cpu > (now - self.started) * 0.85
        for lane in self.lanes.values():
            assert lane.seat
            is_idle = not lane.held and now - lane.used_at > KEEP_IDLE
            stays = self.may_serve(lane) and not is_idle
            self.callers[lane.channel].close_spare(lane, lane.width if stays or lane.waiting else 0)
            count = max(lane.connections(), lane.width if stays else min(lane.width, self.load_of(lane)))
            if not (stays or count or lane.held):
                ended.append(lane.name)
                continue
            is_open = self.lets_others_in(lane, stays=stays, is_cpu_bound=is_cpu_bound)
            if (count, is_open) != (lane.seat.count, lane.seat.open):
                lane.seat.count, lane.seat.open = count, is_open
                changed.append(lane.seat)
        # A seat in a type's render lane tells other workers to leave that type alone, as its code hangs.
        stuck_types = {one for envelope, _since in self.preparer.stuck() for one in envelope.message.types}
        hanging = {leasing.RENDER_LANE + one.name for one in stuck_types}
        changed += [Seat(lane=name, holder=self.holder) for name in hanging - self.hanging]
        if left := [*ended, *(self.hanging - hanging)]:
            lanes.leave(self.holder, left)
        lanes.save_seats(changed, self.timings)
        self.hanging = hanging
        for name in ended:
            del self.lanes[name]
        for thread in [thread for thread in self.threads if not thread.is_alive()]:
            self.threads.remove(thread)

    def lets_others_in(self, lane: LaneCalls, *, stays: bool, is_cpu_bound: bool) -> bool:
        """Say whether other workers may join a lane in which this one has a seat."""
        if not lane.answered and lane.calls:
            # The lane may be hanging, and must then draw in no other worker.
            has_just_joined = lane.seat is not None and lane.seat.open and not lane.is_slow()
            return has_just_joined or (not stays and len(lane.calls) < lane.allowed_calls())
        if not stays or not lane.answered:
            return not stays or bool(lane.seat and lane.seat.open)
        # More workers make a limited lane faster only if this one, and not the server, is what holds it back.
        is_limited = leasing.Limits.of(lane.channel, lane.channel_class).connections is not None
        return not is_limited or is_cpu_bound or lane.call_seconds < QUICK_CALL

    def wants_help(self) -> bool:
        """Say whether another worker would find deliveries that it may take."""
        waiting = [self.lanes.get(name) for name in self.open_lanes]
        return any(lane is None or (lane.has_room and lane.seat and lane.seat.open) for lane in waiting)

    def held_up_since(self, leased_by: float) -> float | None:
        """Find when the oldest call, or run of the host's code, began for a message that was leased by then."""
        calls = [call for lane in self.lanes.values() for call in lane.calls.copy().items()]
        running = calls + self.preparer.stuck()
        return min((since for one, since in running if one.leased_at <= leased_by), default=None)

    # Ending

    def give_up(self) -> None:
        """Stop waiting, as the task's time is over."""
        for lane in self.lanes.values():
            lane.width = 0
            for envelope in lane.calls.copy():
                lane.end_call(envelope, OutcomeUnknown("No answer within the worker's timeout."))
        for envelope, _since in self.preparer.running.copy().values():
            envelope.error = Retry(reason="The site's own code did not return.", code=Reason.ERROR)
            self.finish(envelope)
        self.step(serve=False)

    def close(self, wait_until: float) -> None:
        """End the threads. One that hangs is waited for, so that the runner's timeout replaces the process."""
        self.preparer.close()
        for lane in self.lanes.values():
            lane.width = 0
            self.callers[lane.channel].close_spare(lane, 0)
        for caller in self.callers.values():
            caller.close()
        for thread in [*self.threads, *self.preparer.threads]:
            thread.join(max(0, wait_until - time.monotonic()))
