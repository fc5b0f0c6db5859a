"""Runs the worker's parts in the test's own process."""

from contextlib import contextmanager
from threading import Event, Thread

from django.db import connections

from notifications.delivery import leasing
from notifications.tasks import Worker
from notifications.testing.worker import run_due_jobs  # noqa: F401
from notifications.work.lanes import Timings


def lease_jobs():
    """Lease a batch of jobs, as a worker does that is then killed. `.run()` runs it after all."""
    leases = Worker().leases
    return leases if leases.take() else None


def lease_deliveries(channel, holder=None):
    """Lease what is due in a channel's own lane, as a worker does that is then killed."""
    request = leasing.Request(rounds=leasing.MAX_BATCH)
    leasing.queue_due()
    leasing.Claim(channel, {channel: request}, holder or Worker().holder, Timings()).run()
    return request.envelopes


@contextmanager
def workers(count=1, **timings):
    """Keep real workers going in threads, one task after another. The test must be transactional."""
    over, errors = Event(), []

    def work():
        try:
            while not over.is_set():
                Worker(**timings).run_task()
                over.wait(0.02)
        except Exception as error:
            errors.append(error)
        finally:
            connections.close_all()

    threads = [Thread(target=work) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]
