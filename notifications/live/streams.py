"""One client's stream, as Server-Sent Events or a WebSocket: its limits, and writing at the client's pace."""

import asyncio
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from notifications import conf
from notifications.api import errors, parsers
from notifications.api.access import Count, inbox_tag
from notifications.db.host import Key
from notifications.live import frames
from notifications.live.logins import Login
from notifications.live.servers import Application, Connection, Message, Receive, Scope, Send, replay

# The WebSocket's protocol has no client frames. These leave room for a library's own keep-alive messages.
MAX_INCOMING_SIZE = 1024
MAX_INCOMING_A_MINUTE = 120
# How long an ended stream may take to send its last message.
CLOSE_SECONDS = 1


class Reason(NamedTuple):
    status: int  # as in HTTP
    text: str


SIGNED_OUT = Reason(401, "The login has ended.")
START_AGAIN = Reason(409, "The inbox went back to an earlier version.")
OTHER_TENANT = Reason(409, "The request is now confined to another tenant.")
TOO_LARGE = Reason(413, f"A client's frame may hold at most {MAX_INCOMING_SIZE} bytes.")
TOO_CHATTY = Reason(429, f"A client may send at most {MAX_INCOMING_A_MINUTE} frames a minute.")
TOO_MANY = Reason(429, f"A user may have at most {conf.MAX_STREAMS} streams open.")
UNAVAILABLE = Reason(503, "The login cannot be checked just now.")
STALLED = Reason(503, "The client has stopped reading.")
STOPPING = Reason(503, "The server is stopping.")


class Stream:
    """What both kinds of stream share. A subclass says how its protocol words each thing."""

    login: Login
    deadline: asyncio.Timeout
    locale: frames.Locale | None = None  # how to render notifications, if the client is sent any
    shown: Count | None = None  # what the client was last sent
    ended = False
    writer: asyncio.Task[None] | None = None
    written_at = 0.0

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.connection = scope, receive, Connection(send)
        self.outgoing: list[Message] = []

    async def run(self) -> None:
        """Serve the client until it leaves, or until shortly after `end`."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self.deadline:
                    self.open()
                    while not (message := await self.receive())["type"].endswith(".disconnect"):
                        self.received(message)
        finally:
            self.ended = True
            if self.writer:
                self.writer.cancel()

    def advance(self, count: Count, texts: Iterable[str]) -> None:
        self.shown = count
        self.write(*map(self.message, texts))

    def write(self, *messages: Message) -> None:
        """Queue messages without waiting, so that one client cannot hold up the hub."""
        if self.ended or not messages:
            return
        self.outgoing += messages
        self.written_at = time.monotonic()
        if self.writer is None:
            self.writer = asyncio.create_task(self.flush())

    async def flush(self) -> None:
        # Each server has its own error for a client that has gone, which `receive` is about to report.
        with suppress(Exception):
            while self.outgoing:
                await self.connection.send(self.outgoing.pop(0))
        self.writer = None

    @property
    def is_congested(self) -> bool:
        return self.writer is not None or self.connection.is_full

    def end(self, reason: Reason) -> None:
        if self.ended:
            return
        if self.connection.is_full:
            self.connection.abort()
        else:
            self.write(self.last_message(reason))
        self.ended = True
        self.deadline.reschedule(asyncio.get_running_loop().time() + CLOSE_SECONDS)

    def open(self) -> None:
        raise NotImplementedError

    def show_count(self, count: Count) -> None:
        raise NotImplementedError

    def message(self, text: str) -> Message:
        raise NotImplementedError

    def last_message(self, reason: Reason) -> Message:
        raise NotImplementedError

    async def refuse(self, reason: Reason) -> None:
        raise NotImplementedError

    async def refuse_login(self, application: Application) -> None:
        raise NotImplementedError

    def received(self, message: Message) -> None:
        pass

    def send_heartbeat(self) -> None:
        pass


def event_stream_headers(user: Key, tenant_id: str | None) -> dict[str, str]:
    return {
        "Content-Type": "text/event-stream",
        "Cache-Control": "private, no-cache",
        "Vary": "Cookie, Authorization",
        "X-Accel-Buffering": "no",
        "X-Content-Type-Options": "nosniff",
        "X-Inbox": inbox_tag(user, tenant_id),
        "Access-Control-Expose-Headers": "X-Inbox",
    }


class EventStream(Stream):
    """The unread count, as Server-Sent Events."""

    def open(self) -> None:
        headers = encoded(event_stream_headers(self.login.user, self.login.tenancy.tenant_id))
        start = {"type": "http.response.start", "status": 200, "headers": headers}
        self.write(start, self.message(frames.retry()))

    def show_count(self, count: Count) -> None:
        self.advance(count, [frames.event(count)])

    def send_heartbeat(self) -> None:
        self.write(self.message(":\n\n"))

    def message(self, text: str) -> Message:
        return {"type": "http.response.body", "body": text.encode(), "more_body": True}

    def last_message(self, reason: Reason) -> Message:
        return {"type": "http.response.body"}

    async def refuse(self, reason: Reason) -> None:
        code = "too_many_streams" if reason is TOO_MANY else "unavailable"
        refusal = parsers.Refusal(reason.status, code, reason.text)
        await send_refusal(self.connection.send, refusal, {"Retry-After": "5"})

    async def refuse_login(self, application: Application) -> None:
        # The view words the refusal. It may also know the user after all, through the host's middleware.
        await application(self.scope, replay([{"type": "http.request"}], self.receive), self.connection.send)


class Socket(Stream):
    """Every change to an inbox, over a WebSocket."""

    minute, incoming = 0.0, 0

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        super().__init__(scope, receive, send)
        if self.connection.is_encrypted:
            self.scope = {**scope, "scheme": "wss"}
        self.locale = frames.locale_of(self.scope)

    def open(self) -> None:
        self.write({"type": "websocket.accept"})

    def show_count(self, count: Count) -> None:
        self.advance(count, [frames.frame("HELLO", count)])

    def received(self, message: Message) -> None:
        now = time.monotonic()
        if not self.incoming or now - self.minute > 60:
            self.minute, self.incoming = now, 0
        self.incoming += 1
        if len(message.get("bytes") or (message.get("text") or "").encode()) > MAX_INCOMING_SIZE:
            self.end(TOO_LARGE)
        elif self.incoming > MAX_INCOMING_A_MINUTE:
            self.end(TOO_CHATTY)

    def message(self, text: str) -> Message:
        return {"type": "websocket.send", "text": text}

    def last_message(self, reason: Reason) -> Message:
        return {"type": "websocket.close", "code": 4000 + reason.status, "reason": reason.text}

    async def refuse(self, reason: Reason) -> None:
        # A refused handshake is always a 403, which a client would take for a bad login.
        await self.connection.send({"type": "websocket.accept"})
        await self.connection.send(self.last_message(reason))

    async def refuse_login(self, application: Application) -> None:
        await self.connection.send({"type": "websocket.close"})


async def send_refusal(send: Send, refusal: parsers.Refusal, headers: dict[str, str]) -> None:
    """Answer with the API's error body, without Django."""
    headers = {"Content-Type": "application/json", "Cache-Control": "private, no-cache", **headers}
    await send({"type": "http.response.start", "status": refusal.status_code, "headers": encoded(headers)})
    await send({"type": "http.response.body", "body": json.dumps(errors.body_of(refusal)).encode()})


def encoded(headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]
