"""What a task costs the database. On PostgreSQL these are the lines of its log, BEGIN and COMMIT included."""

from contextlib import contextmanager

import pytest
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


def test_task_that_sends_one_mail(ana, mailoutbox):
    Receipt.send(ana, payload={"words": "Hello"})
    with at_most(25):
        work()
    assert len(mailoutbox) == 1


def test_task_that_publishes_to_two(ana, ben):
    Hello.publish()
    with at_most(25):
        work()
    assert [Inbox(user).unread_count for user in (ana, ben)] == [1, 1]
