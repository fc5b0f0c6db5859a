"""Answers to notifications that have buttons: given by a click, or reported by the host."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db.models import Exists, F, IntegerField, Max, Model, OuterRef, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.inbox import counts, reading, retracting
from notifications.inbox.reading import Row, Scope
from notifications.models import LIVE, VISIBLE, Answer, Event, Job, Notification, State
from notifications.signals import notifications_read
from notifications.types import arguments, ids, registry
from notifications.types.base import Action, BaseType
from notifications.types.errors import AlreadyAnswered, InvalidInput, NotificationNotFound, Refused
from notifications.types.items import Item
from notifications.work import jobs, receivers

ANSWERS_PER_JOB = 500
# A deleted notification takes the answer too, as "Undo" may bring it back.
ANSWERABLE = (*LIVE, State.DELETED)


def first_answer(row: str) -> str:
    """Write SQL for the id of the answer that stands for a notification, if there is one.

    An update in place gives a notification a later event but keeps its time, so either may show that it is covered.
    """
    covers = f"""a.slot = {row}.slot AND (a.last_event_id >= {row}.event_id OR a.at > {row}.created_at)
                 AND a.type = (SELECT type FROM belfry_event WHERE id = {row}.event_id)"""
    return f"""(SELECT min(id) FROM (
                    SELECT a.id FROM belfry_answer a WHERE {covers} AND a.user_id IS NULL
                    UNION ALL SELECT a.id FROM belfry_answer a WHERE {covers} AND a.user_id = {row}.user_id) found)"""


def unsettled() -> QuerySet[Notification]:
    """Select the notifications that an answer covers, and that do not show it yet."""
    first = RawSQL(first_answer("belfry_notification"), [], IntegerField())
    # "+ 0" makes the planner find the rows by their slot.
    rows = Notification.objects.alias(first=first, in_state=F("state") + 0)
    return rows.filter(answer_id=None, in_state__in=ANSWERABLE, first__isnull=False)


def action_of(declared: type[BaseType], name: object) -> Action:
    text = arguments.label("action", name).strip()
    alike = (action for action in declared.actions if action.name.lower() == text.lower())
    if action := declared.action_named(text) or next(alike, None):
        return action
    raise InvalidInput("action", _("This notification has no action “{name}”.").format(name=text))


def act(user: Any, scope: Scope, id: object, name: object) -> Item:
    """Record a user's answer and run the type's `act`, both once."""
    key, row = scope.user, reading.find(scope, id)
    declared = registry.declared.get(row.type, BaseType)
    action, for_all = action_of(declared, name), declared.first_answer_settles
    check_member(key, row)
    own = unsettled().filter(slot=row.slot, user=key)
    with transactions.atomic():
        # The inbox is not locked yet, since the host's `act` may wait for rows whose holder waits for the inbox.
        transactions.lock("answer", row.slot, "" if for_all else key)
        # Keep these reads in order. A job may put another's answer on the row between them, and one must see it.
        is_covered = own.exists()
        row = answerable(scope, id)
        item = row.item(key)
        if is_first := not (is_covered or row.answer_action):
            if not item.actions:  # It cannot be shown, so `act` would get an empty payload.
                raise InvalidInput("action", item.text)
            events = Event.objects.filter(slot=row.slot) if for_all else Event.objects.filter(pk=row.event_id)
            [answer] = record(declared, action, events, user, key)
            declared().act(action.name, user, item)
        locks.inboxes([key])
        if own.exists():
            settle(counts.holding([(row.slot, key)]))
        # The host's `act`, or a retraction, may have removed the row by now.
        with suppress(NotificationNotFound):
            item = reading.get(scope, id, hidden=True)
        queued = [queue_job([answer])] if is_first and for_all else []
    if not is_first:
        raise AlreadyAnswered(item.answer)
    jobs.run_after_commit(queued)
    return item


def check_member(user: Key, row: Row) -> None:
    if row.tenant_id and not host.members(row.tenant_id, [user]):
        raise Refused(_("You are no longer a member of this workspace."))


def answerable(scope: Scope, id: object) -> Row:
    """Read a row that may be answered. An expiry or a retraction counts at once, before a worker has come to it."""
    row = reading.find(scope, id)
    expired = row.expires_at and sql.moment(row.expires_at) <= timezone.now()
    if expired or retracting.pending([row.event_id]).covers(row.event_id, scope.user):
        raise NotificationNotFound(f"The notification {row.id(scope.user)} is withdrawn or has expired.")
    # Read it again: a retraction that is no longer pending may have reached the row only just now.
    return reading.find(scope, id)


def resolve(
    declared: type[BaseType], name: object, key: object, subject: Model | None, by: Any, tenant: object
) -> None:
    """Record an answer that was given elsewhere. In the host's transaction this only adds rows, and takes no lock."""
    action = action_of(declared, name)
    tenant_id = None if tenant is None else arguments.id_of_tenant(tenant)
    given = key if isinstance(key, Iterable) and not isinstance(key, str) else [key]
    keys = {arguments.label("key", one) for one in given} - {""}
    if not keys and given is key:  # An empty list names nothing.
        return
    if not keys and subject is None:
        raise InvalidInput("key", "resolve() needs a key or a subject.")
    events = Event.objects.filter(tenant_id=tenant_id) if tenant_id else Event.objects.all()
    if keys:
        scopes = arguments.key_scopes(tenant_id, subject)
        slots = {
            ids.slot_for(declared.name, declared.priority_group, one, at) for one in keys for at in scopes
        }
        events = events.filter(sql.Among("slot", slots))
    if subject is not None:
        events = events.filter(host.about("subject", subject))
    answerer = None if by is None else host.key_of(by, "by")
    with transactions.atomic():
        answers = record(declared, action, events, by, answerer)
        starts = range(0, len(answers), ANSWERS_PER_JOB)
        queued = [queue_job(answers[start : start + ANSWERS_PER_JOB]) for start in starts]
    jobs.run_after_commit(queued)


def record(
    declared: type[BaseType], action: Action, events: QuerySet[Event], by: Any, key: Key | None
) -> list[Answer]:
    """Store an answer in each slot of the events. It holds for the user who gave it, or for all."""
    last_events = events.filter(type=declared.name).values_list("slot").annotate(last=Max("pk")).order_by()
    common = {
        "type": declared.name,
        "action": action.name,
        "user_id": None if declared.first_answer_settles else key,
        "by_id": by and by.pk,
        "by_name": arguments.name(by and declared().display_name(by)),
        "at": timezone.now(),
    }
    answers = (Answer(slot=slot, last_event_id=last, **common) for slot, last in last_events)
    return Answer.objects.bulk_create(answers, ANSWERS_PER_JOB)


def queue_job(answers: list[Answer]) -> Job:
    only = [] if answers[0].user_id is None else [host.key(answers[0].user_id)]
    last_events = [[one.slot, one.last_event_id] for one in answers]
    return jobs.add(Job.Kind.ANSWER, users=only, arguments={"last_events": last_events})


def step(job: Job) -> bool:
    """Show some answers in a chunk of inboxes, and stop what is still on its way. Says whether there is more to do."""
    last_events = dict(job.arguments["last_events"])
    in_slots = sql.Among("slot", last_events)
    answered_types = Answer.objects.filter(slot=OuterRef("slot"), type=OuterRef("type"))
    events = Event.objects.filter(in_slots, Exists(answered_types)).values_list("pk", "slot")
    event_ids = [id for id, slot in events if id <= last_events[slot]]
    retracting.cancel_jobs(event_ids, job.users)
    rows = unsettled().filter(in_slots)
    if job.users:
        rows = rows.filter(sql.Among("user", job.users))
    else:
        retracting.withdrawn.send(None, event_ids=event_ids, addresses=None)
    taken = counts.take(rows)
    settle(taken.rows)
    return taken.goes_on(job)


def settle(rows: list[counts.Entry]) -> None:
    """Give rows of locked inboxes their answer, and make them read."""
    unread = f"{State.UNREAD:d}, {State.SNOOZED:d}"
    answered = (
        f"answer_id = coalesce(n.answer_id, {first_answer('n')})",
        f"prior_state = CASE WHEN n.prior_state IN ({unread}) THEN {State.READ:d} ELSE n.prior_state END",
        f"prior_at = CASE WHEN n.prior_state IN ({unread}) THEN NULL ELSE n.prior_at END",
    )
    if newly_read := [row for row in rows if not row.read]:
        counts.write(newly_read, {"read_at": timezone.now()}, *answered)
        signal_read([row for row in newly_read if row.state in LIVE])
    if were_read := [row for row in rows if row.read]:
        counts.write(were_read, {}, *answered)
    counts.change([row for row in rows if row.state == State.ARCHIVED])
    listed = [row for row in rows if row.state in VISIBLE and row.state != State.ARCHIVED]
    counts.change(listed, state=State.READ, state_at=None)


def signal_read(rows: list[counts.Entry]) -> None:
    if not notifications_read.receivers:
        return
    events = Event.objects.filter(sql.Among("id", {row.event_id for row in rows}))
    types, readers = dict(events.values_list("pk", "type")), defaultdict(list)
    for row in rows:
        readers[types[row.event_id]].append(row.user)
    for name in readers.keys() & registry.declared.keys():
        receivers.signal_after_commit(notifications_read, registry.declared[name], readers[name])


jobs.register(Job.Kind.ANSWER, jobs.stepwise(step))
