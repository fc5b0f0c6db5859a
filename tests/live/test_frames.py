"""What clients are sent. This process writes, and daphne serves."""

from notifications import Inbox
from tests.support.credentials import cookie_headers, jwt_headers
from tests.support.types.engine import Hello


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
