"""Records events, and has them applied: at once, after the host's commit, or by a worker."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.models import Exists, OuterRef
from django.dispatch import Signal
from django.utils import timezone

from notifications.db import host, sql, transactions
from notifications.db.host import Key, Recipients
from notifications.inbox import applying, erasing, fanout, retracting, throttles
from notifications.inbox.fanout import Chunk
from notifications.models import Event, Job
from notifications.types import ids
from notifications.types.arguments import Draft
from notifications.types.base import Result
from notifications.work import jobs, queue

logger = logging.getLogger("notifications")

# For notifications.testing.capture: sent with the `draft`, and its `users` and `addresses`.
recorded = Signal()

# By connection, the chunks that wait for its commit. Only their commit hooks keep them alive, so a rollback drops them.
uncommitted: WeakKeyDictionary[object, WeakValueDictionary[int, Chunk]] = WeakKeyDictionary()


class Call(NamedTuple):
    draft: Draft
    to: Recipients | None  # None for a publish


def send(draft: Draft, to: object) -> Result:
    return send_many([Call(draft, Recipients(host.keys_of(to)))])


def send_many(calls: Sequence[Call]) -> Result:
    calls = [call for call in calls if call.to and call.to.size]
    if not calls:
        return Result()
    if wait_for_other_databases(calls, partial(send_many, calls)):
        return Result(queued=sum(to.size for _, to in calls if to))
    # In the host's transaction we only add rows of our own, and so never wait for a lock.
    deferred = transactions.in_host_transaction()
    if len(calls) == 1 and not deferred and needs_no_job(calls[0]):
        return send_at_once(calls[0])
    with transactions.atomic(savepoint=not deferred):
        events = record(calls)
        chunks = fanout.queue_chunks([(event, to) for event, (_, to) in events if to])
        replace_scheduled(events)
    result = Result(throttled=len(events) < len(calls))
    if deferred:
        apply_after_commit([chunk for chunk in chunks if not chunk.event.scheduled])
        return result + Result(queued=sum(chunk.to.size for chunk in chunks))
    if losers := throttles.drop_losers([event for event, _ in events]):
        result.throttled, chunks = True, [chunk for chunk in chunks if chunk.event.pk not in losers]
    result.queued = sum(chunk.to.size for chunk in chunks if chunk.event.scheduled)
    return result + apply_now([chunk for chunk in chunks if not chunk.event.scheduled])


def publish(draft: Draft, excluded: Sequence[Key] = ()) -> Result:
    calls = [Call(draft, None)]
    if wait_for_other_databases(calls, partial(publish, draft, excluded)):
        return Result(queued=1)
    deferred = transactions.in_host_transaction()
    with transactions.atomic(savepoint=not deferred):
        events = record(calls)
        for event, _ in events:
            jobs.add(Job.Kind.PUBLISH, event=event, due_at=event.created_at, excluded=excluded)
            if not event.scheduled:
                queue.wake()
        replace_scheduled(events)
    throttled = not events or (not deferred and throttles.drop_losers([events[0][0]]))
    return Result(throttled=True) if throttled else Result(queued=1)


def record(calls: Sequence[Call]) -> list[tuple[Event, Call]]:
    """Store the events, except those whose throttle is running."""
    windows = throttles.running({call.draft.columns["throttle"] for call in calls} - {None})
    admitted = []
    for draft, to in calls:
        if (window := draft.columns["throttle"]) not in windows:
            draft.columns["recipient"] = str(to.users[0]) if to and to.users and to.size == 1 else None
            admitted.append(Call(draft, to))
            recorded.send(None, draft=draft, users=to and to.users, addresses=to.addresses if to else ())
            if window is not None:
                windows.add(window)
    ids = sql.insert(Event, [call.draft.columns for call in admitted])
    return [(Event(id=id, **call.draft.columns), call) for id, call in zip(ids, admitted, strict=True)]


def replace_scheduled(events: list[tuple[Event, Call]]) -> None:
    """An event with a key and a `send_at` takes the place of those with that key that still wait for their time."""
    newer = [(event, to) for event, (draft, to) in events if event.key and draft.options.get("send_at")]
    if not newer:
        return
    waiting = Event.objects.filter(
        sql.Among("slot", {event.slot for event, _ in newer}),
        Exists(Job.objects.filter(event=OuterRef("pk"))),
        scheduled=True,
        created_at__gt=timezone.now(),
    ).values_list("slot", "type", "recipient", "pk")
    if all(to for _, to in newer):
        # By recipient too: a key such as "welcome" can have an event waiting for every user.
        keys = {str(user) for _, to in newer if to for user in to.users}
        waiting = waiting.filter(recipient=None).union(waiting.filter(sql.Among("recipient", keys)))
    by_key: dict[tuple[int, str], dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for slot, name, recipient, id in waiting:
        by_key[slot, name][recipient].append(id)
    whole: set[int] = set()
    for event, to in newer:
        older = by_key[event.slot, event.type]
        for recipient in map(str, to.users) if to else list(older):
            whole.update(id for id in older.get(recipient, ()) if id < event.pk)
        if to and (shared := [id for id in older.get(None, ()) if id < event.pk]):
            retracting.retract_events(shared, to)
    retracting.retract_events(whole)


def needs_no_job(call: Call) -> bool:
    """One lock cannot be part of a deadlock, and one transaction needs no job to survive a crash."""
    columns = call.draft.columns
    is_plain = not (call.draft.options.get("send_at") or columns["throttle"] or columns["tenant_id"])
    return is_plain and call.to is not None and len(call.to.users) == call.to.size == 1


def send_at_once(call: Call) -> Result:
    notification_type, results = call.draft.notification_type, []

    def check_parties() -> None:
        # After the commit, as a deletion that ran until then could not see the event.
        if host.orphaned([event]):
            with transactions.atomic():
                erasing.erase_events([event.pk])
            results.append(Result(skipped=1))

    with transactions.atomic():
        [(event, _)] = record([call])
        transactions.after_commit(check_parties)
        results.append(
            applying.apply([applying.Send(notification_type, event, call.to.users if call.to else [])])
        )
    return results[-1]


def apply_now(chunks: list[Chunk]) -> Result:
    """For a caller that has no transaction open, and can wait for busy inboxes."""
    total, batches = Result(), fanout.batches(chunks)
    while batches:
        try:
            result, put_off = fanout.notify(batches[0])
        except OperationalError as error:
            if not transactions.is_lock_timeout(error):
                raise
        else:
            total, batches = total + result, batches[1:] + fanout.batches(put_off)
    return total


def apply_after_commit(chunks: list[Chunk]) -> None:
    """The first hook to run applies all of a transaction's chunks, so that they share their statements."""
    waiting = uncommitted.setdefault(connections[DEFAULT_DB_ALIAS], WeakValueDictionary())
    waiting.update({chunk.job_id: chunk for chunk in chunks})

    def apply_all(kept_alive: list[Chunk]) -> None:
        committed = list(waiting.values())
        waiting.clear()
        for batch in fanout.batches(committed):
            try:
                fanout.notify(batch)
            except Exception as error:
                if not transactions.is_lock_timeout(error):
                    logger.exception("A send is left for a worker.")
                queue.wake()

    transactions.after_commit(partial(apply_all, chunks))


def wait_for_other_databases(calls: Sequence[Call], call_again: Callable[[], object]) -> bool:
    """If an actor or a subject is in another database's open transaction, repeat the call once all have committed."""
    labels = {draft.columns[field] for draft, _ in calls for field in ("actor_model", "subject_model")} - {
        None
    }
    if awaited := transactions.other_open_databases(ids.model_of(label)[1] for label in labels):
        transactions.with_commit_of(awaited, call_again)
    return bool(awaited)
