"""The daily job that removes what is old."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from notifications import conf
from notifications.db import host, locks, sql
from notifications.inbox import counts
from notifications.models import (
    LIVE,
    Answer,
    Delivery,
    Event,
    Job,
    Notification,
    Reply,
    SentMail,
    State,
    ThrottleWindow,
    Watch,
)
from notifications.preferences import watches
from notifications.work import jobs

# A hidden notification cannot be read in the inbox, so its age alone decides. An archived one is kept.
REMOVABLE = (State.READ, State.HIDDEN)


def start() -> None:
    jobs.add(Job.Kind.PURGE)
    if conf.unread_retention():
        jobs.add(Job.Kind.PURGE_UNREAD)
    if Watch.objects.exists():
        jobs.add(Job.Kind.PRUNE_WATCHES)


def step(job: Job) -> bool:
    """Remove a chunk. Says whether there is more to do."""
    more = forget_removals() or remove_aged() or visit_old_events(job)
    return more or forget_answers() or forget_replies() or forget_windows()


def visit_old_events(job: Job) -> bool:
    """Remove what is read, and mark the rest as aged, so that no event is visited twice."""
    old = Event.objects.filter(aged=False, created_at__lt=timezone.now() - conf.retention())
    ahead = next_events(job, old)
    if not (event_ids := list(ahead)):
        return False
    of_events = sql.Among("event", event_ids)
    rows = Notification.objects.filter(of_events, state__in=[*LIVE, State.DELETED], aged=None)
    taken = counts.take(rows)
    remove([row for row in taken.rows if row.state in REMOVABLE])
    if kept := [row for row in taken.rows if row.state not in REMOVABLE]:
        counts.write(kept, {"aged": True})
    if not taken.more:
        addressed = Delivery.objects.filter(of_events, user__isnull=True)
        unfinished = rows.values_list("event").union(
            Job.objects.filter(of_events).values_list("event"), addressed.values_list("event")
        )
        done = set(event_ids).difference(id for (id,) in unfinished)  # The others are left for tomorrow.
        counts.delete_unused_events(event_ids)
        Event.objects.filter(sql.Among("id", done)).update(aged=True)
        move_past(job, ahead)
    return True


def remove_unread(job: Job) -> bool:
    """Remove a chunk of what is older than UNREAD_RETENTION_DAYS. A snoozed or archived notification stays."""
    if (age := conf.unread_retention()) is None:
        return False
    cutoff = timezone.now() - age
    if not (ahead := next_events(job, Event.objects.filter(created_at__lt=cutoff))):
        return False
    unread = Notification.objects.filter(sql.Among("event", ahead), state=State.UNREAD)
    # One that was snoozed counts from when it came back.
    taken = counts.take(unread.exclude(state_at__gt=cutoff))
    remove(taken.rows)
    counts.delete_unused_events({row.event_id for row in taken.rows})
    if not taken.more:
        move_past(job, ahead)
    return True


def next_events(job: Job, events: QuerySet[Event]) -> dict[int, datetime]:
    """Read the ids and times of the chunk of events that follows a job's cursor, oldest first."""
    if job.cursor:
        created_at, id = job.cursor
        events = events.filter(created_at__gte=created_at).exclude(created_at=created_at, pk__lte=id)
    return dict(events.order_by("created_at", "pk").values_list("pk", "created_at")[: conf.chunk_size()])


def move_past(job: Job, events: dict[int, datetime]) -> None:
    id, created_at = next(reversed(events.items()))
    job.cursor = [created_at.isoformat(), id]


def remove_aged() -> bool:
    """Remove a chunk of the old notifications that have been read since their event was visited."""
    cutoff = timezone.now() - conf.retention()  # Again, as RETENTION_DAYS may have been raised.
    old = Notification.objects.filter(aged__isnull=False, state__in=REMOVABLE, event__created_at__lt=cutoff)
    rows = counts.take(old).rows
    remove(rows)
    counts.delete_unused_events({row.event_id for row in rows})
    return bool(rows)


def remove(rows: list[counts.Entry]) -> None:
    counts.change(rows, state=State.GONE, state_at=timezone.now(), aged=None)


def forget_removals() -> bool:
    """Delete a chunk of the rows that were kept only to tell clients of a removal, or to remember a deletion."""
    now = timezone.now()
    stale = Notification.objects.filter(
        Q(state__in=[State.RETRACTED, State.GONE], state_at__lt=now - conf.MAX_ABSENCE)
        | Q(state=State.DELETED, state_at__lt=now - max(conf.MAX_ABSENCE, conf.retention()))
    )
    found = list(stale.values_list("slot", "user", "born", "changed", "event")[: conf.chunk_size()])
    rows = [(slot, host.key(user), born, changed or 0) for slot, user, born, changed, _ in found]
    busy = locks.all_but_busy({row[1] for row in rows}) if rows else ()
    if not (rows := [row for row in rows if row[1] not in busy]):
        return False
    key_type = host.key_type()
    given, params = sql.table(rows, slot="bigint", user_id=key_type, born="integer", changed="integer")
    # With `changed`, so that a row that has come back since is spared.
    sql.run(
        f"""DELETE FROM belfry_notification
            WHERE (slot, user_id, born, COALESCE(changed, 0)) IN (SELECT * FROM {given} k)""",
        params,
    )
    # A client that has not seen these removals can no longer be told of them.
    sql.run(
        f"""UPDATE belfry_inbox AS i SET floor = k.last
            FROM (SELECT user_id, max(changed) AS last FROM {given} k GROUP BY user_id) k
            WHERE i.user_id = k.user_id AND i.floor < k.last""",
        params,
    )
    counts.delete_unused_events({event_id for *_, event_id in found})
    return True


def forget_answers() -> bool:
    """Delete a chunk of the old answers that no notification shows."""
    shown = Notification.objects.filter(slot=OuterRef("slot"), answer_id=OuterRef("pk"))
    shown_to_its_user = shown.filter(user=OuterRef("user"))
    unused = Q(~Exists(shown), user=None) | Q(~Exists(shown_to_its_user), user__isnull=False)
    return sql.delete_chunk(Answer.objects.filter(unused, at__lt=timezone.now() - conf.retention()))


def forget_replies() -> bool:
    # A mail server or an offline client may repeat one late.
    old = Q(at__lt=timezone.now() - max(conf.MAX_ABSENCE, conf.retention()))
    # The mails first, or a reply whose note had gone could be taken again.
    return sql.delete_chunk(SentMail.objects.filter(old)) or sql.delete_chunk(Reply.objects.filter(old))


def prune_watches(job: Job) -> bool:
    """Check a chunk of the watched objects. Any model can be watched, so not every deletion is heard of."""
    if checked := watches.prune(Watch.objects.filter(target__gt=job.cursor or ""), conf.chunk_size()):
        job.cursor = checked[-1]
    return len(checked) == conf.chunk_size()


def forget_windows() -> bool:
    ended = ThrottleWindow.objects.filter(until__lt=timezone.now())
    return sql.delete_chunk(ended.select_for_update(skip_locked=True))


jobs.register(Job.Kind.PURGE, jobs.stepwise(step))
jobs.register(Job.Kind.PURGE_UNREAD, jobs.stepwise(remove_unread))
jobs.register(Job.Kind.PRUNE_WATCHES, jobs.stepwise(prune_watches))
