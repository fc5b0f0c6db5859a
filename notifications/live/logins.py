"""Finds whom a stream belongs to, as the host's middleware would, and which logins may have ended."""

import asyncio
import contextvars
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth
from django.core.exceptions import SuspiciousOperation
from django.core.handlers.asgi import ASGIRequest
from django.db import router
from django.http import HttpRequest
from django.utils import timezone
from django.utils.functional import SimpleLazyObject
from rest_framework.exceptions import APIException, NotAuthenticated
from rest_framework.request import Request
from rest_framework.settings import api_settings

from notifications.api import access
from notifications.db import host
from notifications.db.host import Key
from notifications.live.servers import Application, Message, Scope, replay
from notifications.live.threads import Runner, as_in_a_request

# The answers of one turn wait for its end, so this bounds the delay that a storm adds to its first clients.
TURN_SECONDS = 0.05
# Each request that is inside Django holds a thread and a database connection.
MAX_INQUIRIES = 4


@dataclass(slots=True, eq=False)
class Login:
    scope: Scope
    user: Key
    auth_hash: str | None  # changes with the password
    session_key: str | None
    expires: float | None
    opaque: bool  # by a token of which only its authentication class can tell whether it still holds
    needs_new_cookie: bool
    checked_at: float
    tenancy: access.Tenancy = access.Tenancy()  # noqa: RUF009 - it is immutable.


def authenticators() -> list[Any]:
    return [authenticator() for authenticator in api_settings.DEFAULT_AUTHENTICATION_CLASSES]


def authenticate(request: HttpRequest) -> tuple[Any, Any]:
    """Find the user and token, by the host's DRF classes or else by the login cookie. Raises an APIException."""
    by_cookie, api_request = (getattr(request, "user", None), None), Request(request)
    user, token = next(filter(None, (one.authenticate(api_request) for one in authenticators())), by_cookie)
    if not (user and user.is_authenticated and user.is_active):
        raise NotAuthenticated
    return access.account_of(user), token


def challenge(request: HttpRequest) -> dict[str, str]:
    """Name a way to sign in. Never Basic, for which a browser would ask a signed-out user for a password."""
    offers = (one.authenticate_header(Request(request)) for one in authenticators())
    return {"WWW-Authenticate": next((text for text in offers if text and text[:6] != "Basic "), "Cookie")}


def log_in(scope: Scope) -> Login | None:
    """Authenticate a stream without the host's middleware. Returns None to refuse it."""
    request = request_for(scope)
    try:
        request.get_host()
    except SuspiciousOperation:
        return None
    if scope["type"] == "websocket" and not is_same_origin(request):
        # A browser adds these by itself, whichever site's page opens the socket.
        request.META.pop("HTTP_COOKIE", None)
        if "HTTP_ORIGIN" in request.META and request.headers.get("Authorization", "")[:6].lower() == "basic ":
            del request.META["HTTP_AUTHORIZATION"]
    request.session = sessions(settings.SESSION_ENGINE)(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    request.user = cookie_user = SimpleLazyObject(lambda: auth.get_user(request))  # type: ignore[assignment]

    try:
        user, token = authenticate(request)
    except APIException:
        return None
    expires = expiry_of(token)
    return Login(
        scope,
        host.key_of(user, "user"),
        auth_hash(user),
        request.session.session_key if user is cookie_user else None,
        expires,
        opaque=token is not None and expires is None,
        needs_new_cookie=request.session.needs_new_key,
        checked_at=time.monotonic(),
    )


def as_get_request(scope: Scope) -> Scope:
    """Make a stream's scope that of a plain HTTP request to its URL."""
    scheme = "https" if scope.get("scheme") in ("https", "wss") else "http"
    return {**scope, "type": "http", "method": "GET", "scheme": scheme}


def request_for(scope: Scope) -> ASGIRequest:
    # Without the query, so that no authentication class can take a token from the URL.
    return ASGIRequest({**as_get_request(scope), "query_string": b""}, BytesIO())


def is_same_origin(request: HttpRequest) -> bool:
    origin, host = request.META.get("HTTP_ORIGIN", "").lower(), request.get_host().lower()
    own = f"{request.scheme}://{host}".removesuffix(":443" if request.is_secure() else ":80")
    # Behind a proxy that hides the scheme, this setting is how a host makes its own forms work.
    return origin == own or (origin in settings.CSRF_TRUSTED_ORIGINS and urlsplit(origin).netloc == host)


@cache
def sessions(engine: str) -> Any:
    """Make a session class that never changes its key."""

    class ReadOnlySession(import_module(engine).SessionStore):  # type: ignore[misc]
        """After SECRET_KEY rotates, Django gives a session a new key. A stream could not send that cookie."""

        needs_new_key = False

        def cycle_key(self) -> None:
            self.needs_new_key = True

        def flush(self) -> None:
            pass

    # The class's name is part of the salt that signs a session.
    ReadOnlySession.__qualname__ = import_module(engine).SessionStore.__qualname__
    return ReadOnlySession


def auth_hash(user: Any) -> str | None:
    return user.get_session_auth_hash() if hasattr(user, "get_session_auth_hash") else None


def expiry_of(token: Any) -> float | None:
    """Read a JWT's `exp` claim."""
    with suppress(TypeError, LookupError, ValueError):
        return float(token["exp"])
    return None


def doubtful(logins: list[Login]) -> list[Login]:
    """Find the logins that may have ended, in two queries."""
    active = host.active_users().filter(pk__in={login.user for login in logins})
    hashes = {host.key(user.pk): auth_hash(user) for user in active if user.is_active}
    signed_in = live_sessions({login.session_key for login in logins if login.session_key})
    now = time.time()
    return [
        login
        for login in logins
        if login.opaque
        or login.user not in hashes
        or login.auth_hash != hashes[login.user]
        or (login.session_key and login.session_key not in signed_in)
        or (login.expires is not None and login.expires <= now)
    ]


def live_sessions(keys: Collection[str]) -> set[str]:
    store = sessions(settings.SESSION_ENGINE)
    if not keys or not hasattr(store, "get_model_class"):
        return {key for key in keys if auth.SESSION_KEY in store(key)}
    model = store.get_model_class()
    rows = model.objects.using(router.db_for_write(model)).filter(expire_date__gt=timezone.now())
    return set(rows.filter(session_key__in=keys).values_list("session_key", flat=True))


Waiting = tuple[Scope, asyncio.Future[Login | None]]


class AuthQueue:
    """Authenticates streams in turn, so that a storm of them takes one thread and one connection."""

    def __init__(self, application: Application, timeout: float) -> None:
        self.application, self.timeout = application, timeout
        self.runner = Runner("logins", timeout)
        self.queue: deque[Waiting] = deque()
        self.task: asyncio.Task[None] | None = None
        self.inquiries = asyncio.Semaphore(MAX_INQUIRIES)

    async def identify(self, scope: Scope) -> Login | None:
        """Find a stream's user and tenant. None refuses it. A call that is cancelled while it waits costs nothing."""
        loop = asyncio.get_running_loop()
        result: asyncio.Future[Login | None] = loop.create_future()
        self.queue.append((scope, result))
        if self.task is None or self.task.done():
            self.task = loop.create_task(self.serve(), context=contextvars.Context())
        login = await result
        if login and access.may_have_tenant(scope):
            return await self.with_tenant(login)
        return login

    async def serve(self) -> None:
        while self.queue:
            taken: list[Waiting] = []
            try:
                outcomes = await self.runner.run(as_in_a_request, self.take_turn, taken)
            except Exception as error:
                taken = taken or [self.queue.popleft() for _ in range(len(self.queue))]
                outcomes = [error] * len(taken)
            for (_scope, result), outcome in zip(list(taken), outcomes, strict=False):
                if result.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    result.set_exception(outcome)
                else:
                    result.set_result(outcome)

    def take_turn(self, taken: list[Waiting]) -> list[Login | Exception | None]:
        outcomes: list[Login | Exception | None] = []
        deadline = time.monotonic() + TURN_SECONDS
        while self.queue and time.monotonic() < deadline:
            scope, result = self.queue.popleft()
            if not result.cancelled():
                taken.append((scope, result))
                try:
                    outcomes.append(log_in(scope))
                except Exception as error:
                    outcomes.append(error)
        return outcomes

    async def with_tenant(self, login: Login) -> Login | None:
        """Send the stream's request through the host's application, since `Tenants.current` may need its middleware.

        The view writes what it found into the inquiry. If anything stops the request before that, it is refused.
        """
        if login.needs_new_cookie:  # Django would give the session a new key, which the client never gets.
            return None
        inquiry = access.Inquiry()
        scope = {**as_get_request(login.scope), access.INQUIRY: inquiry}
        # Django listens for a disconnect while it answers, and none comes.
        receive = replay([{"type": "http.request"}], asyncio.get_running_loop().create_future)
        async with self.inquiries:
            # Shielded, because a cancelled request still waits for its view, and would keep its place for ever.
            answering = asyncio.shield(self.application(scope, receive, discard))
            await asyncio.wait_for(answering, self.timeout)
        if inquiry.user != login.user:
            return None
        login.tenancy = inquiry.tenancy
        return login


async def discard(message: Message) -> None:
    pass
