"""Tries deliveries again at an admin's request: failed ones, waiting ones, and those that a gone address stopped."""

from functools import cache

from django.db.models import Case, Q, QuerySet, Value, When
from django.utils import timezone

from notifications.db import host, sql, transactions
from notifications.delivery import addresses, lanes
from notifications.delivery.channels.base import Channel, channel_paths, find_channel
from notifications.delivery.outbox import NO_FAULT, reopen
from notifications.models import BlockedAddress, Delivery, Reason
from notifications.work import queue
from notifications.work.leases import UNCLAIMED

STOPPED_BY_ADDRESS = Q(reason=Reason.ADDRESS_GONE, finished_at__isnull=False)


def retry(deliveries: QuerySet[Delivery]) -> int:
    """Give those that are `retriable` a new start."""
    rows = retriable(deliveries)
    held_anew = Case(When(held_at__isnull=False, then=Value(timezone.now())))
    with transactions.atomic():
        queue.wake()
        forget_message_ids(rows)
        return reopen(
            rows,
            attempts=0,
            crashes=0,
            unknowns=0,
            first_failed_at=None,
            first_due_at=None,
            held_at=held_anew,
        )


def retriable(deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    """Select those that failed through a fault, and those that were stopped by an address that is now restored."""
    faults = Q(state=Delivery.State.FAILED) & ~Q(reason__in=NO_FAULT)
    restored = [id for id, block in blocks_on(deliveries).items() if block is None]
    return deliveries.filter(faults | STOPPED_BY_ADDRESS & Q(sql.Among("id", restored)), withdrawn_at=None)


def blocks_on(deliveries: QuerySet[Delivery]) -> dict[int, BlockedAddress | None]:
    """Map each delivery that a gone address stopped to the block that would stop it again, if there is one."""
    rows = list(deliveries.filter(STOPPED_BY_ADDRESS).values_list("pk", "channel", "address_key", "user"))
    # A delivery with no address of its own goes to whatever address its user has by then.
    owners = {host.key(user) for _, _, key, user in rows if key is None}
    users = {user.pk: user for user in host.active_users().filter(sql.Among("pk", owners))} if owners else {}
    keys_of = cache(
        lambda user, channel: addresses.keys_of_user(users[user], channel) if user in users else []
    )
    keys = {id: keys_of(user, channel) if key is None else [key] for id, channel, key, user in rows}
    gone = BlockedAddress.objects.filter(sql.Among("key", set().union(*keys.values())), type="")
    blocks = {block.key: block for block in gone} if keys else {}
    return {id: next(filter(None, map(blocks.get, some)), None) for id, some in keys.items() if some}


def try_now(deliveries: QuerySet[Delivery]) -> int:
    """Have waiting deliveries tried at once, paused lane or not. Their users' own delays still hold."""
    waiting = deliveries.filter(state=Delivery.State.WAITING, finished_at=None)
    with transactions.atomic():
        lanes.probe_now(*waiting.order_by().values_list("lane", flat=True).distinct())
        forget_message_ids(waiting)
        return waiting.update(**UNCLAIMED, due_at=timezone.now())


def forget_message_ids(deliveries: QuerySet[Delivery]) -> None:
    """Have a new id made for what may be a part of a merged message, or its rest would be taken for a repeat."""
    merging = [name for name in channel_paths() if (find_channel(name) or Channel).merges]
    merged = Q(user__isnull=False) | Q(held_at__isnull=False)
    deliveries.filter(merged, channel__in=merging, in_doubt=False).update(message=None)
