"""Under gevent and eventlet, the host's own tasks and pages go on while event loops run in their process."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis
from celery import Celery
from channels.layers import get_channel_layer
from django.contrib.auth.models import Group

from notifications import Inbox
from notifications.live import feed
from tests.support.credentials import cookie_headers, jwt_headers
from tests.support.https_server import HANG, trust
from tests.support.processes import Process, free_port
from tests.support.servers import Redis
from tests.support.site import CeleryWorker
from tests.support.types.engine import Hello
from tests.support.vendors import WEBHOOK_SECRET, WebhookReceiver
from tests.support.waiting import TIMEOUT, wait_until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.redis]

HOST = "tests.work.green_host"


def wait_for_group(name):
    wait_until(Group.objects.filter(name=name).exists, message=name)


@pytest.mark.parametrize("pool", ["gevent", "eventlet"])
def test_celery_sends_webhooks_and_calls_async_receivers_beside_the_hosts_tasks(pool, ana, configure):
    ours = {"RUNNER": "celery", "DELIVERY_CHANNELS": {"hook": f"{HOST}.Hook"}}
    ours["WORKER"] = {"first_retry": 0.1, "first_pause": 0.1}
    with Redis() as broker, WebhookReceiver() as hooks:
        host = f"localhost:{hooks.port}"  # A name, which aiohttp resolves in another thread.
        env = trust() | {"TEST_NOTIFICATIONS": json.dumps(ours), "CELERY_BROKER_URL": broker.url}
        env |= {"WEBHOOK_HOST": host, "WEBHOOK_SECRET": WEBHOOK_SECRET}
        configure(RUNNER="celery")
        app = Celery(broker=broker.url)
        app.set_default()
        hooks.answers["/slow"] = [HANG]

        with CeleryWorker(env, app=HOST, pool=pool, processes=10) as worker:
            app.send_task("post", [f"https://{host}/slow"])
            wait_until(lambda: hooks.requests)
            Hello.publish()
            wait_for_group("receiver waits")

            app.send_task("add_group", ["receiver may end"])
            app.send_task("post", [f"https://{host}/quick"])
            wait_for_group("receiver ended")
            hooks.release()
            wait_until(lambda: len(hooks.accepted) == 2)
            assert "Traceback" not in worker.output
    assert sorted(request.to for request in hooks.accepted) == ["/quick", "/slow"]
    assert Inbox(ana).unread_count == 1


def test_gunicorn_serves_pages_while_it_tells_redis_and_an_async_receiver(redis_server, ana, ben):
    port = free_port()
    options = ["--worker-class", "gevent", "--bind", f"127.0.0.1:{port}", "--no-control-socket"]
    as_ana, as_ben = cookie_headers(ana), jwt_headers(ben)
    with (
        Process([sys.executable, "-m", "gunicorn", HOST, *options], port=port) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=TIMEOUT, trust_env=False) as client,
        redis.from_url(redis_server.url).pubsub() as listener,
        ThreadPoolExecutor() as requests,
    ):
        listener.psubscribe(f"*{feed.GROUP}")
        assert listener.get_message(timeout=TIMEOUT)["type"] == "psubscribe"
        # The publisher's loop then runs for as long as it waits for Redis.
        with redis_server.frozen():
            following = requests.submit(client.post, "/api/users/ana/follow", headers=as_ben)
            wait_for_group("receiver waits")
            pages = [requests.submit(client.get, "/users/ben", headers=as_ana) for _ in range(4)]
            assert [page.result().status_code for page in pages] == [200] * 4
        Group.objects.create(name="receiver may end")
        assert following.result().is_success
        wait_for_group("receiver ended")

        assert client.post("/api/users/ben/follow", headers=jwt_headers(ana)).is_success
        layer = get_channel_layer()
        wait_until(
            lambda: ben.pk in layer.deserialize(listener.get_message(timeout=TIMEOUT)["data"])["users"]
        )
        assert "Traceback" not in server.output
    assert Inbox(ana).unread_count == Inbox(ben).unread_count == 1
