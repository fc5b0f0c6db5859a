"""Copies a changed name, URL or picture into the notifications that show it."""

from typing import Any

from django.contrib.auth import get_user_model

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.inbox import ledger
from notifications.models import VISIBLE, Answer, Event, Job, Notification
from notifications.preferences import mutes
from notifications.types import arguments, ids, registry, tenants
from notifications.types.base import BaseType
from notifications.work import jobs


def refresh(instance: Any) -> None:
    """Copy an actor's, subject's or tenant's name, URL and image into its events again."""
    event_ids: set[int] = set()
    with transactions.atomic():
        for field in ("actor", "subject"):
            events = Event.objects.filter(host.about(field, instance))
            for name in set(events.values_list("type", flat=True)):
                declared = registry.declared.get(name, BaseType)
                columns = arguments.snapshot(declared, field, instance)
                del columns[f"{field}_model"], columns[f"{field}_id"]
                event_ids |= rewrite(events.filter(type=name), columns)
        if isinstance(instance, get_user_model()):
            rename(instance)
        if (model := tenants.configured().model) and isinstance(instance, ids.concrete(model)):
            of_tenant = Event.objects.filter(tenant_id=arguments.id_of_tenant(instance))
            event_ids |= rewrite(of_tenant, {"tenant_name": arguments.name(instance)})
        parts = sql.chunked(sorted(event_ids))
        queued = [jobs.add(Job.Kind.REFRESH, cursor={"events": part, "after": None}) for part in parts]
    jobs.run_after_commit(queued)


def rename(user: Any) -> None:
    """Copy a user's name again into their answers, and into the mutes that name them."""
    answers = Answer.objects.filter(by=user.pk)
    for name in set(answers.values_list("type", flat=True)):
        declared = registry.declared.get(name, BaseType)
        answers.filter(type=name).update(by_name=arguments.name(declared().display_name(user)))
    mutes.rename(user)


def rewrite(events: Any, columns: dict[str, str | None]) -> set[int]:
    stale = {id for id, *values in events.values_list("pk", *columns) if values != list(columns.values())}
    if stale:
        Event.objects.filter(sql.Among("id", stale)).update(**columns)
    return stale


def step(job: Job) -> bool:
    """Tell a chunk of the events' holders that their cards have changed. Says whether there may be more."""
    cursor: Any = job.cursor
    rows = Notification.objects.filter(sql.Among("event", cursor["events"]), state__in=VISIBLE)
    ahead = rows if cursor["after"] is None else rows.filter(user__gt=cursor["after"])
    holders = ahead.order_by("user_id").values_list("user", flat=True)
    keys = [host.key(user) for user in holders[: conf.chunk_size()]]
    if not keys:
        return False
    locked = locks.inboxes(set(keys))
    places = ahead.filter(user__lte=keys[-1]).values_list("slot", "user")
    held = ledger.holding([(slot, host.key(user)) for slot, user in places])
    ledger.change([row for row in held if row.state in VISIBLE and row.user in locked])
    job.cursor = cursor | {"after": keys[-1]}
    return len(keys) == conf.chunk_size()


jobs.register(Job.Kind.REFRESH, jobs.stepwise(step))
