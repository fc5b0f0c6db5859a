"""Applies events to inboxes. One pass serves a single send, a chunk of a fan-out, and a burst of small sends."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.dispatch import Signal
from django.utils import timezone

from notifications.db import host, sql
from notifications.db.host import Key
from notifications.inbox import counts, retracting, rules
from notifications.inbox.counts import Entry
from notifications.inbox.rules import Outcome
from notifications.models import LIVE, Cause, Event, Job, State
from notifications.preferences.switches import Switches
from notifications.signals import notifications_created
from notifications.types import registry
from notifications.types.base import BaseType, Result
from notifications.work import jobs, receivers

# Sent inside the transaction that writes the notifications, with their `alerts`.
alerted = Signal()

NEW = (Outcome.CREATE, Outcome.REPLACE)
BACK_ON_TOP = (Outcome.RESTORE, Outcome.RESURFACE)
# A replaced row counts in the admin's figures under its event's type, so that event goes only when the row does.
KEEP_EVENT = (Outcome.SKIP, *NEW)
# From this many recipients, it pays to ask first whether any other event has had the key.
MANY = 50


class Send(NamedTuple):
    notification_type: type[BaseType]
    event: Event
    users: list[Key]


class Alert(NamedTuple):
    """An event that some users are to be told of by one channel other than the inbox."""

    notification_type: type[BaseType]
    event: Event
    channel: str
    users: Collection[Key]
    # The users whose retracted notification is back. Only what the retraction dropped is sent again.
    restored: Collection[Key]


def apply(sends: Sequence[Send]) -> Result:
    """Write these sends to the inboxes as if one after another, in the caller's transaction."""
    return sum((Pass(part).apply() for part in without_repeats(sends)), Result())


def without_repeats(sends: Sequence[Send]) -> Iterator[Sequence[Send]]:
    """Split the sends into runs in which no user gets a key twice, as the rules must see the first one's row."""
    start, seen = 0, dict[int, set[Key]]()
    for index, (_, event, keys) in enumerate(sends):
        if event.key and len(sends) > 1:
            if not seen.get(event.slot, set()).isdisjoint(keys):
                yield sends[start:index]
                start, seen = index, {}
            seen.setdefault(event.slot, set()).update(keys)
    if sends:
        yield sends[start:]


class Plan:
    """What one send does to each of its users."""

    def __init__(self, send: Send, switches: Switches, now: datetime) -> None:
        self.notification_type, self.event, self.asked = send
        expired = self.event.expires_at is not None and self.event.expires_at <= now
        self.channels = {} if expired else switches.wanting(self.asked, self.notification_type, self.event)
        self.shown = self.channels.pop("inbox", set())
        wanted = self.shown.union(*self.channels.values()) if self.channels else self.shown
        self.reached = self.asked
        if len(wanted) < len(self.asked):
            self.reached = [user for user in self.asked if user in wanted]
        self.bundle = counts.bundle_key(self.event) if self.notification_type.bundle_text else None
        self.held: list[tuple[Entry, Outcome]] = []  # the rows that already have its key
        self.new = self.reached
        self.below: dict[Key, int] = {}  # how many later sends of the pass go on top of this one

    def rows(self, *outcomes: Outcome) -> list[Entry]:
        return [row for row, outcome in self.held if outcome in outcomes]

    def users(self, *outcomes: Outcome) -> list[Key]:
        return [row.user for row, outcome in self.held if outcome in outcomes]


class Pass:
    """Applies sends in which no user gets one key twice, in a number of statements that does not depend on them."""

    def __init__(self, sends: Sequence[Send]) -> None:
        self.now = timezone.now()
        everyone = sorted({user for one in sends for user in one.users}) if sends[1:] else sends[0].users
        channels = {name for send in sends for name in send.notification_type.channels}
        switches = Switches(everyone, [send.event for send in sends], channels)
        self.plans = [Plan(send, switches, self.now) for send in sends]

    def apply(self) -> Result:
        keys: list[Key] = []
        tenants: list[str | None] = []
        for plan in self.plans:
            keys += plan.reached
            tenants += [plan.event.tenant_id] * len(plan.reached)
        counts.reserve(keys, tenants)
        # Under the locks, so that of two sends with one key, the second sees the first.
        self.decide()
        self.correct_counts()
        self.put_in_order()

        counts.change(self.rows(*NEW), state=State.GONE, state_at=self.now)
        self.update_in_place()
        self.insert()
        self.bring_back()
        let_go = {row.event_id for plan in self.plans for row, to in plan.held if to not in KEEP_EVENT}
        unreached = {plan.event.pk for plan in self.plans if not plan.new and is_disposable(plan.event)}
        counts.delete_unused_events(let_go | unreached)
        self.alert()
        return self.result()

    def rows(self, *outcomes: Outcome) -> list[Entry]:
        return [row for plan in self.plans if plan.held for row in plan.rows(*outcomes)]

    def decide(self) -> None:
        """Find the rows that already hold the sends' keys, and what the rules do to each."""
        plans = filter(may_be_held, self.plans)
        places = {(plan.event.slot, user): plan for plan in plans for user in plan.reached}
        if not (holders := counts.holding(places)):
            return
        events = jobs.load_events({row.event_id for row in holders}, rules.EVENT_COLUMNS)
        # A retraction that is still on its way came first, so it takes effect first.
        pending = retracting.pending(events)
        retracted = [row for row in holders if row.state in LIVE and pending.covers(row.event_id, row.user)]
        if counts.change(retracted, state=State.RETRACTED, state_at=self.now):
            holders = counts.holding(places)
        for row in holders:
            plan = places[row.slot, row.user]
            resurface = plan.notification_type.resurface
            outcome = rules.decide(plan.event, row, events[row.event_id], resurface=resurface, now=self.now)
            plan.held.append((row, outcome))
        for plan in self.plans:
            plan.new = host.without(plan.reached, (row.user for row, to in plan.held if to not in NEW))

    def correct_counts(self) -> None:
        """Take back what `counts.reserve` has counted for the rows that turn out to be hidden, or not new."""
        unread: Counter[tuple[Key, str | None]] = Counter()
        versions: Counter[Key] = Counter()
        for plan in self.plans:
            hidden = [user for user in plan.new if user not in plan.shown] if plan.channels else []
            for user in hidden:
                unread[user, plan.event.tenant_id] -= 1
            for row, outcome in plan.held:
                if outcome not in NEW:
                    unread[row.user, plan.event.tenant_id] -= 1
                    versions[row.user] -= outcome not in BACK_ON_TOP
        counts.count(unread, version=versions)

    def put_in_order(self) -> None:
        """Give each new row its place below those of the later sends to the same user."""
        later: dict[Key, int] = {}
        for plan in reversed(self.plans if len(self.plans) > 1 else []):
            for user in plan.new + plan.users(*BACK_ON_TOP):
                plan.below[user] = later.get(user, 0)
                later[user] = plan.below[user] + 1

    def update_in_place(self) -> None:
        def point_at_new_events(outcome: Outcome) -> None:
            event_ids = [plan.event.pk for plan in self.plans for _ in plan.rows(outcome)]
            events = ("bigint", event_ids)
            counts.write(self.rows(outcome), {"aged": None}, "event_id = k.event", event=events)

        if counts.change(self.rows(Outcome.UPDATE)):
            point_at_new_events(Outcome.UPDATE)
        # A repeat changes nothing, yet an older event that is still on its way must not overwrite it.
        if slots := {row.slot for row in self.rows(Outcome.REPEAT)}:
            others = Job.objects.exclude(sql.Among("event", [plan.event.pk for plan in self.plans]))
            if others.filter(sql.Among("event__slot", slots)).exists():
                point_at_new_events(Outcome.REPEAT)

    def insert(self) -> None:
        values: dict[str, list[Any]] = defaultdict(list)
        shown: list[Key] = []
        for plan in self.plans:
            event, count = plan.event, len(plan.new)
            listed = [user for user in plan.new if user in plan.shown] if plan.channels else plan.new
            shown += listed
            values["user_id"] += plan.new
            values["below"] += [plan.below[user] for user in plan.new] if plan.below else [0] * count
            if len(listed) == count:
                values["state"] += [State.UNREAD.value] * count
            else:
                values["state"] += [int(State.UNREAD if u in plan.shown else State.HIDDEN) for u in plan.new]
            values["slot"] += [event.slot] * count
            values["event_id"] += [event.pk] * count
            values["created_at"] += [event.created_at] * count
            values["bundle"] += [plan.bundle] * count
            values["tenant"] += [event.tenant_id] * count
        if not values["user_id"]:
            return
        db_types = {"user_id": host.key_type(), "created_at": "timestamptz", "tenant": "text"}
        given, params = sql.columns(**{name: (db_types.get(name, "bigint"), values[name]) for name in values})
        rows = f"""SELECT k.slot, k.event_id, k.created_at, k.bundle, k.bundle IS NOT NULL AS bundled, k.state,
                          i.user_id, i.version - k.below AS born, i.version - k.below AS position,
                          coalesce(k.tenant, CASE WHEN i.tenants_since IS NOT NULL THEN '' END) AS tenant
                   FROM {given} k CROSS JOIN belfry_inbox i WHERE i.user_id = k.user_id"""
        columns = "slot, event_id, created_at, bundle, bundled, state, user_id, born, position, tenant"
        sql.run_prepared(f"INSERT INTO belfry_notification ({columns}) {rows}", params)
        if any(plan.bundle for plan in self.plans):
            counts.count_in_bundles(rows, params)
        counts.announce(shown if len(self.plans) == 1 else set(shown))

    def bring_back(self) -> None:
        """Move the rows that are restored or that resurface to the top of their lists."""
        alike = defaultdict(list)
        for plan in self.plans:
            for row, outcome in plan.held:
                if outcome in BACK_ON_TOP:
                    read = bool(row.read) and outcome == Outcome.RESTORE
                    listed = State.READ if read else State.UNREAD
                    state = listed if row.user in plan.shown else State.HIDDEN
                    alike[state, read, row.state == State.RETRACTED].append((plan, row))
        for (state, read, was_retracted), pairs in alike.items():
            afresh = ["state_at", "answer_id", "prior_state", "aged", *["read_at"] * (not read)]
            counts.put_on_top(
                [row for _, row in pairs],
                [plan.below.get(row.user, 0) for plan, row in pairs],
                {"state": state, **dict.fromkeys(afresh)},
                "event_id = k.event, created_at = k.sent_at, bundle = k.bundle, bundled = k.bundle IS NOT NULL",
                cause=Cause.RESTORED if was_retracted else None,
                event=("bigint", [plan.event.pk for plan, _ in pairs]),
                sent_at=("timestamptz", [plan.event.created_at for plan, _ in pairs]),
                bundle=("bigint", [plan.bundle for plan, _ in pairs]),
            )

    def alert(self) -> None:
        """Tell the outbox and the host's receivers of what is new."""
        alerts: list[Alert] = []
        by_type: dict[type[BaseType], list[Key]] = defaultdict(list)
        for plan in self.plans:
            told, restored = plan.new + plan.users(Outcome.RESURFACE), plan.users(Outcome.RESTORE)
            by_type[plan.notification_type] += told
            for channel, wanted in plan.channels.items():
                reached, back = [user for user in told if user in wanted], wanted.intersection(restored)
                if reached or back:
                    alerts.append(Alert(plan.notification_type, plan.event, channel, reached, back))
        if alerts:
            alerted.send(None, alerts=alerts)
        for notification_type, keys in by_type.items() if notifications_created.receivers else ():
            receivers.signal_after_commit(notifications_created, notification_type, keys)

    def result(self) -> Result:
        result = Result()
        for plan in self.plans:
            result.created += len(plan.new)
            result.skipped += len(plan.asked)
            for row, outcome in plan.held:
                if outcome == Outcome.REPLACE:
                    result.created, result.replaced = result.created - 1, result.replaced + 1
                elif outcome in BACK_ON_TOP and row.state == State.RETRACTED:
                    result.created += 1
                elif outcome in (Outcome.UPDATE, Outcome.RESURFACE):
                    result.updated += 1
        result.skipped -= result.created + result.updated + result.replaced
        return result


def is_disposable(event: Event) -> bool:
    """Say whether an event is deleted at once if it reaches nobody. If not, retention deletes it."""
    return not getattr(registry.declared.get(event.type), "keeps_unreached", False)


def may_be_held(plan: Plan) -> bool:
    """Say whether any inbox may hold the key. The first event with a key, which is the usual one, need not look."""
    event = plan.event
    others = "SELECT 1 FROM belfry_event WHERE slot = %s AND id <> %s LIMIT 1"
    return bool(event.key and (len(plan.reached) < MANY or sql.run(others, [event.slot, event.pk])))
