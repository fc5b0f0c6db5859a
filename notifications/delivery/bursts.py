"""Makes a burst one message: a message that leaves takes along what waits under the same delay or a shorter one."""

from datetime import timedelta

from notifications.db import host, sql
from notifications.delivery import messages
from notifications.delivery.messages import Due, Facts, Group
from notifications.models import Delivery, Reason
from notifications.work.leases import Leases

# Neither claimed nor being retried: it only waits for its time.
WAITS = f"""finished_at IS NULL AND leased_until IS NULL AND NOT in_doubt AND flow > 0
            AND reason IN ('', '{Reason.EMAIL_AFTER}', '{Reason.QUIET_HOURS}', '{Reason.PER_RECIPIENT}')"""


def take_along(leaving: dict[Group, list[Due]], facts: Facts, leases: Leases) -> Facts:
    """Claim what can join these messages, and add it to them. Returns the facts of all that they then hold."""
    delays = {
        group: delay
        for group, members in leaving.items()
        if can_grow(group, members) and (delay := max(map(facts.delay_of, members)))
    }
    if not delays:
        return facts
    theirs, users = host.among_users("d.user_id", {group.user for group in delays})
    # The channel as an expression, so that the planner goes by the users.
    where = f"{theirs} AND d.due_at <= %s AND d.channel || '' = %s AND {WAITS}"
    if not (waiting := messages.load_where(where, users, facts.now + max(delays.values()), facts.channel)):
        return facts
    by_key = {key_of(leaving[group][0], facts): group for group in delays}
    facts = facts.including(waiting)
    joining = {
        due: group
        for due in waiting
        if (group := by_key.get(key_of(due, facts)))
        and timedelta() < facts.delay_of(due) <= delays[group]
        and not facts.why_drop(due)
    }
    claimed = claim(list(joining), leases)
    for due, group in joining.items():
        if due.id in claimed:
            leaving[group].append(due._replace(is_early=True))
    return facts


def can_grow(group: Group, members: list[Due]) -> bool:
    """A message that may have arrived is repeated as it was, and one in quarantine may kill its worker."""
    return group.unmerged_id is None and not members[0].in_doubt and members[0].flow > 0


def key_of(due: Due, facts: Facts) -> object:
    return messages.recipient_of(due), facts.merge_key(due)


def claim(waiting: list[Due], leases: Leases) -> set[int]:
    if not waiting:
        return set()
    where, ids = sql.among("id", [due.id for due in waiting], "bigint")
    query = f"SELECT id FROM belfry_delivery WHERE {where} AND {WAITS} {sql.for_update(skip_busy=True)}"
    return {row.pk for row in leases.claim(Delivery, query, [ids], columns="id")}
