"""Authenticates arriving clients in turn, so that a storm of them takes one thread and one connection."""

import asyncio
import contextvars
import logging
import time
from collections import deque

from notifications.asgi import Scope
from notifications.live import logins, threads
from notifications.live.logins import Login

logger = logging.getLogger("notifications")

TURN_SECONDS = 0.05

Verdict = Login | Exception | None


class Door:
    def __init__(self) -> None:
        self.queue: deque[tuple[Scope, asyncio.Future[Verdict]]] = deque()
        self.task: asyncio.Task[None] | None = None

    def knock(self, scope: Scope) -> asyncio.Future[Verdict]:
        """Cancel the future when its client leaves, and no work is spent on it."""
        loop = asyncio.get_running_loop()
        verdict: asyncio.Future[Verdict] = loop.create_future()
        self.queue.append((scope, verdict))
        if self.task is None or self.task.done():
            self.task = loop.create_task(self.serve(), context=contextvars.Context())
        return verdict

    async def serve(self) -> None:
        while self.queue:
            for future, verdict in await threads.authenticate(self.take_turn):
                if not future.cancelled():
                    future.set_result(verdict)

    def take_turn(self) -> list[tuple[asyncio.Future[Verdict], Verdict]]:
        verdicts: list[tuple[asyncio.Future[Verdict], Verdict]] = []
        deadline = time.monotonic() + TURN_SECONDS
        while self.queue and time.monotonic() < deadline:
            scope, future = self.queue.popleft()
            if future.cancelled():
                continue
            try:
                verdicts.append((future, logins.log_in(scope)))
            except Exception as error:
                logger.warning("A stream could not be authenticated: %r", error)
                verdicts.append((future, error))
        return verdicts
