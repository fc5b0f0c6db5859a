"""An audience or a receiver may hang or raise. These run real workers, in threads."""

from threading import Event

import pytest
from django.db import connection
from django.db.backends.signals import connection_created
from django.utils import timezone

from notifications import Inbox, health
from notifications.models import Job
from notifications.signals import notifications_created
from notifications.tasks import Worker
from notifications.testing import run_jobs
from tests.support.types.delivery import Receipt
from tests.support.types.engine import Hello, Lapped, Nag, Started
from tests.support.waiting import wait_until
from tests.support.work import run_due_jobs, workers

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def release():
    released = Event()
    yield released
    released.set()


@pytest.fixture
def listen():
    connected = []
    yield lambda receiver: connected.append(receiver) or notifications_created.connect(receiver)
    for receiver in connected:
        notifications_created.disconnect(receiver)


def test_hanging_audience_holds_one_worker_beyond_its_lease_and_no_other_type(ana, release, monkeypatch):
    asked = []
    monkeypatch.setattr(
        Nag, "audience", lambda *args: asked.append(1) or (release.wait() and Hello.audience(*args))
    )
    with workers(3, lease=1.5, first_job_retry=0.1):
        try:
            Nag.publish()
            wait_until(lambda: asked)
            leased_until = Job.objects.get().leased_until
            wait_until(lambda: Job.objects.get().leased_until > leased_until)
            for _ in range(3):
                Nag.publish()
            Hello.publish()
            wait_until(lambda: Inbox(ana).unread_count == 1)
            assert (len(asked), health().lanes["audience:nag"].waiting) == (1, 4)
        finally:
            release.set()
        wait_until(lambda: Inbox(ana).unread_count == 5)
    assert len(asked) == 4


def test_only_worker_goes_on_mailing_while_an_audience_hangs(ana, release, monkeypatch, mailoutbox):
    asked = []
    monkeypatch.setattr(
        Nag, "audience", lambda *args: asked.append(1) or (release.wait() and Hello.audience(*args))
    )
    with workers(1):
        try:
            Nag.publish()
            wait_until(lambda: asked)
            Receipt.send(ana, payload={"words": "Hello"})
            wait_until(lambda: mailoutbox)
        finally:
            release.set()


def test_slow_audiences_take_two_database_connections(ana, monkeypatch):
    opened, slow = [], (Hello, Nag, Started, Lapped)

    def audience(self, event):
        Event().wait(0.3)
        return type(ana).objects.all()

    def note(**kwargs):
        opened.append(1)

    for notification_type in slow:
        monkeypatch.setattr(notification_type, "audience", audience)
        notification_type.publish()
    connection.close()
    connection_created.connect(note)
    Worker(time_slice=40).run_task()
    assert Inbox(ana).unread_count == 4
    assert len(opened) == 2


def test_receivers_that_hang_or_raise_hold_up_neither_inboxes_nor_other_receivers(ana, release, listen):
    heard, hung, failed = [], [], Job.objects.filter(error__contains="Out of order")

    def hangs(**kwargs):
        hung.append(1)
        release.wait()

    def raises(**kwargs):
        raise RuntimeError("Out of order")

    async def listens(user_ids, **kwargs):
        heard.append(user_ids)

    for receiver in (hangs, raises, listens):
        listen(receiver)
    with workers(3):
        try:
            for count in (1, 2, 3):
                Hello.publish()
                wait_until(lambda count=count: len(heard) == count == failed.count())
            assert (Inbox(ana).unread_count, heard, len(hung)) == (3, [[ana.pk]] * 3, 1)
        finally:
            release.set()
    assert str(Job.objects.exclude(error="").first()).endswith(".raises")


def test_burst_of_one_type_takes_turns_with_the_others(ana, monkeypatch):
    asked = []

    def audience(self, event):
        asked.append((self.name, Inbox(ana).unread_count > 0))
        return type(ana).objects.all()

    monkeypatch.setattr(Hello, "audience", audience)
    monkeypatch.setattr(Nag, "audience", audience)
    for _ in range(450):
        Hello.publish()
    Nag.publish()
    run_due_jobs()
    # Neither the other type nor the first notification waits for the whole burst.
    assert [name for name, _ in asked].index("nag") < 450
    assert asked[-1] == ("hello", True)
    assert Inbox(ana).unread_count == 451


def test_one_bad_publish_in_a_batch_fails_alone(ana, monkeypatch):
    monkeypatch.setattr(
        Hello, "audience", lambda self, event: 1 / event.payload["n"] and Nag().audience(event)
    )
    for number in (1, 0, 2):
        Hello.publish(payload={"n": number})
    run_due_jobs()
    lane = health().lanes["audience:hello"]
    assert (Inbox(ana).unread_count, lane.retrying, lane.error) == (
        2,
        1,
        "ZeroDivisionError: division by zero",
    )


def test_attempt_in_a_batch_is_one_of_the_six(monkeypatch):
    asked = []
    monkeypatch.setattr(Hello, "audience", lambda self, event: asked.append(event.payload["n"]) or 1 / 0)
    for number in (1, 2):
        Hello.publish(payload={"n": number})
    for _ in range(10):
        run_due_jobs()
        Job.objects.exclude(due_at=None).update(due_at=timezone.now())
    assert (asked.count(1), health().failed_jobs) == (6, 2)


@pytest.mark.parametrize("place", ["audience", "should_deliver", "receiver"])
def test_run_jobs_does_the_rest_and_raises_what_the_hosts_code_raised(ana, monkeypatch, listen, place):
    def fails(*args, **kwargs):
        if kwargs.get("sender", Receipt) is Receipt:
            raise KeyError(place)

    if place == "receiver":
        listen(fails)
    else:
        monkeypatch.setattr(Receipt, place, fails)
    Receipt.publish(payload={"words": "Hello"})
    Hello.publish()
    with pytest.raises(KeyError, match=place):
        run_jobs()
    assert "hello" in [item.type for item in Inbox(ana).page().items]
    assert [lane.retrying for lane in health().lanes.values()] == [1]


def test_receivers_of_one_name_fail_apart(ana, listen):
    called = []

    def make(name):
        return lambda **kwargs: called.append(name) or 1 / (name != "down")

    for name in ("first", "down", "last"):
        listen(make(name))
    Hello.publish()
    run_due_jobs()
    assert (sorted(called), Job.objects.get().attempts) == (["down", "first", "last"], 1)


def test_audience_that_raises_leaves_the_other_publishes_in_order(ana, monkeypatch):
    audience = Hello.audience
    monkeypatch.setattr(
        Hello, "audience", lambda self, event: 1 / event.payload["n"] and audience(self, event)
    )
    for number in range(7):
        (Nag if number % 2 else Hello).publish(payload={"n": number})
    run_due_jobs()
    assert [item.payload["n"] for item in Inbox(ana).page().items] == [6, 5, 4, 3, 2, 1]
    assert Job.objects.get().error.startswith("ZeroDivisionError")
