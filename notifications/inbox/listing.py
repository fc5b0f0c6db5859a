"""Pages of an inbox. Each state is a range of one index, and a page merges the tops of those ranges."""

import re
from collections.abc import Iterable
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import sql
from notifications.db.host import Key
from notifications.inbox import reading
from notifications.models import HELD, LISTED, State
from notifications.types import arguments, ids
from notifications.types.errors import InvalidInput
from notifications.types.items import Badge, Item, Page

# Finding a row from its event costs about as much as stepping over this many rows of a list.
ROWS_PER_EVENT = 4


class Filter:
    """Conditions on an event `e`: its type, its subject and its topic."""

    def __init__(self, user: Key, types: Any = None, subject: object = None, topic: object = None) -> None:
        self.conditions: list[str] = []
        self.values: dict[str, Any] = {"recipient": str(user)}
        self.by_subject = subject is not None
        given = [types] if isinstance(types, str | type) else types or ()
        if not isinstance(given, Iterable):
            raise InvalidInput("types", _("{field} must be a list.").format(field="types"))
        if names := {arguments.label("type", getattr(one, "name", one)) for one in given}:
            self.conditions.append(self.one_of("type", names))
        if topic := arguments.label("topic", topic):
            # As its index has it.
            self.conditions.append(f"{self.one_of('topic', {topic})} AND NOT (e.topic = '')")
        if subject is not None:
            is_row = isinstance(subject, Model)
            label, key = ids.reference("subject", subject) if is_row else arguments.party("subject", subject)
            self.conditions.append(self.one_of("subject_id", {key}))
            if label:
                self.conditions.append(self.one_of("subject_model", ids.labels_of(*ids.model_of(label))))

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def one_of(self, column: str, values: Iterable[str]) -> str:
        where, self.values[column] = sql.among(f"e.{column}", list(values), "text")
        return where.replace("%s", f"@{column}")

    def on_row(self) -> str:
        """Write the condition for a notification `n`."""
        if not self:
            return "TRUE"
        # As a value, not an EXISTS: the planner would start from the events, which all users share.
        return f"(SELECT {' AND '.join(self.conditions)} FROM belfry_event e WHERE e.id = n.event_id)"

    def events(self) -> str:
        """Write a query for the matching events that can have reached the user."""
        select = f"SELECT e.id, e.slot FROM belfry_event e WHERE {' AND '.join(self.conditions)}"
        if self.by_subject:
            # The expression keeps the planner on the subject's index.
            return f"{select} AND coalesce(e.recipient, @recipient) = @recipient"
        return f"{select} AND e.recipient IS NULL UNION ALL {select} AND e.recipient = @recipient"

    def count_events(self, limit: int) -> int:
        text = f"SELECT count(*) FROM ({self.events()} LIMIT {limit:d}) found"
        return sql.run(*sql.bind(text, self.values))[0][0]


class Listing:
    """One list of one inbox, below a cursor."""

    def __init__(self, user: Key, tenant: str | None, states: list[State], below: int, limit: int) -> None:
        self.user, self.tenant, self.states, self.below, self.limit = user, tenant, states, below, limit
        # How many of the newest positions a filter looks through before it considers starting from the events.
        self.window = conf.chunk_size() * 2 // 5

    def read(self, selects: list[str], values: dict[str, Any]) -> tuple[Badge, list[reading.Row]]:
        values = {**values, "below": self.below}
        badge, _floor, found = reading.read(self.user, self.tenant, selects, values, self.limit + 1)
        return badge, found

    def walk(self, condition: str, bundled: bool, *, recent: bool = False) -> list[str]:
        """Write queries that step down the list, each through one range."""
        top = "SELECT CASE WHEN version < @below THEN version ELSE @below END FROM belfry_inbox WHERE user_id = @user"
        selects = []
        for state in self.states:
            for members in (False, True):
                table = "b" if members and bundled else "n"
                source = self.bundle_heads(state) if table == "b" else singles(state, members)
                window = f"AND {table}.position > CAST(({top}) AS bigint) - {self.window:d}" if recent else ""
                selects += [
                    f"{source} AND {part} {window} AND {condition} ORDER BY {table}.position DESC"
                    for part in reading.ranges(self.tenant, table)
                ]
        return selects

    def bundle_heads(self, state: State) -> str:
        """Select the newest member of each bundle, where that member is in `state`."""
        return f"""SELECT n.* FROM belfry_bundle b CROSS JOIN belfry_notification n
                   WHERE b.user_id = @user AND b.state = {state:d} AND b.position = {self.newest_of('b."key"')}
                   AND n.user_id = b.user_id AND n.state = b.state AND n.bundled = TRUE AND n.position = b.position"""

    def newest_of(self, bundle: str) -> str:
        # "+ 0" keeps the planner from walking the list's index to find the maximum.
        return f"""(SELECT max(o.position + 0) FROM belfry_bundle o
                    WHERE o.user_id = @user AND o."key" = {bundle} AND o.state IN ({numbers(self.states)}))"""

    def in_list(self) -> str:
        """Write the condition for a row that is found by another index. The sums keep the list's own index off."""
        states = numbers(self.states)
        return f"n.state + 0 IN ({states}) AND n.position + 0 < @below AND {reading.within(self.tenant)}"

    def matching(self, wanted: Filter, bundled: bool) -> tuple[Badge, list[reading.Row]]:
        """Read a filtered page from whichever side is shorter: the list, or the events that match."""
        badge, found = self.read(self.walk(wanted.on_row(), bundled, recent=bool(wanted)), wanted.values)
        if not wanted or len(found) > self.limit:
            return badge, found
        if not self.has_rows(1, below=min(badge.version, self.below) - self.window + 1):
            return badge, found
        events = wanted.count_events(limit := 5 * conf.chunk_size())
        if events == limit or not self.has_rows(events * ROWS_PER_EVENT, below=self.below):
            return self.read(self.walk(wanted.on_row(), bundled), wanted.values)
        heads = f"AND (n.bundle IS NULL OR n.position + 0 = {self.newest_of('n.bundle')})" if bundled else ""
        select = f"SELECT n.* FROM {held_by_events(wanted)} AND {self.in_list()} {heads} ORDER BY n.position + 0 DESC"
        return self.read([select], wanted.values)

    def members(self, bundle: int, wanted: Filter) -> tuple[Badge, list[reading.Row]]:
        values = {**wanted.values, "bundle": bundle}
        # A large bundle fills a page from the top of the list, which spares sorting all its members.
        condition = f"n.bundle + 0 = @bundle AND {wanted.on_row()}"
        badge, found = self.read(self.walk(condition, bundled=False, recent=True), values)
        if len(found) > self.limit:
            return badge, found
        select = f"{reading.ROWS} AND n.bundle = @bundle AND {self.in_list()} AND {wanted.on_row()}"
        return self.read([f"{select} ORDER BY n.position + 0 DESC"], values)

    def has_rows(self, count: int, below: int) -> bool:
        """Say whether the list has at least so many rows below a position. It reads no more than those."""
        parts = (f"SELECT 1 FROM ({select} LIMIT @count) part" for select in self.walk("TRUE", bundled=False))
        text = f"SELECT count(*) FROM ({' UNION ALL '.join(parts)} LIMIT @count) found"
        values = {
            "user": self.user,
            "tenant": self.tenant,
            "count": count,
            "below": max(below, -conf.MAX_VERSION),
        }
        return sql.run_prepared(*sql.bind(text, values))[0][0] == count

    def cards(self, shown: list[reading.Row]) -> list[Item]:
        """Render rows as cards. A bundle's is its newest member, reworded, and unread while any member is."""
        sums = {}
        if bundles := {row.bundle for row in shown if row.bundle is not None}:
            where, packed = sql.among('"key"', bundles, "bigint")
            found = sql.run(
                f"""SELECT "key", sum(size), min(state) FROM belfry_bundle
                    WHERE user_id = %s AND {where} AND state IN ({numbers(self.states)}) GROUP BY "key" """,
                [self.user, packed],
            )
            sums = {key: (size, state) for key, size, state in found}
        items = []
        for row in shown:
            size, state = sums.get(row.bundle, (1, row.state))
            items.append((row._replace(read_at=None) if state == State.UNREAD else row).item(self.user, size))
        return items


def page(
    user: Key,
    tenant: str | None,
    wanted: Filter,
    states: list[State],
    *,
    cursor: object,
    limit: int,
    bundled: bool,
    bundle: object,
) -> Page:
    limit = max(1, min(arguments.whole_number("limit", limit), conf.MAX_PAGE_SIZE))
    below = position_of(cursor)
    if not states:
        states, below = [State.ARCHIVED], -conf.MAX_VERSION  # The filters exclude each other.
    listing = Listing(user, tenant, states, below, limit)
    if bundle is None or bundle == "":
        badge, found = listing.matching(wanted, bundled)
    else:
        bundled = False
        badge, found = listing.members(bundle_of(bundle), wanted)
    shown = found[:limit]
    items = listing.cards(shown) if bundled else [row.item(user) for row in shown]
    next_cursor = str(shown[-1].position) if len(found) > limit else None
    return Page(badge.unread_count, badge.version, items, next_cursor, has_tenants=badge.has_tenants)


def held(user: Key, below: int, limit: int, tenant: str | None = None) -> list[reading.Row]:
    """Read rows in every state, newest first: also those that no list of the user's shows."""
    everything = Listing(user, tenant, list(HELD), below, limit - 1)
    return everything.read(everything.walk("TRUE", bundled=False), {})[1]


def states_for(unread: bool | None, archived: bool, snoozed: bool) -> list[State]:
    states = [State.ARCHIVED] * bool(archived) + [State.SNOOZED] * bool(snoozed) or LISTED
    return [state for state in states if unread is None or unread == (state in (State.UNREAD, State.SNOOZED))]


def position_of(cursor: object) -> int:
    """Read the place below which the page starts."""
    if cursor is None or cursor == "":
        return conf.MAX_VERSION
    if (
        not isinstance(cursor, str)
        or not re.fullmatch("-?[0-9]{1,10}", cursor)
        or abs(int(cursor)) > conf.MAX_VERSION
    ):
        raise InvalidInput("cursor", _("This is not a cursor that an earlier page gave."))
    return int(cursor)


def bundle_of(bundle_key: object) -> int:
    if not isinstance(bundle_key, str) or not re.fullmatch("[0-9a-f]{1,15}", bundle_key.strip().lower()):
        raise InvalidInput("bundle", _("bundle must be the bundle_key of a notification."))
    return int(bundle_key, 16)


def singles(state: State, members: bool) -> str:
    return f"{reading.ROWS} AND n.state = {state:d} AND n.bundled = {members}"


def held_by_events(wanted: Filter) -> str:
    """Write a FROM clause for the user's rows `n` of the events that match, each found by its slot."""
    holds = "n.slot = k.slot AND n.user_id = @user AND n.event_id + 0 = k.id"
    if sql.is_postgresql():
        # OFFSET keeps the subquery from becoming a join, for which the planner might read the whole inbox.
        one = f"SELECT * FROM belfry_notification n WHERE {holds} OFFSET 0"
        return f"({wanted.events()}) k, LATERAL ({one}) n WHERE TRUE"
    return f"({wanted.events()}) k CROSS JOIN belfry_notification n WHERE {holds}"


def numbers(states: Iterable[State]) -> str:
    return ", ".join(f"{state:d}" for state in states)
