"""Keeps each inbox's counts, version and bundle summaries in step with its rows.

`reserve`, `take` and `recount` lock the inboxes themselves. For other writes to an inbox, the caller holds its lock.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import compress
from typing import Any, NamedTuple

from django.db.models import Count, F, QuerySet
from django.dispatch import Signal, receiver
from django.utils import timezone

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.models import HELD, Bundle, Cause, Event, InboxState, Job, Notification, State, TenantCount
from notifications.preferences import settings
from notifications.preferences.timing import Settings
from notifications.types import ids
from notifications.work import jobs

# Sent inside the transaction, with the `users` whose inboxes it changes.
changed = Signal()
# Likewise, with those whose unread count may have fallen.
count_fell = Signal()

Deltas = Mapping[tuple[Key, str | None], int]  # by user and tenant, the change in the number of unread rows

UNREAD_OF_INBOX = f"FROM belfry_notification n WHERE n.user_id = i.user_id AND n.state = {State.UNREAD:d}"


class Entry(NamedTuple):
    """A notification row, as it is while its inbox is locked."""

    user: Key
    slot: int
    born: int
    state: int
    bundle: int | None
    event_id: int
    read: bool
    tenant: str | None
    state_at: datetime | None


# Counts and versions


def reserve(keys: Sequence[Key], tenants: Sequence[str | None]) -> None:
    """Open and lock inboxes, and count a version and an unread notification for each user and tenant given.

    One statement does it all, which saves a fan-out a pass. The caller takes back what turns out not to be new.
    """
    if not keys:
        return
    added = Counter(keys)
    in_tenants = Counter(compress(keys, tenants))
    given, params = sql.columns(
        user_id=(host.key_type(), list(added)),
        added=("integer", list(added.values())),
        in_tenants=("integer", [in_tenants[user] for user in added] if in_tenants else [0]),
    )
    # Ascending order, so that two chunks never wait for each other.
    sql.run_prepared(
        f"""INSERT INTO belfry_inbox AS i (user_id, version, unread_count, tenant_unread, tenants_since)
            SELECT user_id, added, added, in_tenants, CASE WHEN in_tenants > 0 THEN 1 END
            FROM {given} k ORDER BY user_id
            ON CONFLICT (user_id) DO UPDATE
            SET version = i.version + excluded.version, unread_count = i.unread_count + excluded.unread_count,
                tenant_unread = i.tenant_unread + excluded.tenant_unread,
                tenants_since = coalesce(i.tenants_since, i.version + excluded.tenants_since)""",
        params,
    )
    if in_tenants:
        count_in_tenants(keys, tenants, [1] * len(keys))


def count(deltas: Deltas, *, version: int | Mapping[Key, int] = 1, cause: Cause | None = None) -> None:
    """Change the unread counts of inboxes and their tenants. `version` is the step of all, or of each user."""
    totals: dict[Key, list[int]] = defaultdict(lambda: [0, 0])
    for (user, tenant), delta in deltas.items():
        totals[user][0] += delta
        totals[user][1] += delta if tenant else 0
    alike = defaultdict(list)
    for user, (unread, in_tenants) in totals.items():
        alike[version if isinstance(version, int) else version.get(user, 0), unread, in_tenants].append(user)
    for (step, unread, in_tenants), keys in alike.items():
        if step or unread or in_tenants or cause:
            adjust(keys, version=step, unread=unread, tenant_unread=in_tenants, cause=cause)
    if rows := [(user, tenant, delta) for (user, tenant), delta in deltas.items() if tenant and delta]:
        count_in_tenants(*zip(*rows, strict=True))


def adjust(
    keys: Collection[Key],
    *,
    version: int = 0,
    unread: int = 0,
    tenant_unread: int = 0,
    cause: Cause | None = None,
) -> None:
    """Add to the numbers on the inboxes' own rows."""
    where, packed = host.among_users("user_id", keys)
    note = f", cause = {cause:d}, cause_version = version + {version:d}" if cause else ""
    sql.run_prepared(
        f"""UPDATE belfry_inbox
            SET version = version + %s, unread_count = unread_count + %s, tenant_unread = tenant_unread + %s {note}
            WHERE {where}""",
        [version, unread, tenant_unread, packed],
    )
    if unread < 0:
        count_fell.send(None, users=list(keys))


def count_in_tenants(keys: Sequence[Key], tenants: Sequence[str | None], deltas: Sequence[int]) -> None:
    given, params = sql.columns(
        user_id=(host.key_type(), keys), tenant=("text", tenants), delta=("integer", deltas)
    )
    sql.run_prepared(
        f"""INSERT INTO belfry_tenant_count AS c (user_id, tenant, unread_count)
            SELECT user_id, tenant, sum(delta) FROM {given} k WHERE tenant <> '' GROUP BY user_id, tenant
            ON CONFLICT (user_id, tenant) DO UPDATE SET unread_count = c.unread_count + excluded.unread_count""",
        params,
    )


def reset_clients(keys: Collection[Key], *, jump: int = 1, **columns: int) -> None:
    """Move inboxes to a later version, and have each of their clients load the list again."""
    version = F("version") + jump
    InboxState.objects.filter(sql.Among("user", keys)).update(version=version, floor=version, **columns)
    announce(keys)


@receiver(settings.changed)
def reset_for_new_zone(user: Key, old: Settings, new: Settings, **kwargs: object) -> None:
    """Have clients load their list again, if they have one, since its texts may have times in them."""
    if new.timezone != old.timezone and InboxState.objects.filter(user=user, version__gt=0).exists():
        reset_clients([user])


def announce(keys: Collection[Key]) -> None:
    if keys:
        changed.send(None, users=list(keys))


# Finding rows


def holding(places: Collection[tuple[int, Key]]) -> list[Entry]:
    """Read the rows that hold these (slot, user) places. A join finds them by key, however large an inbox is."""
    if not places:
        return []
    given, params = sql.table(places, slot="bigint", user_id=host.key_type())
    rows = sql.run_prepared(
        f"""SELECT n.user_id, n.slot, n.born, n.state, n.bundle, n.event_id, n.read_at IS NOT NULL, n.tenant, n.state_at
            FROM {given} k CROSS JOIN belfry_notification n
            WHERE n.slot = k.slot AND n.user_id = k.user_id AND n.state <> {State.GONE:d}""",
        params,
    )
    return [Entry._make((host.key(row[0]), *row[1:-1], sql.moment(row[-1]))) for row in rows]


class Taken(NamedTuple):
    rows: list[Entry]
    more: bool  # the query may have further rows
    busy: set[Key]  # users whose rows were passed over, as another transaction holds their inbox

    def goes_on(self, job: Job) -> bool:
        """Say whether a job has rows left. If only busy inboxes are left, its next step waits a moment."""
        if self.busy and not self.more:
            job.due_at = timezone.now() + jobs.BUSY_RETRY
        return self.more or bool(self.busy)


def take(query: QuerySet[Notification]) -> Taken:
    """Lock the inboxes of a chunk of the query's rows, and read those rows in its order. It passes busy inboxes by.

    The caller changes them so that they leave the query, and asks again while there are more.
    """
    busy: set[Key] = set()
    while True:
        rest = query.exclude(sql.Among("user", busy)) if busy else query
        found = {
            (slot, host.key(user)): (event_id, state)
            for slot, user, event_id, state in rest.values_list("slot", "user", "event", "state")[
                : conf.chunk_size()
            ]
        }
        if not found:
            return Taken([], False, busy)
        busy |= locks.all_but_busy({user for _, user in found})
        if places := [place for place in found if place[1] not in busy]:
            # Read again, now that they cannot change. One that has changed is left for the next call.
            now = {(row.slot, row.user): row for row in holding(places)}
            rows = [
                row
                for place in places
                if (row := now.get(place)) and found[place] == (row.event_id, row.state)
            ]
            return Taken(rows, len(found) == conf.chunk_size() or len(rows) < len(places), busy)


# Changing rows

VERSION = "(SELECT version FROM belfry_inbox i WHERE i.user_id = n.user_id)"
NO_TENANT = "(SELECT '' FROM belfry_inbox i WHERE i.user_id = n.user_id AND i.tenants_since IS NOT NULL)"


def write(rows: Collection[Entry], columns: dict[str, Any], *computed: str, **own: sql.Column) -> None:
    """Set columns of rows, and nothing else.

    `computed` are further assignments in SQL. They may read, as `k.<name>`, the values that `own` has for each row.
    """
    places = [
        (row.slot, row.user, row.born, *values)
        for row, *values in zip(rows, *(values for _, values in own.values()), strict=True)
    ]
    db_types = {name: db_type for name, (db_type, _) in own.items()}
    given, params = sql.table(places, slot="bigint", user_id=host.key_type(), born="integer", **db_types)
    assignments = ", ".join([*(f"{name} = %s" for name in columns), *computed])
    sql.run_prepared(
        f"""UPDATE belfry_notification AS n SET {assignments} FROM {given} k
            WHERE n.slot = k.slot AND n.user_id = k.user_id AND n.born = k.born""",
        [*columns.values(), *params],
    )


def change(rows: Collection[Entry], *, cause: Cause | None = None, **columns: Any) -> int:
    """Update rows, as one new version of each inbox, and return how many there were."""
    if rows:
        count(deltas_of(rows, columns.get("state")), cause=cause)
        write(rows, columns, f"changed = {VERSION}")
        finish(rows)
    return len(rows)


def put_on_top(
    rows: Sequence[Entry],
    below: Sequence[int],
    columns: dict[str, Any],
    *computed: str,
    cause: Cause | None = None,
    **own: sql.Column,
) -> None:
    """Move rows to the top of their lists. The caller has counted a version for each, since no two share a place.

    `below` says for each row how many of those versions come after its own.
    """
    count(deltas_of(rows, columns["state"]), version=0, cause=cause)
    moved = (
        f"position = {VERSION} - k.below",
        f"changed = {VERSION} - k.below",
        f"tenant = coalesce(n.tenant, {NO_TENANT})",
    )
    write(rows, columns, *moved, *computed, below=("integer", below), **own)
    finish(rows, own["bundle"][1] if "bundle" in own else ())


def deltas_of(rows: Iterable[Entry], state: int | None) -> Deltas:
    deltas: Counter[tuple[Key, str | None]] = Counter()
    for row in rows:
        gain = 0 if state is None else (state == State.UNREAD) - (row.state == State.UNREAD)
        deltas[row.user, row.tenant] += gain
    return deltas


def finish(rows: Collection[Entry], joined_bundles: Iterable[int | None] = ()) -> None:
    keys = {row.user for row in rows}
    recount_bundles(keys, {*joined_bundles, *(row.bundle for row in rows)})
    announce(keys)


def delete_unused_events(event_ids: Collection[int]) -> None:
    """Delete those of the events that nothing holds any longer, so that their words do not outlive their readers."""
    if not event_ids:
        return
    where, packed = sql.among("e.id", event_ids, "bigint")
    # Scalar subqueries instead of NOT EXISTS, for which a planner may hash the whole table.
    sql.run_prepared(
        f"""DELETE FROM belfry_event AS e WHERE {where}
            AND (SELECT min(state) FROM belfry_notification WHERE event_id = e.id AND state <= {max(HELD):d}) IS NULL
            AND (SELECT 1 FROM belfry_job WHERE event_id = e.id LIMIT 1) IS NULL
            AND (SELECT 1 FROM belfry_delivery WHERE event_id = e.id AND user_id IS NULL LIMIT 1) IS NULL""",
        [packed],
    )


# Bundles


def bundle_key(event: Event) -> int:
    # The site's day, not the day of whichever request is active.
    day = timezone.localdate(event.created_at, timezone.get_default_timezone())
    model = event.subject_model and ids.identity(event.subject_model)
    return ids.fingerprint(event.type, model, event.subject_id, day, *filter(None, [event.tenant_id]))


def count_in_bundles(arrivals: str, params: list[Any]) -> None:
    """Count in new rows, which a query gives as `user_id`, `bundle`, `state`, `position` and `tenant`."""
    sql.run_prepared(
        f"""INSERT INTO belfry_bundle AS b (user_id, "key", state, size, position, tenant)
            SELECT user_id, bundle, state, count(*), max(position), max(tenant) FROM ({arrivals}) n
            WHERE bundle IS NOT NULL AND state = {State.UNREAD:d} GROUP BY user_id, bundle, state
            ON CONFLICT (user_id, "key", state)
            DO UPDATE SET size = b.size + excluded.size, position = excluded.position, tenant = excluded.tenant""",
        params,
    )


def recount_bundles(keys: Collection[Key], touched: Iterable[int | None]) -> None:
    """Count these bundles of these inboxes again. None, the bundle of an ordinary row, is ignored."""
    bundles = set(touched) - {None}
    if not bundles:
        return
    owners, packed_owners = host.among_users("user_id", keys)
    summaries, packed_bundles = sql.among('"key"', bundles, "bigint")
    members, _ = sql.among("bundle", bundles, "bigint")
    params = [packed_owners, packed_bundles]
    sql.run(f"DELETE FROM belfry_bundle WHERE {owners} AND {summaries}", params)
    sql.run(
        f"""INSERT INTO belfry_bundle (user_id, "key", state, size, position, tenant)
            SELECT user_id, bundle, state, count(*), max(position), max(tenant) FROM belfry_notification
            WHERE {owners} AND {members} AND bundle IS NOT NULL AND state <= {State.SNOOZED:d}
            GROUP BY user_id, bundle, state""",
        params,
    )


# Checking counts. They differ from the rows only if something wrote to the tables behind our back.


def miscounted(keys: Collection[Key]) -> dict[Key, int]:
    """Find the inboxes with a wrong count, and how far off each total is. One statement, so it needs no lock."""
    where, packed = host.among_users("i.user_id", keys)
    found = sql.run(
        f"""SELECT i.user_id, (SELECT count(*) {UNREAD_OF_INBOX}) - i.unread_count,
                   i.tenants_since IS NOT NULL AND (
                       i.tenant_unread <> (SELECT count(*) {UNREAD_OF_INBOX} AND n.tenant <> '')
                       OR i.tenant_unread <> (SELECT coalesce(sum(c.unread_count), 0) FROM belfry_tenant_count c
                                              WHERE c.user_id = i.user_id)
                       OR EXISTS (SELECT 1 FROM belfry_tenant_count c WHERE c.user_id = i.user_id AND c.unread_count
                                  <> (SELECT count(*) {UNREAD_OF_INBOX} AND n.tenant = c.tenant)))
            FROM belfry_inbox i WHERE {where}""",
        [packed],
    )
    return {host.key(user): difference for user, difference, in_tenants in found if difference or in_tenants}


def recount(keys: Collection[Key]) -> int:
    """Correct the counts that are wrong, and return how many inboxes had one."""
    suspects = miscounted(keys)
    for user in suspects:
        with transactions.atomic():
            locks.inboxes([user])
            rows = Notification.objects.filter(user=user)
            InboxState.objects.filter(user=user).update(unread_count=0, tenant_unread=0)
            TenantCount.objects.filter(user=user).delete()
            unread = rows.filter(state=State.UNREAD).values_list("tenant").annotate(Count("state"))
            count({(user, None): 0} | {(user, tenant): count for tenant, count in unread})
            Bundle.objects.filter(user=user).delete()
            members = rows.filter(bundle__isnull=False)
            recount_bundles([user], members.values_list("bundle", flat=True).distinct())
            announce([user])
            count_fell.send(None, users=[user])
    return len(suspects)
