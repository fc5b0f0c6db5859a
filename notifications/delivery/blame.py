"""Decides from a server's answers whose fault a refusal is, and pauses only what it has been seen to affect.

- No connection, or a refused login (`Unavailable`): the lane pauses.
- One recipient is throttled (`Throttled`), or its call times out: that recipient's messages pause.
- Three recipients are refused alike, and none is accepted after them: the fault is ours. If they are all one
  tenant's, or all have no tenant, only those messages pause. Otherwise the lane does. The refused ones wait too,
  even failed ones.
- "Alike" is by status code, or by wording where there is no code. A call that gets no answer counts as a refusal.
- For a named tenant, three refusals of two recipients are enough.
- A probe that is accepted ends its pause, and one that fails makes it longer. A lane that was `Unavailable` also
  resumes on a recipient's refusal, since its server is back.
- A message that fails just as it did last time may be the cause itself, so it is no evidence against its lane or
  tenant. `weigh_refusal` has the two exceptions.
- For some days after a pause by refusals, a refusal like those is retried, even if it is `Undeliverable`.
"""

import logging
import re
from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

from django.db.models import F, Max, Q, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from notifications.db import sql
from notifications.delivery import lanes, outbox, picking
from notifications.delivery.channels.base import (
    BadAddress,
    DeliveryError,
    Dropped,
    OutcomeUnknown,
    Retry,
    Throttled,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.envelopes import Envelope, detail_of, reason_of
from notifications.delivery.lanes import Scope
from notifications.models import Delivery, Lane, Reason
from notifications.work.timings import Timings

logger = logging.getLogger("notifications")

REFUSALS_TO_PAUSE = 3
MAX_REFUSALS = 100  # that a row remembers
# Calls overlap, so a slow acceptance can come after a fault's first refusals. A pause reopens those too.
JUST_FAILED = timedelta(minutes=10)
REMEMBER_FAULT = timedelta(days=3)  # The backlog of a pause often uses up a quota again.
STATUS = re.compile(r"(SMTP|HTTP) \d{3}( \d\.\d+\.\d+)?")
PARTICULARS = re.compile(r"\S*[\d@]\S*")  # ids, times and addresses


class Refusal(NamedTuple):
    """An entry of `Lane.refusals`."""

    likeness: str
    recipient: int
    tenant: str | None
    flow: int
    deliveries: list[int]  # those to wait with the pause, if one follows


def refusals_in(row: Lane) -> list[Refusal]:
    return list(map(Refusal._make, row.refusals or ()))


def may_be_our_fault(envelope: Envelope) -> bool:
    error = envelope.error
    if isinstance(error, Retry | Undeliverable | OutcomeUnknown):
        return envelope.was_called and not isinstance(error, BadAddress)
    return isinstance(error, Unavailable)


def is_known_fault(row: Lane, alike: str) -> bool:
    is_forgotten = row.forget_fault_at and row.forget_fault_at <= timezone.now()
    return row.fault == alike and not is_forgotten


def can_wait_with_pause(error: DeliveryError) -> bool:
    """Say whether a message may go again as soon as a pause ends: it has not arrived, and has no wait of its own."""
    return isinstance(error, Unavailable) or not (isinstance(error, OutcomeUnknown) or error.after)


def judge(channel: str, finished: list[Envelope], timings: Timings) -> set[Scope]:
    """Weigh outcomes, in the order in which they came. Returns those of their scopes that are now paused."""
    scopes = {scope for envelope in finished for scope in envelope.scopes}
    if not any(map(may_be_our_fault, finished)):
        scopes = {scope for scope, row in lanes.load(scopes).items() if row.paused_since or row.refusals}
    with lanes.editing(channel, scopes) as rows:
        last_errors = dict[tuple[Scope, str], DeliveryError]()  # of each likeness
        for envelope in finished:
            own = {scope: rows[scope] for scope in envelope.scopes if scope in rows}
            for row in own.values():
                if row.name in envelope.probed and row.paused_since:
                    weigh_probe(envelope, row, timings)
            if envelope.was_accepted:
                weigh_acceptance(list(own.values()))
            elif envelope.error and may_be_our_fault(envelope):
                weigh_refusal(envelope, envelope.error, own, timings)
                last_errors |= {(scope, likeness_of(envelope.error)): envelope.error for scope in own}
        for (scope, _likeness), error in last_errors.items():
            pause_if_refused_alike(rows[scope], error, timings)
    return {scope for scope, row in rows.items() if row.paused_since}


def weigh_probe(probe: Envelope, row: Lane, timings: Timings) -> None:
    error = probe.error if may_be_our_fault(probe) else None
    has_answer = probe.was_called and not isinstance(probe.error, Unavailable | OutcomeUnknown | Dropped)
    is_outage = row.kind == Lane.Kind.WHOLE and not row.paused_by_refusals
    if probe.was_accepted or (is_outage and has_answer):
        resume(row)
        if row.kind == Lane.Kind.RECIPIENT:
            outbox.hasten(probe.deliveries[0])
    elif error:
        pause(row, error, timings, is_probe=True)
    else:
        row.opens_at = timezone.now()  # It has shown nothing, so the next message is the probe.


def weigh_acceptance(rows: list[Lane]) -> None:
    # It ends no other kind of pause, since the call may have begun before the server went down.
    for row in rows:
        row.refusals = None
        if row.paused_by_refusals:
            resume(row)


def weigh_refusal(
    envelope: Envelope, error: DeliveryError, rows: dict[Scope, Lane], timings: Timings
) -> None:
    lane, tenant, recipient = (rows[scope] for scope in envelope.scopes)
    alike, flow = likeness_of(error), envelope.deliveries[0].flow
    envelope.met_known_fault = is_known_fault(lane, alike) or is_known_fault(tenant, alike)
    has_failed_so_before = all(likeness(due.reason, due.detail) == alike for due in envelope.deliveries)
    may_be_new_fault = isinstance(error, Undeliverable) and alike not in (lane.fault, tenant.fault)
    # A final refusal in new words counts all the same: unless it starts a pause, the message is lost.
    is_repeat = has_failed_so_before and not may_be_new_fault
    if isinstance(error, Unavailable):
        if error.after or not is_repeat:  # A server that names a wait is believed each time.
            lane.paused_by_refusals, lane.refused_flows = False, None
            pause(lane, error, timings)
        return
    if isinstance(error, Throttled) or error.code == Reason.TIMEOUT:
        pause(recipient, error, timings)
    waiting = [due.id for due in envelope.deliveries if can_wait_with_pause(error)]
    refusal = Refusal(alike, envelope.scopes.recipient.recipient, tenant.tenant, flow, waiting)
    for row in (lane, tenant):
        if not is_repeat:
            row.refusals = [*refusals_in(row), refusal][-MAX_REFUSALS:]
        if row.paused_by_refusals:
            picking.note_refused(row, flow, tenant.tenant)


def likeness(reason: str, detail: str) -> str:
    """Reduce a refusal to its status code or, if it has none, to its words without ids and addresses."""
    status = STATUS.match(detail)
    return f"{reason} {status[0] if status else PARTICULARS.sub('', detail)}"


def likeness_of(error: DeliveryError) -> str:
    return likeness(reason_of(error), detail_of(error))


def refused_alike(row: Lane, tenants: int = 1) -> dict[str, list[Refusal]]:
    """Group refusals by likeness, and keep the groups with enough recipients and at least that many tenants."""
    groups = defaultdict(list)
    for refusal in refusals_in(row):
        groups[refusal.likeness].append(refusal)
    needed = REFUSALS_TO_PAUSE if row.tenant is None else 2  # A named tenant may have no third member.
    return {
        shared: alike
        for shared, alike in groups.items()
        if len(alike) >= REFUSALS_TO_PAUSE
        and len({refusal.recipient for refusal in alike}) >= needed
        and len({refusal.tenant for refusal in alike}) >= tenants
    }


def pause_if_refused_alike(row: Lane, error: DeliveryError, timings: Timings) -> None:
    if row.paused_since:
        return
    # What only one tenant meets pauses that tenant's row, and not the lane's.
    alike = refused_alike(row, tenants=1 if row.kind == Lane.Kind.TENANT else 2).get(likeness_of(error))
    if not alike:
        return
    row.paused_by_refusals, row.fault, row.forget_fault_at = True, alike[0].likeness, None
    row.refused_flows, row.last_id_before_pause = [], Delivery.objects.aggregate(last=Max("pk"))["last"]
    for refusal in alike:
        picking.note_refused(row, refusal.flow, refusal.tenant)
    pause(row, error, timings)
    reopen_refused(row, [id for refusal in alike for id in refusal.deliveries])


def reopen_refused(row: Lane, refused: list[int]) -> None:
    """Have the deliveries that a pause's fault has met wait with it, also those that have failed.

    These are the `refused` ones, however old, and any others that have just failed alike.
    """
    just_failed = Q(state=Delivery.State.FAILED, finished_at__gt=timezone.now() - JUST_FAILED)
    just_failed &= Q(lane=row.parent or row.name, reason__in=[Reason.REFUSED, Reason.KEY_REFUSED])
    if row.kind == Lane.Kind.TENANT:
        just_failed &= Q(tenant=row.tenant)
    unsent = Delivery.objects.filter(
        state__in=[Delivery.State.FAILED, Delivery.State.WAITING], leased_until=None, attempts__gt=0
    )
    found = [
        id
        for some in (sql.Among("id", refused), just_failed)
        for id, reason, detail in unsent.filter(some).values_list("pk", "reason", "detail")
        # One that has had another outcome since may have arrived.
        if likeness(reason, detail) == row.fault
    ]
    outbox.reopen(
        unsent.filter(sql.Among("id", found)),
        reason=F("reason"),
        attempts=F("attempts") - 1,
        first_failed_at=Coalesce("first_failed_at", Value(timezone.now())),
    )


def pause(row: Lane, error: DeliveryError, timings: Timings, *, is_probe: bool = False) -> None:
    now, asked = timezone.now(), error.after
    if asked and row.paused_by_refusals:
        asked = min(asked, lanes.LONGEST_PAUSE)  # The wait was asked of some recipients, and holds up others.
    # Calls that were under way together fail together, and count as one failure.
    is_new_failure = is_probe or not row.paused_since
    row.failures += is_new_failure
    until = now + lanes.pause_length(row, asked, timings)
    row.opens_at = until if is_new_failure else max(row.opens_at, until)
    row.paused_since, row.reason, row.error = row.paused_since or now, reason_of(error), detail_of(error)
    if is_new_failure:
        logger.warning("%s is paused until %s: %s", lanes.describe(row), row.opens_at, row.error)


def resume(row: Lane) -> None:
    row.paused_since, row.paused_by_refusals, row.refused_flows = None, False, None
    row.failures, row.reason, row.error, row.opens_at = 0, "", "", timezone.now()
    if row.fault and not row.forget_fault_at:
        row.forget_fault_at = timezone.now() + REMEMBER_FAULT
    logger.info("%s works again.", lanes.describe(row))
