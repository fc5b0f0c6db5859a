"""All that is stored about a user's notifications, as one JSON document in pieces, so that memory stays flat."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from notifications import conf
from notifications.items import timestamp
from notifications.models import HELD, LIVE, Preference, State
from notifications.store import listing, reading, rows, sql, users
from notifications.store.users import Key

BATCH = 200


def chunks(user: Any) -> Iterator[str]:
    """No cursor or transaction stays open between two pieces, so a slow download holds nothing up."""
    key = users.key_of(user, "user")
    choices = Preference.objects.filter(user=key).order_by("type", "topic", "channel")
    head = {
        "exported_at": timestamp(timezone.now()),
        "user": str(user.pk),
        "unread_count": reading.badge(key).unread_count,
        "preferences": list(choices.values("type", "channel", "topic", "enabled")),
    }
    yield encode(head).removesuffix("}")
    yield from array("notifications", notifications(key))
    yield "}\n"


def encode(value: object) -> str:
    return json.dumps(value, cls=DjangoJSONEncoder)


def array(name: str, batches: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    yield f',\n"{name}": ['
    separator = "\n"
    for batch in batches:
        yield separator + ",\n".join(map(encode, batch))
        separator = ",\n"
    yield "\n]"


def notifications(user: Key) -> Iterator[list[dict[str, Any]]]:
    below = conf.MAX_VERSION
    while found := held(user, below, BATCH):
        yield [as_json(user, row) for row in found]
        below = found[-1].position


def held(user: Key, below: int, limit: int) -> list[rows.Row]:
    """Newest first, in every state: also what no list of the user's shows."""
    selects: list[rows.Select] = [
        (listing.singles(state, members).format(of_type="") + f" DESC LIMIT {limit:d}", [user, below])
        for state in HELD
        for members in (False, True)
    ]
    return rows.read(user, selects, limit)[2]


def as_json(user: Key, row: rows.Row) -> dict[str, Any]:
    state = State(row.state).name.lower()
    if row.state in LIVE:
        return {**row.item(user).as_json(), "state": state}
    # Without its content: what was withdrawn may be something that this user must no longer see.
    times = {"created_at": row.created_at, "read_at": row.read_at, "removed_at": row.state_at}
    return {"id": row.id(user), "type": row.type, "state": state} | {
        name: timestamp(sql.moment(value)) for name, value in times.items()
    }
