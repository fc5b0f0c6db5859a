"""Notification rows joined to their events, read raw: the ORM would cost more than the query."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.utils.translation import gettext as _

from notifications import ids, links, rendering
from notifications.items import Badge, Item, Party
from notifications.models import State
from notifications.store import sql
from notifications.store.users import Key


class Row(NamedTuple):
    slot: int
    born: int
    position: int
    state: int
    bundle: int | None
    created_at: datetime
    read_at: datetime | None
    state_at: datetime | None
    type: str
    actor_id: str | None
    actor_name: str | None
    actor_url: str | None
    subject_id: str | None
    subject_name: str | None
    subject_url: str | None
    topic: str
    payload: str
    payload_version: int
    expires_at: datetime | None

    def id(self, user: Key) -> UUID:
        return ids.notification_id(user, self.slot, self.born)

    def item(self, user: Key, bundle_size: int = 1) -> Item:
        """Rendered in the active language."""
        item = Item(
            id=self.id(user),
            type=self.type or "",
            actor=party(self.actor_id, self.actor_name, self.actor_url),
            subject=party(self.subject_id, self.subject_name, self.subject_url),
            topic=self.topic or None,
            payload_version=self.payload_version or 1,
            created_at=sql.moment(self.created_at),
            read_at=sql.moment(self.read_at),
            archived_at=sql.moment(self.state_at) if self.state == State.ARCHIVED else None,
            snoozed_until=sql.moment(self.state_at) if self.state == State.SNOOZED else None,
            expires_at=sql.moment(self.expires_at),
            bundle_key=None if self.bundle is None else f"{self.bundle:015x}",
            bundle_size=bundle_size,
        )
        return rendering.render(item, self.payload)


def party(id: str | None, name: str | None, url: str | None) -> Party | None:
    return None if name is None else Party(id, name or _("Someone"), links.in_active_language(url))


EVENT_FIELDS = Row._fields[Row._fields.index("type") :]
# A Row, from a notification `n` and its event `e`.
COLUMNS = ", ".join(f"{'e' if name in EVENT_FIELDS else 'n'}.{name}" for name in Row._fields)
# Such a row `n` is unread, and its position is the version that it arrived in. Each is one range of the list's
# index: given both at once, PostgreSQL may walk all that is unread.
NEVER_CHANGED = [
    f"n.state = {State.UNREAD:d} AND n.bundled = {members} AND n.changed IS NULL" for members in (False, True)
]

Select = tuple[str, Sequence[Any]]


def read(user: Key, selects: list[Select], limit: int) -> tuple[Badge, int, list[Row]]:
    """An inbox's badge, its floor, and the newest of the rows that `selects` give.

    One statement, so that all three are of the same moment.
    """
    # As a parameter: given the number, a kept plan would sort all of an inbox, since the average one is small.
    union = " UNION ALL ".join(f"SELECT * FROM ({text} LIMIT %s) part" for text, _ in selects)
    found = sql.often(
        f"""SELECT i.unread_count, i.version, i.floor, {COLUMNS} FROM belfry_inbox i
            LEFT JOIN ({union} ORDER BY position DESC LIMIT {limit:d}) n ON TRUE
            LEFT JOIN belfry_event e ON e.id = n.event_id
            WHERE i.user_id = %s ORDER BY n.position DESC""",
        [*(param for _, params in selects for param in (*params, limit)), user],
    )
    if not found:
        return Badge(0, 0), 0, []
    count, version, floor = found[0][:3]
    return Badge(count, version), floor, [Row._make(row[3:]) for row in found if row[3] is not None]
