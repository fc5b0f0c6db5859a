"""What a real client sends to be signed in as a user."""

from django.conf import settings
from django.test import Client
from django.utils.crypto import get_random_string
from rest_framework_simplejwt.tokens import AccessToken


def cookies_for(user):
    """The cookies of a new login, by name."""
    client = Client()
    client.force_login(user)
    return {
        settings.SESSION_COOKIE_NAME: client.cookies[settings.SESSION_COOKIE_NAME].value,
        settings.CSRF_COOKIE_NAME: get_random_string(32),
    }


def cookie_headers(user):
    """The headers of a new login, with the CSRF token that a write needs."""
    cookies = cookies_for(user)
    return {
        "Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items()),
        "X-CSRFToken": cookies[settings.CSRF_COOKIE_NAME],
    }


def jwt_for(user, lifetime=None):
    token = AccessToken.for_user(user)
    token.set_exp(lifetime=lifetime)
    return str(token)


def jwt_headers(user, lifetime=None):
    return {"Authorization": f"Bearer {jwt_for(user, lifetime)}"}
