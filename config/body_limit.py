"""Gives daphne a limit on request bodies. By itself it takes any body into memory before it calls the site."""
# ruff: noqa: N802 - these are the names of Twisted's hooks.

import json

from daphne import http_protocol

from notifications.api import errors, parsers
from notifications.conf import MAX_BODY_BYTES

# Closing while the client still sends would reset the connection, and the refusal would be lost.
LINGER_SECONDS = 2


class LimitedRequest(http_protocol.WebRequest):
    refused = False

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        if length is not None and length > MAX_BODY_BYTES:
            self.requestHeaders.removeHeader(b"Expect")  # or Twisted would invite the body
            self.refuse()

    def handleContentChunk(self, data: bytes) -> None:
        if self.refused:
            return
        super().handleContentChunk(data)
        if self.content.tell() > MAX_BODY_BYTES:
            self.refuse()

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if not self.refused:
            super().requestReceived(command, path, version)

    def refuse(self) -> None:
        self.refused, self.clientproto = True, b"HTTP/1.1"
        body = json.dumps(errors.body_of(parsers.BodyTooLarge())).encode()
        self.setResponseCode(413)
        self.setHeader("Content-Type", "application/json")
        self.setHeader("Content-Length", str(len(body)))
        self.setHeader("Connection", "close")
        self.write(body)
        self.channel.callLater(LINGER_SECONDS, self.transport.abortConnection)


def limit_bodies() -> None:
    # daphne looks this name up for each new connection, and has no option for it.
    http_protocol.WebRequest = LimitedRequest
