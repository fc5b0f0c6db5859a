"""The lanes' figures for `notifications.metrics`, under names that give no customer away.

A small backlog is counted during the scrape. A large one is counted by the sweep, and only while somebody scrapes.
"""

from datetime import timedelta

from django.utils import timezone

from notifications.db import sql
from notifications.delivery import outbox, outcomes, vapid
from notifications.delivery.channels.base import channel_paths
from notifications.models import Delivery, Job, LaneSnapshot
from notifications.models.deliveries import APNS, APNS_SANDBOX, FCM, FCM_FID
from notifications.monitoring import health

ROWS_IN_A_SCRAPE = 10_000
COUNT_EVERY = timedelta(seconds=15)
TOO_OLD = timedelta(seconds=90)  # Then no worker is counting, and the scrape has to.
STOP_AFTER = timedelta(minutes=10)  # without a scrape

SUMS = ("waiting", "due", "retrying", "paused", "failed")

Lanes = dict[str, dict[str, float]]


def read() -> Lanes:
    if is_small():
        return count()
    now, snapshot = timezone.now(), LaneSnapshot.objects.first()
    if snapshot is None or not now - TOO_OLD < snapshot.counted_at < now + TOO_OLD:
        snapshot = LaneSnapshot(id=1, lanes=count(), counted_at=now, scraped_at=now)
        sql.upsert([snapshot], unique=["id"], update=["lanes", "counted_at", "scraped_at"])
    elif snapshot.scraped_at < now - STOP_AFTER / 2:
        LaneSnapshot.objects.update(scraped_at=now)
    return snapshot.lanes


def refresh() -> None:
    now = timezone.now()
    wanted = LaneSnapshot.objects.filter(scraped_at__gt=now - STOP_AFTER, counted_at__lt=now - COUNT_EVERY)
    if outcomes.are_counted() and wanted.exists():
        wanted.update(lanes=count(), counted_at=now)


def is_small() -> bool:
    room = ROWS_IN_A_SCRAPE
    for rows in (Job.objects.all(), Delivery.objects.filter(outbox.UNFINISHED)):
        room -= rows.values("due_at")[: room + 1].count()
        if room < 0:
            return False
    return True


def count() -> Lanes:
    # An idle lane has its series too, so that a graph falls to 0 and does not just end.
    found = {name: nothing() for name in ("inboxes", *channel_paths())}
    of_deliveries = [
        (label_of(name), lane) for name, lane in health.delivery_lanes(with_failed=False).items()
    ]
    for label, lane in [*health.job_lanes().items(), *of_deliveries]:
        figures = found.setdefault(label, nothing())
        figures["oldest_seconds"] = max(figures["oldest_seconds"], lane.oldest_seconds)
        for field in SUMS:
            figures[field] += getattr(lane, field)
    return found


def nothing() -> dict[str, float]:
    return dict.fromkeys((*SUMS, "oldest_seconds"), 0)


def label_of(lane: str) -> str:
    """Name a lane of deliveries by its channel, since its host may be a customer's. Push services stay apart."""
    channel, _colon, host = lane.partition(":")
    if channel != "push" or not host:
        return channel
    # By its pattern in PUSH_HOSTS, as a client can make up any number of hosts that match one.
    service = host if host in (APNS, APNS_SANDBOX, FCM, FCM_FID) else vapid.pattern_for(host)
    return f"push:{service}" if service else channel
