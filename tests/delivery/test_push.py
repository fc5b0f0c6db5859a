import logging
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.core.checks import run_checks
from django.core.management import call_command
from django.db import transaction
from django.utils import timezone, translation

from notifications import Inbox, health
from notifications.delivery import devices, vapid
from notifications.models import Delivery, Device
from notifications.signals import delivery_failed
from notifications.testing import run_jobs
from tests.support.factories import UserFactory
from tests.support.push_service import HANG, HANG_UP, PushService, Refusal
from tests.support.types.delivery import Applauded, OptIn, Pushed, Reminded, Siren, Translated

pytestmark = pytest.mark.usefixtures("clock")


def tell(user, words="Hello", kind=Pushed, **what):
    kind.send(user, payload={"words": words}, **what)


def test_push_arrives_signed_and_encrypted(ana, subscribe):
    phone = subscribe(ana, server_key=vapid.public_key())
    tell(ana)
    run_jobs()

    [item] = Inbox(ana).page().items
    assert phone.messages == [
        {
            "web_push": 8030,
            "app_badge": 1,
            "notification": {
                "title": "Hello",
                "navigate": f"http://testserver/notifications/{item.id}/open",
                "tag": item.id.hex,
                "lang": "en",
                "dir": "ltr",
                "timestamp": item.created_at.timestamp() * 1000,
                "app_badge": 1,
            },
        }
    ]
    [request] = phone.requests
    assert request.claims["sub"] == "mailto:tests@example.com"
    assert request.headers["Urgency"] == "normal"
    assert b"Hello" not in request.body


def test_urgency_and_lifetime_follow_the_notification(ana, subscribe):
    phone = subscribe(ana)
    tell(ana, kind=Siren, expires_at=timezone.now() + timedelta(minutes=5))
    run_jobs()
    assert (phone.requests[0].headers["Urgency"], phone.requests[0].headers["TTL"]) == ("high", "300")


def test_endpoint_is_called_as_it_was_given(ana, subscribe):
    phone = subscribe(ana, token="?token=a%2bb%2Fc%3d" + "x" * 3000)
    tell(ana)
    run_jobs()
    assert phone.titles == ["Hello"]


def test_only_the_device_that_failed_is_retried(ana, subscribe, clock):
    first, second, third = (subscribe(ana) for _ in range(3))
    first.answers = [500]
    tell(ana)
    run_jobs()
    assert [len(device.messages) for device in (first, second, third)] == [0, 1, 1]

    clock.run_after(seconds=20)
    assert [len(device.requests) for device in (first, second, third)] == [2, 1, 1]
    assert first.requests[0].plaintext == first.requests[1].plaintext


@pytest.mark.parametrize("status", [404, 410])
def test_ended_subscription_is_deleted(ana, subscribe, status, outcomes):
    subscribe(ana).answers = [status]
    tell(ana)
    run_jobs()
    assert not Device.objects.exists()
    assert outcomes(ana, "push") == [("failed", "device_gone")]
    assert health().failed_deliveries == 0


@pytest.mark.parametrize("refusal", [400, 401, 403, Refusal(400, "VapidPkHashMismatch")])
def test_refused_device_goes_after_seven_days_in_which_others_were_accepted(
    ana, subscribe, clock, refusal, outcomes
):
    subscribe(ana).answers = [refusal] * 3
    subscribe(ana)
    for days, left in ((0, 2), (6, 2), (1, 1)):
        clock.shift(days=days)
        tell(ana)
        run_jobs()
        assert Device.objects.count() == left
    assert ("failed", "device_gone") in outcomes(ana, "push")


def test_one_acceptance_starts_the_seven_days_again(ana, subscribe, clock):
    subscribe(ana).answers = [403, 201, 403, 403]
    subscribe(ana)
    for _ in range(4):
        tell(ana)
        clock.run_after(days=4)
    assert Device.objects.count() == 2


def test_only_a_push_that_replaces_another_has_a_topic(ana, subscribe):
    phone, choir = subscribe(ana), Group.objects.create(name="the choir")
    for notification_type in (Pushed, Pushed, Applauded, Applauded, Reminded, Reminded):
        key = "same" if notification_type is Reminded else None
        tell(ana, "Hello", notification_type, actor=UserFactory(), subject=choir, key=key)
        run_jobs()
    topics = [request.headers.get("Topic") for request in phone.requests]
    assert topics[:2] == [None, None]
    assert None is not topics[2] == topics[3] != topics[4] == topics[5] is not None


def test_push_is_declarative_only_with_an_absolute_link(ana, subscribe, configure):
    configure(SITE_URL=None)
    phone = subscribe(ana)
    tell(ana)
    run_jobs()
    assert ("web_push" in phone.messages[0], phone.titles) == (False, ["Hello"])


def test_windows_gets_no_ttl_of_zero_and_its_reason_is_logged(ana, subscribe):
    phone = subscribe(ana)
    phone.answers = [(400, {"X-WNS-ERROR-DESCRIPTION": "Bad channel"})]
    tell(ana, expires_at=timezone.now() + timedelta(seconds=0.5))
    run_jobs()
    assert phone.requests[0].headers["TTL"] == "1"
    assert "Bad channel" in Delivery.objects.get().detail


@pytest.mark.parametrize(
    ("subject", "warned"),
    [("mailto:a@localhost", True), ("https://a.invalid/b", True), ("mailto:localhost@example.com", False)],
)
def test_check_warns_of_a_subject_that_apple_refuses(configure, subject, warned):
    configure(VAPID_SUBJECT=subject)
    found = [one.id for one in run_checks(tags=["notifications"], databases=[])]
    assert ("notifications.W040" in found) == warned


def test_acceptance_elsewhere_does_not_condemn_a_device(ana, subscribe, other_service, clock):
    subscribe(ana, at=other_service)
    subscribe(ana).answers = [201, *[403] * 4]
    for _ in range(5):
        tell(ana)
        clock.run_after(days=4)
    assert Device.objects.count() == 2


def test_wrong_key_loses_no_subscription_and_no_push(ana, subscribe, configure, settings, outcomes, clock):
    phone, right = subscribe(ana, server_key=vapid.public_key()), settings.NOTIFICATIONS["VAPID_PRIVATE_KEY"]
    tell(ana, "First")
    run_jobs()
    configure(VAPID_PRIVATE_KEY=vapid.new_private_key())
    tell(ana, "Second")
    run_jobs()

    assert outcomes(ana, "push") == [("waiting", "key_refused")]
    assert "another VAPID key" in health().lanes.popitem()[1].error

    configure(VAPID_PRIVATE_KEY=right)
    clock.run_after(minutes=1)
    assert phone.titles == ["First", "Second"]


def test_wrong_subject_loses_no_subscription(ana, subscribe, configure):
    subscribe(ana).answers = [201, 403]
    tell(ana)
    run_jobs()
    configure(VAPID_SUBJECT="mailto:nobody@localhost")
    tell(ana)
    run_jobs()
    assert Device.objects.exists()


@pytest.mark.parametrize(
    ("status", "after"), [(429, "600"), (406, "600"), (503, "Mon, 01 Mar 2027 12:10:00 GMT")]
)
def test_retry_after_is_honoured(ana, subscribe, clock, status, after):
    phone = subscribe(ana)
    phone.answers = [(status, {"Retry-After": after})]
    tell(ana)
    run_jobs()
    clock.run_after(seconds=599)
    assert len(phone.requests) == 1
    clock.run_after(seconds=1)
    assert phone.titles == ["Hello"]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    "header", ["soon", "-5", "9" * 50, "9" * 5000, "²", "Mon, 01 Mar 99999999999 12:10:00 GMT"], ids=len
)
def test_nonsense_in_retry_after_means_at_most_a_day(ana, subscribe, clock, status, header):
    phone = subscribe(ana)
    phone.answers = [(status, {"Retry-After": header})]
    tell(ana)
    run_jobs()
    assert len(phone.requests) == 1
    clock.run_after(days=1)
    assert phone.titles == ["Hello"]


def test_retries_back_off_and_end(ana, subscribe, service, clock, caplog):
    caplog.set_level(logging.DEBUG, "notifications")
    phone, service.answer, failures, waits = subscribe(ana), 500, [], []

    def receiver(sender, **details):
        failures.append((sender, details["user_ids"], details["channel"], details["reason"]))

    delivery_failed.connect(receiver)
    tell(ana)
    run_jobs()
    while due_at := Delivery.objects.get().due_at:
        waits.append((due_at - timezone.now()).total_seconds())
        clock.run_after(seconds=waits[-1])
    delivery_failed.disconnect(receiver)

    assert timedelta(days=3) <= timedelta(seconds=sum(waits)) < timedelta(days=3, hours=4)
    assert all(15 * 3**step <= wait <= 19 * 3**step for step, wait in enumerate(waits[:6]))
    assert failures == [(Pushed, [ana.pk], "push", "busy")]
    # The service quotes the endpoint in its answer.
    assert Delivery.objects.get().detail == "HTTP 500 Not for …"
    assert "HTTP 500" in caplog.text
    assert phone.endpoint[-20:] not in caplog.text


def test_redirect_is_not_followed(ana, subscribe, service, outcomes):
    subscribe(ana).answers = [(307, {"Location": f"{service.url}/elsewhere"})]
    tell(ana)
    run_jobs()
    assert service.strays == []
    assert outcomes(ana, "push") == [("failed", "refused")]
    assert Device.objects.exists()


def test_hang_times_out_and_is_retried(ana, subscribe, clock, monkeypatch, outcomes):
    phone = subscribe(ana)
    phone.answers = [HANG]
    tell(ana)
    with monkeypatch.context() as patch:
        patch.setattr("notifications.delivery.Message.timeout", 0.5)
        run_jobs()
    assert outcomes(ana, "push") == [("waiting", "timeout")]
    phone.answers = []
    clock.run_after(seconds=20)
    assert phone.titles == ["Hello"]


def test_dropped_connection_is_retried(ana, subscribe, clock):
    phone = subscribe(ana)
    phone.answers = [HANG_UP]
    tell(ana)
    run_jobs()
    clock.run_after(seconds=20)
    clock.run_after(seconds=60)
    assert phone.titles == ["Hello"]


def test_service_that_is_down_is_retried(ana, subscribe, outcomes):
    with PushService() as closed:
        subscribe(ana, at=closed)
    tell(ana)
    run_jobs()
    assert outcomes(ana, "push") == [("waiting", "unreachable")]


def test_untrusted_certificate_gets_nothing(ana, subscribe, monkeypatch, outcomes):
    phone = subscribe(ana)
    monkeypatch.delenv("SSL_CERT_FILE")
    tell(ana)
    run_jobs()
    assert (phone.requests, outcomes(ana, "push")) == ([], [("waiting", "unreachable")])


def test_push_waits_for_a_worker_that_has_the_key(ana, subscribe, configure, settings, outcomes, clock):
    phone, key = subscribe(ana), settings.NOTIFICATIONS["VAPID_PRIVATE_KEY"]
    tell(ana)
    configure(VAPID_PRIVATE_KEY=None)
    run_jobs()
    assert outcomes(ana, "push") == [("waiting", "not_configured")]
    configure(VAPID_PRIVATE_KEY=key)
    clock.run_after(minutes=1)
    assert phone.titles == ["Hello"]


def test_service_taken_off_the_list_is_not_called(ana, subscribe, configure, outcomes):
    phone = subscribe(ana)
    configure(PUSH_HOSTS=["localhost"])
    tell(ana)
    run_jobs()
    assert (phone.requests, outcomes(ana, "push")) == ([], [("failed", "not_configured")])


def test_each_service_gets_one_token_for_its_own_audience(ana, ben, subscribe, service, other_service):
    for user in (ana, ben):
        subscribe(user)
        subscribe(user, at=other_service)
    Pushed.publish(payload={"words": "Hello"})
    run_jobs()
    for one in (service, other_service):
        assert [push.claims["aud"] for push in one.accepted] == [one.url] * 2
        assert len({push.headers["Authorization"] for push in one.accepted}) == 1


@pytest.mark.parametrize("character", ["🔔", "a", '"', "\x01"])
def test_long_text_is_shortened_to_fit(ana, subscribe, character):
    phone = subscribe(ana)
    tell(ana, character * 5000)
    run_jobs()
    for _ in range(5):
        tell(ana, character * 5000)
    run_jobs()
    assert 1900 < len(phone.requests[0].plaintext) <= 2000
    assert set(phone.titles[0][:-1]) == {character}
    assert phone.titles[0].endswith("…")
    assert len(phone.requests[1].plaintext) <= 2000


def test_text_stays_text(ana, subscribe):
    phone, words = subscribe(ana), '<script>{0.__class__} %s\n"&'
    tell(ana, words)
    run_jobs()
    assert phone.titles == [words]


def test_push_is_in_the_recipients_language(ana, ben, subscribe):
    german, unset = subscribe(ana), subscribe(ben)
    Inbox(ana).configure(language="de")
    with translation.override("fr"):
        Translated.send([ana, ben])
        run_jobs()
    assert (german.titles, unset.titles) == (["Montag"], ["Monday"])


def test_all_that_is_due_leaves_as_one_push(ana, subscribe):
    phone = subscribe(ana)
    for number in range(6):
        tell(ana, f"News {number}")
    run_jobs()
    [push] = phone.messages
    assert push["notification"]["title"] == "6 new notifications"
    assert push["notification"]["body"] == "News 5\nNews 4\nNews 3\nNews 2"
    assert push["notification"]["navigate"] == "http://testserver/notifications"


def test_pushes_of_a_bundle_share_a_tag(ana, subscribe):
    phone, choir = subscribe(ana), Group.objects.create(name="the choir")
    for name in ("Ben", "Cleo", "Dan"):
        Applauded.send(ana, actor=UserFactory(first_name=name), subject=choir)
        run_jobs()
    assert phone.titles[::2] == ["Ben applauded the choir", "Dan and 2 others applauded the choir"]
    assert len({push["notification"]["tag"] for push in phone.messages}) == 1


def test_200_likes_in_quiet_hours_end_as_one_push_and_one_card(ana, subscribe, clock, django_user_model):
    phone, choir, inbox = subscribe(ana), Group.objects.create(name="the choir"), Inbox(ana)
    inbox.configure(quiet_hours=("11:00", "13:00"))
    fans = django_user_model.objects.bulk_create(django_user_model(username=f"fan{n}") for n in range(200))
    for fan in fans:
        Applauded.send(ana, actor=fan, subject=choir, key=fan.username)
    run_jobs()
    assert phone.requests == []

    clock.run_at("2027-03-01 13:00")
    assert phone.titles == ["fan199 and 199 others applauded the choir"]
    assert [item.text for item in inbox.page(bundled=True).items] == phone.titles
    Applauded.retract(key="fan199")
    fans[198].delete()
    run_jobs()
    assert [item.text for item in inbox.page(bundled=True).items] == [
        "fan197 and 197 others applauded the choir"
    ]


def test_push_works_with_the_inbox_off_and_only_for_chosen_topics(ana, subscribe):
    phone, inbox = subscribe(ana), Inbox(ana)
    inbox.set_preference(OptIn, "inbox", enabled=False)
    inbox.set_preference(OptIn, "push", enabled=True, topic="north")
    for topic in ("north", "south"):
        tell(ana, topic, OptIn, topic=topic)
    run_jobs()
    assert (phone.titles, phone.messages[0]["app_badge"]) == (["north"], 0)


def test_update_in_place_does_not_alert_but_resurfacing_does(ana, subscribe):
    phone = subscribe(ana)
    for kind in (Pushed, Reminded):
        for words in ("One", "Two"):
            tell(ana, words, kind, key="same")
            run_jobs()
    assert phone.titles == ["One", "One", "Two"]
    assert phone.messages[2]["notification"]["renotify"] is True


@pytest.mark.parametrize("worker_runs", ["never", "after each send", "after each retraction"])
def test_follow_and_unfollow_20_times_alerts_once(ana, subscribe, worker_runs):
    phone = subscribe(ana)
    for _ in range(20):
        tell(ana, key="ben")
        if worker_runs == "after each send":
            run_jobs()
        Pushed.retract(key="ben")
        if worker_runs == "after each retraction":
            run_jobs()
    tell(ana, key="ben")
    run_jobs()
    assert phone.titles == ["Hello"]


def test_rolled_back_send_pushes_nothing(ana, subscribe):
    phone = subscribe(ana)
    with transaction.atomic():
        tell(ana)
        transaction.set_rollback(True)
    run_jobs()
    assert (phone.requests, Delivery.objects.count()) == ([], 0)


def test_test_push_ignores_quiet_hours_and_other_peoples_devices(ana, ben, subscribe):
    phone, laptop = subscribe(ana), subscribe(ana)
    Inbox(ana).configure(quiet_hours="11-13")
    id = Device.objects.get(endpoint=phone.endpoint).pk
    assert [devices.queue_test(Inbox(user).key, id) for user in (ben, ana, ana)] == [0, 1, 1]
    run_jobs()
    assert (phone.titles, laptop.titles) == (["Push works on this device."], [])


def test_keygen_prints_a_key_that_works(ana, subscribe, configure, capsys):
    call_command("notifications_keygen")
    name, key = capsys.readouterr().out.strip().split("=")
    configure(**{name: key}, VAPID_SUBJECT="https://example.com/contact")
    phone = subscribe(ana, server_key=vapid.public_key())
    tell(ana)
    run_jobs()
    assert phone.titles == ["Hello"]
