"""What the answers of mail servers, providers and other backends do."""

import json

import pytest
from anymail.signals import AnymailTrackingEvent, tracking
from anymail.webhooks.postmark import PostmarkTrackingWebhookView
from django.apps import apps
from django.contrib import admin
from django.contrib.auth import get_user_model
from django.core.mail.backends import locmem
from django.db import connection

from notifications.delivery import addresses
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.https_server import HANG_UP
from tests.support.mail_server import ACCEPT_AND_HANG_UP, HANG, PASSWORD, MailServer
from tests.support.processes import free_port
from tests.support.types.delivery import Receipt
from tests.support.vendors import MailApi

pytestmark = pytest.mark.usefixtures("clock", "db")


class Queueing(locmem.EmailBackend):
    def send_messages(self, messages):
        super().send_messages(messages)


@pytest.fixture
def api(settings, backend):
    with MailApi() as api:
        settings.ANYMAIL = api.settings | {"WEBHOOK_SECRET": "site:secret"}
        backend("anymail.backends.postmark.EmailBackend", api_url=api.settings["POSTMARK_API_URL"])
        yield api


def tell(users):
    Receipt.send(users, payload={"words": "Hello"})
    run_jobs()


def crowd(size):
    model = get_user_model()
    return model.objects.bulk_create(model(username=f"p{n}", email=f"p{n}@example.com") for n in range(size))


@pytest.mark.parametrize(
    ("stage", "reply"),
    [
        ("answer", "554 5.7.1 <p0@example.com>: Relay access denied"),
        ("answer", "553 5.7.1 Not owned by this user"),
        ("answer", "554 5.2.0 SubmissionQuotaExceededException"),
        ("answer", "550 5.4.5 Daily sending quota exceeded"),
        ("answer", "550 relay not permitted"),
        ("answer", "454 4.7.1 Relay access denied"),
        ("answer", "530 Authentication required"),
        ("data_answer", "554 5.2.0 SubmissionQuotaExceededException"),
        ("data_answer", "550 5.4.5 Daily sending quota exceeded"),
        ("sender_answer", "550 Not this sender"),
        ("greeting", "421 Not now"),
    ],
)
def test_fault_of_the_lane_pauses_it_and_all_go_once_it_is_put_right(smtp, clock, fate, stage, reply):
    setattr(smtp, stage, reply)
    tell(crowd(10))
    assert (fate(), smtp.received) == ("paused", [])
    assert len(smtp.asked_for) <= 4
    smtp.reset()
    clock.run_after(minutes=10)
    assert sorted(mail["To"] for mail in smtp.mails) == [f"p{n}@example.com" for n in range(10)]


@pytest.mark.parametrize(
    ("stage", "reply", "expected"),
    [
        ("answer", "550 5.1.1 <ana@example.com>: User unknown in relay table", "failed address_gone"),
        ("answer", "550 5.1.10 Null MX", "failed refused"),
        ("answer", "550 5.1.1 Sender address rejected", "failed refused"),
        ("data_answer", "550 5.1.1 Unknown", "failed refused"),
        ("answer", "550 <relay@example.com> is unknown", "failed refused"),
        ("answer", "552 5.2.2 Mailbox full", "failed refused"),
        ("answer", "450 4.7.1 Greylisted", "retried"),
        ("data_answer", "554 5.7.1 Spam", "failed refused"),
        ("data_answer", "451 4.3.0 Later", "retried"),
        ("sender_answer", "552 5.3.4 Too big", "failed refused"),
    ],
)
def test_fault_of_one_mail_pauses_nothing(ana, smtp, fate, stage, reply, expected):
    setattr(smtp, stage, reply)
    tell(ana)
    assert fate() == expected
    assert "@" not in Delivery.objects.get().detail


def test_mailbox_that_does_not_exist_gets_no_more_mail_until_it_is_restored(ana, smtp):
    smtp.answers[ana.email] = ["550 5.1.1 No such mailbox"]
    tell(ana)
    tell(ana)
    assert (len(smtp.asked_for), smtp.received) == (1, [])
    [gone] = addresses.gone_for(ana)
    addresses.restore(ana, gone.pk)
    tell(ana)
    assert len(smtp.received) == 1


def test_wrong_password_is_tried_a_handful_of_times(smtp, mail_to, clock):
    mail_to(smtp.login_url)
    smtp.password = "changed"
    tell(crowd(200))
    run_jobs()
    assert 1 <= smtp.logins <= 4
    smtp.password = PASSWORD
    clock.run_after(minutes=10)
    assert len(smtp.received) == 200


def test_final_dot_may_take_longer_than_the_backends_timeout(ana, mail_to, clock, fate):
    with MailServer(delay=1.2) as slow:
        mail_to(slow.url, 1)
        tell(ana)
        clock.run_after(hours=1)
    assert (fate(), len(slow.received)) == ("sent", 1)


@pytest.mark.parametrize("fault", ["down", "hanging", "hanging, with no timeout set"])
def test_mail_waits_for_a_server_that_is_out_of_order(ana, smtp, mail_to, clock, outcomes, request, fault):
    smtp.answer = HANG
    if fault == "hanging, with no timeout set":
        request.getfixturevalue("impatient")
    mail_to(
        f"smtp://127.0.0.1:{free_port()}" if fault == "down" else smtp.url,
        0.2 if fault == "hanging" else None,
    )
    tell(ana)
    assert outcomes(ana, "email") == [("waiting", "unreachable")]
    smtp.reset()
    mail_to(smtp.url, 10)
    clock.run_after(seconds=60)
    assert len(smtp.received) == 1


def test_mail_whose_answer_is_lost_is_repeated_once(ana, smtp, clock):
    smtp.answer = ACCEPT_AND_HANG_UP
    tell(ana)
    for _ in range(3):
        clock.run_after(hours=1)
    assert len(smtp.received) == 2


def test_server_that_limits_the_mails_on_a_connection_delays_none(smtp):
    smtp.mails_per_connection = 2
    tell(crowd(12))
    assert len(smtp.asked_for) > len(smtp.received) == 12


def test_backend_that_returns_nothing_has_sent(ana, backend, mailoutbox, clock, fate):
    backend(f"{__name__}.Queueing")
    tell(ana)
    clock.run_after(hours=1)
    assert (fate(), len(mailoutbox)) == ("sent", 1)


def test_post_office_queues_one_copy(transactional_db, ana, settings, backend, clock, fate):
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "post_office"]
    models = list(apps.get_app_config("post_office").get_models())
    with connection.schema_editor() as editor:
        for model in models:
            editor.create_model(model)
    try:
        backend("post_office.EmailBackend")
        tell(ana)
        clock.run_after(hours=1)
        [queued] = apps.get_model("post_office.Email").objects.all()
        assert (fate(), queued.to, queued.subject) == ("sent", [ana.email], "Hello")
    finally:
        with connection.schema_editor() as editor:
            for model in models:
                editor.delete_model(model)
        admin.site.unregister(filter(admin.site.is_registered, models))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (200, "sent"),
        (MailApi.INACTIVE, "failed refused"),
        (400, "failed refused"),
        (401, "paused"),
        (403, "retried"),
        (404, "retried"),
        (429, "paused"),
        (500, "retried"),
        (HANG_UP, "retried"),
    ],
)
def test_each_answer_of_a_provider(ana, api, fate, answer, expected):
    api.answer = answer
    tell(ana)
    assert (fate(), len(api.requests)) == (expected, 1)


def test_providers_retry_after_is_honoured(ana, api, clock):
    api.answers[ana.email] = [(429, {"Retry-After": "600"})]
    tell(ana)
    clock.run_after(seconds=599)
    assert len(api.requests) == 1
    clock.run_after(seconds=30)
    assert len(api.accepted) == 1


def test_provider_that_is_down_pauses_the_lane(ana, settings, backend, fate):
    url = f"https://127.0.0.1:{free_port()}/"
    settings.ANYMAIL = {"POSTMARK_API_URL": url, "POSTMARK_SERVER_TOKEN": "sample"}
    backend("anymail.backends.postmark.EmailBackend", api_url=url)
    tell(ana)
    assert fate() == "paused"


def test_mailjet_takes_the_headers(ana, api, backend, fate):
    backend("anymail.backends.mailjet.EmailBackend", api_url=api.settings["MAILJET_API_URL"])
    tell(ana)
    assert fate() == "sent"


@pytest.mark.parametrize(("record", "event"), [("Bounce", "HardBounce"), ("SpamComplaint", "SpamComplaint")])
def test_bounce_or_complaint_stops_mail_until_the_address_is_restored(ana, api, rf, outcomes, record, event):
    body = {"RecordType": record, "Type": event, "Email": "ANA@example.com", "ID": 1}
    report = rf.post("/", json.dumps(body), "application/json", HTTP_AUTHORIZATION="Basic c2l0ZTpzZWNyZXQ=")
    assert PostmarkTrackingWebhookView.as_view()(report).status_code == 200
    tell(ana)
    assert (api.requests, outcomes(ana, "email")) == ([], [("not_sent", "address_gone")])
    [gone] = addresses.gone_for(ana)
    assert addresses.restore(ana, gone.id)
    tell(ana)
    assert len(api.accepted) == 1


@pytest.mark.parametrize(
    "event",
    [
        {"event_type": "delivered"},
        {"event_type": "deferred"},
        {"event_type": "rejected", "reject_reason": "blocked"},
        {"event_type": "bounced", "reject_reason": "bounced", "mta_response": "552 5.2.2 Mailbox full"},
        {"event_type": "bounced", "recipient": "not an address"},
        {"event_type": "bounced", "recipient": None},
    ],
)
def test_other_events_stop_no_mail(ana, mailoutbox, event):
    tracking.send(None, event=AnymailTrackingEvent(**{"recipient": ana.email} | event), esp_name="Sample")
    tell(ana)
    assert len(mailoutbox) == 1
