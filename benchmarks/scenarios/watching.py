"""Publishing to those who watch, and reading watches. The audience is a team's members."""

from collections.abc import Callable
from functools import partial

from django.db.models import Model

from benchmarks import data, sql
from benchmarks.figures import Row, Section
from benchmarks.host.features import ToTeam, ToWatchers
from benchmarks.host.models import Member, Post, Team, User
from benchmarks.measuring import SAME, expect, rounds, size, tenfold, timed, typical
from benchmarks.scenario import Turns, scenario
from benchmarks.scenarios.fan_out import new_team
from benchmarks.scenarios.upkeep import work_here
from benchmarks.sides.belfry import Belfry
from notifications import Inbox, watchers
from notifications.models import Job
from notifications.preferences.watches import target_of
from notifications.work import jobs

FEW = 20


def add_choices(users: range, target: str, *, watching: bool = True, user: str = "n") -> None:
    """Add a choice for each number `n` of the range. `target` and `user` are SQL, which may use it."""
    numbers = f"(SELECT {users.start} + n * {users.step} AS n FROM {sql.series(0, len(users) - 1)} s)"
    sql.run(
        f"""INSERT INTO belfry_watch (user_id, tenant, target, watching, automatic, name)
            SELECT {user}, '', {target}, {watching}, FALSE, 'Sample' FROM {numbers} s"""
    )


def choose(users: range, obj: Model, *, watching: bool = True) -> None:
    add_choices(users, f"'{target_of(obj)}'", watching=watching)


def new_users(count: int) -> range:
    first = data.add_users(count)
    return range(first, first + count)


def publish(declared: type[ToTeam], post: Post, team: Team) -> None:
    declared.publish(actor=post.author, subject=post, payload={"team": team.pk})


@scenario("fresh", sqlite="always")
def many_watchers(side: Belfry) -> Turns:
    """Most watch the team, and a tenth the post too. Others have unwatched the post, left the team or never watched.

    The plain publish goes to a team of just those whom the other reaches, so that both write to the same inboxes.
    """
    count, author = size(50_000, 200), data.new_user()
    row = Row(f"A publish to {count:,} watchers", "a plain one", cost=1.2, section=Section.SENDING)
    users = new_users(count * 6 // 5)
    watching, members = users[: count * 11 // 10], users[count // 20 :]
    staying = watching[count // 20 :]
    watched, plain, unwatching = new_team(members), new_team(staying), staying[1::21]
    Member.objects.filter(team=plain, user__in=unwatching).delete()
    choose(watching, watched)
    posts = [data.new_post(author) for _ in rounds(16)]
    for post in posts:
        choose(staying[::21], post)
        choose(staying[10::21], post)
        choose(unwatching, post, watching=False)
    sql.settle("host_user", "host_member", "belfry_watch")

    def publish_time(declared: type[ToTeam], post: Post, team: Team) -> float:
        seconds = timed(publish, declared, post, team) + timed(side.finish)
        expect("notifications", side.reached(post), count)
        return seconds

    with side.workers():
        for number, post in enumerate(posts):
            # Each goes first in turn, since a publish takes longer as the inboxes grow.
            turns = [
                (row.baseline, ToTeam, data.new_post(author), plain),
                (row.ours, ToWatchers, post, watched),
            ]
            for sample, declared, subject, team in turns[:: -1 if number % 2 else 1]:
                yield [sample(publish_time(declared, subject, team))]


@scenario("large")
def few_watchers(side: Belfry) -> Turns:
    """The worker's part runs in this process, as a queue's polling would take longer than the work."""
    row = Row(
        f"A publish to {FEW} watchers among {data.USERS:,}", "among 100", cost=SAME, section=Section.SENDING
    )
    author, teams = data.new_user(), {}
    for members in (range(1, 101), range(1, data.USERS + 1)):
        teams[len(members)] = team = new_team(members)
        choose(members[:: len(members) // FEW], team)
    add_choices(range(1, data.USERS // 10), f"'host.post:' || (1 + n % {data.POSTS})")
    sql.settle("host_member", "belfry_watch")

    def publish_time(team: Team) -> float:
        post = data.new_post(author)
        seconds = timed(publish, ToWatchers, post, team) + work_here()
        expect("notifications", side.reached(post), FEW)
        return seconds

    for _ in rounds(15):
        yield [row.baseline(publish_time(teams[100])), row.ours(publish_time(teams[data.USERS]))]


def new_watcher(count: int) -> tuple[Inbox, Post]:
    """Add a user who watches so many new posts. Give the user's inbox and the first of them."""
    user = data.new_user()
    first = data.new_post(user)
    sql.run(
        f"INSERT INTO host_post (author_id, title) SELECT {user.pk}, 'Sample' FROM {sql.series(2, count)} s"
    )
    add_choices(range(first.pk, first.pk + count), "'host.post:' || n", user=str(user.pk))
    return Inbox(user), first


@scenario("fresh", on_request=True)
def watch_lists(side: Belfry) -> Turns:
    """One user with many watches, and one object with many watchers, each beside a small one."""
    few, many = 50, data.USERS

    def calls(count: int) -> dict[str, Callable[[], object]]:
        (inbox, post), team = new_watcher(count), Team.objects.create(name="Sample team")
        choose(range(1, count + 1), team)
        one = Inbox(User(pk=count))
        expect(
            "watches and watchers",
            (len(inbox.watches().items), watchers(post, team).count()),
            (25, count + 1),
        )
        return {
            "A page of one user's {} watches": partial(inbox.watches, inbox.watches().next_cursor),
            "`is_watching`, for a user with {} watches": partial(inbox.is_watching, post, team),
            "`watch`, for a user with {} watches": partial(inbox.watch, post),
            "`is_watching`, of an object with {} watchers": partial(one.is_watching, post, team),
        }

    small, large = calls(few), calls(many)
    sql.settle("host_post", "belfry_watch")
    for name in small:
        row = Row(name.format(f"{many:,}"), f"{few}", cost=2)
        yield [row.baseline(typical(small[name])), row.ours(typical(large[name]))]

    def listing(count: int) -> float:
        choose(range(1, count + 1), post := data.new_post(data.new_user()))
        sql.settle("belfry_watch")
        return typical(lambda: expect("watchers", len(watchers(post).values_list("pk")), count))

    def pruning(count: int, *, of_one_object: bool = False) -> float:
        sql.run("DELETE FROM belfry_watch")
        if of_one_object:
            add_choices(range(1, count + 1), "'host.post:0'")
        else:
            inbox, _ = new_watcher(count)
            sql.run(f"DELETE FROM host_post WHERE author_id = {inbox.key} AND id % 10 = 0")
        sql.settle("host_post", "belfry_watch")
        jobs.add(Job.Kind.PRUNE_WATCHES)
        seconds = work_here()
        expect(
            "watches", sql.value("SELECT count(*) FROM belfry_watch"), 0 if of_one_object else count * 9 // 10
        )
        return seconds

    yield tenfold("The keys of an object's {} `watchers`", many // 10, listing)
    yield tenfold("The daily check of {} watched objects, a tenth of them deleted", many // 10, pruning)
    yield tenfold(
        "The daily check of a deleted object with {} watchers",
        many // 10,
        partial(pruning, of_one_object=True),
    )
