"""Records an event, and has it applied: at once, after the host's commit, or by a worker."""

from typing import Any

from django.dispatch import Signal

from notifications.drafts import Draft
from notifications.models import Event, Job
from notifications.store import sql, timers, transactions, users
from notifications.store.applying import Chunk
from notifications.store.background import fanout, jobs, queue
from notifications.store.users import Key
from notifications.types import Result

# For notifications.testing.capture: sent with the `draft` and its `users`.
recorded = Signal()


def send(draft: Draft, to: Any) -> Result:
    keys = users.keys_of(to)
    if not keys:
        return Result()
    # In the host's transaction we only add rows of our own, and so never wait for a lock.
    deferred = transactions.in_host_transaction()
    with transactions.atomic():
        event = record(draft, keys)
        if event is None:
            return Result(throttled=True)
        if len(keys) == 1 and not deferred and not event.scheduled:
            # One lock cannot be part of a deadlock, and one transaction needs no job to survive a crash.
            return Chunk(draft.kind, event, keys).apply()
        chunks = [sql.save(job) for job in fanout.chunks(event, keys)]
        if event.scheduled:
            return Result(queued=len(keys))
        if deferred:
            jobs.run_after_commit(chunks)
            return Result(queued=len(keys))
    return sum((jobs.run_now(job) or Result(queued=len(job.users)) for job in chunks), Result())


def publish(draft: Draft) -> Result:
    with transactions.atomic():
        event = record(draft, None)
        if event is None:
            return Result(throttled=True)
        sql.save(Job(kind=Job.Kind.PUBLISH, event=event, due_at=event.created_at))
        if not event.scheduled:
            queue.nudge("work")
    return Result(queued=1)


def record(draft: Draft, keys: list[Key] | None) -> Event | None:
    """Store the event, unless its throttle is running."""
    window = draft.kind.throttle
    if window and draft.throttle is not None and not timers.start(draft.throttle, window):
        return None
    id = sql.insert("belfry_event", draft.columns)
    recorded.send(None, draft=draft, users=keys)
    return Event(id=id, **draft.columns)
