"""A small host project in a folder: its users have UUID keys, no username and no groups."""

import json
import os
import subprocess
import sys

from tests.support.processes import ROOT
from tests.support.servers import empty_database

MODELS = """
import uuid
from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models

class Person(AbstractBaseUser):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    name = models.TextField()
    is_staff = True
    USERNAME_FIELD = "email"

    def get_full_name(self):
        return self.name

    def has_perm(self, *args):
        return True

    has_module_perms = has_perm
"""
SETTINGS = """
import os, environ
SECRET_KEY, ALLOWED_HOSTS, STATIC_URL, ROOT_URLCONF = "test", ["*"], "/static/", "urls"
AUTH_USER_MODEL, DEFAULT_AUTO_FIELD = "people.Person", "django.db.models.AutoField"
DATABASES = {"default": {**environ.Env().db_url("DATABASE_URL"), "ATOMIC_REQUESTS": True}}
INSTALLED_APPS = ["people", "notifications", *os.environ["APPS"].split()]
INSTALLED_APPS += [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions", "messages")]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "APP_DIRS": True,
    "OPTIONS": {"context_processors": PROCESSORS},
}]
USE_TZ = True
Q_CLUSTER = {"orm": "default", "timeout": 60, "retry": 120}
"""
URLS = """
from django.apps import apps
from django.contrib import admin
from django.urls import include, path
urlpatterns = [path("prefix/", include("notifications.urls"))]
if apps.is_installed("django.contrib.admin"):
    urlpatterns.append(path("prefix/staff/", admin.site.urls))
"""
PROLOGUE = """
import json, django
django.setup()
from django.core.management import call_command
from people.models import Person
call_command("makemigrations", "people", verbosity=0)
call_command("migrate", verbosity=0, skip_checks=False)
"""


class OddHost:
    def __init__(self, folder, servers):
        self.folder = folder
        (folder / "people").mkdir()
        files = {
            "people/__init__.py": "",
            "people/models.py": MODELS,
            "settings.py": SETTINGS,
            "urls.py": URLS,
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        self.database_url = empty_database(servers, folder)

    def run(self, script, *, apps="rest_framework django_q", path=ROOT):
        """Migrate and run the script, with `notifications` taken from `path`. Returns its last line, read as JSON."""
        env = {"DJANGO_SETTINGS_MODULE": "settings", "DATABASE_URL": self.database_url, "APPS": apps}
        done = subprocess.run(
            [sys.executable, "-c", PROLOGUE + script],
            cwd=self.folder,
            env={**os.environ, **env, "PYTHONPATH": str(path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])
