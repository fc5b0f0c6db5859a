"""The email channel: sends many mails to a connection of Django's mail backend, and judges errors and bounces."""

import re
import smtplib
import socket
from collections.abc import Iterator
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
from notifications.delivery.channels.base import (
    AddressGone,
    DeliveryError,
    Message,
    OutcomeUnknown,
    Retry,
    SiteChannel,
    Unavailable,
    Undeliverable,
    address_ended,
    describe,
)
from notifications.delivery.channels.email.composing import Mail, compose
from notifications.delivery.channels.http import Response
from notifications.types import registry
from notifications.types.errors import InvalidInput

printing = Lock()  # The console would mix up the lines of mails that are printed at once.

# Only the enhanced code, or failing that the words, tell these from a bad mailbox or a bad mail.
LANE_FAULT = re.compile(
    r"""(421|454|530|535)\b                       # closing, throttled, or wanting a login
      | \d+\ (4\.3\.[12]|4\.4\.[25]|4\.7\.28)\b   # out of room, congested, or rate limited
      | \d+\ (5\.2\.0|5\.4\.5)\b                  # the quotas of Exchange Online and Gmail
      | \d+\ (5\.1\.[78]|5\.2\.252|5\.7\.60)\b    # a refused sender
      | 5\d+\ (?!5\.1\.1\b).*(relay|sender\ address|sender\ verify|not\ verified)""",
    re.VERBOSE | re.IGNORECASE,
)
# Postfix holds back its refusal of a client or a sender until RCPT. After DATA, the same code is about the content.
LANE_FAULT_AT_RCPT = re.compile(r"5\d+ 5\.7\.")
# Were the unknown mailbox the sender's, every recipient would be marked as gone.
NO_SUCH_MAILBOX = re.compile(r"5\d+ 5\.1\.1\b(?!.*sender)", re.IGNORECASE)
# Postmark answers 422 for everything. These are its codes for a refused token, sender or account.
POSTMARK_LANE_FAULTS = (10, 400, 401, 405, 412)
# Some providers call these bounces too: a temporary fault, a full mailbox, and a refusal of the mail or its sender.
NOT_THE_ADDRESS = re.compile(r"\b(4\.\d+\.\d+|5\.2\.[23]|5\.[367]\.\d+)\b")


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
        extras = [registry.declared[item.type]().email_context(user, item) for item in message]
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
            failure = classify(error, may_have_left=connection.may_have_left)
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
        problem = f"Links in mail need a SITE_URL, and these types offer email: {', '.join(mailed)}."
        hint = 'Add "SITE_URL": "https://example.com" to NOTIFICATIONS.'
        return [Error(problem, hint, id="notifications.E005")]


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


def classify(error: Exception, *, may_have_left: bool) -> DeliveryError | None:
    """Tell whose fault an error is: the mail's or the address's, which ends the mail, or the lane's, which pauses it.

    Returns None unless it is an error of smtplib, of django-anymail or of the network.
    """
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        [(code, said)] = error.recipients.values()
        return smtp_refusal(reply(code, said), at_rcpt=True)
    if isinstance(error, smtplib.SMTPDataError):
        return smtp_refusal(reply(error.smtp_code, error.smtp_error), at_rcpt=False)
    if isinstance(error, smtplib.SMTPResponseException):  # to the greeting, the login or the sender
        refusal = reply(error.smtp_code, error.smtp_error)
        too_big = refusal.startswith("552") and isinstance(error, smtplib.SMTPSenderRefused)
        return Undeliverable(f"SMTP {refusal}") if too_big else Unavailable(f"SMTP {refusal}", code="busy")
    # By name, because the package is optional.
    if type(error).__name__ == "AnymailRecipientsRefused":
        return Undeliverable("The mail provider refused the address.")
    response: Any = getattr(error, "response", None)
    if hasattr(response, "status_code"):
        return api_refusal(Response(response.status_code, response.headers, response.text))
    if not isinstance(error, OSError):
        return None
    if may_have_left and not any(map(is_failure_to_connect, causes(error))):
        timed_out = any(isinstance(one, TimeoutError) for one in causes(error))
        return OutcomeUnknown(describe(error), code="timeout" if timed_out else "unreachable")
    return Unavailable(describe(error))


def is_failure_to_connect(error: BaseException) -> bool:
    # urllib3, beneath Anymail, raises MaxRetryError only before it has sent anything.
    return (
        isinstance(error, ConnectionRefusedError | socket.gaierror) or type(error).__name__ == "MaxRetryError"
    )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def reply(code: int, said: bytes | str) -> str:
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return f"{code} {' '.join(text.split())}"


def smtp_refusal(reply: str, at_rcpt: bool) -> DeliveryError:
    # A server quotes the address. It stays out of the log, and a word in it must not decide the outcome.
    reply = re.sub(r"[^\s<@]{1,100}@[^\s>]+", "…", reply)
    if LANE_FAULT.match(reply) or (at_rcpt and LANE_FAULT_AT_RCPT.match(reply)):
        return Unavailable(f"SMTP {reply}", code="busy")
    if at_rcpt and NO_SUCH_MAILBOX.match(reply):
        return AddressGone(f"SMTP {reply}")
    return Undeliverable(f"SMTP {reply}") if reply.startswith("5") else Retry(reason=f"SMTP {reply}")


def api_refusal(response: Response) -> DeliveryError:
    if response.ok:  # Anymail could not read the answer.
        return OutcomeUnknown(response, code="busy")
    if response.status == 422 and response.json().get("ErrorCode") in POSTMARK_LANE_FAULTS:
        return Unavailable(response, response.retry_after, code="busy")
    return response.error(pauses=(401, 402, 403, 404, 429, 503), retried=[408])


def reason_to_stop(event: Any) -> str | None:
    """Say why an `AnymailTrackingEvent` ends an address. None if it does not."""
    if event.event_type == "complained":
        return "The recipient reported a mail as spam."
    # A provider rejects mail to an address that bounced before. Its "spam" may be about the mail, not the address.
    about_the_address = {"bounced": ("bounced", "invalid", None), "rejected": ("bounced", "invalid")}
    if event.reject_reason not in about_the_address.get(event.event_type, ()):
        return None
    return None if NOT_THE_ADDRESS.search(event.mta_response or "") else "Mail to it bounced."


def on_tracking_event(event: Any, **kwargs: Any) -> None:
    """Stop mail to an address that has bounced or complained, as django-anymail's webhooks report it."""
    if event.recipient and (reason := reason_to_stop(event)):
        # We never send to a malformed address, and an error makes the provider retry.
        with suppress(InvalidInput):
            address_ended.send(None, name="email", address=event.recipient, reason=reason)


with suppress(ImportError):
    from anymail.signals import tracking

    tracking.connect(on_tracking_event)
