"""Writes, beside the peer."""

from django.db import transaction

from benchmarks import data, sql
from benchmarks.figures import Row
from benchmarks.host.models import User
from benchmarks.measuring import by_database, by_form, expect, rounds, timed
from benchmarks.scenario import Turns, scenario
from benchmarks.sides import Side

AUDIENCE = by_form(500, 10_000, 10_000)
AUDIENCES = by_form([AUDIENCE], [AUDIENCE], [AUDIENCE, 100_000])


def fan_out_time(side: Side, author: User, reached: int) -> float:
    post = data.new_post(author)
    seconds = timed(side.fan_out, post)
    expect("notifications", side.reached(post), reached)
    return seconds


def fan_out_gain() -> float:
    return by_database(postgres=8, sqlite=12)


@scenario("fresh", peer=True)
def storage(side: Side) -> Turns:
    """First on its data set, so that no earlier scenario has left free space in the tables."""
    audience, repeats = by_form(500, 4_000, 10_000), 10
    author = data.new_author(audience)
    before = sql.bytes_of(side.table_prefix)
    with side.workers():
        for _ in range(repeats):
            fan_out_time(side, author, audience)
    row = Row(f"Bytes per recipient, after {repeats} fan-outs to {audience:,}", unit="B", gain=1.5)
    yield [side.sample(row, (sql.bytes_of(side.table_prefix) - before) / (audience * repeats))]


@scenario("fresh", peer=True)
def fan_out(side: Side) -> Turns:
    with side.workers():
        for audience in AUDIENCES:
            row = Row(f"Fan-out to {audience:,}", gain=fan_out_gain())
            author = data.new_author(audience)
            for _ in rounds() if audience == AUDIENCE else side.slow_rounds(2):
                yield [side.sample(row, fan_out_time(side, author, audience))]


@scenario("fresh", peer=True, runs="unless quick")
def fan_out_one_worker(side: Side) -> Turns:
    row = Row(f"Fan-out to {AUDIENCE:,}, with one worker")
    author = data.new_author(AUDIENCE)
    with side.workers(1):
        for _ in rounds(3):
            yield [side.sample(row, fan_out_time(side, author, AUDIENCE))]


@scenario("fresh", peer=True, runs="unless quick")
def fan_out_preferences(side: Side) -> Turns:
    row = Row(f"Fan-out to {AUDIENCE:,}, with preferences", gain=fan_out_gain())
    first = data.add_users(AUDIENCE)
    author, reached = data.new_author(AUDIENCE, first=first), side.store_preferences(first, AUDIENCE)
    with side.workers():
        for _ in rounds(3):
            yield [side.sample(row, fan_out_time(side, author, reached))]


@scenario("uuid", peer=True)
def fan_out_uuid(side: Side) -> Turns:
    row = Row(f"Fan-out to {AUDIENCE:,}, with UUID user keys", gain=fan_out_gain())
    author = data.new_author(AUDIENCE)
    with side.workers():
        for _ in rounds():
            yield [side.sample(row, fan_out_time(side, author, AUDIENCE))]


@scenario("full", peer=True)
def fan_out_scattered(side: Side) -> Turns:
    with side.workers():
        for audience in AUDIENCES:
            row = Row(f"Fan-out to {audience:,} scattered users, in {data.NOTIFICATIONS:,} rows", gain=5)
            for _ in rounds() if audience == AUDIENCE else side.slow_rounds(1):
                author = data.new_author(audience, scattered=True)
                yield [side.sample(row, fan_out_time(side, author, audience))]


@scenario("usual", peer=True, runs="unless quick")
def fan_out_skewed(side: Side) -> Turns:
    audiences = [AUDIENCE // 2 // rank for rank in range(1, by_form(5, 50, 50) + 1)]
    row = Row(f"{len(audiences)} fan-outs at once, to {audiences[-1]:,} up to {audiences[0]:,} followers")
    authors = [data.new_author(audience, scattered=True) for audience in audiences]
    with side.workers():
        for _ in rounds(2):
            posts = [data.new_post(author) for author in authors]
            seconds = timed(side.fan_out, *posts)
            expect("notifications", [side.reached(post) for post in posts], audiences)
            yield [side.sample(row, seconds)]


@scenario("usual", peer=True)
def single_send(side: Side) -> Turns:
    live = Row(
        "One send, with the count and the live update", "the peer's send, count and group_send", gain=2
    )
    bare = Row("One send", "the peer's bare send", gain=1)
    inside = Row("One send inside a transaction", "the peer's bare send inside one")
    sends = by_form(20, 200, 200)
    author = data.new_user()
    side.send_live(data.new_user(), data.new_post(author))
    # Past the busiest users, whose long inboxes would slow the peer's count.
    recipients = list(User.objects.filter(number__gt=data.USERS // 2).order_by("number")[:sends])
    for _ in rounds():
        for row, send in ((live, side.send_live), (bare, side.send), (inside, transaction.atomic(side.send))):
            post = data.new_post(author)
            seconds = sum(timed(send, user, post) for user in recipients)
            expect("notifications", side.reached(post), sends)
            yield [side.sample(row, seconds / sends)]


@scenario("usual", peer=True)
def mark_all_read(side: Side) -> Turns:
    size = by_form(1_000, 50_000, 50_000)
    row = Row(f"Mark all read, {size:,} rows", gain=by_database(postgres=4, sqlite=2))
    for _ in rounds(3):
        user = data.new_inbox(side, size, unread_of_ten=10)
        expect("unread before", side.unread_count(user), size)
        seconds = timed(side.mark_all_read, user)
        expect("unread after", side.unread_count(user), 0)
        yield [side.sample(row, seconds)]
