"""The functions that a task queue calls, and the worker that they run.

A worker loops over the sweep, the jobs and the deliveries until its time slice ends. The work is in our tables, so
a task may be lost or repeated.
"""

import logging
import os
import secrets
import socket
import time
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Event, RLock

from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from notifications import conf
from notifications.db.threads import in_thread
from notifications.delivery import leasing, outbox, results
from notifications.delivery.dispatching import Dispatcher
from notifications.inbox.sweep import move_timed
from notifications.models import Seat
from notifications.types import ids
from notifications.work import jobs, lanes, queue
from notifications.work.lanes import Timings

logger = logging.getLogger("notifications")

LINGER = timedelta(seconds=1)  # Work that is due this soon is waited for.
# In seconds.
POLL = 0.1
ASK_EVERY = 0.25  # for other workers
LONG_JOB = 0.25  # Beyond this, a second thread and connection keep the deliveries moving.
HELD_UP = 1.0  # A call or a job that takes this long keeps its task beyond the time slice.
# SQLite has no queue for writers, so a busy worker leaves a gap of a sixth of the time that it has worked. A writer
# that has waited long looks only every 0.1 seconds, so the gap after a long step is just longer than that.
# No checkpoint is run in a gap: before SQLite 3.51.3, one that races another connection's write can lose a commit.
SQLITE_WORK, SQLITE_LONGEST_GAP = 0.15, 0.11

WAITING_LANE = "waiting worker"  # has room for the one task that waits for a lane to open

# Not a lane: its Seat rows list the workers, with count 1 if busy and 0 if idle.
PROCESSES = "worker processes"


class Worker:
    """Does the work that is due, for one time slice.

    Its arguments are those of `Timings`, and overrule NOTIFICATIONS["WORKER"]. Jobs run in the caller's thread, and
    while one takes long a second thread looks after the rest.
    """

    def __init__(self, **timings: float) -> None:
        self.runner = queue.current_runner()
        self.timings = Timings(**{"timeout": self.runner.timeout, **conf.setting("WORKER"), **timings})
        self.holder = secrets.randbits(60)  # names this worker in its leases and seats
        self.leases = jobs.Leases(self.holder, self.timings)
        self.dispatcher = Dispatcher(self.holder, self.timings)
        self.pool = Pool(self.timings)
        self.started = self.renewed_at = self.rested_at = time.monotonic()
        self.upkeep_lock, self.ended = RLock(), Event()
        self.slice_ended: float | None = None  # when the worker noticed
        self.job_started: float | None = None
        self.next_job_poll, self.next_ask = 0.0, self.started + POLL
        self.ran_dry = False

    def run_task(self, *, sweeping: bool = False) -> None:
        """Run one time slice as a queued task. If work remains, queue another task, behind the host's own."""
        if not sweeping:
            queue.note_start()
        self.run(self.timings.time_slice, sweeping=sweeping, from_queue=True)

    def run_slice(self) -> bool:
        """Work outside any queue. Says whether more is due."""
        self.run(self.timings.timeout / 6, sweeping=True, from_queue=False)
        return not self.ran_dry

    def run(self, seconds: float, *, sweeping: bool, from_queue: bool) -> None:
        self.slice_ends, self.sweeping, self.from_queue = self.started + seconds, sweeping, from_queue
        standby = in_thread(self.stand_by)
        try:
            with jobs.signals_as_jobs():
                try:
                    while self.step():
                        pass
                finally:
                    self.ended.set()
                    standby.join()
                    self.finish_calls()
            if from_queue and self.sweeping:
                queue.enqueue("sweep")
            elif from_queue and not self.ran_dry:
                queue.add_task()
        finally:
            queue.flush()
            self.dispatcher.close(wait_until=self.started + self.timings.timeout * 1.1)

    def sweep(self) -> bool:
        """Do a chunk of housekeeping: expiries, snoozes, old rows and dead lanes. Says whether more is due."""
        lanes.prune(self.timings)
        queue.forget_lost()
        return move_timed() | outbox.prune() | results.give_up_on_dead_lanes(self.timings)

    def step(self) -> bool:
        """Do a batch of jobs, and move the deliveries on. Says whether the worker goes on."""
        dispatcher, serving = self.dispatcher, self.is_serving()
        was_idle, looked_at = not dispatcher.lanes, timezone.now()
        worked = serving and (was_idle or time.monotonic() >= self.next_job_poll) and self.do_job()
        with self.upkeep_lock:
            moved = self.upkeep(rescan=was_idle and not worked)
        if time.monotonic() > dispatcher.deadline():
            return False
        if worked:
            return True
        if dispatcher.lanes:
            if not moved:
                # Connections that are closing signal nothing, so they are looked at more often.
                is_sending = any(lane.held for lane in dispatcher.lanes.values())
                dispatcher.attention.wait(POLL if is_sending else POLL / 5)
            return True
        if not serving:
            return False
        # The last look comes after all seats are given up, since another worker may have left work to this one.
        if moved or not was_idle or self.wait_for_more(looked_at):
            return True
        self.ran_dry = True
        return False

    def is_serving(self) -> bool:
        """Say whether the task takes on new work.

        It does during its time slice. After that it does only while a slow job or call keeps it from ending anyway.
        """
        now = time.monotonic()
        if now > self.started + self.timings.timeout * 5 / 6:
            return False
        with self.upkeep_lock:
            if self.slice_ended is None and now < self.slice_ends:
                return True
            ended = self.slice_ended = self.slice_ended or now
            job_started = self.job_started if (self.job_started or now) <= ended else None
            since = min(filter(None, [job_started, self.dispatcher.held_up_since(ended)]), default=now)
        return now - since > HELD_UP

    def do_job(self) -> bool:
        """Take a step of the sweep, and run a batch of jobs. Says whether there was either."""
        swept = self.sweeping
        self.job_started = time.monotonic()
        try:
            self.sweeping = self.sweeping and self.sweep()
            if batch := self.leases.take():
                if batch[0].attempts and batch[0].lane:
                    queue.add_task()  # This retry runs host code that may kill the worker, so queue a spare task.
                self.leases.run()
        finally:
            self.job_started = None
        self.next_job_poll = 0 if batch or swept else time.monotonic() + POLL
        worked = time.monotonic() - self.rested_at
        if not batch or worked > SQLITE_WORK:
            if batch and connection.vendor == "sqlite":
                time.sleep(min(worked / 6, SQLITE_LONGEST_GAP))
            self.rested_at = time.monotonic()
        return bool(batch) or swept

    def stand_by(self) -> None:
        """Do the upkeep in a second thread, whenever a job keeps the first one busy."""
        with jobs.signals_as_jobs():
            while not self.ended.wait(POLL):
                if time.monotonic() - (self.job_started or time.monotonic()) > LONG_JOB:
                    try:
                        with self.upkeep_lock:
                            self.upkeep()
                    except DatabaseError:
                        logger.exception("A worker could not reach the database, and tries again.")
                        connection.close()

    def upkeep(self, *, rescan: bool = False) -> bool:
        """Move the deliveries on, keep the leases, and call for other workers. Says whether anything has moved."""
        self.renew()  # Before the step, which would otherwise treat our own expired leases as a crashed worker's.
        moved = self.dispatcher.step(serve=self.is_serving(), rescan=rescan)
        if self.next_ask <= time.monotonic() < self.dispatcher.deadline():
            self.ask_for_help()
            self.next_ask = time.monotonic() + ASK_EVERY
        return moved

    def renew(self) -> None:
        if time.monotonic() - self.renewed_at > self.timings.seat_lease / 3:
            self.renewed_at = time.monotonic()
            lanes.renew_seats(self.holder, self.timings)
            self.dispatcher.renew()
            self.leases.renew()
            self.pool.set_busy(busy=True)

    def ask_for_help(self) -> None:
        """Queue tasks while there is work that another worker could take, and fit the slice to those that wait."""
        # On SQLite a second worker could only wait for the write lock, unless this one is in the host's code.
        can_share = connection.vendor != "sqlite" or any(job.lane for job in self.leases.batch)
        has_spare_work = self.dispatcher.wants_help() or (can_share and jobs.next_job())
        if self.slice_ended:
            if has_spare_work:
                queue.add_task()
            return
        waiting = self.pool.request_workers() if has_spare_work else queue.waiting(timezone.now()).count()
        if self.from_queue:
            # Shorten the slice when more of our tasks are queued, so a host's task waits about one slice in all.
            self.slice_ends = self.started + self.timings.time_slice / (1 + waiting / self.pool.known)

    def wait_for_more(self, looked_at: datetime) -> bool:
        """Wait for what has come due since the last look or is about to, or leave it to a delayed task.

        Says whether the task should look again.
        """
        now = timezone.now()
        horizon = now + timedelta(seconds=self.timings.sweep_every)
        found = [
            leasing.next_due_at(horizon),
            jobs.next_due_at(looked_at, horizon),
            leasing.next_opening(looked_at, horizon, after_pause=True),
        ]
        due_at = min(filter(None, found), default=horizon)
        can_delay = self.from_queue and self.runner.supports_delay
        # Without delayed tasks, a lane with a rate would send only once a sweep, so one worker waits for it.
        is_worth_waiting = due_at <= now + LINGER or (
            not can_delay
            and leasing.next_opening(now, now + timedelta(minutes=1), after_pause=self.from_queue)
        )
        if is_worth_waiting and lanes.take_only_seat(WAITING_LANE, self.holder, self.timings):
            time.sleep(min(max((due_at - now).total_seconds(), POLL / 10), POLL))
            return True
        if can_delay and due_at < horizon:
            queue.add_task_at(max(due_at, now + LINGER))
        return False

    def finish_calls(self) -> None:
        """Wait for the calls under way and record them, however the loop has ended, and then give up the seats."""
        dispatcher = self.dispatcher
        while dispatcher.lanes and time.monotonic() < dispatcher.deadline():
            try:
                dispatcher.step(serve=False)
                self.renew()
            except DatabaseError as error:
                logger.warning("A worker cannot record what it has sent yet: %s", error)
                connection.close()
                time.sleep(1)
            dispatcher.attention.wait(POLL)
        if dispatcher.lanes:
            dispatcher.give_up()
        lanes.leave(self.holder)
        self.pool.set_busy(busy=False)


class Pool:
    """Gets other workers to share a backlog.

    One waiting task is enough for one queue. But a busy cluster prefetches tasks, which hides them from an idle
    one. So up to two tasks for each known process are queued when this process is new to the backlog, or when
    another that has worked on it is idle.
    """

    def __init__(self, timings: Timings) -> None:
        self.timings = timings
        self.process = ids.fingerprint(socket.gethostname(), os.getpid())
        self.known = 1  # the workers that share the backlog
        self.has_asked = self.is_newcomer = False

    def request_workers(self) -> int:
        """Queue a task unless enough are waiting. Returns how many wait now."""
        busy = dict(lanes.seats().filter(lane=PROCESSES).values_list("holder", "count"))
        if not self.has_asked:
            self.has_asked, self.is_newcomer = True, self.process not in busy
            self.set_busy(busy=True)
        busy[self.process] = 1
        self.known = len(busy)
        return queue.add_task(2 * self.known if self.is_newcomer or not all(busy.values()) else 1)

    def set_busy(self, *, busy: bool) -> None:
        if self.has_asked:
            lanes.save_seats([Seat(lane=PROCESSES, holder=self.process, count=int(busy))], self.timings)


def work() -> None:
    """Do what is due, for one time slice."""
    Worker().run_task()


def sweep() -> None:
    """Move what is timed and pick up what a crash left behind, and then work."""
    Worker().run_task(sweeping=True)


def tick() -> None:
    """Spread sweeps over the next minute, which is the shortest schedule that django-q has."""
    worker = Worker()
    step = max(1, int(worker.timings.sweep_every)) if worker.runner.supports_delay else 60
    for delay in range(0, 60, step):
        queue.enqueue("sweep", delay)


with suppress(ImportError):  # A system check explains a wrong RUNNER.
    queue.current_runner().register({"work": work, "sweep": sweep})
