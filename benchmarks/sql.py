"""Set-based SQL for seeding and checking, in one text for both databases where they allow it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection

from benchmarks.measuring import by_database


def run(text: str, *params: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(text, params or None)
        return cursor.fetchall() if cursor.description else []


def value(text: str, *params: Any) -> Any:
    return run(text, *params)[0][0]


def series(first: int, last: int) -> str:
    """A table whose column `n` counts from `first` to `last`."""
    return by_database(
        postgres=f"(SELECT generate_series({first}::bigint, {last}) AS n)",
        sqlite=f"""(WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})
                    SELECT n FROM s)""",
    )


def ago(seconds: str) -> str:
    return by_database(
        postgres=f"now() - ({seconds}) * interval '1 second'",
        sqlite=f"datetime('now', (-({seconds})) || ' seconds')",
    )


def settle(*tables: str) -> None:
    """Bring tables that were just seeded to the state that PostgreSQL's background work would reach."""
    if connection.vendor == "postgresql":
        run(f"VACUUM (ANALYZE) {', '.join(tables)}")


def checkpoint() -> None:
    run(by_database(postgres="CHECKPOINT", sqlite="PRAGMA wal_checkpoint(TRUNCATE)"))


def bytes_of(prefix: str) -> int:
    """The size of the tables whose names start so, with their indexes."""
    text = by_database(
        postgres="SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname LIKE %s",
        sqlite="SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) WHERE tbl_name LIKE %s",
    )
    return int(value(text, f"{prefix}%"))


@contextmanager
def bulk_load(*tables: str) -> Iterator[None]:
    """Checks no foreign keys in the block, and builds the tables' indexes once, after it."""
    find = by_database(
        postgres="""SELECT indexname, indexdef FROM pg_indexes
                    WHERE tablename = %s AND indexname NOT IN (SELECT conname FROM pg_constraint)""",
        sqlite="SELECT name, sql FROM sqlite_master WHERE tbl_name = %s AND type = 'index' AND sql IS NOT NULL",
    )
    indexes = [index for table in tables for index in run(find, table)]
    for name, _ in indexes:
        run(f'DROP INDEX "{name}"')
    run(by_database(postgres="SET session_replication_role = replica", sqlite="PRAGMA foreign_keys = OFF"))
    yield
    run(by_database(postgres="RESET session_replication_role", sqlite="PRAGMA foreign_keys = ON"))
    for _, definition in indexes:
        run(definition)
