"""Records how claimed messages fared: sent, to be tried again, waiting with a pause, or given up."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from notifications import conf
from notifications.db import sql, transactions
from notifications.db.host import Key
from notifications.delivery import addresses, blame, floods, lanes, messages
from notifications.delivery.channels.base import (
    AddressGone,
    Channel,
    DeliveryError,
    Dropped,
    Outcome,
    OutcomeUnknown,
    Undeliverable,
    find_channel,
    make_channel,
)
from notifications.delivery.envelopes import Envelope, detail_of, reason_of
from notifications.delivery.messages import Due
from notifications.delivery.outbox import NO_FAULT
from notifications.delivery.outcomes import Outcomes
from notifications.models import Delivery, Lane, Reason
from notifications.signals import delivery_failed
from notifications.types import logs
from notifications.types.base import BaseType
from notifications.work import receivers
from notifications.work.leases import Leases, Pick, select
from notifications.work.timings import backoff

logger = logging.getLogger("notifications")

JITTER = [1 + step / 40 for step in range(10)]  # in steps, so that a batch's retries share a few statements
COPIED = ("user_id", "slot", "born", "event_id", "tenant", "channel", "urgent", "flow", "rank", "created_at")

Declared = type[BaseType] | None


class Changes:
    """Collects what becomes of claimed deliveries, and releases them. Rows that end alike share a statement."""

    def __init__(self, leases: Leases) -> None:
        self.leases, self.now = leases, timezone.now()
        self.updates = defaultdict[tuple[tuple[str, Any], ...], list[int]](list)
        self.given_up = defaultdict[tuple[Declared, str, str, str], list[Key]](list)
        self.first_failure = Coalesce("first_failed_at", Value(self.now))
        self.first_due = Coalesce("first_due_at", "due_at")
        self.outcomes = Outcomes(self.now)

    def set(self, due: Due, **columns: Any) -> None:
        """Whatever `columns` does not name goes back to how it was claimed, as for a message that did not leave."""
        before = {"state": Delivery.State.WAITING, "attempts": due.attempts, "in_doubt": bool(due.in_doubt)}
        self.updates[tuple((before | columns).items())].append(due.id)

    def release(self, members: Iterable[Due]) -> None:
        for due in members:
            self.set(due)

    def postpone(self, due: Due, until: datetime, reason: str, **columns: Any) -> None:
        # The wait for a weekly digest would use up all the time that it has for retries.
        afresh = {"first_failed_at": None, "held_at": None} if until - self.now > timedelta(days=1) else {}
        self.set(due, due_at=until, first_due_at=None, reason=reason, **afresh, **columns)

    def hold(self, due: Due, declared: Declared, until: datetime) -> None:
        """Keep a delivery back for its recipient's hourly limit. One that has been held for too long fails."""
        since, reason = sql.moment(due.held_at), Reason.PER_RECIPIENT
        if due.in_doubt:  # With `held_at`, a bare address's repeat would be merged, and lose its id.
            self.retry(due, declared, until, reason, due.detail)
        elif since and (self.now - since).total_seconds() >= self.leases.timings.patience:
            self.fail(due, declared, reason, "Its recipient stayed over the limit per_recipient.")
        else:
            self.set(due, due_at=until, reason=reason, **({} if since else {"held_at": self.now}))

    def finish(
        self,
        due: Due,
        declared: Declared,
        state: Delivery.State,
        reason: str = "",
        detail: str = "",
        **columns: Any,
    ) -> None:
        self.outcomes.add(due, declared, "gone" if is_gone(state, reason) else state.name.lower())
        self.set(due, state=state, reason=reason, detail=detail, due_at=None, finished_at=self.now, **columns)

    def drop(self, due: Due, declared: Declared, reason: str, detail: str = "", **columns: Any) -> None:
        if due.is_early:
            self.set(due)  # By its own time, the reason may have passed.
        else:
            self.finish(due, declared, Delivery.State.DROPPED, reason, detail, **columns)

    def fail(self, due: Due, declared: Declared, reason: str, detail: str, **columns: Any) -> None:
        self.finish(
            due, declared, Delivery.State.FAILED, reason, detail, first_due_at=self.first_due, **columns
        )
        self.given_up[declared, due.channel, str(reason), detail].append(due.user)

    def retry(
        self, due: Due, declared: Declared, at: datetime | None, reason: str, detail: str, **columns: Any
    ) -> None:
        """Try again then, or with None as soon as its lane allows. One that has been failing for too long fails."""
        failing_for = self.now - (sql.moment(due.first_failed_at) or self.now)
        if failing_for.total_seconds() >= self.leases.timings.patience:
            self.fail(due, declared, reason, detail, **columns)
        else:
            self.outcomes.add(due, declared, "retried")
            when = {"due_at": at, "first_due_at": self.first_due} if at else {}
            self.set(due, reason=reason, detail=detail, first_failed_at=self.first_failure, **when, **columns)

    def save(self) -> None:
        if not self.updates:
            return
        with transactions.atomic(savepoint=False):
            for columns, ids in self.updates.items():
                self.leases.release(Delivery, ids, **dict(columns))
            for (declared, channel, reason, detail), keys in self.given_up.items():
                level = logging.INFO if reason in NO_FAULT else logging.WARNING
                logger.log(
                    level, "Gave up on %d deliveries by %s (%s): %s", len(keys), channel, reason, detail
                )
                if declared:
                    why = {"channel": channel, "reason": reason, "detail": detail}
                    receivers.signal_after_commit(
                        delivery_failed, declared, sorted(set(keys) - {None}), **why
                    )
            self.outcomes.save()


def is_gone(state: Delivery.State, reason: str) -> bool:
    return state == Delivery.State.FAILED and reason in NO_FAULT


def record(finished: list[Envelope], leases: Leases) -> set[lanes.Scope]:
    """Record the outcomes of one channel's envelopes, in one transaction. Returns their scopes that are paused."""
    channel, changes = finished[0].channel, Changes(leases)
    for envelope in finished:
        if envelope.error and envelope.error.reason:  # A server or a channel may quote the message.
            envelope.error.reason = logs.without_values(envelope.error.reason, envelope.private())
    with transactions.atomic():
        tell_channel(channel, [envelope for envelope in finished if envelope.was_called or envelope.error])
        paused = blame.judge(channel, finished, leases.timings)
        for envelope in finished:
            record_left_out(envelope, changes)
            if envelope.error:
                is_paused = not paused.isdisjoint([envelope.scopes.lane, envelope.scopes.tenant])
                record_error(envelope, envelope.error, changes, is_paused=is_paused)
            elif envelope.was_called:
                for due in envelope.deliveries:
                    declared, attempts = envelope.batch.facts.type_of(due), due.attempts + 1
                    changes.finish(due, declared, Delivery.State.SENT, attempts=attempts, in_doubt=False)
            elif not envelope.targets:
                changes.release(envelope.deliveries)
        floods.refund(finished)
        divide([envelope for envelope in finished if envelope.targets], leases)
        gone = [
            one for one in finished if isinstance(one.error, AddressGone) and one.message.address is not None
        ]
        addresses.block(channel, gone)
        changes.save()  # Last, since it locks the counters that all workers share.
    return paused


def tell_channel(channel: str, tried: list[Envelope]) -> None:
    if not tried or (find_channel(channel) or Channel).finished is Channel.finished:
        return
    outcomes = [Outcome(envelope.message, envelope.error) for envelope in tried]
    try:
        with transaction.atomic():
            make_channel(channel).finished(outcomes)
    except Exception as error:
        logs.note_private(error, *(values for envelope in tried for values in envelope.private()))
        # The outcomes must be recorded all the same, or the messages would be sent again.
        logger.exception("finished() of the channel %s failed.", channel)
        return
    for envelope, outcome in zip(tried, outcomes, strict=True):
        envelope.error = outcome.error


def record_error(envelope: Envelope, error: DeliveryError, changes: Changes, *, is_paused: bool) -> None:
    facts, reason, detail = envelope.batch.facts, reason_of(error), detail_of(error)
    may_be_ours, is_unknown = blame.may_be_our_fault(envelope), isinstance(error, OutcomeUnknown)
    is_final = isinstance(error, Undeliverable) and not envelope.met_known_fault
    has_repeats = is_unknown and not facts.channel_class.idempotent
    retry_at = changes.now + retry_delay(envelope.deliveries, error.after, changes.leases)
    for due in envelope.deliveries:
        declared, attempts = facts.type_of(due), due.attempts + 1
        in_doubt = bool(due.in_doubt) or envelope.may_have_arrived
        if isinstance(error, Dropped):
            changes.drop(due, declared, reason, detail, attempts=attempts)
        elif is_paused and may_be_ours and blame.can_wait_with_pause(error):
            changes.retry(due, declared, None, reason, detail)
        elif is_final or (has_repeats and (due.unknowns or not facts.channel_class.repeat_unknown)):
            changes.fail(due, declared, reason, detail, attempts=attempts, in_doubt=in_doubt)
        else:
            doubts = {"in_doubt": in_doubt, "unknowns": due.unknowns + is_unknown}
            changes.retry(due, declared, retry_at, reason, detail, attempts=attempts, **doubts)


def record_left_out(envelope: Envelope, changes: Changes) -> None:
    if not envelope.left_out:
        return
    retry_at = changes.now + retry_delay(envelope.left_out, None, changes.leases)
    # Where the others keep the message's id, one that came later under it would be thrown away as a repeat.
    new_id = {"message": None, "in_doubt": False} if envelope.deliveries else {}
    for due, error in envelope.left_out.items():
        declared, reason, detail = envelope.batch.facts.type_of(due), reason_of(error), detail_of(error)
        if isinstance(error, Dropped):
            changes.drop(due, declared, reason, attempts=due.attempts + 1)
        else:
            changes.retry(due, declared, retry_at, reason, detail, attempts=due.attempts + 1, **new_id)


def retry_delay(members: Iterable[Due], asked: timedelta | None, leases: Leases) -> timedelta:
    attempts = 1 + min((due.attempts for due in members), default=0)
    if asked is None:
        return backoff(leases.timings.first_retry, attempts) * random.choice(JITTER)
    # The wait grows anyway, or a service that always says "retry in 1 second" would be called so for days.
    return min(max(asked, backoff(1, attempts)), lanes.LONGEST_WAIT)


def divide(envelopes: list[Envelope], leases: Leases) -> None:
    """Replace a user's deliveries by a copy for each address, which then fares by itself in its own lane."""
    targets = {due.id: envelope.targets for envelope in envelopes for due in envelope.deliveries}
    if not targets:
        return
    ours = Delivery.objects.filter(sql.Among("id", targets), holder=leases.holder)
    originals = list(ours.select_for_update().order_by("pk").values("id", "due_at", *COPIED))
    ours.delete()
    now = timezone.now()
    Delivery.objects.bulk_create(
        Delivery(
            **{name: original[name] for name in COPIED},
            lane=target.lane,
            address=target.address,
            address_key=addresses.key_of(original["channel"], target.address),
            label=target.label,
            due_at=now,
            first_due_at=original["due_at"],
            ready=True,
        )
        for original in originals
        for target in targets[original["id"]]
    )


def give_up_on_dead_lanes(leases: Leases) -> bool:
    """Fail a chunk of what has waited with a pause for as long as a delivery is tried. Says whether there is more."""
    too_old = timezone.now() - timedelta(seconds=leases.timings.patience)
    if not (rows := lanes.load_lanes_and_tenants(Q(paused_since__lte=too_old))):
        return False
    in_lanes, packed = sql.among("lane", {scope.lane for scope in rows}, "text")
    where = f"""{in_lanes} AND due_at <= %s AND EXISTS (
                    SELECT 1 FROM belfry_lane l WHERE l.paused_since <= %s
                    AND (l.name = lane OR l.parent = lane AND l.kind = '{Lane.Kind.TENANT}'
                         AND coalesce(l.tenant, '') = coalesce(belfry_delivery.tenant, '')))"""
    stale = Pick(where, [packed, too_old, too_old], conf.chunk_size(), order="lane, flow, rank, id")
    with transactions.atomic():
        found = [row.pk for row in leases.claim(Delivery, *select(Delivery, [stale]), columns="id")]
        changes, batch = Changes(leases), messages.load_due(found)
        for channel in {due.channel for due in batch}:
            some = [due for due in batch if due.channel == channel]
            facts = messages.Facts(channel, find_channel(channel) or Channel, some, changes.now)
            for due in some:
                if reason := facts.why_drop(due):
                    changes.drop(due, facts.type_of(due), reason)
                elif pause := lanes.lane_or_tenant_pause(rows, due.lane, due.tenant):
                    changes.fail(due, facts.type_of(due), pause.reason, pause.error)
        changes.save()
    return len(found) == conf.chunk_size()
