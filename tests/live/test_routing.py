"""Where the streams are, and that everything else gets past them."""

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from notifications import conf
from tests.support.credentials import cookie_headers, jwt_headers
from tests.support.types.engine import Hello
from tests.support.waiting import TIMEOUT


@pytest.mark.parametrize(
    ("prefix", "root"), [("", ""), ("/teams/blue", ""), ("/de/local", ""), ("/site/teams/blue", "/site")]
)
def test_streams_are_under_any_prefix(host, events, socket, ana, prefix, root):
    login = {**jwt_headers(ana), "Daphne-Root-Path": root}
    streams = [events(host, login, f"{prefix}/api/notifications/events{slash}") for slash in ("", "/")]
    clients = [socket(host, login, f"{prefix}/ws/notifications{slash}") for slash in ("", "/")]
    for count in (0, 1):
        assert [stream.count() for stream in streams] == [count, count]
        assert [client.frame()["unseenCount"] for client in clients] == [count, count]
        Hello.send(ana, actor=ana)


@pytest.mark.parametrize("path", ["/api/events", "/api/events/", "/badge", "/badge/"])
def test_any_route_to_the_view_is_a_stream_with_heartbeats(host, events, ana, path):
    stream = events(host, cookie_headers(ana), path)
    assert stream.count() == 0
    assert stream.block() == {"": ""}


def test_hosts_own_sockets_pass_through(host, socket, ana):
    for path in ("/ws/chat", "/elsewhere/ws/notifications"):
        client = socket(host, jwt_headers(ana), path)
        client.connection.send("[1]")
        assert client.frame() == [1]


def test_unknown_socket_is_refused_where_the_host_has_none(web, socket):
    with pytest.raises(InvalidStatus, match="403"):
        socket(web, {}, "/ws/chat")


def test_page_of_another_origin_is_left_to_the_middleware(web, events, ana):
    stream = events(web, {**jwt_headers(ana), "Origin": "https://app.test"})
    assert "X-Frame-Options" in stream.response.headers
    assert (stream.count(), stream.count()) == (0, None)


def test_under_wsgi_the_view_answers_one_event(client, ana):
    assert client.get("/api/notifications/events").status_code == 401
    Hello.send(ana, actor=ana)
    response = client.get("/api/notifications/events/", headers=jwt_headers(ana))
    retry, event, rest = response.text.split("\n\n")
    assert retry.startswith("retry: ")
    assert (event, rest) == ('event: notifications.unread\nid: 1\ndata: {"count": 1}', "")
    assert response["Content-Type"] == "text/event-stream"
    assert response["Cache-Control"] == "private, no-cache"
    assert client.post("/api/notifications/events").status_code == 405


def test_body_limit_holds_on_our_routes_only(host, ana):
    ours = f"{host.url}/api/notifications/read"
    most = b'{"ids": []}'.ljust(conf.MAX_BODY_BYTES)
    headers = {**jwt_headers(ana), "Content-Type": "application/json"}
    with httpx.Client(headers=headers, timeout=TIMEOUT) as http:
        assert http.post(ours, content=most).status_code == 200
        for body in (most + b" ", iter([most, b" "])):
            response = http.post(ours, content=body)
            assert (response.status_code, response.json()["code"]) == (413, "too_large")
            assert "X-Frame-Options" not in response.headers  # Django never saw it.
        assert http.post(f"{host.url}/upload", content=most + b" ").text == str(len(most) + 1)
