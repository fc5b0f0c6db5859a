"""A user's data, as a download."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Q
from django.http import HttpRequest, StreamingHttpResponse
from django.utils import timezone

from notifications import Inbox, conf
from notifications.db import sql
from notifications.db.host import Key
from notifications.delivery import addresses, devices
from notifications.inbox import listing, reading
from notifications.models import LIVE, Delivery, Preference, State, Watch
from notifications.pages.base import signed_in
from notifications.preferences.watches import shown
from notifications.types import ids
from notifications.types.items import timestamp

MAX_BATCH = 200  # Each notification in a batch is held in memory with its payload.


@signed_in()
def export(request: HttpRequest, inbox: Inbox) -> StreamingHttpResponse:
    pieces = chunks(inbox.user, inbox.tenant_id)
    # Django reads an iterator of the wrong kind to its end before it sends any of it.
    return StreamingHttpResponse(
        one_by_one(pieces) if isinstance(request, ASGIRequest) else pieces,
        content_type="application/json",
        headers={"Content-Disposition": 'attachment; filename="notifications.json"'},
    )


async def one_by_one(chunks: Iterator[str]) -> AsyncIterator[str]:
    take = sync_to_async(lambda: next(chunks, None))
    while (chunk := await take()) is not None:
        yield chunk


def chunks(user: Any, tenant: str | None = None) -> Iterator[str]:
    """Yield one JSON document in pieces. With a tenant, it holds nothing of any other.

    No cursor or transaction stays open between two pieces, so a slow download holds nothing up.
    """
    inbox = Inbox(user, tenant)
    choices = Preference.objects.filter(user=inbox.key).order_by("tenant", "type", "topic", "channel")
    if tenant:
        # A topic of a general choice may be another tenant's.
        choices = choices.filter(Q(tenant=tenant) | Q(tenant="", topic=""))
    head = {
        "exported_at": timestamp(timezone.now()),
        "user": str(user.pk),
        "tenant": tenant,
        "unread_count": inbox.unread_count,
        "settings": inbox.settings().as_json(),
        "preferences": [
            {**choice, "tenant": choice["tenant"] or None}
            for choice in choices.values("type", "channel", "topic", "enabled", "tenant")
        ],
        "mutes": [mute.as_json() for mute in inbox.mutes()],
        # Cut short, and without keys: whoever gets hold of the file must not be able to reach the device.
        "devices": [{**device.as_json(), "endpoint": device.redacted} for device in devices.of(inbox.key)],
        "gone_addresses": [address.as_json() for address in addresses.gone_for(user)],
    }
    yield encode(head).removesuffix("}")
    yield from array("watches", watches(inbox.key, tenant, watching=True))
    yield from array("unwatched", watches(inbox.key, tenant, watching=False))
    yield from array("notifications", notifications(inbox.key, tenant))
    yield from array("deliveries", deliveries(inbox.key, tenant))
    yield "}\n"


def batch_size() -> int:
    return min(MAX_BATCH, conf.chunk_size())


def encode(value: object) -> str:
    return json.dumps(value, cls=DjangoJSONEncoder)


def array(name: str, batches: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    yield f',\n"{name}": ['
    separator = "\n"
    for batch in batches:
        yield separator + ",\n".join(map(encode, batch))
        separator = ",\n"
    yield "\n]"


def watches(user: Key, tenant: str | None, *, watching: bool) -> Iterator[list[dict[str, Any]]]:
    """List the stored choices. A tenant gets only its own, as a general one may name another's object."""
    mine = Watch.objects.filter(user=user, watching=watching).order_by("pk")
    rest = mine = mine.filter(tenant=tenant) if tenant else mine
    while found := list(rest[: batch_size()]):
        yield [
            shown(one).as_json() if watching else {"value": one.target, "tenant": one.tenant or None}
            for one in found
        ]
        rest = mine.filter(pk__gt=found[-1].pk)


def notifications(user: Key, tenant: str | None) -> Iterator[list[dict[str, Any]]]:
    below = conf.MAX_VERSION
    while found := listing.held(user, below, batch_size(), tenant):
        yield [as_json(user, row) for row in found]
        below = found[-1].position


def as_json(user: Key, row: reading.Row) -> dict[str, Any]:
    state = State(row.state).name.lower()
    if row.state in LIVE:
        return {**row.item(user).as_json(), "state": state}
    # Without its content: what was withdrawn may be something that this user must no longer see.
    times = {"created_at": row.created_at, "read_at": row.read_at, "removed_at": row.state_at}
    answer = row.answer_action and {"action": row.answer_action, "at": timestamp(sql.moment(row.answered_at))}
    return {"id": row.id(user), "type": row.type, "state": state, "answer": answer} | {
        name: timestamp(sql.moment(value)) for name, value in times.items()
    }


def deliveries(user: Key, tenant: str | None) -> Iterator[list[dict[str, Any]]]:
    mine = Delivery.objects.filter(user=user).order_by("slot", "pk")
    rest = mine = mine.filter(Q(tenant=tenant) | Q(tenant=None)) if tenant else mine
    while found := list(rest[: batch_size()]):
        yield [
            {
                "notification": ids.notification_id(user, one.slot, one.born) if one.event_id else None,
                "channel": one.channel,
                "tenant": one.tenant,
                "device": (one.device_id and one.label) or None,
                "address": None if one.device_id else one.label or None,
                "state": Delivery.State(one.state).name.lower(),
                "reason": one.reason or None,
                "attempts": one.attempts,
                "created_at": timestamp(one.created_at),
                "finished_at": timestamp(one.finished_at),
            }
            for one in found
        ]
        rest = mine.filter(slot__gte=found[-1].slot).exclude(slot=found[-1].slot, pk__lte=found[-1].pk)
