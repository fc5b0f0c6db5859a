"""The few threads in which all streams of a process do their blocking work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import close_old_connections, connections, reset_queries

T = TypeVar("T")

_reader = ThreadPoolExecutor(1, "belfry-reader")
_host_code = ThreadPoolExecutor(4, "belfry-host-code")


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


async def run_host_code(function: Callable[..., T], *args: Any) -> T:
    """For authentication and rendering, which may be slow. Connections are treated as in a request."""

    def run() -> T:
        close_old_connections()
        try:
            return function(*args)
        finally:
            reset_queries()
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(_host_code, run)
