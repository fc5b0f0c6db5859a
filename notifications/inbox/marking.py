"""What a user does to their own notifications. A call takes the same few statements for any number of rows."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Q
from django.utils import timezone

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.inbox import ledger, listing, reading
from notifications.inbox.listing import numbers
from notifications.models import LISTED, VISIBLE, Bundle, Cause, InboxState, Job, Notification, State
from notifications.signals import notifications_read
from notifications.types import arguments, ids, registry
from notifications.work import jobs

UNREAD, READ, ARCHIVED, SNOOZED, HIDDEN, DELETED = (
    f"{State[name]:d}" for name in ("UNREAD", "READ", "ARCHIVED", "SNOOZED", "HIDDEN", "DELETED")
)


class Move(NamedTuple):
    """What becomes of a row `n`, in SQL."""

    when: str
    state: str
    sets: str
    reads: bool = False


IS_VISIBLE = f"n.state IN ({numbers(VISIBLE)})"
KEEP_FOR_UNDO = "prior_state = n.state, prior_at = n.state_at"

MARK_READ = Move(f"n.state = {UNREAD}", READ, "read_at = @now", reads=True)
# Opening a push or a mail reads a hidden notification too, which stops its other deliveries.
READ_HIDDEN = Move(f"n.state = {HIDDEN} AND n.read_at IS NULL", HIDDEN, "read_at = @now", reads=True)
MARK_UNREAD = Move(f"n.state IN ({READ}, {ARCHIVED}, {SNOOZED})", UNREAD, "read_at = NULL, state_at = NULL")
# For the members behind a card `k`: those that were read before it stay read.
READ_WITH_CARD = "n.read_at >= k.read_at AND coalesce(n.changed, k.changed) >= k.changed"
MARK_UNREAD_AS_BEFORE = Move(
    f"n.state IN ({ARCHIVED}, {SNOOZED}) OR (n.state = {READ} AND {READ_WITH_CARD})",
    f"CASE WHEN n.read_at IS NULL OR {READ_WITH_CARD} THEN {UNREAD} ELSE {READ} END",
    f"state_at = NULL, read_at = CASE WHEN {READ_WITH_CARD} THEN NULL ELSE n.read_at END",
)
ARCHIVE = Move(
    f"n.state IN ({UNREAD}, {READ}, {SNOOZED})",
    ARCHIVED,
    f"read_at = coalesce(n.read_at, @now), state_at = @now, {KEEP_FOR_UNDO}",
    reads=True,
)
UNARCHIVE = Move(f"n.state = {ARCHIVED}", READ, "state_at = NULL")
SNOOZE = Move(IS_VISIBLE, SNOOZED, "read_at = NULL, state_at = @until")
SNOOZE_AS_IT_IS = Move(IS_VISIBLE, SNOOZED, "state_at = @until")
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
    values: dict[str, Any] = {}

    def source(self) -> str:
        first = f"{self.joined} k CROSS JOIN" if self.joined else ""
        return f"{first} belfry_notification n WHERE {self.where}"


class Named(NamedTuple):
    slot: int
    born: int
    state: int
    bundle: int | None
    position: int
    changed: int | None
    read_at: datetime | None


class Edit:
    """Changes to one inbox that make one new version of it. It holds the lock from the start."""

    def __init__(self, user: Key, tenant: str | None, **values: Any) -> None:
        found = sql.run_prepared(
            f"SELECT version, unread_count FROM belfry_inbox WHERE user_id = %s {sql.for_update()}", [user]
        )
        self.user = user
        self.version: int = found[0][0] if found else 0
        self.unread_count: int = found[0][1] if found else 0
        self.values = {
            "user": user,
            "tenant": tenant,
            "now": timezone.now(),
            "new": self.version + 1,
            **values,
        }
        self.in_tenant = reading.within(tenant)
        self.deltas: Counter[tuple[Key, str | None]] = Counter()
        self.bundles: set[int | None] = set()
        self.types_read: set[str] = set()
        self.moved = 0
        self.resets = False

    def bound(self, text: str, rows: Rows) -> tuple[str, list[Any]]:
        return sql.bind(text, self.values | rows.values)

    def named(self, wanted: set[Any]) -> list[Named]:
        """Find the rows that these ids name."""
        if not wanted:
            return []
        rows = self.given({(ids.slot_of(id),) for id in wanted}, "n.slot = k.slot", slot="bigint")
        columns = ", ".join(f"n.{name}" for name in Named._fields)
        text = f"SELECT {columns} FROM {rows.source()} AND n.state + 0 <= {DELETED} AND {self.in_tenant}"
        found = map(Named._make, sql.run_prepared(*self.bound(text, rows)))
        return [row for row in found if ids.notification_id(self.user, row.slot, row.born) in wanted]

    def given(self, keys: Iterable[tuple[Any, ...]], join: str, **db_types: str) -> Rows:
        # The user is a column: given it as a constant, a planner may start from the whole inbox.
        text, params = sql.table([(self.user, *key) for key in keys], user_id=host.key_type(), **db_types)
        values = {f"given{index}": value for index, value in enumerate(params)}
        return Rows(f"n.user_id = k.user_id AND {join}", text % tuple(f"@{name}" for name in values), values)

    def exactly(self, named: list[Named]) -> Rows:
        keys = [(row.slot, row.born) for row in named]
        return self.given(keys, "n.slot = k.slot AND n.born = k.born", slot="bigint", born="integer")

    def behind(self, cards: list[Named], *, changed_together: bool) -> Rows:
        """Select the older members that each of these rows stands for, as a bundle's card in its list.

        Those that joined later were not shown, so they are left alone.
        """
        newest = {
            (row.bundle, state): (row.position, row.changed or 0, sql.moment(row.read_at))
            for row in sorted(cards, key=lambda row: row.position)
            for state in (map(int, LISTED) if row.state in LISTED else [row.state])
        }
        join = "n.bundle = k.bundle AND n.state = k.state AND n.position + 0 < k.position"
        join += (
            " AND n.changed + 0 = k.changed" if changed_together else " AND coalesce(n.changed, 0) <> @new"
        )
        keys = [(*bundle, *card) for bundle, card in newest.items()]
        return self.given(
            keys,
            join,
            bundle="bigint",
            state="smallint",
            position="integer",
            changed="integer",
            read_at="timestamptz",
        )

    def move(self, rows: Rows, move: Move) -> None:
        """Count what a move does to these rows, and make it."""
        # With a join, `IS TRUE` keeps the planner from starting at all the rows that are in the state.
        rows = rows._replace(where=f"{rows.where} AND ({move.when}) {'IS TRUE' if rows.joined else ''}")
        gain = f"CAST(({move.state}) = {UNREAD} AS integer) - CAST(n.state = {UNREAD} AS integer)"
        text = f"SELECT n.tenant, n.bundle, count(*), sum({gain}) FROM {rows.source()} GROUP BY 1, 2"
        size = 0
        for tenant, bundle, count, delta in sql.run_prepared(*self.bound(text, rows)):
            self.deltas[self.user, tenant] += delta
            self.bundles.add(bundle)
            size += count
        if size:
            self.write(rows, move, size)

    def write(self, rows: Rows, move: Move, size: int) -> None:
        # Past the limit every client must load the list again, so rows that are read need not say that they changed.
        resets = move is MARK_READ and size > conf.MAX_CHANGES
        self.resets |= resets
        self.moved += self.update(
            rows, move, f", state = {move.state}" + ("" if resets else ", changed = @new")
        )

    def read_hidden(self, rows: Rows) -> int:
        """Read the rows that went by other channels only. No list shows them, so this makes no new version."""
        return self.update(rows._replace(where=f"{rows.where} AND {READ_HIDDEN.when}"), READ_HIDDEN)

    def update(self, rows: Rows, move: Move, more: str = "") -> int:
        if move.reads and notifications_read.receivers:
            unread = f"SELECT n.event_id FROM {rows.source()} AND n.read_at IS NULL"
            found = sql.run(
                *self.bound(f"SELECT DISTINCT type FROM belfry_event WHERE id IN ({unread})", rows)
            )
            self.types_read.update(name for (name,) in found)
        joined = f"FROM {rows.joined} k" if rows.joined else ""
        text = f"UPDATE belfry_notification AS n SET {move.sets} {more} {joined} WHERE {rows.where}"
        return sql.update(*self.bound(text, rows))

    def finish(self, cause: Cause | None = None) -> int:
        """Store the new counts and version, and return how many rows were moved."""
        for name in sorted(self.types_read & registry.declared.keys()):
            jobs.signal_after_commit(notifications_read, registry.declared[name], [self.user])
        if self.moved:
            ledger.count(self.deltas, cause=cause)
            if self.resets:
                InboxState.objects.filter(user=self.user).update(floor=self.version + 1)
            ledger.recount_bundles([self.user], self.bundles)
            ledger.announce([self.user])
        return self.moved


def change(
    user: Key,
    tenant: str | None,
    given: Any,
    bundled: bool,
    move: Move,
    of_members: Move | None = None,
    **values: Any,
) -> int:
    """Move the rows that the ids name and, with `bundled`, the members behind them."""
    wanted = ids.parse_all(given)
    with transactions.atomic():
        edit = Edit(user, tenant, **values)
        if not (named := edit.named(wanted)):
            return 0
        # A deleted row is no card, except to take the deletion back.
        members = (row for row in named if bundled and row.bundle is not None)
        cards = [row for row in members if row.state != State.DELETED or move is UNDO]
        queued = queue_large_bundles(edit, cards) if cards and move is MARK_READ else {}
        parts = [(edit.exactly(named), move)]
        if cards := [card for card in cards if card not in queued]:
            parts.append((edit.behind(cards, changed_together=move is UNDO), of_members or move))
        for rows, each in parts:
            edit.move(rows, each)
        if move is not MARK_READ:
            return edit.finish(Cause.RESTORED if move is UNDO else None)
        has_hidden = any(row.state == State.HIDDEN for row in named)
        count = sum(edit.read_hidden(rows) for rows, _move in parts) if has_hidden else 0
        count += edit.finish(Cause.READ_ONE if len(wanted) == edit.moved == 1 else Cause.READ_MANY)
    if queued:
        jobs.run_after_commit(list(queued.values()))
    return count


def queue_large_bundles(edit: Edit, cards: list[Named]) -> dict[Named, Job]:
    """Leave it to a job to read a bundle of more than two chunks, so that the user does not wait."""
    newest = {
        card.bundle: card for card in sorted(cards, key=lambda row: row.position) if card.state in LISTED
    }
    unread = Bundle.objects.filter(sql.Among("key", newest), user=edit.user, state=State.UNREAD)
    return {
        newest[key]: jobs.add(
            Job.Kind.READ, users=[edit.user], cursor=[key, newest[key].position, edit.version]
        )
        for key in unread.filter(size__gt=2 * conf.chunk_size()).values_list("key", flat=True)
    }


def read_bundle_step(job: Job) -> bool:
    """Read the next members of a large bundle, except any changed since. Says whether there may be more."""
    cursor: Any = job.cursor
    (bundle, below, version), size = cursor, 2 * conf.chunk_size()
    edit = Edit(job.users[0], None, bundle=bundle, below=below, version=version)
    members = Rows(
        f"""n.user_id = @user AND n.state = {UNREAD} AND n.bundled = TRUE AND n.position < @below
            AND n.bundle + 0 = @bundle AND coalesce(n.changed, 0) <= @version"""
    )
    last = f"SELECT n.position FROM {members.source()} ORDER BY n.position DESC LIMIT 1 OFFSET {size:d}"
    lowest = next((position for (position,) in sql.run(*edit.bound(last, members))), None)
    part = members if lowest is None else Rows(f"{members.where} AND n.position >= {lowest:d}")
    edit.move(part, MARK_READ)
    edit.finish(Cause.READ_MANY)
    job.cursor = [bundle, lowest, version]
    return lowest is not None


def snooze(user: Key, tenant: str | None, given: Any, until: datetime, bundled: bool) -> int:
    until = arguments.future("until", until)
    return change(user, tenant, given, bundled, SNOOZE, SNOOZE_AS_IT_IS, until=until)


def mark_all_read(user: Key, tenant: str | None, version: int | None, wanted: listing.Filter) -> int:
    up_to = conf.MAX_VERSION if version is None else arguments.whole_number("version", version)
    values = {**wanted.values, "user": user, "tenant": tenant, "below": min(up_to + 1, conf.MAX_VERSION)}
    # Where few events match, their rows are found from them, and not by a walk through all that is unread.
    few = conf.chunk_size() // 5
    if wanted and wanted.count_events(few) < few:
        rows = f"{listing.held_by_events(wanted)} AND n.position + 0 < @below AND {reading.within(tenant)}"
        found = f"(SELECT n.user_id, n.slot, n.born FROM {rows} AND n.read_at IS NULL AND n.state + 0 <= {HIDDEN})"
        # Hosts call this on each view of a subject, and mostly there is nothing to take a lock for.
        if not sql.run(*sql.bind(f"SELECT 1 FROM {found} k LIMIT 1", values)):
            return 0
        parts = [Rows("n.user_id = k.user_id AND n.slot = k.slot AND n.born = k.born", found, values)]
    else:
        places = (
            f"n.bundled = {members} AND {part}"
            for members in (False, True)
            for part in reading.ranges(tenant)
        )
        parts = [Rows(f"n.user_id = @user AND {place} AND {wanted.on_row()}", "", values) for place in places]
    with transactions.atomic():
        edit = Edit(user, tenant)
        if not wanted and tenant is None and up_to >= edit.version:
            read_everything(edit)
        else:
            for part in parts:
                edit.move(part, MARK_READ)
        hidden = sum(map(edit.read_hidden, parts)) if wanted else 0
        return hidden + edit.finish(Cause.READ_ALL if edit.moved == edit.unread_count else Cause.READ_MANY)


def read_everything(edit: Edit) -> None:
    """Read the whole inbox. The stored counts say what this changes, which saves a pass over the rows."""
    user = edit.user
    edit.write(Rows(f"n.user_id = @user AND {MARK_READ.when}"), MARK_READ, edit.unread_count)
    if edit.moved:
        edit.deltas.update(emptied(user, None, edit.moved))
        edit.bundles.update(
            Bundle.objects.filter(user=user, state=State.UNREAD).values_list("key", flat=True)
        )


def emptied(user: Key, tenant: str | None, unread: int) -> ledger.Deltas:
    """Work out the change in each count when all `unread` rows of an inbox, or of one tenant's view of it, are gone."""
    by_tenant = reading.unread_by_tenant(user, tenant)
    return {(user, None): sum(by_tenant.values()) - unread} | {(user, id): -n for id, n in by_tenant.items()}


def clear(user: Key, tenant: str | None) -> None:
    own = Q(user=user) if tenant is None else Q(user=user) & (Q(tenant=None) | Q(tenant__in=["", tenant]))
    with transactions.atomic():
        locks.inbox(user)
        ledger.count(emptied(user, tenant, reading.badge(user, tenant).unread_count))
        event_ids = list(Notification.objects.filter(own).values_list("event", flat=True))
        Notification.objects.filter(own).delete()
        Bundle.objects.filter(own).delete()
        for some in sql.chunked(event_ids):
            ledger.release(some)
        ledger.reset_clients([user], jump=0)


jobs.register(Job.Kind.READ, jobs.stepwise(read_bundle_step))
