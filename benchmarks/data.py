"""The data sets, and the users, follows and posts that scenarios add to them. Equal on both sides."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from django.core.management import call_command

from benchmarks import sql
from benchmarks.host.models import Post, User
from benchmarks.measuring import DATA, by_database, by_form, expect
from benchmarks.scenario import Turns

if TYPE_CHECKING:
    from benchmarks.sides import Side

USUAL_USERS = by_form(1_000, 10_000, 100_000)
USERS = {"small": 1_000, "full": 10 * USUAL_USERS}.get(DATA, USUAL_USERS)
NOTIFICATIONS = 5 * USERS if DATA in ("usual", "full") else 0
# The full data set also has one inbox of each of these sizes.
SMALL, LARGE, LARGEST = INBOXES = by_form((50, 1_000, 2_000), (50, 50_000, 100_000), (50, 50_000, 100_000))
POSTS = 1_000
# Primes that divide no pool, so that stepping by one visits each of a pool's users once.
START_STEP, AUDIENCE_STEP = 7_919, 104_729


@dataclass(frozen=True)
class History:
    """Past events of mixed types, about the first posts. Each reached `audience` users out of a pool."""

    events: int
    audience: int = 1
    first_user: int = 1
    pool: int = 1
    unread_of_ten: int = 3
    age: timedelta = timedelta(0)

    def event_rows(self, first: int) -> str:
        """The columns n, verb, created_at, post_id, title, author_id and username."""
        created_at = sql.ago(f"{self.age.total_seconds():.0f} + {first + self.events} - e.n")
        return f"""(SELECT e.n, {created_at} AS created_at, p.id AS post_id, p.title, p.author_id, a.username,
                    CASE e.n % 4 WHEN 0 THEN 'commented' WHEN 1 THEN 'shared' ELSE 'published' END AS verb
                    FROM {sql.series(first, first + self.events - 1)} e
                    CROSS JOIN host_post p CROSS JOIN host_user a
                    WHERE p.id = 1 + e.n % {POSTS} AND a.id = p.author_id)"""

    def notification_rows(self, first: int) -> str:
        """The columns of an event, with user_id and unread. A user's key is their number."""
        user = f"{self.first_user} + (e.n * {START_STEP} + r.n * {AUDIENCE_STEP}) % {self.pool}"
        return f"""(SELECT e.*, {user} AS user_id, (e.n + r.n) % 10 < {self.unread_of_ten} AS unread
                    FROM {self.event_rows(first)} e CROSS JOIN {sql.series(1, self.audience)} r)"""


def seed(side: "Side") -> Turns:
    call_command("migrate", run_syncdb=True, verbosity=0)
    # For this process alone, which times nothing.
    sql.run(by_database(postgres="SET work_mem = '256MB'", sqlite="PRAGMA cache_size = -1500000"))
    add_users(USERS)
    sql.run(
        f"""INSERT INTO host_post (author_id, title) SELECT id, 'Morning run ' || number FROM host_user
            WHERE number <= {POSTS} ORDER BY number"""
    )
    sql.settle("host_user", "host_post")
    if NOTIFICATIONS:
        tenth = NOTIFICATIONS // 10
        # Most events reach one or a few of the busiest users, and a few events reach a tenth of everybody.
        shapes = [(tenth, 1, USERS // 1000), (3 * tenth, 20, USERS // 10), (3 * tenth, 100, USERS)]
        shapes.append((3 * tenth, USERS // 10, USERS))
        histories = [History(rows // audience, audience, pool=pool) for rows, audience, pool in shapes]
        if DATA == "full":
            histories += [History(size, first_user=add_users(1)) for size in INBOXES]
        with sql.bulk_load(*side.tables):
            side.fill(*histories)
        sql.settle(*side.tables)
        rows = sum(history.events * history.audience for history in histories)
        expect("seeded rows", sql.value(f"SELECT count(*) FROM {side.tables[0]}"), rows)
    sql.checkpoint()
    yield []


def add_users(count: int) -> int:
    """Returns the number of the first."""
    first = sql.value("SELECT coalesce(max(number), 0) + 1 FROM host_user")
    uuid = by_database(postgres="gen_random_uuid()", sqlite="lower(hex(randomblob(16)))")
    sql.run(
        f"""INSERT INTO host_user (id, number, username, email, password)
            SELECT {uuid if DATA == "uuid" else "n"}, n, 'user' || n, 'user' || n || '@example.com', '!'
            FROM {sql.series(first, first + count - 1)} s"""
    )
    return first


def owner_of_inbox(size: int) -> User:
    return User.objects.get(number=USERS + 1 + INBOXES.index(size))


def new_user() -> User:
    return User.objects.get(number=add_users(1))


def new_author(followers: int, *, first: int = 1, scattered: bool = False) -> User:
    """Followed by users who signed up one after another from `first`, or by ones from all over the table."""
    author = new_user()
    number = f"1 + ({author.number * START_STEP} + s.n * {AUDIENCE_STEP}) % {USERS}" if scattered else "s.n"
    with sql.bulk_load():
        sql.run(
            f"""INSERT INTO host_follow (followed_id, follower_id)
                SELECT a.id, u.id FROM {sql.series(first, first + followers - 1)} s
                CROSS JOIN host_user u CROSS JOIN host_user a
                WHERE u.number = {number} AND a.number = {author.number}"""
        )
    if followers >= 1_000:
        sql.settle("host_follow")
    return author


def new_post(author: User) -> Post:
    return Post.objects.create(author=author, title="Evening ride along the river")


def new_inbox(side: "Side", size: int, *, unread_of_ten: int = 3, age: timedelta = timedelta(0)) -> User:
    user = new_user()
    with sql.bulk_load():
        side.fill(History(size, first_user=user.number, unread_of_ten=unread_of_ten, age=age))
    if size >= 1_000:
        sql.settle(*side.tables)
    return user
