"""Lists are paged, and no request grows with the number of followers or rows."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from accounts.models import User
from social import people
from social.models import Activity, Comment, Follow
from tests.social.clients import app, browser

LISTS = [
    "/users",
    "/users/cleo/followers",
    "/users/cleo/following",
    "/follows/requests",
    "/feed",
    "/activities",
]
PAGES = ["/", "/people", "/users/cleo", "/users/cleo/followers", "/users/cleo/following", "/follows/requests"]


def surround(user, count):
    """Give the user that many more followers, followed people, requests and activities."""
    first = User.objects.count()
    crowd = User.objects.bulk_create(User(username=f"crowd{first + n}") for n in range(2 * count))
    friends, askers = crowd[:count], crowd[count:]
    Follow.objects.bulk_create(
        [Follow(follower=each, followed=user) for each in friends]
        + [Follow(follower=user, followed=each) for each in friends]
        + [Follow(follower=each, followed=user, state="pending") for each in askers]
    )
    runs = Activity.objects.bulk_create(
        Activity(owner=each, title="A run") for each in [*friends, *[user] * count]
    )
    Comment.objects.bulk_create(
        Comment(activity=run, author=each, text=f"Hi @{each.username}")
        for each, own in zip(friends, runs, strict=False)
        for run in (own, Activity.objects.earliest("pk"))
    )


def test_no_request_needs_more_queries_for_more_rows(cleo):
    client = browser(cleo)

    def queries(request, *arguments):
        with CaptureQueriesContext(connection) as captured:
            assert request(*arguments).status_code < 400
        return len(captured)

    def measure(title):
        discussed = Activity.objects.earliest("pk").get_absolute_url()
        paths = [*PAGES, discussed, *(f"/api{path}" for path in [*LISTS, f"{discussed}/comments"])]
        return (
            {path: queries(client.get, path) for path in paths},
            queries(client.post, "/activities/new", {"title": title, "visibility": "public"}),
            queries(client.post, f"{discussed}/comments", {"text": title}),
        )

    surround(cleo, 2)
    measure("To fill caches")
    small = measure("To few")
    surround(cleo, 60)
    assert measure("To many") == small


@pytest.mark.parametrize("path", LISTS)
def test_paging_shows_each_row_once_while_rows_arrive(cleo, path):
    surround(cleo, 25)
    url, ids = f"/api{path}", []
    while url:
        page = app(cleo).get(url).json()
        ids += [row["id"] for row in page["results"]]
        url = page["next"]
        surround(cleo, 1)
    assert len(ids) == len(set(ids)) == (50 if path in ("/users", "/feed") else 25)


def test_next_page_keeps_the_search(cleo):
    surround(cleo, 15)
    assert 'rel="next" href="/people?q=crowd&amp;cursor=' in browser(cleo).get("/people?q=crowd").text


def test_follower_count_stops_at_its_limit(cleo):
    surround(cleo, people.COUNT_LIMIT + 1)
    assert app(cleo).get("/api/users/cleo").json()["follower_count"] == people.COUNT_LIMIT


def test_audience_is_walked_by_its_index(cleo):
    surround(cleo, 300)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":  # It would rightly read so small a table whole.
            cursor.execute(
                "ANALYZE social_follow, accounts_user; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off"
            )
    plan = people.followers_of(cleo).filter(pk__gt=cleo.pk).order_by("pk").values("pk")[:50].explain()
    assert "follow_audience" in plan
