"""Starts threads and event loops that also work under gevent and eventlet, where a thread is a greenlet."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from threading import Thread
from typing import Any, TypeVar

from django.core.signals import request_started
from django.db import connections
from django.db.backends.signals import connection_created
from django.dispatch import receiver
from django.urls import get_script_prefix, set_script_prefix

T = TypeVar("T")

NO_LOOP = (None, (None, None))  # a greenlet's running loop, and that loop's hooks for async generators


def in_thread(work: Callable[..., object], *args: Any) -> Thread:
    """Start a daemon thread, so that a call that never returns cannot keep its process from ending."""
    prefix = get_script_prefix()

    def run() -> None:
        set_script_prefix(prefix)  # Django keeps it for each thread, and links need it.
        try:
            work(*args)
        finally:
            connections.close_all()

    thread = Thread(target=run, daemon=True, name="notifications")
    thread.start()
    return thread


def run_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Do as `asyncio.run`, with a loop that no other thread or greenlet can see."""
    isolate_loops()
    return asyncio.run(coroutine)


# Django starts loops too: for async views and middleware, and for async receivers of what has used the database.
@receiver([request_started, connection_created])
def isolate_loops(**kwargs: object) -> None:
    """Give each greenlet its own running loop, if threads are greenlets. It lasts as long as the process.

    asyncio keeps the running loop for each OS thread, so every request and task would seem to be async code, and
    Django would refuse its queries. A real thread is no way out: those of `sync_to_async` would be greenlets in it.
    """
    if not threads_are_greenlets():
        return
    import greenlet

    root: Any = greenlet.getcurrent()
    while root.parent is not None:
        root = root.parent
    if hasattr(root, "belfry_loop"):
        return
    root.belfry_loop = NO_LOOP

    def swap_loops(event: str, greenlets: Any) -> None:
        origin, target = greenlets
        # Despite their underscores, asyncio exports these two functions, for other implementations of its loop.
        origin.belfry_loop = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
        loop, hooks = getattr(target, "belfry_loop", NO_LOOP)
        asyncio._set_running_loop(loop)
        sys.set_asyncgen_hooks(*hooks)  # Otherwise a loop that ends would close another's generators.
        if earlier_tracer:
            earlier_tracer(event, greenlets)

    earlier_tracer = greenlet.settrace(swap_loops)


def threads_are_greenlets() -> bool:
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    return bool(
        (gevent and gevent.is_module_patched("threading"))
        or (eventlet and eventlet.is_monkey_patched("thread"))
    )
