"""Reads the host's rows: its users, and the actors and subjects that events refer to.

We know a user by a key, which is the primary key in a form that JSON and both databases take.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, reduce
from itertools import chain, filterfalse
from operator import or_
from typing import Any
from uuid import UUID

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import F, Manager, Model, Q, QuerySet

from notifications import conf
from notifications.db import sql
from notifications.models import Event, InboxState
from notifications.types import ids, registry, tenants
from notifications.types.base import Address, BaseType
from notifications.types.errors import InvalidInput

Key = Any  # an int or a str, depending on the host's user model
Recipient = Key | Address


# Users


def key(primary_key: Any) -> Key:
    return primary_key.hex if isinstance(primary_key, UUID) else primary_key


def primary_keys(keys: Iterable[Key]) -> list[Any]:
    return list(map(get_user_model()._meta.pk.to_python, keys))


def key_of(user: object, field: str) -> Key:
    model = get_user_model()
    if not isinstance(user, model):
        raise InvalidInput(field, f"{field} takes {model.__name__} instances, not {user.__class__.__name__}.")
    if user.pk is None:
        raise InvalidInput(field, f"{field} holds a user that is not saved, or is already deleted.")
    if (database := ids.database_of(user)) != DEFAULT_DB_ALIAS:
        raise InvalidInput(
            field, f"{field} holds a user of the database {database!r}. Only default's have inboxes."
        )
    return key(model._meta.pk.to_python(user.pk))


def keys_of(to: Any, field: str = "to") -> list[Key]:
    """List the distinct users of a `to` argument."""
    if isinstance(to, QuerySet | Manager):
        keys = chain.from_iterable(chunks_of(user_queryset(to, field)))
    elif isinstance(to, Model) or not isinstance(to, Iterable):
        # A model first: the lazy request.user claims to be iterable.
        return [key_of(to, field)]
    else:
        keys = (key_of(user, field) for user in to)  # type: ignore[assignment]
    return sorted(set(keys))


def chunks_of(users: QuerySet[Any], field: str = "pk") -> Iterator[list[Key]]:
    """Yield users' keys straight from the driver, since the ORM's work on each would take longer than the query."""
    with suppress(EmptyResultSet), connections[users.db].cursor() as cursor:
        cursor.execute(*users.values_list(field).query.get_compiler(users.db).as_sql())
        while rows := cursor.fetchmany(conf.chunk_size()):
            keys = list(chain.from_iterable(rows))
            yield list(map(key, keys)) if isinstance(keys[0], UUID) else keys


def user_queryset(users: object, field: str) -> QuerySet[Any]:
    model = get_user_model()
    if isinstance(users, Manager):
        users = users.all()
    if not isinstance(users, QuerySet) or not issubclass(users.model, model):
        given = f"one of {users.model.__name__}" if isinstance(users, QuerySet) else type(users).__name__
        raise InvalidInput(field, f"{field} must be a QuerySet of {model.__name__}, not {given}.")
    # A locking query goes where writes go, unless it names its database. A replica may lack the newest rows.
    return users.using(users.select_for_update().db)


def refinable(users: QuerySet[Any]) -> QuerySet[Any]:
    """Select the same users, in a QuerySet that can be filtered and ordered again."""
    query = users.query
    # A further filter would apply before a window function, and so change each user's rank.
    if query.is_sliced or query.combinator or query.distinct_fields or query.where.contains_over_clause:
        return get_user_model()._base_manager.using(users.db).filter(pk__in=users.values("pk"))
    return users


def split(to: Sequence[Recipient]) -> tuple[list[Key], list[Address]]:
    """Tell users from bare addresses."""
    if Address not in set(map(type, to)):
        return list(to), []
    return [one for one in to if type(one) is not Address], [one for one in to if type(one) is Address]


def without(to: list[Recipient], others: Iterable[Recipient]) -> list[Recipient]:
    """Leave out some recipients. The order stays, so that statements about the same users pack their keys once."""
    return list(filterfalse(left_out.__contains__, to)) if (left_out := set(others)) else to


def among_users(column: str, keys: Collection[Key]) -> tuple[str, Any]:
    return sql.among(column, keys, key_type())


def listed(keys: Collection[Key]) -> tuple[str, Any]:
    """Write the keys as a subquery with the one column `user_id`."""
    text, [packed] = sql.subquery({"user_id": (key_type(), list(keys))}, ["user_id"] * (len(keys) != 1))
    return text, packed


@cache
def key_type() -> str | None:
    return InboxState._meta.pk.db_type(connection)


def active_users() -> QuerySet[Any]:
    """Select the users who may be notified. One whom the default manager hides, as after a soft deletion, may not."""
    return only_active(get_user_model()._default_manager.using(DEFAULT_DB_ALIAS))


def only_active(users: QuerySet[Any]) -> QuerySet[Any]:
    has_flag = any(field.name == "is_active" for field in users.model._meta.concrete_fields)
    return users.filter(is_active=True) if has_flag else users


def active_sql() -> tuple[str, tuple[Any, ...]]:
    """Write the active users as a subquery with the one column `belfry_user`."""
    # A manager's filter may depend on the time or the request, so only the plain case is compiled once.
    filtered = get_user_model()._default_manager.all().query.has_filters()
    return as_subquery(active_users()) if filtered else plain_active_sql()


@cache
def plain_active_sql() -> tuple[str, tuple[Any, ...]]:
    return as_subquery(only_active(get_user_model()._base_manager.all()))


def as_subquery(users: QuerySet[Any]) -> tuple[str, tuple[Any, ...]]:
    query = users.order_by().values(belfry_user=F("pk")).query
    return query.get_compiler(DEFAULT_DB_ALIAS, elide_empty=False).as_sql()


def members(tenant_id: str, keys: Collection[Key]) -> set[Key] | None:
    """Find those of the users who may be notified in a tenant. None if the tenant has been deleted."""
    tenant = tenants.load(tenant_id)
    if tenant is None:
        return None
    found = tenants.configured().members(tenant)
    if found is None or not keys:
        return set(keys)
    found = refinable(user_queryset(found, "Tenants.members()")).order_by().filter(sql.Among("pk", keys))
    return set(chain.from_iterable(chunks_of(found)))


def address_of(user: Any) -> str:
    return str(getattr(user, user.get_email_field_name(), None) or "").strip()


# Actors and subjects

FEW = 2  # an actor and a subject

Reference = tuple[Any, Any]  # a label and a key, which are None where an event has no such row


def load_rows(wanted: Iterable[Reference], declared: type[Model] | None = None) -> dict[Reference, Model]:
    """Load the rows that still exist, each as an instance of the `declared` class if there is one."""
    return {(label, ids.key_of(row)): row for label, rows in queries(wanted, declared) for row in rows}


def missing_rows(wanted: Iterable[Reference]) -> set[Reference]:
    """Find those of the rows that have been deleted."""
    doubtful = set(wanted)
    if len(doubtful) <= FEW:
        doubtful = {one for one in doubtful if not is_in_default_database(*one)}
    for label, rows in queries(doubtful):
        meta = rows.model._meta
        found = map(ids.key_of, rows) if meta.is_composite_pk else rows.values_list("pk", flat=True)
        doubtful -= {(label, str(key)) for key in found}
    return doubtful


def is_in_default_database(label: str, key: str) -> bool:
    """Look for one row in raw SQL. Every send does so twice, and the ORM would take three times as long."""
    model, database = ids.model_of(label)
    meta, connection = model._meta, connections[DEFAULT_DB_ALIAS]
    if database != DEFAULT_DB_ALIAS or meta.is_composite_pk:
        return False
    table, column = map(connection.ops.quote_name, (meta.db_table, str(meta.pk.column)))
    value = meta.pk.get_db_prep_value(meta.pk.to_python(key), connection)
    return bool(sql.run_prepared(f"SELECT 1 FROM {table} WHERE {column} = %s", [value]))


def queries(
    wanted: Iterable[Reference], declared: type[Model] | None = None
) -> list[tuple[str, QuerySet[Model]]]:
    by_label = defaultdict(set)
    for label, key in wanted:
        if label and key:
            by_label[label].add(key)
    found = []
    for label, keys in by_label.items():
        model, database = ids.model_of(label)
        if declared and ids.root(declared) is ids.root(model) and not issubclass(model, declared):
            model = declared  # a proxy
        for part in sql.chunked(list(map(model._meta.pk.to_python, keys))):
            found.append((label, model._base_manager.using(database).filter(pk__in=part)))
    return found


def about(field: str, instance: Any) -> Q:
    """Build the filter for the events whose `field`, "actor" or "subject", is this row, under whatever class."""
    return reduce(or_, (Q(**filters) for filters in filters_about(field, instance)))


def filters_about(field: str, instance: Any) -> list[dict[str, Any]]:
    """List the alternatives of `about`, as keyword arguments, which JSON can hold."""
    ids.reference(field, instance)
    database = ids.database_of(instance)
    return [
        {f"{field}_id": key, f"{field}_model__in": ids.labels_of(model, database)}
        for model, key in dict(keys_by_root(instance, database)).items()
    ]


def keys_by_root(instance: Model, database: str) -> Iterator[tuple[type[Model], str]]:
    """Yield a row's keys. It has several only as a multi-table child with a key of its own, or several parents."""
    model = ids.concrete(instance._meta.model)
    yield ids.root(model), ids.key_of(instance)
    for other in apps.get_models():
        if other._meta.proxy or ids.root(other) is ids.root(model):
            continue
        if issubclass(model, other):
            yield ids.root(other), str(other._meta.pk.value_from_object(instance))
        elif issubclass(other, model):
            for child in other._base_manager.using(database).filter(**{model._meta.pk.name: instance.pk}):
                yield ids.root(other), ids.key_of(child)


def orphaned(events: Sequence[Event]) -> set[int]:
    """Find the ids of the events whose actor or subject has been deleted, where that takes a notification along."""
    by_party: dict[tuple[str | None, str | None, type[Model] | None], list[int]] = defaultdict(list)
    for event in events:
        subject_model = registry.declared.get(event.type, BaseType).subject_model
        by_party[event.actor_model, event.actor_id, None].append(event.pk)
        by_party[event.subject_model, event.subject_id, subject_model].append(event.pk)
    by_reference = defaultdict(set)
    for (label, key, declared), event_ids in by_party.items():
        if label and key and (followed := followed_label(label, declared)):
            by_reference[followed, key].update(event_ids)
    return {id for reference in missing_rows(by_reference) for id in by_reference[reference]}


def followed_label(label: str, declared: type[Model] | None) -> str | None:
    """Find the label of the class whose deletion counts: a multi-table child may be gone while its parent stays."""
    model, database = ids.model_of(label)
    followed = get_user_model() if issubclass(model, get_user_model()) else declared
    if followed is None:
        return None
    same_key = not followed._meta.abstract and ids.root(followed) is ids.root(model)
    return ids.label_of(followed if same_key else model, database)
