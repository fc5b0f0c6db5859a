"""Stores and runs jobs. A step of a job is one transaction that records its progress, so it counts once."""

import json
import logging
import traceback
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import F, QuerySet
from django.utils import timezone

from notifications.db import sql, transactions
from notifications.models import Event, Job
from notifications.types import ids, logs, registry
from notifications.types.base import ALWAYS, BaseType
from notifications.types.text import storable
from notifications.work import format2, queue
from notifications.work.backlog import Flow, Turns
from notifications.work.leases import QUARANTINE, UNCLAIMED, Leases, Pick, select
from notifications.work.permits import Permits
from notifications.work.timings import backoff

logger = logging.getLogger("notifications")

MAX_ATTEMPTS = 6  # crashes included. They take about 20 minutes.
BUSY_RETRY = timedelta(seconds=1)

Run = Callable[[list[Job]], object]


class Handler(NamedTuple):
    run: Run
    batch: int


handlers: dict[str, Handler] = {}


def register(kind: str, run: Run, batch: int = 1) -> None:
    """Name the function that does a kind of job.

    It gets up to `batch` jobs, oldest first, and deletes or advances each in a transaction of its own. It may be
    given a job that another process has done meanwhile.
    """
    handlers[kind] = Handler(run, batch)


def add(kind: str, **fields: Any) -> Job:
    """Store a job in the caller's transaction. One that runs the host's code needs a `lane` that names that code."""
    job = Job(kind=kind, **{"arguments": {}} | fields)
    assert job.due_at
    row: dict[str, Any] = {
        "kind": kind,
        "lane": job.lane,
        "due_at": job.due_at,
        "ready": job.due_at <= timezone.now(),
    }
    row |= of_event(job.event) if job.event else {"flow": ids.fingerprint(kind)}
    row |= {name: json.dumps(getattr(job, name)) for name in ("users", "excluded", "arguments")}
    if job.cursor is not None:
        row["cursor"] = json.dumps(job.cursor)
    [job.pk] = sql.insert(Job, [row])
    return job


def of_event(event: Event) -> dict[str, Any]:
    """Give the columns of a job that carries an event. Types share a flow, so that inboxes keep their order."""
    declared = registry.declared.get(event.type, BaseType)
    urgent = declared.urgent or any(
        one is ALWAYS for name, one in declared.channels.items() if name != "inbox"
    )
    flow = ids.fingerprint(event.tenant_id, urgent, event.scheduled)
    return {"event_id": event.pk, "tenant": event.tenant_id, "urgent": urgent, "flow": flow}


def rows(batch: Collection[Job]) -> QuerySet[Job]:
    return Job.objects.filter(sql.Among("id", [job.pk for job in batch]))


def hand_back(batch: Collection[Job], **columns: Any) -> None:
    """Leave jobs that a handler was given for a later batch."""
    if batch:
        rows(batch).update(**UNCLAIMED | {"ready": True} | columns)


def stepwise(step: Callable[[Job], bool]) -> Run:
    """Make a handler of a function that does the next step of a locked job, and says whether more remain."""

    def run(batch: list[Job]) -> None:
        [job] = batch
        with transactions.with_lock_timeout():
            locked = rows(batch).select_for_update().first()
            if locked is None or locked.rank != job.rank:
                return  # Another process has done this step.
            locked.due_at = now = timezone.now()
            if step(locked):
                progress = {name: getattr(locked, name) for name in ("arguments", "cursor", "due_at")}
                advance(locked, rank=locked.rank + 1, ready=locked.due_at <= now, **progress)
            else:
                rows(batch).delete()

    return run


def advance(job: Job, **progress: Any) -> None:
    """Record a step that has worked, and queue the job for its next."""
    hand_back([job], attempts=0, crashes=0, error="", **progress)


def step(job: Job) -> None:
    handlers[job.kind].run([job])


def run_after_commit(new: Iterable[Job]) -> None:
    """Run each job's first step here: after the host's commit, or now if none is open. A worker does the rest."""

    def attempt() -> None:
        unfinished = False
        for job in new:
            try:
                step(job)
                unfinished |= rows([job]).exists()
            except Exception as error:
                unfinished = True
                if not transactions.is_lock_timeout(error):
                    logger.exception("%s is left for a worker.", job)
        if unfinished:
            queue.wake()

    if transactions.in_host_transaction():
        transactions.after_commit(attempt)
    else:
        attempt()


def claim_next(flows: list[Flow], turns: Turns, permits: Permits) -> list[Job]:
    """Lease a batch from the flow whose turn it is. The host's code in a lane runs in one worker, with its permit."""
    for flow in turns.in_order(flows):
        if flow.lane and not permits.try_lock(flow.lane):
            continue
        if batch := claim(flow, permits.leases):
            turns.note(flow)
            return batch
        permits.unlock(flow.lane)
    return []


def claim(flow: Flow, leases: Leases) -> list[Job]:
    """Lease the job at the head of a flow, and others like it. A later chunk goes alone, so workers can share them."""
    is_alone = flow.is_quarantine or flow.rank or flow.handler not in handlers
    params = [flow.lane, flow.number, flow.rank, flow.handler]
    count = 1 if is_alone else handlers[flow.handler].batch
    batch = leases.claim(
        Job, *select(Job, [Pick("lane = %s AND flow = %s AND rank = %s AND kind = %s", params, count)])
    )
    events = load_events({job.event_id for job in batch if job.event_id})
    for job in batch:
        job.event = events.get(job.event_id)
    return batch


def load_events(event_ids: Collection[int], columns: str = "*") -> dict[Any, Event]:
    where, packed = sql.among("id", event_ids, "bigint")
    found = (
        Event.objects.raw(f"SELECT {columns} FROM belfry_event WHERE {where}", [packed]) if event_ids else ()
    )
    return {event.pk: event for event in found}


def run(batch: list[Job], leases: Leases) -> Exception | None:
    """Run a claimed batch. Returns the error, if a job has failed."""
    try:
        for job in batch:
            if job.arguments is None:
                format2.convert(job)
        if batch := [job for job in batch if not set_aside(job, leases)]:
            handlers[batch[0].kind].run(batch)
    except Exception as error:
        return retry_later(batch, error, leases)
    return None


def set_aside(job: Job, leases: Leases) -> bool:
    """Give up a job that has crashed too often, or postpone one that this process cannot run. Says whether it did."""
    if job.attempts + job.crashes >= MAX_ATTEMPTS:
        logger.error("%s has failed for good.", job)
        leases.release(
            Job, [job.pk], due_at=None, error=job.error or "Its worker was stopped or timed out, each time."
        )
        return True
    if missing := unknown_part(job):
        now = timezone.now()
        waited = now - max(job.created_at, (job.event or job).created_at)
        is_hopeless = waited.total_seconds() >= leases.timings.patience
        due_at = None if is_hopeless else now + leases.timings.retry_for_unknown_code(waited)
        leases.release(Job, [job.pk], due_at=due_at, error=f"It waits for a worker that knows {missing}.")
    return bool(missing)


def unknown_part(job: Job) -> str | None:
    """Name what a job needs and this process lacks, as an old worker does in a deploy."""
    if job.kind not in handlers:
        return f"jobs of the kind {job.kind!r}"
    name = job.event.type if job.event else job.arguments.get("type")
    return f"the type {name!r}" if name and name not in registry.declared else None


def retry_later(batch: list[Job], error: Exception, leases: Leases) -> Exception | None:
    job_ids, now = [job.pk for job in batch], timezone.now()
    if transactions.is_lock_timeout(error):
        leases.release(Job, job_ids, due_at=now + BUSY_RETRY)
        return None
    if len(batch) > 1:
        # Each now goes alone, so that only the one at fault fails again.
        leases.release(Job, job_ids, flow=QUARANTINE, attempts=F("attempts") + 1)
        return None
    [job] = batch
    attempts, used = job.attempts + 1, job.attempts + 1 + job.crashes
    logger.error("%s failed on attempt %d of %d.", job, used, MAX_ATTEMPTS, exc_info=error)
    due_at = now + backoff(leases.timings.first_job_retry, attempts) if used < MAX_ATTEMPTS else None
    text = storable("".join(traceback.format_exception_only(logs.redacted(error))).strip()[:1000])
    leases.release(Job, job_ids, flow=QUARANTINE, attempts=attempts, due_at=due_at, error=text)
    return error


def retry(failed: QuerySet[Job]) -> int:
    """Give jobs that have failed for good a new set of attempts."""
    with transactions.atomic():
        queue.wake()
        return failed.filter(due_at=None).update(due_at=timezone.now(), attempts=0, crashes=0)
