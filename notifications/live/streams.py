"""What an event stream and a WebSocket share: admission, limits, and writing at the client's pace."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from channels.consumer import AsyncConsumer

from notifications import conf
from notifications.asgi import Message, Receive, Scope, Send
from notifications.live import hub, transports
from notifications.live.door import Verdict
from notifications.live.frames import View
from notifications.live.logins import Login

STALL_SECONDS: float = 60
RETRY_SECONDS = 0.25


class Reason(NamedTuple):
    status: int  # as in HTTP
    text: str


class Stream(AsyncConsumer):
    """Replaces the consumer's own loop, which costs each client a channel, two tasks, and a thread hop a message."""

    SIGNED_OUT = Reason(401, "The login has ended.")
    START_AGAIN = Reason(409, "The inbox went back to an earlier version.")
    TOO_MANY = Reason(429, f"A user may have at most {conf.MAX_STREAMS} streams open.")
    UNAVAILABLE = Reason(503, "The login cannot be checked just now.")

    login: Login
    view: View | None = None  # how to render notifications, if the client is sent any
    version, count = -1, 0  # what the client was last sent
    ended = False
    writer: asyncio.Task[None] | None = None
    written = 0.0
    retry: asyncio.TimerHandle | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.base_send, self.hub = scope, send, hub.current()
        self.outgoing: list[Message] = []
        await receive()
        try:
            verdict = await self.wait_at_door(receive)
        except ConnectionAbortedError:
            return
        if verdict is None:
            return await self.refuse_stranger(receive)
        if isinstance(verdict, Exception):
            return await self.refuse(self.UNAVAILABLE)
        self.login = verdict
        if not self.hub.join(self):
            return await self.refuse(self.TOO_MANY)
        try:
            self.open()
            while not (message := await receive())["type"].endswith(".disconnect"):
                self.received(message)
        finally:
            self.stop()
            if self.writer:
                self.writer.cancel()

    async def wait_at_door(self, receive: Receive) -> Verdict:
        verdict, leaving = self.hub.door.knock(self.scope), asyncio.ensure_future(receive())
        try:
            await asyncio.wait(
                list[asyncio.Future[Any]]((verdict, leaving)), return_when=asyncio.FIRST_COMPLETED
            )
            if leaving.done():
                raise ConnectionAbortedError
            return verdict.result()
        finally:
            verdict.cancel()
            leaving.cancel()

    def advance(self, count: int, version: int, texts: Iterable[str]) -> None:
        self.count, self.version = count, version
        self.write(*map(self.message, texts))

    def write(self, *messages: Message) -> None:
        """Never waits, so that one client cannot hold up the hub."""
        if self.ended:
            return
        self.outgoing += messages
        self.written = time.monotonic()
        if self.writer is None:
            self.writer = self.hub.loop.create_task(self.flush())

    async def flush(self) -> None:
        # Each server has its own error for a client that has gone, as `receive` is about to say.
        with suppress(Exception):
            while self.outgoing:
                await self.send(self.outgoing.pop(0))
        self.writer = None

    def is_congested(self) -> bool:
        return self.writer is not None or transports.is_full(self.base_send)

    def hold_back(self) -> bool:
        """A client that has yet to take the last update gets all later ones as one, when it has."""
        if not self.is_congested():
            return False
        if self.retry:
            self.retry.cancel()
        self.retry = self.hub.loop.call_later(RETRY_SECONDS, self.hub.hear, [self.login.user])
        return True

    def tend(self) -> None:
        quiet = time.monotonic() - self.written
        if not self.is_congested():
            self.keep_alive(quiet)
        elif quiet > STALL_SECONDS:
            self.end(self.UNAVAILABLE)

    def end(self, reason: Reason) -> None:
        if transports.is_full(self.base_send):
            transports.abort(self.base_send)
        else:
            self.write(self.last_message(reason))
        self.stop()

    def stop(self) -> None:
        self.ended = True
        self.hub.leave(self)

    # What the two protocols do differently.

    def open(self) -> None:
        raise NotImplementedError

    def show_badge(self, count: int, version: int) -> None:
        raise NotImplementedError

    def message(self, text: str) -> Message:
        raise NotImplementedError

    def last_message(self, reason: Reason) -> Message:
        raise NotImplementedError

    async def refuse(self, reason: Reason) -> None:
        raise NotImplementedError

    async def refuse_stranger(self, receive: Receive) -> None:
        raise NotImplementedError

    def received(self, message: Message) -> None:
        pass

    def keep_alive(self, quiet_seconds: float) -> None:
        pass
