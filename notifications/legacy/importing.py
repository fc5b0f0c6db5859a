"""Copies the table of django-notifications into inboxes. It queues no delivery and sends no signal.

Rows go oldest first, a batch and its progress in one transaction, so no row is ever copied twice. They get negative
positions, below all that an inbox holds or will hold, so nothing there has to move.
"""

import json
import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.contrib.auth import get_user_model
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import OperationalError, connection, reset_queries, router
from django.utils import timezone

from notifications import conf
from notifications.db import host, sql, transactions
from notifications.inbox import counts
from notifications.legacy.signal import Message, payload_of
from notifications.models import Event, Import, Notification, State
from notifications.types import ids
from notifications.types.arguments import snapshot
from notifications.types.errors import InvalidInput
from notifications.types.text import storable

logger = logging.getLogger("notifications")

TABLE = "notifications_notification"
FIRST_POSITION = 1 - conf.MAX_VERSION
# Consecutive slots keep index writes together, and let one statement find a batch again.
FIRST_SLOT = ids.fingerprint("import") // 2
THINGS_REMEMBERED = 50_000

Reference = tuple[Any, Any]  # a content type's id and an object's id


class Content(NamedTuple):
    """What the rows of one `notify.send` have in common."""

    timestamp: str  # as the database spells it, so that it compares equal as a cursor
    data: str | None
    verb: str
    description: str | None
    level: str
    public: bool
    actor_content_type_id: int
    actor_object_id: str
    action_object_content_type_id: int | None
    action_object_object_id: str | None
    target_content_type_id: int | None
    target_object_id: str | None

    def references(self) -> tuple[Reference, Reference, Reference]:
        return (
            (self.actor_content_type_id, self.actor_object_id),
            (self.action_object_content_type_id, self.action_object_object_id),
            (self.target_content_type_id, self.target_object_id),
        )


class OldRow(NamedTuple):
    id: int
    recipient_id: Any
    unread: bool
    deleted: bool
    has_recipient: bool
    past_retention: bool
    content: Content


class Thing(NamedTuple):
    """An actor, an action object or a target."""

    model: str | None = None
    id: str | None = None
    name: str | None = None
    url: str | None = None
    is_user: bool = False


NOTHING, SOMEONE = Thing(), Thing(name="")
Things = dict[Reference, Thing | None]  # None for one that is gone


@dataclass
class Batch:
    first: int  # the number of its first row, among all that any import has seen
    events: list[dict[str, Any]] = field(default_factory=list)
    notifications: list[dict[str, Any]] = field(default_factory=list)
    # "read", "unread", "deleted" and "orphaned" add up to the rows; "past retention" is a part of "read".
    counts: Counter[str] = field(default_factory=Counter)


def run(table: str, *, dry: bool = False) -> Iterator[tuple[int, Counter[str]]]:
    """Copy what is left. After each batch, yield how many rows it had and what became of them."""
    progress, things = progress_of(table), Things()
    [(last_id,)] = sql.run(f"SELECT coalesce(max(id), 0) FROM {connection.ops.quote_name(table)}")
    if connection.vendor == "sqlite":
        sql.run("PRAGMA cache_size = -65536")  # 64 MiB, as a batch writes all over the indexes.
    while True:
        rows = next_rows(progress) if progress.done_id < progress.last_id else []
        after = copy(progress)
        if rows:
            after.cursor, after.seen = [rows[-1].content.timestamp, rows[-1].id], progress.seen + len(rows)
        elif progress.last_id < last_id:
            after.done_id, after.last_id, after.cursor = progress.last_id, last_id, []
        else:
            return
        # Outside the transaction: naming actors and targets runs the host's code.
        batch = prepare(rows, things)
        if dry or commit(progress, after, batch):
            progress = after
            yield len(rows), batch.counts
        else:
            progress = progress_of(table)
        reset_queries()  # With DEBUG on, Django would keep every statement.


def rows_seen() -> int:
    return sum(Import.objects.values_list("seen", flat=True))


def prepare(rows: list[OldRow], things: Things) -> Batch:
    """Turn old rows into new ones. `things` keeps the actors and targets, which recur from batch to batch."""
    if len(things) > THINGS_REMEMBERED:
        things.clear()
    kept = {row.content for row in rows if row.has_recipient and not row.deleted}
    things |= load_things({one for content in kept for one in content.references()} - things.keys())
    batch = Batch(first=rows_seen())
    content: Content | None = None
    reached: set[host.Key] = set()
    for number, row in enumerate(rows, batch.first):
        if row.deleted or not row.has_recipient:
            batch.counts["deleted" if row.deleted else "orphaned"] += 1
            continue
        user = host.key(row.recipient_id)
        # The rows of one send share an event, but an inbox can hold an event only once.
        if row.content != content or user in reached:
            slot, content, reached = FIRST_SLOT + number, row.content, set()
            batch.events.append({"slot": slot, **event_columns(content, things)})
        reached.add(user)
        batch.counts["unread" if row.unread else "read"] += 1
        batch.counts["past retention"] += not row.unread and row.past_retention
        batch.notifications.append(
            {
                "slot": slot,
                "user_id": user,
                "born": 0,
                "position": FIRST_POSITION + number,
                "state": int(State.UNREAD if row.unread else State.READ),
                "bundled": False,
                "created_at": row.content.timestamp,
                "read_at": None
                if row.unread
                else row.content.timestamp,  # The old table has no time of reading.
            }
        )
    return batch


def commit(before: Import, after: Import, batch: Batch) -> bool:
    """Write a batch and its progress. Returns False if an inbox was busy, or another import got there first."""
    try:
        with transactions.with_lock_timeout():
            stored, _ = Import.objects.select_for_update().get_or_create(table=before.table)
            expected = before.seen, before.last_id, batch.first
            if (stored.seen, stored.last_id, rows_seen()) != expected:
                return False
            after.save()
            if batch.events:
                write(batch)
    except OperationalError as error:
        if not transactions.is_lock_timeout(error):
            raise
        return False
    return True


def write(batch: Batch) -> None:
    slots = [event["slot"] for event in batch.events]
    event_ids = dict(zip(slots, sql.insert(Event, batch.events), strict=True))
    values = {name: [row[name] for row in batch.notifications] for name in batch.notifications[0]}
    values["event_id"] = [event_ids[slot] for slot in values["slot"]]
    db_types = sql.db_types_of(Notification)
    given, params = sql.columns(**{name: (db_types[name], column) for name, column in values.items()})
    sql.run(f"INSERT INTO belfry_notification ({', '.join(values)}) SELECT * FROM {given} new", params)

    # The inboxes are locked last, in order: until the commit nobody else sees the rows. Raising the floor
    # has clients load the list again, as `changes` could not tell them where these rows belong.
    changed = sql.run(
        f"""INSERT INTO belfry_inbox (user_id, version, floor, unread_count)
            SELECT user_id, 1, 1, count(*) FILTER (WHERE state = {State.UNREAD:d}) FROM belfry_notification
            WHERE slot BETWEEN %s AND %s GROUP BY user_id ORDER BY user_id
            ON CONFLICT (user_id) DO UPDATE
            SET version = belfry_inbox.version + 1, floor = belfry_inbox.version + 1,
                unread_count = belfry_inbox.unread_count + excluded.unread_count
            RETURNING user_id""",
        [slots[0], slots[-1]],
    )
    counts.announce([host.key(user) for (user,) in changed])


# Reading the old table. It takes raw SQL, since the old model has our app label and cannot be installed.


def blocks_deleting_users() -> bool:
    if TABLE not in connection.introspection.table_names():
        return False
    with connection.cursor() as cursor:
        relations = connection.introspection.get_relations(cursor, TABLE)
    return "recipient_id" in relations and bool(sql.run(f"SELECT 1 FROM {TABLE} LIMIT 1"))


def progress_of(table: str) -> Import:
    """Check that this is a table of django-notifications, and return how far it has been copied."""
    if table not in connection.introspection.table_names():
        raise InvalidInput("table", f"The database has no table {table!r}, so there is nothing to import.")
    with connection.cursor() as cursor:
        columns = {column.name for column in connection.introspection.get_table_description(cursor, table)}
    if missing := {*OldRow._fields[:4], *Content._fields} - columns:
        message = f"{table} is not a table of django-notifications. It lacks: {', '.join(sorted(missing))}."
        raise InvalidInput("table", message)
    return Import.objects.filter(table=table).first() or Import(table=table)


def count_left(progress: Import) -> int:
    table = connection.ops.quote_name(progress.table)
    where, params = left_in_pass(progress)
    [(count,)] = sql.run(
        f"SELECT count(*) FROM {table} o WHERE {where} OR o.id > %s", [*params, progress.last_id]
    )
    return count


def next_rows(progress: Import) -> list[OldRow]:
    """Read the next rows of this pass, oldest first."""
    quote, user = connection.ops.quote_name, get_user_model()._meta
    where, params = left_in_pass(progress)
    # `data` is text in some installs and jsonb in others.
    found = sql.run(
        f"""SELECT o.id, o.recipient_id, o.unread, o.deleted,
                (SELECT TRUE FROM {quote(user.db_table)} u WHERE u.{quote(str(user.pk.column))} = o.recipient_id),
                o.timestamp < %s, CAST(o.timestamp AS TEXT), CAST(o.data AS TEXT),
                {", ".join(Content._fields[2:])}
            FROM {quote(progress.table)} o WHERE {where} ORDER BY o.timestamp, o.id LIMIT %s""",
        [timezone.now() - conf.retention(), *params, conf.chunk_size()],
    )
    return [OldRow._make((*row[:6], Content._make(row[6:]))) for row in found]


def left_in_pass(progress: Import) -> tuple[str, list[Any]]:
    # Not as a range of ids: both planners would then sort the whole table for each batch.
    where = "o.id - %s > 0 AND %s - o.id >= 0"
    if progress.cursor:
        where += " AND (o.timestamp, o.id) > (%s, %s)"
    return where, [progress.done_id, progress.last_id, *progress.cursor]


# Wording old rows as `message` events, just as `notify.send` words a new one


def finite_or_text(text: str) -> float | str:
    """Parse a number, but keep NaN and the infinities as text, since JSON has neither."""
    return value if math.isfinite(value := float(text)) else text


decode = json.JSONDecoder(parse_constant=finite_or_text, parse_float=finite_or_text).decode
encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def event_columns(content: Content, things: Things) -> dict[str, Any]:
    actor, action_object, target = (things[one] for one in content.references())
    own: dict[str, Any] = {"verb": content.verb, "description": content.description, "level": content.level}
    if not content.public:
        own["public"] = False
    if action_object:
        own["action_object"] = action_object.name
    if target:
        own["target"] = target.name
    try:
        data = decode(content.data) if content.data else None
    except (ValueError, RecursionError):
        data = content.data
    actor = actor or SOMEONE
    subject = min(filter(None, (action_object, target)), key=lambda thing: not thing.is_user, default=NOTHING)
    return {
        "type": Message.name,
        "actor_model": actor.model,
        "actor_id": actor.id,
        "actor_name": actor.name,
        "actor_url": actor.url,
        "subject_model": subject.model,
        "subject_id": subject.id,
        "subject_name": subject.name,
        "subject_url": subject.url,
        "payload": storable(encode(payload_of(own, data))),
        "payload_version": Message.payload_version,
        "digest": 0,
        "created_at": content.timestamp,
    }


def load_things(wanted: set[Reference]) -> Things:
    """Load actors and targets, with one query for each model."""
    things: Things = dict.fromkeys(wanted)
    for content_type in ContentType.objects.filter(pk__in={type_id for type_id, _ in wanted}):
        if model := content_type.model_class():
            keys = {}
            for type_id, object_id in wanted:
                if type_id == content_type.pk:
                    # Through the field, which reads a UUID with or without its dashes.
                    with suppress(ValidationError, ValueError):
                        keys[type_id, object_id] = model._meta.pk.to_python(object_id)
            found = model._base_manager.using(router.db_for_write(model)).in_bulk(keys.values())
            things |= {reference: thing_of(found[key]) for reference, key in keys.items() if key in found}
    return things


def thing_of(instance: Any) -> Thing | None:
    try:
        columns = snapshot(Message, "subject", instance)
    except Exception:
        logger.exception("%s %s has no name or URL, and is taken as gone.", instance._meta.label, instance.pk)
        return None
    return Thing._make([*columns.values(), isinstance(instance, get_user_model())])
