"""Copies a changed name, URL or picture into the notifications that show it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.contrib.auth import get_user_model

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.inbox import counts
from notifications.models import VISIBLE, Answer, Event, Job, Mute, Notification, Watch
from notifications.preferences import mutes, watches
from notifications.types import arguments, ids, registry, tenants
from notifications.types.base import BaseType
from notifications.work import jobs

TABLES: dict[str, Any] = {"event": Event, "answer": Answer, "mute": Mute, "watch": Watch}


class Update(NamedTuple):
    table: str
    filters: dict[str, Any]
    columns: dict[str, str | None]


def refresh(instance: Any) -> None:
    """Copy an actor's, subject's or tenant's name, URL and image again, once the caller commits.

    Until then this only adds a job. Two users can share events, so locking those could deadlock the host.
    """
    label, key = ids.reference("instance", instance)
    change = {"row": f"{ids.identity(label)}:{key}", "updates": list(updates_for(instance))}
    if change["updates"]:
        transactions.with_commit_of(
            [ids.database_of(instance)],
            lambda: jobs.run_after_commit([jobs.add(Job.Kind.RENAME, arguments=change)]),
        )


def updates_for(instance: Any) -> Iterator[Update]:
    is_user = isinstance(instance, get_user_model())
    for field in ("actor", "subject"):
        names = set()
        for filters in host.filters_about(field, instance):
            for name, declared in types_among(Event.objects.filter(**filters)).items():
                columns = arguments.snapshot(declared, field, instance)
                del columns[f"{field}_model"], columns[f"{field}_id"]
                names.add(columns[f"{field}_name"])
                yield Update("event", filters | {"type": name}, columns)
        # A mute or a watch of any other row keeps its name, since its owner may no longer be allowed to see the row.
        if is_user:
            yield from updates_of_mutes(field, instance, names)
    if is_user:
        for name, declared in types_among(Answer.objects.filter(by=instance.pk)).items():
            shown = arguments.name(declared().display_name(instance))
            yield Update("answer", {"by": host.key(instance.pk), "type": name}, {"by_name": shown})
        watched = {"target": watches.target_of(instance), "watching": True}
        if Watch.objects.filter(**watched).exists():
            now = watches.describe(instance)
            yield Update("watch", watched, {"name": now.name, "url": now.url})
    if (model := tenants.configured().model) and isinstance(instance, ids.concrete(model)):
        of_tenant = {"tenant_id": arguments.id_of_tenant(instance)}
        yield Update("event", of_tenant, {"tenant_name": arguments.name(instance)})


def updates_of_mutes(role: str, user: Any, names: set[str | None]) -> Iterator[Update]:
    """Rename a user's mutes to what their notifications call them, unless a type may have hidden that name."""
    target, plain = mutes.party_of(role, user)
    if not names and all(one.display_name is BaseType.display_name for one in registry.declared.values()):
        names = {plain}
    if len(names) == 1:
        # One with no name was made from a bare id, by someone who need not know whose it is.
        yield Update("mute", {"target": target, "name__gt": ""}, {"name": names.pop()})


def types_among(rows: Any) -> dict[str, type[BaseType]]:
    names = rows.order_by().values_list("type", flat=True).distinct()
    return {name: registry.declared.get(name, BaseType) for name in names}


def run_rename(batch: list[Any]) -> None:
    """Do the newest of the jobs about one row, in place of them all, so that the latest name stays."""
    with transactions.with_lock_timeout():
        transactions.lock("rename")  # One at a time, since two rows can share events.
        same_row = Job.objects.filter(kind=Job.Kind.RENAME, arguments__row=batch[0].arguments["row"])
        found: list[Any] = list(same_row.order_by("pk"))
        updates = found[-1].arguments["updates"] if found else []
        changed = {id for update in updates for id in apply(Update(*update))}
        parts = sql.chunked(sorted(changed))
        follow_ups = [jobs.add(Job.Kind.REFRESH, arguments={"events": part}) for part in parts]
        jobs.rows(found).delete()
    jobs.run_after_commit(follow_ups)


def apply(update: Update) -> set[int]:
    """Rewrite the rows that differ. Returns the ids of the events among them."""
    rows, wanted = TABLES[update.table].objects, list(update.columns.values())
    stored = rows.filter(**update.filters).values_list("pk", *update.columns)
    if stale := {id for id, *values in stored if values != wanted}:
        rows.filter(sql.Among("id", stale)).update(**update.columns)
    return stale if update.table == "event" else set()


def tell_holders(job: Job) -> bool:
    """Tell a chunk of the events' holders that their cards have changed. Says whether there may be more."""
    rows = Notification.objects.filter(sql.Among("event", job.arguments["events"]), state__in=VISIBLE)
    ahead = rows if job.cursor is None else rows.filter(user__gt=job.cursor)
    holders = ahead.order_by("user_id").values_list("user", flat=True)
    keys = [host.key(user) for user in holders[: conf.chunk_size()]]
    if not keys:
        return False
    locked = locks.inboxes(set(keys))
    places = ahead.filter(user__lte=keys[-1]).values_list("slot", "user")
    held = counts.holding([(slot, host.key(user)) for slot, user in places])
    counts.change([row for row in held if row.state in VISIBLE and row.user in locked])
    job.cursor = keys[-1]
    return len(keys) == conf.chunk_size()


jobs.register(Job.Kind.RENAME, run_rename)
jobs.register(Job.Kind.REFRESH, jobs.stepwise(tell_holders))
