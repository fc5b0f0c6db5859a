"""The one way to hold work. Jobs and deliveries are claimed, renewed and released here.

A row waits for its `due_at`, is then `ready`, and is then claimed: it has a `holder` and a `leased_until`. A worker
renews its leases while it lives, so a lease that runs out means a crash, and the row becomes ready again.
"""

import secrets
import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from django.db.models.functions import Abs

from notifications import conf
from notifications.db import sql
from notifications.models import Delivery, Job, Work
from notifications.work.timings import Timings

W = TypeVar("W", bound=Work)

TABLES: tuple[type[Work], ...] = (Job, Delivery)
READY = "ready AND due_at IS NOT NULL"  # spelled as in the index
# Whoever changes a row from outside its worker sets these. That worker's later writes then miss the row.
UNCLAIMED: dict[str, Any] = {"ready": False, "holder": None, "leased_until": None}

# Each flow has a quarantine, which is the flow with its negative number. That is claimed one row at a time, so that
# a row that raises or kills takes no others with it.
QUARANTINE = -Abs("flow")
CRASHES_BEFORE_QUARANTINE = 2  # One is a worker that was killed. After two, the row itself may be the cause.

A_DAY = 24 * 3600


class Pick(NamedTuple):
    """Asks for the first `count` of the ready rows that meet a condition."""

    where: str
    params: Sequence[Any]
    count: int  # type: ignore[assignment]
    order: str = "rank, id"


def select(
    model: type[Work], picks: Sequence[Pick], columns: str = "id", lock: str = ""
) -> tuple[str, list[Any]]:
    """Write the query that locks the picked rows, passing over those that another worker is claiming.

    With `lock`, such queries first wait for each other.
    """
    # The limit is a subquery because otherwise, with stale statistics, PostgreSQL sorts the whole queue.
    parts = (
        f"""SELECT * FROM (SELECT {columns} FROM {model._meta.db_table} WHERE {READY} AND {pick.where}
                           ORDER BY {pick.order} LIMIT (SELECT {pick.count:d} {sql.after_lock(lock)})
                           {sql.for_update(skip_busy=True)}) picked"""
        for pick in picks
    )
    return " UNION ALL ".join(parts), [param for pick in picks for param in pick.params]


def count_holders() -> int:
    """Count the workers that hold some work."""
    jobs, deliveries = (model.objects.filter(leased_until__isnull=False).values("holder") for model in TABLES)
    return jobs.union(deliveries).count()


class Leases:
    """What one task holds."""

    def __init__(self, timings: Timings) -> None:
        self.timings, self.holder = timings, secrets.randbits(60)
        self.renewed_at = dict.fromkeys(TABLES, time.monotonic())

    def now(self, plus: float = 0) -> str:
        """Write the time in SQL. Leases go by the database's clock, since workers' clocks may disagree."""
        return sql.now(plus)

    def claim(self, model: type[W], ids: str, params: Sequence[Any], columns: str = "*") -> list[W]:
        """Lease the rows whose ids a query selects and locks, in one statement."""
        claimed = model.objects.raw(
            f"""UPDATE {model._meta.db_table}
                SET ready = FALSE, holder = {self.holder:d}, leased_until = {self.now(self.timings.lease)}
                WHERE {sql.in_query("id", ids)} RETURNING {columns}""",
            params,
        )
        return sorted(claimed, key=lambda row: row.pk)

    def renew(self, model: type[Work]) -> None:
        """Extend the leases, if it is time. A row that a job's step has locked is skipped: nobody can take it."""
        if time.monotonic() - self.renewed_at[model] < self.timings.lease / 6:
            return
        table = model._meta.db_table
        # A range, because without statistics PostgreSQL would scan the table for IS NOT NULL.
        claimed = f"leased_until BETWEEN {self.now(-A_DAY)} AND {self.now(self.timings.lease)}"
        held = f"""SELECT id FROM {table} WHERE {claimed} AND holder = {self.holder:d}
                   {sql.for_update(skip_busy=True)}"""
        until = self.now(self.timings.lease)
        sql.update(f"UPDATE {table} SET leased_until = {until} WHERE {sql.in_query('id', held)}", [])
        self.renewed_at[model] = time.monotonic()

    def release(self, model: type[Work], ids: Collection[int], **columns: Any) -> None:
        """End the lease of rows, and set `columns`. Without a `due_at` among those, the rows are ready at once."""
        # By the holder too: a lease that ran out may be another worker's by now.
        ours = model.objects.filter(sql.Among("id", ids), holder=self.holder)
        ours.update(**UNCLAIMED | {"ready": "due_at" not in columns} | columns)

    def recover(self, model: type[Work]) -> int:
        """Make a chunk of what crashed workers held ready again. Returns how many rows that was."""
        table = model._meta.db_table
        expired = f"""SELECT id FROM {table} WHERE leased_until < {self.now()}
                      LIMIT {conf.chunk_size():d} {sql.for_update(skip_busy=True)}"""
        is_suspect = f"crashes + 1 >= {CRASHES_BEFORE_QUARANTINE:d}"
        # In quarantine, the deliveries with the fewest crashes go first, as they are the least likely cause.
        of_delivery = f""", state = {Delivery.State.WAITING:d},
                          rank = CASE WHEN {is_suspect} THEN crashes + 1 ELSE rank END"""
        # The holder stays until the next claim, so a worker that was only frozen can still record what it sent.
        return sql.update(
            f"""UPDATE {table} SET ready = TRUE, leased_until = NULL, crashes = crashes + 1,
                    flow = CASE WHEN {is_suspect} THEN -abs(flow) ELSE flow END
                    {of_delivery if model is Delivery else ""}
                WHERE {sql.in_query("id", expired)}""",
            [],
        )
