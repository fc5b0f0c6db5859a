"""Bundles, undo, and reading by subject."""

import asyncio
import inspect
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.core import mail
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import ON, Inbox
from notifications.testing import run_jobs
from tests.support.types.engine import Cheered, Hello, Nag

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


@pytest.fixture
def inbox(ana):
    return Inbox(ana)


def cheer(inbox, count):
    """Returns the id of the bundle's card."""
    Cheered.send_many([{"to": inbox.user}] * count)
    return [inbox.page(bundled=True).items[0].id]


def sizes(inbox, **filters):
    return [item.bundle_size for item in inbox.page(bundled=True, **filters).items]


@pytest.mark.parametrize("action", ["delete", "archive", "mark_read"])
def test_action_spares_the_members_that_joined_since(inbox, action):
    shown = cheer(inbox, 5)
    cheer(inbox, 3)
    assert getattr(inbox, action)(shown, bundled=True) == 5
    assert (inbox.unread_count, sizes(inbox, unread=True)) == (3, [3])


@pytest.mark.parametrize("action", ["delete", "archive"])
def test_undo_brings_back_what_that_call_took_as_it_was(inbox, action):
    getattr(inbox, action)(cheer(inbox, 2), bundled=True)
    inbox.mark_read(cheer(inbox, 3), bundled=True)
    card = cheer(inbox, 2)
    before = inbox.page().items
    getattr(inbox, action)(card, bundled=True)
    version = inbox.version
    assert (inbox.undo(card, bundled=True), inbox.undo(card, bundled=True)) == (5, 0)
    assert inbox.page().items == inbox.changes(version).changed == before
    assert (inbox.unread_count, sizes(inbox)) == (2, [5])


def test_undo_returns_a_card_to_the_archive_or_its_snooze(inbox):
    Hello.send_many([{"to": inbox.user}] * 2)
    ids = [item.id for item in inbox.page().items]
    inbox.archive(ids[:1])
    inbox.snooze(ids[1:], timezone.now() + timedelta(days=1))
    before = [inbox.get(id) for id in ids]
    assert inbox.delete(ids) == inbox.undo(ids) == 2
    assert [inbox.get(id) for id in ids] == before


def test_undo_does_not_bring_back_what_was_withdrawn_meanwhile(inbox):
    Hello.send(inbox.user, key=1)
    ids = [inbox.page().items[0].id]
    inbox.delete(ids)
    Hello.retract(key=1)
    assert (inbox.undo(ids), inbox.page().items) == (0, [])


def test_members_that_were_read_earlier_stay_read(inbox, clock):
    inbox.mark_read(cheer(inbox, 30), bundled=True)
    card = cheer(inbox, 1)
    for put_away in (inbox.mark_read, inbox.archive):
        put_away(card, bundled=True)
        inbox.mark_unread(card, bundled=True)
        assert (inbox.unread_count, sizes(inbox)) == (1, [31])
    inbox.snooze(card, timezone.now() + timedelta(hours=1), bundled=True)
    assert (sizes(inbox), sizes(inbox, snoozed=True)) == ([], [31])
    clock.shift(timedelta(hours=2))
    run_jobs()
    assert (inbox.unread_count, sizes(inbox), sizes(inbox, snoozed=True)) == (1, [31], [])


def test_opening_a_large_bundle_takes_no_more_queries_and_fetches_no_members(inbox):
    def queries_to_open(count):
        [card] = cheer(inbox, count)
        version = inbox.version
        with CaptureQueriesContext(connection) as queries:
            inbox.open(card)
        assert inbox.unread_count == 0
        return len(queries), inbox.changes(version).reset

    small, reset = queries_to_open(3)
    assert not reset
    assert queries_to_open(1500) == (small + 1, True)  # The one more tells clients to load the list again.


def test_worker_finishes_reading_a_very_large_bundle(inbox, configure):
    configure(CHUNK_SIZE=2)
    [card] = cheer(inbox, 20)
    cheer(inbox, 2)
    inbox.open(card)
    assert 2 < inbox.unread_count < 21
    oldest = [inbox.page().items[-1].id]
    assert inbox.mark_read(oldest) == inbox.mark_unread(oldest) == 1
    run_jobs()
    assert (inbox.unread_count, sizes(inbox, unread=True), sizes(inbox)) == (3, [3], [22])


@pytest.mark.parametrize("chunk_size", [5, 5000], ids=["through the list", "from the events"])
def test_looking_at_a_subject_reads_its_notifications_and_cancels_their_mail(
    inbox, ben, declare, clock, configure, chunk_size
):
    configure(CHUNK_SIZE=chunk_size)
    choir, band = (Group.objects.create(name=name) for name in ("Choir", "Band"))
    by_mail_only = declare(channels={"email": ON})
    for subject in (choir, band):
        for sample in (Hello, Nag, Cheered):
            sample.send([inbox.user, ben], subject=subject)
    by_mail_only.send([inbox.user, ben], subject=choir)
    assert inbox.mark_all_read(subject=choir, types=[Nag]) == 1
    assert inbox.mark_all_read(subject=choir) == 3
    assert {item.subject.name for item in inbox.page(unread=True, bundled=True).items} == {"Band"}
    assert (inbox.mark_all_read(types="hello"), inbox.unread_count, Inbox(ben).unread_count) == (1, 2, 6)
    version = inbox.version
    assert (inbox.mark_all_read(subject=choir), inbox.version) == (0, version)
    clock.shift(timedelta(hours=1))
    run_jobs()
    assert [message.to for message in mail.outbox] == [[ben.email]]


def test_each_method_has_an_async_twin(inbox):
    methods = {name for name, value in vars(Inbox).items() if inspect.isfunction(value) and name[0] != "_"}
    twins = {name for name in methods if inspect.iscoroutinefunction(getattr(Inbox, name))}
    assert twins == {f"a{name}" for name in methods - twins}

    async def read_newest():
        await Hello.asend(inbox.user)
        page, badge = await asyncio.gather(inbox.apage(unread=True), inbox.abadge())
        return badge.unread_count, await inbox.amark_read([page.items[0].id], bundled=True)

    assert async_to_sync(read_newest)() == (1, 1)
