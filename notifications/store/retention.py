"""The daily job that removes what is old."""

from datetime import timedelta

from django.db.models import Exists, Max, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from notifications import conf
from notifications.models import HELD, Event, InboxState, Job, Notification, State
from notifications.store import ledger, retracting, sql, timers, transactions, users


def start_if_due() -> None:
    with transactions.atomic():
        if timers.start(timers.RETENTION, timedelta(days=1)):
            start()


def start() -> None:
    Job.objects.create(kind=Job.Kind.PURGE, cursor=0, rank=1)


def step(job: Job) -> bool:
    """Says whether there is more to do."""
    return forget_removals() or purge_old_events(job) or timers.forget_ended()


def purge_old_events(job: Job) -> bool:
    old = Event.objects.filter(created_at__lt=timezone.now() - conf.retention(), pk__gt=job.cursor)
    event_ids = list(old.order_by("pk").values_list("pk", flat=True)[: retracting.EVENTS_A_STEP])
    if not event_ids:
        return False
    # A hidden notification cannot be read in the inbox, so its age alone decides.
    if not retracting.withdraw(event_ids, (State.READ, State.ARCHIVED, State.HIDDEN), State.GONE):
        held = Notification.objects.filter(event=OuterRef("pk"), state__in=HELD)
        carried = Job.objects.filter(event=OuterRef("pk"))
        Event.objects.filter(~Exists(held), ~Exists(carried), pk__in=event_ids).delete()
        job.cursor = event_ids[-1]
    return True


def forget_removals() -> bool:
    """Delete a chunk of the rows that were kept only to tell clients of a removal, or to remember a deletion."""
    now = timezone.now()
    stale = Notification.objects.filter(
        Q(state__in=[State.RETRACTED, State.GONE], state_at__lt=now - conf.MAX_ABSENCE)
        | Q(state=State.DELETED, state_at__lt=now - max(conf.MAX_ABSENCE, conf.retention()))
    )
    found = list(stale.values_list("user", flat=True)[: sql.CHUNK])
    if not found:
        return False
    keys = list(set(map(users.key, found)))
    ledger.lock(keys)
    # A client that has not seen these removals can no longer be told of them.
    last = stale.filter(user=OuterRef("user")).values("user").annotate(last=Max("changed")).values("last")
    InboxState.objects.filter(sql.Among("user", keys)).update(
        floor=Greatest("floor", Coalesce(Subquery(last), 0))
    )
    stale.filter(sql.Among("user", keys)).delete()
    return True
