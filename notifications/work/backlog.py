"""Finds the work that is ready, and whose turn it is.

Ready rows queue in flows: a flow is one tenant's urgent or ordinary work of one type, in one lane. Urgent flows go
first. Then tenants take turns, and within a tenant, its flows. Within a flow, `rank` lets events take turns.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from math import ceil
from typing import NamedTuple, TypeVar

from django.utils import timezone

from notifications import conf
from notifications.db import sql
from notifications.models import Delivery, Job, Work
from notifications.work.leases import READY, TABLES, Leases, Pick

T = TypeVar("T")

MAX_REMEMBERED = 1000  # turns of flows that have run empty
NOT_READY_YET = "NOT ready AND leased_until IS NULL AND due_at IS NOT NULL"  # spelled as in the index


class Flow(NamedTuple):
    """A flow, described by the row at its head."""

    lane: str
    number: int
    tenant: str | None
    urgent: bool
    handler: str  # a job's kind, or a delivery's channel
    rank: int | None
    head: int  # the row's id

    @property
    def is_quarantine(self) -> bool:
        return self.number <= 0

    def pick(self, count: int) -> Pick:
        return Pick("lane = %s AND flow = %s", [self.lane, self.number], count)


@dataclass
class Backlog:
    flows: dict[type[Work], list[Flow]] = field(default_factory=lambda: {Job: [], Delivery: []})
    # When the first of the urgent, and of the ordinary, rows that are not ready comes due.
    coming: dict[tuple[type[Work], bool], datetime] = field(default_factory=dict)
    crashed: set[type[Work]] = field(default_factory=set)  # the tables in which a lease has run out
    # When each lane that is down is next tried. Until then, its flows are left out.
    outages_end: list[datetime] = field(default_factory=list)
    has_more_due: bool = False  # than one look makes ready


def look(leases: Leases) -> Backlog:
    """List the flows, after making ready what has come due or has lost its worker. Usually it is one statement."""
    backlog, now = read(leases), timezone.now()
    promoted = {table: promote(*table) for table, at in backlog.coming.items() if at <= now}
    recovered = [leases.recover(model) for model in backlog.crashed]
    if not (promoted or recovered):
        return backlog
    backlog = read(leases)
    backlog.has_more_due = conf.chunk_size() in [*map(len, promoted.values()), *recovered]
    # Until all that is due in a lane is ready, a tenant with a long queue would have its turns to itself.
    for model, flows in backlog.flows.items():
        if len(lanes := promoted.get((model, False), [])) == conf.chunk_size():
            filling = set(lanes)
            flows[:] = [flow for flow in flows if flow.urgent or flow.lane not in filling]
    return backlog


def read(leases: Leases) -> Backlog:
    backlog, now = Backlog(), timezone.now()
    parts = (f"SELECT {index}, t.* FROM ({heads(model, leases)}) t" for index, model in enumerate(TABLES))
    for index, urgent_at, ordinary_at, has_crashed, down_until, *head in sql.run(" UNION ALL ".join(parts)):
        model = TABLES[index]
        for urgent, at in ((True, urgent_at), (False, ordinary_at)):
            if at:
                backlog.coming[model, urgent] = sql.moment(at)
        if has_crashed:
            backlog.crashed.add(model)
        if down_until and sql.moment(down_until) > now:
            backlog.outages_end.append(sql.moment(down_until))
        elif head[0] is not None:
            backlog.flows[model].append(Flow._make(head))
    return backlog


def heads(model: type[Work], leases: Leases) -> str:
    """Write the query for the first row of each flow. It hops from flow to flow in the index, however long each is."""
    table, handler = model._meta.db_table, "kind" if model is Job else "channel"
    columns = f"w.lane, w.flow, w.tenant, w.urgent, w.{handler}, w.rank, w.id"
    first = f"SELECT id FROM {table} WHERE {READY} {{}} ORDER BY lane, flow, rank, id LIMIT 1"
    coming = f"SELECT due_at FROM {table} WHERE {NOT_READY_YET} AND urgent = {{}} ORDER BY due_at LIMIT 1"
    lease = f"SELECT leased_until FROM {table} WHERE leased_until IS NOT NULL ORDER BY leased_until LIMIT 1"
    # Thousands of webhook hosts may be down, and each look would otherwise load and weigh them all.
    outage = """SELECT opens_at FROM belfry_lane
                WHERE name = heads.lane AND paused_since IS NOT NULL AND NOT paused_by_refusals"""
    return f"""WITH RECURSIVE heads AS (
                   SELECT {columns} FROM {table} w WHERE w.id = ({first.format("")})
                   UNION ALL
                   SELECT {columns} FROM heads h, {table} w
                   WHERE w.id = ({first.format("AND (lane, flow) >= (h.lane, h.flow + 1)")}))
               SELECT ({coming.format("TRUE")}) AS urgent_at, ({coming.format("FALSE")}) AS ordinary_at,
                      ({lease}) < {leases.now()} AS has_crashed, ({outage}) AS down_until, heads.*
               FROM (SELECT 1) one LEFT JOIN heads ON TRUE"""


def promote(model: type[Work], urgent: bool) -> list[str]:
    """Make a chunk of the rows that have come due ready. Returns the lane of each."""
    table = model._meta.db_table
    due = f"""SELECT id FROM {table} WHERE {NOT_READY_YET} AND urgent = {urgent} AND due_at <= %s
              ORDER BY due_at LIMIT {conf.chunk_size():d} {sql.for_update(skip_busy=True)}"""
    text = f"UPDATE {table} SET ready = TRUE WHERE {sql.in_query('id', due)} RETURNING lane"
    return [lane for (lane,) in sql.run(text, [timezone.now()])]


class Turns:
    """Remembers when each tenant and each flow was last served."""

    def __init__(self) -> None:
        self.clock, self.served = count(1), dict[Hashable, int]()

    def in_order(self, flows: list[Flow]) -> list[Flow]:
        """Sort flows: the urgent ones, and then one of each tenant at a time, from those that have waited longest."""
        if len(self.served) > MAX_REMEMBERED + 2 * len(flows):
            self.served = {key: self.served.get(key, 0) for flow in flows for key in keys_of(flow)}

        def waited(flow: Flow) -> tuple[int, int, int, int]:
            tenant, own = (self.served.get(key, 0) for key in keys_of(flow))
            return tenant, own, flow.rank or 0, flow.head

        by_tenant = round_robin(sorted(flows, key=waited), lambda flow: (flow.lane, flow.tenant))
        return sorted(by_tenant, key=lambda flow: not flow.urgent)

    def note(self, flow: Flow) -> None:
        self.served |= dict.fromkeys(keys_of(flow), next(self.clock))


def keys_of(flow: Flow) -> tuple[Hashable, Hashable]:
    return (flow.lane.partition(":")[0], flow.tenant), (flow.lane, flow.number)


def share(room: int, flows: list[Flow]) -> dict[Flow, int]:
    """Divide room among flows that are in order: evenly among their tenants, and then within each tenant."""
    flows = [flow for flow in flows if flow.urgent] or flows
    sizes, shares, left = Counter(flow.tenant for flow in flows), {}, room
    for flow in flows:
        if left > 0:
            shares[flow] = min(left, ceil(room / len(sizes) / sizes[flow.tenant]))
            left -= shares[flow]
    return shares


def round_robin(items: Iterable[T], group: Callable[[T], Hashable]) -> list[T]:
    """Reorder items: the first of each group, then the second of each, and so on."""
    seen = Counter[Hashable]()

    def place(item: T) -> int:
        seen[group(item)] += 1
        return seen[group(item)]

    return sorted(items, key=place)
