"""Reads an inbox's counts and rows. The SQL is raw, as the ORM would cost more than the query.

Where a function takes a `tenant`, it sees that tenant's notifications and those with none. None sees all.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import sql
from notifications.db.host import Key
from notifications.models import LIVE, VISIBLE, State, TenantCount
from notifications.preferences.timing import Settings
from notifications.types import arguments, ids, rendering
from notifications.types.errors import InvalidInput, NotificationNotFound
from notifications.types.items import ActorParty, Answer, Badge, Changes, Item, Party, Tenant

P = TypeVar("P", bound=Party)


class Row(NamedTuple):
    """A notification with its event and its answer."""

    slot: int
    born: int
    position: int
    state: int
    bundle: int | None
    created_at: datetime
    read_at: datetime | None
    state_at: datetime | None
    type: str
    actor_model: str | None
    actor_id: str | None
    actor_name: str | None
    actor_url: str | None
    actor_image: str | None
    subject_model: str | None
    subject_id: str | None
    subject_name: str | None
    subject_url: str | None
    tenant_id: str | None
    tenant_name: str | None
    topic: str
    payload: str
    payload_types: str | None
    payload_version: int
    expires_at: datetime | None
    event_id: int = 0
    tenant: str | None = None  # the notification's own copy of `tenant_id`, which outlives the event
    answer_action: str | None = None
    answered_by: str | None = None
    answered_at: datetime | None = None
    zone: str | None = None  # the reader's, read only where the payload may hold a time

    def id(self, user: Key) -> UUID:
        return ids.notification_id(user, self.slot, self.born)

    def item(self, user: Key, bundle_size: int = 1) -> Item:
        """Render it in the active language."""
        item = self.unrendered(user, bundle_size)
        if not self.zone:
            return rendering.render(item, self.payload, self.payload_types, self.answered_by)
        with timezone.override(Settings(timezone=self.zone).zone):
            return rendering.render(item, self.payload, self.payload_types, self.answered_by)

    def unrendered(self, user: Key, bundle_size: int = 1) -> Item:
        """Make an item with no payload, texts or links. This runs none of the type's code."""
        actor = (self.actor_model, self.actor_id, self.actor_name, self.actor_url)
        action, answered_at = self.answer_action, sql.moment(self.answered_at)
        return Item(
            id=self.id(user),
            type=self.type or "",
            actor=party(ActorParty, *actor, image=self.actor_image),
            subject=party(Party, self.subject_model, self.subject_id, self.subject_name, self.subject_url),
            topic=self.topic or None,
            tenant=Tenant(self.tenant_id, self.tenant_name or self.tenant_id) if self.tenant_id else None,
            payload_version=self.payload_version or 1,
            answer=Answer(action, action, answered_at) if action and answered_at else None,
            created_at=sql.moment(self.created_at),
            read_at=sql.moment(self.read_at),
            archived_at=sql.moment(self.state_at) if self.state == State.ARCHIVED else None,
            snoozed_until=sql.moment(self.state_at) if self.state == State.SNOOZED else None,
            expires_at=sql.moment(self.expires_at),
            bundle_key=None if self.bundle is None else f"{self.bundle:015x}",
            event_id=self.event_id,
            position=self.position,
            bundle_size=bundle_size,
        )


def party(
    shape: type[P], model: str | None, id: str | None, name: str | None, url: str | None, **more: Any
) -> P | None:
    if name is None:
        return None
    # Names and URLs that release 0.1 stored may be of any length.
    if len(name) > conf.MAX_COPIED_NAME:
        name = arguments.name(name)
    url = rendering.in_active_language(url) if url and len(url) <= conf.MAX_URL_LENGTH else None
    return shape(id, name or _("Someone"), url, ref=f"{model or ''}:{id or name}", **more)


EVENT_FIELDS = Row._fields[Row._fields.index("type") : Row._fields.index("event_id")]
SOURCES = {name: f"e.{name}" for name in EVENT_FIELDS} | {
    "answer_action": "a.action",
    "answered_by": "a.by_name",
    "answered_at": "a.at",
    "zone": """CASE WHEN e.payload_types IS NOT NULL OR e.payload_version <> 1 OR n.answer_id IS NOT NULL
               THEN (SELECT timezone FROM belfry_settings WHERE user_id = n.user_id) END""",
}
# A Row, from a notification `n` and these joins.
COLUMNS = ", ".join(SOURCES.get(name, f"n.{name}") for name in Row._fields)
JOINS = "LEFT JOIN belfry_event e ON e.id = n.event_id LEFT JOIN belfry_answer a ON a.id = n.answer_id"

# Such a row `n` is unread, and its position is the version that it arrived in. Each is one range of the list's
# index: given both at once, PostgreSQL may walk all that is unread.
NEVER_CHANGED = [
    f"n.state = {State.UNREAD:d} AND n.bundled = {members} AND n.changed IS NULL" for members in (False, True)
]
ROWS = "SELECT n.* FROM belfry_notification n WHERE n.user_id = @user"


def within(tenant: str | None, table: str = "n") -> str:
    """Write the tenant's condition, for a row that is found some other way than by `ranges`."""
    return "TRUE" if tenant is None else f"coalesce({table}.tenant, '') IN ('', @tenant)"


def ranges(tenant: str | None, table: str = "n") -> list[str]:
    """Write conditions that together give the rows below the position `@below`, each as one range of an index."""
    if tenant is None:
        return [f"{table}.position < @below"]
    before_tenants = """(SELECT CASE WHEN tenants_since < @below THEN tenants_since ELSE @below END
                         FROM belfry_inbox WHERE user_id = @user)"""
    return [
        f"{table}.tenant = @tenant AND {table}.position < @below",
        f"{table}.tenant = '' AND {table}.position < @below",
        f"{table}.tenant IS NULL AND {table}.position < {before_tenants}",
    ]


def badge_columns(tenant: str | None) -> str:
    own = "SELECT unread_count FROM belfry_tenant_count WHERE user_id = i.user_id AND tenant = @tenant"
    others = "" if tenant is None else f" - i.tenant_unread + coalesce(({own}), 0)"
    return f"i.unread_count{others}, i.version, i.tenants_since IS NOT NULL"


def badge(user: Key, tenant: str | None = None) -> Badge:
    text = f"SELECT {badge_columns(tenant)} FROM belfry_inbox i WHERE i.user_id = @user"
    found = sql.run_prepared(*sql.bind(text, {"user": user, "tenant": tenant}))
    count, version, has_tenants = found[0] if found else (0, 0, False)
    return Badge(count, version, has_tenants=bool(has_tenants))


def unread_by_tenant(user: Key, tenant: str | None = None) -> dict[str, int]:
    counts = TenantCount.objects.filter(user=user, unread_count__gt=0)
    counts = counts if tenant is None else counts.filter(tenant=tenant)
    return dict(counts.order_by("tenant").values_list("tenant", "unread_count"))


def read(
    user: Key, tenant: str | None, selects: list[str], values: Mapping[str, Any], limit: int
) -> tuple[Badge, int, list[Row]]:
    """Read an inbox's badge, its floor, and the newest of the rows that `selects` give.

    It is one statement, so that all three are of the same moment.
    """
    # As a parameter: given the number, a kept plan would sort all of an inbox, since the average one is small.
    union = " UNION ALL ".join(f"SELECT * FROM ({text} LIMIT @limit) part" for text in selects)
    text = f"""SELECT {badge_columns(tenant)}, i.floor, {COLUMNS} FROM belfry_inbox i
               LEFT JOIN ({union} ORDER BY position DESC LIMIT {limit:d}) n ON TRUE {JOINS}
               WHERE i.user_id = @user ORDER BY n.position DESC"""
    found = sql.run_prepared(*sql.bind(text, {**values, "user": user, "tenant": tenant, "limit": limit}))
    if not found:
        return Badge(0, 0), 0, []
    count, version, has_tenants, floor = found[0][:4]
    rows = [Row._make(row[4:]) for row in found if row[4] is not None]
    return Badge(count, version, has_tenants=bool(has_tenants)), floor, rows


def row(user: Key, id: object, *, tenant: str | None = None, hidden: bool = False) -> Row:
    try:
        wanted = ids.parse(id)
    except InvalidInput as error:
        raise NotificationNotFound(str(error)) from None
    by_slot = f"{ROWS} AND n.slot = @slot AND n.state <> {State.GONE:d} AND {within(tenant)}"
    _badge, _floor, found = read(user, tenant, [by_slot], {"slot": ids.slot_of(wanted)}, 1)
    if not found or found[0].id(user) != wanted or found[0].state not in (LIVE if hidden else VISIBLE):
        raise NotificationNotFound(f"This inbox holds no notification {wanted}.")
    return found[0]


def get(user: Key, id: object, *, tenant: str | None = None, hidden: bool = False) -> Item:
    return row(user, id, tenant=tenant, hidden=hidden).item(user)


def changes(user: Key, since: int, tenant: str | None = None) -> Changes:
    since = arguments.whole_number("since", since)
    selects = [
        f"{ROWS} AND {arrived} AND {part} AND n.position > @since ORDER BY n.position"
        for arrived in NEVER_CHANGED
        for part in ranges(tenant)
    ]
    selects.append(f"{ROWS} AND n.changed > @since AND {within(tenant)} ORDER BY n.changed")
    values = {"since": since, "below": conf.MAX_VERSION}
    now, floor, found = read(user, tenant, selects, values, conf.MAX_CHANGES + 1)
    # A client that is ahead of us has seen a database that has since been restored from a backup.
    reset = len(found) > conf.MAX_CHANGES or not floor <= since <= now.version
    found = [] if reset else found
    return Changes(
        now.unread_count,
        now.version,
        changed=[row.item(user) for row in found if row.state in VISIBLE],
        removed=[row.id(user) for row in found if row.state not in VISIBLE],
        reset=reset,
        has_tenants=now.has_tenants,
    )
