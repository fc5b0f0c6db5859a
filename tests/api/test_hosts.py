"""The API in projects that are set up unlike the site."""

import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection
from django.test import Client, RequestFactory
from django.urls import include, path, reverse
from rest_framework.authentication import SessionAuthentication
from rest_framework.exceptions import Throttled

from notifications import Inbox
from notifications.api.errors import exception_handler
from notifications.inbox import counts
from tests.support.types.engine import Hello


class Prefixed:
    urlpatterns = [path("app/v2/", include("notifications.urls"))]


class WithoutCsrf(SessionAuthentication):
    def enforce_csrf(self, request):
        pass


@pytest.fixture
def browser(ana):
    client = Client(enforce_csrf_checks=True)
    client.force_login(ana)
    return client


def test_under_a_prefix(settings, ana, browser):
    settings.ROOT_URLCONF = Prefixed
    Hello.send(ana)
    Hello.send(ana)
    assert reverse("notifications:api-list") == "/app/v2/api/notifications"
    following = browser.get("/app/v2/api/notifications?limit=1").json()["next"]
    assert following.startswith("http://testserver/app/v2/api/notifications?limit=1&cursor=")
    assert len(browser.get(following).json()["results"]) == 1


def test_login_required_middleware_does_not_redirect(settings, api, caller):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    assert api.get().status_code == 200
    assert caller(None).get().status_code == 401
    assert caller(None).get("/no/such/route").status_code == 404


@pytest.mark.parametrize("classes", [[], [f"{__name__}.WithoutCsrf"]])
def test_cookie_always_works_and_always_needs_csrf(settings, browser, classes):
    settings.REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": classes}
    assert browser.get("/api/notifications").status_code == 200
    assert "CSRF" in browser.post("/api/notifications/read-all").json()["detail"]
    assert Client().get("/api/notifications").status_code == 403


def test_writes_stay_out_of_atomic_requests(monkeypatch, api, ana):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    Hello.send(ana)
    depths, outside = [], len(connection.atomic_blocks)

    def note(**kwargs):
        depths.append(len(connection.atomic_blocks) - outside)

    counts.changed.connect(note)
    assert api.post("/read-all").status_code == 200
    counts.changed.disconnect(note)
    assert depths == [1]  # The store's own.

    assert api.post("/read", {}).status_code == 400
    assert Inbox(ana).unread_count == 0  # The refusal has not spoilt this test's transaction.


def test_handler_rolls_back_a_host_view_that_refuses(monkeypatch, db):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    response = exception_handler(Throttled(7), {"request": RequestFactory().get("/")})
    assert (response.status_code, response["Retry-After"], connection.get_rollback()) == (429, "7", True)
    assert exception_handler(KeyError(), {}) is None


def test_project_with_contrary_drf_defaults_and_no_spectacular():
    """In a process of its own, since DRF reads its defaults on import."""
    script = Path(__file__).with_name("contrary_project.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert result.stdout.strip() == "checked", result.stderr


@pytest.mark.parametrize("module", ["errors", "parsers"])
def test_host_that_names_our_parsers_can_import_either_module_first(module):
    code = f"""
from django.conf import settings
settings.configure(REST_FRAMEWORK=dict(DEFAULT_PARSER_CLASSES=["notifications.api.parsers.JSONParser"]))
import notifications.api.{module}, rest_framework.views
"""
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=root, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
