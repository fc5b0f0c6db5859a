"""The few threads in which all streams of a process do their blocking work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import close_old_connections, connections, reset_queries

T = TypeVar("T")

RENDERERS = 3

_reader = ThreadPoolExecutor(1, "belfry-reader")
# Apart, so that a `render` that never returns cannot keep anyone from signing in, or signed in.
_logins = ThreadPoolExecutor(2, "belfry-logins")
_renderers = ThreadPoolExecutor(RENDERERS, "belfry-renderer")
_rendering: set[Future[Any]] = set()


async def read(function: Callable[..., T], *args: Any) -> T:
    """For our own frequent queries. The thread keeps its connection until `rest`, or an error."""

    def run() -> T:
        try:
            return function(*args)
        except Exception:
            connections.close_all()
            raise
        finally:
            reset_queries()

    return await asyncio.get_running_loop().run_in_executor(_reader, run)


def rest() -> None:
    _reader.submit(connections.close_all)


async def authenticate(function: Callable[..., T], *args: Any) -> T:
    return await asyncio.wrap_future(_logins.submit(as_in_a_request, function, *args))


async def render(function: Callable[..., T], *args: Any) -> T:
    """Times out at once if every thread is stuck, as waiting would only make each update late."""
    if len(_rendering) >= RENDERERS:
        raise TimeoutError
    future = _renderers.submit(as_in_a_request, function, *args)
    _rendering.add(future)
    future.add_done_callback(_rendering.discard)
    return await asyncio.wrap_future(future)


def as_in_a_request(function: Callable[..., T], *args: Any) -> T:
    """The host's code gets its database connections as it would there."""
    close_old_connections()
    try:
        return function(*args)
    finally:
        reset_queries()
        close_old_connections()
