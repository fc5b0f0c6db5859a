"""Moves what is timed. Each query reads only what is due, so an idle sweep costs the same at any size."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from django.utils import timezone

from notifications import conf
from notifications.db import sql, transactions
from notifications.db.host import Key
from notifications.inbox import ledger, retention, retracting
from notifications.models import Event, News, Notification, State, Timer

FEED_KEPT_FOR = timedelta(seconds=30)

# Below zero, where no throttle's key is.
SWEEP, RETENTION = -1, -2


def move_timed() -> bool:
    """Says whether more is due. An event with `send_at` needs nothing here: its job simply becomes due."""
    with transactions.atomic():
        note_sweep()
    start_retention()
    return queue_expiries() | wake_snoozed() | prune_feed()


def queue_expiries() -> bool:
    due = Event.objects.filter(expires_at__lte=timezone.now(), expiry_queued=False)
    with transactions.atomic():
        event_ids = list(
            due.select_for_update(skip_locked=True).values_list("pk", flat=True)[: conf.chunk_size()]
        )
        if event_ids:
            retracting.queue_job(event_ids)
            Event.objects.filter(sql.Among("id", event_ids)).update(expiry_queued=True)
    return len(event_ids) == conf.chunk_size()


def wake_snoozed() -> bool:
    due = Notification.objects.filter(state=State.SNOOZED, state_at__lte=timezone.now())
    if not due.exists():
        return False
    with transactions.atomic():
        taken = ledger.take(due.order_by("state_at", "position"))
        versions: Counter[Key] = Counter()
        alike = defaultdict(list)
        for row in reversed(taken.rows):  # The snooze that ended last goes on top.
            if not row.state_at or row.state_at > timezone.now():
                continue  # Snoozed again meanwhile.
            alike[State.READ if row.read else State.UNREAD].append((row, versions[row.user]))
            versions[row.user] += 1
        ledger.count({(user, None): 0 for user in versions}, version=versions)
        for state, pairs in alike.items():
            rows, below = zip(*pairs, strict=True)
            ledger.put_on_top(rows, below, {"state": state, "state_at": None})
    return taken.more


def prune_feed() -> bool:
    """Says whether there may be more."""
    oldest = News.objects.order_by("pk").values("pk")[: conf.chunk_size()]
    deleted, _ = News.objects.filter(pk__in=oldest, created_at__lt=timezone.now() - FEED_KEPT_FOR).delete()
    return deleted == conf.chunk_size()


def start_retention() -> None:
    with transactions.atomic():
        if start_timer(RETENTION, timedelta(days=1)):
            retention.start()


def start_timer(key: int, length: timedelta) -> bool:
    """Start a window unless one is running. It commits or rolls back with the caller's transaction."""
    now = timezone.now()
    # Looked for first, which needs no lock, since one is usually running.
    return not Timer.objects.filter(key=key, until__gt=now).exists() and bool(
        sql.run(
            """INSERT INTO belfry_timer ("key", until) VALUES (%s, %s) ON CONFLICT ("key")
               DO UPDATE SET until = excluded.until WHERE belfry_timer.until <= %s RETURNING 1""",
            [key, now + length, now],
        )
    )


def note_sweep() -> None:
    start_timer(SWEEP, timedelta())


def last_sweep() -> datetime | None:
    return Timer.objects.filter(key=SWEEP).values_list("until", flat=True).first()
