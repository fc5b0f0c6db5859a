"""The feed and the search show the same rows, whether they walk to them or look them up."""

import pytest
from django.db import connection

from accounts.models import User
from social import activities, paging, people
from social.models import Activity, Follow
from tests.social.clients import app
from tests.support.factories import UserFactory


def every_id(user, url, **query):
    page = app(user).get(url, query).json()
    ids = [row["id"] for row in page["results"]]
    return ids + every_id(user, page["next"]) if page["next"] else ids


@pytest.mark.parametrize("newer_rows", [0, paging.ROWS_WALKED])
def test_feed_of_a_wide_circle_holds_just_what_the_viewer_may_see(ana, newer_rows):
    quiet = User.objects.bulk_create(User(username=f"quiet{n}") for n in range(activities.WIDE_CIRCLE))
    Follow.objects.bulk_create(Follow(follower=ana, followed=each) for each in quiet)
    friend, asked = UserFactory(is_private=True), UserFactory()
    gone, stranger = UserFactory(is_active=False), UserFactory()
    for followed, state in ((friend, "accepted"), (gone, "accepted"), (asked, "pending")):
        Follow.objects.bulk_create([Follow(follower=ana, followed=followed, state=state)])
    made = Activity.objects.bulk_create(
        Activity(owner=owner, title="A run", visibility=visibility)
        for owner in [ana, friend, asked, gone, stranger] * 9
        for visibility in ("public", "followers", "private")
    )
    Activity.objects.bulk_create(Activity(owner=stranger, title="A swim") for _ in range(newer_rows))
    shown = [one for one in made if one.owner == ana or (one.owner == friend and one.visibility != "private")]
    assert every_id(ana, "/api/feed") == [one.pk for one in reversed(shown)]


@pytest.mark.parametrize("newer_rows", [0, paging.ROWS_WALKED])
def test_search_pages_through_every_match(ana, newer_rows):
    made = User.objects.bulk_create(
        User(username=f"n{n}", last_name=("Brook", "Hill")[n % 2]) for n in range(90)
    )
    User.objects.bulk_create(User(username=f"other{n}") for n in range(newer_rows))
    assert every_id(ana, "/api/users", q="ROO n") == [one.pk for one in reversed(made[::2])]


def test_index_follows_a_change_of_name_and_takes_any_text(ana, ben):
    User.objects.filter(pk=ben.pk).update(first_name="İbrahim", last_name='O"Neil-Émile*')
    for query in ("ibrahim", "İBR", 'o"n', "-émile*"):
        assert every_id(ana, "/api/users", q=query) == [ben.pk], query
    for query in ("NOT AND", '"""', "names:ibr", "%%%", "i.r"):
        assert every_id(ana, "/api/users", q=query) == [], query


@pytest.mark.sqlite  # PostgreSQL's plans for so small a table change with its statistics.
def test_search_and_following_list_use_their_indexes(ana):
    assert "accounts_names" in people.find_people(ana, "brook").looked_up.explain()
    assert "following_newest" in people.follows_around(ana, ana, "followed").order_by("-pk")[:21].explain()


@pytest.mark.postgres
@pytest.mark.parametrize("query", ["bröok", "@brook"])
def test_search_can_use_the_trigram_index(ana, query):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
    assert "accounts_names" in people.find_people(ana, query).looked_up.explain()
