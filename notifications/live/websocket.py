"""Every change to an inbox, over a WebSocket."""

import time

from notifications.asgi import Message, Receive, Scope, Send
from notifications.live import frames, transports
from notifications.live.streams import Reason, Stream

# The protocol has no client frames. These leave room for a library's own keep-alive messages.
MAX_INCOMING_SIZE = 1024
MAX_INCOMING_A_MINUTE = 120


class Socket(Stream):
    TOO_LARGE = Reason(413, f"A client's frame may hold at most {MAX_INCOMING_SIZE} bytes.")
    TOO_CHATTY = Reason(429, f"A client may send at most {MAX_INCOMING_A_MINUTE} frames a minute.")

    minute, incoming = 0.0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if transports.is_encrypted(send):
            scope = {**scope, "scheme": "wss"}
        self.view = frames.view_of(scope)
        await super().__call__(scope, receive, send)

    async def send(self, message: Message) -> None:
        protocol = transports.daphne_protocol(self.base_send) if "reason" in message else None
        if protocol:  # daphne leaves a close frame's reason out.
            protocol.sendClose(message["code"], message["reason"])
        else:
            await super().send(message)

    def open(self) -> None:
        self.write({"type": "websocket.accept"})

    def show_badge(self, count: int, version: int) -> None:
        self.advance(count, version, [frames.frame("HELLO", count, version)])

    def received(self, message: Message) -> None:
        now = time.monotonic()
        if not self.incoming or now - self.minute > 60:
            self.minute, self.incoming = now, 0
        self.incoming += 1
        if len(message.get("bytes") or (message.get("text") or "").encode()) > MAX_INCOMING_SIZE:
            self.end(self.TOO_LARGE)
        elif self.incoming > MAX_INCOMING_A_MINUTE:
            self.end(self.TOO_CHATTY)

    def message(self, text: str) -> Message:
        return {"type": "websocket.send", "text": text}

    def last_message(self, reason: Reason) -> Message:
        return {"type": "websocket.close", "code": 4000 + reason.status, "reason": reason.text}

    async def refuse(self, reason: Reason) -> None:
        # A refused handshake is always a 403, which a client would take for a bad login.
        await self.send({"type": "websocket.accept"})
        await self.send(self.last_message(reason))

    async def refuse_stranger(self, receive: Receive) -> None:
        await self.send({"type": "websocket.close"})
