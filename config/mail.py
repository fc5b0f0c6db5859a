"""Turns EMAIL_URL into settings. Django 6.1 has MAILERS in place of the EMAIL_ ones, and refuses a mix."""

from typing import Any

import django
import environ

# By backend, each option of a mailer and the setting that it replaces.
OPTIONS = {
    "django.core.mail.backends.smtp.EmailBackend": {
        "host": "EMAIL_HOST",
        "port": "EMAIL_PORT",
        "username": "EMAIL_HOST_USER",
        "password": "EMAIL_HOST_PASSWORD",
        "use_tls": "EMAIL_USE_TLS",
        "use_ssl": "EMAIL_USE_SSL",
        "timeout": "EMAIL_TIMEOUT",
    },
    "django.core.mail.backends.filebased.EmailBackend": {"file_path": "EMAIL_FILE_PATH"},
}


def mail_settings(url: str, timeout: float | None = 10) -> dict[str, Any]:
    chosen = environ.Env.email_url_config(url) if url else {"EMAIL_BACKEND": "config.console.EmailBackend"}
    given: dict[str, Any] = {**chosen, "EMAIL_TIMEOUT": timeout}
    if django.VERSION < (6, 1):
        return given
    backend = given["EMAIL_BACKEND"]
    options = {option: given.get(name) for option, name in OPTIONS.get(backend, {}).items()}
    return {"MAILERS": {"default": {"BACKEND": backend, "OPTIONS": options}}}
