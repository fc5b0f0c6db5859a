"""A worker that uses the caller's thread alone, since no other thread can see what a test's transaction holds."""

import asyncio
import time
from collections.abc import Callable

from asgiref.sync import async_to_sync

from notifications.delivery import leasing
from notifications.delivery.calling import AsyncCaller, LaneCalls
from notifications.delivery.dispatching import Dispatcher
from notifications.delivery.messages import Envelope
from notifications.tasks import Worker
from notifications.work import jobs


class InlineAsyncCaller(AsyncCaller):
    def __init__(self, start: object) -> None:
        pass

    def feed(self, lane: LaneCalls) -> None:
        if count := lane.add_callers():
            async_to_sync(self.call_now)(lane, count)

    async def call_now(self, lane: LaneCalls, count: int) -> None:
        await asyncio.gather(*(self.call_all(lane) for _ in range(count)))
        await self.close_channel()


class InlineDispatcher(Dispatcher):
    """Each step sends all that it leases."""

    async_caller = InlineAsyncCaller

    def start(self, work: Callable[..., object], *args: object) -> None:
        work(*args)

    def step(self, *, serve: bool, rescan: bool = False) -> bool:
        self.started = time.monotonic()  # No runner's timeout applies, so each step has the full time.
        return super().step(serve=serve, rescan=rescan)

    def request_for(self, lane: LaneCalls | None) -> leasing.Request:
        request = super().request_for(lane)
        request.rounds = leasing.MAX_BATCH
        return request

    def pass_on(self, envelope: Envelope) -> None:
        self.lanes[envelope.lane].waiting.append(envelope)

    def start_calls(self) -> None:
        for lane in self.lanes.values():
            lane.is_warm = True
        self.preparer.work()


def run_due_jobs() -> list[Exception]:
    """Do the jobs that are due, and no deliveries. Returns what they have raised."""
    leases, errors = Worker().leases, list[Exception]()
    with jobs.signals_as_jobs():
        while leases.take():
            errors += filter(None, [leases.run()])
    return errors


def run_all_due() -> list[Exception]:
    """Sweep, and do the jobs and the deliveries that are due. Returns what the host's code has raised."""
    worker, errors = Worker(), []
    dispatcher = InlineDispatcher(worker.holder, worker.timings)
    with jobs.signals_as_jobs():
        while worker.sweep():
            pass
        try:
            while True:
                errors += run_due_jobs()
                if not dispatcher.step(serve=True, rescan=True):
                    return errors + dispatcher.preparer.errors
        finally:
            dispatcher.step(serve=False)
