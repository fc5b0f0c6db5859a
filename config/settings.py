"""Settings of the social site. It runs with no variable set; docs/deployment.md lists them all."""

import os
import secrets
from datetime import timedelta
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

from config.mail import mail_settings
from config.state import BASE_DIR, kept_secret, new_vapid_key, state_path

env = environ.Env()
# An empty variable, as `DATABASE_URL= make run` gives, counts as not set.
env.ENVIRON = {name: value.strip() for name, value in os.environ.items() if value.strip()}

# Identity and security

DEBUG = env.bool("DEBUG", default=True)

if "SECRET_KEY" not in env and not DEBUG:
    raise ImproperlyConfigured(
        "SECRET_KEY must be set when DEBUG is off. "
        'Make one with: python -c "import secrets; print(secrets.token_urlsafe(50))"'
    )
SECRET_KEY = env.ENVIRON.get("SECRET_KEY") or kept_secret("secret-key", lambda: secrets.token_urlsafe(50))

ALLOWED_HOSTS = env.str("ALLOWED_HOSTS", default="127.0.0.1,localhost,[::1]").replace(",", " ").split()
PORT = env.int("PORT", default=8000)
_main_host = next((host.lstrip(".") for host in ALLOWED_HOSTS if host != "*"), "localhost")
SITE_URL = env.str("SITE_URL", default=f"http://127.0.0.1:{PORT}" if DEBUG else f"https://{_main_host}")
SITE_URL = SITE_URL.rstrip("/")

if SITE_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^health/?$"]  # A load balancer asks each process directly.
    SECURE_HSTS_SECONDS = env.int("HSTS_SECONDS", default=3600)
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Apps and requests

INSTALLED_APPS = [
    "servestatic",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "django_q",
    "notifications",
    "accounts",
    "social",
    "examples.challenges",
    "examples.sensors",
    "examples.teams",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "accounts.caching.NeverCachePersonalPages",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "accounts.returning.ReturnAfterSignIn",
    "accounts.returning.ExplainStaleButtons",
    "config.error_pages.OwnErrorPages",
    "config.admin_input.RefuseUnusableValues",
]
CSRF_FAILURE_VIEW = "accounts.views.form_expired"

ROOT_URLCONF = "config.urls"
ASGI_APPLICATION = "config.asgi.application"
WSGI_APPLICATION = "config.wsgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
SERVESTATIC_USE_FINDERS = True  # Serves the files where they lie, so there is no collectstatic step.

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "Deutsch"), ("fr", "Français"), ("es", "Español")]
TIME_ZONE = "UTC"

# Accounts and the API

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "feed"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

# (attempts, seconds). They are counted in the database, so all processes share them and Redis may be down.
RATE_LIMITS = {
    "sign-in": (30, 300),
    "sign-in-account-here": (10, 300),
    "sign-in-account": (50, 300),  # Well above the last, so that no one address can lock out the owner.
    "sign-up": (30, 3600),
    "token-refresh": (300, 300),
    "mail": (5, 3600),
    "invitation": (30, 3600),
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "rest_framework_simplejwt.authentication.JWTAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": [
        f"notifications.api.parsers.{name}Parser" for name in ("JSON", "Form", "MultiPart")
    ],
    "EXCEPTION_HANDLER": "notifications.api.errors.exception_handler",
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    # A client can forge X-Forwarded-For, so only what this many proxies added to it is believed.
    "NUM_PROXIES": env.int("TRUSTED_PROXIES", default=0),
}
SIMPLE_JWT = {
    "ACCESS_TOKEN_LIFETIME": timedelta(minutes=15),
    "REFRESH_TOKEN_LIFETIME": timedelta(days=14),
    "CHECK_REVOKE_TOKEN": True,  # A new password ends the old tokens.
}
SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Belfry",
    "DESCRIPTION": "The inbox, preferences and push devices of the signed-in user, and the social site.",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "REDOC_DIST": "SIDECAR",
}

# Storage

if "DATABASE_URL" in env:
    _database = env.db_url("DATABASE_URL")
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": state_path("db.sqlite3")}
_options = _database.setdefault("OPTIONS", {})
_is_web_process = env.str("BELFRY_PROCESS", default="") == "web"

if _database["ENGINE"] == "django.db.backends.sqlite3":
    # Several processes write. With these, readers never wait and writers take turns instead of failing.
    _options["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"
    _options["transaction_mode"] = "IMMEDIATE"
    _options["timeout"] = 20
else:
    _options.setdefault("connect_timeout", 5)
    if _is_web_process:  # psycopg's pool does not survive the forks of qcluster.
        _options["pool"] = {
            "min_size": 2,
            "max_size": env.int("DATABASE_POOL_SIZE", default=16),
            "timeout": 10,
        }

# Under ASGI each request has a new thread, so only a worker can keep a connection of its own.
DATABASES = {
    "default": {**_database, "CONN_MAX_AGE": 0 if _is_web_process else 600, "CONN_HEALTH_CHECKS": True}
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Notifications

Q_CLUSTER = {
    "name": "belfry",
    "orm": "default",  # Unlike the Redis broker, it joins transactions and keeps a killed worker's task.
    "workers": max(2, env.int("WORKERS", default=3)),  # A slow delivery must leave a worker for the inbox.
    "timeout": 60,
    "retry": 120,
    "poll": 0.02,
    "bulk": 4,
    "save_limit": -1,
    "ack_failures": True,  # A task only wakes a worker: the sweep finds work that is left undone.
    "catch_up": False,
    "recycle": 10_000,
    "log_level": "WARNING",
}

# With no layer, live updates cross processes through the database.
if REDIS_URL := env.str("REDIS_URL", default=""):
    CHANNEL_LAYERS = {
        "default": {
            # RedisChannelLayer drops idle sockets and loses part of a burst.
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [{"address": REDIS_URL, "socket_connect_timeout": 2}]},
        }
    }

NOTIFICATIONS: dict[str, Any] = {
    "SITE_URL": SITE_URL,
    "TENANTS": "examples.teams.tenants.Workspaces",
    "DELIVERY_CHANNELS": {
        "slack": "notifications.delivery.Slack",
        "webhook": "examples.teams.tenants.WorkspaceWebhook",
    },
}
if DEBUG:
    NOTIFICATIONS["VAPID_PRIVATE_KEY"] = kept_secret("vapid-private-key", new_vapid_key)
    NOTIFICATIONS["VAPID_SUBJECT"] = "mailto:admin@example.com"
    NOTIFICATIONS["REPLY_TO"] = "reply+{token}@in.example.com"
NOTIFICATIONS |= {
    name: env.ENVIRON[name] for name in ("VAPID_PRIVATE_KEY", "VAPID_SUBJECT", "REPLY_TO") if name in env
}
if "PUSH_HOSTS" in env:
    NOTIFICATIONS["PUSH_HOSTS"] = env.str("PUSH_HOSTS").replace(",", " ").split()

# How long an unread comment waits for others to share its mail. A developer wants to see that mail soon.
COMMENT_MAIL_AFTER = timedelta(seconds=env.int("COMMENT_MAIL_SECONDS", default=15 if DEBUG else 600))

# Mail and logs

globals().update(mail_settings(env.str("EMAIL_URL", default="")))
DEFAULT_FROM_EMAIL = env.str("DEFAULT_FROM_EMAIL", default="Belfry <belfry@localhost>")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    # Django's own handler prints only while DEBUG is on, and would then print each line twice.
    "loggers": {"django": {"handlers": [], "level": "INFO"}},
}
