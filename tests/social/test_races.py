from contextlib import suppress
from functools import partial

import pytest
from django.http import Http404

from accounts import flows
from notifications import Inbox
from social import activities, follows
from social.models import Activity, Follow
from tests.social.clients import at_once, told
from tests.support.factories import UserFactory

pytestmark = pytest.mark.django_db(transaction=True)


def test_follows_at_once_in_both_directions_notify_once_each(ana, ben):
    at_once(*[partial(follows.follow, ana, ben), partial(follows.follow, ben, ana)] * 3)
    assert (told(ana), told(ben)) == (["Ben followed you"], ["Ana followed you"])


def test_notification_matches_the_follow_after_racing_clicks(ana, ben):
    for _ in range(4):
        at_once(*[partial(follows.follow, ana, ben), partial(follows.unfollow, ana, ben)] * 2)
        assert len(told(ben)) == Inbox(ben).unread_count == Follow.objects.count()


def test_request_gets_one_answer(cleo):
    for asker in UserFactory.create_batch(3):
        id = follows.follow(asker, cleo).pk
        approve, reject = partial(follows.approve, cleo, id), partial(follows.reject, cleo, id)
        rejected, *approved = at_once(reject, approve, approve)
        assert approved == [not rejected] * 2
        assert len(told(asker)) == asker.following.count() == (0 if rejected else 1)


def test_no_request_is_left_waiting_on_an_account_that_went_public(cleo):
    asks = [partial(follows.follow, asker, cleo) for asker in UserFactory.create_batch(5)]
    at_once(*asks, partial(flows.update_profile, cleo, is_private=False))
    assert [follow.state for follow in Follow.objects.all()] == ["accepted"] * 5


def test_account_is_deleted_while_others_follow_it(ben):
    def follow(follower):
        with suppress(Http404):
            follows.follow(follower, ben)

    at_once(
        *[partial(follow, each) for each in UserFactory.create_batch(4)], partial(flows.delete_account, ben)
    )
    assert not Follow.objects.exists()


def test_notification_matches_the_activity_after_racing_edits(ana, ben):
    follows.follow(ana, ben)
    at_once(*[partial(activities.create, ben, title="A run")] * 3)
    edit = partial(activities.edit, ben, Activity.objects.get().pk)
    for _ in range(3):
        at_once(*[partial(edit, visibility="private"), partial(edit, visibility="public")] * 2)
        assert len(told(ana)) == Activity.objects.filter(visibility="public").count()
