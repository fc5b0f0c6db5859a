"""The site's database, queue, layer and mail settings, around a small project."""

import json
import os
from pathlib import Path

from config.settings import *  # noqa: F403
from config.settings import NOTIFICATIONS, Q_CLUSTER, TEMPLATES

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
    "chaos.host.views.sign_in_by_token",
    "django.contrib.messages.middleware.MessageMiddleware",
]
ROOT_URLCONF = "chaos.host.urls"
TEMPLATES[0]["DIRS"] = []
AUTH_USER_MODEL = "auth.User"
CSRF_FAILURE_VIEW = "django.views.csrf.csrf_failure"
# These tokens outlive a new SECRET_KEY, so the same clients can be followed through one.
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "rest_framework.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ]
}

NOTIFICATIONS |= json.loads(os.environ["CHAOS_NOTIFICATIONS"])
NOTIFICATIONS["TENANTS"] = "chaos.host.notifications.Teams"
NOTIFICATIONS["REPLY_TO"] = "reply+{token}@in.example.com"
NOTIFICATIONS["DELIVERY_CHANNELS"] = {
    "poisoned": "chaos.host.poisons.PoisonedChannel",
    "webhook": "chaos.host.notifications.Hooks",
    "sms": "chaos.host.notifications.Texts",
}

Q_CLUSTER["timeout"] = CELERY_TASK_TIME_LIMIT = int(os.environ.get("CHAOS_TASK_TIMEOUT", 60))
if os.environ["CHAOS_QUEUE"] == "celery":
    INSTALLED_APPS.remove("django_q")
    NOTIFICATIONS["RUNNER"] = "celery"
    CELERY_BROKER_URL = os.environ["CHAOS_BROKER"]
elif os.environ["CHAOS_QUEUE"] == "django-q-redis":
    del Q_CLUSTER["orm"]
    Q_CLUSTER["redis"] = os.environ["CHAOS_BROKER"]
