"""Through real processes: a qcluster with two workers, and the command."""

import json
import sys
from contextlib import closing

import pytest
from django.contrib.auth import get_user_model
from django.utils import timezone

from notifications import ON, Inbox
from notifications.delivery import claiming
from notifications.models import Delivery, Permit
from notifications.work import queue
from tests.support import mail_server, push_service
from tests.support.processes import output_of
from tests.support.site import Worker
from tests.support.types.delivery import Paged, Pushed, Receipt, Siren
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

CHANNELS = {name.lower(): f"tests.support.types.delivery.{name}" for name in ("Logbook", "Sleeper", "Killer")}
SENDING, SENT = Delivery.State.SENDING, Delivery.State.SENT


@pytest.fixture(scope="module")
def own_cluster(django_db_setup, mail_server):
    settings = {
        "TEST_NOTIFICATIONS": json.dumps({"DELIVERY_CHANNELS": CHANNELS}),
        "EMAIL_URL": mail_server.url,
    }
    with closing(Worker(push_service.trust() | settings)) as worker:
        yield worker


@pytest.fixture
def cluster(own_cluster, smtp):
    yield own_cluster.start()
    print(own_cluster.output)


def crowd(size):
    model = get_user_model()
    return model.objects.bulk_create(model(username=f"p{n}", email=f"p{n}@example.com") for n in range(size))


def test_command_that_ends_with_open_connections_prints_nothing(ana, subscribe, smtp):
    """cron mails whatever a command prints."""
    phone = subscribe(ana)
    Pushed.send(ana, payload={"words": "Hello"})
    Receipt.send(ana, payload={"words": "Hello"})
    command = [sys.executable, "manage.py", "notifications_work", "--skip-checks"]
    printed = output_of(command, env={"EMAIL_URL": smtp.url})
    assert (printed, phone.titles, len(smtp.received)) == ("", ["Hello"], 1)


def offer(monkeypatch, *channels):
    monkeypatch.setattr(Paged, "channels", dict.fromkeys(["inbox", *channels], ON))


def end_leases(**which):
    """What a minute and a sweep would do."""
    Delivery.objects.filter(state=SENDING, **which).update(leased_until=timezone.now())
    Permit.objects.all().delete()
    queue.enqueue("sweep")


def test_publish_reaches_every_device_and_address_once_over_few_connections(
    cluster, subscribe, service, smtp
):
    people = crowd(150)
    phones = [subscribe(person) for person in people]
    Siren.publish(payload={"words": "Hello"})
    wait_until(lambda: Delivery.objects.filter(state=SENT).count() == 300, timeout=60)
    assert [phone.titles for phone in phones] == [["Hello"]] * 150
    assert sorted(smtp.asked_for) == sorted(person.email for person in people)
    assert smtp.connections < 30


def test_worker_killed_in_the_middle_repeats_with_the_same_tag(cluster, ana, subscribe):
    phone = subscribe(ana)
    phone.answers = [push_service.HANG]
    Pushed.send(ana, payload={"words": "Hello"})
    wait_until(lambda: phone.requests)
    cluster.kill()
    assert Delivery.objects.values_list("state", "attempts").get() == (SENDING, 1)
    end_leases()
    cluster.start()
    wait_until(lambda: Delivery.objects.get().state == SENT, timeout=60)
    assert phone.requests[0].plaintext == phone.requests[1].plaintext


def test_worker_that_is_stopped_first_records_what_is_under_way(cluster, ana, subscribe, service):
    phone, service.delay = subscribe(ana), 2
    Pushed.send(ana, payload={"words": "Hello"})
    wait_until(lambda: phone.requests)
    cluster.stop(timeout=30)
    assert Delivery.objects.values_list("state", "attempts").get() == (SENT, 1)


def test_channel_that_kills_its_worker_takes_nobody_else_down_for_good(cluster, ana, monkeypatch, tmp_path):
    offer(monkeypatch, "killer", "logbook")
    book, before = tmp_path / "book", cluster.output.count("reincarnated worker")
    Paged.send([ana, *crowd(3)], payload={"words": str(book)})
    hers = Delivery.objects.filter(channel="killer", user=ana)
    for deaths in (1, 2, 3):
        wait_until(lambda: cluster.output.count("reincarnated worker") >= before + deaths, timeout=60)  # noqa: B023
        assert hers.get().attempts == deaths
        end_leases(attempts__lt=3)
    wait_until(lambda: Delivery.objects.filter(state=SENT).count() == 7)
    hers.update(crashes=claiming.MAX_CRASHES)
    end_leases()
    wait_until(lambda: hers.get().state == Delivery.State.FAILED)


def test_all_that_hangs_holds_up_nothing_else(
    cluster, ana, ben, subscribe, other_service, smtp, monkeypatch, tmp_path
):
    other_service.answer, smtp.answer = push_service.HANG, mail_server.HANG
    stuck, unlucky, phone = subscribe(ana, at=other_service), subscribe(ana), subscribe(ben)
    unlucky.answers = [push_service.HANG]
    offer(monkeypatch, "sleeper")
    book = tmp_path / "book"
    Pushed.send(ana, payload={"words": "Hangs"})
    Receipt.send(ana, payload={"words": "Hangs"})
    Paged.send(ana, payload={"words": str(book)})
    hanging = Delivery.objects.filter(state=SENDING, attempts=1, user=ana)
    wait_until(lambda: stuck.requests and unlucky.requests and smtp.asked_for and hanging.count() == 4)

    Paged.send(ben, payload={"words": str(book)})
    Pushed.publish(actor=ana, payload={"words": "Hello"})
    wait_until(lambda: phone.titles and book.exists() and Inbox(ben).unread_count == 2)
    assert hanging.count() == 4
