"""The email channel: one mail for all that is due, through Django's mail backend, many mails to a connection."""

import smtplib
from contextlib import nullcontext, suppress
from threading import Lock
from typing import Any

from django.contrib.auth import get_user_model
from django.core import mail as django_mail
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ValidationError
from django.core.mail.backends import console
from django.core.validators import validate_email
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from notifications import conf
from notifications.db.host import address_of
from notifications.delivery.channels.base import Message, OutcomeUnknown, SiteChannel, Unavailable
from notifications.delivery.channels.email import errors
from notifications.delivery.channels.email.composing import Mail, compose
from notifications.types import registry
from notifications.types.errors import InvalidInput

printing = Lock()  # The console would mix up the lines of mails that are printed at once.


class Email(SiteChannel):
    label = gettext_lazy("Email")
    connections = 3  # as many as Exchange Online allows
    max_items = 20
    digests = True

    connection: "Connection | None" = None

    def addresses(self, user: Any) -> list[str]:
        return [address] if (address := address_of(user)) else []

    @classmethod
    def reachable(cls) -> QuerySet[Any] | None:
        model = get_user_model()
        name = model.get_email_field_name()
        # An address that is a property cannot be asked for in SQL. Its absence is noticed when the mail is due.
        if not any(field.name == name for field in model._meta.concrete_fields):
            return None
        return model._base_manager.filter(**{f"{name}__isnull": False}).exclude(**{name: ""})

    @classmethod
    def awaits_confirmation(cls, user: Any) -> bool:
        return bool(getattr(user, "unconfirmed_email", None))

    def clean_address(self, value: str) -> str:
        address = value.strip().lower()
        try:
            validate_email(address)
        except ValidationError:
            raise InvalidInput("address", _("The email address is not valid.")) from None
        return address

    def prepare(self, user: Any, message: Message) -> Mail:
        """Write the mail ahead, so that no connection waits for a template, and no template's query holds one."""
        site = super().prepare(user, message)
        if not site.url:
            raise Unavailable("Email needs SITE_URL.", code="not_configured")
        declared = registry.declared
        extras = [declared[item.type]().email_context(user, item) for item in message]
        return compose(user, message, site, extras)

    def deliver(self, user: Any, message: Message) -> None:
        mail, kept = message.prepared, self.connection is not None
        try:
            self.send(mail, message.timeout)
        except Unavailable as error:
            # Servers end a connection that was idle, or that has carried as many mails as they allow.
            if not (kept and isinstance(error.__cause__, smtplib.SMTPException | ConnectionError)):
                raise
            self.send(mail, message.timeout)

    def send(self, mail: Mail, seconds: float) -> None:
        connection = self.connection = self.connection or Connection()
        try:
            connection.send(mail, seconds)
        except Exception as error:
            failure = errors.classify(error, may_have_left=connection.may_have_left)
            if failure is None or isinstance(failure, Unavailable | OutcomeUnknown):
                self.close()
            if failure is None:
                raise
            raise failure from error

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            with suppress(OSError):
                connection.backend.close()

    def check(self) -> list[CheckMessage]:
        mailed = sorted(name for name, one in registry.declared.items() if self.name in one.channels)
        if not mailed or conf.setting("SITE_URL"):
            return []
        return [
            Error(
                f"Links in mail need a SITE_URL, and these types offer email: {', '.join(mailed)}.",
                'Add "SITE_URL": "https://example.com" to NOTIFICATIONS.',
                id="notifications.E005",
            )
        ]


class Connection:
    """Django's mail backend, opened by the first mail. It knows whether the mail that failed may have left."""

    def __init__(self) -> None:
        mailers = getattr(django_mail, "mailers", None)  # from Django 6.1
        self.backend: Any = mailers.default if mailers else django_mail.get_connection()
        self.smtp: smtplib.SMTP | None = None
        self.is_open = self.may_have_left = False
        self.seconds = 0.0

    def send(self, mail: Mail, seconds: float) -> None:
        self.seconds, self.may_have_left = seconds, False
        if not self.is_open:
            self.open()
        self.may_have_left = self.smtp is None  # Only SMTP tells how far a mail got.
        # The result means nothing: a backend that queues the mail returns 0, None or a task.
        with printing if isinstance(self.backend, console.EmailBackend) else nullcontext():
            self.backend.send_messages([mail])

    def open(self) -> None:
        if getattr(self.backend, "timeout", 0) is None:
            self.backend.timeout = self.seconds  # Django's default is to wait for ever.
        self.backend.open()
        self.is_open = True
        if isinstance(smtp := getattr(self.backend, "connection", None), smtplib.SMTP):
            self.smtp, smtp.data = smtp, self.send_data  # type: ignore[method-assign, assignment]

    def send_data(self, msg: bytes | str) -> tuple[int, bytes]:
        """Send the mail's content, and wait longer than the backend would: to give up now is to send it twice."""
        assert self.smtp
        assert self.smtp.sock
        self.may_have_left, usual = True, self.smtp.sock.gettimeout()
        self.smtp.sock.settimeout(self.seconds)
        answer = type(self.smtp).data(self.smtp, msg)
        self.smtp.sock.settimeout(usual)
        return answer
