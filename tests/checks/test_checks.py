import subprocess
import sys
from types import SimpleNamespace

import pytest
from django.core import checks
from django.db import connection
from django.utils.translation import gettext_lazy

from notifications import ON, conf
from notifications.checks import postgresql_mistakes
from tests.support.processes import ROOT
from tests.support.types.engine import Hello

CLUSTER = {"orm": "default", "timeout": 60, "retry": 120}
KEY = "A" * 42 + "E"


def found():
    messages = checks.run_checks(tags=["notifications"], databases=[])
    assert all(message.hint for message in messages)
    return {message.id.removeprefix("notifications."): message for message in messages}


def test_the_site_passes():
    assert found() == {}


@pytest.mark.parametrize(
    ("given", "id", "advice"),
    [
        ({"RETENTON_DAYS": 5}, "E002", "Did you mean RETENTION_DAYS?"),
        ({"site_url": "https://example.com"}, "E002", "Did you mean SITE_URL?"),
        ({7: 7}, "E002", "The keys are"),
        ({"SITE_URL": "example.com"}, "E003", "scheme"),
        ({"SITE_URL": 7}, "E003", "scheme"),
        ({"RETENTION_DAYS": "90"}, "E003", "whole number"),
        ({"RETENTION_DAYS": 0}, "E003", "whole number"),
        ({"RETENTION_DAYS": True}, "E003", "whole number"),
        ({"RETENTION_DAYS": 10**9}, "E003", "whole number"),
        ({"VAPID_PRIVATE_KEY": "-----BEGIN PRIVATE KEY-----"}, "E004", "notifications_keygen"),
        ({"VAPID_PRIVATE_KEY": "A" * 43}, "E004", "notifications_keygen"),
        ({"VAPID_PRIVATE_KEY": "_" * 43}, "E004", "notifications_keygen"),
        ({"VAPID_SUBJECT": "you@example.com"}, "E004", "mailto:"),
        ({"VAPID_SUBJECT": "http://example.com"}, "E004", "mailto:"),
        ({"PUSH_HOSTS": "push.example.com"}, "E003", "a list"),
        ({"PUSH_HOSTS": ["https://push.example.com"]}, "E003", "no scheme"),
        ({"DELIVERY_CHANNELS": ["myapp.Sms"]}, "E003", "a dict"),
        ({"DELIVERY_CHANNELS": {"inbox": "myapp.Sms"}}, "E003", "other than"),
        ({"VAPID_SUBJECT": None}, "E004", "mailto:"),
        ({"VAPID_PRIVATE_KEY": ""}, "E004", "notifications_keygen"),
        ({"DELIVERY_CHANNELS": {"sms": "nowhere.Sms"}}, "E006", "subclass"),
        ({"DELIVERY_CHANNELS": {"sms": "json.JSONDecoder"}}, "E006", "subclass"),
    ],
)
def test_wrong_setting_is_named_with_its_fix(settings, given, id, advice):
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | given
    assert list(found()) == [id]
    assert advice in found()[id].hint


@pytest.mark.parametrize(
    "given",
    [
        {"VAPID_PRIVATE_KEY": KEY + "=", "VAPID_SUBJECT": "https://example.com"},
        {"VAPID_PRIVATE_KEY": "", "VAPID_SUBJECT": None},
        {"SITE_URL": "http://[::1]:8000/app/", "PUSH_HOSTS": ("*.example.com:8443", "localhost:*")},
    ],
)
def test_right_setting_passes(settings, given):
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | given
    assert found() == {}


def test_wrong_private_key_is_not_printed(settings):
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"VAPID_PRIVATE_KEY": KEY + " secret"}
    assert KEY not in str(found()["E004"])


def test_email_needs_a_site_url(settings, monkeypatch):
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"SITE_URL": None}
    monkeypatch.setattr(Hello, "channels", {"email": ON})
    assert "hello" in found()["E005"].msg


def layer(backend):
    return {"default": {"BACKEND": backend}}


@pytest.mark.parametrize(
    ("name", "value", "ids"),
    [
        ("NOTIFICATIONS", [], ["E001"]),
        ("Q_CLUSTER", {}, ["E011"]),
        ("Q_CLUSTER", CLUSTER, []),
        ("Q_CLUSTER", CLUSTER | {"redis": {}}, []),
        ("Q_CLUSTER", CLUSTER | {"broker_class": "django_q.brokers.orm.ORM"}, []),
        ("Q_CLUSTER", CLUSTER | {"orm": None, "redis": {}}, []),
        ("Q_CLUSTER", CLUSTER | {"orm": "queue"}, []),
        ("Q_CLUSTER", CLUSTER | {"sqs": {}}, []),
        ("Q_CLUSTER", CLUSTER | {"sync": True}, ["W013"]),
        ("Q_CLUSTER", CLUSTER | {"retry": 60}, ["W014"]),
        ("Q_CLUSTER", {"orm": "default"}, ["W014"]),
        ("Q_CLUSTER", CLUSTER | {"scheduler": False}, ["W015"]),
        ("USE_TZ", False, ["E021"]),
        ("DATABASE_ROUTERS", [SimpleNamespace(db_for_write=lambda model: "people")], ["E022"]),
        ("ROOT_URLCONF", "django.contrib.auth.urls", ["W030"]),
        ("TEMPLATES", [{"BACKEND": "django.template.backends.django.DjangoTemplates"}], ["W031"]),
        ("CHANNEL_LAYERS", layer("channels.layers.InMemoryChannelLayer"), ["W032"]),
        ("CHANNEL_LAYERS", layer("channels_redis.core.RedisChannelLayer"), ["W033"]),
        ("CHANNEL_LAYERS", layer("channels_redis.pubsub.RedisPubSubChannelLayer"), []),
    ],
)
def test_project_settings(settings, name, value, ids):
    setattr(settings, name, value)
    assert list(found()) == ids


def test_other_database_is_refused(monkeypatch):
    monkeypatch.setattr(connection, "vendor", "mysql")
    assert list(found()) == ["E020"]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("option", "named"), [("init_command", "WAL"), ("transaction_mode", "immediate"), ("timeout", "timeout")]
)
def test_sqlite_needs_its_options(monkeypatch, option, named):
    monkeypatch.delitem(connection.settings_dict["OPTIONS"], option)
    assert named in found()["W023"].msg


def test_postgresql_options(monkeypatch):
    def ids(**options):
        return [message.id for message in postgresql_mistakes(options)]

    assert ids(pool=True, isolation_level=2) == []
    assert ids(isolation_level=4) == ["notifications.W024"]
    monkeypatch.setattr(sys, "argv", ["manage.py", "qcluster"])
    assert ids(pool=True) == ["notifications.E025"]


def test_lazy_text_is_checked(monkeypatch):
    monkeypatch.setattr(Hello, "text", gettext_lazy("{actor says hello"))
    assert found()["E034"].obj is Hello


def test_old_package_must_be_uninstalled(tmp_path, monkeypatch):
    (tmp_path / "django_notifications_hq-1.8.3.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert "pip uninstall django-notifications-hq" in found()["E035"].hint


def test_minimal_project_migrates_and_a_missing_app_explains_itself(tmp_path):
    def run(*arguments):
        env = {"PYTHONPATH": str(ROOT)}
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    def append(name, text):
        with (tmp_path / "fresh" / name).open("a") as file:
            file.write(text + "\n")

    run("-m", "django", "startproject", "fresh", ".")
    append(
        "settings.py",
        f'INSTALLED_APPS += ["rest_framework", "django_q", "notifications"]\nQ_CLUSTER = {CLUSTER}',
    )
    append(
        "urls.py", 'from django.urls import include\nurlpatterns += [path("", include("notifications.urls"))]'
    )
    migrated = run("manage.py", "migrate")
    assert migrated.returncode == 0, migrated.stderr
    assert migrated.stderr.count("(notifications.") == migrated.stderr.count("W023") == 1

    append("settings.py", 'INSTALLED_APPS.remove("django_q")')
    assert "INSTALLED_APPS" in run("manage.py", "check").stderr


@pytest.mark.parametrize(("given", "id"), [(({},), "E001"), ({"DELIVERY_CHANNELS": None}, "E003")])
def test_a_setting_of_the_wrong_shape_lets_types_load_and_reaches_its_check(settings, given, id):
    settings.NOTIFICATIONS = given
    assert conf.channel_names() == list(conf.BUILT_IN_CHANNELS)
    assert id in found()
