"""Pushes to apps, through FCM and APNs."""

import json
import sys

import pytest
from django.contrib.auth import get_user_model
from django.core.checks import run_checks

from notifications import Inbox, InvalidInput, Links, health
from notifications.delivery import devices
from notifications.delivery.channels.push import Push
from notifications.models import Delivery, Device
from notifications.testing import run_jobs
from tests.support import apns_service, fcm_service
from tests.support.apns_service import ApnsService
from tests.support.fcm_service import FcmService
from tests.support.https_server import HANG, HANG_UP
from tests.support.types.delivery import Pushed
from tests.support.vendors import Proxy

pytestmark = pytest.mark.usefixtures("clock", "db")

URL = "/api/notifications/push/subscriptions"


@pytest.fixture(params=["fcm", "apns"])
def either(request):
    return request.getfixturevalue(request.param)


def platform_of(service):
    return "fcm" if isinstance(service, FcmService) else "apns"


def install(service, user, **fields):
    token = service.install()
    devices.register(Inbox(user).key, {"platform": platform_of(service), "token": token, **fields})
    return token


def tell(user, words="Hello", notification_type=Pushed, **options):
    notification_type.send(user, payload={"words": words}, **options)
    run_jobs()


def crowd(service, size):
    model = get_user_model()
    people = model.objects.bulk_create(model(username=f"p{number}") for number in range(size))
    return people, [install(service, person) for person in people]


def badges(apns, token):
    return [(push["aps"]["badge"], "alert" in push["aps"]) for push in apns.messages(token)]


def errors():
    return [(one.id, one.msg) for one in run_checks(tags=["notifications"]) if one.id[-3:-1] == "04"]


def test_push_reaches_both_platforms_with_text_id_link_and_count(ana, fcm, apns, monkeypatch, configure):
    configure(VAPID_PRIVATE_KEY=None, VAPID_SUBJECT=None)
    monkeypatch.setattr(Pushed, "links", lambda self, item: Links("/there", mobile="app://there"))
    android, iphone = install(fcm, ana), install(apns, ana)
    tell(ana, 'Hello <b> "you"')
    data = {"id": str(Inbox(ana).page().items[0].id), "type": "pushed", "link": "app://there"}
    alert = {"body": 'Hello <b> "you"'}
    assert apns.messages(iphone) == [
        {"aps": {"alert": alert, "badge": 1, "sound": "default"}, "unread_count": 1, **data}
    ]
    [message] = fcm.messages(android)
    assert (message["notification"], message["data"]) == (alert, {"unread_count": "1", **data})


def test_push_waits_for_a_worker_that_has_the_settings(ana, either, configure, fate, clock):
    token = install(either, ana)
    configure(**dict.fromkeys(either.settings))
    tell(ana)
    assert fate() == "paused"
    configure(**either.settings)
    clock.run_after(minutes=1)
    assert len(either.messages(token)) == 1


def test_other_projects_token_fails_only_once_fcm_has_accepted_a_push(fcm, fate, clock):
    people, tokens = crowd(fcm, 5)
    fcm.answers = {token: ["SENDER_ID_MISMATCH"] for token in tokens}
    tell(people)
    assert (fate(), len(fcm.requests)) == ("retried", 5)
    clock.run_after(minutes=1)
    assert [len(fcm.messages(token)) for token in tokens] == [1] * 5
    fcm.answers[tokens[0]] = ["SENDER_ID_MISMATCH"]
    tell(people[0])
    assert fate() == "failed key_refused"


def test_failing_android_token_does_not_repeat_the_iphones_push(ana, fcm, apns, clock):
    android, iphone = install(fcm, ana), install(apns, ana)
    fcm.answers[android] = ["INTERNAL", 502]
    tell(ana)
    for _ in range(3):
        clock.run_after(minutes=5)
    assert (len(fcm.requests), len(fcm.messages(android)), len(apns.messages(iphone))) == (3, 1, 1)


FCM_FATES = {
    "UNREGISTERED": "failed device_gone",
    "INVALID_TOKEN": "failed device_gone",
    "INVALID_FID": "failed device_gone",
    "MALFORMED_TOKEN": "failed device_gone",
    "APPLE_BAD_TOKEN": "failed refused",
    "INVALID_PAYLOAD": "failed refused",
    "TOO_BIG": "failed refused",
    "SENDER_ID_MISMATCH": "retried",
    "THIRD_PARTY_AUTH_ERROR": "retried",
    "APNS_AUTH_ERROR": "retried",
    "QUOTA_EXCEEDED": "retried",
    "PROJECT_QUOTA": "retried",
    "INTERNAL": "retried",
    "UNAVAILABLE": "retried",
} | dict.fromkeys(["NO_SUCH_PROJECT", "UNAUTHENTICATED", "PERMISSION_DENIED"], "paused")


@pytest.mark.parametrize("error", fcm_service.ERRORS)
def test_each_error_of_fcm(ana, fcm, fate, error):
    install(fcm, ana)
    fcm.answer = error
    tell(ana)
    assert (fate(), Device.objects.exists()) == (FCM_FATES[error], "gone" not in FCM_FATES[error])


APNS_FATES = {
    "failed device_gone": "ExpiredToken Unregistered",
    "retried": "IdleTimeout TooManyRequests InternalServerError ServiceUnavailable Shutdown",
    "paused": f"BadTopic MissingTopic TopicDisallowed BadPath TooManyProviderTokenUpdates {apns_service.STATUSES[403]}",
}


@pytest.mark.parametrize("reason", apns_service.REASONS)
def test_each_error_of_apns(ana, apns, fate, reason):
    expected = next(
        (one for one, reasons in APNS_FATES.items() if reason in reasons.split()), "failed refused"
    )
    install(apns, ana)
    apns.answer = reason
    tell(ana)
    assert (fate(), Device.objects.exists()) == (expected, "gone" not in expected)


@pytest.mark.parametrize(
    ("error", "retry_after", "seconds"),
    [
        *((error, None, 60) for error in ("PROJECT_QUOTA", "QUOTA_EXCEEDED")),
        *((error, "600", 600) for error in ("PROJECT_QUOTA", "QUOTA_EXCEEDED", "UNAVAILABLE")),
        *((error, "1", 10) for error in ("PROJECT_QUOTA", "QUOTA_EXCEEDED", "UNAVAILABLE")),
        ("UNAVAILABLE", "0", 10),
        *((error, None, 10) for error in ("INTERNAL", 502, 504)),
    ],
)
def test_fcm_is_left_alone_as_long_as_it_asks_and_ten_seconds_at_least(
    ana, fcm, clock, configure, error, retry_after, seconds
):
    configure(WORKER={"first_retry": 1})
    token = install(fcm, ana)
    fcm.answers[token] = [(error, {"Retry-After": retry_after} if retry_after else {})]
    tell(ana)
    clock.run_after(seconds=seconds - 1)
    assert len(fcm.requests) == 1
    clock.run_after(seconds=30)
    assert len(fcm.messages(token)) == 1


@pytest.mark.parametrize("error", ["QUOTA_EXCEEDED", "APNS_AUTH_ERROR", "THIRD_PARTY_AUTH_ERROR"])
def test_fcms_refusal_of_one_device_holds_up_no_other(ana, ben, fcm, clock, error):
    refused, other = install(fcm, ana), install(fcm, ben)
    fcm.answers[refused] = [error]
    tell(ana)
    tell(ben)
    assert [request.to for request in fcm.accepted] == [other]
    clock.run_after(minutes=1)
    assert [request.to for request in fcm.accepted] == [other, refused]


def test_apples_reason_is_logged_behind_fcm(ana, fcm):
    install(fcm, ana)
    fcm.answer = "THIRD_PARTY_AUTH_ERROR"
    tell(ana)
    assert "InvalidProviderToken" in Delivery.objects.get().detail


def test_one_sign_in_serves_all_pushes_until_it_ends(fcm, clock):
    people, _tokens = crowd(fcm, 20)
    tell(people)
    tell(people)
    assert (len(fcm.accepted), fcm.logins) == (40, 1)
    fcm.access_tokens.clear()
    tell(people)
    clock.shift(hours=1)
    tell(people)
    assert (len(fcm.accepted), fcm.logins) == (80, 3)


def test_refused_service_account_pauses_and_loses_nothing(fcm, configure, clock, fate):
    people, _tokens = crowd(fcm, 20)
    configure(FCM={"CREDENTIALS": fcm.credentials(fcm_service.account_key("other")), "URL": fcm.url})
    tell(people)
    assert (fate(), fcm.requests) == ("paused", [])
    assert fcm.logins <= 3
    configure(**fcm.settings)
    clock.run_after(minutes=10)
    assert len(fcm.accepted) == 20


def test_provider_token_is_renewed_within_the_hour_and_when_apple_says_so(ana, apns, clock):
    token = install(apns, ana)
    for minutes in (60, 19, 22):
        clock.shift(minutes=minutes)
        tell(ana)
    apns.answers[token] = ["ExpiredProviderToken"]
    tell(ana)
    used = [request.headers["authorization"] for request in apns.accepted]
    assert [used.index(one) for one in used] == [0, 0, 2, 3]


@pytest.mark.parametrize("fault", [HANG, HANG_UP])
def test_push_that_gets_no_answer_is_repeated_once(ana, either, clock, fate, request, fault):
    if fault == HANG:
        request.getfixturevalue("impatient")
    install(either, ana)
    either.answer = fault
    tell(ana)
    for _ in range(3):
        clock.run_after(minutes=5)
    assert (len(either.requests), fate().split()[0]) == (2, "failed")


@pytest.mark.parametrize("service", [FcmService, ApnsService])
def test_service_that_is_down_pauses_its_lane(ana, configure, fate, service):
    with service() as closed:
        configure(**closed.settings)
        install(closed, ana)
    tell(ana)
    assert fate() == "paused"


def test_untrusted_certificate_gets_no_push(ana, apns, monkeypatch, fate):
    monkeypatch.delenv("SSL_CERT_FILE")
    install(apns, ana)
    tell(ana)
    assert (fate(), apns.requests) == ("paused", [])


def test_pushes_go_through_the_proxy(ana, fcm, apns, service, subscribe, monkeypatch):
    install(fcm, ana), install(apns, ana), subscribe(ana)
    with Proxy(fcm, apns, service) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://site:secret@{proxy.host}")
        tell(ana)
    assert [len(one.accepted) for one in (fcm, apns, service)] == [1, 1, 1]
    assert sorted(one.to for one in proxy.requests) == sorted([fcm.host, fcm.host, apns.host, service.host])
    assert {one.headers["Proxy-Authorization"] for one in proxy.requests} == {"Basic c2l0ZTpzZWNyZXQ="}


def test_token_of_the_wrong_environment_goes_after_seven_days(ana, apns, clock):
    good, bad = install(apns, ana), install(apns, ana)
    apns.tokens.remove(bad)
    for days, left in ((0, {good, bad}), (6, {good, bad}), (1, {good})):
        clock.shift(days=days)
        tell(ana)
        assert {device.endpoint for device in Device.objects.all()} == left


@pytest.mark.parametrize(("registers_again", "expected"), [(False, "device_gone"), (True, "refused")])
def test_token_that_apple_has_ended_stays_if_it_was_registered_again_since(
    ana, apns, clock, fate, registers_again, expected
):
    token = install(apns, ana)
    clock.shift(hours=1)
    apns.uninstall(token)
    clock.shift(seconds=1)
    if registers_again:
        devices.register(Inbox(ana).key, {"platform": "apns", "token": token})
    tell(ana)
    assert (fate(), Device.objects.exists()) == (f"failed {expected}", registers_again)


def test_device_that_registers_while_its_push_is_under_way_stays(ana, either, clock, fate, monkeypatch):
    token, finished = install(either, ana), Push.finished
    either.answer = "UNREGISTERED" if platform_of(either) == "fcm" else "Unregistered"

    def register_first(self, outcomes):
        clock.shift(seconds=1)
        devices.register(Inbox(ana).key, {"platform": platform_of(either), "token": token})
        finished(self, outcomes)

    with monkeypatch.context() as patch:
        patch.setattr(Push, "finished", register_first)
        tell(ana)
    assert (fate(), Device.objects.count()) == ("failed refused", 1)
    tell(ana)
    assert (fate(), Device.objects.count()) == ("failed device_gone", 0)


@pytest.mark.parametrize(("others_accepted", "left"), [(True, 1), (False, 2)])
def test_token_of_another_app_is_not_retried_and_goes_only_if_the_topic_is_right(
    ana, apns, clock, others_accepted, left
):
    token, other = install(apns, ana), install(apns, ana)
    for one in [token] if others_accepted else [token, other]:
        apns.answers[one] = ["DeviceTokenNotForTopic"] * 9
    for _ in range(2):
        tell(ana)
        clock.run_after(days=7)
    assert ([request.to for request in apns.requests].count(token), Device.objects.count()) == (2, left)


def test_key_for_production_holds_up_only_the_sandbox_until_that_has_its_own(ana, apns, configure, clock):
    def key(name, key_id):
        return {name: apns_service.signing_key(key_id)[1].name, f"{name}_ID": key_id}

    production = apns.settings["APNS"] | key("KEY", apns_service.PRODUCTION_KEY_ID)
    configure(APNS=production)
    released, debug = install(apns, ana), apns.install(sandbox=True)
    devices.register(Inbox(ana).key, {"platform": "apns", "token": debug, "sandbox": True})
    tell(ana)
    tell(ana)
    assert [request.to for request in apns.accepted] == [released] * 2
    assert [name for name, lane in health().lanes.items() if lane.paused] == ["push:apns/sandbox"]
    configure(APNS=production | key("SANDBOX_KEY", apns_service.SANDBOX_KEY_ID))
    clock.run_after(minutes=5)
    tell(ana)
    assert (errors(), len(apns.messages(released))) == ([], 3)
    assert not Delivery.objects.exclude(state=Delivery.State.SENT).exists()


def test_one_key_of_the_older_kind_serves_both_environments(ana, apns):
    install(apns, ana), install(apns, ana, sandbox=True)
    tell(ana)
    assert len(apns.accepted) == 2


def test_iphones_badge_follows_by_one_push_a_minute(ana, apns, fcm, clock):
    iphone, android, inbox = install(apns, ana), install(fcm, ana), Inbox(ana)
    for _ in range(4):
        tell(ana)
    for item in inbox.page().items[:3]:
        inbox.mark_read([item.id])
        clock.run_after(seconds=10)
    assert badges(apns, iphone)[3:] == [(4, True), (3, False)]
    clock.run_after(seconds=41)
    inbox.mark_all_read()
    for _ in range(2):
        clock.run_after(minutes=5)
    assert badges(apns, iphone)[5:] == [(1, False), (0, False)]
    assert len(fcm.messages(android)) == 4


def test_badge_that_is_right_again_is_not_sent(ana, apns):
    iphone, inbox = install(apns, ana), Inbox(ana)
    tell(ana)
    inbox.mark_all_read()
    inbox.mark_unread([inbox.page().items[0].id])
    run_jobs()
    assert badges(apns, iphone) == [(1, True)]


def test_badge_follows_a_retraction(ana, apns):
    iphone = install(apns, ana)
    tell(ana, key="k")
    Pushed.retract(key="k")
    run_jobs()
    assert badges(apns, iphone) == [(1, True), (0, False)]


@pytest.mark.parametrize(
    ("user_agent", "through_fcm"),
    [("okhttp/4.12.0", "Android"), ("", "Android"), ("Shop/3 CFNetwork/1490.0.4 Darwin/23.2.0", "iOS")],
)
def test_app_that_gives_no_name_is_named_for_its_system(ana, fcm, apns, client, user_agent, through_fcm):
    client.force_login(ana)
    apps = [{"platform": platform_of(service), "token": service.install()} for service in (fcm, apns)]
    names = [client.post(URL, app, headers={"User-Agent": user_agent}).json()["name"] for app in apps]
    assert names == [through_fcm, "iOS"]


def test_token_is_one_device_however_it_is_typed(ana, apns, client):
    token = apns.install()
    client.force_login(ana)
    typed = [token, f" {token.upper()}\n", f"<{token[:8]} {token[8:]}>"]
    answers = [client.post(URL, {"platform": "apns", "token": one, "name": "Ana’s"}) for one in typed]
    assert [answer.status_code for answer in answers] == [201, 200, 200]
    assert answers[2].json()["name"] == "Ana’s"
    assert token not in client.get(URL).text
    client.delete(URL, {"token": typed[1]}, content_type="application/json")
    assert not Device.objects.exists()


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"platform": "wns"}, "platform"),
        ({"platform": None}, "platform"),
        *(({"token": token}, "token") for token in [None, 7, "", "a b", "a/../b", "é", "\0", "a" * 5000]),
        *(({"platform": "apns", "token": token}, "token") for token in ["abc", "z" * 64, "a" * 65]),
        *(({"fid": fid}, "fid") for fid in [7, "a b", ["a"], "a" * 5000]),
        ({"platform": None, "token": None, "fid": "a"}, "platform"),
        ({"platform": "apns", "token": None, "fid": "a" * 64}, "token"),
        ({"sandbox": "perhaps"}, "sandbox"),
        ({"name": "x" * 300}, "name"),
    ],
)
def test_bad_registration_names_the_field(ana, fcm, apns, given, field):
    with pytest.raises(InvalidInput) as refused:
        devices.register(Inbox(ana).key, {"platform": "fcm", "token": "a:b"} | given)
    assert (refused.value.field, Device.objects.count()) == (field, 0)


def test_app_is_registered_reached_and_removed_by_its_installation_id(ana, fcm, client):
    fid = fcm.install_with_fid()
    client.force_login(ana)
    answers = [client.post(URL, {"platform": "fcm", "fid": fid}) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [201, 200]
    assert fid not in client.get(URL).text
    tell(ana)
    assert [(message["fid"], "token" in message) for message in fcm.messages(fid)] == [(fid, False)]
    client.delete(URL, {"fid": fid}, content_type="application/json")
    assert not Device.objects.exists()


@pytest.mark.parametrize("field", ["replaces", "token"])
def test_app_that_moves_to_an_installation_id_stays_one_device(ana, fcm, field):
    token, fid = install(fcm, ana), fcm.install_with_fid()
    Pushed.send(ana, payload={"words": "Waiting"})
    _device, created = devices.register(Inbox(ana).key, {"platform": "fcm", "fid": fid, field: token})
    run_jobs()
    tell(ana)
    assert (created, [request.to for request in fcm.accepted]) == (False, [fid, fid])


def test_platform_that_is_not_set_up_is_refused(ana, fcm):
    with pytest.raises(InvalidInput, match="apns is not set up"):
        devices.register(Inbox(ana).key, {"platform": "apns", "token": "a" * 64})


def test_token_belongs_to_the_last_user_and_can_be_renewed(ana, ben, either):
    token = install(either, ana)
    Pushed.send(ana, payload={"words": "For Ana"})
    devices.register(Inbox(ben).key, {"platform": platform_of(either), "token": token})
    renewed = install(either, ben, replaces=token)
    tell(ben)
    assert [request.to for request in either.requests] == [renewed]


def test_tokens_stay_out_of_the_log_and_the_export_and_go_with_their_user(ana, either, client, caplog):
    token = install(either, ana)
    either.answer = 400
    tell(ana)
    client.force_login(ana)
    export = b"".join(client.get("/notifications/export")).decode()
    assert f"{token[:6]}" in export
    assert token[:12] not in f"{export} {caplog.text} {list(Delivery.objects.values())}"
    ana.delete()
    run_jobs()
    assert (Device.objects.count(), Delivery.objects.count()) == (0, 0)


def test_checks_name_a_bad_setting_or_key(fcm, apns, configure, tmp_path):
    file = tmp_path / "account.json"
    file.write_text(json.dumps(fcm.credentials()))
    google, apple = fcm.settings["FCM"], apns.settings["APNS"]
    configure(FCM=google | {"CREDENTIALS": file})
    assert errors() == []
    configure(FCM="account.json", APNS=apple | {"TOPIC": ""})
    assert [id for id, _text in errors()] == ["notifications.E042"] * 2
    for bad in (
        tmp_path / "missing",
        apple["KEY"],
        {"project_id": "p"},
        fcm.credentials() | {"private_key": "x"},
    ):
        configure(FCM=google | {"CREDENTIALS": bad}, APNS=apple | {"KEY": file})
        assert [id for id, _text in errors()] == ["notifications.E043"] * 2


def test_checks_name_a_sandbox_key_that_is_unusable_or_has_no_id(apns, configure, tmp_path):
    apple = apns.settings["APNS"]
    for given in (
        {"SANDBOX_KEY": apple["KEY"]},
        {"SANDBOX_KEY": tmp_path / "missing", "SANDBOX_KEY_ID": "A"},
    ):
        configure(APNS=apple | given)
        assert [(id, "The SANDBOX_KEY of" in text) for id, text in errors()] == [("notifications.E043", True)]


@pytest.mark.parametrize(("platform", "package"), [("fcm", "google.auth.exceptions"), ("apns", "jwt")])
def test_missing_extra_is_named_and_pushes_wait_for_it(ana, request, monkeypatch, fate, platform, package):
    install(request.getfixturevalue(platform), ana)
    monkeypatch.delitem(sys.modules, f"notifications.delivery.channels.push.{platform}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    tell(ana)
    [(id, text)] = errors()
    assert (id, package in text, fate()) == ("notifications.E041", True, "paused")


@pytest.mark.parametrize("error", ["QUOTA_EXCEEDED", "PROJECT_QUOTA"])
def test_one_device_over_its_quota_delays_no_other(ana, ben, fcm, clock, error):
    busy, calm = install(fcm, ana), install(fcm, ben)
    fcm.answers[busy] = [error]
    for _ in range(2):
        tell(ana)
        tell(ben)
    assert (len(fcm.requests), len(fcm.messages(calm))) == (3, 2)
    clock.run_after(minutes=2)
    assert len(fcm.messages(busy)) == 1


def test_quota_of_the_whole_project_pauses_fcm(fcm, clock):
    (people, _tokens), fcm.answer = crowd(fcm, 5), "PROJECT_QUOTA"
    for person in people:
        tell(person)
    assert (len(fcm.requests), health().lanes["push:fcm/v1"].paused) == (3, True)
    fcm.answer = fcm.usual_answer
    clock.run_after(minutes=2)
    assert len(fcm.accepted) == 5
