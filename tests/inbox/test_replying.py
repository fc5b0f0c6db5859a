"""Replies: the type's `reply` runs once for each key, for someone who holds the notification."""

import threading
from contextlib import nullcontext
from datetime import timedelta
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.db import transaction
from django.utils import timezone

from notifications import OFF, ON, Inbox, InvalidInput, NotificationNotFound, Refused, Tenants, conf
from notifications.db import sql
from notifications.models import Notification, Reply
from notifications.testing import run_jobs
from notifications.types import ids
from notifications.work import jobs
from tests.support.threads import together
from tests.support.types.conversations import Discussed, new_issue, new_project, replies
from tests.support.types.engine import Hello
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db


@pytest.fixture
def issue():
    return new_issue(new_project())


@pytest.fixture
def tell(issue):
    """Send a comment, and give the id of the user's notification."""

    def tell(user, declared=Discussed, **options):
        declared.send(user, subject=issue, payload={"words": "Hello"}, **options)
        row = Notification.objects.filter(user=user).latest("event")
        return ids.notification_id(user.pk, row.slot, row.born)

    return tell


@pytest.fixture
def calls():
    return []


@pytest.fixture
def counted(declare, calls):
    """A type that notes each call of `reply`, whether or not it commits."""

    def reply(self, text, user, notification):
        calls.append((text, user, notification))

    return lambda **more: declare(**{"bases": (Discussed,), "reply": reply, **more})


def test_reply_reaches_the_host_reads_the_card_and_drops_its_mail(
    counted, calls, tell, ana, clock, mailoutbox
):
    inbox, id = Inbox(ana), tell(ana, counted(channels={"inbox": ON, "email": ON}))
    card = inbox.get(id)
    item = inbox.reply(id, "  One\r\n\r\n  two\rthree <b>{actor}\0 \n")
    [(text, user, notification)] = calls
    assert (text, user, notification) == ("One\n\n  two\nthree <b>{actor}\ufffd", ana, card)
    assert (item.can_reply, bool(item.read_at), inbox.unread_count) == (True, True, 0)
    clock.shift(timedelta(hours=1))
    run_jobs()
    assert mailoutbox == []


def test_key_counts_once_for_each_user_and_notification(counted, calls, tell, ana, ben):
    declared = counted()
    first, second, bens = tell(ana, declared), tell(ana, declared), tell(ben, declared)
    for _ in range(2):
        for user, id, key in ((ana, first, 0), (ana, first, "1"), (ana, second, 0), (ben, bens, 0)):
            Inbox(user).reply(str(id).upper() if calls else id, "Yes", key=key)
    assert len(calls) == 4
    Inbox(ana).mark_unread([first])
    assert Inbox(ana).reply(first, "Yes ", key=1).read_at is None
    with pytest.raises(InvalidInput, match="used for another text"):
        Inbox(ana).reply(first, "No", key=1)
    for _ in range(2):
        Inbox(ana).reply(first, "Yes")
    assert len(calls) == 6


@pytest.mark.parametrize("error", [Refused("The issue is locked."), ZeroDivisionError()])
def test_failing_reply_records_nothing_and_frees_its_key(counted, tell, ana, error):
    def reply(self, text, user, notification):
        Discussed().reply(text, user, notification)
        if text == "First":
            raise error

    id, key = tell(ana, counted(reply=reply)), uuid4()
    with transaction.atomic(), pytest.raises(type(error)):  # Also where the host catches it and commits.
        Inbox(ana).reply(id, "First", key=key)
    assert (replies(), Inbox(ana).unread_count) == ([], 1)
    Inbox(ana).reply(id, "Second", key=key)
    assert replies() == ["ana: Second"]


def test_only_a_holder_of_a_live_notification_can_reply(tell, ana, ben, clock, monkeypatch):
    inbox, soon = Inbox(ana), timezone.now() + timedelta(minutes=1)
    deleted, expired = tell(ana), tell(ana, expires_at=soon)
    retracted, pending, elsewhere = tell(ana, key="a"), tell(ana, key="b"), tell(ana, tenant="acme")
    inbox.delete([deleted])
    Discussed.retract(key="a")
    monkeypatch.setattr(jobs, "run_after_commit", lambda queued: None)  # No worker has come to these yet.
    Discussed.retract(key="b")
    clock.shift(timedelta(minutes=2))
    attempts = [(inbox, id) for id in (deleted, expired, retracted, pending, tell(ben), uuid4(), "7")]
    for who, id in [*attempts, (Inbox(ana, tenant="globex"), elsewhere)]:
        with pytest.raises(NotificationNotFound):
            who.reply(id, "Yes", key="k")
    assert (replies(), Reply.objects.count()) == ([], 0)


def test_former_member_cannot_reply(tell, ana, monkeypatch):
    id = tell(ana, tenant="acme")
    monkeypatch.setattr(Tenants, "members", lambda self, tenant: type(ana).objects.none())
    with pytest.raises(Refused, match="no longer a member"):
        Inbox(ana).reply(id, "Yes")
    assert replies() == []


def test_archived_snoozed_and_hidden_ones_take_replies_and_stay_where_they_are(counted, calls, tell, ana):
    inbox, declared = Inbox(ana), counted(channels={"inbox": ON, "email": ON})
    archived, snoozed = tell(ana, declared), tell(ana, declared)
    inbox.archive([archived])
    inbox.snooze([snoozed], timezone.now() + timedelta(days=1))
    hidden = tell(ana, counted(name="mail_only", channels={"inbox": OFF, "email": ON}))
    assert inbox.reply(archived, "Yes").archived_at
    assert inbox.reply(snoozed, "Yes").snoozed_until
    assert inbox.reply(hidden, "Yes").read_at
    assert (len(calls), inbox.page().items) == (3, [])


def test_reply_to_a_bundles_card_is_to_its_newest_member(counted, calls, tell, ana):
    declared = counted(bundle_text="{actor} and {others} more")
    _older, newest = tell(ana, declared), tell(ana, declared)
    [card] = Inbox(ana).page(bundled=True).items
    Inbox(ana).reply(card.id, "Yes")
    [(_text, _user, notification)] = calls
    assert (card.can_reply, notification.id, notification.body, Inbox(ana).unread_count) == (
        True,
        newest,
        "Hello",
        1,
    )


def test_reply_may_withdraw_its_own_notification(counted, tell, ana):
    declared = counted(reply=lambda self, text, user, notification: Inbox(user).delete([notification.id]))
    id = tell(ana, declared)
    assert Inbox(ana).reply(id, "Yes").id == id


def test_type_without_reply_and_a_plain_card_take_none(counted, calls, tell, ana):
    for declared in (Hello, counted(render=lambda self, item: 1 / 0)):
        id = tell(ana, declared)
        with pytest.raises(InvalidInput, match="cannot be replied to"):
            Inbox(ana).reply(id, "Yes", key="k")
        assert not Inbox(ana).get(id).can_reply
    assert (calls, Reply.objects.count(), Inbox(ana).unread_count) == ([], 0, 2)


def test_bad_input_is_named_and_the_limit_is_exact(counted, calls, tell, ana):
    id, longest = tell(ana, counted()), "é" * conf.MAX_REPLY_LENGTH
    for text, key, field, complaint in (
        (None, None, "text", "must be text"),
        (b"Yes", None, "text", "must be text"),
        (" \r\n\u00a0", None, "text", "is empty"),
        (longest + "!", None, "text", "limit of 20000 characters"),
        ("Yes", "k" * 256, "key", "limit of 255 characters"),
        ("Yes", ["k"], "key", "must be text"),
        ("Yes", "\ud800", "key", "surrogate"),
    ):
        with pytest.raises(InvalidInput, match=complaint) as refused:
            Inbox(ana).reply(id, text, key)
        assert refused.value.field == field
    Inbox(ana).reply(id, f"{longest}\n", "k" * 255)
    Inbox(ana).reply(id, "Half \ud83d", "other")
    assert [text for text, *_ in calls] == [longest, "Half \ufffd"]


def test_async(tell, ana):
    assert async_to_sync(Inbox(ana).areply)(tell(ana), "Yes", key="k").read_at
    assert replies() == ["ana: Yes"]


@pytest.mark.parametrize(("retention", "kept_for"), [(1, 30), (90, 90)])
def test_key_is_kept_for_the_retention_and_30_days_at_least(
    tell, ana, ben, clock, configure, retention, kept_for
):
    configure(RETENTION_DAYS=retention)
    for user in (ana, ben):
        Inbox(user).reply(tell(user), "Yes", key="k")
    ben.delete()
    for days, left in ((kept_for - 1, 1), (2, 0)):
        clock.shift(timedelta(days=days))
        run_jobs()
        assert Reply.objects.count() == left


@pytest.mark.django_db(transaction=True)
class TestRaces:
    def test_one_key_from_three_sides_at_once_runs_once(self, counted, calls, tell, ana):
        id, start = tell(ana, counted()), threading.Barrier(3)

        def reply():
            for key in range(10):
                start.wait(20)
                assert Inbox(ana).reply(id, f"Reply {key}", key=key).read_at

        together(reply, reply, reply)
        assert [text for text, *_ in calls] == [f"Reply {key}" for key in range(10)]

    @pytest.mark.postgres
    @pytest.mark.parametrize("first_fails", [False, True])
    def test_repeat_waits_for_the_first_and_runs_only_if_that_fails(self, counted, tell, ana, first_fails):
        inside = threading.Event()

        def reply(self, text, user, notification):
            Group.objects.create(name=f"ana: {'second' if inside.is_set() else 'first'}")
            if not inside.is_set():
                inside.set()
                wait_until(lambda: sql.run("SELECT 1 FROM pg_locks WHERE NOT granted"))
                if first_fails:
                    raise Refused("Not now.")

        def first():
            with pytest.raises(Refused) if first_fails else nullcontext():
                Inbox(ana).reply(id, "Yes", key="k")

        id = tell(ana, counted(reply=reply))
        together(first, lambda: inside.wait(20) and Inbox(ana).reply(id, "Yes", key="k"))
        assert replies() == ["ana: second" if first_fails else "ana: first"]

    @pytest.mark.postgres
    def test_retraction_passes_a_running_reply_which_still_commits(self, counted, tell, ana):
        def reply(self, text, user, notification):
            Discussed().reply(text, user, notification)
            together(lambda: self.retract(key="k"))

        id = tell(ana, counted(reply=reply), key="k")
        Inbox(ana).reply(id, "Yes", key="k")
        with pytest.raises(NotificationNotFound):
            Inbox(ana).reply(id, "Yes", key="k")
        assert (replies(), Inbox(ana).unread_count, Inbox(ana).page().items) == (["ana: Yes"], 0, [])
