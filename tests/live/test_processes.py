"""News between processes, and what happens when its way is cut."""

import subprocess
import sys
import threading

import httpx
import pytest
import redis
from channels.layers import get_channel_layer
from django.db import connection, transaction
from django.utils import timezone

from notifications import Inbox
from notifications.inbox import counts, sweep
from notifications.live import feed
from notifications.models import InboxState, News
from tests.support.credentials import cookie_headers, jwt_headers
from tests.support.processes import ROOT
from tests.support.types.engine import Hello
from tests.support.waiting import TIMEOUT, wait_until


def test_read_on_the_phone_drops_the_badge_on_another_process(web, second_web, events, socket, ana):
    Hello.send(ana, actor=ana)
    stream, client = events(web, cookie_headers(ana)), socket(web, jwt_headers(ana))
    assert stream.count() == client.frame()["unseenCount"] == 1
    id = Inbox(ana).page().items[0].id
    url = f"{second_web.url}/api/notifications/{id}/read"
    httpx.post(url, headers=jwt_headers(ana), timeout=TIMEOUT).raise_for_status()
    assert stream.count() == 0
    assert client.frame() == {"type": "NOTIFICATION_SEEN", "unseenCount": 0, "version": 2, "id": str(id)}


def test_fan_out_in_the_worker_reaches_both_processes(web, second_web, worker, events, socket, ana, ben):
    stream, client = events(web, cookie_headers(ana)), socket(second_web, jwt_headers(ana))
    assert stream.count() == client.frame()["unseenCount"] == 0
    Hello.publish(actor=ben)
    assert stream.count() == 1
    assert client.frame()["notification"]["text"] == "Ben says hello"


def test_lost_message_heals(host, events, socket, ana, monkeypatch):
    stream, client = events(host, cookie_headers(ana)), socket(host, jwt_headers(ana))
    assert stream.count() == client.frame()["unseenCount"] == 0
    monkeypatch.setattr(counts, "announce", lambda keys: None)
    Hello.send(ana, actor=ana)
    assert stream.count() == 1
    assert client.frame()["type"] == "NOTIFICATION_CREATED"


def test_streams_end_rather_than_step_back_after_a_restore(host, events, socket, ana):
    Hello.send(ana, actor=ana)
    stream, client = events(host, cookie_headers(ana)), socket(host, jwt_headers(ana))
    assert stream.count() == client.frame()["unseenCount"] == 1
    InboxState.objects.update(version=0, unread_count=0)
    assert stream.count() is None
    assert client.close_frame().code == 4409


def test_streams_outlive_a_database_restart(host, events, postgres_server, ana):
    stream = events(host, cookie_headers(ana))
    assert stream.count() == 0
    connection.close()
    postgres_server.restart()
    Hello.send(ana, actor=ana)
    assert stream.count() == 1


def test_streams_catch_up_when_redis_restarts(host, events, redis_server, ana):
    stream = events(host, cookie_headers(ana))
    assert stream.count() == 0
    with redis_server.stopped():
        Hello.send(ana, actor=ana)
        assert stream.count() == 1
    with redis.from_url(redis_server.url) as client:
        wait_until(lambda: client.pubsub_channels(f"*{feed.GROUP}"))
    Hello.send(ana, actor=ana)
    assert stream.count() == 2


SEND_AND_FORK = """
import multiprocessing, sys, django
django.setup()
from django.contrib.auth import get_user_model
from django.db import connections
from notifications.live import feed
from tests.support.types.engine import Hello

if sys.argv[1:]:
    feed.publisher = feed.Publisher(timeout=float(sys.argv[1]))

def send(name):
    user = get_user_model().objects.get(username=name)
    Hello.send(user, actor=user)
    connections.close_all()

send("ana")
child = multiprocessing.get_context("fork").Process(target=send, args=["ben"])
child.start()
child.join()
sys.exit(child.exitcode)
"""


def send_and_fork(*seconds_for_news):
    subprocess.run(
        [sys.executable, "-c", SEND_AND_FORK, *map(str, seconds_for_news)], cwd=ROOT, check=True, timeout=60
    )


@pytest.mark.django_db(transaction=True)
def test_news_leaves_a_forked_process_that_exits_at_once(redis_server, ana, ben):
    with redis.from_url(redis_server.url).pubsub() as listener:
        listener.psubscribe(f"*{feed.GROUP}")
        assert listener.get_message(timeout=TIMEOUT)["type"] == "psubscribe"
        send_and_fork(TIMEOUT)  # A busy machine can use up the usual moment.
        messages = [
            get_channel_layer().deserialize(listener.get_message(timeout=TIMEOUT)["data"]) for _ in range(2)
        ]
    assert sorted(message["users"] for message in messages) == [[ana.pk], [ben.pk]]
    assert not News.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_frozen_redis_stops_neither_a_send_nor_an_exit(redis_server, ana, ben):
    with redis_server.frozen():
        send_and_fork()
    assert Inbox(ana).unread_count == Inbox(ben).unread_count == 1


@pytest.mark.parametrize("layers", [{}, {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}])
def test_without_a_shared_layer_the_feed_goes_through_the_database(settings, layers, ana, ben):
    settings.CHANNEL_LAYERS = layers
    reader = feed.TableReader()
    Hello.send([ana, ben], actor=ana)
    assert News.objects.count() == 1
    assert reader.read() == ({ana.pk, ben.pk}, False)
    assert reader.read() == (set(), False)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_row_that_commits_after_a_higher_id_is_read():
    def overtake():
        feed.write_to_table([2])
        seen.append(reader.read()[0])
        connection.close()

    reader, seen = feed.TableReader(), []
    with transaction.atomic():
        feed.write_to_table([1])
        thread = threading.Thread(target=overtake)
        thread.start()
        thread.join()
    assert [*seen, reader.read()[0], reader.read()[0]] == [{2}, {1}, set()]


def test_only_old_rows_are_pruned(db):
    feed.write_to_table([1])
    News.objects.update(created_at=timezone.now() - 2 * sweep.FEED_KEPT_FOR)
    feed.write_to_table([2])
    assert not sweep.prune_feed()
    assert [row.users for row in News.objects.all()] == ["[2]"]
