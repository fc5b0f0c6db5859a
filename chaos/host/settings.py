"""The site's database, queue, layer and mail settings, around a small project."""

import os
from pathlib import Path

from config.settings import *  # noqa: F403
from config.settings import NOTIFICATIONS, Q_CLUSTER

SCRATCH = Path(os.environ["STATE_DIR"])

INSTALLED_APPS = [
    "chaos.host",  # First, so that its commit hooks come before the app's.
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "rest_framework.authtoken",
    "django_q",
    "notifications",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
ROOT_URLCONF = "chaos.host.urls"
AUTH_USER_MODEL = "auth.User"
# These tokens outlive a new SECRET_KEY, so the same clients can be followed through one.
REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.TokenAuthentication"]}

NOTIFICATIONS["DELIVERY_CHANNELS"] = {"poisoned": "chaos.host.poisons.PoisonedChannel"}
Q_CLUSTER["timeout"] = int(os.environ.get("CHAOS_TASK_TIMEOUT", 60))
