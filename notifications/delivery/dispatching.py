"""Keeps one task's deliveries moving: claim, render, send, record."""

import time
from collections import defaultdict
from datetime import datetime

from django.utils import timezone

from notifications.delivery import claiming, lanes, picking, rendering, results
from notifications.delivery.capacity import MAX_BATCH, UNPROVEN, Capacity
from notifications.delivery.channels.base import OutcomeUnknown
from notifications.delivery.envelopes import Envelope
from notifications.delivery.lanes import Scope
from notifications.delivery.send import SLOW_SECONDS, Sender
from notifications.models import Delivery, Lane
from notifications.work.backlog import Flow, Turns
from notifications.work.leases import Leases
from notifications.work.permits import Permits
from notifications.work.standby import Standby

# A limit of one, for a message that may have killed a worker. Such a message also has its lane to itself.
SUSPECT = "suspect message"

MAX_PICKS = 100  # in one claim
GROWTH_WHILE_NONE_IS_USABLE = 4  # of a lane's claims, so that a backlog that is all dropped goes fast
KEEP_UNSENT_SECONDS = 3.0  # after which a message goes back, to be checked against its inbox again

FlowsByLane = dict[str, list[Flow]]


class Dispatcher:
    def __init__(
        self, leases: Leases, sender: Sender, standby: Standby, turns: Turns, deadline: float
    ) -> None:
        self.leases, self.sender, self.standby, self.turns = leases, sender, standby, turns
        self.deadline = deadline  # when a call must have its answer, by the monotonic clock
        # They are held by the sender, since its connections outlast this task.
        self.permits = Permits(leases, sender.holder)
        self.capacity = Capacity(self.permits, sender)
        self.unrecorded = list[Envelope]()
        self.suspect_lane: str | None = None
        self.errors = list[Exception]()  # what `should_deliver` has raised, for a host's tests

        # What the last `serve` found: the lanes that have more to claim, and when the closed ones open.
        self.with_backlog = set[str]()
        self.rate_openings, self.pause_endings = list[datetime](), list[datetime]()

    def is_busy(self) -> bool:
        return bool(self.capacity.active or self.unrecorded or self.sender.finished)

    def has_spare_work(self) -> bool:
        return any(map(self.capacity.has_room_for_others, self.with_backlog & self.capacity.active.keys()))

    def serve(self, flows: list[Flow]) -> bool:
        """Claim, render and send what there is room for. Says whether more can be claimed at once."""
        names = {flow.lane for flow in flows}
        rows = lanes.load_with_tenants(names)
        self.capacity.share_answers(names, rows)
        if self.suspect_lane and not self.has_messages(self.suspect_lane):
            self.suspect_lane = None
        self.with_backlog = set(filter(self.has_messages, names))
        self.rate_openings, self.pause_endings = [], []
        by_channel = defaultdict[str, FlowsByLane](lambda: defaultdict(list))
        for flow in self.turns.in_order(flows):
            by_channel[flow.handler][flow.lane].append(flow)
        has_more = False
        for channel, by_lane in by_channel.items():
            envelopes, is_cut_short = self.claim(channel, self.join_lanes(channel, by_lane, rows), rows)
            self.send(channel, self.render(envelopes))
            has_more |= is_cut_short
        return has_more

    def has_messages(self, name: str) -> bool:
        return name in self.capacity.active and self.capacity.active[name].queue.unfinished() > 0

    # Claim

    def join_lanes(self, channel: str, by_lane: FlowsByLane, rows: dict[Scope, Lane]) -> FlowsByLane:
        """Find the lanes that this task may serve, and the flows to claim from in each."""
        chosen, calls = FlowsByLane(), self.capacity.calls_of(channel)
        for name, flows in by_lane.items():
            if not self.is_open(flows, rows) or name == self.suspect_lane:
                continue
            if not self.capacity.join(name, channel, rows.get(Scope(name)), calls):
                continue
            calls += self.capacity.active[name].calls_to_come()
            if not (quarantine := self.lock_quarantine(flows, rows)):
                chosen[name] = [flow for flow in flows if not flow.is_quarantine]
            elif not self.has_messages(name):  # Until then nothing is claimed, so that the lane runs empty.
                chosen[name], self.suspect_lane = [quarantine], name
            if len(chosen) == MAX_PICKS:
                break
        return chosen

    def lock_quarantine(self, flows: list[Flow], rows: dict[Scope, Lane]) -> Flow | None:
        """Take the permit SUSPECT if it is a quarantine's turn, passing over paused flows. Returns that quarantine."""
        for flow in flows:
            pause = lanes.lane_or_tenant_pause(rows, flow.lane, flow.tenant)
            if not pause or pause.opens_at <= timezone.now():
                may_go = flow.is_quarantine and not self.suspect_lane and self.permits.try_lock(SUSPECT)
                return flow if may_go else None
        return None

    def is_open(self, flows: list[Flow], rows: dict[Scope, Lane]) -> bool:
        """Say whether a lane's rate and its pauses let anything through. Also notes when they will."""
        name, row = flows[0].lane, rows.get(Scope(flows[0].lane))
        if row and row.next_at and row.next_at > timezone.now() and lanes.pace_of(flows[0].handler, name):
            self.rate_openings.append(row.next_at)
            return False
        pauses = [
            one.opens_at for flow in flows if (one := lanes.lane_or_tenant_pause(rows, name, flow.tenant))
        ]
        self.pause_endings += [at for at in pauses if at > timezone.now()]
        return bool(picking.choose(1, flows, rows))

    def claim(
        self, channel: str, chosen: FlowsByLane, rows: dict[Scope, Lane]
    ) -> tuple[list[Envelope], bool]:
        """Also say whether the claim has left room that another would fill."""
        self.capacity.widen(channel, chosen)
        room = {name: n for name in chosen if (n := self.capacity.room_in(name, rows.get(Scope(name)))) > 0}
        asked, choices = dict[str, int](), list[picking.Choice]()
        for name in room:
            wanted = round(room[name] * self.capacity.active[name].rows_per_message)
            asked[name] = 1 if name == self.suspect_lane else min(wanted, MAX_BATCH)
            for choice in picking.choose(asked[name], chosen[name], rows)[: MAX_PICKS - len(choices)]:
                self.turns.note(choice.flow)
                choices.append(choice)
        if not choices:
            return [], False
        claim = claiming.Claim(channel, self.leases)
        envelopes = claim.run(choices, room, take_unproven_permit=lambda: self.permits.try_lock(UNPROVEN))
        for name, count in claim.claimed.items():
            rows_used, made = min(count, asked[name]), claim.usable[name]
            ratio = rows_used / made if made else rows_used * GROWTH_WHILE_NONE_IS_USABLE
            self.capacity.active[name].rows_per_message = max(1, ratio)
        self.with_backlog.update(claim.claimed)
        return envelopes, bool(claim.has_removed or (envelopes and len(choices) == MAX_PICKS))

    # Render and send

    def render(self, envelopes: list[Envelope]) -> list[Envelope]:
        """Run the host's code, and return the envelopes that are ready to go. The others are finished."""
        if not envelopes:
            return []
        for envelope in envelopes:
            envelope.message.deadline = self.deadline
        with self.standby.covering(self.while_rendering):
            ready = rendering.Renderer(envelopes, self.errors).run()
        self.sender.hand_back(set(envelopes).difference(ready))
        return ready

    def while_rendering(self) -> None:
        self.renew()
        self.record()
        if self.standby.covered_for() > SLOW_SECONDS:
            self.capacity.give_back(with_backlog=())

    def send(self, channel: str, envelopes: list[Envelope]) -> None:
        if self.deadline - time.monotonic() < self.leases.timings.timeout / 12:
            return  # Rendering has left no time for an answer. The leases run out, as if it had hung.
        held, by_lane = claiming.mark_as_sending(envelopes, self.leases), defaultdict(list)
        for envelope in envelopes:
            envelope.queued_at = time.monotonic()
            if held.issuperset(due.id for due in envelope.deliveries):
                by_lane[envelope.lane].append(envelope)
            else:  # Something in it has changed since the claim.
                self.sender.hand_back([envelope])
        given_back_while_rendering = by_lane.keys() - self.capacity.active.keys()
        self.capacity.widen(channel, given_back_while_rendering)
        for name, some in by_lane.items():
            self.capacity.active[name].queue.put(some)

    # Record

    def record(self) -> None:
        """Store the outcomes that have come in. If the database is down, they are kept until the task's deadline."""
        self.sender.attention.clear()
        queues = {name: lane.queue for name, lane in self.capacity.active.items()}
        awaiting_blame = [queue for queue in queues.values() if queue.awaits_blame]
        too_old = time.monotonic() - KEEP_UNSENT_SECONDS
        for queue in queues.values():
            queue.take_back(lambda envelope: envelope.queued_at < too_old)
        while self.sender.finished:
            self.unrecorded.append(envelope := self.sender.finished.popleft())
            self.capacity.note_answer(envelope)
        for channel in {envelope.channel for envelope in self.unrecorded}:
            paused = results.record([one for one in self.unrecorded if one.channel == channel], self.leases)
            self.unrecorded = [one for one in self.unrecorded if one.channel != channel]
            for name in {scope.lane for scope in paused} & queues.keys():
                queues[name].take_back(lambda envelope: not paused.isdisjoint(envelope.scopes))  # noqa: B023
        for queue in awaiting_blame:
            queue.restart()

    def renew(self) -> None:
        # Where no runner ends a task that hangs, its messages must still go to another worker.
        if time.monotonic() < self.deadline:
            self.leases.renew(Delivery)
            self.permits.renew()

    def give_back(self) -> bool:
        """Release the permits that are not needed now. Says whether there were any."""
        return self.capacity.give_back(self.with_backlog, also=[] if self.suspect_lane else [SUSPECT])

    def give_up(self) -> None:
        """Stop waiting for answers, as the task's time is over."""
        for lane in self.capacity.active.values():
            lane.queue.take_back(lambda envelope: True)
            lane.queue.resize(0)
            for envelope in lane.queue.calls.copy():
                lane.queue.end_call(envelope, OutcomeUnknown("No answer within the worker's timeout."))
        self.record()
        self.permits.unlock(*self.permits.held)
