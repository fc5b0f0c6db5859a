"""The email channel, which sends many mails to one connection of Django's mail backend."""

import smtplib
from typing import Any

from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from notifications import conf
from notifications.db.host import address_of
from notifications.delivery.channels.base import (
    DeliveryError,
    Message,
    OutcomeUnknown,
    SiteChannel,
    Unavailable,
)
from notifications.delivery.channels.email import bounces
from notifications.delivery.channels.email.composing import Mail, compose
from notifications.delivery.channels.email.connection import Connection
from notifications.delivery.channels.email.errors import classify, unraised_refusal
from notifications.delivery.channels.text import strip_invisible
from notifications.types import registry
from notifications.types.errors import InvalidInput

bounces.listen()


def may_be_about_connection(error: DeliveryError) -> bool:
    cause = error.__cause__
    if isinstance(cause, smtplib.SMTPSenderRefused):
        return True
    return isinstance(error, Unavailable) and isinstance(cause, smtplib.SMTPException | ConnectionError)


class Email(SiteChannel):
    label = pgettext_lazy("channel", "Email")
    connections = 3  # as many as Exchange Online allows
    max_items = 20
    digests = True

    connection: Connection | None = None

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
        address = strip_invisible(value).lower().removeprefix("mailto:")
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
        extras = [registry.declared[item.type]().email_context(user, item) for item in message]
        return compose(user, message, site, extras)

    def deliver(self, user: Any, message: Message) -> None:
        mail, kept = message.prepared, self.connection is not None
        try:
            self.send(mail, message.timeout)
        except DeliveryError as error:
            # Servers end a connection that was idle, or that has carried as many mails as they allow.
            if not (kept and may_be_about_connection(error)):
                raise
            self.close()
            self.send(mail, message.timeout)

    def send(self, mail: Mail, seconds: float) -> None:
        connection = self.connection = self.connection or Connection()
        try:
            connection.send(mail, seconds)
        except Exception as error:
            failure = classify(error, mail, may_have_left=connection.may_have_left)
            if failure is None or isinstance(failure, Unavailable | OutcomeUnknown):
                self.close()
            if failure is None:
                raise
            raise failure from error
        if refusal := unraised_refusal(mail):
            raise refusal

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            connection.close()

    def check(self) -> list[CheckMessage]:
        mailed = sorted(name for name, one in registry.declared.items() if self.name in one.channels)
        if not mailed or conf.setting("SITE_URL"):
            return []
        problem = f"Links in mail need a SITE_URL, and these types offer email: {', '.join(mailed)}."
        hint = 'Add "SITE_URL": "https://example.com" to NOTIFICATIONS.'
        return [Error(problem, hint, id="notifications.E005")]
