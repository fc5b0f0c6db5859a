"""Refuses a body past the limit before Django, which stores any body whole, gets to read it."""

import json
from collections.abc import Iterable

from rest_framework.exceptions import APIException

from notifications import conf
from notifications.api import errors
from notifications.asgi import Application, Message, Receive, Scope, Send


def declared_size(scope: Scope) -> int | None:
    """None where only reading the body can tell."""
    size = 0 if scope["method"] in ("GET", "HEAD") else None
    for name, value in scope["headers"]:
        if name == b"transfer-encoding":
            return None
        if name == b"content-length":
            size = int(value) if value.isdigit() and len(value) < 20 else None
    return size


async def pass_if_small(application: Application, scope: Scope, receive: Receive, send: Send) -> None:
    size, messages = declared_size(scope) or 0, list[Message]()
    while size <= conf.MAX_BODY_BYTES:
        messages.append(await receive())
        size += len(messages[-1].get("body", b""))
        if size <= conf.MAX_BODY_BYTES and not messages[-1].get("more_body"):
            return await application(scope, replay(messages, receive), send)
    await refuse(send, 413, errors.BodyTooLarge(), [(b"Connection", b"close")])


def replay(messages: list[Message], receive: Receive) -> Receive:
    earlier = iter(messages)

    async def receive_again() -> Message:
        return next(earlier, None) or await receive()

    return receive_again


async def refuse(
    send: Send, status: int, refusal: APIException, headers: Iterable[tuple[bytes, bytes]]
) -> None:
    headers = [(b"Content-Type", b"application/json"), (b"Cache-Control", b"private, no-cache"), *headers]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(errors.body_of(refusal)).encode()})
