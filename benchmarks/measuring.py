"""Clocks, meters and checks for the scenarios."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import median
from typing import Any, TypeVar

import psutil
from django.db import connection

T = TypeVar("T")

# "Costs the same" allows for this much noise, and "grows no faster than the job" for as much again.
SAME = 1.25
LINEAR = 10 * SAME


def by_form(smoke: T, quick: T, full: T) -> T:
    return {"smoke": smoke, "quick": quick, "full": full}[os.environ.get("BENCH_FORM", "full")]


def by_database(*, postgres: T, sqlite: T) -> T:
    return postgres if connection.vendor == "postgresql" else sqlite


def rounds(full: int = 5) -> range:
    return range(by_form(1, min(full, 3), full))


def timed(work: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    started = time.perf_counter()
    work(*args, **kwargs)
    return time.perf_counter() - started


def typical(work: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    """The median of many short calls, after one that warms up."""
    work(*args, **kwargs)
    deadline = time.perf_counter() + by_form(0.05, 0.1, 0.15)
    times: list[float] = []
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append(timed(work, *args, **kwargs))
    return median(times)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: found {found!r}, expected {wanted!r}")


def wait_for(condition: Callable[[], object], timeout: float = 180) -> None:
    """Looks often enough to time the wait, and seldom enough to leave the cores to the work."""
    started = time.monotonic()
    while not condition():
        waited = time.monotonic() - started
        if waited > timeout:
            raise TimeoutError(f"Still waiting for {condition.__qualname__} after {timeout} s.")
        time.sleep(max(0.003, waited / 100))


@contextmanager
def memory_samples(processes: list[psutil.Process]) -> Iterator[list[int]]:
    """Fills the list with the resident memory of the largest of the processes, until the block ends."""
    samples: list[int] = []
    ended = threading.Event()

    def sample() -> None:
        with suppress(psutil.NoSuchProcess):
            while not samples or not ended.wait(0.02):
                samples.append(max(process.memory_info().rss for process in processes))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()
