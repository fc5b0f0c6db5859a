"""Pages of an inbox. Each state is a range of one index, and a page merges the tops of those ranges."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import sql
from notifications.db.host import Key
from notifications.inbox import reading
from notifications.inbox.reading import Row, Scope
from notifications.models import HELD, LISTED, State
from notifications.types import arguments, ids
from notifications.types.errors import InvalidInput, invalid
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
            raise invalid("types", _("{field} must be a list."))
        if names := {arguments.label("type", getattr(one, "name", one)) for one in given}:
            self.require("type", names)
        if topic := arguments.label("topic", topic):
            self.require("topic", [topic])
            self.conditions.append("NOT (e.topic = '')")  # The topic's index is partial, with this condition.
        if subject is not None:
            is_row = isinstance(subject, Model)
            label, key = ids.reference("subject", subject) if is_row else arguments.party("subject", subject)
            self.require("subject_id", [key])
            if label:
                self.require("subject_model", ids.labels_of(*ids.model_of(label)))

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def require(self, column: str, values: Collection[str]) -> None:
        where, packed = sql.among(f"e.{column}", values, "text")
        self.conditions.append(sql.name_params(where, [packed], self.values))

    def on_row(self) -> str:
        """Write the condition for a notification `n`."""
        if not self:
            return "TRUE"
        # Given an EXISTS in place of this value, the planner would start from the events, which all users share.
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

    def held_rows(self) -> str:
        """Write a FROM clause for the user's rows `n` of the matching events, each found by its slot."""
        holds = "n.slot = k.slot AND n.user_id = @user AND n.event_id + 0 = k.id"
        if not sql.is_postgresql():
            return f"({self.events()}) k CROSS JOIN belfry_notification n WHERE {holds}"
        # OFFSET keeps the subquery from becoming a join, for which the planner might read the whole inbox.
        one = f"SELECT * FROM belfry_notification n WHERE {holds} OFFSET 0"
        return f"({self.events()}) k, LATERAL ({one}) n WHERE TRUE"


@dataclass
class Listing:
    """The newest `limit` rows of an inbox that are in some states, match a filter and lie below a position."""

    scope: Scope
    states: list[State]
    wanted: Filter
    below: int
    limit: int

    def page(self, bundled: bool, bundle_key: object) -> Page:
        """Read a page of the list or, given a bundle's key, of that bundle's members."""
        bundle = bundle_of(bundle_key)
        if not self.states:  # The filters exclude each other.
            badge, found = reading.badge(self.scope), list[Row]()
        else:
            badge, found = self.matching(bundled) if bundle is None else self.members(bundle)
        shown, user = found[: self.limit], self.scope.user
        items = self.cards(shown) if bundled and bundle is None else [row.item(user) for row in shown]
        next_cursor = str(shown[-1].position) if len(found) > self.limit else None
        return Page(items=items, next_cursor=next_cursor, **badge.as_arguments())

    def matching(self, bundled: bool) -> tuple[Badge, list[Row]]:
        """Read from the top of the list, and then from whichever is shorter: the list, or the matching events."""
        wanted = self.wanted
        badge, found = self.read(self.walk(wanted.on_row(), bundled, recent=bool(wanted)))
        if not wanted or len(found) > self.limit:
            return badge, found
        if not self.has_rows(1, below=min(badge.version, self.below) - recent_positions() + 1):
            return badge, found
        events = wanted.count_events(limit := 5 * conf.chunk_size())
        if events == limit or not self.has_rows(events * ROWS_PER_EVENT, below=self.below):
            return self.read(self.walk(wanted.on_row(), bundled))
        heads = f"AND (n.bundle IS NULL OR n.position + 0 = {self.newest_of('n.bundle')})" if bundled else ""
        return self.read([self.sort(f"SELECT n.* FROM {wanted.held_rows()} {heads}")])

    def members(self, bundle: int) -> tuple[Badge, list[Row]]:
        # A large bundle fills a page from the top of the list, which spares sorting all its members.
        matches = self.wanted.on_row()
        newest = self.walk(f"n.bundle + 0 = @bundle AND {matches}", recent=True)
        badge, found = self.read(newest, bundle=bundle)
        if len(found) > self.limit:
            return badge, found
        return self.read([self.sort(f"{reading.ROWS} AND n.bundle = @bundle AND {matches}")], bundle=bundle)

    def cards(self, shown: list[Row]) -> list[Item]:
        """Render rows as cards. A bundle's card is its newest member, reworded, and unread while any member is."""
        sums = {}
        if bundles := {row.bundle for row in shown if row.bundle is not None}:
            where, packed = sql.among('"key"', bundles, "bigint")
            text = f"""SELECT "key", sum(size), min(state) FROM belfry_bundle
                       WHERE user_id = %s AND {where} AND state IN ({numbers(self.states)}) GROUP BY "key" """
            sums = {key: (size, state) for key, size, state in sql.run(text, [self.scope.user, packed])}
        items = []
        for row in shown:
            size, state = sums.get(row.bundle, (1, row.state))
            card = row._replace(read_at=None) if state == State.UNREAD else row
            items.append(card.item(self.scope.user, size))
        return items

    def read(self, selects: list[str], **values: Any) -> tuple[Badge, list[Row]]:
        """Read one row more than the limit, which shows whether there is a further page."""
        values |= self.wanted.values
        badge, _floor, found = reading.read(self.scope, selects, self.limit + 1, below=self.below, **values)
        return badge, found

    def has_rows(self, count: int, below: int) -> bool:
        """Say whether the unfiltered list has at least so many rows below a position. It reads no more than those."""
        parts = " UNION ALL ".join(f"SELECT 1 FROM ({select} LIMIT @count) part" for select in self.walk())
        text = f"SELECT count(*) FROM ({parts} LIMIT @count) found"
        return self.scope.run(text, count=count, below=max(below, -conf.MAX_VERSION))[0][0] == count

    def walk(self, condition: str = "TRUE", bundled: bool = False, *, recent: bool = False) -> list[str]:
        """Write queries that step down the list, each through one range of an index."""
        top = "SELECT CASE WHEN version < @below THEN version ELSE @below END FROM belfry_inbox WHERE user_id = @user"
        bottom = f"CAST(({top}) AS bigint) - {recent_positions():d}"
        selects = []
        for state in self.states:
            rows = f"{reading.ROWS} AND n.state = {state:d} AND n.bundled ="
            members = ("b", self.bundle_heads(state)) if bundled else ("n", f"{rows} TRUE")
            for table, source in (("n", f"{rows} FALSE"), members):
                window = f"AND {table}.position > {bottom}" if recent else ""
                selects += [
                    f"{source} AND {part} {window} AND {condition} ORDER BY {table}.position DESC"
                    for part in self.scope.ranges(table)
                ]
        return selects

    def sort(self, select: str) -> str:
        """Finish a query that finds its rows by another index. Each `+ 0` keeps the planner off the list's own."""
        return f"""{select} AND n.state + 0 IN ({numbers(self.states)}) AND n.position + 0 < @below
                   AND {self.scope.in_tenant()} ORDER BY n.position + 0 DESC"""

    def bundle_heads(self, state: State) -> str:
        """Select the newest member of each bundle, where that member is in `state`."""
        return f"""SELECT n.* FROM belfry_bundle b CROSS JOIN belfry_notification n
                   WHERE b.user_id = @user AND b.state = {state:d} AND b.position = {self.newest_of('b."key"')}
                   AND n.user_id = b.user_id AND n.state = b.state AND n.bundled = TRUE AND n.position = b.position"""

    def newest_of(self, bundle: str) -> str:
        # "+ 0" keeps the planner from walking the list's index to find the maximum.
        return f"""(SELECT max(o.position + 0) FROM belfry_bundle o
                    WHERE o.user_id = @user AND o."key" = {bundle} AND o.state IN ({numbers(self.states)}))"""


def held(user: Key, below: int, limit: int, tenant: str | None = None) -> list[Row]:
    """Read rows in every state, newest first: also those that no list of the user's shows."""
    everything = Listing(Scope(user, tenant), list(HELD), Filter(user), below, limit - 1)
    return everything.matching(bundled=False)[1]


def recent_positions() -> int:
    """Say how many of a list's newest positions a filter looks through before it tries another index."""
    return conf.chunk_size() * 2 // 5


def states_for(unread: bool | None, archived: bool, snoozed: bool) -> list[State]:
    asked = [state for state, is_asked in ((State.ARCHIVED, archived), (State.SNOOZED, snoozed)) if is_asked]
    return [one for one in asked or LISTED if unread in (None, one in (State.UNREAD, State.SNOOZED))]


def position_of(cursor: object) -> int:
    """Read the position below which a page starts."""
    if cursor in (None, ""):
        return conf.MAX_VERSION
    digits = isinstance(cursor, str) and re.fullmatch("-?[0-9]{1,10}", cursor)
    if not digits or abs(position := int(digits[0])) > conf.MAX_VERSION:
        raise InvalidInput("cursor", _("This is not a cursor that an earlier page gave."))
    return position


def bundle_of(bundle_key: object) -> int | None:
    if bundle_key in (None, ""):
        return None
    if not isinstance(bundle_key, str) or not re.fullmatch("[0-9a-f]{1,15}", bundle_key.strip().lower()):
        raise InvalidInput("bundle", _("bundle must be the bundle_key of a notification."))
    return int(bundle_key, 16)


def numbers(states: Iterable[State]) -> str:
    return ", ".join(f"{state:d}" for state in states)
