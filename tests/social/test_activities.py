import pytest

from notifications import Inbox
from social import activities, follows
from social.models import Activity
from tests.social.clients import app, browser, told
from tests.support.factories import UserFactory


@pytest.fixture
def fan(ben):
    """Follows Ben."""
    fan = UserFactory()
    follows.follow(fan, ben)
    return fan


def test_public_activity_reaches_followers_by_a_job(ana, ben, fan):
    browser(ben).post("/activities/new", {"title": " A run ", "body": "a\r\nb", "visibility": "public"})
    assert Inbox(fan).unread_count == 0
    assert told(fan) == ["Ben published A run"]
    activity = Activity.objects.get(body="a\nb")
    assert Inbox(fan).page().items[0].links.web == f"/activities/{activity.pk}"
    assert told(ana) == []


@pytest.mark.parametrize("visibility", ["followers", "private"])
def test_activity_notifies_only_while_it_is_public(ben, fan, visibility):
    activity = activities.create(ben, title="A run", visibility=visibility)
    assert told(fan) == []
    activities.edit(ben, activity.pk, visibility="public")
    assert told(fan) == ["Ben published A run"]
    browser(ben).post(f"/activities/{activity.pk}/edit", {"title": "A run", "visibility": visibility})
    assert (told(fan), Inbox(fan).unread_count) == ([], 0)


def test_pending_and_deactivated_followers_are_not_told(ana, ben, cleo):
    follows.follow(ana, cleo)
    follows.approve(cleo, follows.follow(ben, cleo).pk)
    Inbox(ben).clear()
    ben.is_active = False
    ben.save()
    activities.create(cleo, title="A sketch")
    assert told(ana) == told(ben) == []


def test_edit_of_a_public_activity_tells_nobody(ana, ben):
    activity = activities.create(ben, title="A run")
    told(ana)
    follows.follow(ana, ben)
    activities.edit(ben, activity.pk, body="8 km")
    assert told(ana) == []


@pytest.mark.parametrize("after_fan_out", [True, False])
@pytest.mark.parametrize("way", ["page", "api", "admin", "hide", "account"])
def test_withdrawn_activity_leaves_no_notification(ben, fan, admin_client, way, after_fan_out):
    id = activities.create(ben, title="A run").pk
    if after_fan_out:
        assert len(told(fan)) == 1
    {
        "page": lambda: browser(ben).post(f"/activities/{id}/delete"),
        "api": lambda: app(ben).delete(f"/api/activities/{id}"),
        "admin": lambda: admin_client.post(f"/admin/social/activity/{id}/delete/", {"post": "yes"}),
        "hide": lambda: admin_client.post(
            f"/admin/social/activity/{id}/change/", {"title": "A run", "visibility": "private"}
        ),
        "account": lambda: admin_client.post(f"/admin/accounts/user/{ben.pk}/delete/", {"post": "yes"}),
    }[way]()
    assert (told(fan), Inbox(fan).unread_count) == ([], 0)


def test_double_click_publishes_once_but_a_later_repeat_is_new(ben, time_machine):
    first = activities.create(ben, title="A run")
    assert activities.create(ben, title="A run") == first
    time_machine.move_to(first.created_at + activities.DOUBLE_CLICK * 2)
    assert activities.create(ben, title="A run") != first


def test_only_the_owner_changes_an_activity(ben, fan):
    id = activities.create(ben, title="A run").pk
    change = {"title": "Mine", "visibility": "private"}
    responses = [
        browser(fan).get(f"/activities/{id}/edit"),
        browser(fan).post(f"/activities/{id}/edit", change),
        browser(fan).get(f"/activities/{id}/delete"),
        browser(fan).post(f"/activities/{id}/delete"),
        app(fan).patch(f"/api/activities/{id}", change),
        app(fan).delete(f"/api/activities/{id}"),
    ]
    assert {response.status_code for response in responses} == {404}
    assert Activity.objects.get().title == "A run"


def test_feed_holds_own_and_followed_activities_newest_first(ana, ben, fan):
    for owner, title in [(fan, "Own"), (ana, "A stranger's"), (ben, "Followed")]:
        activities.create(owner, title=title)
    assert [each["title"] for each in app(fan).get("/api/feed").json()["results"]] == ["Followed", "Own"]
