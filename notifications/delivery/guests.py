"""Queues, withdraws and erases the deliveries to bare addresses.

Such an address has no inbox, so its newest delivery with a key stands in for the notification that holds the key.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from django.db.models import QuerySet
from django.dispatch import receiver
from django.utils import timezone

from notifications import conf
from notifications.db import sql, transactions
from notifications.delivery import addresses as known
from notifications.delivery import outbox
from notifications.delivery.channels.base import find_channel, make_channel
from notifications.delivery.channels.text import strip_invisible
from notifications.inbox import counts, fanout, retracting, rules
from notifications.inbox.rules import Outcome
from notifications.models import BlockedAddress, Delivery, Event, Reason, State
from notifications.preferences import timing
from notifications.types.base import Address, BaseType, Result
from notifications.types.errors import InvalidInput
from notifications.types.logs import redact_text
from notifications.work import queue
from notifications.work.leases import UNCLAIMED

logger = logging.getLogger("notifications")


def clean(address: Address, sender: type[BaseType] | None = None, field: str = "to") -> Address:
    """Check a bare address, and give its one spelling."""
    if sender and (address.channel not in sender.channels or address.channel == "inbox"):
        offered = ", ".join(name for name in sender.channels if name != "inbox") or "none"
        message = (
            f"{sender.__name__} cannot reach an address by {address.channel!r}. Its channels: {offered}."
        )
        raise InvalidInput(field, message)
    channel_class = find_channel(address.channel) if isinstance(address.channel, str) else None
    if channel_class is None or channel_class.devices() is not None:
        raise InvalidInput(field, f"There is no channel named {address.channel!r} that takes an address.")
    value = strip_invisible(address.value) if isinstance(address.value, str) else ""
    if not value or len(value) > conf.MAX_URL_LENGTH or not value.isprintable():
        raise InvalidInput(
            field, f"An address must be printable text, of 1 to {conf.MAX_URL_LENGTH} characters."
        )
    try:
        return Address(address.channel, make_channel(address.channel).clean_address(value))
    except InvalidInput as error:
        raise InvalidInput(field, error.message) from None


def well_formed(given: Iterable[Address], sender: type[BaseType] | None = None) -> Iterator[Address]:
    """Clean what a type's `addresses` gave. One customer's mistyped URL must not stop the others' messages."""
    for address in given:
        try:
            yield clean(address, sender)
        except InvalidInput as error:
            logger.warning("An address for %s is left out: %s", address.channel, redact_text(error.message))


def to_addresses(some: Collection[Address]) -> QuerySet[Delivery]:
    keys = {known.key_of(one.channel, one.value) for one in some}
    return Delivery.objects.filter(sql.Among("address_key", keys), address_key__isnull=False, user=None)


@receiver(fanout.addressed)
def add(
    notification_type: type[BaseType], event: Event, addresses: Sequence[Address], **kwargs: object
) -> Result:
    """Queue an event for bare addresses, under the rules for keys."""
    now, payload = timezone.now(), json.loads(event.payload)
    is_live = event.expires_at is None or event.expires_at > now
    valid = list(well_formed(addresses, notification_type)) if is_live else []
    offered = {one.channel for one in valid}
    used = {name for name in offered if notification_type().uses_channel(name, payload)}
    wanted = {known.key_of(one.channel, one.value): one for one in valid if one.channel in used}
    held = decide(notification_type, event, list(wanted.values())) if event.key else {}

    def rows(*outcomes: Outcome) -> QuerySet[Delivery]:
        found = [row.pk for outcome in outcomes for row in held.get(outcome, ())]
        return Delivery.objects.filter(pk__in=found)

    anew = (Outcome.CREATE, Outcome.REPLACE, Outcome.RESURFACE)
    drop(rows(*anew))
    rows(Outcome.UPDATE, Outcome.REPEAT, Outcome.RESTORE).update(event=event, withdrawn_at=None)
    outbox.reopen(rows(Outcome.RESTORE).filter(state=Delivery.State.DROPPED, reason=Reason.RETRACTED))
    staying = {row.address_key for outcome in held if outcome not in anew for row in held[outcome]}
    channels = {name: make_channel(name) for name in used}
    urgent = {name: timing.is_urgent(notification_type, name) for name in used}
    Delivery.objects.bulk_create(
        Delivery(
            slot=event.slot,
            born=0,
            event=event,
            tenant=event.tenant_id,
            channel=one.channel,
            lane=known.lane_of(channels[one.channel], one.value),
            address=one.value,
            address_key=key,
            label=channels[one.channel].redact(one.value),
            urgent=urgent[one.channel],
            flow=outbox.flow_of(event.tenant_id, event.type, urgent=urgent[one.channel]),
            rank=rank,
            created_at=now,
            due_at=now,
            ready=True,
        )
        for rank, (key, one) in enumerate(wanted.items(), 1)
        if key not in staying
    )
    counts.delete_unused_events({row.event_id for some in held.values() for row in some if row.event_id})
    queue.wake()
    count = Counter({outcome: len(some) for outcome, some in held.items()})
    updated, replaced = count[Outcome.UPDATE] + count[Outcome.RESURFACE], count[Outcome.REPLACE]
    skipped = len(addresses) - len(wanted) + count[Outcome.SKIP] + count[Outcome.REPEAT]
    return Result(len(addresses) - updated - replaced - skipped, updated, replaced, skipped)


def decide(
    notification_type: type[BaseType], event: Event, some: list[Address]
) -> dict[Outcome, list[Delivery]]:
    """Group the deliveries that already hold the event's key by what the event does to them."""
    transactions.lock("addressed", event.slot)  # So that of two sends, the second sees the first.
    rows = to_addresses(some).filter(slot=event.slot).select_for_update().order_by("pk")
    newest = {row.address_key: row for row in rows}.values()
    events = Event.objects.defer("payload").in_bulk({row.event_id for row in newest})
    pending, now = retracting.pending(events), timezone.now()
    outcomes = defaultdict(list)
    for row in newest:
        if (old := events.get(row.event_id)) is None:
            outcomes[Outcome.CREATE].append(row)
            continue
        # A retraction that is still on its way came first, so it takes effect first.
        is_withdrawn = row.withdrawn_at or pending.covers(old.pk, Address(row.channel, str(row.address)))
        state = State.RETRACTED if is_withdrawn else State.UNREAD
        entry = counts.Entry(None, row.slot, 0, state, None, old.pk, False, row.tenant, row.withdrawn_at)
        outcomes[rules.decide(event, entry, old, resurface=notification_type.resurface, now=now)].append(row)
    return outcomes


def drop(rows: QuerySet[Delivery]) -> None:
    ended = UNCLAIMED | {"due_at": None, "finished_at": timezone.now()}
    waiting = rows.filter(state=Delivery.State.WAITING)
    waiting.update(state=Delivery.State.DROPPED, reason=Reason.RETRACTED, **ended)


@receiver(retracting.withdrawn)
def withdraw(event_ids: list[int], addresses: Sequence[Address] | None, **kwargs: object) -> None:
    rows = Delivery.objects.filter(user=None) if addresses is None else to_addresses(addresses)
    rows = rows.filter(sql.Among("event", event_ids))
    if rows.filter(withdrawn_at=None).update(withdrawn_at=timezone.now()):
        drop(rows)


def erase(address: Address) -> None:
    """Forget an address: what waits for it, its log, its blocks, and what was sent to it alone."""
    address = clean(address, field="address")
    with transactions.atomic():
        outbox.delete(to_addresses([address]))
        BlockedAddress.objects.filter(key=known.key_of(address.channel, address.value)).delete()
