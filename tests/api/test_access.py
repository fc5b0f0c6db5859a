"""Ben, and someone who is not signed in, against each route of Ana's."""

from importlib import import_module
from uuid import uuid4

import pytest
from django.contrib.auth.models import Group
from django.test import Client

from notifications import Inbox, watch_token
from notifications.api import routes
from notifications.delivery import devices
from tests.support.credentials import cookie_headers
from tests.support.types.engine import Cheered, Hello

DEVICES = "/push/subscriptions"


def every_call():
    """Taken from the declarations, so that a new route is covered without being listed."""
    import_module("notifications.urls")
    for route in routes.routes:
        if route.name not in ("events", "websocket"):  # tests/live has the streams.
            yield route.method.upper(), route.path.removeprefix(routes.API)


CALLS = list(every_call())
WRITES = [call for call in CALLS if call[0] != "GET"]


class Ana:
    """Has one of everything. What must not leak holds the word "secret"."""

    def __init__(self, user, api, subscription):
        self.inbox, self.subscription = Inbox(user), subscription
        for kind in (Hello, Cheered, Hello):
            kind.send(user, key=str(uuid4()), payload={"note": "secret"})
        self.ids = api.ids()
        self.inbox.archive(self.ids[:1])
        self.inbox.mark_read(self.ids[2:])
        self.inbox.set_preference("optional", "push", enabled=True, topic="secret")
        self.inbox.configure(timezone="Asia/Tokyo")
        self.mute = self.inbox.mute(topic="secret")
        self.inbox.watch(Group.objects.create(name="secret"))
        self.token = watch_token(user, user)
        self.watch = self.inbox.watches().items[0]
        self.device = api.post(DEVICES, subscription("secret")).json()

    def state(self):
        inbox = self.inbox
        registered = [device.as_json() for device in devices.of(inbox.key)]
        chosen = inbox.preferences(chosen=True), inbox.settings(), inbox.mutes(), inbox.watches()
        return inbox.changes(0), chosen, registered

    def request(self, client, method, path, id):
        """A valid request that names as much of Ana's as it can."""
        naming = {"user": self.inbox.user.pk, "username": "ana", "bundled": True}
        body = {
            ("POST", "/read"): {"ids": self.ids, **naming},
            ("POST", "/<id>/snooze"): {"until": "2999-01-01T00:00Z", **naming},
            ("POST", "/preferences"): {
                "preferences": [{"type": "hello", "channel": "inbox", "enabled": False}],
                **naming,
            },
            ("POST", "/<id>/mute"): {"what": "actor"},
            ("POST", "/gone-addresses/restore"): {"id": 1},
            ("POST", "/mutes"): {"topic": "other"},
            ("DELETE", "/mutes"): {"id": self.mute.id},
            ("POST", "/<id>/reply"): {"text": "Hello"},
            ("POST", "/watches"): {"token": self.token},
            ("DELETE", "/watches"): {"id": self.watch.id},
            ("PATCH", "/settings"): {"timezone": "UTC"},
            ("POST", DEVICES): {**self.subscription("other"), "replaces": self.device["endpoint"], **naming},
            ("DELETE", DEVICES): {"id": self.device["id"], **naming},
        }.get((method, path))
        query = f"?since=0&user={self.inbox.user.pk}" if method == "GET" else ""
        return client.request(method, path.replace("<id>", id).replace("<name>", "grant") + query, body)


@pytest.fixture
def hers(ana, api, subscription):
    return Ana(ana, api, subscription)


def test_every_route_is_covered():
    assert len(CALLS) == 35


def test_ben_neither_reads_nor_changes_what_is_anas(hers, caller, ben):
    Cheered.send(ben)  # The same bundle key as hers.
    before, client = hers.state(), caller(ben)
    hers.token = watch_token(ben, hers.inbox.user)  # Her own token is refused outright.
    for method, path in CALLS:
        for id in hers.ids if "<id>" in path else hers.ids[:1]:
            response = hers.request(client, method, path, id)
            if "<id>" in path:
                unknown = hers.request(client, method, path, str(uuid4()))
                assert (response.status_code, response.content) == (404, unknown.content), (method, path)
            else:
                assert response.status_code in (200, 201), (method, path, response.text)
                assert not any(word in response.text for word in ("secret", "Tokyo", *hers.ids))
        assert hers.state() == before, (method, path)
    assert client.delete(DEVICES, {"endpoint": hers.device["endpoint"]}).status_code == 200
    assert hers.state() == before


def test_same_key_gives_ben_no_hold_on_anas_copy(api, caller, ana, ben):
    Hello.send([ana, ben], key="shared")
    (id,) = api.ids()
    assert caller(ben).delete(f"/{id}").status_code == 404
    caller(ben).post("/read", {"ids": [id]})
    assert (Inbox(ana).unread_count, Inbox(ben).unread_count) == (1, 1)


@pytest.mark.parametrize("who", ["nobody", "a bad token", "deactivated"])
def test_each_route_needs_a_user(hers, caller, ben, who):
    client = caller(None if who == "nobody" else ben)
    if who == "a bad token":
        client.client.defaults["HTTP_AUTHORIZATION"] += "x"
    ben.is_active = who != "deactivated"
    ben.save()
    for method, path in CALLS:
        response = hers.request(client, method, path, hers.ids[0])
        assert (response.status_code, response["WWW-Authenticate"]) == (401, 'Bearer realm="api"')
        assert set(response.json()) == {"code", "detail", "errors"}


def test_each_write_by_cookie_needs_the_csrf_token(hers, caller, ana):
    client, headers, before = caller(None), cookie_headers(ana), hers.state()
    client.client = Client(enforce_csrf_checks=True, headers={"Cookie": headers["Cookie"]})
    for method, path in WRITES:
        assert hers.request(client, method, path, hers.ids[1]).status_code == 403, (method, path)
    assert hers.state() == before

    assert client.form("/read-all", f"csrfmiddlewaretoken={headers['X-CSRFToken']}").status_code == 200
    assert client.post(f"/{hers.ids[1]}/unread", **headers).json()["unread_count"] == 1
    assert client.post("/read-all", Origin="https://elsewhere.invalid", **headers).status_code == 403


def test_no_get_changes_anything_and_each_takes_a_slash(hers, api):
    before = hers.state()
    for method, path in CALLS:
        plain, slashed = (hers.request(api, "GET", path + end, hers.ids[1]) for end in ("", "/"))
        assert plain.status_code == (200 if ("GET", path) in CALLS else 405), (method, path)
        assert (slashed.status_code, slashed.content) == (plain.status_code, plain.content)
        assert plain["Cache-Control"] == "private, no-cache"
    assert hers.state() == before
    assert api.post(f"/{hers.ids[1]}/read/").json()["unread_count"] == 0
