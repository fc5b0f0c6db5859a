"""Reads an inbox's counts and rows. The SQL is raw, as the ORM would cost more than the query."""

from contextlib import nullcontext
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import sql
from notifications.db.host import Key
from notifications.inbox import wordings
from notifications.models import LIVE, VISIBLE, Event, State, TenantCount
from notifications.preferences.timing import Settings
from notifications.types import ids, registry, rendering
from notifications.types.errors import InvalidInput, NotificationNotFound
from notifications.types.items import ActorParty, Answer, Badge, Changes, Item, Party, Tenant
from notifications.types.wordings import Wordings

P = TypeVar("P", bound=Party)


class Scope(NamedTuple):
    """One user's notifications: all of them, or one tenant's and those that have no tenant."""

    user: Key
    tenant: str | None = None

    def run(self, text: str, **values: Any) -> list[Any]:
        """Execute a prepared statement, which may use `@user`, `@tenant` and these values."""
        return sql.run_prepared(*sql.bind(text, self._asdict() | values))

    def in_tenant(self) -> str:
        """Write the tenant's condition, for a row `n` that is found some other way than by `ranges`."""
        return "TRUE" if self.tenant is None else "coalesce(n.tenant, '') IN ('', @tenant)"

    def ranges(self, table: str = "n") -> list[str]:
        """Write conditions that together give the rows below the position `@below`, each one range of an index."""
        if self.tenant is None:
            return [f"{table}.position < @below"]
        before_tenants = """(SELECT CASE WHEN tenants_since < @below THEN tenants_since ELSE @below END
                             FROM belfry_inbox WHERE user_id = @user)"""
        return [
            f"{table}.tenant = @tenant AND {table}.position < @below",
            f"{table}.tenant = '' AND {table}.position < @below",
            f"{table}.tenant IS NULL AND {table}.position < {before_tenants}",
        ]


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
    wordings: Wordings | None = None  # those in force when it was read. It is last, as it is no column

    def id(self, user: Key) -> UUID:
        return ids.notification_id(user, self.slot, self.born)

    def item(self, user: Key, bundle_size: int = 1, *, strict: bool = False) -> Item:
        """Render the notification in the active language. If that fails it is a plain card, unless `strict`."""
        actor = (self.actor_model, self.actor_id, self.actor_name, self.actor_url)
        action, answered_at = self.answer_action, sql.moment(self.answered_at)
        item = Item(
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
        if self.wordings and self.type in registry.declared:
            item.wordings = self.wordings.for_reader(registry.declared[self.type], self.tenant_id)
        render = rendering.render if strict else rendering.render_card
        with timezone.override(Settings(timezone=self.zone).zone) if self.zone else nullcontext():
            return render(item, self.payload, self.payload_types, self.answered_by)


def row_of(event: Event, in_force: Wordings) -> Row:
    """Make the row that a recipient of an event would have."""
    columns = {**vars(event), "event_id": event.pk, "born": 0, "position": 0, "wordings": in_force}
    return Row._make(columns.get(name) for name in Row._fields)


def party(
    shape: type[P], model: str | None, id: str | None, name: str | None, url: str | None, **more: Any
) -> P | None:
    if name is None:
        return None
    url = rendering.in_active_language(url) if url else None
    return shape(id, name or _("Someone"), url, ref=f"{model or ''}:{id or name}", **more)


EVENT_FIELDS = Row._fields[Row._fields.index("type") : Row._fields.index("event_id")]
SOURCES = {name: f"e.{name}" for name in EVENT_FIELDS} | {
    "answer_action": "a.action",
    "answered_by": "a.by_name",
    "answered_at": "a.at",
    "zone": """CASE WHEN e.payload_types IS NOT NULL OR e.payload_version <> 1 OR n.answer_id IS NOT NULL
               THEN (SELECT timezone FROM belfry_settings WHERE user_id = n.user_id) END""",
}
# These select a Row, given a notification `n`.
COLUMNS = ", ".join(SOURCES.get(name, f"n.{name}") for name in Row._fields if name != "wordings")
JOINS = "LEFT JOIN belfry_event e ON e.id = n.event_id LEFT JOIN belfry_answer a ON a.id = n.answer_id"

# A row `n` that has never changed is unread, and its position is the version that it arrived in. Bundled rows and
# others are two ranges of the list's index. Asked for both at once, PostgreSQL may walk all that is unread.
NEVER_CHANGED = [
    f"n.state = {State.UNREAD:d} AND n.bundled = {members} AND n.changed IS NULL" for members in (False, True)
]
ROWS = "SELECT n.* FROM belfry_notification n WHERE n.user_id = @user"


def badge_columns(scope: Scope) -> str:
    """Write the columns of a Badge, given an inbox `i`."""
    own = "SELECT unread_count FROM belfry_tenant_count WHERE user_id = i.user_id AND tenant = @tenant"
    others = "" if scope.tenant is None else f" - i.tenant_unread + coalesce(({own}), 0)"
    return f"i.unread_count{others}, i.version, i.tenants_since IS NOT NULL, {wordings.REVISION}"


def badge_of(found: list[Any]) -> Badge:
    count, version, has_tenants, revision = found[0][:4] if found else (0, 0, False, None)
    return Badge(count, version, has_tenants=bool(has_tenants), wording_revision=revision)


def badge(scope: Scope) -> Badge:
    return badge_of(scope.run(f"SELECT {badge_columns(scope)} FROM belfry_inbox i WHERE i.user_id = @user"))


def unread_by_tenant(scope: Scope) -> dict[str, int]:
    counts = TenantCount.objects.filter(user=scope.user, unread_count__gt=0)
    counts = counts if scope.tenant is None else counts.filter(tenant=scope.tenant)
    return dict(counts.order_by("tenant").values_list("tenant", "unread_count"))


def read(scope: Scope, selects: list[str], limit: int, **values: Any) -> tuple[Badge, int, list[Row]]:
    """Read an inbox's badge, its floor, and the newest of the rows that `selects` give.

    It is one statement, so that all three are of the same moment.
    """
    # The limit is a parameter. Given the number, a kept plan would sort a whole inbox, as the average one is small.
    union = " UNION ALL ".join(f"SELECT * FROM ({text} LIMIT @limit) part" for text in selects)
    text = f"""SELECT {badge_columns(scope)}, i.floor, {COLUMNS} FROM belfry_inbox i
               LEFT JOIN ({union} ORDER BY position DESC LIMIT {limit:d}) n ON TRUE {JOINS}
               WHERE i.user_id = @user ORDER BY n.position DESC"""
    found = scope.run(text, limit=limit, **values)
    now, floor = badge_of(found), found[0][4] if found else 0
    in_force = wordings.at(now.wording_revision)
    return now, floor, [Row._make((*row[5:], in_force)) for row in found if row[5] is not None]


def find(scope: Scope, id: object, states: tuple[State, ...] = LIVE) -> Row:
    """Read the row that an id names. It must be in one of these states."""
    try:
        wanted = ids.parse(id)
    except InvalidInput as error:
        raise NotificationNotFound(str(error)) from None
    by_slot = f"{ROWS} AND n.slot = @slot AND n.state <> {State.GONE:d} AND {scope.in_tenant()}"
    _badge, _floor, found = read(scope, [by_slot], 1, slot=ids.slot_of(wanted))
    if not found or found[0].id(scope.user) != wanted or found[0].state not in states:
        raise NotificationNotFound(f"This inbox holds no notification {wanted}.")
    return found[0]


def get(scope: Scope, id: object, *, hidden: bool = False) -> Item:
    return find(scope, id, LIVE if hidden else VISIBLE).item(scope.user)


def changes(scope: Scope, since: int) -> Changes:
    selects = [
        f"{ROWS} AND {arrived} AND {part} AND n.position > @since ORDER BY n.position"
        for arrived in NEVER_CHANGED
        for part in scope.ranges()
    ]
    selects.append(f"{ROWS} AND n.changed > @since AND {scope.in_tenant()} ORDER BY n.changed")
    now, floor, found = read(scope, selects, conf.MAX_CHANGES + 1, since=since, below=conf.MAX_VERSION)
    # A client that is ahead of us has seen a database that has since been restored from a backup.
    reset = len(found) > conf.MAX_CHANGES or not floor <= since <= now.version
    found = [] if reset else found
    changed = [row.item(scope.user) for row in found if row.state in VISIBLE]
    removed = [row.id(scope.user) for row in found if row.state not in VISIBLE]
    return Changes(changed=changed, removed=removed, reset=reset, **now.as_arguments())
