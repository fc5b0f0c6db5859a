"""Shortens the app's waits in these processes, so that a run need not sit out each lease."""

from datetime import timedelta

from notifications.delivery import courier, push_client
from notifications.store.background import erasing, jobs
from notifications.store.outbox import leasing, settling


def real() -> None:
    erasing.SECOND_PASS_AFTER = timedelta(seconds=30)


def quick(retry: float = 0.1) -> None:
    erasing.SECOND_PASS_AFTER = timedelta(seconds=3)
    jobs.LEASE, leasing.LEASE = timedelta(seconds=3), timedelta(seconds=8)
    jobs.FIRST_RETRY = settling.FIRST_RETRY = timedelta(seconds=retry)
    courier.DEADLINE, push_client.TIMEOUT_SECONDS = 6, 5


PACES = {"real": real, "quick": quick, "hasty": lambda: quick(retry=0.005)}
