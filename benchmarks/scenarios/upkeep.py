"""Removals, retention, the sweep, the recount, and moving data in and out."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from io import StringIO
from typing import Any
from unittest.mock import patch

from django.core.management import call_command
from django.db.models import QuerySet, signals
from django.utils import timezone

from benchmarks import data, sql
from benchmarks.figures import Row, Sample
from benchmarks.host.models import Post, User, followers_of
from benchmarks.host.notifications import Posted
from benchmarks.measuring import (
    DATA,
    LINEAR,
    SAME,
    expect,
    fetch,
    memory_samples,
    queries,
    rounds,
    signed_in,
    size,
    tenfold,
    timed,
    typical,
    wait_for,
)
from benchmarks.scenario import Turns, scenario
from benchmarks.scenarios.features import ids_of
from benchmarks.sides.belfry import Belfry
from notifications import Inbox, tasks
from notifications.inbox import retention
from notifications.models import InboxState, Notification
from notifications.testing.worker import run_all_due
from tests.support import legacy
from tests.support.processes import Process

OLD = timedelta(days=100)


def work_here() -> float:
    """Time what a worker would do now, in this process."""
    return timed(lambda: expect("errors", run_all_due(), []))


@contextmanager
def only_an_empty_receiver() -> Iterator[None]:
    """Replace all receivers of deletions by one that does nothing, which also makes Django load each row."""

    def receiver(**kwargs: object) -> None:
        pass

    with (
        patch.multiple(signals.pre_delete, receivers=[], sender_receivers_cache={}),
        patch.multiple(signals.post_delete, receivers=[], sender_receivers_cache={}),
    ):
        signals.post_delete.connect(receiver, Post)
        signals.post_delete.connect(receiver, User)
        yield


@scenario("small")
def bulk_delete(side: Belfry) -> Turns:
    reader, author = data.new_user(), data.new_user()

    def posts(count: int) -> QuerySet[Post]:
        made = Post.objects.bulk_create(Post(author=author, title="Sample") for _ in range(count))
        return Post.objects.filter(pk__range=(made[0].pk, made[-1].pk))

    def posts_with_one(count: int) -> QuerySet[Post]:
        some = posts(count)
        Posted.send_many({"to": reader, "actor": author, "subject": post} for post in some.all())
        return some

    def users(count: int) -> QuerySet[User]:
        some = User.objects.filter(number__gte=data.add_users(count))
        Posted.send(some, actor=author, subject=posts(1).get())
        return some

    cases: list[tuple[str, int, Callable[[int], QuerySet[Any]]]] = [
        ("subjects with no notifications", size(2_000, 200), posts),
        ("subjects with a notification each", size(1_000, 200), posts_with_one),
        ("users", size(500, 200), users),
    ]
    for name, count, make in cases:
        work, beside = f"QuerySet.delete() of {count:,} {name}", "any other receiver"
        seconds, asked = (
            Row(work, beside, cost=2),
            Row(f"{work}: queries", beside, "queries", limit=count / 10),
        )
        for _ in rounds(3):
            unread, doomed = side.unread_count(reader), make(count)
            yield [seconds.ours(timed(doomed.delete))]
            work_here()
            expect("the reader's count", side.unread_count(reader), unread)
            doomed = make(count)
            with only_an_empty_receiver():
                yield [seconds.baseline(timed(doomed.delete))]
        yield [asked.ours(queries(make(count).delete))]
        doomed = make(count)
        with only_an_empty_receiver():
            yield [asked.baseline(queries(doomed.delete))]
        work_here()


@scenario("small")
def removals(side: Belfry) -> Turns:
    usual = size(2_000, 50)

    def retracting(audience: int) -> float:
        post = data.new_post(data.new_audience(audience)[0])
        side.publish(post)
        work_here()
        expect("notifications before", side.reached(post), audience)
        seconds = timed(Posted.retract, key=str(post.pk)) + work_here()
        expect("notifications after", side.reached(post), 0)
        return seconds

    def deleting(count: int) -> float:
        [user], post = data.new_inboxes(side, [count]), data.new_post(data.new_audience(count)[0])
        key = user.pk
        Posted.send(followers_of(post.author), actor=user, subject=post)
        expect("notifications before", side.reached(post), count)
        seconds = timed(user.delete) + work_here()
        expect("rows left", (side.reached(post), Notification.objects.filter(user=key).count()), (0, 0))
        return seconds

    def waking(count: int) -> float:
        [user] = data.new_inboxes(side, [count])
        Inbox(user).snooze(ids_of(user), timezone.now() + timedelta(hours=1))
        Notification.objects.filter(user=user.pk).update(state_at=timezone.now())
        seconds = work_here()
        expect("unread", side.unread_count(user), count)
        return seconds

    yield tenfold("Retract a fan-out to {}", usual, retracting)
    yield tenfold("Delete a user who holds {} and has notified as many", usual // 2, deleting)
    yield tenfold("A sweep that ends {} snoozes", usual // 5, waking)


def run_retention() -> None:
    retention.start()
    work_here()


@scenario("aged")
def old_events(side: Belfry) -> Turns:
    def purging(count: int) -> float:
        [user] = data.new_inboxes(side, [count], unread_of_ten=0, age=OLD)
        seconds = timed(run_retention)
        expect("items after", Inbox(user).page().items, [])
        return seconds

    yield tenfold("Purge {} old notifications", size(1_000, 20), purging)
    count = size(200_000, 1_000)
    users = data.new_inboxes(side, [count // 10] * 10, unread_of_ten=10, age=OLD - timedelta(days=5))
    row = Row(
        f"Retention again, with {count:,} old events that are all unread",
        "its first run",
        "queries",
        limit=100,
    )
    yield [row.baseline(queries(run_retention)), row.ours(queries(run_retention))]
    expect("unread, which retention keeps", sum(map(side.unread_count, users)), count)


@scenario("aged", "large")
def idle_sweep(side: Belfry) -> Turns:
    row = Row(f"An idle sweep, with {size(5_000_000, 10_000):,} notifications", "a small table", cost=SAME)
    work_here()
    yield [Sample(row, typical(tasks.sweep), is_baseline=DATA != "large") for _ in rounds(3)]


@scenario("grown")
def recount(side: Belfry) -> Turns:
    said = StringIO()
    seconds = timed(lambda: call_command("notifications_recount", stdout=said))
    expect("its report", said.getvalue(), f"Inboxes checked: {InboxState.objects.count()}. Corrected: 0.\n")
    yield [Row(f"Recount the inboxes of {data.USERS:,} users").ours(seconds)]


@scenario("small")
def export(side: Belfry) -> Turns:
    def exporting(count: int) -> float:
        client, pieces = signed_in(*data.new_inboxes(side, [count])), list[bytes]()
        seconds = timed(lambda: pieces.extend(fetch(client, "/notifications/export")))
        expect("exported", len(json.loads(b"".join(pieces))["notifications"]), count)
        return seconds

    yield tenfold("Export an inbox of {}", size(1_000, 20), exporting)


def run_import(rows: int) -> tuple[float, int]:
    """Give the command's seconds, start-up included, and its peak memory."""
    legacy.create_old_table()
    legacy.fill_old_table(rows)
    table = f"old_{rows}"  # The import remembers what it has taken from a table of one name.
    sql.run(f"ALTER TABLE {legacy.TABLE} RENAME TO {table}")
    sql.settle(table)
    before = Notification.objects.count()
    command = Process([sys.executable, "-m", "django", "notifications_import", "--table", table])
    with closing(command.start()):
        with memory_samples(command.family()) as resident:
            seconds = timed(wait_for, lambda: not command.running, timeout=600)
        expect(
            f"imported, by a command that said {command.output}", Notification.objects.count() - before, rows
        )
    sql.run(f"DROP TABLE {table}")
    return seconds, max(resident)


@scenario("fresh", on_request=True, timeout=900)
def import_rows() -> Turns:
    rows = size(1_000_000, 2_000)
    (few_seconds, few_bytes), (seconds, peak) = run_import(rows // 10), run_import(rows)
    growth = Row(f"Import {rows:,} old rows", f"{rows // 10:,}", cost=LINEAR)
    memory = Row(f"Memory to import {rows:,} old rows", f"{rows // 10:,}", "B", cost=SAME)
    yield [growth.ours(seconds), growth.baseline(few_seconds), memory.ours(peak), memory.baseline(few_bytes)]
