"""Expires events, ends snoozes, starts retention and prunes the change feed. Each query reads only what is due."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from django.utils import timezone

from notifications import conf
from notifications.db import sql, transactions
from notifications.db.host import Key
from notifications.inbox import counts, retention, retracting
from notifications.models import Event, LastRun, News, Notification, State

FEED_KEPT_FOR = timedelta(seconds=30)


def move_timed() -> bool:
    """Take a step, and say whether more is due. An event with `send_at` needs none: its job simply becomes due."""
    note_sweep()
    start_retention()
    return queue_expiries() | wake_snoozed() | prune_feed()


def note_sweep() -> None:
    sql.upsert([LastRun(name="sweep", at=timezone.now())], unique=["name"], update=["at"])


def last_sweep() -> datetime | None:
    return LastRun.objects.filter(name="sweep").values_list("at", flat=True).first()


def start_retention() -> None:
    """Start it once a day. Of two sweeps at once, only one can move the time on."""
    yesterday = timezone.now() - timedelta(days=1)
    with transactions.atomic():
        LastRun.objects.bulk_create([LastRun(name="retention", at=yesterday)], ignore_conflicts=True)
        if LastRun.objects.filter(name="retention", at__lte=yesterday).update(at=timezone.now()):
            retention.start()


def queue_expiries() -> bool:
    due = Event.objects.filter(expires_at__lte=timezone.now(), expiry_queued=False)
    with transactions.atomic():
        event_ids, more = sql.first_chunk(due.select_for_update(skip_locked=True))
        if event_ids:
            retracting.queue_job(event_ids)
            Event.objects.filter(sql.Among("id", event_ids)).update(expiry_queued=True)
    return more


def wake_snoozed() -> bool:
    due = Notification.objects.filter(state=State.SNOOZED, state_at__lte=timezone.now())
    if not due.exists():
        return False
    with transactions.atomic():
        taken = counts.take(due.order_by("state_at", "position"))
        versions: Counter[Key] = Counter()
        alike = defaultdict(list)
        for row in reversed(taken.rows):  # The snooze that ended last goes on top.
            if not row.state_at or row.state_at > timezone.now():
                continue  # Snoozed again meanwhile.
            alike[State.READ if row.read else State.UNREAD].append((row, versions[row.user]))
            versions[row.user] += 1
        counts.count({(user, None): 0 for user in versions}, version=versions)
        for state, pairs in alike.items():
            rows, below = zip(*pairs, strict=True)
            # It keeps `state_at`, from which UNREAD_RETENTION_DAYS then counts.
            counts.put_on_top(rows, below, {"state": state})
    return taken.more


def prune_feed() -> bool:
    oldest = News.objects.order_by("pk").values("pk")[: conf.chunk_size()]
    return sql.delete_chunk(News.objects.filter(pk__in=oldest, created_at__lt=timezone.now() - FEED_KEPT_FOR))
