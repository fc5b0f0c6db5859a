"""The change feed, which tells the web processes whose inboxes have changed.

It goes through the channel layer, or else through the database. A message names inboxes and says nothing else,
so it may be late, repeated or lost.
"""

import asyncio
import json
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from channels.layers import InMemoryChannelLayer, get_channel_layer
from django.dispatch import receiver
from django.utils import timezone

from notifications import conf
from notifications.db import sql, threads, transactions
from notifications.db.host import Key
from notifications.inbox import counts
from notifications.live.threads import Runner
from notifications.models import News

logger = logging.getLogger("notifications")

GROUP = "belfry.news"
ROWS_A_POLL = 200
MAX_GAPS = 1_000
GAP_SECONDS = 10


def shared_layer() -> Any:
    """Get the host's channel layer, if it has one that reaches other processes."""
    layer = get_channel_layer()
    return None if isinstance(layer, InMemoryChannelLayer) else layer


class PublisherLoop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, *args: Any, **kwargs: Any) -> Any:
        # asyncio would ask an executor, which takes no more work once the process is exiting.
        return socket.getaddrinfo(*args, **kwargs)


class Publisher:
    """Sends to the channel layer from a thread of its own, so that no writer ever waits for Redis.

    Python lets an executor finish before the process exits, so a short-lived process loses no message.
    """

    def __init__(self, timeout: float = 2, pause: float = 0.01) -> None:
        self.timeout, self.pause = timeout, pause
        self.reset()
        if hasattr(os, "register_at_fork"):  # Windows has no fork.
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.executor = ThreadPoolExecutor(1, "belfry-feed")
        self.loop: PublisherLoop | None = None
        self.lock, self.flushing = threading.Lock(), threading.Event()
        self.waiting: set[Key] = set()
        self.failing = False

    def publish(self, layer: Any, users: Iterable[Key]) -> None:
        with self.lock:
            if not self.waiting:
                with suppress(RuntimeError):  # The process is exiting. The hubs' own checks find the change.
                    self.executor.submit(self.send_waiting, layer)
            self.waiting.update(users)

    def flush(self) -> None:
        """Wait until all that was published has been sent."""
        self.flushing.set()
        self.executor.submit(self.flushing.clear).result()

    def send_waiting(self, layer: Any) -> None:
        with self.lock:
            users, self.waiting = list(self.waiting), set()
        threads.isolate_loops()
        # The layer keeps a connection for each event loop, so this one lives as long as the process.
        self.loop = self.loop or PublisherLoop()
        try:
            self.loop.run_until_complete(self.send(layer, users))
        except Exception as error:
            if not self.failing:
                logger.warning("The channel layer failed, so live updates are seconds late: %r", error)
            self.failing = True
        else:
            self.failing = False
        # A burst of writes then shares the next message, and does not compete with this thread for the GIL.
        self.flushing.wait(self.pause)

    async def send(self, layer: Any, users: list[Key]) -> None:
        size = conf.chunk_size()
        for start in range(0, len(users), size):
            async with asyncio.timeout(self.timeout):
                await layer.group_send(GROUP, {"type": "changed", "users": users[start : start + size]})


publisher = Publisher()


@receiver(counts.changed)
def publish(users: list[Key], **kwargs: object) -> None:
    if layer := shared_layer():
        transactions.after_commit(lambda: publisher.publish(layer, users))
    else:
        write_to_table(users)


async def subscribe(
    layer: Any, on_change: Callable[[Iterable[Key]], None], on_start: Callable[[], None], seconds: float
) -> None:
    """Follow the feed on the channel layer for some seconds.

    Subscribing afresh then finds a connection that died in silence, and outlasts a layer's group expiry.
    """
    channel = await layer.new_channel()
    try:
        await layer.group_add(GROUP, channel)
        on_start()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    on_change((await layer.receive(channel))["users"])
    finally:
        await layer.group_discard(GROUP, channel)


async def poll(
    queries: Runner, on_change: Callable[[Iterable[Key]], None], on_start: Callable[[], None], interval: float
) -> None:
    """Follow the feed in the database."""
    reader = await queries.run(TableReader)
    on_start()
    while True:
        users, more = await queries.run(reader.read)
        on_change(users)
        if not more:
            await asyncio.sleep(interval)


def write_to_table(users: Collection[Key]) -> None:
    sql.insert(News, [{"users": sql.pack(users), "created_at": timezone.now()}])


class TableReader:
    """Reads each row that is added to the feed's table from now on, once.

    On PostgreSQL a lower id can commit later, so an id that was stepped over is asked for again for a while.
    """

    def __init__(self) -> None:
        self.last: int = sql.run("SELECT max(id) FROM belfry_news")[0][0] or 0
        self.gaps: dict[int, float] = {}  # each id that was stepped over, and until when to ask for it

    def read(self) -> tuple[set[Key], bool]:
        """Read the new rows. Returns the users that they name, and whether there may be more."""
        now = time.monotonic()
        found = sql.run(
            f"SELECT id, users FROM belfry_news WHERE id > %s ORDER BY id LIMIT {ROWS_A_POLL}", [self.last]
        )
        for id, _ in found:
            self.gaps.update(dict.fromkeys(range(max(self.last + 1, id - MAX_GAPS), id), now + GAP_SECONDS))
            self.last = id
        self.gaps = {id: until for id, until in list(self.gaps.items())[-MAX_GAPS:] if until > now}
        late = []
        if self.gaps:
            where, packed = sql.among("id", self.gaps, "bigint")
            late = sql.run(f"SELECT id, users FROM belfry_news WHERE {where}", [packed])
            for id, _ in late:
                del self.gaps[id]
        return {user for _, keys in found + late for user in json.loads(keys)}, len(found) == ROWS_A_POLL
