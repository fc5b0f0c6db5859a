"""Belfry beside itself: each way to read or change an inbox, in a small one and in a large one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.db import transaction

from benchmarks import data, sql
from benchmarks.data import LARGE, SMALL
from benchmarks.figures import Row
from benchmarks.host.features import Approval
from benchmarks.host.models import Team, User
from benchmarks.host.notifications import Liked, Posted
from benchmarks.measuring import SAME, expect, fetch, rounds, signed_in, size, tenfold, timed, typical
from benchmarks.scenario import Turns, scenario
from benchmarks.scenarios.fan_out import TENANTS
from benchmarks.sides.belfry import Belfry
from notifications import Inbox
from notifications.inbox import counts
from notifications.models import Event, InboxState, Notification
from notifications.types.items import Page

API = "/api/notifications"


def pages_of(user: User, limit: int) -> Iterator[Page]:
    yield (page := Inbox(user).page(limit=limit))
    while page.next_cursor:
        yield (page := Inbox(user).page(limit=limit, cursor=page.next_cursor))


def ids_of(user: User) -> list[Any]:
    return [item.id for page in pages_of(user, 100) for item in page.items]


def reads_of(user: User) -> dict[str, Callable[[], object]]:
    inbox, get = Inbox(user), partial(fetch, client := signed_in(user))
    other = data.new_post(data.new_user())
    middle = Notification.objects.filter(user=user.pk).order_by("position").values_list("position", flat=True)
    cursor, behind = inbox.page().next_cursor, middle.reverse()[10]
    expect("changed", len(inbox.changes(behind).changed), 10)
    expect("items about nothing", inbox.page(subject=other).items, [])
    return {
        "The unread count": lambda: inbox.unread_count,
        "List API, the second page": partial(get, f"{API}?cursor={cursor}"),
        "List API, unread only": partial(get, f"{API}?unread=true&limit=10"),
        "List API, a type with no match": partial(get, f"{API}?type=liked"),
        "List API, a subject with no match": partial(get, f"{API}?subject=host.post:{other.pk}"),
        "List API, a topic with no match": partial(get, f"{API}?topic=none"),
        "Changes API, 10 behind": partial(get, f"{API}/changes?since={behind}"),
        "The bell's panel": partial(
            client.get, "/notifications", headers={"Notifications-List-Only": "panel"}
        ),
        "The preferences page": partial(get, "/notifications/preferences"),
        "Reading all about a subject with no match": partial(inbox.mark_all_read, subject=other),
    }


def answer_time(user: User) -> float:
    post = data.new_post(data.new_user())
    Approval.send(user, actor=post.author, subject=post, payload={"mark": "Please"})
    client, id = signed_in(user), Inbox(user).page(limit=1).items[0].id
    seconds = timed(client.post, f"{API}/{id}/actions/approve")
    expect("answered", Inbox(user).get(id).answer is not None, True)
    return seconds


@scenario("grown")
def inbox_size(side: Belfry) -> Turns:
    """After `reading`, which expects these two inboxes as they were seeded."""
    few, many = data.owner_of_inbox(SMALL), data.owner_of_inbox(LARGE)
    small, large = reads_of(few), reads_of(many)
    for name in small:
        row = Row(f"{name}, inbox of {LARGE:,}", f"inbox of {SMALL}", cost=2)
        yield [row.baseline(typical(small[name])), row.ours(typical(large[name]))]
    row = Row(f"Answering by the API, inbox of {LARGE:,}", f"inbox of {SMALL}", cost=2)
    for _ in rounds():
        yield [row.baseline(answer_time(few)), row.ours(answer_time(many))]


def in_tenants(side: Belfry, rows: int, tenants: int) -> tuple[User, Team]:
    """Add a user whose oldest 50 notifications are in one tenant, and whose others are spread over more."""
    [user], team = data.new_inboxes(side, [SMALL + rows]), Team.objects.create(name="Sample team")
    first = sql.value(f"SELECT min(event_id) FROM belfry_notification WHERE user_id = {user.pk}")
    for table, column, event in (("event", "tenant_id", "id"), ("notification", "tenant", "event_id")):
        sql.run(
            f"""UPDATE belfry_{table} SET {column} = CASE WHEN {event} < {first + SMALL} THEN '{team.pk}'
                    ELSE CAST(1000000 + {event} % {tenants} AS text) END
                WHERE {event} >= {first}"""
        )
    InboxState.objects.filter(user=user.pk).update(tenants_since=first)
    Inbox(user).recount()
    sql.settle(*side.tables)
    return user, team


@scenario("small", settings=TENANTS)
def tenants(side: Belfry) -> Turns:
    def reads(user: User, team: Team) -> dict[str, Callable[[], object]]:
        inbox, get = Inbox(user, tenant=team), partial(fetch, signed_in(user))
        expect(
            "a tenant's items and count", (len(inbox.page(limit=100).items), inbox.unread_count), (SMALL, 15)
        )
        return {
            "A tenant's list": inbox.page,
            "A tenant's count": lambda: inbox.unread_count,
            "A tenant's list by the API": partial(get, f"{API}?tenant={team.pk}"),
            "A tenant's count by the API": partial(get, f"{API}/unread-count?tenant={team.pk}"),
        }

    alone = reads(*in_tenants(side, 0, 1))
    crowded = {
        f"beside {LARGE:,} in another tenant": reads(*in_tenants(side, LARGE, 1)),
        "for a user in 500 tenants": reads(*in_tenants(side, size(5_000, 500), 499)),
    }
    for case, ways in crowded.items():
        for name, read in ways.items():
            row = Row(f"{name}, {case}", "its only tenant", cost=SAME)
            yield [
                sample
                for _ in rounds(2)
                for sample in (row.baseline(typical(alone[name])), row.ours(typical(read)))
            ]


@scenario("small")
def large_bundle(side: Belfry) -> Turns:
    """All but the newest member are seeded. That one is sent, which gives the bundle its real key."""
    [user], post = data.new_inboxes(side, [LARGE - 1], unread_of_ten=10), data.new_post(data.new_user())
    Liked.send(user, actor=post.author, subject=post)
    rows = Notification.objects.filter(user=user.pk)
    key = rows.exclude(bundle=None).get().bundle
    Event.objects.filter(pk__in=rows.values("event")).update(type="liked")
    rows.update(bundle=key, bundled=True)
    counts.recount_bundles([user.pk], [key])
    sql.settle(*side.tables, "belfry_bundle")
    [card], get = Inbox(user).page(bundled=True).items, partial(fetch, client := signed_in(user))
    members = f"{API}?bundle={card.bundle_key}"
    expect(
        "the bundle, and its first page", (card.bundle_size, len(get(members).json()["results"])), (LARGE, 25)
    )
    listing = Row(f"List API, with a bundle of {LARGE:,} as one card", limit=0.05)
    opening = Row(f"List API, the members of a bundle of {LARGE:,}", limit=0.05)
    yield [listing.ours(typical(get, f"{API}?bundled=true")), opening.ours(typical(get, members))]
    with side.workers():
        seconds = timed(client.post, f"{API}/{card.id}/read?bundled=true")
        side.finish()
    expect("unread after", side.unread_count(user), 0)
    yield [Row(f"The request that reads a bundle of {LARGE:,}", limit=1).ours(seconds)]


@scenario("small")
def batches(side: Belfry) -> Turns:
    """Calls that take many things at once, at a usual size and at ten times that."""

    def marking(count: int) -> float:
        [user] = data.new_inboxes(side, [count], unread_of_ten=10)
        seconds = timed(Inbox(user).mark_read, ids_of(user))
        expect("unread", side.unread_count(user), 0)
        return seconds

    def sending(count: int, recipients: int | None = None) -> float:
        author, keys = data.new_audience(recipients or count)
        shared = {"actor": author, "subject": (post := data.new_post(author))}
        rows = [{"to": User(pk=keys[n % len(keys)]), "key": n, **shared} for n in range(count)]
        seconds = timed(transaction.atomic(Posted.send_many), rows) + timed(side.finish)
        expect("notifications", side.reached(post), count)
        return seconds

    yield tenfold("Mark a batch of {} read", size(500, 20), marking)
    with side.workers():
        yield tenfold("`send_many` of {} keyed rows, to as many users", size(500, 10), sending)
        yield tenfold(
            "`send_many` of {} keyed rows, all to 3 users", size(500, 10), partial(sending, recipients=3)
        )
