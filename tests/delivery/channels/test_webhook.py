"""Webhooks, and the guard that keeps a customer's URL off private addresses."""

from base64 import b64encode

import pytest

from notifications import Address, Inbox, InvalidInput
from notifications.delivery import Webhook
from notifications.delivery.channels import http
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.https_server import HANG_UP
from tests.support.types.delivery import Paged
from tests.support.vendors import WEBHOOK_SECRET, Proxy, WebhookReceiver

pytestmark = pytest.mark.usefixtures("clock")

LOOPBACK = ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "127.1", "2130706433"]
OTHER_SECRET = "whsec_" + b64encode(b"x" * 24).decode()


class Hook(Webhook):
    def secrets(self, address):
        return [WEBHOOK_SECRET]


@pytest.fixture
def receiver(offer, monkeypatch):
    offer("hook", Hook)
    with WebhookReceiver() as receiver:
        monkeypatch.setattr(Hook, "private_hosts", [receiver.host])
        yield receiver


def post(url, words="Hello", **options):
    Paged.send(Address("hook", url), payload={"words": words}, **options)
    run_jobs()


def test_each_event_is_one_signed_post_whoever_watches_or_reads(ana, ben, receiver, monkeypatch):
    monkeypatch.setattr(Paged, "addresses", lambda self, event: [Address("hook", f"{receiver.url}/a?b=%2F")])
    for words in ("One", 'Two "<é>"'):
        Paged.publish(payload={"words": words})
    run_jobs()
    bodies = sorted(
        (request.json for request in receiver.accepted_for("/a?b=%2F")), key=lambda one: one["data"]["text"]
    )
    items = Inbox(ana).page().items[::-1]
    assert [(set(body), body["type"]) for body in bodies] == [({"type", "timestamp", "data"}, "paged")] * 2
    for body, item in zip(bodies, items, strict=True):
        assert (body["data"]["text"], body["data"]["event_id"]) == (item.text, item.as_json()["event_id"])
        assert body["timestamp"] == "2027-03-01T12:00:00Z"
    assert (
        len(receiver.requests) == len({request.headers["webhook-id"] for request in receiver.requests}) == 2
    )


@pytest.mark.parametrize("known", [WEBHOOK_SECRET, OTHER_SECRET])
def test_either_secret_verifies_during_a_change(receiver, monkeypatch, fate, known):
    monkeypatch.setattr(Hook, "secrets", lambda self, address: [OTHER_SECRET, WEBHOOK_SECRET])
    receiver.secret = known
    post(receiver.url)
    assert fate() == "sent"


@pytest.mark.parametrize("secrets", [[], ["whsec_c2hvcnQ="], ["not base64!"], WEBHOOK_SECRET])
def test_event_waits_for_a_good_secret(receiver, monkeypatch, clock, fate, secrets):
    with monkeypatch.context() as broken:
        broken.setattr(Hook, "secrets", lambda self, address: secrets)
        post(receiver.url)
    assert (fate(), Delivery.objects.get().reason, receiver.requests) == ("retried", "not_configured", [])
    clock.run_after(minutes=1)
    assert fate() == "sent"


def test_check_names_a_webhook_with_no_secrets():
    assert ([error.id for error in Webhook().check()], Hook().check()) == (["notifications.E044"], [])


@pytest.mark.parametrize("fault", [500, HANG_UP])
def test_retry_keeps_its_id_and_is_signed_anew(receiver, clock, fault):
    receiver.answers["/"] = [fault]
    post(receiver.url)
    clock.run_after(hours=1)
    first, second = receiver.requests
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    assert receiver.accepted == [second]


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([200, 202], "sent"),
        ([301, 307], "failed refused"),
        ([400, 401, 404, 500], "retried"),
        ([410], "failed address_gone"),
        *(([status], "retried") for status in (429, 502, 503, 504)),
    ],
)
def test_each_answer(receiver, fate, statuses, expected):
    for receiver.answer in statuses:
        post(f"{receiver.url}/{receiver.answer}")
        assert fate() == expected


def test_url_that_is_gone_is_not_called_again_and_is_never_logged(receiver, caplog):
    receiver.answers["/secret-path"] = [410]
    for url in (f"{receiver.url}/secret-path", f" {receiver.url.upper()}/secret-path#x\n"):
        post(url)
    assert len(receiver.requests) == 1
    assert "secret-path" not in f"{caplog.text} {list(Delivery.objects.values('label', 'detail', 'lane'))}"


def test_dead_host_pauses_only_its_own_lane(receiver, monkeypatch, fate):
    with WebhookReceiver() as dead:
        monkeypatch.setattr(Hook, "private_hosts", [receiver.host, dead.host])
    post(dead.url)
    assert fate() == "paused"
    post(receiver.url)
    assert fate() == "sent"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.com/a",
        "http://example.com/a",
        "file:///a",
        "https://",
        "https://a..example/",
        "https://user:word@example.com/",
        "https://example.com\\@example.org/",
        "https://example.com:99999/",
        "https://[:::]/",
        "https://example.com/a b",
        "https://example.com/\0",
        "https://example.com/\ud800",
        "https://example.com/" + "a" * 3000,
    ],
)
def test_malformed_url_is_refused(url):
    with pytest.raises(InvalidInput):
        Hook().clean_address(url)


def test_url_has_one_spelling():
    typed = " HTTPS://Bücher.Example:443/Päth?sig=a%2Fb#top "
    assert Hook().clean_address(typed) == "https://xn--bcher-kva.example/P%C3%A4th?sig=a%2Fb"


def test_malformed_url_is_refused_at_the_call(receiver):
    with pytest.raises(InvalidInput, match="https"):
        post(f"http://{receiver.host}/")
    assert not Delivery.objects.exists()


def test_ranges_that_are_public():
    """A pure function: nothing here is connected to."""
    private = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16 169.254.169.254
        172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.1 198.51.100.1 203.0.113.1
        224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:100.64.0.1 64:ff9b::a00:1
        64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1 fc00::1 fd00:ec2::254 fe80::1%lo fec0::1 ff0e::1"""
    public = "1.2.3.4 100.128.0.1 172.15.255.255 172.32.0.1 223.255.255.255 2600::1 ::ffff:1.2.3.4 64:ff9b::102:304"
    assert [address for address in private.split() if http.is_public(address)] == []
    assert [address for address in public.split() if not http.is_public(address)] == []


@pytest.mark.parametrize("host", [*LOOPBACK, "LocalHost.", "app.localhost", "[::1]"])
def test_url_that_is_plainly_private_is_refused_as_it_is_typed(host):
    with pytest.raises(InvalidInput, match="not on the public internet"):
        Hook().clean_address(f"https://{host}/a")


@pytest.mark.parametrize("host", ["localhost.example.com", "1.example.com", "1.2.3.4", "[2600::1]"])
def test_url_that_may_be_public_is_taken(host):
    """Nothing is resolved or connected to."""
    assert Hook().clean_address(f"https://{host}/a") == f"https://{host}/a"


@pytest.fixture
def any_host_is_taken(monkeypatch):
    """So that loopback can stand for a name that turns out to be private only when it is resolved."""
    monkeypatch.setattr(http, "may_be_public", lambda host: True)


@pytest.mark.usefixtures("any_host_is_taken")
@pytest.mark.parametrize("by_proxy", [False, True])
@pytest.mark.parametrize("host", LOOPBACK)
def test_loopback_is_not_called_by_number_or_name(receiver, monkeypatch, fate, host, by_proxy):
    monkeypatch.setattr(Hook, "private_hosts", [])
    with Proxy(receiver) as proxy:
        if by_proxy:
            monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        post(f"https://{host}:{receiver.port}/")
    assert (fate(), receiver.requests, proxy.requests) == ("failed refused", [], [])


@pytest.mark.usefixtures("any_host_is_taken")
def test_listed_host_opens_neither_another_port_nor_a_redirect(receiver, fate):
    with WebhookReceiver() as inner:
        receiver.answer = (307, {"Location": inner.url})
        for url in (receiver.url, inner.url):
            post(url)
            assert fate() == "failed refused"
    assert (len(receiver.requests), inner.requests) == (1, [])


@pytest.mark.usefixtures("any_host_is_taken")
def test_proxy_is_given_the_address_that_was_checked(receiver, monkeypatch, fate):
    monkeypatch.setattr(http, "is_public", lambda address: address == "127.0.0.1")
    with Proxy(receiver) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        post(f"https://localhost:{receiver.port}/")
    assert (fate(), [one.to for one in proxy.requests]) == ("sent", [receiver.host])
    assert receiver.accepted[0].headers["Host"] == f"localhost:{receiver.port}"


@pytest.mark.parametrize(("no_proxy", "expected"), [("", "paused"), ("127.0.0.1", "sent")])
def test_proxy_that_refuses_pauses_the_lane_unless_it_is_left_out(
    receiver, monkeypatch, fate, no_proxy, expected
):
    with Proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.host)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        post(receiver.url)
    assert fate() == expected


def test_one_url_that_is_throttled_holds_up_no_other_on_its_host(receiver, clock):
    receiver.answers["/busy"] = [(429, {"Retry-After": "3600"})]
    for path in ("busy", "calm", "busy", "calm"):
        post(f"{receiver.url}/{path}")
    clock.run_after(minutes=59)
    assert [request.to for request in receiver.requests] == ["/busy", "/calm", "/calm"]
    clock.run_after(minutes=15)
    assert len(receiver.accepted_for("/busy")) == 2


@pytest.mark.parametrize(("resets", "expected"), [(18, "sent"), (1000, "failed unreachable")])
def test_reset_connections_are_retried_for_three_days(receiver, clock, fate, resets, expected):
    receiver.answers["/"] = [HANG_UP] * resets
    post(receiver.url)
    for _ in range(17):
        clock.run_after(hours=4)
    assert fate() == "retried"
    for _ in range(3):
        clock.run_after(hours=4)
    assert (fate(), len({request.headers["webhook-id"] for request in receiver.requests})) == (expected, 1)
