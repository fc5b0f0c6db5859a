"""Runs the worker's parts in the test's own process."""

from contextlib import contextmanager
from threading import Event, Thread
from types import SimpleNamespace

from django.db import connections

from notifications.delivery import claiming, picking
from notifications.models import Delivery, Job
from notifications.tasks import Worker
from notifications.testing.worker import inline_worker, run_due_jobs  # noqa: F401
from notifications.work import jobs
from notifications.work.backlog import Turns, look


def lease_jobs():
    """Claim a batch of jobs, as a worker does that is then killed. `.run()` runs it after all."""
    leases = inline_worker().leases
    flows = Turns().in_order(look(leases).flows[Job])
    batch = flows and jobs.claim(flows[0], leases)
    return SimpleNamespace(batch=batch, run=lambda: jobs.run(batch, leases)) if batch else None


def lease_deliveries(channel, leases=None):
    """Claim what is due in a channel's own lane and start to send it, as a worker does that is then killed."""
    leases = leases or inline_worker().leases
    while (backlog := look(leases)).has_more_due:
        pass
    flows = [flow for flow in backlog.flows[Delivery] if flow.lane == channel]
    choices = picking.choose(500, flows, {})
    envelopes = claiming.Claim(channel, leases).run(choices, {channel: 500}, lambda: True) if choices else []
    claiming.mark_as_sending(envelopes, leases)
    return envelopes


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
