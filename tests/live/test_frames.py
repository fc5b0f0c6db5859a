"""What clients are sent. This process writes, and daphne serves."""

import pytest
from django.db import transaction

from notifications import Inbox
from notifications.models import InboxState
from tests.support.credentials import cookie_headers, jwt_headers
from tests.support.types.engine import Finished, Hello, Started
from tests.support.types.live import Localised, Meddling, Sluggish


def test_event_stream_follows_the_count(web, events, ana, ben):
    Hello.send(ana, actor=ben)
    stream = events(web, cookie_headers(ana))
    assert stream.response.headers["Content-Type"] == "text/event-stream"
    assert stream.response.headers["Cache-Control"] == "private, no-cache"
    assert 2000 <= int(stream.block()["retry"]) <= 6000
    assert stream.block() == {"event": "notifications.unread", "id": "1", "data": '{"count": 1}'}
    Hello.send(ana, actor=ben)
    assert stream.count() == 2
    Inbox(ana).mark_all_read()
    assert stream.count() == 0
    assert stream.versions == [2, 3]


def test_socket_is_greeted_and_told_of_a_notification(web, socket, ana, ben):
    client = socket(web, jwt_headers(ana))
    assert client.frame() == {"type": "HELLO", "unseenCount": 0, "version": 0}
    Hello.send(ana, actor=ben)
    item = Inbox(ana).page().items[0].as_json()
    assert client.frame() == {
        "type": "NOTIFICATION_CREATED",
        "unseenCount": 1,
        "version": 1,
        "notification": item,
    }


@pytest.fixture
def client(web, socket, ana):
    """Ana's socket, past its greeting."""
    client = socket(web, jwt_headers(ana))
    assert client.frame()["type"] == "HELLO"
    return client


def send_and_hear(client, to, kind=Hello, **what):
    kind.send(to, actor=to, **what)
    frame = client.frame()
    assert frame["type"] == "NOTIFICATION_CREATED"
    return frame["notification"]["id"]


def test_seen_frames_tell_one_from_a_batch_from_all(client, ana):
    inbox = Inbox(ana)
    ids = [send_and_hear(client, ana) for _ in range(4)]
    inbox.mark_read(ids[:1])
    assert client.frame() == {"type": "NOTIFICATION_SEEN", "unseenCount": 3, "version": 5, "id": ids[0]}
    inbox.mark_read(ids[1:3])
    frame = client.frame()
    assert sorted(frame.pop("ids")) == sorted(ids[1:3])
    assert frame == {"type": "NOTIFICATIONS_MARKED_SEEN", "unseenCount": 1, "version": 6}
    inbox.mark_all_read()
    assert client.frame() == {"type": "NOTIFICATIONS_ALL_SEEN", "unseenCount": 0, "version": 7}


def test_update_deletion_and_reset(client, ana):
    id = send_and_hear(client, ana, key="k", payload={"n": 1})
    Hello.send(ana, actor=ana, key="k", payload={"n": 2})
    frame = client.frame()
    assert (frame["type"], frame["notification"]["payload"]) == ("NOTIFICATION_UPDATED", {"n": 2})
    Inbox(ana).delete([id])
    assert client.frame() == {"type": "NOTIFICATION_DELETED", "unseenCount": 0, "version": 3, "id": id}
    Inbox(ana).clear()
    assert client.frame() == {"type": "NOTIFICATIONS_RESET", "unseenCount": 0, "version": 4}


def test_retracted_notification_comes_back_as_created(client, ana):
    id = send_and_hear(client, ana, key="k")
    Hello.retract(key="k")
    assert client.frame()["type"] == "NOTIFICATION_DELETED"
    assert send_and_hear(client, ana, key="k") == id


def test_replacement_is_a_deletion_and_then_a_creation(client, ana):
    old = send_and_hear(client, ana, Started, key="race")
    Finished.send(ana, actor=ana, key="race")
    deleted, created = client.until(Inbox(ana).version)
    assert (deleted["type"], deleted["id"]) == ("NOTIFICATION_DELETED", old)
    assert (created["type"], created["unseenCount"]) == ("NOTIFICATION_CREATED", 1)
    # A client that is cut off between the two still learns of the second.
    assert [str(item.id) for item in Inbox(ana).changes(deleted["version"]).changed] == [
        created["notification"]["id"]
    ]


def test_recount_reaches_the_client(client, ana):
    send_and_hear(client, ana)
    InboxState.objects.update(unread_count=7)
    Hello.send(ana, actor=ana)
    assert client.frame()["unseenCount"] == 8
    Inbox(ana).recount()
    assert client.frame() == {"type": "NOTIFICATIONS_RESET", "unseenCount": 2, "version": 3}


def test_rolled_back_send_leaves_no_frame(client, ana):
    with transaction.atomic():
        Started.send(ana, actor=ana, key="race")
        transaction.set_rollback(True)
    Hello.send(ana, actor=ana)
    frame = client.frame()
    assert (frame["version"], frame["notification"]["type"]) == (1, "hello")


def test_burst_ends_on_the_right_count_and_never_steps_back(web, events, client, ana):
    stream = events(web, jwt_headers(ana))
    for _ in range(500):
        Hello.send(ana, actor=ana)
    stream.reach(500)
    assert stream.versions == sorted(set(stream.versions))
    frames = client.until(500)
    assert [frame["version"] for frame in frames] == list(range(1, 501))
    assert len({frame["notification"]["id"] for frame in frames}) == frames[-1]["unseenCount"] == 500


def test_streams_show_nothing_of_another_user(web, events, socket, client, ana, ben):
    stream = events(web, jwt_headers(ben), f"/api/events?user={ana.pk}")
    bens = socket(web, jwt_headers(ben), f"/ws/notifications?user={ana.pk}")
    assert (stream.count(), bens.frame()["version"]) == (0, 0)
    send_and_hear(client, ana)
    send_and_hear(client, ana)
    assert send_and_hear(bens, ben) == str(Inbox(ben).page().items[0].id)
    assert (stream.count(), stream.versions) == (1, [0, 1])


def test_each_client_reads_its_own_language_and_links(web, socket, ana):
    login = jwt_headers(ana)
    clients = [
        socket(web, {**login, "Accept-Language": "de-DE,de;q=0.9"}),
        socket(web, {**login, "Accept-Language": "de", "Cookie": "django_language=fr"}),
        socket(web, {**login, "Daphne-Root-Path": "/site"}, "/site/ws/notifications"),
    ]
    assert [client.frame()["type"] for client in clients] == ["HELLO"] * 3
    Localised.send(ana, actor=ana)
    items = [client.frame()["notification"] for client in clients]
    assert [(item["text"], item["links"]["web"]) for item in items] == [
        ("in de", "/notifications"),
        ("in fr", "/notifications"),
        ("in en", "/site/notifications"),
    ]


def test_render_that_hangs_is_given_up(host, socket, ana):
    client = socket(host, jwt_headers(ana))
    client.frame()
    Sluggish.send(ana, actor=ana)
    assert client.frame() == {"type": "NOTIFICATIONS_RESET", "unseenCount": 1, "version": 1}
    send_and_hear(client, ana)


def test_render_that_spoils_its_payload_stops_no_stream(client, ana):
    Meddling.send(ana, actor=ana)
    notification = client.frame()["notification"]
    assert (notification["text"], notification["payload"]) == ("meddled", {})
    send_and_hear(client, ana)
