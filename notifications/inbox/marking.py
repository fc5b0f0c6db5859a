"""What a user does to their own notifications. A call takes the same few statements for any number of rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.inbox import counts, reading
from notifications.inbox.listing import Filter, numbers
from notifications.inbox.reading import Scope
from notifications.models import LISTED, VISIBLE, Bundle, Cause, InboxState, Job, Notification, State
from notifications.signals import notifications_read
from notifications.types import ids, registry
from notifications.work import jobs, receivers

UNREAD, READ, ARCHIVED, SNOOZED, HIDDEN, DELETED = (
    f"{State[name]:d}" for name in ("UNREAD", "READ", "ARCHIVED", "SNOOZED", "HIDDEN", "DELETED")
)


@dataclass(frozen=True)
class Move:
    """What becomes of a row `n`, in SQL."""

    when: str  # the rows that it applies to
    state: str  # their new state
    sets: str  # their other new values
    reads: bool = False  # whether it sends `notifications_read`
    of_members: Move | None = None  # what becomes of the members behind a bundle's card `k`, if that differs


IS_VISIBLE = f"n.state IN ({numbers(VISIBLE)})"
KEEP_FOR_UNDO = "prior_state = n.state, prior_at = n.state_at"
READ_WITH_CARD = "n.read_at >= k.read_at AND coalesce(n.changed, k.changed) >= k.changed"

MARK_READ = Move(f"n.state = {UNREAD}", READ, "read_at = @now", reads=True)
# Opening a push or a mail reads a hidden notification too, which stops its other deliveries.
READ_HIDDEN = Move(f"n.state = {HIDDEN} AND n.read_at IS NULL", HIDDEN, "read_at = @now", reads=True)
MARK_UNREAD = Move(
    f"n.state IN ({READ}, {ARCHIVED}, {SNOOZED})",
    UNREAD,
    "read_at = NULL, state_at = NULL",
    # Members that were read before their card stay read.
    of_members=Move(
        f"n.state IN ({ARCHIVED}, {SNOOZED}) OR (n.state = {READ} AND {READ_WITH_CARD})",
        f"CASE WHEN n.read_at IS NULL OR {READ_WITH_CARD} THEN {UNREAD} ELSE {READ} END",
        f"state_at = NULL, read_at = CASE WHEN {READ_WITH_CARD} THEN NULL ELSE n.read_at END",
    ),
)
ARCHIVE = Move(
    f"n.state IN ({UNREAD}, {READ}, {SNOOZED})",
    ARCHIVED,
    f"read_at = coalesce(n.read_at, @now), state_at = @now, {KEEP_FOR_UNDO}",
    reads=True,
)
UNARCHIVE = Move(f"n.state = {ARCHIVED}", READ, "state_at = NULL")
SNOOZE_MEMBERS = Move(IS_VISIBLE, SNOOZED, "state_at = @until")
SNOOZE = Move(IS_VISIBLE, SNOOZED, "state_at = @until, read_at = NULL", of_members=SNOOZE_MEMBERS)
DELETE = Move(IS_VISIBLE, DELETED, f"state_at = @now, {KEEP_FOR_UNDO}")
UNDO = Move(
    f"n.state IN ({ARCHIVED}, {DELETED}) AND n.prior_state IS NOT NULL",
    "n.prior_state",
    f"""state_at = n.prior_at, prior_state = NULL, prior_at = NULL, read_at = CASE
        WHEN n.prior_state = {UNREAD} OR (n.prior_state = {SNOOZED} AND n.read_at = n.state_at) THEN NULL
        ELSE n.read_at END""",
)


class Rows(NamedTuple):
    """Some rows `n` of an inbox, perhaps found by a join with a subquery `k`."""

    where: str
    joined: str = ""

    def also(self, condition: str) -> Rows:
        return Rows(f"{self.where} AND {condition}", self.joined)

    def source(self) -> str:
        first = f"{self.joined} k CROSS JOIN" if self.joined else ""
        return f"{first} belfry_notification n WHERE {self.where}"


class Named(NamedTuple):
    """A row whose id the user has given."""

    slot: int
    born: int
    state: int
    bundle: int | None
    position: int
    changed: int | None
    read_at: datetime | None


class Edit:
    """Changes to one inbox that make one new version of it. It holds the inbox's lock from the start."""

    def __init__(self, scope: Scope, **values: Any) -> None:
        lock = f"SELECT version, unread_count FROM belfry_inbox WHERE user_id = @user {sql.for_update()}"
        [(self.version, self.unread_count)] = scope.run(lock) or [(0, 0)]
        self.scope, self.user = scope, scope.user
        self.values = {**scope._asdict(), "now": timezone.now(), "new": self.version + 1, **values}
        self.deltas: Counter[tuple[Key, str | None]] = Counter()
        self.bundles: set[int | None] = set()
        self.types_read: set[str] = set()
        self.moved = 0
        self.resets = False

    def find(self, wanted: set[UUID]) -> list[Named]:
        """Read the rows that these ids name."""
        if not wanted:
            return []
        rows = self.join({(ids.slot_of(id),) for id in wanted}, "n.slot = k.slot", slot="bigint")
        columns = ", ".join(f"n.{name}" for name in Named._fields)
        in_scope = f"n.state + 0 <= {DELETED} AND {self.scope.in_tenant()}"
        text = f"SELECT {columns} FROM {rows.source()} AND {in_scope}"
        found = map(Named._make, self.scope.run(text, **self.values))
        return [row for row in found if ids.notification_id(self.user, row.slot, row.born) in wanted]

    def join(self, keys: Iterable[tuple[Any, ...]], on: str, **db_types: str) -> Rows:
        """Select the rows that match these keys, which are the columns of `k`."""
        # The user is a column too. Given it as a constant, a planner may start from the whole inbox.
        text, params = sql.table([(self.user, *key) for key in keys], user_id=host.key_type(), **db_types)
        return Rows(f"n.user_id = k.user_id AND {on}", sql.name_params(text, params, self.values))

    def exactly(self, named: list[Named]) -> Rows:
        keys = [(row.slot, row.born) for row in named]
        return self.join(keys, "n.slot = k.slot AND n.born = k.born", slot="bigint", born="integer")

    def behind(self, cards: list[Named], *, changed_together: bool = False) -> Rows:
        """Select the older members that each of these rows stands for, as a bundle's card in its list.

        Those that joined later were not shown, so they are left alone.
        """
        newest = {
            (row.bundle, state): (row.position, row.changed or 0, sql.moment(row.read_at))
            for row in sorted(cards, key=lambda row: row.position)
            for state in (map(int, LISTED) if row.state in LISTED else [row.state])
        }
        changed = "n.changed + 0 = k.changed" if changed_together else "coalesce(n.changed, 0) <> @new"
        on = f"n.bundle = k.bundle AND n.state = k.state AND n.position + 0 < k.position AND {changed}"
        keys = [(*bundle, *card) for bundle, card in newest.items()]
        of_card = {"position": "integer", "changed": "integer", "read_at": "timestamptz"}
        return self.join(keys, on, bundle="bigint", state="smallint", **of_card)

    def move(self, rows: Rows, move: Move) -> None:
        """Count what a move does to these rows, and make it."""
        # With a join, `IS TRUE` keeps the planner from starting at all the rows that are in the state.
        rows = rows.also(f"({move.when}) IS TRUE" if rows.joined else f"({move.when})")
        gain = f"CAST(({move.state}) = {UNREAD} AS integer) - CAST(n.state = {UNREAD} AS integer)"
        text = f"SELECT n.tenant, n.bundle, count(*), sum({gain}) FROM {rows.source()} GROUP BY 1, 2"
        size = 0
        for tenant, bundle, count, delta in self.scope.run(text, **self.values):
            self.deltas[self.user, tenant] += delta
            self.bundles.add(bundle)
            size += count
        if size:
            self.write(rows, move, size)

    def read_everything(self) -> None:
        """Mark the whole inbox read. The stored counts say what this changes, which saves a pass over the rows."""
        self.write(Rows(f"n.user_id = @user AND {MARK_READ.when}"), MARK_READ, self.unread_count)
        if self.moved:
            self.deltas.update(emptied(self.scope, self.moved))
            unread = Bundle.objects.filter(user=self.user, state=State.UNREAD)
            self.bundles.update(unread.values_list("key", flat=True))

    def read_hidden(self, rows: Rows) -> int:
        """Mark read the rows that went by other channels only. No list shows them, so this makes no new version."""
        return self.update(rows.also(READ_HIDDEN.when), READ_HIDDEN)

    def write(self, rows: Rows, move: Move, size: int) -> None:
        # Past the limit every client must load the list again, so rows that are read need not say that they changed.
        resets = move is MARK_READ and size > conf.MAX_CHANGES
        self.resets |= resets
        changed = "" if resets else ", changed = @new"
        self.moved += self.update(rows, move, f", state = {move.state}{changed}")

    def update(self, rows: Rows, move: Move, more: str = "") -> int:
        if move.reads and notifications_read.receivers:
            unread = f"SELECT n.event_id FROM {rows.source()} AND n.read_at IS NULL"
            types = f"SELECT DISTINCT type FROM belfry_event WHERE id IN ({unread})"
            self.types_read.update(name for (name,) in sql.run(*sql.bind(types, self.values)))
        joined = f"FROM {rows.joined} k" if rows.joined else ""
        text = f"UPDATE belfry_notification AS n SET {move.sets} {more} {joined} WHERE {rows.where}"
        return sql.update(*sql.bind(text, self.values))

    def finish(self, cause: Cause | None) -> int:
        """Store the new counts and version, and return how many rows were moved."""
        for name in sorted(self.types_read & registry.declared.keys()):
            receivers.signal_after_commit(notifications_read, registry.declared[name], [self.user])
        if self.moved:
            counts.count(self.deltas, cause=cause)
            if self.resets:
                InboxState.objects.filter(user=self.user).update(floor=self.version + 1)
            counts.recount_bundles([self.user], self.bundles)
            counts.announce([self.user])
        return self.moved


def change(scope: Scope, given: Any, move: Move, bundled: bool, **values: Any) -> int:
    """Move the rows that the ids name and, with `bundled`, the members behind them."""
    wanted = ids.parse_all(given)
    with transactions.atomic():
        edit = Edit(scope, **values)
        if named := edit.find(wanted):
            edit.move(edit.exactly(named), move)
        if bundled and (cards := cards_among(named, move)):
            edit.move(edit.behind(cards, changed_together=move is UNDO), move.of_members or move)
        return edit.finish(Cause.RESTORED if move is UNDO else None)


def cards_among(named: list[Named], move: Move) -> list[Named]:
    """Pick the rows that stand for a bundle. A deleted one does so only when the deletion is taken back."""
    return [row for row in named if row.bundle is not None and (row.state != State.DELETED or move is UNDO)]


def mark_read(scope: Scope, given: Any, bundled: bool) -> int:
    """Do as `change`, but also reach hidden rows, and leave large bundles to a job."""
    wanted = ids.parse_all(given)
    with transactions.atomic():
        edit = Edit(scope)
        if not (named := edit.find(wanted)):
            return 0
        cards = cards_among(named, MARK_READ) if bundled else []
        queued = queue_large_bundles(edit, cards) if cards else {}
        parts = [edit.exactly(named)]
        if small := [card for card in cards if card not in queued]:
            parts.append(edit.behind(small))
        for rows in parts:
            edit.move(rows, MARK_READ)
        count = sum(map(edit.read_hidden, parts)) if any(row.state == State.HIDDEN for row in named) else 0
        count += edit.finish(Cause.READ_ONE if len(wanted) == edit.moved == 1 else Cause.READ_MANY)
    if queued:
        jobs.run_after_commit(list(queued.values()))
    return count


def queue_large_bundles(edit: Edit, cards: list[Named]) -> dict[Named, Job]:
    """Queue a job for each bundle with more than two chunks of unread members, so that the user does not wait."""
    in_order = sorted(cards, key=lambda card: card.position)
    newest = {card.bundle: card for card in in_order if card.state in LISTED}
    unread = Bundle.objects.filter(sql.Among("key", newest), user=edit.user, state=State.UNREAD)
    large = [newest[bundle.key] for bundle in unread.filter(size__gt=2 * conf.chunk_size())]
    return {
        card: jobs.add(
            Job.Kind.READ,
            users=[edit.user],
            arguments={"bundle": card.bundle, "version": edit.version},
            cursor=card.position,
        )
        for card in large
    }


def read_bundle_step(job: Job) -> bool:
    """Mark the next members of a large bundle read, except any changed since. Says whether there may be more."""
    edit, size = Edit(Scope(job.users[0]), below=job.cursor, **job.arguments), 2 * conf.chunk_size()
    unread = Rows(f"n.user_id = @user AND n.state = {UNREAD} AND n.bundled = TRUE AND n.position < @below")
    members = unread.also("n.bundle + 0 = @bundle AND coalesce(n.changed, 0) <= @version")
    last = f"SELECT n.position FROM {members.source()} ORDER BY n.position DESC LIMIT 1 OFFSET {size:d}"
    [(lowest,)] = sql.run(*sql.bind(last, edit.values)) or [(None,)]
    edit.move(members if lowest is None else members.also(f"n.position >= {lowest:d}"), MARK_READ)
    edit.finish(Cause.READ_MANY)
    job.cursor = lowest
    return lowest is not None


def mark_all_read(scope: Scope, up_to: int, wanted: Filter) -> int:
    """Mark read the rows that match a filter, and that had arrived by a version."""
    values = {**wanted.values, "below": min(up_to + 1, conf.MAX_VERSION)}
    # Where few events match, their rows are found from them, and not by a walk through all that is unread.
    few = conf.chunk_size() // 5
    if wanted and wanted.count_events(few) < few:
        rows = f"{wanted.held_rows()} AND n.position + 0 < @below AND {scope.in_tenant()}"
        found = f"(SELECT n.user_id, n.slot, n.born FROM {rows} AND n.read_at IS NULL AND n.state + 0 <= {HIDDEN})"
        # Hosts call this on each view of a subject, and mostly there is nothing to take a lock for.
        if not sql.run(*sql.bind(f"SELECT 1 FROM {found} k LIMIT 1", scope._asdict() | values)):
            return 0
        parts = [Rows("n.user_id = k.user_id AND n.slot = k.slot AND n.born = k.born", found)]
    else:
        own = Rows(f"n.user_id = @user AND {wanted.on_row()}")
        kinds = ("n.bundled = FALSE", "n.bundled = TRUE")
        parts = [own.also(f"{kind} AND {part}") for kind in kinds for part in scope.ranges()]
    with transactions.atomic():
        edit = Edit(scope, **values)
        if not wanted and scope.tenant is None and up_to >= edit.version:
            edit.read_everything()
        else:
            for part in parts:
                edit.move(part, MARK_READ)
        hidden = sum(map(edit.read_hidden, parts)) if wanted else 0
        return hidden + edit.finish(Cause.READ_ALL if edit.moved == edit.unread_count else Cause.READ_MANY)


def emptied(scope: Scope, unread: int) -> counts.Deltas:
    """Work out the change in each count when none of a scope's `unread` rows is unread any longer."""
    user, by_tenant = scope.user, reading.unread_by_tenant(scope)
    return {(user, None): sum(by_tenant.values()) - unread} | {(user, id): -n for id, n in by_tenant.items()}


def clear(scope: Scope) -> None:
    user, tenant = scope
    own = Q(user=user) if tenant is None else Q(user=user) & (Q(tenant=None) | Q(tenant__in=["", tenant]))
    with transactions.atomic():
        locks.inbox(user)
        counts.count(emptied(scope, reading.badge(scope).unread_count))
        event_ids = list(Notification.objects.filter(own).values_list("event", flat=True))
        Notification.objects.filter(own).delete()
        Bundle.objects.filter(own).delete()
        for some in sql.chunked(event_ids):
            counts.delete_unused_events(some)
        counts.reset_clients([user], jump=0)


jobs.register(Job.Kind.READ, jobs.stepwise(read_bundle_step))
