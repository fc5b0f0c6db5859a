"""Sorts a mail backend's errors. Only what is plain is judged here: `blame` finds the rest by comparing refusals.

django-anymail and botocore are optional, so their errors are known by name.
"""

import re
import smtplib
import socket
from collections.abc import Iterator
from email.utils import parseaddr
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage

from notifications.delivery.channels.base import (
    AddressGone,
    BadAddress,
    DeliveryError,
    OutcomeUnknown,
    Retry,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.channels.http import Response
from notifications.types.logs import EMAIL_ADDRESS, describe

NO_SERVICE = ("421", "530", "535")  # closing, or wanting a login
# Refusals that may be about the site, its sender or its quota. They are retried even if they meet one mail only.
MAY_BE_OURS = re.compile(
    r"""\d+\ (5\.2\.0|5\.4\.5)\b                  # the quotas of Exchange Online and Gmail
      | \d+\ (5\.1\.[78]|5\.2\.252|5\.7\.60)\b    # a refused sender
      | \d+\ (?!5\.1\.1\b).*(relay|sender\ address|sender\ verify|not\ verified)""",
    re.VERBOSE | re.IGNORECASE,
)
# Postfix holds back its refusal of a client or a sender until RCPT. After DATA, the same code is about the content.
MAY_BE_OURS_AT_RCPT = re.compile(r"\d+ 5\.7\.")
# Were the unknown mailbox the sender's, every recipient would be marked as gone.
NO_SUCH_MAILBOX = re.compile(r"(?<![\w.])5\.1\.1(?!\.?\d)(?!.*sender)", re.IGNORECASE)
# These say as much, but not plainly enough to stop using the address.
BAD_MAILBOX = re.compile(
    r"""(?!.*sender)\d+\ (5\.1\.(2|3|6|10)\b | 5\.2\.1\b
      | .*(no\ such\ (user|mailbox|recipient) | (user|mailbox|recipient)\ (unknown|not\ found) | unknown\ user))""",
    re.VERBOSE | re.IGNORECASE,
)

# Postmark answers 422 for everything. These are its codes for a refused token or account, and for a refused sender.
POSTMARK_ACCOUNT_FAULTS, POSTMARK_SENDER_FAULTS = (10, 405, 412), (400, 401)
# Postal and Mandrill report these inside a 200 or a 500.
ACCOUNT_FAULT = re.compile(
    r'"(InvalidServerAPIKey|AccessDenied|ServerSuspended|Invalid_Key|PaymentRequired)"'
)
SENDER_FAULT = re.compile(r'"(UnauthenticatedFromAddress|unsigned|invalid-sender)"')
SUSPENDED = re.compile(r"suspended|paused", re.IGNORECASE)
UNVERIFIED = re.compile(r"(not|must be) verified", re.IGNORECASE)
# SES answers 400 for faults of the account too. Only these codes can be about the mail.
SES_MAIL_FAULTS = ("MessageRejected", "BadRequestException", "InvalidParameterValue", "ValidationException")
SES_SENDER_FAULTS = ("MailFromDomainNotVerified", "AccessDenied")  # with or without "Exception"


def classify(error: Exception, mail: EmailMessage, *, may_have_left: bool) -> DeliveryError | None:
    """Judge an error of smtplib, of django-anymail, of the settings or of the network. Returns None for any other."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code, said = next(iter(error.recipients.values()))  # To comes before any Cc.
        return smtp_refusal(reply(code, said), at_rcpt=True)
    if isinstance(error, smtplib.SMTPDataError):
        return smtp_refusal(reply(error.smtp_code, error.smtp_error), at_rcpt=False)
    if isinstance(error, smtplib.SMTPSenderRefused):
        refusal = smtp_refusal(reply(error.smtp_code, error.smtp_error), at_rcpt=False)
        is_about_sender = isinstance(refusal, Undeliverable) and error.smtp_code != 552  # the mail's size
        return Retry(reason=refusal.reason, code="refused") if is_about_sender else refusal
    if isinstance(error, smtplib.SMTPResponseException):  # to the greeting or the login
        return Unavailable(f"SMTP {reply(error.smtp_code, error.smtp_error)}", code="busy")
    if is_a(error, "AnymailRecipientsRefused"):
        return unraised_refusal(mail) or BadAddress("The mail provider refused the address.")
    if response := http_response(getattr(error, "response", None)):
        return api_refusal(response, mail)
    # Anymail wraps botocore's errors, except while it makes the client.
    cause: Any = error.__cause__ or error
    if is_a(cause, "ClientError") and isinstance(getattr(cause, "response", None), dict):
        return ses_refusal(cause.response, mail)
    # Of botocore's own errors, only an HTTPClientError can come after the request was sent.
    if is_a(cause, "BotoCoreError") and not is_a(cause, "HTTPClientError"):
        return Unavailable(describe(cause))
    if isinstance(error, ImproperlyConfigured):
        return Unavailable(describe(error), code="not_configured")
    if not (isinstance(error, OSError) or is_a(error, "AnymailAPIError")):
        return None
    if may_have_left and not any(map(is_failure_to_connect, causes(error))):
        timed_out = any(isinstance(one, TimeoutError) for one in causes(error))
        return OutcomeUnknown(describe(error), code="timeout" if timed_out else "unreachable")
    return Unavailable(describe(error))


def is_a(error: BaseException, name: str) -> bool:
    return any(one.__name__ == name for one in type(error).__mro__)


def is_failure_to_connect(error: BaseException) -> bool:
    # urllib3, beneath Anymail, raises MaxRetryError only before it has sent anything.
    return isinstance(error, ConnectionRefusedError | socket.gaierror) or is_a(error, "MaxRetryError")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def without_addresses(text: str) -> str:
    """Take out the addresses that a server quotes. They stay out of the log, and a word in one must decide nothing."""
    return EMAIL_ADDRESS.sub("…", text)


# SMTP


def reply(code: int, said: bytes | str) -> str:
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return without_addresses(f"{code} {' '.join(text.split())}")


def smtp_refusal(reply: str, at_rcpt: bool) -> DeliveryError:
    detail = f"SMTP {reply}"
    if reply.startswith(NO_SERVICE):
        return Unavailable(detail, code="busy")
    if not reply.startswith("5"):
        return Retry(reason=detail)
    if MAY_BE_OURS.match(reply) or (at_rcpt and MAY_BE_OURS_AT_RCPT.match(reply)):
        return Retry(reason=detail, code="refused")
    if at_rcpt and NO_SUCH_MAILBOX.match(reply, len("550 ")):
        return AddressGone(detail)
    return BadAddress(detail) if at_rcpt and BAD_MAILBOX.match(reply) else Undeliverable(detail)


# Providers' APIs


def http_response(response: Any) -> Response | None:
    """Convert a response of the requests package. None for anything else."""
    if not hasattr(response, "status_code"):
        return None
    return Response(response.status_code, response.headers, response.text)


def api_refusal(response: Response, mail: EmailMessage) -> DeliveryError:
    detail = without_addresses(str(response))
    if is_fault_of_account(response):
        return Unavailable(detail, response.retry_after, code="busy")
    # Providers give these two for a wrong key, and also for a sender or a domain that may be one tenant's.
    if response.status in (403, 404) or is_fault_of_sender(response, mail):
        return Retry(reason=detail, code="refused")
    if not response.ok:
        return response.error(detail, pauses=(401, 402, 429, 503), retried=[408])
    said = response.json()
    if said.get("status") in ("error", "parameter-error") or said.get("errors"):
        return Undeliverable(detail)
    return OutcomeUnknown(detail, code="busy")  # Anymail could not read the answer.


def is_fault_of_account(response: Response) -> bool:
    if response.status == 422 and response.json().get("ErrorCode") in POSTMARK_ACCOUNT_FAULTS:
        return True
    if not 400 <= response.status < 500:
        return bool(ACCOUNT_FAULT.search(response.text))
    return bool(SUSPENDED.search(response.text)) and not EMAIL_ADDRESS.search(response.text)


def is_fault_of_sender(response: Response, mail: EmailMessage) -> bool:
    """Say whether a refusal is about the From address, which may be one tenant's."""
    if response.status == 422 and response.json().get("ErrorCode") in POSTMARK_SENDER_FAULTS:
        return True
    if not 400 <= response.status < 500:
        return bool(SENDER_FAULT.search(response.text))
    named = {address.lower().lstrip("'") for address in EMAIL_ADDRESS.findall(response.text)}
    names_sender = parseaddr(str(mail.from_email))[1].lower() in named
    names_recipient = any(parseaddr(recipient)[1].lower() in named for recipient in mail.recipients())
    if UNVERIFIED.search(response.text):
        return names_sender or not names_recipient  # In its sandbox, SES wants recipients verified too.
    return names_sender and not names_recipient


def ses_refusal(parsed: dict[str, Any], mail: EmailMessage) -> DeliveryError:
    error, metadata = parsed.get("Error", {}), parsed.get("ResponseMetadata", {})
    code, wait = error.get("Code", ""), metadata.get("HTTPHeaders", {}).get("retry-after", "")
    said = f"{code} {error.get('Message', '')}"
    response = Response(metadata.get("HTTPStatusCode", 500), {"Retry-After": wait}, said)
    if code.startswith(SES_SENDER_FAULTS):
        return Retry(reason=without_addresses(str(response)), code="refused")
    if response.status in (400, 403) and code not in SES_MAIL_FAULTS:
        return Unavailable(without_addresses(str(response)), response.retry_after, code="busy")
    return api_refusal(response, mail)


def unraised_refusal(mail: EmailMessage) -> DeliveryError | None:
    """Find a refusal that Anymail only notes on the mail, as it does with Mailjet's 400 and some inside a 200."""
    noted = getattr(mail, "anymail_status", None)
    if noted is None:
        return None
    response, statuses = http_response(noted.esp_response), set(noted.status or ())
    is_refused = statuses and statuses <= {"failed", "invalid", "rejected"}
    if response and (
        not response.ok
        or (is_refused and (is_fault_of_account(response) or is_fault_of_sender(response, mail)))
    ):
        return api_refusal(response, mail)
    if not is_refused:
        return None
    if "failed" in statuses:
        return Retry(reason="The mail provider did not take the mail.")
    return BadAddress("The mail provider refused the address.")
