"""Decides which due deliveries should still leave, and groups them into messages.

All that is due for one recipient in one tenant leaves together, except that urgent and ordinary ones never mix,
and that a channel may keep some types apart.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from notifications.db import host, sql
from notifications.db.host import Key
from notifications.delivery.channels.base import Channel
from notifications.delivery.lanes import Scope, Scopes
from notifications.inbox import retracting
from notifications.models import Device, Event, Reason, State
from notifications.preferences import settings, switches, timing
from notifications.types import ids, registry
from notifications.types.base import Address, BaseType


class Due(NamedTuple):
    """A delivery, and its notification as it is now. The fields from `state` to `answer` are None if it has none."""

    user: Key  # None for a bare address
    id: int
    channel: str
    lane: str
    slot: int
    born: int
    purpose: str | None  # set if it carries no notification, as for a test push
    device: int | None
    address: str | None
    tenant: str | None
    flow: int
    rank: int | None
    attempts: int
    crashes: int
    unknowns: int
    message: int | None
    in_doubt: bool
    reason: str
    detail: str
    queued_at: datetime
    first_due_at: datetime
    first_failed_at: datetime | None
    held_at: datetime | None
    withdrawn_at: datetime | None
    unread_count: int | None  # its user's
    event: int | None  # the notification's present event, or a bare address's own
    state: int | None
    position: int
    bundle: int | None
    created_at: datetime
    read_at: datetime | None
    state_at: datetime | None
    answer: int | None
    is_early: bool = False  # It is not due yet, and only goes along with others that are.

    @property
    def line(self) -> Hashable:
        """Name its line in a message, which the members of a bundle share."""
        return self.bundle or (self.slot, self.born)


def load_due(delivery_ids: list[int]) -> list[Due]:
    return load_where(*sql.among("d.id", delivery_ids, "bigint"))


def load_where(where: str, *params: object) -> list[Due]:
    """Load the deliveries `d` that meet a condition."""
    rows = sql.run(
        f"""SELECT d.user_id, d.id, d.channel, d.lane, d.slot, d.born, d.purpose, d.device_id, d.address, d.tenant,
                   d.flow, d.rank, d.attempts, d.crashes, d.unknowns, d.message, d.in_doubt, d.reason, d.detail,
                   d.created_at, coalesce(d.first_due_at, d.due_at), d.tried_at, d.held_at, d.withdrawn_at,
                   i.unread_count,
                   CASE WHEN d.user_id IS NULL THEN d.event_id ELSE n.event_id END,
                   n.state, n.position, n.bundle, n.created_at, n.read_at, n.state_at, n.answer_id
            FROM belfry_delivery d LEFT JOIN belfry_inbox i ON i.user_id = d.user_id LEFT JOIN belfry_notification n
            ON n.slot = d.slot AND n.user_id = d.user_id AND n.born = d.born WHERE {where}""",
        params,
    )
    return [Due(host.key(row[0]), *row[1:]) for row in rows]


class Facts:
    """All that bears on a batch of one channel's deliveries, read in a fixed number of queries."""

    def __init__(self, channel: str, channel_class: type[Channel], batch: list[Due], now: datetime) -> None:
        self.channel, self.channel_class, self.now = channel, channel_class, now
        keys = {due.user for due in batch} - {None}
        event_ids = {due.event for due in batch if due.event}
        events = Event.objects.filter(sql.Among("id", event_ids)).defer("payload")
        self.events: dict[int | None, Event] = {event.pk: event for event in events}
        self.retractions = retracting.pending(event_ids)
        self.users = {host.key(user.pk): user for user in host.active_users().filter(sql.Among("pk", keys))}
        self.settings = settings.of_each(keys)
        self.switches = switches.Switches(keys, self.events.values(), [channel])
        device_ids = {due.device for due in batch if due.device}
        devices = Device.objects.filter(sql.Among("id", device_ids)) if device_ids else ()
        self.devices: dict[int | None, Device] = {device.pk: device for device in devices}
        self.merged_by: Callable[..., str] = cache(channel_class.merged_by)

    def including(self, more: list[Due]) -> "Facts":
        """Read the facts of further deliveries. What is known of the others stays, even if it is deleted by now."""
        facts = Facts(self.channel, self.channel_class, more, self.now)
        facts.events, facts.users = facts.events | self.events, facts.users | self.users
        facts.settings = defaultdict(timing.Settings, {**facts.settings, **self.settings})
        facts.devices |= self.devices
        facts.switches.locks |= self.switches.locks
        return facts

    def type_of(self, due: Due) -> type[BaseType] | None:
        return registry.declared.get(self.events[due.event].type) if due.event in self.events else None

    def is_urgent(self, due: Due) -> bool:
        return (declared := self.type_of(due)) is not None and timing.is_urgent(declared, self.channel)

    def delay_of(self, due: Due) -> timedelta:
        declared = self.type_of(due)
        return timing.delay(declared, self.channel) if declared and due.user is not None else timedelta()

    def digest_of(self, due: Due) -> timing.Digest | None:
        is_digested = self.channel_class.digests and not self.is_urgent(due)
        return self.settings[due.user].digest if is_digested else None

    def is_alone(self, due: Due) -> bool:
        """Say whether it is always a message by itself. A bare address's is, until its limit has held it back."""
        is_single_event = due.user is None and due.held_at is None
        return not self.channel_class.merges or is_single_event or due.purpose is not None

    def merge_key(self, due: Due) -> tuple[str, Hashable] | None:
        """Give what a delivery must have in common with others to share a message, beyond its recipient."""
        declared = self.type_of(due)
        if declared is None or (by := self.merged_by(declared)) == "recipient" or self.digest_of(due):
            return None
        event = self.events[due.event]
        if by == "line" or not event.subject_model:
            return by, due.line
        # By `prepare_email` too, or a Cc that one type adds would get another's lines.
        return by, (ids.identity(event.subject_model), event.subject_id, declared.prepare_email)

    def why_drop(self, due: Due) -> str | None:
        """Give the reason why a delivery should no longer leave, if there is one."""
        is_bare = due.user is None
        if not is_bare and due.user not in self.users:
            return Reason.INACTIVE
        if due.device and due.device not in self.devices:
            return Reason.DEVICE_REMOVED
        if due.purpose:
            return None
        if not is_bare and due.state is None:
            return Reason.DELETED
        if due.state == State.GONE or (event := self.events.get(due.event)) is None:
            return Reason.RETRACTED
        if event.expires_at and event.expires_at <= self.now:
            return Reason.EXPIRED
        recipient = Address(self.channel, str(due.address)) if is_bare else due.user
        if due.state == State.RETRACTED or due.withdrawn_at or self.retractions.covers(event.pk, recipient):
            return Reason.RETRACTED
        if due.answer is not None:
            return Reason.ANSWERED
        if is_bare or (notification_type := self.type_of(due)) is None:
            return None
        if not self.is_urgent(due):
            if due.state in (State.DELETED, State.SNOOZED):
                return Reason.DELETED if due.state == State.DELETED else Reason.SNOOZED
            if due.read_at:
                return Reason.READ
        return self.switches.off({due.user}, notification_type, self.channel, event).get(due.user)

    def not_before(self, due: Due) -> timing.NotBefore:
        if due.user is None or (declared := self.type_of(due)) is None:
            return timing.NotBefore(self.now, Reason.QUEUED)
        chosen, digests = self.settings[due.user], self.channel_class.digests
        queued_at = sql.moment(due.queued_at)
        if due.in_doubt:  # It may have gone along early, and must be repeated with the rest of its message.
            queued_at, digests = queued_at - self.delay_of(due), False
        return timing.not_before(declared, self.channel, chosen, queued_at, self.now, digests=digests)


class Group(NamedTuple):
    """What the deliveries of one message have in common."""

    lane: str
    user: Key
    device: int | None
    address: str | None
    tenant: str | None
    urgent: bool  # set only where deliveries are merged
    message: int
    unmerged_id: int | None  # of a delivery that always makes a message by itself

    @property
    def scopes(self) -> Scopes:
        recipient = ids.fingerprint(self.device or self.address or self.user)
        return Scopes(
            Scope(self.lane),
            Scope.of_tenant(self.lane, self.tenant),
            Scope.of_recipient(self.lane, recipient),
        )

    @property
    def message_id(self) -> str:
        optional = (self.address, self.tenant, self.unmerged_id, self.urgent or None)
        more = [part for part in optional if part is not None]
        return f"{self.message:015x}{ids.fingerprint(self.user, self.device, self.message, *more):015x}"


def recipient_of(due: Due) -> tuple[str, Key, int | None, str | None, str | None]:
    """Give the first fields of a delivery's group."""
    return due.lane, due.user, due.device, due.address, due.tenant


def group(leaving: list[Due], facts: Facts) -> dict[Group, list[Due]]:
    """Group deliveries into messages. One that may have arrived is repeated as it was, and gains no new items."""
    new_id = secrets.randbits(60)

    def shared(due: Due) -> tuple[str, Key, int | None, str | None, str | None, bool]:
        return *recipient_of(due), facts.is_urgent(due) and not facts.is_alone(due)

    turned_away = {
        shared(due): due.message
        for due in leaving
        if due.message and not (due.in_doubt or facts.is_alone(due) or facts.merge_key(due))
    }
    groups = defaultdict(list)
    for due in leaving:
        alone, common = facts.is_alone(due), shared(due)
        if alone or due.in_doubt:
            message = due.message
        elif key := facts.merge_key(due):
            message = ids.fingerprint(new_id, key)  # An earlier id may have been shared with another thread.
        else:
            message = turned_away.get(common)
        groups[Group(*common, message or new_id, due.id if alone else None)].append(due)
    return groups
