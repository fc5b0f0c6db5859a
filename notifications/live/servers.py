"""ASGI's types, and what the streams need from a server that ASGI does not offer.

This is the only module that knows daphne's internals. tests/live runs each use of them on a real daphne.
"""

import signal
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from types import FrameType
from typing import Any

Message = dict[str, Any]
Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[..., Awaitable[None]]


def replay(messages: list[Message], receive: Receive) -> Receive:
    """Make a `receive` that gives `messages` first."""
    earlier = iter(messages)

    async def receive_again() -> Message:
        return next(earlier, None) or await receive()

    return receive_again


class StopSignal:
    """Notes that the server was told to stop, and passes the signal on to it.

    uvicorn waits for open responses before it tells the application, so streams must find out by themselves.
    """

    def __init__(self) -> None:
        self.received = False
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(self.handle, handler))

    def handle(self, handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        self.received = True
        handler(number, frame)


class Connection:
    """A client's connection. Under any server but daphne, it is no more than `send`."""

    __slots__ = ("protocol", "server_send")

    def __init__(self, send: Send) -> None:
        self.server_send = send
        self.protocol: Any = None  # daphne's Twisted request or WebSocket
        if isinstance(send, partial) and getattr(send.func, "__module__", None) == "daphne.server":
            self.protocol = send.args[0]

    @property
    def transport(self) -> Any:
        return getattr(self.protocol, "transport", None)

    @property
    def is_full(self) -> bool:
        """Say whether the client has stopped reading. daphne's `send` never waits, and buffers without limit."""
        return bool(getattr(self.transport, "producerPaused", False))

    @property
    def is_encrypted(self) -> bool:
        """Say whether the connection uses TLS. daphne gives a WebSocket's scope no scheme."""
        return hasattr(self.transport, "getPeerCertificate")

    async def send(self, message: Message) -> None:
        if self.protocol and "reason" in message:  # daphne leaves a close frame's reason out.
            self.protocol.sendClose(message["code"], message["reason"])
        else:
            await self.server_send(message)

    def abort(self) -> None:
        """Drop the connection. An orderly close would wait behind the data that the client doesn't read."""
        if transport := self.transport:
            getattr(transport, "abortConnection", transport.loseConnection)()
