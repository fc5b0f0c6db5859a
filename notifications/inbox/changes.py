"""Reads what has happened in many inboxes at once, for the live streams."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from notifications import conf
from notifications.db import host, sql
from notifications.db.host import Key
from notifications.inbox import reading, wordings
from notifications.models import Cause

# An inbox, and the version of it that a client holds.
Place = tuple[Key, int]


class Counts(NamedTuple):
    unread_count: int
    version: int
    tenants: dict[str, int] | None  # None until the user has had a notification with a tenant

    def within(self, tenant_id: str | None) -> int:
        """Count the unread notifications of a tenant, with those that have no tenant. None counts all."""
        if tenant_id is None or not self.tenants:
            return self.unread_count
        return self.unread_count - sum(self.tenants.values()) + self.tenants.get(tenant_id, 0)


EMPTY = Counts(0, 0, None)


@dataclass(slots=True)
class Step:
    """What has happened to an inbox since some version."""

    badge: Counts
    cause: int | None  # known only where it was a single change
    reset: bool
    changed: list[tuple[int, reading.Row]]  # each with the version of its last change; none for READ_ALL


def badges(keys: Collection[Key]) -> dict[Key, Counts]:
    """Read the counts and version of those of the inboxes that exist."""
    where, packed = host.among_users("user_id", keys)
    text = f"SELECT user_id, unread_count, version, {tenants_sql()} FROM belfry_inbox i WHERE {where}"
    return {host.key(user): counts_of(*columns) for user, *columns in sql.run(text, [packed])}


def tenants_sql() -> str:
    """Select the counts by tenant of an inbox `i`, as JSON text. An inbox without tenants costs no look-up."""
    gather = "json_object_agg" if sql.is_postgresql() else "json_group_object"
    return f"""CASE WHEN i.tenants_since IS NOT NULL THEN
               (SELECT coalesce(CAST({gather}(t.tenant, t.unread_count) AS text), '{{}}') FROM belfry_tenant_count t
                WHERE t.user_id = i.user_id AND t.unread_count > 0) END"""


def counts_of(unread_count: int, version: int, tenants: str | None) -> Counts:
    return Counts(unread_count, version, None if tenants is None else json.loads(tenants))


def steps(places: Sequence[Place]) -> dict[Place, Step]:
    """Do as `reading.changes` for many inboxes, in one statement, so that counts and rows are of one moment."""
    limit = conf.MAX_CHANGES + len(places) + 1
    given, params = sql.table(places, user_id=host.key_type(), since="integer")
    found = sql.run(f"{steps_sql(given, limit)} LIMIT {limit}", params)
    if len(found) == limit and len(places) > 1:
        half = len(places) // 2
        return steps(places[:half]) | steps(places[half:])

    by_place: dict[Place, Step] = {}
    for user, since, count, version, tenants, floor, cause, changed, *columns, revision in found:
        place = host.key(user), since
        if place not in by_place:
            # Marking very many read raises the floor, but a client that hears "all are read" need not reload.
            reset = since < floor and cause != Cause.READ_ALL
            by_place[place] = Step(counts_of(count, version, tenants), cause, reset, [])
        if changed is not None:
            by_place[place].changed.append((changed, reading.Row._make((*columns, wordings.at(revision)))))
    for step in by_place.values():
        if len(step.changed) > conf.MAX_CHANGES:
            step.reset, step.changed = True, []
    return by_place


def steps_sql(places: str, limit: int) -> str:
    """Select the counts of each place's inbox, with each row that has arrived or changed since its version."""
    join = "belfry_notification n ON {}"
    if sql.is_postgresql():
        # As a plain join, the planner may read every row of a large inbox.
        join = f"LATERAL (SELECT * FROM belfry_notification n WHERE {{}} LIMIT {limit}) n ON TRUE"
    cause = "CASE WHEN i.cause_version = i.version AND i.version = p.since + 1 THEN i.cause END"
    singles, members = (
        f"n.user_id = b.user_id AND {arrived} AND n.position > b.since AND n.position <= b.up_to"
        for arrived in reading.NEVER_CHANGED
    )
    changed = "n.user_id = b.user_id AND n.changed > b.since AND n.changed <= b.up_to"
    select = f"""SELECT b.user_id, b.since, b.unread_count, b.version, b.tenants, b.floor, b.cause,
                 coalesce(n.changed, n.position), {reading.COLUMNS}, {wordings.REVISION} FROM behind b"""
    return f"""WITH behind AS MATERIALIZED (
                   SELECT i.user_id, p.since, i.unread_count, i.version, i.floor, {cause} AS cause,
                          {tenants_sql()} AS tenants,
                          CASE WHEN p.since < i.floor OR {cause} = {Cause.READ_ALL:d} THEN 0
                               ELSE i.version END AS up_to
                   FROM {places} p CROSS JOIN belfry_inbox i WHERE i.user_id = p.user_id)
               {select} LEFT JOIN {join.format(singles)} {reading.JOINS}
               UNION ALL {select} JOIN {join.format(members)} {reading.JOINS}
               UNION ALL {select} JOIN {join.format(changed)} {reading.JOINS}"""
