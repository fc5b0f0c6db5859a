"""Claims the deliveries whose turn it is, and makes envelopes of those that may leave now."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from notifications import conf
from notifications.db import sql
from notifications.delivery import bursts, floods, lanes, messages
from notifications.delivery.channels.base import Channel, find_channel
from notifications.delivery.envelopes import Batch, Envelope
from notifications.delivery.lanes import Scope
from notifications.delivery.messages import Due, Facts
from notifications.delivery.picking import Choice, Picked
from notifications.delivery.results import Changes
from notifications.models import Delivery, Reason
from notifications.work.backlog import round_robin
from notifications.work.leases import Leases, Pick, select

MAX_CRASHES = 8
REPEATS = "CASE WHEN in_doubt THEN coalesce(message, 0) ELSE 0 END"  # the message that a row must go in again


class Claim:
    """Claims from some lanes of one channel. It takes the same number of statements however many there are."""

    def __init__(self, channel: str, leases: Leases) -> None:
        self.channel, self.leases, self.changes = channel, leases, Changes(leases)
        found = find_channel(channel)
        self.is_known, self.channel_class, self.now = found is not None, found or Channel, self.changes.now
        # By lane: the deliveries that were claimed, and the messages that they made.
        self.claimed, self.usable = Counter[str](), Counter[str]()
        self.has_removed = False  # whether any was dropped, given up or postponed

    def run(
        self, choices: list[Choice], room: Mapping[str, int], take_unproven_permit: Callable[[], bool]
    ) -> list[Envelope]:
        """Claim the chosen rows, and make as many envelopes as each lane has `room` for.

        The probe of a paused recipient may hang, so it goes only if `take_unproven_permit` succeeds.
        """
        picked = Picked(choices)
        claimed = picked.picks and self.leases.claim(Delivery, *self.select(picked.picks), columns="id")
        if not claimed:
            return []
        # Read after the claim has committed, so that it sees a notification that was restored just before.
        batch = messages.load_due([row.pk for row in claimed])
        batch = round_robin(sorted(batch, key=lambda due: (due.rank or 0, due.id)), lambda due: due.flow)
        # A refusal counts against the flow of a message's first delivery, which must be the one whose turn it was.
        batch.sort(key=lambda due: due.id not in picked.probes)
        self.claimed.update(due.lane for due in batch)
        facts = Facts(self.channel, self.channel_class, batch, self.now)
        groups = messages.group([due for due in batch if not self.remove(due, facts)], facts)
        limit = floods.Limit(groups, facts)
        for group, until in limit.over().items():
            for due in groups.pop(group):
                self.changes.hold(due, facts.type_of(due), until)
            self.has_removed = True
        admitted = self.admit(groups, Counter(room), facts, picked, take_unproven_permit)
        counted = limit.count(admitted)
        for group in admitted.keys() - counted.keys():  # Another worker has just used its recipient's place.
            self.changes.release(groups[group])
            self.has_removed = True
        self.changes.save()
        if not counted:
            return []
        leaving = {group: groups[group] for group in admitted if group in counted}
        envelopes = Batch(leaving, bursts.take_along(leaving, facts, self.leases)).envelopes()
        for envelope in envelopes:
            envelope.probed, envelope.counted_as = admitted[envelope.group], counted[envelope.group]
        return envelopes

    def select(self, picks: list[Pick]) -> tuple[str, list[object]]:
        """Write the query for the picked rows, and for all else that is due and would join their messages."""
        if not self.channel_class.merges:
            return select(Delivery, picks)
        # With the lock, two workers cannot each take a part of one user's digest.
        columns = "id, lane, user_id, address_key, urgent, tenant, flow, held_at, in_doubt, message"
        picked, params = select(Delivery, picks, columns, lock=self.channel)
        # A quarantined delivery goes alone, unless it is a part of a message that may have arrived.
        merging = {"user_id": "user_id IS NOT NULL AND (flow > 0 OR in_doubt)"}
        if floods.limit_of(self.channel, self.channel_class):
            merging["address_key"] = "user_id IS NULL AND held_at IS NOT NULL AND (flow > 0 OR in_doubt)"
        alone = f"SELECT id FROM picked WHERE NOT ({' OR '.join(merging.values())})"
        parts = " UNION ALL ".join([alone, *(joining(*pair) for pair in merging.items())])
        return f"WITH picked AS MATERIALIZED ({picked}) {parts}", [*params, *[self.now] * 2 * len(merging)]

    def remove(self, due: Due, facts: Facts) -> bool:
        """Drop, give up or postpone a delivery that must not leave now. Says whether it did."""
        may_be_sent_twice = due.crashes and due.in_doubt and not self.channel_class.repeat_unknown
        # The rest of a refused message may yet leave under its id, so what parts from it must forget that id.
        parted: dict[str, Any] = {} if due.in_doubt or facts.is_alone(due) else {"message": None}
        reason, not_before = facts.why_drop(due), facts.not_before(due)
        # One that went along early and came back may be unread again by its own time.
        if reason and not (
            reason in (Reason.READ, Reason.SNOOZED) and not_before.reason == Reason.EMAIL_AFTER
        ):
            self.changes.drop(due, facts.type_of(due), reason, **parted)
        elif may_be_sent_twice or due.crashes >= MAX_CRASHES:
            self.changes.fail(due, facts.type_of(due), Reason.INTERRUPTED, "Its worker was stopped, or hung.")
        elif not self.is_known or not (facts.type_of(due) or due.purpose):
            self.wait_for_other_code(due, facts)
        elif not_before.reason != Reason.QUEUED and not_before.at > self.now:
            self.changes.postpone(due, not_before.at, not_before.reason, **parted)
        else:
            return False
        self.has_removed = True
        return True

    def wait_for_other_code(self, due: Due, facts: Facts) -> None:
        missing = f"the type {facts.events[due.event].type!r}" if self.is_known else "this channel"
        waited = self.now - (sql.moment(due.first_failed_at) or self.now)
        waited -= waited % timedelta(minutes=1)  # Whole minutes, so that a batch shares a few statements.
        at = self.now + self.leases.timings.retry_for_unknown_code(waited)
        detail = f"No worker that has tried it knows {missing}."
        self.changes.retry(due, facts.type_of(due), at, Reason.NOT_CONFIGURED, detail)

    def admit(
        self,
        groups: dict[messages.Group, list[Due]],
        room: Counter[str],
        facts: Facts,
        picked: Picked,
        take_unproven_permit: Callable[[], bool],
    ) -> dict[messages.Group, list[str]]:
        """Let messages through, as far as room, pauses and rates allow. Gives each with the pauses that it probes."""
        admitted, paces = {}, {lane: lanes.pace_of(self.channel, lane) for lane in room}
        scopes = {scope for group in groups for scope in group.scopes}
        to_edit = {scope for scope, row in lanes.load(scopes).items() if row.paused_since}
        to_edit |= {Scope(lane) for lane, pace in paces.items() if pace}
        with lanes.editing(self.channel, to_edit) as rows:

            def place(group: messages.Group) -> tuple[bool, bool]:
                """Put probes before ordinary messages, or under a rate they would wait for the whole backlog."""
                is_paused = lanes.lane_or_tenant_pause(rows, group.lane, group.tenant) is not None
                return not facts.is_urgent(groups[group][0]), not is_paused

            for group in sorted(groups, key=place) if rows else groups:
                members = groups[group]
                pace, row = paces[group.lane], rows.get(group.scopes.lane)
                shared = lanes.lane_or_tenant_pause(rows, group.lane, group.tenant)
                own = rows.get(group.scopes.recipient)
                own = own if own and own.paused_since else None
                if own and own.opens_at > self.now:
                    for due in members:
                        self.changes.retry(due, facts.type_of(due), own.opens_at, own.reason, own.error)
                    self.has_removed = True
                    continue
                self.usable[group.lane] += 1
                if (
                    room[group.lane] <= 0
                    or (pace and pace.allowance(row, self.now) <= 0)
                    or (shared and not picked.may_pass(shared, [due.id for due in members], self.now))
                    or (own and not take_unproven_permit())
                ):
                    self.changes.release(members)
                else:
                    room[group.lane] -= 1
                    if pace and row:
                        pace.spend_one(row, self.now)
                    # An exempt message is no probe, or a trickle of refused ones would put off the pause's end.
                    pauses = [pause for pause in (shared, own) if pause and pause.opens_at <= self.now]
                    for pause in pauses:  # The next probe waits for this one's answer, or a lease's time.
                        pause.opens_at = self.now + timedelta(seconds=self.leases.timings.lease)
                    admitted[group] = [pause.name for pause in pauses]
        return admitted


def joining(recipient: str, merges: str) -> str:
    """Write the query for what is due for the recipients of `picked`. It takes the time twice."""
    # The lane as an expression, or the planner would walk the lane's whole queue to find a few recipients.
    message = f"lane || '', {recipient}, urgent, coalesce(tenant, ''), {REPEATS}"
    theirs = sql.in_query(recipient, f"SELECT {recipient} FROM picked WHERE {merges}")
    due = f"""FROM belfry_delivery WHERE {theirs} AND {recipient} IS NOT NULL
              AND finished_at IS NULL AND leased_until IS NULL AND (ready OR due_at <= %s) AND {merges}
              AND ({message}) IN (SELECT {message} FROM picked WHERE {merges})"""
    # About a chunk of rows in all, so that long digests keep memory flat.
    last = f"SELECT {recipient} {due} ORDER BY {recipient} LIMIT 1 OFFSET {conf.chunk_size():d}"
    return f"""SELECT * FROM (SELECT id {due} AND {recipient} <= coalesce(({last}), {recipient})
                              {sql.for_update(skip_busy=True)}) joining"""


def mark_as_sending(envelopes: list[Envelope], leases: Leases) -> set[int]:
    """Note that messages are about to leave, and under which ids. Returns the deliveries that were still held."""
    pairs = [(due.id, envelope.group.message) for envelope in envelopes for due in envelope.deliveries]
    if not pairs:
        return set()
    given, params = sql.table(pairs, delivery="bigint", number="bigint")
    marked = sql.run(
        f"""UPDATE belfry_delivery
            SET state = {Delivery.State.SENDING:d}, attempts = attempts + 1, in_doubt = TRUE, message = k.number
            FROM {given} k WHERE id = k.delivery AND holder = {leases.holder:d} AND NOT ready
            RETURNING id""",
        params,
    )
    return {id for (id,) in marked}
