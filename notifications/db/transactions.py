"""Our own transactions, and how they sit inside the host's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from notifications.db import sql
from notifications.types import ids

# Below PostgreSQL's one second before it looks for a deadlock, so that it never cancels the host's transaction.
LOCK_TIMEOUT = "SET LOCAL lock_timeout = '400ms'"


class Commits:
    """Knows whether a commit is still to come. `notifications.testing` has a subclass for Django's TestCase."""

    def is_awaited(self, using: str) -> bool:
        return connections[using].in_atomic_block

    def around_our_block(self) -> AbstractContextManager[None]:
        return nullcontext()

    def then(self, action: Callable[[], object], using: str) -> None:
        # Robust hooks are logged by their __qualname__, which a partial lacks.
        transaction.on_commit(lambda: action(), using, robust=True)


commits = Commits()


def in_host_transaction(using: str = DEFAULT_DB_ALIAS) -> bool:
    return commits.is_awaited(using)


def after_commit(action: Callable[[], object], using: str = DEFAULT_DB_ALIAS) -> None:
    """Run after the commit. A failure is logged, and reaches neither the caller nor later hooks."""
    commits.then(action, using)


def other_open_databases(databases: Iterable[str]) -> set[str]:
    """Find the databases, apart from ours, in which the host has a transaction open."""
    return {name for name in databases if name != DEFAULT_DB_ALIAS and in_host_transaction(name)}


def with_commit_of(databases: Iterable[str], action: Callable[[], object]) -> None:
    """Run now, unless one of these other databases is in a transaction: then run once all open ones have committed."""
    awaited = other_open_databases(databases)
    if not awaited:
        action()
        return
    if in_host_transaction():
        awaited.add(DEFAULT_DB_ALIAS)

    def committed(database: str) -> None:
        awaited.remove(database)
        if not awaited:
            action()

    for database in list(awaited):
        after_commit(partial(committed, database), database)


@contextmanager
def atomic(*, savepoint: bool = True) -> Iterator[None]:
    with commits.around_our_block(), ExitStack() as stack:
        with write_lock_at_begin():
            stack.enter_context(transaction.atomic(savepoint=savepoint))
        yield


@contextmanager
def write_lock_at_begin() -> Iterator[None]:
    """Ask SQLite for the write lock at BEGIN, whatever the host's setting. Asked for later, it does not wait."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.ensure_connection()  # Connecting sets the mode.
    configured, database.transaction_mode = getattr(database, "transaction_mode", None), "IMMEDIATE"
    try:
        yield
    finally:
        database.transaction_mode = configured


@contextmanager
def with_lock_timeout() -> Iterator[None]:
    """Open a transaction that gives up when it has to wait long for a lock."""
    with atomic():
        if sql.is_postgresql():
            sql.run(LOCK_TIMEOUT)
        yield


def is_lock_timeout(error: Exception) -> bool:
    return getattr(getattr(error.__cause__, "diag", None), "sqlstate", None) in {"55P03", "40P01"}


def lock(*name: object) -> None:
    """Wait for any other transaction that has locked this name."""
    if sql.is_postgresql():
        sql.run("SELECT pg_advisory_xact_lock(%s)", [ids.fingerprint(*name)])
