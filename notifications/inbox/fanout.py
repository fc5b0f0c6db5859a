"""The two jobs that carry events to inboxes: one lists an audience, and one notifies a chunk of recipients."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import takewhile
from typing import Any

from django.contrib.auth import get_user_model
from django.db import DEFAULT_DB_ALIAS, OperationalError
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from notifications import conf, tracing
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key, Recipient
from notifications.inbox import counts, retracting, throttles, write
from notifications.models import Event, Job
from notifications.models.events import parse_recipients
from notifications.preferences import watches
from notifications.types import logs, registry, tenants
from notifications.types.base import Actor, Address, BaseType, Published, Result
from notifications.work import jobs, queue

# Sent inside a transaction, with the `notification_type`, an `event` that is due, and its bare `addresses`.
# Its receiver returns a Result.
addressed = Signal()

# How much of an audience one step lists. A join is read from its start each time, so steps should be few.
CHUNKS_A_STEP = 20
LISTING_SECONDS = 0.5  # then the audiences that are listed so far go out
# A first chunk waits for events up to BURST older, to keep their order: MAX_WAITS times, for WAIT_SECONDS each.
BURST, WAIT_SECONDS, MAX_WAITS = timedelta(seconds=2), 0.02, 20


@dataclass(eq=False)
class Chunk:
    """The job that takes an event to some of its recipients."""

    job_id: int
    event: Event
    to: list[Recipient]
    was_busy: bool = False


def type_of(event: Event) -> type[BaseType]:
    try:
        return registry.declared[event.type]
    except KeyError:
        raise LookupError(f"This process declares no type named {event.type!r}.") from None


def queue_chunks(sends: Iterable[tuple[Event, list[Recipient]]], **columns: Any) -> list[Chunk]:
    """Store a job for each chunk of each event's recipients."""
    parts = [(event, part, rank) for event, to in sends for rank, part in enumerate(sql.chunked(to))]
    job_ids = sql.insert(Job, [chunk_job(event, sql.pack(to), rank) | columns for event, to, rank in parts])
    return [Chunk(id, event, list(to)) for id, (event, to, _) in zip(job_ids, parts, strict=True)]


def chunk_job(event: Event, packed: str, rank: int) -> dict[str, Any]:
    job = {"kind": Job.Kind.SEND.value, "rank": rank, "users": packed, "arguments": "{}"}
    return job | jobs.of_event(event) | {"due_at": event.created_at, "ready": not event.scheduled}


def with_events(batch: list[Job]) -> list[tuple[Job, Event]]:
    """Pair jobs with their events. Whoever deletes an event deletes its jobs, so a job with none is gone."""
    return [(job, job.event) for job in batch if job.event]


# Listing audiences


@dataclass
class Listed:
    job: Job
    event: Event
    addresses: list[Address] = field(default_factory=list)
    chunks: list[str] = field(default_factory=list)  # of users' keys, packed as JSON to keep memory flat
    goes_on_after: Key = None  # the last key, if the audience may have more users

    @property
    def is_small(self) -> bool:
        """Whether this is a whole audience of one chunk, which the same job can notify."""
        return self.job.cursor is None and len(self.chunks) == 1 and len(self.addresses) <= conf.chunk_size()

    def recipients(self) -> list[Recipient]:
        return [*self.addresses, *parse_recipients(self.chunks[0])]


def run_publishes(batch: list[Job]) -> None:
    """Ask each type for its audience outside any transaction, as that is the host's code, and notify or queue it."""
    pairs = with_events(batch)
    losers = throttles.drop_losers([event for _, event in pairs])
    pairs = [(job, event) for job, event in pairs if event.pk not in losers]
    published = as_published([event for _, event in pairs])
    listed, errors = list[Listed](), list[Exception]()
    deadline = time.monotonic() + LISTING_SECONDS
    for job, event in pairs:
        try:
            with logs.handling(event.payload), span_of(event):
                listed.append(list_audience(job, event, published.get(event.pk)))
        except Exception as error:  # The others go first, so that they keep their order.
            errors.append(error)
        if time.monotonic() > deadline or (listed and len(listed[-1].chunks) > 1):
            break
    jobs.hand_back([job for job, _ in pairs[len(listed) + len(errors) :]])
    early = would_overtake([(one.job, one.event) for one in listed])
    small = list(takewhile(lambda one: one.is_small and one.job not in early, listed))
    for part in batches([Chunk(one.job.pk, one.event, one.recipients()) for one in small]):
        notify(part)
    if rest := listed[len(small) :]:
        with transactions.with_lock_timeout():
            queue_listed(rest)
    if errors:
        raise errors[0]  # Only the jobs that raised are still held, so only they are retried.


def span_of(event: Event) -> AbstractContextManager[object]:
    if not tracing.is_on():
        return nullcontext()
    return tracing.span("list audience", event.trace, [tracing.current()], {"belfry.types": [event.type]})


def as_published(events: list[Event]) -> dict[int, Published]:
    """Load events as `audience` takes them. One whose actor, subject or tenant has been deleted is left out."""
    actors = host.load_rows((event.actor_model, event.actor_id) for event in events)
    subjects = {
        name: host.load_rows(
            ((event.subject_model, event.subject_id) for event in events if event.type == name),
            registry.declared[name].subject_model,
        )
        for name in {type_of(event).name for event in events}
    }
    by_tenant = {id: id and tenants.load(id) for id in {event.tenant_id for event in events}}
    found = {}
    for event in events:
        actor: Any = actors.get((event.actor_model, event.actor_id))
        subject = subjects[event.type].get((event.subject_model, event.subject_id))
        tenant = by_tenant[event.tenant_id]
        parties = [(event.actor_model, actor), (event.subject_model, subject), (event.tenant_id, tenant)]
        if any(stored and loaded is None for stored, loaded in parties):
            continue
        if actor is None and event.actor_name is not None:
            actor = Actor(event.actor_name, event.actor_url)
        payload = json.loads(event.payload)
        if event.payload_version < type_of(event).payload_version:
            with logs.handling(event.payload):
                payload = type_of(event)().upgrade(payload, event.payload_version)
        found[event.pk] = Published(actor, subject, payload, event.topic or None, tenant)
    return found


def list_audience(job: Job, event: Event, published: Published | None) -> Listed:
    declared, listed = type_of(event), Listed(job, event)
    if published is None:
        return listed
    if job.cursor is None:
        listed.addresses = list(dict.fromkeys(declared().addresses(published)))
        if not all(isinstance(one, Address) for one in listed.addresses):
            raise TypeError(f"{declared.__name__}.addresses() must return a list of Address objects.")
    if declared.audience is not BaseType.audience:
        rows, user = reached_by(declared, published, event.tenant_id, job.cursor)
        last, room = job.cursor, CHUNKS_A_STEP * conf.chunk_size()
        for keys in host.chunks_of(rows.order_by(user)[:room], user):
            # A join can name a user twice, in a row.
            listed.chunks.append(sql.pack(list(dict.fromkeys([last, *keys]))[1:]))
            last, room = keys[-1], room - len(keys)
        listed.goes_on_after = None if room else last
    return listed


def reached_by(
    declared: type[BaseType], event: Published, tenant: str | None, after: Key
) -> tuple[QuerySet[Any], str]:
    """Select rows for the users after a key whom a publish reaches, and name the field that holds the user's key."""
    audience = host.user_queryset(declared().audience(event), f"{declared.__name__}.audience()")
    user = "user_id" if declared.overrides("watched") else "pk"
    wanted = Q() if after is None else Q(**{f"{user}__gt": after})
    if isinstance(event.actor, get_user_model()):
        wanted &= ~Q(**{user: event.actor.pk})
    if not declared.overrides("watched"):
        return host.refinable(audience).filter(wanted), user
    may_see = (
        # From the watches' side, so that a few watchers cost the same in an audience of any size.
        Exists(host.refinable(audience).filter(pk=OuterRef(user)))
        if audience.db == DEFAULT_DB_ALIAS
        else sql.Among("user", host.keys_of(audience))  # A subquery would read the wrong database.
    )
    return watches.watcher_keys(watches.targets_of(declared, event), tenant, wanted, may_see), user


def queue_listed(listed: list[Listed]) -> None:
    """Turn audiences into chunks. A job whose audience may go on keeps the last key as its cursor."""
    locked = jobs.rows([one.job for one in listed]).select_for_update().order_by("pk")
    current = {job.pk: job for job in locked.only("cursor", "excluded")}
    rows, finished, now = [], [], timezone.now()
    for one in listed:
        if (job := current.get(one.job.pk)) is None or job.cursor != one.job.cursor:
            continue  # Another worker has done this step.
        parts = [(one.job.rank, sql.pack(part)) for part in sql.chunked(one.addresses)]
        for rank, to in [*parts, *enumerate(one.chunks, one.job.rank)]:
            to = sql.pack(host.without(parse_recipients(to), job.excluded)) if job.excluded else to
            rows.append(chunk_job(one.event, to, rank) | {"due_at": now, "ready": True})
        if one.goes_on_after is None:
            finished.append(job)
        else:
            rank = one.job.rank + CHUNKS_A_STEP + 1
            jobs.advance(job, cursor=one.goes_on_after, rank=rank, due_at=now)
    sql.insert(Job, rows)
    jobs.rows(finished).delete()
    if len(rows) > len(listed) and sql.is_postgresql():
        queue.wake()  # A second worker can share the chunks. On SQLite it could only wait.


# Notifying chunks


def run_sends(batch: list[Job]) -> None:
    pairs = with_events(batch)
    early = would_overtake(pairs)
    if early and len(early) == len(pairs):
        time.sleep(WAIT_SECONDS)
        jobs.hand_back(early, arguments={"waits": 1 + max(job.arguments.get("waits", 0) for job in early)})
        return
    jobs.hand_back(early)
    chunks = [
        Chunk(job.pk, event, job.users, "was_busy" in job.arguments)
        for job, event in pairs
        if job not in early
    ]
    for part in batches(chunks):
        notify(part)


def would_overtake(pairs: list[tuple[Job, Event]]) -> set[Job]:
    """Find the jobs that are ahead of a slightly older event of their flow, which another job still carries."""
    patient = [
        (job, event)
        for job, event in pairs
        if not (
            job.rank
            or job.urgent
            or "was_busy" in job.arguments
            or job.arguments.get("waits", 0) >= MAX_WAITS
        )
    ]
    if not patient:
        return set()
    times = [event.created_at for _, event in patient]
    older = Job.objects.exclude(sql.Among("event", [event.pk for _, event in pairs])).filter(
        Q(ready=True) | Q(leased_until__isnull=False),
        event__lt=max(event.pk for _, event in patient),
        event__created_at__range=(min(times) - BURST, max(times)),
        flow=patient[0][0].flow,
        rank=0,
        error="",
    )
    first = older.order_by("event").values_list("event", flat=True).first()
    return {job for job, event in patient if first and event.pk > first}


def batches(chunks: list[Chunk]) -> list[list[Chunk]]:
    """Group chunks, oldest first, so that each group is small enough for one transaction."""
    # A scheduled event counts from when it is due, not from when it got its id.
    by_time = any(chunk.event.scheduled for chunk in chunks)
    found: list[list[Chunk]] = []
    room = 0
    for chunk in sorted(chunks, key=lambda one: (by_time and one.event.created_at, one.event.pk, one.job_id)):
        if len(chunk.to) > room or not found:
            found.append([])
            room = conf.chunk_size()
        found[-1].append(chunk)
        room -= len(chunk.to)
    return found


def notify(chunks: list[Chunk]) -> tuple[Result, list[Chunk]]:
    """Apply one batch. Returns the result, and the new chunks of users whose inbox another transaction holds."""
    losers = throttles.drop_losers([chunk.event for chunk in chunks])
    chunks = [chunk for chunk in chunks if chunk.event.pk not in losers]
    barred = barred_recipients(chunks)
    if not any(chunk.was_busy for chunk in chunks):
        try:
            with transactions.with_lock_timeout():
                return apply_chunks(barred, skip_busy=False)
        except OperationalError as error:
            if not transactions.is_lock_timeout(error):
                raise
    # Only now, as looking for busy inboxes takes a pass of its own.
    with transactions.with_lock_timeout():
        return apply_chunks(barred, skip_busy=True)


def barred_recipients(chunks: list[Chunk]) -> dict[Chunk, Iterable[Recipient]]:
    """Find who must not get each chunk: non-members, or all if its actor, subject or tenant has been deleted."""
    in_tenant = {chunk: set(host.split(chunk.to)[0]) for chunk in chunks if chunk.event.tenant_id}
    asked: dict[Any, set[Key]] = defaultdict(set)
    for chunk, keys in in_tenant.items():
        asked[chunk.event.tenant_id] |= keys
    members = {id: host.members(id, keys) for id, keys in asked.items()}
    orphaned = host.orphaned([chunk.event for chunk in chunks])
    barred: dict[Chunk, Iterable[Recipient]] = {}
    for chunk in chunks:
        allowed = members.get(chunk.event.tenant_id, set())
        is_void = allowed is None or chunk.event.pk in orphaned
        barred[chunk] = chunk.to if is_void else in_tenant.get(chunk, set()).difference(allowed or ())
    return barred


def apply_chunks(barred: dict[Chunk, Iterable[Recipient]], *, skip_busy: bool) -> tuple[Result, list[Chunk]]:
    # Deleting a job also locks it. One that is gone has been done by another process, or retracted.
    where, packed = sql.among("id", [chunk.job_id for chunk in barred], "bigint")
    taken = dict(sql.run_prepared(f"DELETE FROM belfry_job WHERE {where} RETURNING id, excluded", [packed]))
    result = Result(queued=sum(len(chunk.to) for chunk in barred if chunk.job_id not in taken))
    chunks = [chunk for chunk in barred if chunk.job_id in taken]
    pending, busy = retracting.pending({chunk.event.pk for chunk in chunks}), set()
    if skip_busy:
        busy = locks.all_but_busy({user for one in chunks for user in host.split(one.to)[0]}, create=True)
    sends, put_off, unreached = [], [], set()
    for chunk in chunks:
        event, excluded = chunk.event, parse_recipients(taken[chunk.job_id])
        to = pending.without_retracted(event.pk, host.without(chunk.to, [*excluded, *barred[chunk]]))
        result.skipped += len(chunk.to) - len(to)
        keys, addresses = host.split(to)
        if addresses:
            told: Any = addressed.send(
                None, notification_type=type_of(event), event=event, addresses=addresses
            )
            result = sum((outcome for _receiver, outcome in told), result)
        if busy:
            put_off.append((event, [user for user in keys if user in busy]))
        if free := host.without(keys, busy):
            sends.append(write.Send(type_of(event), event, free))
        elif write.is_disposable(event):
            unreached.add(event.pk)
    later = []
    if put_off:
        due_at = timezone.now() + jobs.BUSY_RETRY
        later = queue_chunks(put_off, due_at=due_at, ready=False, arguments=json.dumps({"was_busy": True}))
        queue.wake(at=due_at)
    result += write.apply(sends)
    counts.delete_unused_events(unreached)
    return result, later


jobs.register(Job.Kind.PUBLISH, run_publishes, batch=200)
jobs.register(Job.Kind.SEND, run_sends, batch=1_000)
