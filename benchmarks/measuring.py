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
from django.test import Client

from benchmarks.figures import Row, Sample

T = TypeVar("T")

DATA = os.environ.get("BENCH_DATA", "fresh")

# "Costs the same" allows for this much noise, and "grows no faster than the job" for as much again.
SAME = 1.25
LINEAR = 10 * SAME
PAGE = 2  # A page shows as many items at any size, but may count some that it does not show.


def by_form(smoke: T, quick: T, full: T) -> T:
    return {"smoke": smoke, "quick": quick, "full": full}[os.environ.get("BENCH_FORM", "full")]


PATIENCE = by_form(30, 60, 120)


def by_database(*, postgres: T, sqlite: T) -> T:
    return postgres if connection.vendor == "postgresql" else sqlite


def by_data(row: Row, value: float) -> Sample:
    """For a scenario that runs on two data sets: the smaller one gives the baseline."""
    return Sample(row, value, is_baseline=DATA not in ("full", "full site"))


def tenfold(work: str, usual: int, measure: Callable[[int], float], *, cost: float = LINEAR) -> list[Sample]:
    """`work` has a place for the size, and `measure` gives the seconds that a size takes."""
    row = Row(work.format(f"{10 * usual:,}"), f"{usual:,}", cost=cost)
    measure(usual)  # A cold start in the baseline would hide growth.
    return [row.baseline(measure(usual)), row.ours(measure(10 * usual))]


def signed_in(user: Any) -> Client:
    client = Client()
    client.force_login(user)
    return client


def fetch(client: Client, url: str) -> Any:
    response = client.get(url)
    expect(f"the status of {url}", response.status_code, 200)
    return response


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


def wait_for(condition: Callable[[], object], timeout: float = PATIENCE) -> None:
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
    # qcluster's supervisors start out larger than its workers, and would hide their growth.
    working = [process for process in processes if not process.children()]

    def sample() -> None:
        with suppress(psutil.NoSuchProcess):
            while not samples or not ended.wait(0.02):
                samples.append(max(process.memory_info().rss for process in working))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()
