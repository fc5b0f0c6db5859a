"""A connection of Django's mail backend that knows how far a mail got."""

import smtplib
from contextlib import nullcontext, suppress
from threading import Lock
from typing import Any

from django.core import mail as django_mail
from django.core.mail.backends import console
from django.core.mail.backends.smtp import EmailBackend as SmtpBackend

from notifications.delivery.channels.http import CONNECT_SECONDS

printing = Lock()  # The console would mix up the lines of mails that are printed at once.


class Connection:
    """Django's mail backend, opened by the first mail. It knows whether the mail that failed may have left."""

    def __init__(self) -> None:
        self.backend: Any = None
        self.smtp: smtplib.SMTP | None = None
        self.is_open = self.may_have_left = False
        self.seconds = 0.0
        self.configured_timeout: float | None = None

    def send(self, mail: django_mail.EmailMessage, seconds: float) -> None:
        self.seconds, self.may_have_left = seconds, False
        if not self.is_open:
            self.open()
        elif self.smtp and self.smtp.sock:
            self.smtp.sock.settimeout(self.command_timeout())
        self.may_have_left = self.smtp is None  # Only SMTP tells how far a mail got.
        # The result means nothing: a backend that queues the mail returns 0, None or a task.
        with printing if isinstance(self.backend, console.EmailBackend) else nullcontext():
            self.backend.send_messages([mail])

    def open(self) -> None:
        mailers = getattr(django_mail, "mailers", None)  # from Django 6.1
        self.backend = mailers.default if mailers else django_mail.get_connection()
        self.configured_timeout = getattr(self.backend, "timeout", 0)
        if isinstance(self.backend, SmtpBackend):
            self.backend.timeout = self.command_timeout()
        elif self.configured_timeout is None:
            self.backend.timeout = self.seconds
        if getattr(self.backend, "esp_name", None) == "Amazon SES":
            self.configure_boto(self.backend.client_params)
        self.backend.open()
        self.is_open = True
        if isinstance(smtp := getattr(self.backend, "connection", None), smtplib.SMTP):
            self.smtp, smtp.data = smtp, self.send_data  # type: ignore[method-assign, assignment]

    def command_timeout(self) -> float:
        """Give up on a silent server before the worker does, which could not tell that the mail has not left."""
        return min(self.configured_timeout or self.seconds, self.seconds / 2)

    def configure_boto(self, params: dict[str, Any]) -> None:
        """Turn off boto3's retries, which repeat a mail that got no answer. The host's own timeouts are kept."""
        config = type(params["config"])
        timeouts = config(connect_timeout=min(CONNECT_SECONDS, self.seconds / 2), read_timeout=self.seconds)
        params["config"] = timeouts.merge(params["config"]).merge(config(retries={"total_max_attempts": 1}))

    def send_data(self, msg: bytes | str) -> tuple[int, bytes]:
        """Send the mail's content, and wait longer than the backend would: to give up now is to send it twice."""
        assert self.smtp
        assert self.smtp.sock
        self.may_have_left, usual = True, self.smtp.sock.gettimeout()
        self.smtp.sock.settimeout(self.seconds)
        answer = type(self.smtp).data(self.smtp, msg)
        self.smtp.sock.settimeout(usual)
        return answer

    def close(self) -> None:
        if self.backend is not None:
            with suppress(OSError):
                self.backend.close()
