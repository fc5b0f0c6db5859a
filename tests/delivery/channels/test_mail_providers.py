"""Amazon SES through boto3, and the providers whose status alone does not tell how a mail fared."""

import os
from email import message_from_string

import boto3
import pytest
from aiohttp import web
from moto.core import DEFAULT_ACCOUNT_ID
from moto.server import ThreadedMotoServer
from moto.ses.models import ses_backends

from notifications.delivery.channels.email import Email
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.https_server import HANG, HANG_UP, HttpsServer, Request, trust
from tests.support.processes import free_port
from tests.support.types.delivery import Receipt

pytestmark = pytest.mark.usefixtures("clock", "db")

SENDER, ANA, REGION = "news@example.org", "ana@example.com", "eu-west-1"
CREDENTIALS = {"aws_access_key_id": "sample", "aws_secret_access_key": "sample"}
UNVERIFIED = "Email address is not verified. The following identities failed the check in region EU-WEST-1: "


class Provider(HttpsServer):
    """Answers any request with `answer` as the status, and `body` as JSON."""

    body = {"MessageId": "1"}

    async def handle(self, http):
        return await self.respond(http, Request(None, http.headers, await http.read()))

    def response(self, answer, request):
        return web.json_response(self.body, status=answer)


class WithCopy(Email):
    def prepare(self, user, message):
        mail = super().prepare(user, message)
        mail.cc = ["boss@example.com"]
        return mail


@pytest.fixture(autouse=True)
def sender(settings):
    settings.DEFAULT_FROM_EMAIL = f"News <{SENDER}>"


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def ses_at(settings, backend, monkeypatch):
    """`ses_at(url, **changes)` sends mail through boto3, which sees nothing of the developer's AWS account."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def use(url, **changes):
        params = {"endpoint_url": url, "region_name": REGION, "verify": trust()["SSL_CERT_FILE"]}
        settings.ANYMAIL = {"AMAZON_SES_CLIENT_PARAMS": params | CREDENTIALS | changes}
        backend("anymail.backends.amazon_ses.EmailBackend")

    return use


@pytest.fixture
def moto(ses_at):
    """Moto's SES, which is not yet started: `.start()`, `.verify_sender()` and `.sent`."""
    port, account = free_port(), ses_backends[DEFAULT_ACCOUNT_ID][REGION]
    url, server = f"http://127.0.0.1:{port}", ThreadedMotoServer("127.0.0.1", port, verbose=False)
    client = boto3.Session().client("ses", REGION, endpoint_url=url, **CREDENTIALS)
    server.verify_sender = lambda: client.verify_email_identity(EmailAddress=SENDER)
    server.sent = account.sent_messages
    ses_at(url)
    yield server
    client.close()
    server.stop()
    account.reset()


def tell(user):
    Receipt.send(user, payload={"words": "Hello"})
    run_jobs()


def test_mail_waits_while_ses_is_down_and_then_goes_once(ana, moto, fate, clock):
    tell(ana)
    assert fate() == "paused"
    moto.start()
    moto.verify_sender()
    clock.run_after(minutes=10)
    [sent] = moto.sent
    mail = message_from_string(sent.raw_data)
    assert (fate(), mail["To"], mail["X-Auto-Response-Suppress"]) == ("sent", ANA, "OOF, AutoReply")


def test_mail_waits_until_ses_has_verified_the_sender(ana, ben, moto, fate, clock):
    moto.start()
    tell([ana, ben])
    assert (fate(), moto.sent) == ("retried", [])
    moto.verify_sender()
    clock.run_after(minutes=10)
    assert sorted(one.destinations[0] for one in moto.sent) == [ana.email, ben.email]


def test_mail_that_ses_refuses_for_good_fails(ana, moto, fate, monkeypatch):
    moto.start()
    moto.verify_sender()
    monkeypatch.setattr("moto.ses.models.RECIPIENT_LIMIT", 0)
    tell(ana)
    assert (fate(), Delivery.objects.get().detail) == (
        "failed refused",
        "HTTP 400 MessageRejected Too many recipients.",
    )


@pytest.mark.parametrize(
    ("status", "code", "said", "expected"),
    [
        (429, "TooManyRequestsException", "Maximum sending rate exceeded.", "paused"),
        (400, "ThrottlingException", "Rate exceeded", "paused"),
        (400, "LimitExceededException", "Daily message quota exceeded.", "paused"),
        (400, "SendingPausedException", "", "paused"),
        (400, "AccountSuspendedException", "", "paused"),
        (403, "UnrecognizedClientException", "The security token is invalid.", "paused"),
        (503, "ServiceUnavailable", "", "paused"),
        (400, "MailFromDomainNotVerifiedException", "", "retried"),
        (403, "AccessDeniedException", "Not authorized for this identity.", "retried"),
        (404, "NotFoundException", "No such configuration set.", "retried"),
        (400, "MessageRejected", f"{UNVERIFIED}News <{SENDER}>", "retried"),
        (400, "MessageRejected", f"{UNVERIFIED}example.org", "retried"),
        (400, "MessageRejected", f"{UNVERIFIED}{ANA}, {SENDER}", "retried"),
        (400, "MessageRejected", f"{UNVERIFIED}{ANA}", "failed refused"),
        (400, "MessageRejected", "Message contains a virus.", "failed refused"),
        (400, "BadRequestException", "Illegal address", "failed refused"),
        (500, "InternalFailure", "", "retried"),
    ],
)
def test_each_error_of_ses_is_met_once(ana, provider, ses_at, fate, status, code, said, expected):
    ses_at(provider.url)
    provider.answer, provider.body = (status, {"x-amzn-ErrorType": code}), {"message": said}
    tell(ana)
    assert (fate(), len(provider.requests)) == (expected, 1)
    assert "@" not in Delivery.objects.get().detail


@pytest.mark.parametrize("missing", [list(CREDENTIALS), ["aws_secret_access_key"], ["region_name"]])
def test_ses_with_incomplete_settings_pauses_the_lane(ana, provider, ses_at, fate, missing):
    ses_at(provider.url, **dict.fromkeys(missing))
    tell(ana)
    assert (fate(), provider.requests) == ("paused", [])


@pytest.mark.parametrize("fault", [HANG, HANG_UP, "unreadable"])
def test_mail_that_ses_does_not_answer_is_repeated_only_once(
    ana, provider, ses_at, clock, fate, impatient, fault
):
    ses_at(provider.url, config={"retries": {"max_attempts": 5}})
    provider.answer, provider.body = 200 if fault == "unreadable" else fault, {}
    tell(ana)
    for _ in range(3):
        clock.run_after(hours=1)
    assert (len(provider.requests), fate().split()[0]) == (2, "failed")


def mailjet_error(said):
    return {"Messages": [{"Status": "error", "Errors": [{"ErrorMessage": said}]}]}


def mandrill_status(status, reason=None):
    return [{"email": ANA, "status": status, "reject_reason": reason}]


@pytest.mark.parametrize(
    ("name", "status", "body", "expected"),
    [
        ("mailjet", 400, mailjet_error(f'"{ANA}" is an invalid email address.'), "failed refused"),
        ("mailjet", 400, mailjet_error(f'"{SENDER}" is not an authorized sender.'), "retried"),
        ("mailjet", 429, mailjet_error("Too many requests."), "paused"),
        ("mandrill", 200, mandrill_status("sent"), "sent"),
        ("mandrill", 200, mandrill_status("rejected", "hard-bounce"), "failed refused"),
        ("mandrill", 200, mandrill_status("rejected", "unsigned"), "retried"),
        ("mandrill", 500, {"status": "error", "name": "Invalid_Key"}, "paused"),
        ("postal", 200, {"status": "error", "data": {"code": "InvalidServerAPIKey"}}, "paused"),
        ("postal", 200, {"status": "error", "data": {"code": "UnauthenticatedFromAddress"}}, "retried"),
        ("postal", 200, {"status": "error", "data": {"code": "NoContent"}}, "failed refused"),
        ("postmark", 422, {"ErrorCode": 406, "Message": "That recipient is inactive."}, "failed refused"),
        ("postmark", 422, {"ErrorCode": 412, "Message": "The account awaits approval."}, "paused"),
        ("mailersend", 422, {"message": "The from.email domain must be verified."}, "retried"),
        ("mailtrap", 200, {"success": False, "errors": ["Too large."]}, "failed refused"),
        ("unisender_go", 200, {"emails": [], "failed_emails": {ANA: "temporary_unavailable"}}, "retried"),
    ],
)
def test_refusal_is_read_from_the_body(ana, provider, settings, backend, fate, name, status, body, expected):
    keys = dict.fromkeys(["API_KEY", "API_TOKEN", "SECRET_KEY", "SERVER_TOKEN"], "sample")
    settings.ANYMAIL = {
        f"{name.upper()}_{key}": one for key, one in (keys | {"API_URL": provider.url}).items()
    }
    backend(f"anymail.backends.{name}.EmailBackend", api_url=provider.url)
    provider.answer, provider.body = status, body
    tell(ana)
    assert (fate(), len(provider.requests)) == (expected, 1)
    assert b"OOF, AutoReply" in provider.requests[0].body
    assert "@" not in Delivery.objects.get().detail


def test_provider_with_no_key_pauses_the_lane(ana, provider, settings, backend, fate):
    settings.ANYMAIL = {"POSTMARK_API_URL": provider.url}
    backend("anymail.backends.postmark.EmailBackend", api_url=provider.url)
    tell(ana)
    assert (fate(), provider.requests) == ("paused", [])


@pytest.mark.parametrize(
    ("own", "expected"), [("550 5.1.1 Unknown", "failed address_gone"), ("450 4.2.0 Later", "retried")]
)
def test_refused_copy_does_not_decide_for_the_recipient(ana, smtp, configure, fate, own, expected):
    configure(DELIVERY_CHANNELS={"email": f"{__name__}.WithCopy"})
    smtp.answers |= {ANA: [own], "boss@example.com": ["550 5.1.1 Unknown"]}
    tell(ana)
    assert fate() == expected
