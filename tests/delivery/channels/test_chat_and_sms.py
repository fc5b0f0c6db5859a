"""Slack, Twilio and Apprise."""

import sys

import pytest

from notifications import Address, Inbox, InvalidInput, Links, health
from notifications.delivery import Apprise, Slack, Twilio
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.https_server import HANG, HANG_UP, HttpsServer, Request
from tests.support.types.delivery import Paged
from tests.support.vendors import Proxy, SlackService, TwilioService

pytestmark = pytest.mark.usefixtures("clock")

NUMBER = "+15005550010"


class Chat(Slack):
    pass


class Sms(Twilio):
    account_sid, auth_token, sender = (
        TwilioService.account_sid,
        TwilioService.auth_token,
        TwilioService.sender,
    )
    url = None

    def addresses(self, user):
        return [NUMBER] if user.username == "ana" else []


class JsonReceiver(HttpsServer):
    async def handle(self, http):
        return await self.respond(http, Request(http.path, http.headers, await http.read()))


@pytest.fixture
def slack(offer, monkeypatch):
    offer("chat", Chat)
    with SlackService() as service:
        monkeypatch.setattr(Chat, "private_hosts", [service.host])
        yield service


@pytest.fixture
def twilio(offer, monkeypatch):
    offer("sms", Sms)
    with TwilioService() as service:
        monkeypatch.setattr(Sms, "url", service.url)
        yield service


@pytest.fixture
def linked(monkeypatch):
    monkeypatch.setattr(Paged, "links", lambda self, item: Links("/there?a=1&b=2"))


def tell(to, words="Hello", **options):
    Paged.send(to, payload={"words": words}, **options)
    run_jobs()


def test_slack_gets_text_that_pings_nobody(slack, linked):
    tell(Address("chat", slack.install()), "<!channel> <https://example.com|*x*> &", tenant="<@U1>")
    [post] = slack.accepted
    assert post.json["text"] == (
        "&lt;@U1&gt;: &lt;!channel&gt; &lt;https://example.com|*x*&gt; &amp;\nhttp://testserver/there?a=1&amp;b=2"
    )
    assert post.json["mrkdwn"] is False


def test_long_text_for_slack_is_cut_between_entities(slack):
    tell(Address("chat", slack.install()), "&" * 5000)
    assert slack.accepted[0].json["text"] == "&amp;" * 799 + "…"


SLACK_FATES = {"rate_limited": "paused", "rollup_error": "retried"} | dict.fromkeys(
    [
        "invalid_payload",
        "no_text",
        "too_many_attachments",
        "action_prohibited",
        "invalid_token",
        "posting_to_general_channel_denied",
    ],
    "failed refused",
)


@pytest.mark.parametrize("error", SlackService.ERRORS)
def test_each_error_of_slack(slack, fate, error):
    slack.answer = error
    tell(Address("chat", slack.install()))
    assert fate() == SLACK_FATES.get(error, "failed address_gone")


def test_one_workspaces_rate_limit_holds_up_no_other(slack, clock):
    busy, other = slack.install(), slack.install()
    slack.answers[busy] = [("rate_limited", {"Retry-After": "120"})]
    tell(Address("chat", busy))
    tell(Address("chat", other))
    clock.run_after(seconds=119)
    assert [post.to for post in slack.accepted] == [other]
    clock.run_after(seconds=30)
    assert [post.to for post in slack.accepted] == [other, busy]


def test_slack_is_guarded_like_a_webhook(slack, monkeypatch, fate):
    hook = Address("chat", slack.install())
    Paged.send(hook, payload={"words": "Hello"})
    monkeypatch.setattr(Chat, "private_hosts", [])
    with pytest.raises(InvalidInput, match="public internet"):
        tell(hook)
    run_jobs()
    assert (fate(), slack.requests) == ("failed refused", [])


def test_sms_has_the_text_and_the_link_and_no_number_is_no_failure(ana, ben, twilio, linked, outcomes):
    tell([ana, ben], "Hello & =+")
    assert twilio.texts(NUMBER) == ["Hello & =+\nhttp://testserver/there?a=1&b=2"]
    assert (outcomes(ben, "sms"), health().failed_deliveries) == ([("not_sent", "no_address")], 0)


def test_sms_goes_through_the_proxy_from_a_messaging_service(ana, twilio, monkeypatch):
    monkeypatch.setattr(Sms, "sender", "MG" + "0" * 32)
    with Proxy(twilio) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        tell(ana)
    assert (len(proxy.requests), set(twilio.accepted[0].form)) == (1, {"To", "MessagingServiceSid", "Body"})


def test_number_is_one_address_however_it_is_typed(twilio):
    tell([Address("sms", typed) for typed in (NUMBER, " +1 (500) 555-0010 ", "001.500.555.0010")])
    assert twilio.texts(NUMBER) == ["Hello"]


@pytest.mark.parametrize(
    "number", ["", "5005550010", "+0123456789", "+12", "+1" + "2" * 15, "+1500555001²", "call"]
)
def test_malformed_number_is_refused_at_the_call(twilio, number):
    with pytest.raises(InvalidInput):
        tell(Address("sms", number))


def test_long_sms_is_shortened_to_two_segments(ana, twilio):
    tell(ana, "a" * 5000)
    assert twilio.texts(NUMBER) == ["a" * 303 + "..."]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        *((code, "failed address_gone") for code in (21211, 21610, 21614)),
        *((code, "paused") for code in (20003, 20404, 20429, 21212, 21606, 21611)),
        *((code, "failed refused") for code in (21408, 21612, 21617)),
        (20503, "retried"),
    ],
)
def test_each_error_of_twilio(ana, twilio, fate, code, expected):
    twilio.answer = code
    tell(ana)
    assert fate() == expected
    assert NUMBER[2:] not in str(list(Delivery.objects.values("detail", "label")))


@pytest.mark.parametrize("fault", [HANG, HANG_UP, 20500, 504])
def test_sms_with_an_unknown_outcome_is_not_repeated(ana, twilio, clock, fate, request, fault):
    if fault == HANG:
        request.getfixturevalue("impatient")
    twilio.answers[NUMBER] = [fault]
    tell(ana)
    clock.run_after(hours=1)
    assert (len(twilio.requests), fate().split()[0]) == (1, "failed")


def test_wrong_auth_token_loses_no_sms(ana, twilio, monkeypatch, clock):
    with monkeypatch.context() as patch:
        patch.setattr(Sms, "auth_token", "wrong")
        tell(ana)
    clock.run_after(minutes=10)
    assert (twilio.texts(NUMBER), Inbox(ana).unread_count) == (["Hello"], 1)


def test_check_names_what_twilio_lacks():
    [error] = Twilio().check()
    assert ("account_sid, auth_token, sender" in error.msg, Sms().check()) == (True, [])


def test_apprise_posts_once_it_can_and_its_url_is_not_logged(offer, clock, fate, linked, monkeypatch):
    offer("other", Apprise)
    with JsonReceiver() as receiver, Proxy(receiver) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        receiver.answers["/secret"] = [500]
        tell(Address("other", f"jsons://{receiver.host}/secret"), "<!here> @everyone a@example.com")
        assert fate() == "retried"
        clock.run_after(minutes=1)
    [post] = receiver.accepted
    assert (
        post.json["message"] == "<\u200b!here> @\u200beveryone a@example.com\nhttp://testserver/there?a=1&b=2"
    )
    assert (fate(), Delivery.objects.get().label, len(proxy.requests)) == ("sent", "jsons://…", 2)


def test_apprise_call_ends_at_its_own_limit_though_the_worker_could_wait(offer, fate, monkeypatch):
    offer("other", Apprise)
    monkeypatch.setattr("notifications.delivery.channels.apprise.CALL_SECONDS", 0.2)
    with JsonReceiver() as receiver:
        receiver.answer = HANG
        tell(Address("other", f"jsons://{receiver.host}/secret?rto=100"))
    assert (fate(), Delivery.objects.get().detail) == ("retried", "The service did not answer.")


def test_url_that_apprise_does_not_know_is_refused_at_the_call(offer):
    offer("other", Apprise)
    with pytest.raises(InvalidInput, match="Apprise"):
        tell(Address("other", "nothing://at-all"))


def test_check_names_the_missing_extra(monkeypatch):
    assert Apprise().check() == []
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "django-belfry[apprise]" in Apprise().check()[0].hint
