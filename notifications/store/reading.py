"""An inbox's badge, one of its notifications, and what has changed in it."""

from notifications import arguments, conf, ids
from notifications.errors import InvalidInput, NotificationNotFound
from notifications.items import Badge, Changes, Item
from notifications.models import LIVE, VISIBLE, State
from notifications.store import rows, sql
from notifications.store.users import Key

ALL = "SELECT * FROM belfry_notification n WHERE user_id = %s"


def badge(user: Key) -> Badge:
    found = sql.often("SELECT unread_count, version FROM belfry_inbox WHERE user_id = %s", [user])
    return Badge(*found[0]) if found else Badge(0, 0)


def row(user: Key, id: object, *, hidden: bool = False) -> rows.Row:
    try:
        wanted = ids.parse(id)
    except InvalidInput as error:
        raise NotificationNotFound(str(error)) from None
    by_slot = f"{ALL} AND slot = %s AND state <> {State.GONE:d}"
    _, _, found = rows.read(user, [(by_slot, [user, ids.slot_of(wanted)])], 1)
    if not found or found[0].id(user) != wanted or found[0].state not in (LIVE if hidden else VISIBLE):
        raise NotificationNotFound(f"This inbox holds no notification {wanted}.")
    return found[0]


def get(user: Key, id: object, *, hidden: bool = False) -> Item:
    return row(user, id, hidden=hidden).item(user)


def changes(user: Key, since: int) -> Changes:
    since = arguments.whole_number("since", since)
    parts = [f"{ALL} AND {arrived} AND position > %s ORDER BY position" for arrived in rows.NEVER_CHANGED]
    parts.append(f"{ALL} AND changed > %s ORDER BY changed")
    now, floor, found = rows.read(user, [(text, [user, since]) for text in parts], conf.MAX_CHANGES + 1)
    # A client that is ahead of us has seen a database that has since been restored from a backup.
    if len(found) > conf.MAX_CHANGES or not floor <= since <= now.version:
        return Changes(now.unread_count, now.version, changed=[], removed=[], reset=True)
    return Changes(
        now.unread_count,
        now.version,
        changed=[row.item(user) for row in found if row.state in VISIBLE],
        removed=[row.id(user) for row in found if row.state not in VISIBLE],
        reset=False,
    )
