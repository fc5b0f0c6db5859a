"""A worker that uses the caller's thread alone, since no other thread can see what a test's transaction holds."""

import asyncio
import time
from datetime import timedelta
from math import inf

from asgiref.sync import async_to_sync
from django.db import connection
from django.utils import timezone

from notifications.db import sql
from notifications.delivery.capacity import MAX_BATCH, Capacity
from notifications.delivery.dispatching import Dispatcher
from notifications.delivery.send import AsyncChannel, LaneQueue, Sender
from notifications.models import Delivery, Job
from notifications.tasks import Worker
from notifications.work import jobs, receivers
from notifications.work.backlog import Turns, look
from notifications.work.leases import Leases
from notifications.work.permits import Permits
from notifications.work.standby import Standby


class InlineLeases(Leases):
    def now(self, plus: float = 0) -> str:
        """Go by Python's clock, which a test can move."""
        moment = connection.ops.adapt_datetimefield_value(timezone.now() + timedelta(seconds=plus))
        return f"'{moment}'" + ("::timestamptz" if sql.is_postgresql() else "")


class InlineSender(Sender):
    def start_callers(self, queue: LaneQueue, count: int) -> None:
        if count and queue.is_async:
            async_to_sync(self.call_together)(queue, count)
        elif count:
            for _ in range(count):
                self.call_all(queue, keep_idle=0)

    async def call_together(self, queue: LaneQueue, count: int) -> None:
        shared = AsyncChannel()
        await asyncio.gather(*(shared.call_all(queue) for _ in range(count)))
        await shared.close()

    def rest(self) -> None:
        pass


class InlineCapacity(Capacity):
    def ahead_in(self, name: str) -> int:
        return MAX_BATCH


def inline_worker() -> Worker:
    worker = Worker()
    worker.leases = InlineLeases(worker.timings)
    worker.permits = Permits(worker.leases, worker.leases.holder)
    return worker


def run_due_jobs() -> list[Exception]:
    """Do the jobs that are due, and no deliveries. Returns what they have raised."""
    worker, turns, errors = inline_worker(), Turns(), list[Exception]()
    with receivers.as_jobs():
        while True:
            backlog = look(worker.leases)
            if batch := jobs.claim_next(backlog.flows[Job], turns, worker.permits):
                errors += filter(None, [jobs.run(batch, worker.leases)])
                worker.permits.unlock(batch[0].lane)
            elif not backlog.has_more_due:
                return errors


def run_all_due() -> list[Exception]:
    """Sweep, and do the jobs and the deliveries that are due. Returns what the host's code has raised."""
    worker, sender, errors = inline_worker(), InlineSender(), []
    dispatcher = Dispatcher(worker.leases, sender, Standby(), Turns(), inf)
    dispatcher.capacity = InlineCapacity(dispatcher.permits, sender)
    with receivers.as_jobs():
        while worker.sweep():
            pass
        try:
            has_more = True
            while has_more:
                errors += run_due_jobs()
                backlog = look(worker.leases)
                # No runner's timeout applies, so each round has the full time.
                dispatcher.deadline = time.monotonic() + worker.timings.timeout
                has_more = (
                    dispatcher.serve(backlog.flows[Delivery]) or backlog.has_more_due or bool(sender.finished)
                )
                while sender.finished:
                    dispatcher.record()
        finally:
            dispatcher.give_up()
    return errors + dispatcher.errors
