"""Raw SQL for the few hot paths, in one text for both databases."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import DateTimeField, F, Lookup, Model, QuerySet

from notifications import conf
from notifications.db import prepared
from notifications.types import ids

Column = tuple[str | None, Sequence[Any]]  # its type in the database, and its values


def run(text: str, params: Sequence[Any] = ()) -> list[Any]:
    """Execute one statement, and return its rows if it has any."""
    return execute(connections[DEFAULT_DB_ALIAS], text, params)[0]


def run_prepared(text: str, params: Sequence[Any]) -> list[Any]:
    """Do as `run`, for a statement that each send or request repeats. One plan must suit every user."""
    database = connections[DEFAULT_DB_ALIAS]
    # A plan from when a table was small could ruin a chunk, and a chunk does not notice the planning.
    if "[]" not in text and prepared.can_keep(database):
        with prepared.kept(database):
            return execute(database, text, params)[0]
    return execute(database, text, params)[0]


def bind(text: str, values: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Turn each `@name` in a statement into a parameter, for one that is put together from parts."""
    positional, names = placeholders(text)
    return positional, [values[name] for name in names]


def name_params(text: str, params: Sequence[Any], values: dict[str, Any]) -> str:
    """Rewrite a fragment for `bind`. Each `%s` becomes a new `@name`, whose parameter is added to `values`."""
    names = [f"param{len(values) + index}" for index in range(len(params))]
    values.update(zip(names, params, strict=True))
    return text % tuple(f"@{name}" for name in names)


@lru_cache(maxsize=512)
def placeholders(text: str) -> tuple[str, list[str]]:
    return re.sub(r"@\w+", "%s", text), re.findall(r"@(\w+)", text)


def update(text: str, params: Sequence[Any]) -> int:
    """Execute one statement, and return how many rows it changed."""
    return execute(connections[DEFAULT_DB_ALIAS], text, params)[1]


def execute(database: Any, text: str, params: Sequence[Any]) -> tuple[list[Any], int]:
    adapt = database.ops.adapt_datetimefield_value
    with database.cursor() as cursor:
        cursor.execute(text, [adapt(value) if isinstance(value, datetime) else value for value in params])
        return cursor.fetchall() if cursor.description else [], cursor.rowcount


def moment(value: datetime | str | None) -> Any:
    """Read a time of a raw row, in UTC. SQLite gives it without a zone, and as text once it has crossed a UNION."""
    if value is None:
        return None
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    return (value if value.tzinfo else value.replace(tzinfo=stored_zone())).astimezone(UTC)


@cache
def stored_zone() -> tzinfo | None:
    return connection.timezone


def among(column: str, values: Collection[Any], db_type: str | None) -> tuple[str, Any]:
    """Write `column IN values`, with one parameter however many values there are."""
    if len(values) == 1:
        return f"{column} = %s", next(iter(values))
    if is_postgresql():
        text, packed = array(values, db_type)
        return f"{column} = ANY({text})", packed
    return f"{column} IN (SELECT value FROM json_each(%s))", pack(values)


def in_query(column: str, query: str) -> str:
    """Write `column IN (query)`, so that the query runs once, and each of its values is looked up in an index."""
    return f"{column} = ANY(ARRAY({query}))" if is_postgresql() else f"{column} IN ({query})"


def array(values: Iterable[Any], db_type: str | None) -> tuple[str, str]:
    """Write a PostgreSQL array, with one parameter.

    A subquery hides its length, so that the planner probes an index for each value instead of scanning a table.
    """
    if db_type in ("integer", "bigint"):  # As a literal, it is read four times as fast.
        return f"(SELECT %s::{db_type}[])::{db_type}[]", f"{{{pack(values)[1:-1]}}}"
    return f"ARRAY(SELECT json_array_elements_text(%s))::{db_type}[]", pack(values)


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


def table(rows: Collection[Sequence[Any]], **db_types: str | None) -> tuple[str, list[Any]]:
    """Write a subquery that gives these rows, to join with. `db_types` names its columns."""
    values = list(zip(*rows, strict=True)) or [()] * len(db_types)
    given = dict(zip(db_types, zip(db_types.values(), values, strict=True), strict=True))
    return subquery(given, [] if len(rows) == 1 else list(given))


def columns(**given: Column) -> tuple[str, list[Any]]:
    """Write a subquery that gives these columns, to insert from. One with a single value throughout is sent once.

    Not for joins on several columns: given a constant, a planner may read all the rows that have it.
    """
    first, (_, values) = next(iter(given.items()))
    varying = [name for name, (_, column) in given.items() if column.count(column[0]) < len(column)]
    return subquery(given, varying or [first] * (len(values) > 1))


def subquery(given: Mapping[str, Column], varying: list[str]) -> tuple[str, list[Any]]:
    """Write a subquery whose `varying` columns travel as JSON, and the others as their first value."""
    postgres = is_postgresql()
    fields, params = [], []
    for name, (db_type, values) in given.items():
        if name not in varying:
            source = f"%s::{db_type}" if postgres else "%s"
            params.append(values[0])
        elif postgres:
            source = f'given."{name}"'
        else:
            source = f"json_extract(value, '$[{varying.index(name)}]')" if len(varying) > 1 else "value"
        fields.append(f'{source} AS "{name}"')
    select, lists = f"SELECT {', '.join(fields)}", [given[name][1] for name in varying]
    if not varying:
        return f"({select})", params
    if not postgres:
        rows = zip(*lists, strict=True) if len(lists) > 1 else lists[0]
        return f"({select} FROM json_each(%s))", [*params, pack(rows)]
    arrays, packed = zip(*(array(given[name][1], given[name][0]) for name in varying), strict=True)
    names = '", "'.join(varying)
    return f'({select} FROM unnest({", ".join(arrays)}) given ("{names}"))', [*params, *packed]


def insert(model: type[Model], rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """Add rows that have the same keys, and return their ids. The ORM takes several times as long.

    The values must be as the database takes them. A column that is left out gets its field's default.
    """
    db_types, new_ids = db_types_of(model), list[int]()
    for part in chunked(rows):
        defaults = {name: default() for name, default in defaults_of(model).items() if name not in part[0]}
        if len(part) == 1:  # The usual case, for which VALUES is quicker to build and to run.
            given = {name: value for name, value in {**defaults, **part[0]}.items() if value is not None}
            source, params = f"VALUES ({', '.join(['%s'] * len(given))})", list(given.values())
        else:
            given = {name: [row[name] for row in part] for name in part[0]}
            given |= {name: [value] for name, value in defaults.items()}
            source, params = columns(**{name: (db_types[name], values) for name, values in given.items()})
            source = f"SELECT * FROM {source} new"
        names = '", "'.join(given)
        text = f'INSERT INTO {model._meta.db_table} ("{names}") {source} RETURNING id'
        new_ids += sorted(id for (id,) in run_prepared(text, params))
    return new_ids


def upsert(rows: Sequence[Any], *, unique: list[str], update: list[str]) -> None:
    """Save model instances, each over the stored row that has the same `unique` fields if there is one."""
    if rows:
        manager = type(rows[0]).objects
        manager.bulk_create(rows, update_conflicts=True, unique_fields=unique, update_fields=update)


@cache
def db_types_of(model: type[Model]) -> dict[str, str | None]:
    return {str(field.column): field.db_type(connection) for field in model._meta.concrete_fields}


@cache
def defaults_of(model: type[Model]) -> dict[str, Callable[[], Any]]:
    """Map each column to what gives its default, for those that Django knows and the database does not."""

    def source(field: Any) -> Callable[[], Any]:
        if isinstance(field, DateTimeField):
            return field.get_default
        value = field.get_db_prep_save(field.get_default(), connection)
        return lambda: value

    return {str(field.column): source(field) for field in model._meta.concrete_fields if field.has_default()}


def chunked(values: Sequence[Any]) -> list[Sequence[Any]]:
    size = conf.chunk_size()
    return [values[start : start + size] for start in range(0, len(values), size)]


def first_chunk(rows: QuerySet[Any]) -> tuple[list[Any], bool]:
    """Read the keys of a chunk of the rows, and say whether there may be more."""
    keys = list(rows.values_list("pk", flat=True)[: conf.chunk_size()])
    return keys, len(keys) == conf.chunk_size()


def each_chunk(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Read the keys of all the rows in ascending order, with no cursor left open between two chunks."""
    ahead = rows = rows.order_by(rows.model._meta.pk.attname)
    while keys := first_chunk(ahead)[0]:
        yield keys
        ahead = rows.filter(pk__gt=keys[-1])


def delete_chunk(rows: QuerySet[Any]) -> bool:
    """Delete a chunk of the rows. Says whether there may be more."""
    keys, more = first_chunk(rows)
    if keys:
        rows.model.objects.filter(Among("pk", keys)).delete()
    return more


def pack(values: Iterable[Any]) -> str:
    """Write values as a JSON list. The last few are cached, as a chunk sends its keys with each of its statements."""
    return cached_json(*values)


@lru_cache(maxsize=2, typed=True)  # Typed, or True would be taken for 1.
def cached_json(*values: Any) -> str:
    return encoder().encode(values)


@cache
def encoder() -> json.JSONEncoder:
    adapt = connection.ops.adapt_datetimefield_value
    return json.JSONEncoder(separators=(",", ":"), default=lambda moment: str(adapt(moment)))


@cache
def is_postgresql() -> bool:
    return connection.vendor == "postgresql"


def for_update(*, skip_busy: bool = False) -> str:
    """Write the locking clause. SQLite needs none, as a transaction holds the whole database."""
    return connection.ops.for_update_sql(skip_locked=skip_busy) if is_postgresql() else ""


def after_lock(name: str) -> str:
    """Write a FROM clause that makes a subquery wait for an advisory lock. Empty without a name, and on SQLite."""
    return f"FROM pg_advisory_xact_lock({ids.fingerprint(name):d})" if name and is_postgresql() else ""


def now(plus: float = 0) -> str:
    """Write the database's own time, plus some seconds."""
    if is_postgresql():
        return f"(statement_timestamp() + interval '{plus:.3f} seconds')"
    return f"strftime('%%Y-%%m-%%d %%H:%%M:%%f', 'now', '{plus:+.3f} seconds')"
