"""Threads with connections of their own: the count stays right, and the host's transactions all commit."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import connection, transaction

from notifications import Inbox, Result, erase, refresh, retract
from notifications.db import sql
from notifications.models import Event, Job
from notifications.testing import run_jobs
from tests.support.factories import UserFactory
from tests.support.threads import together
from tests.support.types.engine import Alarm, Cheered, Finished, Founded, Hello, Nag, Started
from tests.support.waiting import wait_until
from tests.support.work import run_due_jobs

pytestmark = pytest.mark.django_db(transaction=True)


def without_transaction_mode():
    return {
        name: value
        for name, value in connection.settings_dict["OPTIONS"].items()
        if name != "transaction_mode"
    }


def finish_jobs():
    """A job that met a lock comes back a second later."""
    wait_until(lambda: run_jobs() or not Job.objects.exists())


def test_one_key_sent_from_two_sides_at_once_is_one_notification(ana):
    start = threading.Barrier(2)

    def send():
        created = 0
        for key in range(100):
            start.wait(20)
            created += Hello.send(ana, key=key).created
        return created

    assert (
        sum(together(send, send)) == Inbox(ana).unread_count == len(Inbox(ana).page(limit=100).items) == 100
    )


def test_count_equals_the_list_under_a_mixed_load(small_chunks, monkeypatch):
    # Our own transactions must not depend on this option of SQLite.
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", without_transaction_mode())
    users = UserFactory.create_batch(5)

    def act(seed):
        pick = random.Random(seed)
        for n in range(25):
            inbox, kind = Inbox(pick.choice(users)), pick.choice([Hello, Nag, Cheered, Started, Finished])
            what = {"key": pick.randrange(3), "payload": {"n": n}}
            page = inbox.page(limit=100)
            assert page.unread_count == sum(not item.read_at for item in page.items)
            ids = [item.id for item in page.items[:2]]
            match pick.randrange(8):
                case 0 | 1:
                    kind.send(pick.sample(users, pick.randint(1, 5)), **what)
                case 2:
                    with transaction.atomic():
                        kind.send(users, **what)
                case 3:
                    kind.publish(**what)
                    run_due_jobs()
                case 4:
                    kind.retract(key=what["key"])
                case 5:
                    pick.choice([inbox.mark_read, inbox.mark_unread, inbox.delete, inbox.archive])(ids)
                case 6:
                    inbox.mark_all_read(page.version)
                case 7:
                    inbox.clear()

    together(*(lambda seed=seed: act(seed) for seed in range(4)))
    finish_jobs()
    for inbox in map(Inbox, users):
        assert inbox.unread_count == len(inbox.page(unread=True, limit=100).items)
        assert inbox.unread_count == sum(i.bundle_size for i in inbox.page(unread=True, bundled=True).items)


def test_throttle_lets_one_of_many_through(ana):
    results = together(*[lambda: Alarm.send(ana, throttle_key="k")] * 8)
    assert [result.throttled for result in results].count(False) == Inbox(ana).unread_count == 1


@pytest.mark.postgres
class TestHostIsNeverHurt:
    def test_opposite_orders_both_commit(self, ana, ben):
        Nag.send([ana, ben], key="old")
        halfway = threading.Barrier(2)

        def host(first, second):
            with transaction.atomic():
                get_user_model().objects.select_for_update().get(pk=first.pk)
                for user in (first, second):
                    Hello.send(user)
                    Nag.retract(key="old", to=user)
                    Alarm.send(user, throttle_key=user.pk)
                    halfway.wait(20)

        together(lambda: host(ana, ben), lambda: host(ben, ana))
        finish_jobs()
        for user in (ana, ben):
            assert sorted(item.type for item in Inbox(user).page().items) == ["alarm", "hello", "hello"]

    def test_open_host_transaction_holds_up_no_one(self, ana):
        with transaction.atomic():
            get_user_model().objects.select_for_update().get(pk=ana.pk)
            Hello.send(ana, key="k")
            together(lambda: (Hello.send(ana), Inbox(ana).mark_all_read()))
        assert [bool(item.read_at) for item in Inbox(ana).page().items] == [False, True]

    def test_fanout_gives_way_to_a_host_that_holds_an_inbox(self, ana, ben):
        Hello.send([ana, ben])
        Nag.publish()
        with transaction.atomic():
            Inbox(ben).mark_all_read()
            together(run_due_jobs)
            assert Inbox(ana).mark_all_read() == 2
        assert Job.objects.get().attempts == 0
        finish_jobs()
        assert (Inbox(ana).unread_count, Inbox(ben).unread_count) == (0, 1)


@pytest.mark.postgres
class TestThrottles:
    @pytest.mark.parametrize("rolls_back", [True, False])
    @pytest.mark.parametrize(
        "first",
        [lambda user: Alarm.send(user, throttle_key="k"), lambda user: Alarm.publish(throttle_key="k")],
    )
    def test_call_does_not_wait_for_an_open_transaction_and_one_alert_results(self, ana, first, rolls_back):
        with transaction.atomic():
            first(ana)
            assert Alarm.send(ana, throttle_key="k").throttled
            assert together(lambda: Alarm.send(ana, throttle_key="k")) == [Result(created=1)]
            transaction.set_rollback(rolls_back)
        finish_jobs()
        assert (Inbox(ana).unread_count, Event.objects.count()) == (1, 1)

    def test_transaction_holds_no_lock_for_its_keys(self, ana):
        with transaction.atomic():
            Alarm.send_many({"to": ana, "throttle_key": key} for key in range(13_000))
            assert sql.run("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()")[0][0] < 100
        assert Inbox(ana).unread_count == 13_000


@pytest.mark.postgres
class TestBusyInbox:
    @pytest.mark.parametrize("is_new", [False, True], ids=["locked", "being created"])
    def test_only_its_user_waits_for_a_publish(self, is_new):
        crowd = UserFactory.create_batch(9)
        busy = crowd[4]
        if not is_new:
            Inbox(busy).configure(digest="daily")
        with transaction.atomic():
            Inbox(busy).configure(digest="weekly")
            together(lambda: (Hello.publish(), run_jobs()))
            assert [Inbox(user).unread_count for user in crowd] == [1] * 4 + [0] + [1] * 4
        finish_jobs()
        assert [Inbox(user).unread_count for user in crowd] == [1] * 9

    @pytest.mark.parametrize(
        "withdraw",
        [lambda actor: retract(actor=actor), lambda actor: erase(actor)],
        ids=["retraction", "erasure"],
    )
    def test_only_its_user_waits_for_a_withdrawal(self, ana, withdraw, small_chunks):
        crowd = UserFactory.create_batch(4)
        Hello.send_many([{"to": crowd, "actor": ana}] * 2)
        with transaction.atomic():
            Inbox(crowd[0]).mark_all_read()
            together(lambda: (withdraw(ana), run_jobs()))
            assert [len(Inbox(user).page().items) for user in crowd] == [2, 0, 0, 0]
        finish_jobs()
        assert Inbox(crowd[0]).page().items == []

    def test_send_outside_a_transaction_reaches_the_others_and_then_waits(self, ana, ben):
        Hello.send(ana)
        with ThreadPoolExecutor(1) as thread:
            with transaction.atomic():
                Inbox(ana).mark_all_read()
                sending = thread.submit(together, lambda: Hello.send([ana, ben]))
                wait_until(lambda: Inbox(ben).unread_count)
            assert sending.result() == [Result(created=2)]


@pytest.mark.postgres
@pytest.mark.parametrize("deleted", ["subject", "actor"])
class TestDeletedMeanwhile:
    @pytest.fixture
    def parties(self, ben):
        return {"actor": ben, "subject": Group.objects.create(name="Choir")}

    def delete(self, instance):
        type(instance).objects.filter(pk=instance.pk).delete()

    def test_deletion_commits_while_the_send_is_open(self, ana, parties, deleted):
        with transaction.atomic():
            Founded.send(ana, **parties)
            together(lambda: self.delete(parties[deleted]))
        assert (Inbox(ana).page().items, Event.objects.count()) == ([], 0)

    def test_send_commits_while_the_deletion_is_open(self, ana, parties, deleted):
        with transaction.atomic():
            self.delete(parties[deleted])
            assert together(lambda: Founded.send(ana, **parties)) == [Result(created=1)]
        assert Inbox(ana).page().items == []


@pytest.mark.parametrize("in_turn", [False, pytest.param(True, marks=pytest.mark.postgres)])
def test_users_who_notified_each_other_are_renamed_at_once(ana, ben, in_turn):
    Hello.send(ben, actor=ana, subject=ben)
    Hello.send(ana, actor=ben, subject=ana)
    meet = threading.Barrier(2, timeout=20)

    def rename(user, other):
        for number in range(12):
            meet.wait()
            with transaction.atomic():
                user.last_name = str(number)
                user.save()
                refresh(user)
                if in_turn:  # Both are open here, so this would wait for any event that the other had locked.
                    meet.wait()
                    Hello.send(other, actor=user, key="hello")

    together(lambda: rename(ana, ben), lambda: rename(ben, ana))
    finish_jobs()
    for user, other in ((ana, ben), (ben, ana)):
        oldest = Inbox(user).page().items[-1]
        assert (oldest.actor.name, oldest.subject.name) == (f"{other.first_name} 11", f"{user.first_name} 11")


def test_refresh_that_fails_holds_up_no_other(ana, ben):
    Hello.send(ben, actor=ana, subject=ben)
    with transaction.atomic():
        refresh(ana)
        Job.objects.update(arguments=Job.objects.get().arguments | {"updates": [["no such table", {}, {}]]})
    ben.first_name = "Benjamin"
    refresh(ben)
    assert (Inbox(ben).page().items[0].subject.name, Job.objects.count()) == ("Benjamin", 1)


def test_latest_name_stays_whichever_refresh_is_applied_first(ana, ben):
    Hello.send(ben, actor=ana)
    with transaction.atomic():
        ana.first_name = "Anna"
        refresh(ana)
        connection.run_on_commit.clear()  # Its process dies.
    ana.first_name = "Ana"
    refresh(ana)
    with transaction.atomic():
        ana.first_name = "Never"
        refresh(ana)
        transaction.set_rollback(True)
    finish_jobs()
    assert Inbox(ben).page().items[0].actor.name == "Ana"
