"""The app's part of a host's ASGI application."""

from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[..., Awaitable[None]]

__all__ = ["with_live_updates"]

wrapped = False  # Lets the fallback view tell a host that forgot to.


def with_live_updates(application: Application) -> Application:
    """Serve the event stream and the WebSocket, and pass all else on to `application`."""
    # Here, because a host imports this module before Django's apps are loaded.
    from notifications.live.routing import Router

    global wrapped
    wrapped = True
    return Router(application)
