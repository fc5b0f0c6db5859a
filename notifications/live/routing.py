"""Picks our streams out of a host's traffic, wherever its URLconf has put them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.urls import ResolverMatch, URLResolver, get_resolver
from django.utils import translation

from notifications import conf
from notifications.api.base import NotUpgraded
from notifications.asgi import Application, Receive, Scope, Send
from notifications.live import bodies, logins, views
from notifications.live.sse import EventStream
from notifications.live.websocket import Socket


class Router:
    def __init__(self, application: Application) -> None:
        self.application = application

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # daphne takes the root path from any client's Daphne-Root-Path header, and reverse() starts each URL
        # with it. One that names another site would be stored in the links of what this request sends.
        if scope.get("root_path") and not scope["root_path"].startswith("/"):
            scope = {**scope, "root_path": ""}
        if scope["type"] == "http":
            size = bodies.declared_size(scope)
            if size is None or size > conf.MAX_BODY_BYTES:
                match = resolve(path_of(scope))
                if match and ("notifications" in match.app_names or match.func is views.events):
                    return await bodies.pass_if_small(self.application, scope, receive, send)
            elif (
                scope["method"] == "GET" and not size and leads_to(views.events, scope) and may_stream(scope)
            ):
                return await EventStream(self.application)(scope, receive, send)
        elif scope["type"] == "websocket":
            if leads_to(NotUpgraded, scope):
                return await Socket()(scope, receive, send)
            if isinstance(self.application, ASGIHandler):  # It could only raise.
                return await send({"type": "websocket.close"})
        await self.application(scope, receive, send)


def may_stream(scope: Scope) -> bool:
    """The view gets what needs the host's middleware: a redirect to https, or CORS headers."""
    request = logins.request_for(scope)
    if settings.SECURE_SSL_REDIRECT and not request.is_secure():
        return False
    origin = request.META.get("HTTP_ORIGIN")
    return origin is None or origin.partition("://")[2] == request.META.get("HTTP_HOST")


def path_of(scope: Scope) -> str:
    return "/" + scope["path"].removeprefix(get_script_prefix(scope)).removeprefix("/")


def leads_to(view: Any, scope: Scope) -> bool:
    bare = scope["path"].removesuffix("/")
    # Resolving every request twice would cost it far more than these few searches.
    if not any(end.search(bare) or end.search(f"{bare}/") for end in endings(get_resolver(), view)):
        return False
    path = path_of(scope)
    match = resolve(path) or resolve(path[:-1] if path.endswith("/") else f"{path}/")
    return match is not None and view_in(match.func) is view


def view_in(callback: Any) -> Any:
    return getattr(callback, "view_class", callback)


@lru_cache(maxsize=8)
def endings(resolver: URLResolver, view: Any) -> list[re.Pattern[str]]:
    def find(routes: Iterable[Any]) -> Iterator[re.Pattern[str]]:
        for route in routes:
            if isinstance(route, URLResolver):
                yield from find(route.url_patterns)
            elif view_in(route.callback) is view:
                yield re.compile(route.pattern.regex.pattern.removeprefix("^"))

    return list(set(find(resolver.url_patterns)))


def resolve(path: str) -> ResolverMatch | None:
    # Whatever else a host's path converter raises, Django will meet it again and answer for it.
    with (
        suppress(Exception),
        translation.override(translation.get_language_from_path(path) or settings.LANGUAGE_CODE),
    ):
        return get_resolver().resolve(path)
    return None
