"""A claimed message on its way, and the notifications that it shows."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models.expressions import RawSQL

from notifications import tracing
from notifications.db import host, sql
from notifications.db.host import Key
from notifications.delivery.channels.base import DeliveryError, Message, OutcomeUnknown
from notifications.delivery.lanes import Scopes
from notifications.delivery.messages import Due, Facts, Group
from notifications.inbox import reading, wordings
from notifications.models import VISIBLE, Bundle, Event, Reason, State
from notifications.preferences import timing
from notifications.types import logs, rendering
from notifications.types.base import BaseType
from notifications.types.items import Item

MAX_LINES = 200  # of a thread, and of a message to a bare address, which show more than `max_items`
SPANS_IN_A_TRACE = 100  # for each event and lane. A fan-out's would be more than a tracing backend takes

Line = list[Due]  # a notification, or the members of a bundle, newest first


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
    group: Group
    scopes: Scopes
    probed: Collection[str] = ()  # the names of the scopes whose pause has run out, and that it tries
    counted_as: int | None = None  # its row among the recipient's recent messages
    task_trace: str | None = None  # the `traceparent` of the task that claimed it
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

    @property
    def may_have_arrived(self) -> bool:
        if self.error is None or isinstance(self.error, OutcomeUnknown):
            return self.was_called or self.error is not None
        # An error that nobody expected may have come after the message had left.
        return self.was_called and reason_of(self.error) == Reason.ERROR

    @property
    def has_due_items(self) -> bool:
        return not all(due.is_early for due in self.deliveries)

    def leave_out(self, outcomes: dict[Due, DeliveryError]) -> None:
        if outcomes:
            self.left_out = self.left_out | outcomes
            self.deliveries = [due for due in self.deliveries if due not in outcomes]

    def private(self, only: Due | None = None) -> list[logs.Private]:
        """List what an error about this message, or about one of its deliveries, may quote and the log must not."""
        event_ids = {due.event for due in ([only] if only else self.deliveries)} & self.batch.events.keys()
        said = [text for item in self.message for text in (item.text, item.body)]
        device = self.message.device
        own = logs.Private([self.message.address, device and device.endpoint, *said])
        return [own, *(logs.in_payload(self.batch.events[id]["payload"]) for id in event_ids)]

    def span(self) -> AbstractContextManager[tracing.Span]:
        """Trace a call to the channel: in its sender's trace, or linked to it if the event or the message is large."""
        if not tracing.is_on():
            return nullcontext(tracing.Span())
        events, first = self.batch.facts.events, self.deliveries[0]
        traces = list({events[due.event].trace: None for due in self.deliveries if due.event in events})
        is_child = len(traces) == 1 and (first.rank or 0) <= SPANS_IN_A_TRACE
        attributes = {
            "belfry.channel": self.channel,
            "belfry.types": sorted(one.name for one in self.message.types),
            "belfry.deliveries": len(self.deliveries),
            "belfry.delivery_id": first.id,
            "belfry.attempt": first.attempts + 1,
        }
        linked = [self.task_trace, *traces[:SPANS_IN_A_TRACE]]
        return tracing.span(f"deliver {self.channel}", traces[0] if is_child else None, linked, attributes)

    def recipient_locale(self) -> AbstractContextManager[None]:
        return rendering.locale(self.settings.message_language, self.settings.zone)


def reason_of(error: DeliveryError) -> str:
    return str(error.code) if error.code in Reason.values else Reason.ERROR.value


def detail_of(error: DeliveryError) -> str:
    return logs.redact_text(error.reason)


class Batch:
    """What the messages that were claimed together say. It is read in a fixed number of queries."""

    def __init__(self, groups: dict[Group, list[Due]], facts: Facts) -> None:
        self.groups, self.facts = groups, facts
        # Only the events that are shown are read whole, so a long digest takes no more memory than a short one.
        needed = [
            due
            for members in groups.values()
            for due in (members if any(map(self.is_asked_about, members)) else self.rendered(members))
        ]
        self.events = load_events({due.event for due in needed if due.event})
        self.bundle_sizes = unread_bundles(needed) if facts.channel_class.replaces_bundles else {}

    def envelopes(self) -> list[Envelope]:
        facts, task_trace = self.facts, tracing.current()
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
                task_trace=task_trace,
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

    def rendered(self, members: list[Due]) -> list[Due]:
        return [due for line in self.lines(members)[0] for due in self.listed_members(line) or line[:1]]

    def is_thread(self, members: list[Due]) -> bool:
        key = self.facts.merge_key(members[0])
        return bool(key and key[0] == "thread") and all(
            self.facts.merge_key(due) == key for due in members[1:]
        )

    def lines(self, members: list[Due]) -> tuple[list[Line], int]:
        """List what a message shows, newest first, and count the rest. A thread shows no bundles."""
        is_thread, limit = self.is_thread(members), self.facts.channel_class.max_items
        # A notification that resurfaced while it waited has two deliveries. A bare address has no positions.
        distinct = {
            due.id if due.position is None else due.position: due for due in members if not due.purpose
        }
        lines = defaultdict[object, Line](list)
        newest_first = [due for _place, due in sorted(distinct.items(), reverse=True)]
        for due in sorted(newest_first, key=time_sent, reverse=True) if is_thread else newest_first:
            lines[due.id if is_thread else due.line].append(due)
        every = list(lines.values())
        shown = (
            every[:MAX_LINES]
            if members[0].user is None
            else self.cut(every, MAX_LINES if is_thread else limit)
        )
        return shown, len(distinct) - sum(map(len, shown))

    def listed_members(self, line: Line) -> list[Due]:
        """Choose the notifications of a line that are rendered one by one, if it is shown as a bundle."""
        if not ((self.facts.type_of(line[0]) or BaseType).body or self.may_attach(line[0])):
            return []
        return [due for [due] in self.cut([[due] for due in line], self.facts.channel_class.max_items)]

    def cut(self, lines: list[Line], limit: int | None) -> list[Line]:
        """Keep the first lines, and those of the rest that cannot be read in the inbox."""
        rest = lines[limit or len(lines) :]
        return lines[:limit] + [
            line for line in rest if line[0].state not in VISIBLE or self.may_attach(line[0])
        ]

    def may_attach(self, due: Due) -> bool:
        declared = self.facts.type_of(due) or BaseType
        return declared.overrides("prepare_email") and self.facts.merged_by(declared) != "recipient"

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
        item = row.item(due.address if due.user is None else due.user, size, strict=True)
        item.can_reply &= due.user is not None
        return item

    def fill(self, envelope: Envelope) -> None:
        """Render an envelope's message. This runs the types' own code."""
        message, members = envelope.message, envelope.deliveries
        shown, message.more = self.lines(members)
        sizes = (max(len(line), self.bundle_sizes.get((envelope.key, line[0].bundle), 0)) for line in shown)
        message[:] = [self.item(line[0], size) for line, size in zip(shown, sizes, strict=True)]
        message.members = {
            item.id: [self.item(due) for due in sorted(self.listed_members(line), key=time_sent)]
            for item, line in zip(message, shown, strict=True)
            if item.bundle_size > 1
        }
        message.thread_title = rendering.thread_title(message[0]) if self.is_thread(members) else ""
        message.types = self.types_of(members)
        if envelope.user is not None:
            switches, tenant = self.facts.switches, envelope.group.tenant or ""
            message.locked = {
                one for one in message.types if switches.is_fixed(one, envelope.channel, tenant)
            }
        message.tenant = message[0].tenant if message else None
        message.in_inbox = any(due.state in VISIBLE for due in members)
        if message and (digest := self.facts.digest_of(members[0])):
            message.digest = digest.every


def time_sent(due: Due) -> tuple[datetime, int]:
    """Order a conversation. The inbox's order will not do: a `send` overtakes a `publish` that waits for a worker."""
    return sql.moment(due.created_at or due.queued_at), due.event or 0


def load_events(event_ids: Collection[int | None]) -> dict[int | None, dict[str, Any]]:
    """Read what a `reading.Row` takes from each event."""
    events = Event.objects.filter(sql.Among("id", event_ids))
    found: Any = events.values("id", *reading.EVENT_FIELDS, revision=RawSQL(wordings.REVISION, []))
    for event in found:
        event["wordings"] = wordings.at(event.pop("revision"))
    return {event.pop("id"): event for event in found}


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
