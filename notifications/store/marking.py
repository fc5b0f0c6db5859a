"""What a user does to their own notifications."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import DateTimeField, F, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import arguments, ids, types
from notifications.errors import InvalidInput
from notifications.models import LISTED, LIVE, VISIBLE, Bundle, Cause, InboxState, Notification, State
from notifications.signals import notifications_read
from notifications.store import ledger, sql, transactions
from notifications.store.users import Key

Ids = Iterable[object]


def mark_read(user: Key, given: Ids, bundled: bool) -> int:
    wanted = ids.parse_all(given)
    with transactions.atomic():
        rows, states = select(user, wanted, bundled)
        count = 0
        if State.HIDDEN in states:
            # Opening a push or a mail reads a hidden notification too, which stops its other deliveries.
            hidden = rows.filter(state=State.HIDDEN, read_at=None)
            signal_read(user, hidden)
            count += hidden.update(read_at=timezone.now())
        if State.UNREAD in states:
            cause = Cause.READ_ONE if len(wanted) == 1 else Cause.READ_MANY
            count += read(user, rows.filter(state=State.UNREAD), cause)
        return count


def mark_all_read(user: Key, version: int | None) -> int:
    unread = Notification.objects.filter(user=user, state=State.UNREAD)
    up_to = None if version is None else arguments.version("version", version)
    with transactions.atomic():
        current = ledger.lock([user]).get(user, 0)
        if up_to is not None and up_to < current and unread.filter(position__gt=up_to).exists():
            return read(user, unread.filter(position__lte=up_to), Cause.READ_MANY)
        return read(user, unread, Cause.READ_ALL)


def read(user: Key, rows: QuerySet[Notification], cause: Cause) -> int:
    signal_read(user, rows)
    return ledger.change(rows, cause=cause, state=State.READ, read_at=timezone.now())


def signal_read(user: Key, rows: QuerySet[Notification]) -> None:
    if notifications_read.receivers:
        for name in rows.values_list("event__type", flat=True).distinct():
            if kind := types.declared().get(name):
                transactions.signal_after_commit(notifications_read, kind, [user])


def mark_unread(user: Key, given: Ids, bundled: bool) -> int:
    states = (State.READ, State.ARCHIVED, State.SNOOZED)
    return move(user, given, bundled, states, state=State.UNREAD, read_at=None, state_at=None)


def archive(user: Key, given: Ids, bundled: bool) -> int:
    now = timezone.now()
    read_at = Coalesce("read_at", Value(now, DateTimeField()))
    return move(
        user, given, bundled, (*LISTED, State.SNOOZED), state=State.ARCHIVED, read_at=read_at, state_at=now
    )


def unarchive(user: Key, given: Ids, bundled: bool) -> int:
    return move(user, given, bundled, (State.ARCHIVED,), state=State.READ, state_at=None)


def snooze(user: Key, given: Ids, until: datetime, bundled: bool) -> int:
    until = arguments.moment("until", until)
    if until <= timezone.now():
        raise InvalidInput("until", _("until must be in the future."))
    return move(user, given, bundled, VISIBLE, state=State.SNOOZED, read_at=None, state_at=until)


def delete(user: Key, given: Ids, bundled: bool) -> int:
    return move(user, given, bundled, VISIBLE, state=State.DELETED, state_at=timezone.now())


def clear(user: Key) -> None:
    with transactions.atomic():
        ledger.open_and_lock(user)
        Notification.objects.filter(user=user).delete()
        Bundle.objects.filter(user=user).delete()
        InboxState.objects.filter(user=user).update(
            version=F("version") + 1, floor=F("version") + 1, unread_count=0
        )
        ledger.announce([user])


def move(user: Key, given: Ids, bundled: bool, allowed: Collection[State], **columns: Any) -> int:
    wanted = ids.parse_all(given)
    with transactions.atomic():
        rows, states = select(user, wanted, bundled)
        if states.isdisjoint(allowed):
            return 0
        if columns["state"] == State.ARCHIVED:
            signal_read(user, rows.filter(state=State.UNREAD))
        return ledger.change(rows.filter(state__in=allowed), **columns)


def select(user: Key, wanted: set[UUID], bundled: bool) -> tuple[QuerySet[Notification], set[int]]:
    """Lock the inbox. Return the rows that the ids name, and the states that those may be in."""
    ledger.lock([user])
    where, packed = sql.among("slot", {ids.slot_of(id) for id in wanted}, "bigint")
    candidates = sql.run(
        f"SELECT slot, born, state, bundle FROM belfry_notification WHERE {where} AND user_id = %s",
        [packed, user],
    )
    slots, members = set(), defaultdict(set)
    states: set[int] = set()
    for slot, born, state, bundle in candidates:
        if state in LIVE and ids.notification_id(user, slot, born) in wanted:
            # A bundle's card stands for the members that are in the same list as it is.
            if bundled and bundle is not None and state != State.SNOOZED:
                alike = LISTED if state in LISTED else (state,)
                members[alike].add(bundle)
                states.update(alike)
            else:
                slots.add(slot)
                states.add(state)
    named = Q(sql.Among("slot", slots)) if slots else Q(slot__in=[])
    for alike, bundle_keys in members.items():
        named |= Q(sql.Among("bundle", bundle_keys), bundle__isnull=False, state__in=alike)
    return Notification.objects.filter(named, user=user), states
