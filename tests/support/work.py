"""Runs the worker's parts in the test's own process."""

from contextlib import contextmanager
from threading import Event, Thread

from django.db import connections

from notifications.delivery import leasing
from notifications.tasks import Worker, new_holder
from notifications.work import jobs
from notifications.work.lanes import Timings


def run_due_jobs():
    """Do the jobs that are due, as a worker does: what they raise is only recorded."""
    Worker().run_jobs_here()


def lease_jobs():
    """Lease a batch of jobs, as a worker does that is then killed. `.run()` runs it after all."""
    leases = jobs.Leases(new_holder(), Timings())
    return leases if leases.take() else None


def lease_deliveries(channel, holder=None):
    """Lease what is due in a channel's own lane, as a worker does that is then killed."""
    request = leasing.Request(rounds=leasing.MAX_BATCH)
    leasing.queue_due()
    leasing.Claim(channel, {channel: request}, holder or new_holder(), Timings()).run()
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
