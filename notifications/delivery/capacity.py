"""Decides how much one task may do in each lane: how many calls at once, and how many messages to have ready.

A lane's `connections` are that many permits. A task takes those that are free, and gives back those that are idle.
Calls to a server that has not answered promptly of late also need the permit UNPROVEN, of which there is only one. So
servers that hang hold one worker, however many they are. While they do, only that worker can start a quiet lane.
A prompt server that begins to hang also holds the other workers that were calling it, until those calls time out.
"""

import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from django.utils import timezone

from notifications.delivery import lanes
from notifications.delivery.channels.base import OutcomeUnknown
from notifications.delivery.envelopes import Envelope
from notifications.delivery.lanes import Scope
from notifications.delivery.send import SLOW_SECONDS, LaneQueue, Sender
from notifications.models import Lane
from notifications.work.permits import Permits

UNPROVEN = "calls that may hang"

# Until a server has answered or SLOW_SECONDS have passed, so that a wrong password is tried a few times only.
FIRST_CALLS = 4
# Of one channel, beyond which none that may hang is added. A process may often open only 1,024 sockets.
MAX_CALLS = 600
MAX_BATCH = 500  # messages of one lane
MAX_KEPT = 10  # lanes that keep a connection for the next task
AHEAD_SECONDS = 0.25  # How much work a lane has ready. More would keep an urgent message waiting.


@dataclass
class ActiveLane:
    """A lane that this task is serving."""

    queue: LaneQueue
    began: float = field(default_factory=time.monotonic)
    is_prompt: bool = False  # Its server has lately answered without delay.
    answer_times: deque[float] = field(default_factory=lambda: deque(maxlen=MAX_BATCH))
    rows_per_message: float = 1  # at the last claim. It is more where deliveries merge, or are dropped.

    def is_unproven(self) -> bool:
        return not self.is_prompt or self.queue.has_slow_call()

    def wanted_width(self) -> int:
        full = lanes.connections_of(self.queue.channel) or self.queue.channel_class.concurrency
        is_untried = not self.is_prompt and time.monotonic() - self.began < SLOW_SECONDS
        return min(full, FIRST_CALLS) if is_untried else full

    def calls_to_come(self) -> int:
        """Count the calls that a claim could add."""
        return max(0, self.wanted_width() - self.queue.callers)


class Capacity:
    def __init__(self, permits: Permits, sender: Sender) -> None:
        self.permits, self.sender = permits, sender
        self.active = dict[str, ActiveLane]()
        self.answered = set[str]()  # the lanes that have answered promptly since `share_answers`
        self.slow_answers = dict[str, float]()  # the lanes whose last answer was slow, with its seconds

    # Which servers hang

    def note_answer(self, envelope: Envelope) -> None:
        if envelope.call_seconds is None or isinstance(envelope.error, OutcomeUnknown):
            return
        if envelope.call_seconds > SLOW_SECONDS:
            self.slow_answers[envelope.lane] = envelope.call_seconds
        else:
            self.slow_answers.pop(envelope.lane, None)
            self.answered.add(envelope.lane)
        if lane := self.active.get(envelope.lane):
            lane.answer_times.append(time.monotonic())

    def share_answers(self, names: set[str], rows: dict[Scope, Lane]) -> None:
        """Tell other workers which of these lanes are prompt, and learn it from them."""
        fresh = {name for name in names if lanes.has_answered(rows.get(Scope(name)), lanes.PROMPT_FOR / 2)}
        lanes.note_answers(self.answered & names - fresh)
        for name in self.active.keys() & names:
            self.active[name].is_prompt = name in self.answered or lanes.has_answered(rows.get(Scope(name)))
        self.answered.clear()

    def lanes_with_slow_call(self) -> set[str]:
        """Name the lanes in which a call under way is slow."""
        return {name for name, lane in self.active.items() if lane.queue.has_slow_call()}

    def unfit_for_overtime(self, deadline: float) -> set[str]:
        """Name the slow lanes to leave to the next task. Their calls would keep this one from ever ending."""
        may_hang = self.lanes_with_slow_call() - self.slow_answers.keys()
        left = deadline - time.monotonic()
        return {name for name, seconds in self.slow_answers.items() if not may_hang or 2 * seconds > left}

    # Taking

    def join(self, name: str, channel: str, row: Lane | None, calls: int) -> bool:
        """Start or go on serving a lane, unless its calls may hang and must be left. `calls` counts the channel's."""
        is_unproven = self.active[name].is_unproven() if name in self.active else not lanes.has_answered(row)
        if is_unproven and not (calls < MAX_CALLS and self.permits.try_lock(UNPROVEN)):
            return False
        if name not in self.active:
            self.active[name] = ActiveLane(self.sender.queue(name, channel), is_prompt=not is_unproven)
        return True

    def calls_of(self, channel: str) -> int:
        return sum(lane.queue.callers for lane in self.active.values() if lane.queue.channel == channel)

    def widen(self, channel: str, names: Collection[str]) -> None:
        """Give lanes the connections that they want, as far as the channel's limit has them free."""
        for name in set(names) - self.active.keys():
            self.active[name] = ActiveLane(self.sender.queue(name, channel))
        wanted = {name: self.active[name].wanted_width() for name in names}
        if limit := lanes.connections_of(channel):
            self.permits.take(wanted, limit)
        for name, width in wanted.items():
            self.active[name].queue.resize(self.permits.count(name) if limit else width)

    def room_in(self, name: str, row: Lane | None) -> int:
        """Count the messages to claim for a lane, and have its queue wake the worker when there will be more.

        There are none until half of those ahead have gone.
        """
        queue = self.active[name].queue
        pace = lanes.pace_of(queue.channel, name)
        # None go ahead of a rate, which is counted at the claim, or where a crash would fail them all.
        ahead = 0 if pace or not queue.channel_class.repeat_unknown else self.ahead_in(name)
        queue.low_water = queue.width - 1 + ahead // 2
        if not queue.width or queue.unfinished() > queue.low_water:
            return 0
        room = queue.width + ahead - queue.unfinished()
        return min(room, pace.allowance(row, timezone.now())) if pace else room

    def ahead_in(self, name: str) -> int:
        """Count the messages to have ready beyond the calls under way, from how fast the last ones were answered."""
        lane, now = self.active[name], time.monotonic()
        since = max(now - AHEAD_SECONDS, lane.began)
        answers = sum(answered > since for answered in lane.answer_times)
        return answers and min(MAX_BATCH, int(answers / (now - since) * AHEAD_SECONDS))

    def has_room_for_others(self, name: str) -> bool:
        lane = self.active[name]
        has_all = lane.queue.width == lanes.connections_of(lane.queue.channel)
        return not (lane.is_unproven() or has_all or lanes.pace_of(lane.queue.channel, name))

    # Giving back

    def give_back(self, with_backlog: Collection[str], also: Collection[str] = ()) -> bool:
        """Close what the other lanes no longer need, and release the permits. Says whether there were any."""
        keep, keep_for = dict.fromkeys(also, 0), dict[str, float]()
        for name in self.active.keys() - with_backlog:
            queue = self.active[name].queue
            queue.low_water = 0
            if queue.calls and len(queue.calls) >= max(queue.width, self.permits.count(name)):
                continue  # It uses all that it has. Hundreds of lanes may hang so.
            queue.resize(min(queue.width, max(queue.unfinished(), self.may_keep_connection(queue))))
            keep[name] = max(queue.width, len(queue.connections))  # One that is closing still counts.
            if not queue.unfinished() and keep[name] == queue.width:
                keep_for[name] = queue.channel_class.keep_idle + 1
                del self.active[name]
                self.sender.retire(queue)
        if any(lane.queue.unfinished() and lane.is_unproven() for lane in self.active.values()):
            self.permits.try_lock(UNPROVEN)
        else:
            keep[UNPROVEN] = 0
        return self.permits.release(keep, keep_for)

    def may_keep_connection(self, queue: LaneQueue) -> bool:
        """Say whether one connection may stay open for the next task."""
        # Permit 0 is always given back, so that idle connections never keep other workers out of a lane.
        numbers = self.permits.held.get(queue.name, ())
        has_spare_permit = not lanes.connections_of(queue.channel) or any(number > 0 for number in numbers)
        return bool(queue.connections) and has_spare_permit and len(self.sender.kept) < MAX_KEPT
