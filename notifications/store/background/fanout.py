"""The jobs that carry an event to many inboxes: one lists the audience, and one for each chunk notifies it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.db import connection, router
from django.db.models import QuerySet

from notifications import types
from notifications.drafts import Actor
from notifications.models import Event, Job
from notifications.store import retracting, sql, users
from notifications.store.applying import Chunk
from notifications.store.background import queue
from notifications.store.users import Key
from notifications.types import Result

# How much of an audience one step lists. A join is read from its start each time, so steps should be few.
CHUNKS_A_STEP = 20


def chunks(event: Event, keys: Sequence[Key]) -> Iterator[Job]:
    for rank, part in enumerate(sql.chunked(keys)):
        yield Job(kind=Job.Kind.SEND, event=event, users=part, rank=rank, due_at=event.created_at)


def type_of(event: Event) -> type[types.NotificationType]:
    try:
        return types.declared()[event.type]
    except KeyError:
        raise LookupError(f"This process declares no type named {event.type!r}.") from None


def list_audience(job: Job) -> list[str]:
    """The next chunks of the audience, packed as JSON to keep memory flat.

    This is the host's code, so it runs outside any transaction.
    """
    audience = audience_of(job.event) if job.event else None
    if audience is None:
        return []
    if job.cursor is not None:
        audience = audience.filter(pk__gt=job.cursor)
    return list(map(json.dumps, users.chunks_of(audience.order_by("pk")[: CHUNKS_A_STEP * sql.CHUNK])))


def audience_of(event: Event) -> QuerySet[Any] | None:
    """None if the actor or the subject has been deleted since."""
    actor, subject = load(event.actor_model, event.actor_id), load(event.subject_model, event.subject_id)
    if (event.actor_model and actor is None) or (event.subject_model and subject is None):
        return None
    if actor is None and event.actor_name is not None:
        actor = Actor(event.actor_name, event.actor_url)
    kind = type_of(event)()
    payload = json.loads(event.payload)
    if event.payload_version < kind.payload_version:
        payload = kind.upgrade(payload, event.payload_version)
    audience = kind.audience(types.Published(actor, subject, payload, event.topic or None))
    audience = users.checked(audience, f"{type(kind).__name__}.audience()")
    query = audience.query
    if query.is_sliced or query.combinator or query.distinct_fields:
        # These cannot be filtered or ordered again.
        audience = get_user_model()._base_manager.filter(pk__in=audience.values("pk"))
    return audience.exclude(pk=actor.pk) if isinstance(actor, get_user_model()) else audience


def load(label: str | None, key: str | None) -> Any:
    if label is None:
        return None
    model = apps.get_model(label)
    # From where it was written: a replica may not have the row yet.
    rows = model._base_manager.db_manager(router.db_for_write(model))
    return rows.filter(pk=model._meta.pk.to_python(key)).first()


def queue_chunks(job: Job, listed: list[str]) -> bool:
    """Turn what `list_audience` found into jobs. Says whether there may be more."""
    count = 0
    for packed in listed:
        keys = json.loads(packed)
        count += len(keys)
        # A join can name a user twice, in a row.
        fresh = list(dict.fromkeys([job.cursor, *keys]))[1:]
        sql.save(
            Job(kind=Job.Kind.SEND, event_id=job.event_id, users=fresh, excluded=job.excluded, rank=job.rank)
        )
        job.cursor, job.rank = keys[-1], job.rank + 1
    if len(listed) > 1 and connection.vendor == "postgresql":
        queue.nudge("work")  # A second worker can share the chunks. On SQLite it could only wait.
    return count == CHUNKS_A_STEP * sql.CHUNK


def take_chunk(job: Job) -> bool:
    """Delete the job, which also locks it, and read its users afresh. Says whether it was still there."""
    found = sql.often("DELETE FROM belfry_job WHERE id = %s RETURNING users, excluded", [job.pk])
    if found:
        job.users, job.excluded = map(json.loads, found[0])
    return bool(found)


def notify_chunk(job: Job) -> Result:
    event = job.event
    assert event, "Whoever deletes an event deletes its jobs."
    keys = retracting.pending([event.pk]).spare(event.pk, users.without(job.users, job.excluded))
    result = Chunk(type_of(event), event, keys).apply()
    result.skipped += len(job.users) - len(keys)
    return result
