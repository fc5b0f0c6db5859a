import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.test import Client

from notifications.delivery import vapid
from tests.pages.conversation import issue  # noqa: F401
from tests.support.credentials import jwt_headers


class Caller:
    """A JSON client of the API, with one user's token. Paths are relative to /api/notifications."""

    def __init__(self, user):
        self.client = Client(enforce_csrf_checks=True, headers=user and jwt_headers(user, timedelta(days=1)))

    def request(self, method, path="", body=None, content_type="application/json", **headers):
        data = body if isinstance(body, str | bytes) else "" if body is None else json.dumps(body)
        url = path if path.startswith("http") else f"/api/notifications{path}"
        return self.client.generic(method, url, data, content_type, headers=headers)

    def get(self, path="", **headers):
        return self.request("GET", path, **headers)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def patch(self, path, body=None, **options):
        return self.request("PATCH", path, body, **options)

    def delete(self, path="", body=None, **options):
        return self.request("DELETE", path, body, **options)

    def form(self, path, body, method="POST"):
        return self.request(method, path, body, "application/x-www-form-urlencoded")

    def ids(self, query=""):
        return [item["id"] for item in self.get(query).json()["results"]]


@pytest.fixture(scope="session")
def caller():
    return Caller


@pytest.fixture
def api(ana):
    return Caller(ana)


@pytest.fixture(scope="session")
def subscription():
    """`subscription(name)`: what a browser gives. These tests only store it, and never push to it."""
    point = ec.generate_private_key(ec.SECP256R1()).public_key()
    p256dh = vapid.encode(point.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))
    return lambda name="one": {
        "endpoint": f"https://127.0.0.1:1/{name}",
        "expirationTime": None,
        "keys": {"p256dh": p256dh, "auth": vapid.encode(b"sixteen bytes ok")},
    }
