"""Connections that are kept, and what becomes of the requests on one that ends."""

import asyncio
import secrets
import socket
import sys
from collections import Counter
from contextlib import ExitStack, asynccontextmanager
from datetime import timedelta

import pytest
from django.contrib.auth import get_user_model

from notifications import Inbox, tasks
from notifications.delivery import devices
from notifications.delivery.channels import http
from notifications.delivery.channels.base import DeliveryError
from notifications.delivery.channels.push import apns
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.apns_service import ApnsService, apns_settings
from tests.support.http2_server import Http2Server
from tests.support.https_server import HANG, HttpsServer, Request
from tests.support.processes import is_connected_to, output_of
from tests.support.types.delivery import Pushed, Receipt
from tests.support.waiting import TIMEOUT, wait_until

INTERNAL_ERROR = 2
TOKENS = [f"{number:02}" for number in range(60)]


@pytest.fixture
def node():
    """`node(**options)` starts an `Http2Server`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Http2Server(**options))


@pytest.fixture
def push_to_iphones(db, clock, configure):
    """`push_to_iphones(server, count)` notifies that many new users, and returns their tokens."""

    def push(server, count, words="Hello"):
        configure(**apns_settings(server.url))
        model, tokens = get_user_model(), sorted(secrets.token_hex(32) for _ in range(count))
        people = model.objects.bulk_create(model(username=token[:30]) for token in tokens)
        for person, token in zip(people, tokens, strict=True):
            devices.register(Inbox(person).key, {"platform": "apns", "token": token})
        Pushed.send(people, payload={"words": words})
        run_jobs()
        return tokens

    return push


class AnyPost(HttpsServer):
    async def handle(self, request):
        return await self.respond(request, Request(request.path, request.headers, await request.read()))

    def end_connections(self):
        for connection in self.runner.server.connections:
            self.loop.call_soon_threadsafe(connection.force_close)
        wait_until(lambda: not is_connected_to(self.port))


@asynccontextmanager
async def closing(client):
    try:
        yield client
    finally:
        await client.close()


async def outcome(posting):
    """The status, or the name of the error."""
    try:
        return (await posting).status
    except DeliveryError as error:
        return type(error).__name__


async def post_all(client, tokens):
    posts = [client.post(f"/3/device/{token}", b"{}", {}, seconds=TIMEOUT) for token in tokens]
    return Counter(await asyncio.gather(*map(outcome, posts)))


def push_at_once(url):
    async def push():
        async with closing(apns.Client(url)) as client:
            return await post_all(client, TOKENS)

    return asyncio.run(push())


@pytest.mark.npm
def test_goaway_amid_sixty_devices_gives_each_one_push(node, push_to_iphones):
    server = node(take=25, fault="goaway")
    tokens = push_to_iphones(server, 60)
    assert (sorted(server.pushed), server.connections) == (tokens, 2)
    assert Counter(Delivery.objects.values_list("state", flat=True)) == {Delivery.State.SENT: 60}


@pytest.mark.npm
@pytest.mark.django_db(transaction=True)
def test_tasks_share_their_connections_to_apple_and_to_the_mail_server(node, configure, ana, smtp):
    server = node()
    configure(**apns_settings(server.url))
    devices.register(Inbox(ana).key, {"platform": "apns", "token": secrets.token_hex(32)})
    for _ in range(3):
        for notification_type in (Pushed, Receipt):
            notification_type.send(ana, payload={"words": "Hello"})
        tasks.work()
    assert (len(server.pushed), server.connections) == (3, 1)
    assert (len(smtp.received), smtp.connections) == (3, 1)


@pytest.mark.npm
@pytest.mark.parametrize("streams", [1, 1000])
def test_pushes_share_a_connection_within_its_limits(node, push_to_iphones, streams):
    server = node(streams=streams)
    tokens = push_to_iphones(server, 40, "x" * 3000)  # Together they are more than HTTP/2's first window.
    assert (sorted(server.pushed), server.connections) == (tokens, 1)


@pytest.mark.npm
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fault": "goaway", "take": 2, "always": True}, {200, "Retry"}),
        ({"fault": "goaway", "take": 25, "code": INTERNAL_ERROR}, {200, "Retry"}),
        ({"fault": "refuse"}, {"Retry"}),
        ({"fault": "goaway, cut", "take": 25}, {200, "OutcomeUnknown"}),
        ({"fault": "cut", "take": 60}, {"OutcomeUnknown"}),
    ],
)
def test_outcome_is_unknown_only_for_a_push_that_was_taken_and_not_answered(node, options, expected):
    server = node(**options)
    outcomes = push_at_once(server.url)
    assert set(outcomes) == expected
    assert len(server.pushed) == len(set(server.pushed)) == 60 - outcomes["Retry"]


@pytest.mark.npm
@pytest.mark.parametrize("gracefully", [True, False])
def test_apns_connection_is_kept_and_replaced_if_it_ends_while_idle(node, gracefully):
    server = node()

    async def push():
        async with closing(apns.Client(server.url)) as client:
            assert [await post_all(client, some) for some in (TOKENS[:20], TOKENS[20:40])] == [{200: 20}] * 2
            assert server.connections == 1
            server.end_connections(gracefully)
            await asyncio.sleep(0.2)  # The client reads its socket in a thread of its own.
            assert await post_all(client, TOKENS[40:]) == {200: 20}

    asyncio.run(push())
    assert (sorted(server.pushed), server.connections) == (TOKENS, 2)


@pytest.mark.npm
def test_apns_connection_that_falls_silent_is_replaced(node, monkeypatch):
    server = node()
    monkeypatch.setattr(apns, "PING_INTERVAL", timedelta(seconds=0.5))

    async def push():
        async with closing(apns.Client(server.url)) as client:
            await post_all(client, ["before"])
            with server.frozen():
                wait_until(lambda: not is_connected_to(server.port))
            return await post_all(client, ["after"])

    assert (asyncio.run(push()), server.pushed) == ({200: 1}, ["before", "after"])


def test_pushes_to_a_server_that_never_greets_have_not_left(monkeypatch):
    monkeypatch.setattr(apns, "CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert push_at_once(f"https://127.0.0.1:{silent.getsockname()[1]}") == {"Unavailable": 60}


ON_GREEN_THREADS = """
import asyncio, logging, os, sys, threading, django
django.setup()
logging.basicConfig(level=logging.DEBUG)
from notifications.delivery.channels.push.apns import Client

loop, client = asyncio.new_event_loop(), Client(sys.argv[1])
threading.Thread(target=loop.run_forever, daemon=True).start()
posts = [client.post(f"/{number:02}", b"{}", {}, seconds=20) for number in range(60)]
assert {one.result().status for one in [asyncio.run_coroutine_threadsafe(post, loop) for post in posts]} == {200}
os._exit(0)  # Python aborts if it shuts down while the native thread is still handing over the last answer.
"""


@pytest.mark.npm
@pytest.mark.parametrize(
    "patch", ["import gevent.monkey; gevent.monkey.patch_all()", "import eventlet; eventlet.monkey_patch()"]
)
def test_apns_clients_native_thread_works_beside_green_ones(node, patch):
    server = node(take=25, fault="goaway")
    output_of([sys.executable, "-c", patch + ON_GREEN_THREADS, server.url])
    assert sorted(server.pushed) == TOKENS


def test_http_connection_is_kept_and_replaced_if_it_ends_while_idle():
    async def post(server):
        async with closing(http.Client(keep_alive=TIMEOUT)) as client:
            statuses = [await outcome(client.post(server.url, b"{}", {}, seconds=TIMEOUT)) for _ in range(2)]
            assert len(server.peers) == 1
            await asyncio.to_thread(server.end_connections)
            return [*statuses, await outcome(client.post(server.url, b"{}", {}, seconds=TIMEOUT))]

    with AnyPost() as server:
        assert (asyncio.run(post(server)), len(server.requests), len(server.peers)) == ([200] * 3, 3, 2)


@pytest.mark.parametrize("module", [http, apns])
def test_call_ends_at_its_own_limit_though_the_worker_could_wait(module, monkeypatch):
    monkeypatch.setattr(module, "CALL_SECONDS", 0.5)

    async def post(server):
        client, to = (http.Client(), server.url) if module is http else (apns.Client(server.url), "/")
        async with closing(client):
            await client.post(to, b"{}", {}, seconds=3600)

    with (AnyPost if module is http else ApnsService)() as server:
        server.answer = HANG
        server.fault = lambda request: None
        with pytest.raises(DeliveryError, match=r"No answer in 0\.5 seconds|No connection"):
            asyncio.run(post(server))
