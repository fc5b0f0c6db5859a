"""The two jobs that carry events to inboxes: one lists an audience, and one notifies a chunk of recipients."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.db import OperationalError
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key, Recipients
from notifications.inbox import applying, ledger, retracting, throttles
from notifications.models import Event, Job
from notifications.types import registry, tenants
from notifications.types.base import Actor, Address, BaseType, Published, Result
from notifications.work import jobs, queue

# Sent inside a transaction, with the `notification_type`, an `event` that is due, and its bare `addresses`.
# Its receiver returns a Result.
addressed = Signal()

# How much of an audience one step lists. A join is read from its start each time, so steps should be few.
CHUNKS_A_STEP = 20
LISTING_SECONDS = 0.5  # then the audiences that are listed so far go out
BUSY, BUSY_RETRY = "busy", timedelta(seconds=1)
# Events this close together keep their order, by waiting for the older ones this often and for this long.
BURST, MAX_WAITS, WAIT_SECONDS = timedelta(seconds=2), 20, 0.02


@dataclass(eq=False)
class Chunk:
    """The job that takes an event to some of its recipients."""

    job_id: int
    event: Event
    to: Recipients
    was_busy: bool = False  # its inboxes were locked when it was last tried


def type_of(event: Event) -> type[BaseType]:
    try:
        return registry.declared[event.type]
    except KeyError:
        raise LookupError(f"This process declares no type named {event.type!r}.") from None


def queue_chunks(sends: Iterable[tuple[Event, Recipients]]) -> list[Chunk]:
    parts = [(event, rank, part) for event, to in sends for rank, part in enumerate(to.chunks())]
    rows = [chunk_job(event, part, rank=rank, due_at=event.created_at) for event, rank, part in parts]
    return [Chunk(id, event, part) for id, (event, _, part) in zip(sql.insert(Job, rows), parts, strict=True)]


def chunk_job(event: Event, to: Recipients, **columns: Any) -> dict[str, Any]:
    return {"kind": Job.Kind.SEND.value, "event_id": event.pk, "users": sql.pack(to.stored()), **columns}


def with_events(batch: list[Job]) -> list[tuple[Job, Event]]:
    """Whoever deletes an event deletes its jobs, so a job that has none is already gone."""
    return [(job, job.event) for job in batch if job.event]


# Listing audiences


@dataclass
class Listed:
    job: Job
    event: Event
    chunks: list[str]  # of users' keys, packed as JSON to keep memory flat
    addresses: Sequence[Address] = ()


def run_publishes(batch: list[Job]) -> None:
    """Ask each type for its audience outside any transaction, as that is the host's code, and queue the chunks."""
    pairs = with_events(batch)
    losers = throttles.drop_losers([event for _, event in pairs])
    pairs = [(job, event) for job, event in pairs if event.pk not in losers]
    published = as_published([event for _, event in pairs])
    listed: list[Listed] = []
    deadline = time.monotonic() + LISTING_SECONDS
    for job, event in pairs:
        listed.append(list_audience(job, event, published.get(event.pk)))
        if time.monotonic() > deadline or len(listed[-1].chunks) > 1:
            break
    with transactions.with_lock_timeout():
        queue_listed(listed)
    jobs.hand_back([job for job, _ in pairs[len(listed) :]])


def as_published(events: list[Event]) -> dict[int, Published]:
    """The events as `audience` takes them. One whose actor, subject or tenant has been deleted is left out."""
    actors = host.load_rows(
        (event.actor_model, event.actor_id) for event in events if event.actor_model and event.actor_id
    )
    subjects = {}
    for declared in {type_of(event) for event in events}:
        about = [
            (e.subject_model, e.subject_id)
            for e in events
            if e.type == declared.name and e.subject_model and e.subject_id
        ]
        subjects[declared.name] = host.load_rows(about, declared.subject_model)
    by_tenant = {id: tenants.load(id) for id in {event.tenant_id for event in events} if id}
    found = {}
    for event in events:
        actor: Any = actors.get((event.actor_model or "", event.actor_id or ""))
        subject = subjects[event.type].get((event.subject_model or "", event.subject_id or ""))
        tenant = by_tenant.get(event.tenant_id or "")
        parties = [(event.actor_model, actor), (event.subject_model, subject), (event.tenant_id, tenant)]
        if any(stored and loaded is None for stored, loaded in parties):
            continue
        if actor is None and event.actor_name is not None:
            actor = Actor(event.actor_name, event.actor_url)
        payload = json.loads(event.payload)
        if event.payload_version < type_of(event).payload_version:
            payload = type_of(event)().upgrade(payload, event.payload_version)
        found[event.pk] = Published(actor, subject, payload, event.topic or None, tenant)
    return found


def list_audience(job: Job, event: Event, published: Published | None) -> Listed:
    declared, listed = type_of(event), Listed(job, event, [])
    if published is None:
        return listed
    if job.cursor is None:
        listed.addresses = list(dict.fromkeys(declared().addresses(published)))
    if declared.audience is not BaseType.audience:
        audience = host.refinable(
            host.user_queryset(declared().audience(published), f"{declared.__name__}.audience()")
        )
        if isinstance(published.actor, get_user_model()):
            audience = audience.exclude(pk=published.actor.pk)
        if job.cursor is not None:
            audience = audience.filter(pk__gt=job.cursor)
        listed.chunks = list(
            map(json.dumps, host.chunks_of(audience.order_by("pk")[: CHUNKS_A_STEP * conf.chunk_size()]))
        )
    return listed


def queue_listed(listed: list[Listed]) -> None:
    """Turn audiences into chunks. A job whose audience may go on keeps the last key as its cursor."""
    locked = (
        Job.objects.filter(sql.Among("id", [one.job.pk for one in listed])).select_for_update().order_by("pk")
    )
    current = {
        id: (cursor, excluded) for id, cursor, excluded in locked.values_list("pk", "cursor", "excluded")
    }
    rows, finished, now = [], [], timezone.now()
    for one in listed:
        if one.job.pk not in current or current[one.job.pk][0] != one.job.cursor:
            continue  # Another worker has done this step.
        cursor, rank, count = one.job.cursor, one.job.rank, 0
        excluded = Recipients.load(current[one.job.pk][1]).everyone()
        for part in Recipients([], one.addresses).without(excluded).chunks():
            rows.append(chunk_job(one.event, part, rank=rank, due_at=now))
        for packed in one.chunks:
            keys = json.loads(packed)
            fresh = list(dict.fromkeys([cursor, *keys]))[1:]  # A join can name a user twice, in a row.
            rows.append(chunk_job(one.event, Recipients(fresh).without(excluded), rank=rank, due_at=now))
            cursor, rank, count = keys[-1], rank + 1, count + len(keys)
        if count == CHUNKS_A_STEP * conf.chunk_size():
            Job.objects.filter(pk=one.job.pk).update(
                cursor=cursor, rank=rank + 1, due_at=now, attempts=0, error=""
            )
        else:
            finished.append(one.job.pk)
    sql.insert(Job, rows)
    Job.objects.filter(sql.Among("id", finished)).delete()
    if len(rows) > len(listed) and sql.is_postgresql():
        queue.wake()  # A second worker can share the chunks. On SQLite it could only wait.


# Notifying chunks


def run_sends(batch: list[Job]) -> None:
    pairs = in_turn(with_events(batch))
    chunks = [Chunk(job.pk, event, Recipients.load(job.users), job.cursor == BUSY) for job, event in pairs]
    for part in batches(chunks):
        notify(part)


def in_turn(pairs: list[tuple[Job, Event]]) -> list[tuple[Job, Event]]:
    """Hand back the jobs that would overtake a slightly older event, which is on its way through another job."""
    patient = [
        (job, event) for job, event in pairs if not job.rank and job.cursor in (None, *range(MAX_WAITS))
    ]
    if not patient:
        return pairs
    times = [event.created_at for _, event in patient]
    older = Job.objects.exclude(sql.Among("event", [event.pk for _, event in pairs])).exclude(cursor=BUSY)
    older = older.alias(chunk=F("rank") + 0).filter(  # As a sum, so that the search goes by event.
        event__lt=max(event.pk for _, event in patient),
        event__created_at__range=(min(times) - BURST, max(times)),
        chunk=0,
        error="",
    )
    first = older.order_by("event").values_list("event", flat=True).first()
    early = {job for job, event in patient if first and event.pk > first}
    if len(early) == len(pairs):
        time.sleep(WAIT_SECONDS)
        waits = max(job.cursor or 0 for job in early) + 1
        Job.objects.filter(sql.Among("id", [job.pk for job in early])).update(cursor=waits)
    jobs.hand_back(list(early))
    return [(job, event) for job, event in pairs if job not in early]


def batches(chunks: list[Chunk]) -> list[list[Chunk]]:
    """Oldest first, in groups that are small enough for one transaction."""
    # A scheduled event counts from when it is due, not from when it got its id.
    by_time = any(chunk.event.scheduled for chunk in chunks)
    found: list[list[Chunk]] = []
    room = 0
    for chunk in sorted(chunks, key=lambda one: (by_time and one.event.created_at, one.event.pk, one.job_id)):
        if chunk.to.size > room or not found:
            found.append([])
            room = conf.chunk_size()
        found[-1].append(chunk)
        room -= chunk.to.size
    return found


def notify(chunks: list[Chunk]) -> tuple[Result, list[Chunk]]:
    """Apply one batch. Returns the result, and the new chunks of users whose inbox another transaction holds."""
    losers = throttles.drop_losers([chunk.event for chunk in chunks])
    chunks = [chunk for chunk in chunks if chunk.event.pk not in losers]
    barred = barred_recipients(chunks)
    if not any(chunk.was_busy for chunk in chunks):
        try:
            with transactions.with_lock_timeout():
                return apply_chunks(chunks, barred, skip_busy=False)
        except OperationalError as error:
            if not transactions.is_lock_timeout(error):
                raise
    # Only now, as looking for busy inboxes takes a pass of its own.
    with transactions.with_lock_timeout():
        return apply_chunks(chunks, barred, skip_busy=True)


def barred_recipients(chunks: list[Chunk]) -> dict[int, Iterable[Key | Address]]:
    """By job: all, if the event's actor, subject or tenant has been deleted, or else those who are not members."""
    asked: dict[str, set[Key]] = defaultdict(set)
    for chunk in chunks:
        if chunk.event.tenant_id:
            asked[chunk.event.tenant_id].update(chunk.to.users)
    members = {id: host.members(id, keys) for id, keys in asked.items()}
    orphaned = host.orphaned([chunk.event for chunk in chunks])
    barred: dict[int, Iterable[Key | Address]] = {}
    for chunk in chunks:
        allowed = members[chunk.event.tenant_id] if chunk.event.tenant_id else ()
        if allowed is None or chunk.event.pk in orphaned:
            barred[chunk.job_id] = chunk.to.everyone()
        elif chunk.event.tenant_id:
            barred[chunk.job_id] = set(chunk.to.users).difference(allowed)
    return barred


def apply_chunks(
    chunks: list[Chunk], barred: dict[int, Iterable[Key | Address]], *, skip_busy: bool
) -> tuple[Result, list[Chunk]]:
    # Deleting a job also locks it. One that is gone has been done by another process, or retracted.
    where, packed = sql.among("id", [chunk.job_id for chunk in chunks], "bigint")
    taken = dict(sql.run_prepared(f"DELETE FROM belfry_job WHERE {where} RETURNING id, excluded", [packed]))
    result = Result(queued=sum(chunk.to.size for chunk in chunks if chunk.job_id not in taken))
    chunks = [chunk for chunk in chunks if chunk.job_id in taken]
    pending = retracting.pending({chunk.event.pk for chunk in chunks})
    busy = (
        locks.free_inboxes({user for chunk in chunks for user in chunk.to.users}, create=True)
        if skip_busy
        else ()
    )

    sends, put_off, unreached = [], [], set()
    for chunk in chunks:
        event = chunk.event
        excluded = Recipients.load(json.loads(taken[chunk.job_id])).everyone()
        to = pending.spare(event.pk, chunk.to.without(excluded).without(barred.get(chunk.job_id, ())))
        result.skipped += chunk.to.size - to.size
        if to.addresses:
            told: Any = addressed.send(
                None, notification_type=type_of(event), event=event, addresses=to.addresses
            )
            result = sum((outcome for _receiver, outcome in told), result)
        if busy and (waiting := [user for user in to.users if user in busy]):
            put_off.append((event, Recipients(waiting)))
        if free := to.without(busy).users:
            sends.append(applying.Send(type_of(event), event, free))
        else:
            unreached.add(event.pk)
    later = queue_for_busy(put_off)
    result += applying.apply(sends)
    ledger.release(unreached)
    return result, later


def queue_for_busy(put_off: list[tuple[Event, Recipients]]) -> list[Chunk]:
    if not put_off:
        return []
    due_at = timezone.now() + BUSY_RETRY
    rows = [chunk_job(event, to, due_at=due_at, cursor=json.dumps(BUSY)) for event, to in put_off]
    queue.wake(at=due_at)
    return [Chunk(id, event, to) for id, (event, to) in zip(sql.insert(Job, rows), put_off, strict=True)]


jobs.register(Job.Kind.PUBLISH, run_publishes, batch=200)
jobs.register(Job.Kind.SEND, run_sends, batch=1_000)
