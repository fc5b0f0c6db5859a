"""Has PostgreSQL keep a statement's plan. For one user's rows, planning takes longer than the work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

# A statement is prepared once a connection has run it this often, so a connection for one request prepares none.
THRESHOLD = 3

direct: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def can_keep(database: Any) -> bool:
    """Say whether plans can be kept. Behind a pooler, the next transaction may reach another server process."""
    if database.vendor != "postgresql" or database.Database.__name__ != "psycopg":
        return False
    if database.queries_logged:  # Django's query log would have no text for a prepared statement.
        return False
    database.close_if_health_check_failed()
    database.ensure_connection()
    connection = database.connection
    if connection not in direct:
        # A pooler makes up the process id that it announces.
        with database.wrap_database_errors:
            [(pid,)] = connection.execute("SELECT pg_backend_pid()")
        direct[connection] = pid == connection.info.backend_pid
    return direct[connection]


@contextmanager
def kept(database: Any) -> Iterator[None]:
    """Prepare statements within the block only, so that the host's own queries stay as it has configured them."""
    connection = database.connection
    configured = connection.cursor_factory, connection.prepare_threshold
    connection.cursor_factory, connection.prepare_threshold = database.Database.Cursor, THRESHOLD
    try:
        yield
    finally:
        connection.cursor_factory, connection.prepare_threshold = configured
