"""The site's settings, for the test process and for every process that it starts."""

import json
import os

from config.settings import *  # noqa: F403
from config.settings import INSTALLED_APPS, MIDDLEWARE, NOTIFICATIONS, Q_CLUSTER

INSTALLED_APPS += ["tests.support", "django_tasks_db"]
TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": ["default", "bells"]}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Tests name their own tenants and channels, so those of the workspaces example are left out.
NOTIFICATIONS = {
    key: value for key, value in NOTIFICATIONS.items() if key not in ("TENANTS", "DELIVERY_CHANNELS")
}
NOTIFICATIONS |= json.loads(os.environ.get("TEST_NOTIFICATIONS", "{}"))
Q_CLUSTER |= json.loads(os.environ.get("TEST_Q_CLUSTER", "{}"))

# Otherwise each test client lists every static file before its first request.
SERVESTATIC_AUTOREFRESH = True
MIDDLEWARE = [
    "tests.support.static.OnDemandMiddleware" if name.startswith("servestatic.") else name
    for name in MIDDLEWARE
]
