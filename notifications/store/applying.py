"""Applies one event to one chunk of inboxes. A single send is a chunk of one."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from notifications.models import LIVE, Cause, Event, Job, Notification, State
from notifications.signals import notifications_created
from notifications.store import bundles, ledger, outbox, preferences, retracting, sql, transactions, users
from notifications.store.rules import Held, Outcome, decide
from notifications.store.users import Key
from notifications.types import NotificationType, Result


class Chunk:
    """Lives for one transaction."""

    def __init__(self, kind: type[NotificationType], event: Event, keys: Collection[Key]) -> None:
        self.kind, self.event, self.size = kind, event, len(keys)
        self.now = timezone.now()
        self.bundle = bundles.key_for(event) if kind.bundle_text else None
        expired = event.expires_at is not None and event.expires_at <= self.now
        self.channels = {} if expired else preferences.wanted(kind, event.topic, keys)
        self.shown = self.channels.pop("inbox", set())

    def apply(self) -> Result:
        wanted = self.shown.union(*self.channels.values())
        reached = ledger.expect_one_unread(sorted(wanted)) if wanted else []
        # Under the locks, so that of two sends with one key, the second sees the first.
        held = self.held(reached) if reached and self.event.key else {}

        outcomes: dict[Outcome, list[Key]] = defaultdict(list)
        for user, notification in held.items():
            outcomes[decide(self.event, notification, resurface=self.kind.resurface, now=self.now)].append(
                user
            )
        superseded = outcomes[Outcome.CREATE] + outcomes[Outcome.REPLACE]
        staying = held.keys() - superseded
        new = [user for user in reached if user not in staying] if staying else reached
        restored, resurfaced = outcomes[Outcome.RESTORE], outcomes[Outcome.RESURFACE]

        ledger.adjust(staying, version=-1, unread=-1)
        self.change(superseded, state=State.GONE, state_at=self.now)
        self.insert(new)
        self.change(outcomes[Outcome.UPDATE], event=self.event)
        self.bring_back([user for user in restored if held[user].read], read=True, cause=Cause.RESTORED)
        self.bring_back([user for user in restored if not held[user].read], cause=Cause.RESTORED)
        self.bring_back(resurfaced)
        self.outrank_older_events(outcomes[Outcome.REPEAT])

        alerted = new + resurfaced
        for channel, keys in self.channels.items():
            outbox.add(
                self.kind, self.event, channel, keys.intersection(alerted), keys.intersection(restored)
            )
        transactions.signal_after_commit(notifications_created, self.kind, alerted)

        replaced = len(outcomes[Outcome.REPLACE])
        created, updated = (
            len(new) - replaced + len(restored),
            len(outcomes[Outcome.UPDATE]) + len(resurfaced),
        )
        return Result(created, updated, replaced, skipped=self.size - created - updated - replaced)

    def held(self, keys: list[Key]) -> dict[Key, Held]:
        where, packed = users.among("user_id", keys)
        # The first event with a key, which is the usual one, need not look into any inbox.
        rows = sql.run(
            f"""SELECT user_id, event_id, state, read_at IS NOT NULL, state_at FROM belfry_notification
                WHERE slot = %s AND {where} AND state <> {State.GONE:d}
                AND EXISTS (SELECT 1 FROM belfry_event WHERE slot = %s AND id <> %s)""",
            [self.event.slot, packed, self.event.slot, self.event.pk],
        )
        if not rows:
            return {}
        events = Event.objects.defer("payload").in_bulk({row[1] for row in rows})
        held = {
            users.key(user): Held(events[event], state, bool(read), sql.moment(state_at))
            for user, event, state, read, state_at in rows
        }
        # A retraction that is still on its way came first, so it takes effect first.
        pending = retracting.pending(events)
        retracted = [
            user for user, one in held.items() if one.state in LIVE and pending.covers(one.event.pk, user)
        ]
        self.change(retracted, state=State.RETRACTED, state_at=self.now)
        for user in retracted:
            held[user] = held[user]._replace(state=State.RETRACTED, state_at=self.now)
        return held

    def insert(self, keys: list[Key]) -> None:
        shown, hidden = self.split(keys)
        for state, owners in ((State.UNREAD, shown), (State.HIDDEN, hidden)):
            if not owners:
                continue
            where, packed = users.among("user_id", owners)
            sql.run(
                f"""INSERT INTO belfry_notification
                        (slot, event_id, created_at, bundle, bundled, state, user_id, born, position)
                    SELECT %s, %s, %s, %s, %s, {state:d}, user_id, version, version FROM belfry_inbox WHERE {where}""",
                [
                    self.event.slot,
                    self.event.pk,
                    self.event.created_at,
                    self.bundle,
                    self.bundle is not None,
                    packed,
                ],
            )
        ledger.adjust(hidden, unread=-1)
        if shown and self.bundle is not None:
            bundles.count_arrival(shown, self.bundle)
        ledger.announce(shown)

    def bring_back(self, keys: list[Key], *, read: bool = False, cause: Cause | None = None) -> None:
        shown, hidden = self.split(keys)
        for state, owners in ((State.READ if read else State.UNREAD, shown), (State.HIDDEN, hidden)):
            self.change(
                owners,
                on_top=True,
                cause=cause,
                state=state,
                state_at=None,
                event=self.event,
                created_at=self.event.created_at,
                bundle=self.bundle,
                bundled=self.bundle is not None,
                **({} if read else {"read_at": None}),
            )

    def outrank_older_events(self, keys: list[Key]) -> None:
        """A repeat changes nothing, yet an older event that is still on its way must not overwrite it."""
        if keys and Job.objects.filter(~Q(event=self.event), event__slot=self.event.slot).exists():
            self.rows(keys).update(event=self.event)

    def split(self, keys: list[Key]) -> tuple[list[Key], list[Key]]:
        """Those who have the inbox on, and the others."""
        if self.shown.issuperset(keys):
            return keys, []
        return [user for user in keys if user in self.shown], [
            user for user in keys if user not in self.shown
        ]

    def change(self, keys: list[Key], **columns: Any) -> None:
        if keys:
            ledger.change(self.rows(keys), **columns)

    def rows(self, keys: list[Key]) -> QuerySet[Notification]:
        return Notification.objects.filter(sql.Among("user", keys), slot=self.event.slot).exclude(
            state=State.GONE
        )
