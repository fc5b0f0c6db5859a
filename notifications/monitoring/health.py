"""Sums up how the workers are keeping up."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from notifications.delivery import blame, lanes, outbox
from notifications.inbox import sweep
from notifications.models import Delivery, Job

ALIVE_FOR = timedelta(minutes=2)  # after a sweep


@dataclass
class LaneHealth:
    waiting: int = 0  # all that is unfinished, whether it is due or not
    retrying: int = 0  # those of them that have failed before
    failed: int = 0
    oldest_seconds: float = 0  # how long the oldest has been due
    paused: bool = False
    error: str = ""  # why it is paused, or else why something in it is being retried
    resumes_at: datetime | None = None  # when it, or a tenant that is paused in it, is tried next
    due: int = 0  # those of `waiting` that are due, and that no worker has claimed


@dataclass(frozen=True)
class Health:
    worker_alive: bool
    swept_at: datetime | None
    lag_seconds: float  # how long the oldest due job has waited
    due_jobs: int
    failed_jobs: int
    # Apart from the jobs, as these also rise when a push service or the mail server is down.
    delivery_lag_seconds: float
    due_deliveries: int
    failed_deliveries: int
    lanes: dict[str, LaneHealth]  # those in which something waits or has failed


def is_recent(swept_at: datetime | None) -> bool:
    return swept_at is not None and timezone.now() - swept_at < ALIVE_FOR


def worker_alive() -> bool:
    return is_recent(sweep.last_sweep())


def sum_up(
    unfinished: QuerySet[Any], failed: QuerySet[Any], retrying: Q, error: str
) -> dict[str, LaneHealth]:
    """Sum up jobs or deliveries by lane. `error` names the column of that text."""
    now, by_lane = timezone.now(), defaultdict[str, LaneHealth](LaneHealth)
    due = Q(due_at__lte=now, leased_until=None)
    for name, waiting, retried, count, oldest, sample in unfinished.values_list("lane").annotate(
        Count("pk"),
        retrying=Count("pk", filter=retrying),
        due=Count("pk", filter=due),
        oldest=Min("due_at", filter=due),
        sample=Max(error, filter=retrying),
    ):
        age = (now - (oldest or now)).total_seconds()
        by_lane[name or "inboxes"] = LaneHealth(waiting, retried, 0, age, error=sample or "", due=count)
    for name, count in failed.values_list("lane").annotate(Count("pk")):
        by_lane[name or "inboxes"].failed = count
    return dict(by_lane)


def job_lanes() -> dict[str, LaneHealth]:
    failed = Job.objects.filter(due_at=None)
    by_lane = sum_up(Job.objects.exclude(due_at=None), failed, ~Q(error=""), "error")
    for name, error in failed.values_list("lane").annotate(Max("error")):
        lane = by_lane[name or "inboxes"]
        lane.error = lane.error or error
    return by_lane


def delivery_lanes(*, with_failed: bool = True) -> dict[str, LaneHealth]:
    failed = Delivery.objects.filter(state=Delivery.State.FAILED, finished_at__isnull=False)
    unfinished = Delivery.objects.filter(outbox.UNFINISHED)
    faults = failed.exclude(reason__in=outbox.NO_FAULT) if with_failed else failed.none()
    by_lane = sum_up(unfinished, faults, outbox.RETRYING, "detail")
    # A paused lane in which nothing waits holds nothing up. Its next message will try it.
    rows = lanes.load_with_tenants([name for name, lane in by_lane.items() if lane.waiting])
    for scope, row in rows.items():
        if row is lanes.lane_or_tenant_pause(rows, scope.lane, scope.tenant):
            lane, whole = by_lane[scope.lane], rows.get(lanes.Scope(scope.lane))
            # One tenant's pause counts as the lane's for as long as no other tenant's message has got through.
            lane.paused |= row is whole or bool(whole and blame.refused_alike(whole))
            lane.error, lane.resumes_at = row.error or row.reason, max(timezone.now(), row.opens_at)
    return by_lane


def health() -> Health:
    of_jobs, of_deliveries = job_lanes(), delivery_lanes()
    swept_at = sweep.last_sweep()
    return Health(
        worker_alive=is_recent(swept_at),
        swept_at=swept_at,
        lag_seconds=max((lane.oldest_seconds for lane in of_jobs.values()), default=0),
        due_jobs=sum(lane.due for lane in of_jobs.values()),
        failed_jobs=sum(lane.failed for lane in of_jobs.values()),
        delivery_lag_seconds=max((lane.oldest_seconds for lane in of_deliveries.values()), default=0),
        due_deliveries=sum(lane.due for lane in of_deliveries.values()),
        failed_deliveries=sum(lane.failed for lane in of_deliveries.values()),
        lanes=dict(sorted((of_jobs | of_deliveries).items())),
    )
