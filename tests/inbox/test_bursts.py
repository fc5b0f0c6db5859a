"""Many events at once: `send_many`, the sends of one transaction, and a burst of publishes."""

from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import Inbox, InvalidInput, Result
from notifications.db import sql
from notifications.models import Event, Job
from notifications.testing import capture, run_jobs
from tests.support.factories import UserFactory
from tests.support.types.engine import Alarm, Cheered, Finished, Hello, Nag, Scored, Started

pytestmark = pytest.mark.django_db


def numbers(user):
    return [item.payload["n"] for item in reversed(Inbox(user).page(limit=100).items)]


def queries_of(action):
    with CaptureQueriesContext(connection) as queries:
        action()
    return len(queries)


def test_send_many_has_the_outcome_of_its_rows_in_order(ana, ben):
    Nag.send(ana, key="old", payload={"n": 0})
    with capture() as sent:
        result = Nag.send_many(
            [
                {"to": [ana, ben], "payload": {"n": 1}},
                {"to": ana, "key": "old", "payload": {"n": 2}},
                {"to": ana, "key": "k", "payload": {"n": 3}},
                {"to": ana, "key": "k", "payload": {"n": 3}},
                {"to": []},
                {"to": ben, "payload": {"n": 4}, "send_at": timezone.now() + timedelta(days=1)},
                {"to": [ana, ben], "key": "k", "payload": {"n": 5}},
                {"to": ana, "payload": {"n": 6}},
            ]
        )
    assert result == Result(created=5, updated=2, skipped=1, queued=1)
    assert (numbers(ana), numbers(ben), len(sent)) == ([1, 2, 5, 6], [1, 5], 7)


def test_send_many_copies_each_actor_and_subject_once(ana, ben, monkeypatch):
    named = []
    monkeypatch.setattr(Hello, "display_name", lambda self, user: named.append(user) or user.username)
    pairs = [(ana, ben), (ben, ana), (ana, ben), (ben, ben)]

    Hello.send_many({"to": ana, "actor": actor, "subject": subject} for actor, subject in pairs)

    copied = [(item.actor.name, item.subject.name) for item in reversed(Inbox(ana).page().items)]
    assert copied == [(actor.username, subject.username) for actor, subject in pairs]
    assert named == [ana, ben, ben, ana]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [({"payload": {}}, r"Row 1: Scored.text uses \{points\}"), ({"to": 7}, "Row 1: to takes User")],
)
def test_send_many_checks_every_row_before_it_writes(ana, bad, complaint):
    good = {"to": ana, "payload": {"points": 1}}
    with pytest.raises(InvalidInput, match=complaint):
        Scored.send_many(iter([good, good | bad]))
    with pytest.raises(InvalidInput, match='Row 0: Each row must be a dict with the key "to"'):
        Scored.send_many([ana])
    assert not Event.objects.exists()


def test_send_many_keeps_to_throttles(ana):
    result = Alarm.send_many({"to": ana, "throttle_key": key} for key in "aab")
    assert result == Result(created=2, throttled=True)


@pytest.mark.parametrize("notification_type", [Hello, Nag, Cheered])
def test_queries_do_not_grow_with_the_rows(notification_type):
    def cost(count):
        people = UserFactory.create_batch(count)
        return [
            queries_of(
                lambda n=n: notification_type.send_many(
                    {"to": one, "key": "k", "payload": {"n": n, "for": one.pk}} for one in people
                )
            )
            for n in (1, 2, 2)
        ]

    cost(2)
    assert cost(3) == cost(30)


def test_burst_of_publishes_keeps_its_order_across_types_in_few_queries(ana, ben):
    def cost(count):
        Inbox(ana).clear()
        for n in range(count):
            (Hello, Nag, Nag)[n % 3].publish(payload={"n": n})
        queries = queries_of(run_jobs)
        assert numbers(ana) == list(range(count))
        return queries

    cost(3)
    assert cost(60) - cost(30) == 30  # one audience each


def test_excluded_users_are_left_out_of_a_publish(ana, ben, small_chunks):
    crowd = UserFactory.create_batch(8)
    Hello.publish(exclude=[ana, crowd[-1]])
    run_jobs()
    assert [Inbox(user).unread_count for user in (ana, ben, *crowd)] == [0, 1] + [1] * 7 + [0]


@pytest.mark.django_db(transaction=True)
class TestInATransaction:
    def test_sends_keep_their_order_and_share_their_statements(self, ana, ben):
        def cost(count):
            Inbox(ana).clear()
            with CaptureQueriesContext(connection) as queries, transaction.atomic():
                for n in range(count):
                    (Hello, Cheered)[n % 2].send([ana, ben][: 1 + n % 2], payload={"n": n})
                before_commit = len(queries)
            assert numbers(ana) == list(range(count))
            return len(queries) - before_commit

        assert cost(4) == cost(40)

    def test_rolled_back_savepoint_takes_only_its_own_sends(self, ana, ben):
        with transaction.atomic():
            Hello.send(ana, payload={"n": 1})
            with transaction.atomic():
                Hello.send(ben, payload={"n": 2})
                Hello.send(ben, payload={"n": 3})
                transaction.set_rollback(True)
            Hello.send(ana, payload={"n": 4})
            Hello.send(ana, payload={"n": 5}, send_at=timezone.now() + timedelta(days=1))
        assert (numbers(ana), numbers(ben), Job.objects.count()) == ([1, 4], [], 1)

    def test_priority_group_sees_the_sends_before_it(self, ana):
        with transaction.atomic():
            for n, notification_type in enumerate([Started, Finished, Started]):
                notification_type.send(ana, key="race", payload={"n": n})
        assert (numbers(ana), Inbox(ana).unread_count) == ([1], 1)


def test_flags_and_numbers_that_compare_equal_are_sent_as_they_are(db):
    given, params = sql.columns(flag=("boolean", [False, True]), number=("integer", [0, 1]))
    assert sql.run(f"SELECT number FROM {given} k WHERE flag", params) == [(1,)]
