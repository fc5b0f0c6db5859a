"""Decides which due deliveries should still leave, and groups them into messages.

All that is due for one recipient in one tenant leaves together, except that urgent and ordinary ones never mix.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings as django_settings
from django.utils import timezone, translation

from notifications.db import host, sql
from notifications.db.host import Key
from notifications.delivery.channels.base import Channel, DeliveryError, Message, redact_text
from notifications.delivery.lanes import Scope, Scopes
from notifications.inbox import reading, retracting
from notifications.models import VISIBLE, Bundle, Device, Event, Reason, State
from notifications.preferences import settings, switches, timing
from notifications.types import ids, registry
from notifications.types.base import Address, BaseType
from notifications.types.items import Item


class Due(NamedTuple):
    """A delivery, and its notification as it is now. The fields from `state` on are None if it has none."""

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
    first_failed_at: datetime | None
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

    @property
    def line(self) -> object:
        """Name its line in a message, which the members of a bundle share."""
        return self.bundle or (self.slot, self.born)


def load_due(delivery_ids: list[int]) -> list[Due]:
    where, packed = sql.among("d.id", delivery_ids, "bigint")
    rows = sql.run(
        f"""SELECT d.user_id, d.id, d.channel, d.lane, d.slot, d.born, d.purpose, d.device_id, d.address, d.tenant,
                   d.flow, d.rank, d.attempts, d.crashes, d.unknowns, d.message, d.in_doubt, d.reason, d.detail,
                   d.created_at, d.tried_at, d.withdrawn_at, i.unread_count,
                   CASE WHEN d.user_id IS NULL THEN d.event_id ELSE n.event_id END,
                   n.state, n.position, n.bundle, n.created_at, n.read_at, n.state_at, n.answer_id
            FROM belfry_delivery d LEFT JOIN belfry_inbox i ON i.user_id = d.user_id LEFT JOIN belfry_notification n
            ON n.slot = d.slot AND n.user_id = d.user_id AND n.born = d.born WHERE {where}""",
        [packed],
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

    def type_of(self, due: Due) -> type[BaseType] | None:
        return registry.declared.get(self.events[due.event].type) if due.event in self.events else None

    def is_urgent(self, due: Due) -> bool:
        return (declared := self.type_of(due)) is not None and timing.is_urgent(declared, self.channel)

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
        return timing.not_before(declared, self.channel, chosen, queued_at, self.now, digests=digests)


class Target(NamedTuple):
    """One of a user's addresses, with its lane and the form in which it may be shown."""

    address: str
    lane: str
    label: str


@dataclass(eq=False, slots=True, kw_only=True)
class Envelope:
    """A claimed message, from before it is rendered until its outcome is recorded."""

    channel: str
    lane: str
    user: Any
    settings: timing.Settings
    deliveries: list[Due]
    message: Message
    batch: "Batch"
    group: "Group"
    scopes: Scopes
    probed: Collection[str] = ()  # the names of the scopes whose pause has run out, and that it tries
    queued_at: float = 0  # when it was ready for its call, by the monotonic clock

    # What became of it. With none of these set, it goes back untried.
    call_seconds: float | None = None
    error: DeliveryError | None = None
    met_known_fault: bool = False  # The error is like those that have lately proved to be the site's fault.
    targets: list[Target] = field(default_factory=list)  # It is to be divided among these addresses.

    # Taken out of the message, each with its own outcome: not wanted by `should_deliver`, or not renderable.
    left_out: dict[Due, DeliveryError] = field(default_factory=dict)

    @property
    def key(self) -> Key:
        return self.deliveries[0].user

    @property
    def was_called(self) -> bool:
        return self.call_seconds is not None

    @property
    def was_accepted(self) -> bool:
        return self.was_called and self.error is None

    def leave_out(self, outcomes: dict[Due, DeliveryError]) -> None:
        if outcomes:
            self.left_out = self.left_out | outcomes
            self.deliveries = [due for due in self.deliveries if due not in outcomes]

    @contextmanager
    def recipient_locale(self) -> Iterator[None]:
        """Activate the recipient's language and time zone."""
        language = self.settings.language or self.settings.browser_language
        # "en" for "en-us": `i18n_patterns` serves only the prefixes that are in LANGUAGES.
        language = language or translation.get_supported_language_variant(django_settings.LANGUAGE_CODE)
        with translation.override(language), timezone.override(self.settings.zone):
            yield


def reason_of(error: DeliveryError) -> str:
    return str(error.code) if error.code in Reason.values else Reason.ERROR.value


def detail_of(error: DeliveryError) -> str:
    return redact_text(error.reason)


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


def group(leaving: list[Due], facts: Facts) -> dict[Group, list[Due]]:
    """Group deliveries into messages. A retry keeps its id, and gains new items only if it surely never arrived."""
    new_id = secrets.randbits(60)

    def is_alone(due: Due) -> bool:
        return not facts.channel_class.merges or due.user is None or due.purpose is not None

    def shared(due: Due) -> tuple[str, Key, int | None, str | None, str | None, bool]:
        return (
            due.lane,
            due.user,
            due.device,
            due.address,
            due.tenant,
            facts.is_urgent(due) and not is_alone(due),
        )

    turned_away = {shared(due): due.message for due in leaving if due.message and not due.in_doubt}
    groups = defaultdict(list)
    for due in leaving:
        alone, common = is_alone(due), shared(due)
        message = due.message if alone or due.in_doubt else turned_away.get(common)
        groups[Group(*common, message or new_id, due.id if alone else None)].append(due)
    return groups


class Batch:
    """What the messages that were claimed together say. It is read in a fixed number of queries."""

    def __init__(self, groups: dict[Group, list[Due]], facts: Facts) -> None:
        self.groups, self.facts = groups, facts
        # Only the events that are shown are read whole, so a long digest takes no more memory than a short one.
        needed = [
            due
            for members in groups.values()
            for due in (members if any(map(self.is_asked_about, members)) else dict(self.lines(members)[0]))
        ]
        self.events = load_events({due.event for due in needed if due.event})
        self.bundle_sizes = unread_bundles(needed) if facts.channel_class.replaces_bundles else {}

    def envelopes(self) -> list[Envelope]:
        facts = self.facts
        return [
            Envelope(
                channel=facts.channel,
                lane=one.lane,
                user=facts.users.get(one.user),
                settings=facts.settings[one.user],
                deliveries=members,
                batch=self,
                group=one,
                scopes=one.scopes,
                message=Message(
                    id=one.message_id,
                    address=one.address,
                    device=facts.devices.get(one.device),
                    unread_count=members[0].unread_count or 0,
                    purpose=members[0].purpose or "",
                    types=self.types_of(members),
                    urgent=facts.is_urgent(members[0]),
                ),
            )
            for one, members in self.groups.items()
        ]

    def types_of(self, members: list[Due]) -> set[type[BaseType]]:
        return {found for due in members if (found := self.facts.type_of(due))}

    def is_asked_about(self, due: Due) -> bool:
        return (self.facts.type_of(due) or BaseType).should_deliver is not BaseType.should_deliver

    def lines(self, members: list[Due]) -> tuple[list[tuple[Due, int]], int]:
        """List what a message shows, newest first and each with its bundle's size, and count the rest."""
        # A notification that resurfaced while it waited has two deliveries.
        distinct = {due.position: due for due in members if not due.purpose}
        lines: dict[object, tuple[Due, int]] = {}
        for _position, due in sorted(distinct.items(), reverse=True):
            newest, size = lines.get(due.line, (due, 0))
            lines[due.line] = newest, size + 1
        every = list(lines.values())
        limit = self.facts.channel_class.max_items or len(every)
        # The rest is only counted, since it can be read in the inbox. What is not there has to be shown.
        shown = every[:limit] + [line for line in every[limit:] if line[0].state not in VISIBLE]
        return shown, sum(size for due, size in every[limit:] if due.state in VISIBLE)

    def item(self, due: Due, size: int = 1) -> Item:
        """Render a notification in the active language and zone. Raises what its type's code raises."""
        # It is not loaded yet if it has moved up, in place of a line that was left out.
        event = self.events.get(due.event) or load_events([due.event])[due.event]
        row = reading.Row(
            slot=due.slot,
            born=due.born,
            position=due.position or 0,
            state=State.HIDDEN if due.state is None else due.state,
            bundle=due.bundle,
            created_at=due.created_at or due.queued_at,
            read_at=due.read_at,
            state_at=due.state_at,
            event_id=due.event or 0,
            **event,
        )
        size = max(size, self.bundle_sizes.get((due.user, due.bundle), 0))
        return row.item(due.address if due.user is None else due.user, size, strict=True)

    def fill(self, envelope: Envelope) -> None:
        """Render an envelope's message. This runs the types' own code."""
        message, members = envelope.message, envelope.deliveries
        shown, message.more = self.lines(members)
        message[:] = [self.item(due, size) for due, size in shown]
        message.types = self.types_of(members)
        message.tenant = message[0].tenant if message else None
        message.in_inbox = any(due.state in VISIBLE for due in members)
        if self.facts.channel_class.digests and envelope.settings.digest and message and not message.urgent:
            message.digest = envelope.settings.digest.every


def load_events(event_ids: Collection[int | None]) -> dict[int | None, dict[str, Any]]:
    events = Event.objects.filter(sql.Among("id", event_ids))
    return {event.pop("id"): event for event in events.values("id", *reading.EVENT_FIELDS)}


def unread_bundles(shown: list[Due]) -> dict[tuple[Key, int | None], int]:
    members = [due for due in shown if due.bundle]
    if not members:
        return {}
    rows = Bundle.objects.filter(
        sql.Among("user", {due.user for due in members}),
        sql.Among("key", {due.bundle for due in members}),
        state=State.UNREAD,
    )
    return {(host.key(user), key): size for user, key, size in rows.values_list("user", "key", "size")}
