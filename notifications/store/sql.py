"""Raw SQL for the few hot paths, in one text for both databases."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, overload

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import F, Lookup

# Recipients or rows in one transaction: large enough to be cheap a row, small enough that others barely wait.
CHUNK = 5_000


def run(text: str, params: Sequence[Any] = ()) -> list[Any]:
    """Execute one statement, and return its rows if it has any."""
    database = connections[DEFAULT_DB_ALIAS]  # Once: each use of `connection` looks it up again.
    values = [
        database.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
        for value in params
    ]
    with database.cursor() as cursor:
        cursor.execute(text, values)
        return cursor.fetchall() if cursor.description else []


@overload
def moment(value: datetime | str) -> datetime: ...
@overload
def moment(value: datetime | str | None) -> datetime | None: ...
def moment(value: datetime | str | None) -> datetime | None:
    """A time from a raw row, in UTC. SQLite gives it without a zone, and as text once it has crossed a UNION."""
    if value is None:
        return None
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    return (value if value.tzinfo else value.replace(tzinfo=connection.timezone)).astimezone(UTC)


def among(column: str, values: Collection[Any], db_type: str | None) -> tuple[str, Any]:
    """`column IN values`, with one parameter however many values there are."""
    if len(values) == 1:
        return f"{column} = %s", next(iter(values))
    packed = pack(values)
    if connection.vendor == "postgresql":
        # The subquery hides the array's length, so the planner probes the index instead of scanning the table.
        return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(%s)::{db_type}))", packed
    return f"{column} IN (SELECT value FROM json_each(%s))", packed


class Among(Lookup):
    """`among` as an ORM filter."""

    prepare_rhs = False

    def __init__(self, field: str, values: Collection[Any]) -> None:
        super().__init__(F(field), None)
        self.values = values

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, params = compiler.compile(self.lhs)
        text, packed = among(column, self.values, self.lhs.output_field.db_type(connection))
        return text, (*params, packed)


def table(rows: Collection[Sequence[Any]], **columns: str | None) -> tuple[str, list[Any]]:
    """A subquery that gives these rows. `columns` are their names and database types."""
    postgres = connection.vendor == "postgresql"
    if len(rows) == 1:
        fields = (f"%s::{kind} AS {name}" if postgres else f"%s AS {name}" for name, kind in columns.items())
        return f"(SELECT {', '.join(fields)})", list(next(iter(rows)))
    if not postgres:
        fields = (f"json_extract(value, '$[{index}]') AS {name}" for index, name in enumerate(columns))
        return f"(SELECT {', '.join(fields)} FROM json_each(%s))", [pack(rows)]
    # The planner takes this for ten rows, and so probes an index for each instead of scanning a table.
    arrays = ", ".join(f"ARRAY(SELECT json_array_elements_text(%s)::{kind})" for kind in columns.values())
    values = list(zip(*rows, strict=True)) or [()] * len(columns)
    return f"(SELECT * FROM unnest({arrays}) given ({', '.join(columns)}))", list(map(pack, values))


def chunked(values: Sequence[Any]) -> list[Sequence[Any]]:
    return [values[start : start + CHUNK] for start in range(0, len(values), CHUNK)]


def pack(values: Iterable[Any]) -> str:
    return packed_once(tuple(values))


@lru_cache(maxsize=2)
def packed_once(values: tuple[Any, ...]) -> str:
    """A chunk sends the same keys with each of its statements."""
    return json.dumps(values, separators=(",", ":"))


def lock_number(number: int) -> None:
    """Wait for any other transaction that has locked this number. On SQLite, writers take turns anyway."""
    if connection.vendor == "postgresql":
        run("SELECT pg_advisory_xact_lock(%s)", [number])
