"""A second thread, which stands in for a worker's own while the host's code keeps that one busy."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Lock, Thread, current_thread

from django.db import Error as DatabaseError
from django.db import connection

from notifications.db.threads import in_thread

logger = logging.getLogger("notifications")

# In seconds.
STEP_IN_AFTER = 0.25
POLL = 0.1


class Standby:
    """Whichever of the two threads has the lock is the worker, so the worker's state needs no other lock."""

    def __init__(self) -> None:
        self.lock, self.ended = Lock(), Event()
        self.duty: Callable[[], object] | None = None
        self.since = 0.0
        self.thread: Thread | None = None

    def __enter__(self) -> None:
        self.lock.acquire()
        self.thread = in_thread(copy_context().run, self.watch)

    def __exit__(self, *error: object) -> None:
        self.ended.set()
        self.lock.release()
        assert self.thread
        self.thread.join()

    @contextmanager
    def covering(self, duty: Callable[[], object]) -> Iterator[None]:
        """Have the second thread call `duty` again and again, if the block takes long."""
        if self.thread in (None, current_thread()):
            yield
            return
        self.duty, self.since = duty, time.monotonic()
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
            self.duty = None

    def covered_for(self) -> float:
        """Say how many seconds the worker's own thread has been away."""
        return time.monotonic() - self.since if self.duty else 0

    def watch(self) -> None:
        while not self.ended.wait(POLL):
            with self.lock:
                try:
                    if self.duty and self.covered_for() > STEP_IN_AFTER:
                        self.duty()
                except DatabaseError:
                    logger.exception("A worker could not reach the database, and tries again.")
                    connection.close()
