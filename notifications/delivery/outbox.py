"""Puts deliveries into the outbox, opens them again, and prunes the log.

A row's `due_at` only says when to look at it. The user's own delays are applied then, so a fan-out reads no settings.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import F, Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.delivery.channels.base import Channel, find_channel
from notifications.delivery.messages import Due
from notifications.inbox import counts, write
from notifications.models import Delivery, Device, Reason
from notifications.preferences import settings, timing
from notifications.types import ids
from notifications.types.base import BaseType
from notifications.work import queue
from notifications.work.leases import UNCLAIMED

KEEP_LOG = timedelta(days=30)
BADGE_EVERY = timedelta(minutes=1)

FINISHED = (Delivery.State.SENT, Delivery.State.DROPPED, Delivery.State.FAILED)
NO_FAULT = (Reason.DEVICE_GONE, Reason.ADDRESS_GONE)  # These end all the time, and nobody need act on it.
DELAYS = (Reason.EMAIL_AFTER, Reason.DIGEST, Reason.QUIET_HOURS)

UNFINISHED = Q(finished_at=None)
RETRYING = UNFINISHED & Q(first_failed_at__isnull=False)


@receiver(write.alerted)
def add(alerts: list[write.Alert], **kwargs: object) -> None:
    """Queue deliveries in the transaction that wrote the notifications, with one statement for each channel."""
    by_channel, now, is_due = defaultdict(list), timezone.now(), False
    for alert in alerts:
        if uses_channel(alert.notification_type, alert.channel, alert.event.payload):
            by_channel[alert.channel].append(alert)
    for channel, some in by_channel.items():
        channel_class = find_channel(channel) or Channel
        if channel_class.is_configured() and channel_class.reaches_users():
            is_due |= insert(channel, channel_class, [alert for alert in some if alert.users], now)
            is_due |= revive(channel, [alert for alert in some if alert.restored], now)
    if is_due:
        queue.wake()


def uses_channel(notification_type: type[BaseType], channel: str, payload: str) -> bool:
    if notification_type.uses_channel is BaseType.uses_channel:
        return True  # This spares decoding the payload.
    return notification_type().uses_channel(channel, json.loads(payload))


def flow_of(tenant_id: str | None, type_name: str, *, urgent: bool) -> int:
    return ids.fingerprint(tenant_id, type_name, urgent)


def insert(channel: str, channel_class: type[Channel], alerts: list[write.Alert], now: datetime) -> bool:
    """Insert a delivery for each reachable user, or for each of their devices. Says whether any is due now."""
    if not alerts:
        return False
    keys: list[Key] = []
    event_ids, slots, tenants, urgencies, flows, due_times, readies = columns = [
        list[Any]() for _ in range(7)
    ]
    for alert in alerts:
        due_at = timing.not_before(alert.notification_type, channel, timing.Settings(), now, now).at
        is_urgent = timing.is_urgent(alert.notification_type, channel)
        event = alert.event
        flow = flow_of(event.tenant_id, event.type, urgent=is_urgent)
        values = (event.pk, event.slot, event.tenant_id, is_urgent, flow, due_at, due_at <= now)
        keys += alert.users
        for column, value in zip(columns, values, strict=True):
            column += [value] * len(alert.users)
    given, given_params = sql.columns(
        user_id=(host.key_type(), keys),
        event_id=("bigint", event_ids),
        slot=("bigint", slots),
        tenant=("text", tenants),
        urgent=("boolean", urgencies),
        due_at=("timestamptz", due_times),
        flow=("bigint", flows),
        ready=("boolean", readies),
    )
    targets, target_params = targets_sql(channel, channel_class)  # type: ignore[arg-type]
    rows = sql.run_prepared(
        f"""INSERT INTO belfry_delivery (channel, created_at, user_id, event_id, slot, tenant, urgent, due_at,
                                         flow, ready, lane, device_id, device_name, rank, born)
            SELECT %s, %s, k.user_id, k.event_id, k.slot, k.tenant, k.urgent, k.due_at, k.flow, k.ready,
                   t.belfry_lane, t.belfry_device, t.belfry_name,
                   row_number() OVER (PARTITION BY k.event_id, t.belfry_lane),
                   (SELECT max(born) FROM belfry_notification n WHERE n.slot = k.slot AND n.user_id = k.user_id)
            FROM {given} k CROSS JOIN ({targets}) t WHERE t.belfry_user = k.user_id RETURNING ready""",
        [channel, now, *given_params, *target_params],
    )
    return any(ready for (ready,) in rows)


@cache
def targets_sql(channel: str, channel_class: type[Channel]) -> tuple[str, tuple[Any, ...]]:
    """Build the query for where a channel can deliver: rows of user, lane, device and the device's name."""
    if (devices := channel_class.devices()) is not None:
        text, params = devices.order_by().values("user", "service", "id", "name").query.sql_with_params()
        columns = (
            '"user" AS belfry_user, %s || service AS belfry_lane, id AS belfry_device, name AS belfry_name'
        )
        return f"SELECT {columns} FROM ({text}) devices", (f"{channel}:", *params)
    reachable = channel_class.reachable()
    if reachable is None:
        reachable = get_user_model()._base_manager.all()
    text, params = reachable.order_by().values(belfry_user=F("pk")).query.sql_with_params()
    columns = "belfry_user, %s AS belfry_lane, CAST(NULL AS bigint) AS belfry_device, '' AS belfry_name"
    return f"SELECT {columns} FROM ({text}) reachable", (channel, *params)


def revive(channel: str, alerts: list[write.Alert], now: datetime) -> bool:
    """Send what a retraction had stopped, now that it is undone. What had left is not repeated."""
    if not alerts:
        return False
    places = {(user, alert.event.slot) for alert in alerts for user in alert.restored}
    rows = Delivery.objects.filter(
        sql.Among("user", {user for user, _slot in places}),
        sql.Among("slot", {slot for _user, slot in places}),
        channel=channel,
    )
    # A worker may be about to drop one. Take it from that worker, or keep it off until it can see this commit.
    waiting = rows.filter(state=Delivery.State.WAITING).update(**UNCLAIMED)
    stopped = rows.filter(state=Delivery.State.DROPPED, reason=Reason.RETRACTED)
    found = stopped.values_list("pk", "user", "slot")
    again = [id for id, user, slot in found if (host.key(user), slot) in places]
    return bool(
        (again and reopen(Delivery.objects.filter(sql.Among("id", again)), created_at=now)) or waiting
    )


def reopen(rows: QuerySet[Delivery], **columns: Any) -> int:
    due_now = {"state": Delivery.State.WAITING, "reason": "", "due_at": timezone.now(), "finished_at": None}
    return rows.update(**UNCLAIMED | due_now | columns)


def hasten(sent: Due) -> None:
    """Make due what has been postponed for the recipient of a delivery, now that this one has got through."""
    waiting = Delivery.objects.filter(RETRYING, ready=False, leased_until=None, device=sent.device)
    if sent.address is None:
        waiting = waiting.filter(user=sent.user, channel=sent.channel)
    else:
        waiting = waiting.filter(address_key=ids.fingerprint("address", sent.channel, sent.address))
    waiting.exclude(reason__in=[*DELAYS, Reason.PER_RECIPIENT]).update(due_at=timezone.now())


def add_empty(channel: str, devices: Collection[Device], purpose: str) -> None:
    """Queue a message that carries no notification. Only a device's last is kept, so they cannot fill the table.

    A test goes at once. A badge is added only if none waits, and is due a minute after the last at the soonest.
    """
    is_test, now = purpose == Delivery.Purpose.TEST, timezone.now()
    owners = {host.key(device.user_id) for device in devices}
    with transactions.atomic():
        earlier = empty_for(owners).filter(purpose=purpose)
        earlier = earlier.filter(sql.Among("device", [device.pk for device in devices]))
        due_times: dict[int, datetime | None] = dict.fromkeys((device.pk for device in devices), now)
        if not is_test:
            # So that two callers add only one.
            locks.inboxes(owners)
            for id, finished_at in earlier.order_by("pk").values_list("device", "finished_at"):
                due_times[id] = finished_at and max(now, finished_at + BADGE_EVERY)
            earlier = earlier.filter(due_at=None)
        earlier.delete()
        added = Delivery.objects.bulk_create(
            Delivery(
                user_id=device.user_id,
                slot=0,
                born=0,
                purpose=purpose,
                channel=channel,
                lane=f"{channel}:{device.service}",
                device=device,
                label=device.name,
                urgent=is_test,
                flow=flow_of(None, purpose, urgent=is_test),
                rank=1,
                created_at=now,
                due_at=due_times[device.pk],
            )
            for device in devices
            if due_times[device.pk]
        )
        if any(row.due_at == now for row in added):
            queue.wake()


def empty_for(users: Collection[Key]) -> QuerySet[Delivery]:
    """Select these users' messages that carry no notification."""
    return Delivery.objects.filter(sql.Among("user", users), slot=0, purpose__isnull=False)


def sent_empty_since(device: Device, moment: datetime) -> bool:
    """Say whether a message with no notification was queued for a device after that moment, and has left."""
    empty = empty_for([host.key(device.user_id)])
    return empty.filter(device=device, state=Delivery.State.SENT, created_at__gt=moment).exists()


@receiver(settings.changed)
def look_again(user: Key, **kwargs: object) -> None:
    """Reopen what a user's settings held back, now that they have changed."""
    held = Q(reason__in=DELAYS, state=Delivery.State.WAITING, finished_at=None)
    if reopen(Delivery.objects.filter(held, user=user)):
        queue.wake()


def prune() -> bool:
    """Delete a chunk of the old log. Says whether there may be more."""
    old = Delivery.objects.filter(state__in=FINISHED, finished_at__lt=timezone.now() - KEEP_LOG)
    found, more = sql.first_chunk(old)
    if found:
        delete(old.filter(sql.Among("id", found)))
    return more


def delete(rows: QuerySet[Delivery]) -> None:
    """Delete deliveries, and the events that only their bare addresses still held."""
    with transactions.atomic():
        event_ids = set(rows.filter(user=None).values_list("event", flat=True))
        rows.delete()
        counts.delete_unused_events(event_ids)
