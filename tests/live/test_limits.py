import asyncio
import socket as sockets

import psutil
from django.db import connection

from notifications import Inbox, conf
from notifications.asgi import with_live_updates
from notifications.inbox import changes
from notifications.live import streams as limits
from notifications.models import Cause
from tests.live.clients import open_streams
from tests.support.credentials import jwt_headers
from tests.support.factories import UserFactory
from tests.support.types.engine import Hello
from tests.support.waiting import wait_until


def test_user_gets_a_hundred_streams_of_either_kind(web, events, socket, ana, ben):
    login, process = jwt_headers(ana), psutil.Process(web.pid)
    first, threads = socket(web, login), process.num_threads()
    streams = [events(web, login) for _ in range(conf.MAX_STREAMS - 1)]
    assert {stream.count() for stream in streams} == {0}
    assert process.num_threads() <= threads + 5

    refusal = events(web, login).response
    assert (refusal.status_code, b"100 streams" in refusal.read()) == (429, True)
    closed = socket(web, login).close_frame()
    assert (closed.code, "100 streams" in closed.reason) == (4429, True)
    assert events(web, jwt_headers(ben)).count() == 0
    first.close()
    wait_until(lambda: events(web, login).response.status_code == 200)


def raw_stream(server, login):
    client = sockets.create_connection(("127.0.0.1", server.port), timeout=20)
    request = (
        f"GET /api/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: {login['Authorization']}\r\n\r\n"
    )
    client.sendall(request.encode())
    return client


def test_storm_of_clients_shares_threads_and_connections_and_leaves_nothing(host, opened):
    logins = [jwt_headers(user) for user in UserFactory.create_batch(5)]
    clients = []
    for login in logins * 16:
        raw_stream(host, login).close()
        clients.append(opened(raw_stream(host, login)))
    assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}
    assert psutil.Process(host.pid).num_threads() < 20
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
            assert cursor.fetchone()[0] < 30
    for client in clients:
        client.close()
    wait_until(lambda: open_streams(host) == 0)


def test_incoming_frames_are_bounded(web, socket, ana):
    client = socket(web, jwt_headers(ana))
    client.frame()
    for _ in range(limits.MAX_INCOMING_A_MINUTE):
        client.connection.send("x" * limits.MAX_INCOMING_SIZE)
    Hello.send(ana, actor=ana)
    assert client.frame()["type"] == "NOTIFICATION_CREATED"
    client.connection.send("x")
    assert client.close_frame().code == 4429

    client = socket(web, jwt_headers(ana))
    client.connection.send(b"x" * (limits.MAX_INCOMING_SIZE + 1))
    assert client.close_frame().code == 4413


def not_reading(server, socket, user):
    narrow = sockets.socket()
    narrow.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 32_768)
    narrow.connect(("127.0.0.1", server.port))
    client = socket(server, jwt_headers(user), sock=narrow, max_queue=1, ping_interval=None)
    client.frame()
    return client


def send_large(user):
    Hello.send(user, actor=user, payload={"text": "x" * 60_000})


def test_slow_reader_gets_what_it_missed_as_one_update(web, socket, events, ana, ben):
    client, other = not_reading(web, socket, ana), events(web, jwt_headers(ben))
    for _ in range(150):  # Twice what the kernel will buffer.
        send_large(ana)
    Hello.send(ben, actor=ben)
    other.reach(1)
    frames = client.until(150)
    assert "NOTIFICATIONS_RESET" in {frame["type"] for frame in frames}
    assert len(frames) < frames[-1]["unseenCount"] == 150


def test_client_that_never_reads_is_dropped(host, socket, ana):
    client = not_reading(host, socket, ana)
    wait_until(lambda: send_large(ana) or send_large(ana) or open_streams(host) == 0)
    assert client.close_frame() is None


def test_endless_body_is_refused_at_the_limit():
    """Straight through ASGI, because daphne holds a body back until it has ended."""
    read, answer = [], []

    async def receive():
        read.append(65_536)
        return {"type": "http.request", "body": bytes(65_536), "more_body": True}

    async def send(message):
        answer.append(message)

    scope = {"type": "http", "method": "POST", "path": "/api/notifications/read", "headers": []}
    asyncio.run(with_live_updates(None)(scope, receive, send))
    assert (answer[0]["status"], sum(read)) == (413, conf.MAX_BODY_BYTES + 65_536)


def test_many_inboxes_are_read_in_one_query(db, django_assert_num_queries):
    people = UserFactory.create_batch(30)
    Hello.send(people, actor=people[0])
    with django_assert_num_queries(1):
        assert set(changes.badges([user.pk for user in people]).values()) == {(1, 1, None)}
    with django_assert_num_queries(1):
        steps = changes.steps([(user.pk, 0) for user in people])
    assert [len(step.changed) for step in steps.values()] == [1] * 30


def test_inbox_that_is_far_behind_is_reset_and_the_others_are_not(ana, ben):
    Hello.send_many([{"to": [ana, ben], "actor": ana}] * (conf.MAX_CHANGES + 5))
    now = Inbox(ben).version
    steps = changes.steps([(ana.pk, 0), (ana.pk, 4), (ana.pk, 5), (ben.pk, now - 1), (ben.pk, now)])
    assert {place: (step.reset, len(step.changed)) for place, step in steps.items()} == {
        (ana.pk, 0): (True, 0),
        (ana.pk, 4): (True, 0),
        (ana.pk, 5): (False, conf.MAX_CHANGES),
        (ben.pk, now - 1): (False, 1),
        (ben.pk, now): (False, 0),
    }


def test_reading_very_many_is_still_one_step_and_reads_no_row(ana):
    Hello.send_many([{"to": ana, "actor": ana}] * (conf.MAX_CHANGES + 2))
    before = Inbox(ana).version
    Inbox(ana).mark_all_read()
    steps = changes.steps([(ana.pk, before - 1), (ana.pk, before)])
    assert steps[ana.pk, before] == changes.Step(
        (0, Inbox(ana).version, None), Cause.READ_ALL, reset=False, changed=[]
    )
    assert steps[ana.pk, before - 1].reset
