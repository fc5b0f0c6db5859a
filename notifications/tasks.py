"""The functions that a task queue calls, and the worker that they run.

The work is in our tables, so a task only says "look now", and may be lost or repeated. A task works for one time
slice. It stays longer only while a slow call or job keeps it anyway, and then serves on: that is overtime.
"""

import logging
import time
from contextlib import suppress
from datetime import timedelta

from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from notifications import conf
from notifications.delivery import floods, lanes, outbox, results, send
from notifications.delivery.dispatching import Dispatcher
from notifications.inbox.sweep import move_timed
from notifications.models import Delivery, Job
from notifications.monitoring import gauges
from notifications.work import jobs, permits, queue, receivers
from notifications.work.backlog import Backlog, Turns, look
from notifications.work.leases import Leases, count_holders
from notifications.work.standby import Standby
from notifications.work.timings import Timings

logger = logging.getLogger("notifications")

LINGER = timedelta(seconds=1)  # Work that is due this soon is waited for.
WAITING = "waiting task"  # a limit of one, for the task that does so
# In seconds.
POLL = 0.1
ASK_EVERY = 0.25  # for other workers
# SQLite has no queue for writers, so a busy worker leaves a gap of a sixth of the time that it has worked. A writer
# that has waited long looks only every 0.1 seconds, so the gap after a long step is just longer than that.
# No checkpoint is run in a gap: before SQLite 3.51.3, one that races another connection's write can lose a commit.
SQLITE_WORK, SQLITE_LONGEST_GAP = 0.15, 0.11

# These outlast a task, or the same tenant would go first in each.
job_turns, delivery_turns = Turns(), Turns()


class Worker:
    """Does the work that is due. Its arguments are those of `Timings`, and overrule NOTIFICATIONS["WORKER"]."""

    def __init__(self, **timings: float) -> None:
        self.runner = queue.current_runner()
        self.timings = Timings(**{"timeout": self.runner.timeout, **conf.setting("WORKER"), **timings})
        self.leases, self.standby = Leases(self.timings), Standby()
        self.permits = permits.Permits(self.leases, self.leases.holder)
        self.started = self.rested_at = time.monotonic()
        self.next_ask = self.started + POLL
        self.workers = 1  # that share the backlog
        self.ran_dry = False

    def run_task(self, *, sweeping: bool = False) -> None:
        """Run one time slice as a queued task. If work remains, queue another task, behind the host's own."""
        if not sweeping:
            queue.note_start()
        try:
            self.run(self.timings.time_slice, sweeping=sweeping, from_queue=True)
            if self.sweeping:
                queue.enqueue("sweep")
            elif not self.ran_dry:
                queue.add_task(limit=2 * self.workers)
        finally:
            queue.flush()

    def run_slice(self) -> bool:
        """Work outside any queue. Says whether more is due."""
        self.run(self.timings.timeout / 6, sweeping=True, from_queue=False)
        return not self.ran_dry

    def run(self, seconds: float, *, sweeping: bool, from_queue: bool) -> None:
        self.slice_ends, self.sweeping, self.from_queue = self.started + seconds, sweeping, from_queue
        # Early enough to record the last outcomes before the runner ends the task.
        deadline = self.started + self.timings.timeout - min(2, self.timings.timeout / 5)
        self.dispatcher = Dispatcher(self.leases, send.borrow(), self.standby, delivery_turns, deadline)
        with receivers.as_jobs():
            try:
                with self.standby:
                    while time.monotonic() < deadline and self.step():
                        pass
            finally:
                self.finish()

    def step(self) -> bool:
        """Move the deliveries on, and do a batch of jobs. Says whether the task goes on."""
        backlog, has_more = self.deliver()
        if backlog is not None:
            has_more |= self.do_job(backlog)
        has_released = self.dispatcher.give_back()
        if has_more:
            return True
        if self.dispatcher.is_busy():
            self.dispatcher.sender.attention.wait(POLL)
            return True
        if backlog is None:
            return False
        # Another worker may have left new work to this one, because of a permit that it held until now.
        if has_released and look(self.leases).flows != backlog.flows:
            return True
        self.ran_dry = not self.linger(backlog)
        return not self.ran_dry

    def deliver(self) -> tuple[Backlog | None, bool]:
        """Record what has come back, and send more. Gives the backlog, unless the task's time is up."""
        self.renew()
        self.dispatcher.record()
        now, capacity = time.monotonic(), self.dispatcher.capacity
        is_overtime = now > self.slice_ends
        is_near_timeout = now > self.started + self.timings.timeout * 5 / 6
        is_held_up = capacity.lanes_with_slow_call() or self.standby.covered_for() > send.SLOW_SECONDS
        if is_near_timeout or (is_overtime and not is_held_up):
            self.dispatcher.serve([])
            return None, False
        backlog = look(self.leases)
        left = capacity.unfit_for_overtime(self.dispatcher.deadline) if is_overtime else ()
        has_more = self.dispatcher.serve([flow for flow in backlog.flows[Delivery] if flow.lane not in left])
        self.ask_for_help(backlog)
        return backlog, has_more or backlog.has_more_due

    def do_job(self, backlog: Backlog) -> bool:
        """Take a step of the sweep, and run a batch of jobs. Says whether there was either."""
        swept = self.sweeping
        if swept:
            with self.standby.covering(self.while_in_job):
                self.sweeping = self.sweep()
        if batch := jobs.claim_next(backlog.flows[Job], job_turns, self.permits):
            if batch[0].lane and (batch[0].attempts or batch[0].crashes):
                queue.add_task()  # This retry runs host code that may kill the worker, so queue a spare task.
            with self.standby.covering(self.while_in_job):
                jobs.run(batch, self.leases)
            self.permits.unlock(batch[0].lane)
        worked = time.monotonic() - self.rested_at
        if not batch or worked > SQLITE_WORK:
            if batch and connection.vendor == "sqlite":
                time.sleep(min(worked / 6, SQLITE_LONGEST_GAP))
            self.rested_at = time.monotonic()
        return swept or bool(batch)

    def while_in_job(self) -> None:
        self.deliver()
        self.dispatcher.give_back()

    def sweep(self) -> bool:
        """Do a chunk of housekeeping: expiries, snoozes, old rows and dead lanes. Says whether more is due."""
        lanes.prune(self.timings)
        permits.prune()
        queue.forget_lost()
        gauges.refresh()
        return move_timed() | outbox.prune() | floods.prune() | results.give_up_on_dead_lanes(self.leases)

    def renew(self) -> None:
        self.leases.renew(Job)
        self.permits.renew()
        self.dispatcher.renew()

    def ask_for_help(self, backlog: Backlog) -> None:
        """Queue a task now and then, while there is work that another worker could take."""
        # On SQLite a second worker could only wait for the write lock, unless this one is in the host's code.
        own_lanes = self.permits.held.keys() - {WAITING}
        can_share_jobs = connection.vendor != "sqlite" or own_lanes
        has_spare_job = can_share_jobs and any(flow.lane not in own_lanes for flow in backlog.flows[Job])
        if time.monotonic() > self.next_ask and (has_spare_job or self.dispatcher.has_spare_work()):
            self.next_ask = time.monotonic() + ASK_EVERY
            # More than one for each, because a busy cluster prefetches tasks, which hides them from an idle one.
            self.workers = max(self.workers, count_holders())
            waiting = queue.add_task(limit=2 * self.workers - 1)
            if self.from_queue:  # A task of the host's waits behind those too, and for one slice in all.
                self.slice_ends = self.started + self.timings.time_slice / (1 + waiting / self.workers)

    def linger(self, backlog: Backlog) -> bool:
        """Wait a moment for what is about to be due, or else leave it to a delayed task. Says whether it waited."""
        now, can_delay = timezone.now(), self.from_queue and self.runner.supports_delay
        horizon = now + timedelta(seconds=self.timings.sweep_every)
        rates, pauses = self.dispatcher.rate_openings, [*self.dispatcher.pause_endings, *backlog.outages_end]
        due_at = min([horizon, *backlog.coming.values(), *rates, *pauses])
        is_worth_it = due_at <= now + LINGER
        if not can_delay:  # A lane that is closed would be tried only once a sweep.
            # Outside a queue, the caller looks again soon enough for a pause.
            openings = rates + pauses if self.from_queue else rates
            is_worth_it |= any(at < now + timedelta(minutes=1) for at in openings)
        if is_worth_it and self.permits.try_lock(WAITING):
            time.sleep(min(max((due_at - now).total_seconds(), POLL / 10), POLL))
            return True
        if can_delay and due_at < horizon:
            queue.add_task_at(max(due_at, now + LINGER))
        return False

    def finish(self) -> None:
        """Wait for the calls under way and record them, however the loop has ended, and give up the permits."""
        dispatcher, sender = self.dispatcher, self.dispatcher.sender
        dispatcher.serve([])
        while dispatcher.is_busy() and time.monotonic() < dispatcher.deadline:
            try:
                dispatcher.renew()
                dispatcher.record()
                dispatcher.give_back()
            except DatabaseError as error:
                logger.warning("A worker cannot record what it has sent yet: %s", error)
                connection.close()
                time.sleep(1)
            sender.attention.wait(POLL if dispatcher.is_busy() else 0)
        is_clean = not dispatcher.is_busy()
        try:
            dispatcher.give_up()
            self.permits.unlock(*self.permits.held)
        finally:
            if is_clean:
                send.idle.append(sender)
            else:  # A thread that hangs is waited for, so that the runner's timeout replaces the process.
                sender.close(self.started + self.timings.timeout * 1.1 - time.monotonic())


def work() -> None:
    """Do what is due, for one time slice."""
    Worker().run_task()


def sweep() -> None:
    """Do the housekeeping, and then work. As it runs on a schedule, it also makes up for tasks that were lost."""
    Worker().run_task(sweeping=True)


def tick() -> None:
    """Spread sweeps over the next minute, which is the shortest schedule that django-q has."""
    worker = Worker()
    step = max(1, int(worker.timings.sweep_every)) if worker.runner.supports_delay else 60
    for delay in range(0, 60, step):
        queue.enqueue("sweep", delay)


with suppress(ImportError):  # A system check explains a wrong RUNNER.
    queue.current_runner().register({"work": work, "sweep": sweep})
