"""What a task costs the database. On PostgreSQL these are the lines of its log, BEGIN and COMMIT included."""

import time
from contextlib import contextmanager

import pytest
from django.core.mail.backends.locmem import EmailBackend
from django.db import connection
from django.db.backends.signals import connection_created
from django.test.utils import CaptureQueriesContext

from notifications import Inbox
from notifications.tasks import work
from tests.support.types.delivery import Receipt
from tests.support.types.engine import Hello

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgres]


@pytest.fixture(autouse=True)
def _no_polling(monkeypatch):
    """On a busy machine a task would look for more work while it waits."""
    monkeypatch.setattr("notifications.tasks.POLL", 30)
    monkeypatch.setattr("notifications.work.standby.POLL", 30)


@contextmanager
def at_most(statements):
    opened = []

    def note(**kwargs):
        opened.append(kwargs)

    connection.ensure_connection()
    connection_created.connect(note)
    with CaptureQueriesContext(connection) as captured:
        yield
    connection_created.disconnect(note)
    assert len(captured) <= statements, "\n".join(" ".join(one["sql"].split())[:150] for one in captured)
    assert opened == []


def test_idle_task():
    with at_most(5):
        work()


@pytest.mark.parametrize(("has_metrics", "statements"), [(False, 25), (True, 26)])
def test_task_that_sends_one_mail(ana, mailoutbox, monkeypatch, has_metrics, statements):
    monkeypatch.setattr("notifications.delivery.outcomes.are_counted", lambda: has_metrics)
    # A server takes a moment. Where a call ends before the worker's next look, its permits go back one by one.
    send = EmailBackend.send_messages
    monkeypatch.setattr(EmailBackend, "send_messages", lambda *args: time.sleep(0.3) or send(*args))
    Receipt.send(ana, payload={"words": "Hello"})
    with at_most(statements):
        work()
    assert len(mailoutbox) == 1


def test_task_that_publishes_to_two(ana, ben):
    Hello.publish()
    with at_most(25):
        work()
    assert [Inbox(user).unread_count for user in (ana, ben)] == [1, 1]
