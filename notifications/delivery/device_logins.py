"""Ties a device to the login that registered it, so that a shared browser stops getting its last user's pushes.

A random mark is kept in the session, and in a cookie of its own: Django empties the session before it
signals that someone else has signed in, and by then the session may also have expired.
"""

import re
import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase

from notifications.db import host
from notifications.delivery import devices
from notifications.models import Device
from notifications.preferences.settings import note_browser_language

NAME = "belfry_browser"
MARK = re.compile("[0-9a-f]{32}")
COOKIE_SECONDS = 400 * 24 * 3600  # the longest that browsers allow


def register(request: Any, subscription: object, *, by_cookie: bool) -> tuple[Device, bool]:
    """Store a device for the request's user. Then call `set_cookie` with the response."""
    user = host.key_of(request.user, "user")
    login = next(iter(marks(request)), secrets.token_hex(16)) if by_cookie else ""
    registered = devices.register(
        user, subscription, user_agent=request.headers.get("User-Agent", ""), login=login
    )
    if login:
        request.session[NAME] = login
    note_language(request, user)
    return registered


def set_cookie(request: Any, response: HttpResponseBase) -> None:
    if login := getattr(request, "session", {}).get(NAME):
        response.set_cookie(
            NAME,
            login,
            max_age=COOKIE_SECONDS,
            domain=settings.SESSION_COOKIE_DOMAIN,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite=settings.SESSION_COOKIE_SAMESITE or None,
        )


def marks(request: HttpRequest | None) -> list[str]:
    found = (getattr(request, place, {}).get(NAME, "") for place in ("session", "COOKIES"))
    return [mark for mark in found if MARK.fullmatch(mark)]


def note_language(request: HttpRequest | None, user: int | str) -> None:
    """Push and mail have no request to take a language from."""
    if language := getattr(request, "LANGUAGE_CODE", None):
        note_browser_language(user, language)


@receiver(user_logged_in)
def signed_in(request: HttpRequest | None, user: Any, **kwargs: Any) -> None:
    key = host.key(user.pk)
    devices.end_logins(marks(request), but_for=key)
    note_language(request, key)


@receiver(user_logged_out)
def signed_out(request: HttpRequest | None, **kwargs: Any) -> None:
    devices.end_logins(marks(request))
