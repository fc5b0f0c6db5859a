"""One run: start the stack, apply load and faults, let it settle, and check."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from random import Random

import aiohttp

from chaos.checker import Checker
from chaos.clients import KINDS, Client, Poller
from chaos.faults import Faults, eventually
from chaos.load import Load
from chaos.report import Report
from chaos.stack import DATABASE_ERRORS, READERS, Options, Stack
from chaos.stories import Stories

TELLERS = 3
SETTLE_SECONDS = {"quick": 90, "real": 420}
LIMIT_SECONDS = 900
SECOND_PASS = "kind = 'reerase' AND attempts = 0 AND due_at > created_at"
# Only to know when to check: what is left undone after the wait is the checker's to find.
UNFINISHED = (
    "belfry_event WHERE expires_at IS NOT NULL AND NOT expiry_queued",
    "belfry_job WHERE due_at IS NOT NULL",
    "belfry_delivery WHERE due_at IS NOT NULL",
)


def run(options: Options) -> Report:
    report, started = Report(options), time.monotonic()
    with Stack(options) as stack:
        stack.start()
        try:
            asyncio.run(asyncio.wait_for(drive(stack, report), LIMIT_SECONDS))
        except TimeoutError as error:
            report.violation("timed out", repr(error))
        if report.violations and not options.broken:
            report.logs = str(stack.keep_logs())
    report.took("run", time.monotonic() - started)
    return report


@asynccontextmanager
async def loaded(stack: Stack, report: Report) -> AsyncIterator[Load]:
    # No connection is reused, so that no request is ever sent twice.
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as http:
        load = Load(stack, http, report)
        sweeping = asyncio.create_task(ask_for_sweeps(load))
        try:
            yield load
        finally:
            sweeping.cancel()


async def ask_for_sweeps(load: Load) -> None:
    """Stand in for a scheduler. django-q's own cannot tick more often than it does at the real pace."""
    options = load.stack.options
    while options.pace != "real" or options.queue == "celery":
        with suppress(aiohttp.ClientError, TimeoutError):
            (await load.http.post(f"{load.next_web().url}/sweep", timeout=aiohttp.ClientTimeout(5))).release()
        await asyncio.sleep(20 if options.pace == "real" else 1.5)


async def drive(stack: Stack, report: Report) -> None:
    async with loaded(stack, report) as load, asyncio.TaskGroup() as group:
        clients = [kind(user, stack, load.http, report) for user in READERS for kind in KINDS]
        readers = [client for client in clients if isinstance(client, Poller)]
        watching = [group.create_task(client.run()) for client in clients]
        watching.append(group.create_task(watch_lag(stack, clients, report)))
        await storm(load, clients)
        for reader in readers:
            reader.acting = False
        report.tell("settling")
        await settle(stack, clients, report)
        lists = {reader.user: (await reader.listed())[0] for reader in readers}
        for task in watching:
            task.cancel()
    Checker(load, clients).check(lists)


async def storm(load: Load, clients: list[Client]) -> None:
    options, faults, stories = load.stack.options, Faults(load, clients), Stories(load)
    random, plan = Random(f"{options.seed} fan-outs"), faults.plan()
    async with asyncio.TaskGroup() as group:
        for teller in range(TELLERS):
            group.create_task(stories.tell(teller))
        for number, fault in enumerate(plan, 1):
            while load.fanned_out < options.notifications * number / len(plan):
                await load.fan_out(random)
            await load.alert(5)
            await faults.inject(fault)
        stories.ending = True


def is_settled(stack: Stack) -> bool:
    """Say whether all work is done. An erasure's second pass, which waits five minutes, is brought forward."""
    stack.query(f"UPDATE belfry_job SET due_at = created_at WHERE {SECOND_PASS}")
    return not any(map(stack.has, UNFINISHED))


async def settle(stack: Stack, clients: list[Client], report: Report) -> None:
    def all_caught_up() -> bool:
        now = stack.versions()
        return all(client.version == now.get(client.user, 0) for client in clients)

    started, limit = time.monotonic(), SETTLE_SECONDS[stack.options.pace]
    if not await eventually(lambda: is_settled(stack), limit, 0.5):
        report.violation("never settled", ", ".join(filter(stack.has, UNFINISHED)))
    report.took("settling", time.monotonic() - started)
    await eventually(all_caught_up, stack.options.patience, 0.2)


async def watch_lag(stack: Stack, clients: list[Client], report: Report) -> None:
    """Measure how long a connected client lacks a version that the database has, while the database is up."""
    owed = {client: deque[tuple[float, int]]() for client in clients}
    late = set()
    while True:
        await asyncio.sleep(0.25)
        with suppress(*DATABASE_ERRORS):
            stored, now = await asyncio.to_thread(stack.versions), time.monotonic()
            for client, waiting in owed.items():
                waiting.append((now, stored.get(client.user, 0)))
                while waiting and waiting[0][1] <= client.version:
                    waiting.popleft()
                lag = (
                    now - max(waiting[0][0], client.connected_at, stack.database_up_since()) if waiting else 0
                )
                report.took("client lag", lag)
                if lag > stack.options.patience and client not in late:
                    late.add(client)
                    since = now - stack.database_up_since()
                    restart = f", {since:.0f} s after the database came back" if stack.outages else ""
                    report.violation("client late", f"{client}{restart}")
