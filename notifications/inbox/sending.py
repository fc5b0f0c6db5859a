"""Records events, and has them applied: at once, after the host's commit, or by a worker."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from weakref import WeakKeyDictionary, WeakValueDictionary

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.models import Exists, OuterRef
from django.dispatch import Signal
from django.utils import timezone

from notifications.db import host, sql, transactions
from notifications.db.host import Recipient
from notifications.inbox import erasing, fanout, retracting, throttles, write
from notifications.inbox.fanout import Chunk
from notifications.models import Event, Job
from notifications.types import ids
from notifications.types.arguments import Draft
from notifications.types.base import Address, Result
from notifications.work import jobs, queue

logger = logging.getLogger("notifications")

NEXT_SWEEP_WITHIN = timedelta(minutes=1)  # A sweep has a worker woken for what is scheduled later than this.

# For notifications.testing.capture: sent with the `draft`, and whom it is sent `to`.
recorded = Signal()

# By connection, the chunks that wait for its commit. Only their commit hooks keep them alive, so a rollback drops them.
uncommitted: WeakKeyDictionary[object, WeakValueDictionary[int, Chunk]] = WeakKeyDictionary()

Call = tuple[Draft, list[Recipient]]  # A publish has no recipients yet.


def send(calls: Sequence[Call]) -> Result:
    """Store these sends and apply them in order: now, after the host's commit, or in a worker if scheduled."""
    calls = [(draft, to) for draft, to in calls if to]
    if not calls or waits_for_other_databases(calls, partial(send, calls)):
        return Result(queued=sum(len(to) for _, to in calls))
    # In the host's transaction we only add rows of our own, and so never wait for a lock.
    deferred = transactions.in_host_transaction()
    if len(calls) == 1 and not deferred and needs_no_job(*calls[0]):
        return send_at_once(*calls[0])
    with transactions.atomic(savepoint=not deferred):
        events = record(calls)
        chunks = fanout.queue_chunks([(event, to) for event, (_, to) in events])
        replace_scheduled(events)
    losers = () if deferred else throttles.drop_losers([event for event, _ in events])
    chunks = [chunk for chunk in chunks if chunk.event.pk not in losers]
    due = [chunk for chunk in chunks if not chunk.event.scheduled]
    queued = sum(len(chunk.to) for chunk in chunks if deferred or chunk.event.scheduled)
    result = Result(queued=queued, throttled=len(events) < len(calls) or bool(losers))
    if not deferred:
        return result + apply_now(due)
    apply_after_commit(due)
    return result


def publish(draft: Draft, excluded: Sequence[Recipient] = ()) -> Result:
    """Store an event, and the job in which a worker finds its audience."""
    calls: list[Call] = [(draft, [])]
    if waits_for_other_databases(calls, partial(publish, draft, excluded)):
        return Result(queued=1)
    deferred = transactions.in_host_transaction()
    with transactions.atomic(savepoint=not deferred):
        events = record(calls)
        for event, _ in events:
            lane = f"audience:{event.type}"
            jobs.add(Job.Kind.PUBLISH, lane=lane, event=event, due_at=event.created_at, excluded=excluded)
            if not event.scheduled:
                queue.wake()
        replace_scheduled(events)
    throttled = not events or (not deferred and throttles.drop_losers([events[0][0]]))
    return Result(throttled=True) if throttled else Result(queued=1)


def record(calls: Sequence[Call]) -> list[tuple[Event, Call]]:
    """Store the events, except those whose throttle is running."""
    asked = {draft.columns["throttle"] for draft, _ in calls} - {None}
    windows, admitted = throttles.running(asked) if asked else set(), []
    for draft, to in calls:
        if (window := draft.columns["throttle"]) not in windows:
            draft.columns["recipient"] = str(to[0]) if is_one_user(to) else None
            admitted.append((draft, to))
            recorded.send(None, draft=draft, to=to)
            if window is not None:
                windows.add(window)
    event_ids = sql.insert(Event, [draft.columns for draft, _ in admitted])
    events = [(as_event(id, call[0]), call) for id, call in zip(event_ids, admitted, strict=True)]
    first_due = min((event.created_at for event, _ in events if event.scheduled), default=None)
    if first_due and first_due < timezone.now() + NEXT_SWEEP_WITHIN:
        queue.wake(at=first_due)
    return events


def as_event(id: int, draft: Draft) -> Event:
    """Make the instance of a row that was just stored. `Event(**columns)` takes twice as long."""
    row, names = draft.columns | {"id": id, "expiry_queued": False, "aged": False}, sql.db_types_of(Event)
    return Event.from_db(DEFAULT_DB_ALIAS, names, [row[name] for name in names])


def is_one_user(to: list[Recipient]) -> bool:
    return len(to) == 1 and not isinstance(to[0], Address)


def replace_scheduled(events: list[tuple[Event, Call]]) -> None:
    """Retract the events that still wait for their time, where a new one has their key and a `send_at`."""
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
        keys = {str(user) for _, to in newer for user in host.split(to)[0]}
        waiting = waiting.filter(recipient=None).union(waiting.filter(sql.Among("recipient", keys)))
    by_key: dict[tuple[int, str], dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for slot, name, recipient, id in waiting:
        by_key[slot, name][recipient].append(id)
    whole: set[int] = set()
    for event, to in newer:
        older = by_key[event.slot, event.type]
        for recipient in map(str, host.split(to)[0]) if to else list(older):
            whole.update(id for id in older.get(recipient, ()) if id < event.pk)
        if to and (shared := [id for id in older.get(None, ()) if id < event.pk]):
            retracting.retract_events(shared, to)
    retracting.retract_events(whole)


def needs_no_job(draft: Draft, to: list[Recipient]) -> bool:
    """Say whether a send can skip its job: it is to one user, with no `send_at`, throttle or tenant."""
    is_plain = not (draft.options.get("send_at") or draft.columns["throttle"] or draft.columns["tenant_id"])
    return is_plain and is_one_user(to)


def send_at_once(draft: Draft, to: list[Recipient]) -> Result:
    result: Result

    def check_parties() -> None:
        # After the commit, as a deletion that ran until then could not see the event.
        nonlocal result
        if host.orphaned([event]):
            with transactions.atomic():
                erasing.erase_events([event.pk])
            result = Result(skipped=1)

    with transactions.atomic():
        [(event, _)] = record([(draft, to)])
        transactions.after_commit(check_parties)
        result = write.apply([write.Send(draft.notification_type, event, to)])
    return result


def apply_now(chunks: list[Chunk]) -> Result:
    """Apply chunks for a caller that has no transaction open, and so can wait for busy inboxes."""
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
    """Apply chunks once the host commits. The first hook applies them all, so that they share their statements."""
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


def waits_for_other_databases(calls: Sequence[Call], call_again: Callable[[], object]) -> bool:
    """Defer the call if its actor's or subject's database is another one, in a transaction. Says whether it did."""
    labels = {draft.columns[role] for draft, _ in calls for role in ("actor_model", "subject_model")} - {None}
    if awaited := transactions.other_open_databases(ids.model_of(label)[1] for label in labels):
        transactions.with_commit_of(awaited, call_again)
    return bool(awaited)
