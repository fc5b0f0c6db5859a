"""Tenants through the API, the pages and both streams."""

import json
import re
from contextlib import closing
from itertools import product

import httpx
import pytest
from django.contrib.auth.models import Group
from django.contrib.sessions.models import Session
from django.urls import URLResolver, resolve
from websockets.exceptions import InvalidStatus

from notifications import Actor, Inbox, set_default, set_wording, urls, watch_token
from notifications.api.access import inbox_tag
from notifications.delivery.channels.email.unsubscribing import Unsubscription
from tests.live.clients import Events, Socket, uvicorn_in_a_thread
from tests.support.credentials import cookie_headers, jwt_headers
from tests.support.tenancy import Workspaces, confine
from tests.support.types.api import Petition
from tests.support.types.engine import Cheered, Hello
from tests.support.waiting import TIMEOUT

RED = {"X-Workspace": "red"}
OTHER = "secretco"  # Everything of this tenant holds the word "secret".
LATER = "2999-01-01T00:00Z"


@pytest.fixture
def server(settings, transactional_db):
    confine(settings)
    with uvicorn_in_a_thread(recheck=0.1) as running:
        yield running


def test_request_that_is_not_confined_may_narrow_itself_and_sees_all_counts(api, ana):
    for tenant in (None, "red", "blue", "blue"):
        Hello.send(ana, tenant=tenant)
    counts = {"red": 1, "blue": 2}
    assert api.get("/unread-count").json() == {"count": 4, "version": 4, "tenants": counts}
    assert api.get("/unread-count?tenant=").json()["count"] == 4
    for path in ("?tenant=red", "/changes?since=0&tenant=red"):
        body = api.get(path).json()
        assert (body["unread_count"], body["tenants"]) == (2, counts)
    assert "tenant=blue" in api.get("?tenant=blue&limit=1").json()["next"]
    assert 'data: {"count": 2, "tenants": ' in api.get("/events?tenant=red").text

    state = api.post("/read-all", {"tenant": "red"}).json()
    assert (state["unread_count"], state["tenants"]) == (0, {"blue": 2})
    for path in ("", "/events"):
        assert api.get(f"{path}?tenant={'x' * 256}").json()["errors"][0]["field"] == "tenant"


def test_streams_that_are_not_confined_carry_all_counts(server, ana):
    login, query = jwt_headers(ana), "?tenant=red"
    with (
        closing(Events(server, login)) as whole,
        closing(Events(server, login, f"/api/notifications/events{query}")) as stream,
        closing(Socket(server, login, f"/ws/notifications{query}")) as socket,
    ):
        assert (whole.data(), stream.data()) == ({"count": 0}, {"count": 0, "tenants": {}})
        assert socket.frame()["tenants"] == {}
        assert whole.response.headers["X-Inbox"] != stream.response.headers["X-Inbox"]

        Hello.send(ana, tenant="blue")
        assert whole.data() == {"count": 1, "tenants": {"blue": 1}}
        assert stream.data() == {"count": 0, "tenants": {"blue": 1}}
        assert socket.frame() == {
            "type": "TENANT_COUNTS",
            "unseenCount": 0,
            "version": 1,
            "tenants": {"blue": 1},
        }
        Hello.send(ana, tenant="red")
        frame = socket.frame()
        assert (frame["notification"]["tenant"]["id"], frame["tenants"]) == ("red", {"blue": 1, "red": 1})


def test_request_is_refused_when_current_raises_or_another_tenant_is_asked_for(server, ana):
    Hello.send(ana, tenant=OTHER)
    login = {**cookie_headers(ana), **RED}

    def assert_refused(query):
        for path in (
            "/api/notifications",
            "/api/notifications/events",
            "/notifications",
            "/notifications/export",
        ):
            response = httpx.get(server.url + path + query, headers=login, timeout=TIMEOUT)
            assert (response.status_code, "says hello" in response.text) == (403, False), path
        with pytest.raises(InvalidStatus, match="403"):
            Socket(server, login, f"/ws/notifications{query}", origin=server.url)

    assert_refused(f"?tenant={OTHER}")
    with closing(Socket(server, login, "/ws/notifications?tenant=red", origin=server.url)) as socket:
        assert socket.frame()["unseenCount"] == 0
        type(ana).objects.update(last_name="red")
        assert socket.close_frame().code == 4401
    assert_refused("")


def test_stream_ends_when_its_tenant_changes_and_keeps_no_idle_login_alive(
    server, settings, monkeypatch, ana
):
    settings.SESSION_SAVE_EVERY_REQUEST = True
    login = {**cookie_headers(ana), **RED}
    expiry = Session.objects.get().expire_date
    with closing(Socket(server, login, origin=server.url)) as socket:
        assert socket.frame()["type"] == "HELLO"
        monkeypatch.setattr(Workspaces, "current", lambda self, request: "blue")
        assert socket.close_frame().code == 4409
    assert Session.objects.get().expire_date == expiry


def test_confined_stream_signs_nobody_out_after_the_secret_key_rotates(server, settings, ana):
    login = {**cookie_headers(ana), **RED}
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "new" * 20
    with closing(Events(server, login)) as stream:
        assert stream.count() == 0
        assert stream.response.cookies["sessionid"] == Session.objects.get().session_key


def route_names(patterns=urls.urlpatterns):
    """Each route's name, with each of its methods if it is the API's. One with no name must be another's alias."""
    flat = [
        route for one in patterns for route in (one.url_patterns if isinstance(one, URLResolver) else [one])
    ]
    views = {getattr(route.callback, "cls", route.callback) for route in flat if route.name}
    for route in flat:
        view = getattr(route.callback, "cls", route.callback)
        if route.name == "api-events":  # It only describes `events`, which has the same path.
            continue
        if not route.name:
            assert view in views or view.__name__ == "NoRoute", route
        elif hasattr(route.callback, "cls"):
            yield from (
                (route.name, method.upper())
                for method in view.http_method_names
                if hasattr(view, method) and method != "head"
            )
        else:
            yield route.name, None


class Walk:
    """Ana is in two tenants, and calls as a request that is confined to "red"."""

    def __init__(self, server, ana):
        self.server, self.ana, self.covered = server, ana, set()
        self.login = cookie_headers(ana)
        self.http = httpx.Client(base_url=server.url, headers={**self.login, **RED}, timeout=TIMEOUT)
        self.other = Inbox(ana, tenant=OTHER)
        secret = {"tenant": OTHER, "actor": Actor("secret"), "topic": "secret", "payload": {"note": "secret"}}
        for notification_type in (Hello, Hello, Hello, Hello, Cheered, Cheered, Petition):
            notification_type.send(ana, **secret)
        items = self.other.page().items
        self.ids, self.bundle = [str(item.id) for item in items], items[1].bundle_key
        self.other.archive(self.ids[3:4])
        self.other.snooze(self.ids[4:5], items[0].created_at.replace(year=2999))
        self.other.delete(self.ids[5:6])
        self.other.set_preference("optional", "push", enabled=True, topic="secret")
        self.mute = self.other.mute(topic="secret too")
        self.other.watch(Group.objects.create(name="secret"))
        [self.watch] = self.other.watches().items
        set_default(OTHER, "hello", "inbox", enabled=True, locked=True)
        for notification_type in (Hello, Cheered, Petition):
            set_wording(notification_type, "body", "secret", language="en", tenant=OTHER)
        self.before = self.state_of_other()

    def state_of_other(self):
        pages = [self.other.page(**{name: True}).items for name in ("unread", "archived", "snoozed")]
        own = [[item for item in page if item.tenant] for page in pages]
        return (
            own,
            Inbox(self.ana).unread_by_tenant()[OTHER],
            self.other.preferences(chosen=True),
            self.other.mutes(),
            self.other.watches(),
        )

    def assert_clean(self, text, *context, named=""):
        assert "secret" not in text.lower(), context
        assert '"tenants"' not in text, context
        assert not any(id in text for id in self.ids if id != named), context
        assert self.state_of_other() == self.before, context

    def call(self, method, path, *, status=(200,), **options):
        response = self.http.request(method, path, **options)
        match = resolve(path.partition("?")[0])
        self.covered |= {(match.url_name, method), (match.url_name, None)}
        assert response.status_code in status, (method, path, response.text[:300])
        named = next((id for id in self.ids if id in path), "")
        self.assert_clean(response.text + str(response.headers), method, path, named=named)
        return response


def test_confined_request_finds_nothing_of_another_tenant_anywhere(server, ana, subscription):
    walk, api = Walk(server, ana), "/api/notifications"
    call = walk.call
    Cheered.send(ana, tenant="red", actor=Actor("Own"))
    Hello.send(ana)

    # Reading: two notifications, whatever is asked for, and no ETag of the other tenant fits.
    lists = ["", "?bundled=1", "?archived=1", "?snoozed=1", f"?bundle={walk.bundle}", "?type=petition"]
    for path in [*lists, "/changes?since=0", "/unread-count", "/preferences", "/mutes", "/watches"]:
        tags = [walk.http.get(api + path, headers={"X-Workspace": OTHER}).headers["ETag"]]
        tags.append(httpx.get(server.url + api + path, headers=walk.login, timeout=TIMEOUT).headers["ETag"])
        body = call("GET", api + path, headers={"If-None-Match": ", ".join(tags)}).json()
        assert body.get("unread_count", 2) == body.get("count", 2) == 2, path
        assert all(item.get("bundle_size", 1) == 1 for item in body.get("results", []))
    for path in ("/settings", "/push/key", "/push/subscriptions", "/gone-addresses"):
        call("GET", api + path)
    for query in ("", "?unread=1", "?archived=1", "?snoozed=1", f"?bundle={walk.bundle}"):
        assert set(re.findall(r'data-count="(\d+)"', call("GET", f"/notifications{query}").text)) == {"2"}
    call("GET", "/notifications", headers={"Notifications-List-Only": "panel"})
    for path in ("preferences", "export", "push/worker.js", "push/state"):
        call("GET", f"/notifications/{path}")

    # An id of the other tenant is unknown.
    for id in walk.ids:
        for method, path, body in [
            *(("GET", path, None) for path in ("", "/deliveries")),
            *(
                ("POST", f"/{path}", None)
                for path in ("read", "unread", "archive", "unarchive", "undo", "actions/grant")
            ),
            ("POST", "/snooze", {"until": LATER}),
            ("POST", "/mute", {"what": "actor"}),
            ("POST", "/reply", {"text": "Hello"}),
            ("POST", "/unwatch", None),
            ("DELETE", "", None),
        ]:
            call(method, f"{api}/{id}{path}", json=body, status=[404])
        for method, page in [
            ("GET", "details"),
            *product(["GET", "POST"], ["open", "answer/grant", "reply", "unwatch"]),
        ]:
            assert (
                call(method, f"/notifications/{id}/{page}", status=[302])
                .headers["Location"]
                .startswith("/notifications")
            )
        presses = dict.fromkeys(["read", "unread", "archive", "delete", "mute-actor"], id)
        for name, value in (presses | {"answer": f"{id}/grant", "undo": f"single/{id}"}).items():
            call("POST", "/notifications", data={name: value}, status=[302])

    # Both streams, while the other tenant changes.
    with (
        closing(Events(server, {**walk.login, **RED})) as stream,
        closing(Socket(server, {**walk.login, **RED}, origin=server.url)) as socket,
    ):
        seen = [stream.data(), socket.frame()]
        assert seen[0]["count"] == seen[1]["unseenCount"] == 2
        for change in (walk.other.mark_read, walk.other.mark_unread):
            change(walk.ids[:1])
            assert stream.data() == {"count": 2}
        walk.before = walk.state_of_other()
        Hello.send(ana, tenant="red")
        seen += socket.until(Inbox(ana).version)
        assert [frame["type"] for frame in seen[1:]] == ["HELLO", "NOTIFICATION_CREATED"]
        walk.assert_clean(json.dumps(seen))
    walk.covered.add(("events", None))
    call("GET", "/ws/notifications", status=[426])

    # Writing leaves the other tenant as it was.
    own = str(Inbox(ana, tenant="red").page(types=[Cheered]).items[0].id)
    call("POST", f"{api}/{own}/archive?bundled=1")
    call("POST", f"{api}/read", json={"ids": walk.ids, "bundled": True})
    call("POST", f"{api}/read-all")
    choice = {"type": "optional", "channel": "push", "enabled": False}
    call("POST", f"{api}/preferences", json={"preferences": [choice]})
    call("PATCH", f"{api}/settings", json={"timezone": "UTC"})
    call("POST", f"{api}/mutes", json={"channel": "email"})
    call("DELETE", f"{api}/mutes", json={"id": walk.mute.id})
    call("POST", f"{api}/watches", json={"token": watch_token(ana, ana)})
    call("DELETE", f"{api}/watches", json={"id": walk.watch.id})
    call("POST", "/notifications/watch", data={"inbox": inbox_tag(ana.pk, OTHER)}, status=[403])
    device = call("POST", f"{api}/push/subscriptions", json=subscription(), status=[201]).json()
    call("POST", "/notifications/devices", data={"remove": device["id"]}, status=[302])
    call("POST", "/notifications", data={"undo": f"mute/{walk.mute.id}"}, status=[302])
    shown = re.search(r'name="shown" value="([^"]+)"', call("GET", "/notifications/preferences").text)[1]
    call("POST", "/notifications/preferences", data={"shown": shown, "unmute": walk.mute.id}, status=[302])
    token = Unsubscription(user=ana.pk, types=["optional"], tenant="red").token()
    call("POST", f"/notifications/unsubscribe/{token}", data={"all": "1"})
    call("DELETE", f"{api}/push/subscriptions", json={"id": device["id"]})
    call("POST", f"{api}/gone-addresses/restore", json={"id": 1})
    call("DELETE", api)

    assert set(route_names()) - walk.covered == set()


def test_confined_request_lists_and_ends_general_mutes_and_names_only_what_it_shows(api, ana, settings):
    confine(settings)
    Inbox(ana).mute(topic="secret")
    Hello.send(ana, actor=Actor("Cy"))
    made = api.post(f"/{Inbox(ana).page().items[0].id}/mute", {"what": "actor"}, **RED).json()
    assert Hello.send(ana, actor=Actor("Cy")).created == 0
    Inbox(ana).clear()
    listed = api.get("/mutes", **RED)
    assert [one["name"] for one in listed.json()["results"]] == ["Cy", "Muted from elsewhere"]
    assert "secret" not in listed.text
    assert len(api.delete(f"/mutes?id={made['id']}", **RED).json()["results"]) == 1


def test_muting_the_tenant_that_a_notification_is_about_mutes_all_of_it(api, ana):
    group = Group.objects.create(name="Acme")
    Hello.send(ana, subject=group, tenant=group)
    made = api.post(f"/{Inbox(ana).page().items[0].id}/mute", {"what": "subject"}).json()
    assert (made["kind"], Hello.send(ana, tenant=group).created, Hello.send(ana).created) == ("tenant", 0, 1)
