"""Keeps each inbox's count and version in step with its rows.

Every write locks the inbox first, and several inboxes in ascending order, so that two writers never wait in a circle.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from django.db import connection
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.dispatch import Signal

from notifications.models import Cause, InboxState, Notification, State
from notifications.store import bundles, sql, users
from notifications.store.users import Key

# Sent inside the transaction, with the `users` whose inboxes it changes.
changed = Signal()


def lock(keys: Collection[Key], *, skip_busy: bool = False) -> dict[Key, int]:
    """Lock those of the inboxes that exist, and return their versions."""
    where, packed = users.among("user_id", keys)
    # A SQLite transaction holds the whole database already.
    for_update = (
        connection.ops.for_update_sql(skip_locked=skip_busy) if connection.vendor == "postgresql" else ""
    )
    rows = sql.run(
        f"SELECT user_id, version FROM belfry_inbox WHERE {where} ORDER BY user_id {for_update}", [packed]
    )
    return {users.key(user): version for user, version in rows}


def open_and_lock(user: Key) -> None:
    sql.run("INSERT INTO belfry_inbox (user_id) VALUES (%s) ON CONFLICT DO NOTHING", [user])
    lock([user])


def expect_one_unread(keys: Collection[Key]) -> list[Key]:
    """Open and lock the active users' inboxes, count one new unread notification in each, and return them.

    One statement does it all, which saves a fan-out a pass. The caller takes back what turns out not to be new.
    """
    active, params = users.active_sql()
    where, packed = users.among("belfry_user", keys)
    rows = sql.run(
        f"""INSERT INTO belfry_inbox (user_id, version, unread_count)
            SELECT belfry_user, 1, 1 FROM ({active}) active WHERE {where} ORDER BY belfry_user
            ON CONFLICT (user_id) DO UPDATE
            SET version = belfry_inbox.version + 1, unread_count = belfry_inbox.unread_count + 1
            RETURNING user_id""",
        [*params, packed],
    )
    return [users.key(user) for (user,) in rows]


def adjust(keys: Collection[Key], *, version: int = 0, unread: int = 0, cause: Cause | None = None) -> None:
    if not keys:
        return
    where, packed = users.among("user_id", keys)
    note = f", cause = {cause:d}, cause_version = version + {version:d}" if cause else ""
    sql.run(
        f"UPDATE belfry_inbox SET version = version + %s, unread_count = unread_count + %s {note} WHERE {where}",
        [version, unread, packed],
    )


def announce(keys: Collection[Key]) -> None:
    if keys:
        changed.send(None, users=list(keys))


def change(
    rows: QuerySet[Notification], *, on_top: bool = False, cause: Cause | None = None, **columns: Any
) -> int:
    """Update rows of locked inboxes, as one new version of each, and return how many there were."""
    unread: Counter[Key] = Counter()
    bundle_keys = {columns.get("bundle")}
    total = 0
    for user, state, bundle, count in rows.values_list("user_id", "state", "bundle").annotate(Count("state")):
        after = columns.get("state", state)
        unread[users.key(user)] += count * ((after == State.UNREAD) - (state == State.UNREAD))
        bundle_keys.add(bundle)
        total += count
    if not total:
        return 0

    by_step = defaultdict(list)
    for user, step in unread.items():
        by_step[step].append(user)
    for step, keys in by_step.items():
        adjust(keys, version=1, unread=step, cause=cause)

    # With one inbox the subquery doesn't depend on the row, so the database runs it once.
    owner = next(iter(unread)) if len(unread) == 1 else OuterRef("user_id")
    version = Subquery(InboxState.objects.filter(user_id=owner).values("version"))
    rows.update(changed=version, **columns, **({"position": version} if on_top else {}))
    bundles.sum_up(unread, bundle_keys)
    announce(unread)
    return total
