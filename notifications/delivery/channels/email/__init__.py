"""The email channel, which sends many mails to one connection of Django's mail backend."""

import secrets
import smtplib
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet
from django.template import Template
from django.utils.translation import get_language, pgettext_lazy
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db.host import address_of, key
from notifications.delivery.channels.base import (
    DeliveryError,
    MergedBy,
    Message,
    OutcomeUnknown,
    SiteChannel,
    Unavailable,
)
from notifications.delivery.channels.email import bounces, reply_addresses, sent_mails
from notifications.delivery.channels.email.composing import (
    Mail,
    compose,
    find_templates,
    give_types_the_last_word,
    has_own_mail,
)
from notifications.delivery.channels.email.connection import Connection
from notifications.delivery.channels.email.context import is_about_one_thing
from notifications.delivery.channels.email.errors import classify, unraised_refusal
from notifications.delivery.channels.text import strip_invisible
from notifications.inbox import watch_reasons
from notifications.inbox.watch_reasons import WatchReason
from notifications.types import brands, registry
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput
from notifications.types.items import Item

bounces.listen()


def may_be_about_connection(error: DeliveryError) -> bool:
    cause = error.__cause__
    if isinstance(cause, smtplib.SMTPSenderRefused):
        return True
    return isinstance(error, Unavailable) and isinstance(cause, smtplib.SMTPException | ConnectionError)


class Email(SiteChannel):
    label = pgettext_lazy("channel", "Email")
    connections = 3  # as many as Exchange Online allows
    per_recipient = 60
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
    def merged_by(cls, notification_type: type[BaseType]) -> MergedBy:
        if notification_type.has_threads():
            return "thread"
        if has_own_mail(notification_type):
            return "line"
        # A reply must be about one thing.
        return "subject" if notification_type.overrides("reply") and conf.setting("REPLY_TO") else "recipient"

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
        mail, secret = self.write(user, message)
        if secret:
            sent_mails.record(secret, user, message, mail)
        return mail

    def write(self, user: Any, message: Message, *, with_hooks: bool = True) -> tuple[Mail, bytes | None]:
        """Give the mail and, if it can be answered, the secret in its reply address."""
        site = super().prepare(user, message)
        if not site.url:
            raise Unavailable("Email needs SITE_URL.", code="not_configured")
        asked, secret = message if with_hooks else (), None
        extras = {item.id: registry.declared[item.type]().email_context(user, item) for item in asked}
        language = get_language()
        brand = self.brand_of(message.tenant and message.tenant.id, language)
        watch = self.watch_reason(user, message)
        mail = compose(user, message, site, brand, extras, watch, self.template_finder(language))
        if sent_mails.can_be_answered(user, message):
            secret = secrets.token_bytes(reply_addresses.SECRET_BYTES)
            mail.reply_to = [reply_addresses.of(user, secret)]
        if with_hooks:
            give_types_the_last_word(mail, user, message)
        return mail, secret

    @cached_property
    def brand_of(self) -> Callable[[str | None, str | None], brands.Brand]:
        return cache(lambda tenant_id, language: brands.brand_of(tenant_id))  # Its name may be translated.

    @cached_property
    def template_finder(self) -> Callable[[str | None], Callable[..., list[Template]]]:
        return cache(lambda language: cache(find_templates))  # A host's loader may choose by language.

    @cached_property
    def watched_by(self) -> Callable[[str, int], list[str]]:
        return cache(watch_reasons.targets_of)

    def watch_reason(self, user: Any, message: Message) -> tuple[Item, WatchReason] | None:
        """Find the watch for which a mail about one thing came, and the notification that it brought."""
        watched = (item for item in message if registry.declared[item.type].overrides("watched"))
        if user is None or (item := next(watched, None)) is None or not is_about_one_thing(message):
            return None
        reason = watch_reasons.find(key(user.pk), item, self.watched_by(item.type, item.event_id))
        return reason and (item, reason)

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
