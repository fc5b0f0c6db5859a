"""The threads in which all streams of a process do their blocking work."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from django.db import close_old_connections, connections, reset_queries

logger = logging.getLogger("notifications")

T = TypeVar("T")


class CallThread(threading.Thread):
    """Runs calls in turn. Unlike an executor's thread it is a daemon, so a call that hangs cannot block the exit."""

    def __init__(self, name: str) -> None:
        super().__init__(name=f"belfry-{name}", daemon=True)
        self.calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self.databases: Sequence[Any] = ()
        self.start()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self.calls.put((future, call))
        return future

    def finish(self) -> None:
        self.calls.put(None)

    def run(self) -> None:
        self.databases = connections.all()
        for future, call in iter(self.calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)
                    connections.close_all()
                reset_queries()
        connections.close_all()

    def interrupt_queries(self) -> None:
        """Shut the sockets of this thread's PostgreSQL connections, so that a query that waits on one fails."""
        for database in self.databases:
            if database.vendor == "postgresql" and (connection := database.connection):
                with (
                    suppress(OSError, database.Database.Error),  # It has closed meanwhile.
                    socket.socket(fileno=os.dup(connection.fileno())) as copy,
                ):
                    copy.shutdown(socket.SHUT_RDWR)


class Runner:
    """Runs blocking calls one at a time. A call that outlasts `timeout` raises, and loses its thread."""

    def __init__(self, name: str, timeout: float) -> None:
        self.name, self.timeout = name, timeout
        self.thread: CallThread | None = None
        self.turn = asyncio.Lock()

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        async with self.turn:
            thread = self.thread = self.thread or CallThread(self.name)
            result = asyncio.wrap_future(thread.submit(partial(function, *args)))
            try:
                async with asyncio.timeout(self.timeout):
                    return await result
            except TimeoutError:
                if result.cancelled():  # Otherwise the error is the function's own.
                    self.release()
                    thread.interrupt_queries()
                    self.timed_out(thread)
                raise

    def release(self) -> None:
        """End the thread and its connections. The next call starts another."""
        if self.thread:
            self.thread.finish()
            self.thread = None

    def timed_out(self, thread: CallThread) -> None:
        """Connect afresh. Only a silent database makes a query this slow, as after a failover behind a proxy."""
        logger.warning(
            "The database gave live updates no answer for %g seconds, so they connect afresh.", self.timeout
        )
        self.thread = CallThread(self.name)
        self.thread.submit(close_pools)


class RenderRunner(Runner):
    """Runs the host's `render`, which may never return. Past `MAX_STUCK` such threads, calls time out at once."""

    MAX_STUCK = 3
    stuck: tuple[CallThread, ...] = ()

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        self.stuck = tuple(thread for thread in self.stuck if thread.is_alive())
        if len(self.stuck) >= self.MAX_STUCK:
            raise TimeoutError
        return await super().run(as_in_a_request, function, *args)

    def timed_out(self, thread: CallThread) -> None:
        self.stuck += (thread,)


def close_pools() -> None:
    """Make Django open new pools. The other connections of an old one are as silent as the one that hung."""
    for alias in connections:
        database: Any = connections[alias]
        if database.vendor == "postgresql":
            database.close_pool()


def as_in_a_request(function: Callable[..., T], *args: Any) -> T:
    """Call the host's code with database connections that are kept or closed as a request's would be."""
    close_old_connections()
    try:
        return function(*args)
    finally:
        close_old_connections()
