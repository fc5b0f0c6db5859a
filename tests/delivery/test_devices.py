import pytest
from django.contrib.auth import get_user_model
from django.contrib.sessions.models import Session
from django.test import Client

from notifications import Inbox, InvalidInput, conf
from notifications.delivery import devices, vapid
from notifications.models import Delivery, Device, UserSettings
from notifications.testing import run_jobs
from tests.support.credentials import jwt_headers
from tests.support.factories import PASSWORD
from tests.support.push_service import decode, encode
from tests.support.types.delivery import Everywhere, Pushed

URL = "/api/notifications/push/subscriptions"


def register(user, subscription, **options):
    return devices.register(Inbox(user).key, subscription, **options)


def sign_in(browser, user):
    get_user_model().objects.update(is_staff=True)
    form = {"username": user.username, "password": PASSWORD}
    assert browser.post("/admin/login/", form).status_code == 302


def subscribed_browser(user, service):
    browser = Client()
    sign_in(browser, user)
    assert browser.post(URL, service.subscribe().json, content_type="application/json").status_code == 201
    return browser


def test_default_list_takes_the_vendors_services_and_no_lookalike(configure):
    """Only parsed: nothing is stored, so nothing can be called."""
    configure(PUSH_HOSTS=conf.DEFAULTS["PUSH_HOSTS"])

    def is_taken(endpoint):
        try:
            return vapid.is_allowed(devices.parse_endpoint(endpoint)[1])
        except InvalidInput:
            return False

    assert is_taken("https://fcm.googleapis.com/fcm/send/a:b")
    assert is_taken("HTTPS://Web.Push.Apple.com:443/a")
    assert is_taken("https://wns2-par02p.notify.windows.com/w/?token=a%2b")
    for endpoint in (
        "http://fcm.googleapis.com/a",
        "https://fcm.googleapis.com:8443/a",
        "https://fcm.googleapis.com.example/a",
        "https://fcm.googleapis.com@example.com/a",
        "https://example.com\\@fcm.googleapis.com/a",
        "https://example.com/.push.apple.com",
        "https://example.com#.push.apple.com",
        "https://example.com?.push.apple.com",
        "https://notpush.apple.com/a",
        "https://fcm.googleapis.com/a\r\nHost: example.com",
        "https://web.puſh.apple.com/a",
    ):
        assert not is_taken(endpoint), endpoint


def test_bad_subscription_is_a_400_and_is_never_called(ana, service, other_service, configure, client):
    configure(PUSH_HOSTS=[service.host])
    browser, unlisted = service.subscribe(), other_service.subscribe()
    good, keys = browser.json, browser.json["keys"]
    off_the_curve = encode(decode(keys["p256dh"])[:33] + bytes(32))
    odd = [None, 7, [], {}, "", "\0", "\ud800", "é"]
    bad = [
        unlisted.json,
        *(
            good | {"endpoint": one}
            for one in [*odd, good["endpoint"] + "x" * 5000, f"http://{service.host}/"]
        ),
        *(good | {"keys": one} for one in odd),
        *(good | {"keys": keys | {"p256dh": one}} for one in [*odd, off_the_curve, keys["auth"]]),
        *(good | {"keys": keys | {"auth": one}} for one in [*odd, keys["p256dh"]]),
    ]
    client.force_login(ana)
    for subscription in bad:
        assert client.post(URL, subscription, content_type="application/json").status_code == 400, (
            subscription
        )
    Pushed.send(ana, payload={"words": "Hello"})
    run_jobs()
    assert (Device.objects.count(), browser.requests, unlisted.requests) == (0, [], [])


def test_subscribing_twice_or_renewing_leaves_one_device_and_one_push(ana, service):
    old, new = service.subscribe(), service.subscribe()
    padded = old.json | {"keys": {name: key + "=" for name, key in old.json["keys"].items()}}
    assert [register(ana, one)[1] for one in (old.json, padded)] == [True, False]
    Pushed.send(ana, payload={"words": "Hello"})
    register(ana, new.json | {"replaces": old.endpoint})
    run_jobs()
    assert (Device.objects.count(), old.requests, new.titles) == (1, [], ["Hello"])


def test_endpoint_belongs_to_the_last_to_register_it(ana, ben, subscribe):
    shared = subscribe(ana)
    Pushed.send(ana, payload={"words": "For Ana"})
    register(ben, shared.json)
    Pushed.send(ben, payload={"words": "For Ben"})
    run_jobs()
    assert shared.titles == ["For Ben"]


def test_nobody_removes_or_replaces_anothers_device(ana, ben, subscribe, service):
    phone, key = subscribe(ana), Inbox(ben).key
    assert not devices.remove(key, endpoint=phone.endpoint)
    assert not devices.remove(key, id=Device.objects.get().pk)
    register(ben, service.subscribe().json | {"replaces": phone.endpoint})
    assert devices.remove(Inbox(ana).key, endpoint=phone.endpoint)


def test_stalest_of_51_devices_gives_way(ana, subscribe):
    first, second, *_others = (subscribe(ana) for _ in range(50))
    register(ana, first.json)
    subscribe(ana)
    endpoints = {device.endpoint for device in devices.of(Inbox(ana).key)}
    assert (len(endpoints), first.endpoint in endpoints, second.endpoint in endpoints) == (50, True, False)


def test_sign_out_removes_only_that_browsers_device(ana, service):
    laptop, _phone = subscribed_browser(ana, service), subscribed_browser(ana, service)
    Client().post(URL, service.subscribe().json, content_type="application/json", headers=jwt_headers(ana))
    session = laptop.session
    session.cycle_key()
    laptop.cookies["sessionid"] = session.session_key
    laptop.logout()
    assert list(Device.objects.order_by("pk").values_list("endpoint", flat=True)) == [
        browser.endpoint for browser in list(service.browsers.values())[1:]
    ]


@pytest.mark.parametrize("session_expired", [False, True])
def test_another_users_sign_in_removes_the_device(ana, ben, service, session_expired):
    browser = subscribed_browser(ana, service)
    for user, left in ((ana, 1), (ben, 0)):
        if session_expired:
            Session.objects.all().delete()
        sign_in(browser, user)
        assert Device.objects.count() == left


def test_deleting_a_user_removes_devices_settings_and_deliveries(ana, subscribe):
    phone = subscribe(ana)
    Inbox(ana).configure(language="de")
    Everywhere.send(ana, payload={"words": "Hello"})
    ana.delete()
    run_jobs()
    assert [model.objects.count() for model in (Device, UserSettings, Delivery)] == [0, 0, 0]
    assert phone.requests == []
