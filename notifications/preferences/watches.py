"""Watches: the objects that a user has chosen to hear of, or not to.

Of a user's choices on an event's objects, that on the narrowest object decides. On one object, the user's own choice
outranks an automatic one, and then a tenant's outranks the general one. Outside any tenant, all tenants' count.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from django.db.models import Case, Exists, Model, OuterRef, Q, QuerySet, When
from django.db.models.expressions import CombinedExpression
from django.utils.translation import gettext as _

from notifications.db import host, sql, transactions
from notifications.db.host import Key
from notifications.models import Watch
from notifications.types import arguments, ids, items, rendering
from notifications.types.base import BaseType, Published
from notifications.types.errors import InvalidInput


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


# Who watches


def choices_in(tenant: str | None) -> QuerySet[Watch]:
    return Watch.objects.all() if tenant is None else Watch.objects.filter(tenant__in=["", tenant])


def rank(narrowest_first: Sequence[str] = ()) -> CombinedExpression:
    """Rank a choice among those of its user. The lowest decides, and of two equal ones the watch."""
    width = Case(*(When(target=one, then=place) for place, one in enumerate(narrowest_first)), default=0)
    return (
        4 * width + Case(When(automatic=True, then=2), default=0) + Case(When(tenant="", then=1), default=0)
    )


def in_force(narrowest_first: Sequence[str], tenant: str | None) -> QuerySet[Watch]:
    """Select the watches of these objects that no unwatch outranks. A user can have several."""
    chosen = choices_in(tenant).filter(target__in=narrowest_first).annotate(rank=rank(narrowest_first))
    outranking = chosen.filter(watching=False, user=OuterRef("user"), rank__lt=OuterRef("rank"))
    return chosen.filter(~Exists(outranking), watching=True)


def page(user: Key, tenant: str | None, cursor: object, limit: int) -> items.WatchPage:
    """List each watched object once. A tenant sees only its own watches, as a general one may name another's object."""
    own = (
        Watch.objects.filter(user=user) if tenant is None else Watch.objects.filter(user=user, tenant=tenant)
    )
    same = choices_in(tenant).filter(user=user, target=OuterRef("target")).annotate(rank=rank())
    outranking = same.filter(watching=False, rank__lt=OuterRef("rank"))
    rows = own.annotate(rank=rank()).filter(~Exists(outranking), watching=True).order_by("-pk")
    if tenant is None:
        is_better = Q(rank__lt=OuterRef("rank")) | Q(rank=OuterRef("rank"), pk__gt=OuterRef("pk"))
        rows = rows.filter(~Exists(same.filter(is_better, watching=True)))
    found: list[Watch] = []
    below = id_in(cursor)
    while len(found) <= limit and (part := list((rows.filter(pk__lt=below) if below else rows)[: limit + 1])):
        deleted = deleted_among({row.target for row in part})
        found += [row for row in part if row.target not in deleted]
        below = part[-1].pk
        if len(part) <= limit:
            break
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


def watch(user: Key, tenant: str | None, obj: Watchable, *, automatic: bool = False) -> None:
    row = Watch(user_id=user, tenant=tenant or "", watching=True, automatic=automatic, **obj._asdict())
    if automatic:
        # This is called in the host's transactions, so it locks no row that exists.
        Watch.objects.bulk_create([row], ignore_conflicts=True)
    else:
        choose(row)


def unwatch(user: Key, tenant: str | None, target: str) -> None:
    choose(Watch(user_id=user, tenant=tenant or "", target=target, watching=False))


def choose(row: Watch) -> None:
    """Store a user's own choice. A general one takes the place of those in tenants, which would outrank it."""
    with transactions.atomic():
        transactions.lock("watch", row.user_id, row.target)
        if not row.tenant:
            Watch.objects.filter(user=row.user_id, target=row.target).exclude(tenant="").delete()
        sql.upsert(
            [row], unique=["target", "user", "tenant"], update=["watching", "automatic", "name", "url"]
        )


# Deleted objects


def forget(label: str, keys: Iterable[str]) -> None:
    """Delete the choices on these rows."""
    Watch.objects.filter(sql.Among("target", [f"{ids.identity(label)}:{key}" for key in keys])).delete()


def deleted_among(some: Collection[str]) -> set[str]:
    """Find the targets whose row is gone. One of a model that this process lacks, as in a deploy, counts as there."""
    references = []
    for label, _colon, key in (target.partition(":") for target in some):
        with suppress(LookupError):
            ids.model_of(label)
            references.append((label, key))
    return {f"{label}:{key}" for label, key in host.missing_rows(references)}
