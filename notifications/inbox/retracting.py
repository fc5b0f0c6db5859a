"""Withdraws events: from the jobs that still carry them, and from the inboxes that they reached."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db.models import Exists, F, Model, OuterRef, Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from notifications import conf
from notifications.db import host, sql, transactions
from notifications.db.host import Key, Recipient
from notifications.inbox import counts
from notifications.models import LIVE, Delivery, Event, Job, Notification, Retraction, State
from notifications.models.events import parse_recipients
from notifications.types import arguments, ids
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput
from notifications.work import jobs

# Sent inside a transaction, with `event_ids` and the bare `addresses` that they are withdrawn from, or None for all.
withdrawn = Signal()


def revocable(state: str = "state") -> Q:
    """Match the rows that a retraction changes. A deleted one counts while "Undo" could bring it back."""
    can_return = ~Q(**{state: State.DELETED}) | Q(prior_state__isnull=False)
    return Q(can_return, **{f"{state}__in": [*LIVE, State.DELETED]})


def retract(
    types: list[type[BaseType]] | None,
    *,
    key: object = None,
    subject: Model | None = None,
    actor: Model | None = None,
    tenant: object = None,
    to: list[Recipient] | QuerySet[Any] | None = None,
) -> None:
    """Withdraw what matches all that is given. A key is looked for in the given tenant, else the subject's, or none."""
    key, tenant_id = arguments.label("key", key), None if tenant is None else arguments.id_of_tenant(tenant)
    if not key and subject is None and actor is None and tenant_id is None:
        raise InvalidInput("key", "retract() needs a key or a subject, an actor or a tenant.")
    events, rows = Event.objects.all(), Notification.objects.all()
    if types is not None:
        events = events.filter(type__in=[declared.name for declared in types])
        if key:
            scopes = arguments.key_scopes(tenant_id, subject)
            slots = [ids.slot_for(one.name, one.priority_group, key, at) for one in types for at in scopes]
            events, rows = events.filter(slot__in=slots, key=key), rows.filter(slot__in=slots)
    if tenant_id:
        events, rows = events.filter(tenant_id=tenant_id), rows if key else rows.filter(tenant=tenant_id)
    parties = {role: party for role, party in (("subject", subject), ("actor", actor)) if party is not None}
    events = events.filter(*(host.about(role, party) for role, party in parties.items()))

    def run() -> None:
        if isinstance(to, list) and not host.split(to)[1] and subject is None:
            retract_events(reaching(events, rows, to), to)
        else:
            found = in_effect(events)
            retract_events(found, concerned(to, found) if isinstance(to, QuerySet) else to)

    transactions.with_commit_of(map(ids.database_of, parties.values()), run)


def in_effect(events: QuerySet[Event]) -> list[int]:
    """List those of the events that someone holds or is yet to get.

    One statement, so that an event whose job finishes meanwhile is seen on one side or the other.
    """
    reached = Notification.objects.filter(revocable(), event=OuterRef("pk"))
    carried = Job.objects.filter(event=OuterRef("pk"))
    addressed = Delivery.objects.filter(event=OuterRef("pk"), user__isnull=True, withdrawn_at=None)
    found = events.filter(Exists(reached) | Exists(carried) | Exists(addressed))
    return list(found.values_list("pk", flat=True))


def standing(events: QuerySet[Event]) -> set[int]:
    """Find those of the events that are in effect, and are not being withdrawn from everyone."""
    found = in_effect(events)
    return set(found) - pending(found).everyone


def reaching(events: QuerySet[Event], rows: QuerySet[Notification], keys: list[Key]) -> list[int]:
    """Do as `in_effect` from the inboxes' side, since a key such as "welcome" can have an event for every user."""
    held = events.filter(pk__in=rows.filter(sql.Among("user", keys)).values("event"))
    for_them = Q(recipient=None) | Q(sql.Among("recipient", [str(user) for user in keys]))
    carried = events.filter(for_them, pk__in=Job.objects.values("event"))
    return [id for (id,) in held.values_list("pk").union(carried.values_list("pk"))]


def concerned(to: QuerySet[Any], event_ids: list[int]) -> list[Key]:
    """List the keys of the users in `to`. If no job still carries the events, it may leave out non-holders."""
    of_events = sql.Among("event", event_ids)
    if not Job.objects.filter(of_events).exists():
        holders = Notification.objects.filter(of_events).values("user")
        to = host.refinable(to)
        to = to.filter(pk__in=holders) if to.db == holders.db else to
    return host.keys_of(to)


def retract_events(event_ids: Collection[int], to: list[Recipient] | None = None) -> None:
    """Withdraw these events once the caller commits, from everyone unless `to` is given."""
    if event_ids and (parts := [[]] if to is None else sql.chunked(to)):
        with transactions.atomic():
            queued = [queue_job(event_ids, part) for part in parts]
        jobs.run_after_commit(queued)


def queue_job(event_ids: Iterable[int], recipients: Sequence[Recipient] = ()) -> Job:
    job = jobs.add(Job.Kind.RETRACT, users=recipients)
    sql.insert(Retraction, [{"job_id": job.pk, "event_id": id} for id in event_ids])
    return job


class Pending:
    """The retractions that are committed but not finished."""

    def __init__(self) -> None:
        self.everyone: set[int] = set()
        self.some: dict[int, set[Recipient]] = defaultdict(set)

    def covers(self, event_id: int, recipient: Recipient) -> bool:
        return event_id in self.everyone or recipient in self.some[event_id]

    def without_retracted(self, event_id: int, to: list[Recipient]) -> list[Recipient]:
        return [] if event_id in self.everyone else host.without(to, self.some[event_id])


def pending(event_ids: Collection[int]) -> Pending:
    found = Pending()
    where, packed = sql.among("r.event_id", event_ids, "bigint")
    text = f"SELECT r.event_id, j.users FROM belfry_retraction r JOIN belfry_job j ON j.id = r.job_id WHERE {where}"
    for event_id, stored in sql.run_prepared(text, [packed]):
        if recipients := parse_recipients(stored):
            found.some[event_id].update(recipients)
        else:
            found.everyone.add(event_id)
    return found


def step(job: Job) -> bool:
    """Withdraw a chunk. Says whether there is more to do."""
    (keys, addresses), remaining = host.split(job.users), Retraction.objects.filter(job=job)
    ahead = remaining.filter(event__gt=job.cursor or 0).order_by("event")
    event_ids = list(ahead.values_list("event", flat=True)[: conf.chunk_size()])
    cancel_jobs(event_ids, job.users)
    if addresses or not keys:
        withdrawn.send(None, event_ids=event_ids, addresses=addresses or None)
    rows = rows_of(event_ids, keys) if keys or not addresses else Notification.objects.none()
    taken = withdraw(rows)
    if taken.more:
        return True
    held_up = set(rows.values_list("event", flat=True)) if taken.busy else set()
    remaining.filter(sql.Among("event", set(event_ids) - held_up)).delete()
    if len(event_ids) == conf.chunk_size():
        job.cursor = event_ids[-1]
        return True
    if not (held_up or (job.cursor and remaining.exists())):
        return False
    job.cursor, job.due_at = None, timezone.now() + jobs.BUSY_RETRY  # Again, for the inboxes that were busy.
    return True


def rows_of(event_ids: list[int], only: list[Key]) -> QuerySet[Notification]:
    rows = Notification.objects.all()
    if not only:
        return rows.filter(revocable(), sql.Among("event", event_ids))
    slots = set(Event.objects.filter(sql.Among("id", event_ids)).values_list("slot", flat=True))
    # Find rows by slot and user. "+ 0" keeps the planner off the event and state indexes, which may read far more.
    rows = rows.filter(sql.Among("slot", slots), sql.Among("user", only))
    rows = rows.alias(of_event=F("event") + 0, in_state=F("state") + 0)
    return rows.filter(sql.Among("of_event", event_ids), revocable("in_state"))


def withdraw(rows: QuerySet[Notification]) -> counts.Taken:
    taken = counts.take(rows)
    live = [row for row in taken.rows if row.state in LIVE]
    counts.change(live, state=State.RETRACTED, state_at=timezone.now(), prior_state=None)
    if deleted := [row for row in taken.rows if row.state not in LIVE]:
        counts.write(deleted, {"prior_state": None})
    return taken


def cancel_jobs(event_ids: Collection[int], to: Sequence[Recipient] = ()) -> None:
    """Keep the events from those of their recipients that they have not reached, or from all."""
    carrying = Job.objects.filter(sql.Among("event", event_ids))
    # This waits for a step that is running. Then look again, as that step may have added jobs.
    if not list(carrying.select_for_update().order_by("pk").values_list("pk")) and not carrying.exists():
        return
    if not to:
        carrying.delete()
        return
    named = set(to)
    for job in carrying.select_for_update():
        is_listing, excluded = job.kind == Job.Kind.PUBLISH, [*job.excluded, *to]
        if not is_listing and not host.without(job.users, excluded):
            job.delete()
        elif is_listing or not named.isdisjoint(job.users):
            jobs.rows([job]).update(excluded=excluded)


jobs.register(Job.Kind.RETRACT, jobs.stepwise(step))
