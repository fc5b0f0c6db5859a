"""A project in which each DRF default would break the API if the API used it. Run by test_hosts.py."""

import sys
from pathlib import Path

import django
from django.conf import settings

sys.path[0] = str(Path(__file__).parents[2])

settings.configure(
    SECRET_KEY="for a test",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    DATABASES={
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:", "ATOMIC_REQUESTS": True}
    },
    INSTALLED_APPS=[
        "django.contrib.auth",
        "django.contrib.contenttypes",
        "rest_framework",
        "rest_framework.authtoken",
        "django_q",
        "notifications",
    ],
    Q_CLUSTER={"orm": "default", "timeout": 60, "retry": 120},
    TIME_ZONE="Asia/Tokyo",
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.TokenAuthentication"],
        "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAdminUser"],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.StaticHTMLRenderer"],
        "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FileUploadParser"],
        "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
        "PAGE_SIZE": 1,
        "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
        "DEFAULT_THROTTLE_RATES": {"user": "1/day"},
        "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.QueryParameterVersioning",
        "ALLOWED_VERSIONS": ["v1"],
        "EXCEPTION_HANDLER": "builtins.print",
        "DATETIME_FORMAT": "%d.%m.%Y",
        "DATETIME_INPUT_FORMATS": ["%d.%m.%Y"],
        "NON_FIELD_ERRORS_KEY": "general",
        "STRICT_JSON": False,
        "UNAUTHENTICATED_USER": None,
    },
)
django.setup()

urlpatterns = [django.urls.path("", django.urls.include("notifications.urls"))]


def check():
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.test import Client
    from rest_framework.authtoken.models import Token

    from notifications.signals import notify

    call_command("migrate", verbosity=0)
    user = User.objects.create_user("ana")
    for _ in range(2):
        notify.send(user, recipient=user, verb="waved")
    client = Client(headers={"Authorization": f"Token {Token.objects.create(user=user)}"})

    def post(path, body):
        return client.post(f"/api/notifications{path}", body, content_type="application/json").json()

    first, _second = client.get("/api/notifications?format=xml").json()["results"]
    assert post(f"/{first['id']}/snooze", {"until": "2999-01-01T09:00+09:00"})["unread_count"] == 1
    assert client.get(f"/api/notifications/{first['id']}").json()["snoozed_until"] == "2999-01-01T00:00:00Z"
    assert post("/read-all?version=2", {})["unread_count"] == 0
    assert post("/read-all", '{"version": NaN}')["code"] == "parse_error"
    assert post("/preferences", {"preferences": [1]})["errors"][0]["field"] == "preferences[0]"
    assert Client().get("/api/notifications").json()["code"] == "not_authenticated"
    assert "drf_spectacular" not in sys.modules
    print("checked")


check()
