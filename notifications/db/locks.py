"""Locks inboxes until the transaction ends. On SQLite a writer holds the whole database anyway."""

from collections.abc import Callable, Collection, Sequence

from django.db import OperationalError, transaction

from notifications.db import host, sql, transactions
from notifications.db.host import Key
from notifications.db.transactions import LOCK_TIMEOUT


def inboxes(keys: Collection[Key], *, skip_busy: bool = False) -> dict[Key, int]:
    """Lock those of the inboxes that exist, and return their versions."""
    # Ascending order, so that two transactions never wait for each other.
    return versions(keys, f"ORDER BY user_id {sql.for_update(skip_busy=skip_busy)}")


def versions(keys: Collection[Key], clause: str = "") -> dict[Key, int]:
    where, packed = host.among_users("user_id", keys)
    rows = sql.run_prepared(f"SELECT user_id, version FROM belfry_inbox WHERE {where} {clause}", [packed])
    return {host.key(user): version for user, version in rows}


def inbox(user: Key) -> None:
    """Lock a user's inbox, after adding its row if it has none."""
    sql.run_prepared("INSERT INTO belfry_inbox (user_id) VALUES (%s) ON CONFLICT DO NOTHING", [user])
    inboxes([user])


def all_but_busy(keys: Collection[Key], *, create: bool = False) -> set[Key]:
    """Lock the inboxes that no other transaction holds for long. Returns the users of the others."""
    others = set(keys) - inboxes(keys, skip_busy=True).keys()
    busy = set(versions(others)) if others else set()
    missing = sorted(others - busy)
    # Most holders are writes of our own, which are over in a moment.
    if busy and succeeds_within(100, lambda: inboxes(busy)):
        busy = set()
    return busy | being_created(missing) if create and missing and sql.is_postgresql() else busy


def being_created(keys: Sequence[Key]) -> set[Key]:
    """Add inboxes, and return the users whose inbox another open transaction is adding.

    Such a row cannot be seen or skipped, only waited for, so it is found by halving.
    """
    where, packed = host.among_users("belfry_user", keys)
    active, params = host.active_sql()
    text = f"""INSERT INTO belfry_inbox (user_id) SELECT belfry_user FROM ({active}) active
               WHERE {where} ON CONFLICT DO NOTHING"""
    if succeeds_within(5, lambda: sql.run(text, [*params, packed])):
        return set()
    half = len(keys) // 2
    return being_created(keys[:half]) | being_created(keys[half:]) if half else set(keys)


def succeeds_within(milliseconds: int, action: Callable[[], object]) -> bool:
    """Try an action on PostgreSQL, and take it back if it has to wait longer for a lock."""
    try:
        with transaction.atomic():
            sql.run(f"SET LOCAL lock_timeout = {milliseconds:d}")
            action()
            sql.run(LOCK_TIMEOUT)
    except OperationalError as error:
        if not transactions.is_lock_timeout(error):
            raise
        return False
    return True
