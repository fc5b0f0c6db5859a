"""Copies the table of django-notifications into inboxes. It queues no delivery and sends no signal.

Rows go oldest first, a batch and its progress in one transaction, so no row is ever copied twice. They take places
below zero: under all that an inbox holds or will hold, so nothing there has to move.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from django.db import OperationalError, connection, reset_queries

from notifications import conf
from notifications.db import host, sql, transactions
from notifications.inbox import ledger
from notifications.legacy import old_table
from notifications.legacy.old_table import Content, OldRow
from notifications.models import Import, State
from notifications.types import ids

FIRST_POSITION = 1 - conf.MAX_VERSION
# Consecutive slots keep index writes together, and let one statement find a batch again.
FIRST_SLOT = ids.fingerprint("import") // 2

# Gives the columns of an event for each content.
Describe = Callable[[Sequence[Content]], list[dict[str, Any]]]


@dataclass
class Batch:
    numbers: range  # of its rows, among all that any import has seen
    events: list[dict[str, Any]] = field(default_factory=list)
    notifications: list[dict[str, Any]] = field(default_factory=list)
    # "read", "unread", "deleted" and "orphaned" add up to the rows; "past retention" is a part of "read".
    counts: Counter[str] = field(default_factory=Counter)


def progress_of(table: str) -> Import:
    old_table.check_table(table)
    return Import.objects.filter(table=table).first() or Import(table=table)


def run(table: str, describe: Describe, *, dry: bool = False) -> Iterator[tuple[int, Counter[str]]]:
    """Copy what is left. After each batch, yield how many rows it had and what became of them."""
    progress, last_id = progress_of(table), old_table.last_id(table)
    if connection.vendor == "sqlite":
        sql.run("PRAGMA cache_size = -65536")  # 64 MiB, as a batch writes all over the indexes.
    while True:
        rows = old_table.next_rows(progress, conf.chunk_size()) if progress.done_id < progress.last_id else []
        after = copy(progress)
        if rows:
            after.cursor, after.seen = [rows[-1].content.timestamp, rows[-1].id], progress.seen + len(rows)
        elif progress.last_id < last_id:
            after.done_id, after.last_id, after.cursor = progress.last_id, last_id, []
        else:
            return
        # Outside the transaction: naming actors and targets runs the host's code.
        batch = prepare(rows, describe)
        if dry or commit(progress, after, batch):
            progress = after
            yield len(rows), batch.counts
        else:
            progress = progress_of(table)
        reset_queries()  # With DEBUG on, Django would keep every statement.


def rows_seen() -> int:
    return sum(Import.objects.values_list("seen", flat=True))


def prepare(rows: list[OldRow], describe: Describe) -> Batch:
    batch = Batch(range(first := rows_seen(), first + len(rows)))
    contents: list[Content] = []
    reached: set[host.Key] = set()
    for number, row in enumerate(rows, first):
        if row.deleted or not row.has_recipient:
            batch.counts["deleted" if row.deleted else "orphaned"] += 1
            continue
        user = host.key(row.recipient_id)
        # The rows of one send share an event, but an inbox can hold an event only once.
        if not contents or row.content != contents[-1] or user in reached:
            slot, reached, time = FIRST_SLOT + number, set(), row.content.timestamp
            contents.append(row.content)
            batch.events.append({"slot": slot, "created_at": time})
        reached.add(user)
        batch.counts["unread" if row.unread else "read"] += 1
        batch.counts["past retention"] += not row.unread and row.past_retention
        batch.notifications.append(
            {
                "slot": slot,
                "user_id": user,
                "born": 0,
                "position": FIRST_POSITION + number,
                "state": int(State.UNREAD if row.unread else State.READ),
                "bundled": False,
                "created_at": time,
                "read_at": None if row.unread else time,  # The old table has no time of reading.
            }
        )
    for event, columns in zip(batch.events, describe(contents), strict=True):
        event.update(columns, key="", topic="", digest=0, scheduled=False)
    return batch


def commit(before: Import, after: Import, batch: Batch) -> bool:
    """False if nothing was written: an inbox was busy, or another import got there first."""
    try:
        with transactions.with_lock_timeout():
            stored, _ = Import.objects.select_for_update().get_or_create(table=before.table)
            expected = before.seen, before.last_id, batch.numbers.start
            if (stored.seen, stored.last_id, rows_seen()) != expected:
                return False
            after.save()
            if batch.events:
                write(batch)
    except OperationalError as error:
        if not transactions.is_lock_timeout(error):
            raise
        return False
    return True


def write(batch: Batch) -> None:
    slots = [FIRST_SLOT + batch.numbers.start, FIRST_SLOT + batch.numbers.stop]
    insert("belfry_event", batch.events)
    event_ids = dict(sql.run("SELECT slot, id FROM belfry_event WHERE slot >= %s AND slot < %s", slots))
    for notification in batch.notifications:
        notification["event_id"] = event_ids[notification["slot"]]
    insert("belfry_notification", batch.notifications)

    # The inboxes are locked last, in order: until the commit nobody else sees the rows. Raising the floor
    # has clients load the list again, as `changes` could not tell them where these rows belong.
    changed = sql.run(
        f"""INSERT INTO belfry_inbox (user_id, version, floor, unread_count)
            SELECT user_id, 1, 1, count(*) FILTER (WHERE state = {State.UNREAD:d}) FROM belfry_notification
            WHERE slot >= %s AND slot < %s GROUP BY user_id ORDER BY user_id
            ON CONFLICT (user_id) DO UPDATE
            SET version = belfry_inbox.version + 1, floor = belfry_inbox.version + 1,
                unread_count = belfry_inbox.unread_count + excluded.unread_count
            RETURNING user_id""",
        slots,
    )
    ledger.announce([host.key(user) for (user,) in changed])


def insert(table: str, rows: list[dict[str, Any]]) -> None:
    """Rows with the same keys in the same order. `bulk_create` would take longer than all the rest."""
    columns = ", ".join(f'"{name}"' for name in rows[0])
    if connection.vendor == "postgresql":
        source = f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s)"
        sql.run(f"INSERT INTO {table} ({columns}) {source}", [json.dumps(rows)])
        return
    with connection.cursor() as cursor:
        marks = ", ".join(["%s"] * len(rows[0]))
        cursor.executemany(
            f"INSERT INTO {table} ({columns}) VALUES ({marks})", [[*row.values()] for row in rows]
        )
