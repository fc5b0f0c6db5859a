"""Sums up how the workers are keeping up."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from notifications.delivery import outbox
from notifications.inbox import sweep
from notifications.work import jobs
from notifications.work.lanes import LaneHealth

ALIVE_FOR = timedelta(minutes=2)  # after a sweep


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


def health() -> Health:
    of_jobs, due_jobs = jobs.health()
    of_deliveries, due_deliveries, failed_deliveries = outbox.health()
    swept_at = sweep.last_sweep()
    return Health(
        worker_alive=is_recent(swept_at),
        swept_at=swept_at,
        lag_seconds=max((lane.oldest_seconds for lane in of_jobs.values()), default=0),
        due_jobs=due_jobs,
        failed_jobs=sum(lane.failed for lane in of_jobs.values()),
        delivery_lag_seconds=max((lane.oldest_seconds for lane in of_deliveries.values()), default=0),
        due_deliveries=due_deliveries,
        failed_deliveries=failed_deliveries,
        lanes=dict(sorted((of_jobs | of_deliveries).items())),
    )
