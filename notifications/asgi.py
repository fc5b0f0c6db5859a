"""The app's part of a host's ASGI application."""

from notifications.live.servers import Application

__all__ = ["with_live_updates"]


def with_live_updates(application: Application, **timings: float) -> Application:
    """Serve the event stream and the WebSocket, and pass all else on to `application`.

    docs/live.md lists the timings.
    """
    # Here, because a host imports this module before Django's apps are loaded.
    from notifications.live.hub import Timings
    from notifications.live.views import Router

    return Router(application, Timings(**timings))
