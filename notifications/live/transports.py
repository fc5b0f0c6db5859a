"""What daphne knows of a connection but leaves out of ASGI. Other servers need none of this."""

from functools import partial
from typing import Any

from notifications.asgi import Send


def daphne_protocol(send: Send) -> Any:
    """The Twisted request or WebSocket behind `send`, if that is daphne's own."""
    if isinstance(send, partial) and getattr(send.func, "__module__", None) == "daphne.server":
        return send.args[0]
    return None


def transport(send: Send) -> Any:
    return getattr(daphne_protocol(send), "transport", None)


def is_full(send: Send) -> bool:
    """daphne's `send` never waits. It buffers without limit for a client that doesn't read."""
    return bool(getattr(transport(send), "producerPaused", False))


def is_encrypted(send: Send) -> bool:
    """daphne gives a WebSocket's scope no scheme."""
    return hasattr(transport(send), "getPeerCertificate")


def abort(send: Send) -> None:
    """A polite close would wait behind the data that the client doesn't read."""
    if connection := transport(send):
        getattr(connection, "abortConnection", connection.loseConnection)()
