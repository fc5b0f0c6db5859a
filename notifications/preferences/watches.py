"""Watches: the objects that a user has chosen to hear of, or not to.

Of a user's choices on an event's objects, that on the narrowest object decides. On one object, the user's own choice
outranks an automatic one, and then the newest wins. A tenant counts its own choices and the general ones. Outside any
tenant, all count.

Choosing adds a row and waits for no other, since hosts do it in their own transactions, for several users in any order.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.core import signing
from django.db.models import Case, Exists, F, Model, OuterRef, QuerySet, When
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import host, sql, transactions
from notifications.db.host import Key
from notifications.models import Watch
from notifications.types import arguments, ids, items, rendering
from notifications.types.base import BaseType, Published
from notifications.types.errors import InvalidInput

LINK_SALT = "notifications.watch-link"
ABOVE_ANY_ID = 2**44  # so that in a rank, the id only breaks ties


class Watchable(NamedTuple):
    """An object, as a watch keeps it."""

    target: str
    name: str
    url: str | None


def target_of(obj: object, field: str = "obj") -> str:
    """Name a row, whichever class stands for it."""
    label, key = ids.reference(field, obj)
    return f"{ids.identity(label)}:{key}"


def targets(objs: Iterable[object], field: str = "obj") -> list[str]:
    return list(dict.fromkeys(target_of(obj, field) for obj in objs if obj is not None))


def targets_of(declared: type[BaseType], event: Published) -> list[str]:
    """Ask a type for an event's objects, the narrowest first."""
    objs, method = declared().watched(event), f"{declared.__name__}.watched()"
    if not isinstance(objs, Iterable):
        raise TypeError(f"{method} must return a list of model instances, not {type(objs).__name__}.")
    return targets(objs, f"Each item of {method}")


def describe(obj: Model) -> Watchable:
    target, name = target_of(obj), arguments.name(BaseType().display_name(obj))
    return Watchable(target, name, arguments.stored_url(arguments.url_of(obj)))


def sign_for_link(narrowest_first: Sequence[str], obj: Watchable | None) -> str:
    """Sign what a page needs to show any user the button for these objects."""
    return signing.dumps([narrowest_first, obj], salt=LINK_SALT, compress=True)


# Who watches


def choices_in(tenant: str | None, narrowest_first: Sequence[str] = ()) -> QuerySet[Watch]:
    """Select the choices that count in a tenant, each with a `rank`. Of a user's choices, the lowest decides."""
    by_width = (When(target=one, then=2 * place * ABOVE_ANY_ID) for place, one in enumerate(narrowest_first))
    rank = Case(*by_width, default=0) + Case(When(automatic=True, then=ABOVE_ANY_ID), default=0) - F("pk")
    rows = Watch.objects.alias(rank=rank)
    return rows if tenant is None else rows.filter(tenant__in=["", tenant])


def choices_on(narrowest_first: Sequence[str], tenant: str | None) -> QuerySet[Any]:
    return choices_in(tenant, narrowest_first).filter(target__in=narrowest_first)


def unless_outranked(rows: QuerySet[Watch], rivals: QuerySet[Any]) -> QuerySet[Watch]:
    return rows.filter(~Exists(rivals.filter(user=OuterRef("user"), rank__lt=OuterRef("rank"))))


def deciding_watch(user: Key, narrowest_first: Sequence[str], tenant: str | None) -> Watch | None:
    """Find the watch by which a user watches these objects, if they do."""
    first = choices_on(narrowest_first, tenant).filter(user=user).order_by("rank").first()
    return first if first and first.watching else None


def in_force(narrowest_first: Sequence[str], tenant: str | None) -> QuerySet[Watch]:
    """Select the watches of these objects that no unwatch outranks. A user can have several."""
    chosen = choices_on(narrowest_first, tenant)
    return unless_outranked(chosen.filter(watching=True), chosen.filter(watching=False))


def watcher_keys(narrowest_first: Sequence[str], tenant: str | None, *conditions: Any) -> QuerySet[Any]:
    """Select each `user_id` of the watches in force that meet the conditions, once."""
    if sql.is_postgresql():
        return in_force(narrowest_first, tenant).filter(*conditions).values_list("user_id").distinct()
    # SQLite would look up the unwatches of each watcher, which takes half as long again as starting from those few.
    chosen = choices_on(narrowest_first, tenant)
    watching = chosen.filter(watching=True)
    ended = unless_outranked(chosen.filter(watching=False), watching)
    return watching.filter(*conditions).values_list("user_id").difference(ended.values_list("user_id"))


def page(user: Key, tenant: str | None, cursor: object, limit: int) -> items.WatchPage:
    """List each watched object once. A tenant sees only its own watches, as a general one may name another's object."""
    chosen = choices_in(tenant).filter(user=user)
    if tenant is not None:
        chosen = chosen.exclude(tenant="", watching=True)
    same_object = chosen.filter(target=OuterRef("target"))
    rows = unless_outranked(chosen.filter(watching=True), same_object).order_by("-pk")
    found: list[Watch] = []
    below, size = id_in(cursor), limit + 1
    while len(found) <= limit and (part := list((rows.filter(pk__lt=below) if below else rows)[:size])):
        deleted = deleted_among({row.target for row in part})
        found += [row for row in part if row.target not in deleted]
        if len(part) < size:
            break
        below, size = part[-1].pk, min(4 * size, conf.chunk_size())  # Objects are often deleted in bulk.
    next_cursor = str(found[limit - 1].pk) if len(found) > limit else None
    return items.WatchPage([shown(row) for row in found[:limit]], next_cursor)


def id_in(cursor: object) -> int | None:
    if cursor in (None, ""):
        return None
    if not (isinstance(cursor, str) and cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise InvalidInput("cursor", _("This is not a cursor that an earlier page gave."))
    return int(cursor)


def shown(row: Watch) -> items.Watch:
    return items.Watch(
        id=row.pk,
        value=row.target,
        name=row.name or _("Someone"),
        url=rendering.in_active_language(row.url),
        tenant=row.tenant or None,
        automatic=row.automatic,
    )


# Choosing


def watch(user: Key, tenant: str | None, obj: Watchable, *, automatic: bool = False) -> Watch:
    choice = {
        "tenant": tenant or "",
        "watching": True,
        "automatic": automatic,
        "name": obj.name,
        "url": obj.url,
    }
    if not automatic:
        return choose(user, obj.target, choice)
    earlier = Watch.objects.filter(user=user, tenant=tenant or "", target=obj.target).first()
    return earlier or Watch.objects.create(user_id=user, target=obj.target, **choice)


def unwatch(user: Key, tenant: str | None, target: str) -> None:
    choose(user, target, {"tenant": tenant or "", "watching": False})


def choose(user: Key, target: str, choice: dict[str, Any]) -> Watch:
    """Store a user's own choice, unless it repeats their last. Delete those that it outranks wherever they count."""
    older = Watch.objects.filter(user=user, target=target)
    newest = max(older, key=lambda row: row.pk, default=None)
    if newest and all(getattr(newest, name) == value for name, value in choice.items()):
        return newest
    older = older.filter(tenant=choice["tenant"]) if choice["tenant"] else older
    with transactions.atomic(savepoint=False):
        if newest:
            sql.delete_chunk(older.select_for_update(skip_locked=True))
        return Watch.objects.create(user_id=user, target=target, **choice)


# Deleted objects


def on_rows(label: str, keys: Iterable[str]) -> QuerySet[Watch]:
    return Watch.objects.filter(sql.Among("target", [f"{ids.identity(label)}:{key}" for key in keys]))


def prune(rows: QuerySet[Watch], limit: int | None = None) -> list[str]:
    """Delete all choices on those of these rows' objects that are gone. Returns the targets that it has checked."""
    checked = list(rows.order_by("target").values_list("target", flat=True).distinct()[:limit])
    if gone := deleted_among(checked):
        Watch.objects.filter(sql.Among("target", gone)).delete()
    return checked


def deleted_among(some: Collection[str]) -> set[str]:
    """Find the targets whose row is gone. One of a model that this process lacks, as in a deploy, counts as there."""
    references = []
    for label, _colon, key in (target.partition(":") for target in some):
        with suppress(LookupError):
            ids.model_of(label)
            references.append((label, key))
    return {f"{label}:{key}" for label, key in host.missing_rows(references)}
