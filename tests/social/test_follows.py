from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from accounts import flows
from accounts.models import User
from notifications import Inbox
from notifications.testing import run_jobs
from social import follows
from social.models import Follow
from tests.social.clients import app, browser, told
from tests.support.factories import UserFactory


def newest(user):
    return Inbox(user).page().items[0]


def test_following_a_public_account_tells_it(ana, ben):
    browser(ana).post("/users/ben/follow")
    assert told(ben) == ["Ana followed you"]
    assert (newest(ben).type, newest(ben).links.web) == ("follow_received", "/users/ana")
    assert told(ana) == []


def test_unfollowing_retracts_only_that_follow(ana, ben, cleo):
    follows.follow(ana, ben)
    follows.follow(cleo, ben)
    browser(ana).post("/users/ben/unfollow")
    assert told(ben) == ["Cleo followed you"]
    assert Inbox(ben).unread_count == 1


def test_following_twenty_times_leaves_one_notification_that_stays_read(ana, ben):
    follows.follow(ana, ben)
    Inbox(ben).mark_all_read()
    for _ in range(20):
        follows.unfollow(ana, ben)
        follows.follow(ana, ben)
    assert told(ben) == ["Ana followed you"]
    assert Inbox(ben).unread_count == 0


def test_new_followers_are_bundled(ana, ben):
    for follower in [*UserFactory.create_batch(2), ana]:
        follows.follow(follower, ben)
    assert [item.text for item in Inbox(ben).page(bundled=True).items] == ["Ana and 2 others followed you"]


def test_rolled_back_follow_tells_nobody(ana, ben):
    with transaction.atomic():
        follows.follow(ana, ben)
        transaction.set_rollback(True)
    assert told(ben) == []


def test_nobody_follows_themselves(ana):
    assert browser(ana).post("/users/ana/follow").status_code == 400
    response = app(ana).post("/api/users/ana/follow")
    assert response.status_code == 400
    assert "yourself" in response.text


def test_request_is_told_and_reading_it_answers_nothing(ana, cleo):
    browser(ana).post("/users/cleo/follow")
    assert told(cleo) == ["Ana asked to follow you"]
    assert newest(cleo).links.web == "/follows/requests"
    Inbox(cleo).mark_all_read()
    assert Follow.objects.get().state == "pending"
    assert '<span class="badge" >1</span>' in browser(cleo).get("/people").text


def test_approval_tells_the_asker_once_and_leaves_the_request_as_history(ana, cleo):
    request = follows.follow(ana, cleo)
    for _ in range(2):
        browser(cleo).post(f"/follows/requests/{request.pk}/approve")
    assert told(ana) == ["Cleo approved your follow request"]
    assert newest(ana).links.web == "/users/cleo"
    assert follows.count_requests(cleo) == 0
    follows.unfollow(ana, cleo)
    assert told(cleo) == ["Ana asked to follow you"]
    assert (newest(cleo).answer.action, Inbox(cleo).unread_count) == ("approve", 0)


def test_request_after_a_rejection_notifies_again(ana, cleo):
    browser(cleo).post(f"/follows/requests/{follows.follow(ana, cleo).pk}/reject")
    assert (told(ana), told(cleo)) == ([], ["Ana asked to follow you"])
    Inbox(cleo).mark_all_read()

    follows.follow(ana, cleo)
    assert (len(told(cleo)), Inbox(cleo).unread_count) == (2, 1)
    follows.unfollow(ana, cleo)
    assert (len(told(cleo)), Inbox(cleo).unread_count) == (1, 0)


def test_withdrawing_and_asking_again_does_not_alert_again(ana, cleo):
    follows.follow(ana, cleo)
    Inbox(cleo).mark_all_read()
    follows.unfollow(ana, cleo)
    assert told(cleo) == []
    follows.follow(ana, cleo)
    assert (len(told(cleo)), Inbox(cleo).unread_count) == (1, 0)


def test_stale_reject_does_not_end_an_approved_follow(ana, cleo):
    request = follows.follow(ana, cleo)
    follows.approve(cleo, request.pk)
    assert app(cleo).post(f"/api/follows/requests/{request.pk}/reject").status_code == 404
    assert Follow.objects.get().state == "accepted"


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_only_the_asked_can_answer(ana, ben, cleo, answer):
    request = follows.follow(ana, cleo)
    for other in (ana, ben):
        browser(other).post(f"/follows/requests/{request.pk}/{answer}")
        assert app(other).post(f"/api/follows/requests/{request.pk}/{answer}").status_code == 404
        assert app(other).get("/api/follows/requests").json()["results"] == []
    assert Follow.objects.get().state == "pending"


def test_going_public_approves_every_waiting_request(ana, ben, cleo):
    follows.follow(ana, cleo)
    follows.follow(ben, cleo)
    flows.update_profile(cleo, bio="Still private")
    assert follows.count_requests(cleo) == 2
    crowd = User.objects.bulk_create(User(username=f"crowd{n}") for n in range(follows.APPROVAL_BATCH))
    Follow.objects.bulk_create(Follow(follower=each, followed=cleo, state="pending") for each in crowd)
    browser(cleo).post("/settings", {"first_name": "Cleo", "email": cleo.email})
    assert {follow.state for follow in Follow.objects.all()} == {"accepted"}
    assert told(ana) == told(ben) == ["Cleo approved your follow request"]


def test_going_private_keeps_followers_and_makes_new_ones_ask(ana, ben, cleo):
    follows.follow(ana, ben)
    app(ben).patch("/api/me", {"is_private": True})
    assert follows.follow(ana, ben).state == "accepted"
    assert follows.follow(cleo, ben).state == "pending"


def test_follower_can_be_removed(ana, ben):
    follows.follow(ana, ben)
    follows.follow(ben, ana)
    browser(ben).post("/followers/ana/remove")
    assert Follow.objects.get().follower == ben
    assert told(ben) == []


def test_deleted_account_leaves_other_inboxes(ana, ben, cleo):
    follows.follow(ana, ben)
    follows.follow(ana, cleo)
    flows.delete_account(ana)
    assert told(ben) == told(cleo) == []
    assert Inbox(ben).unread_count == follows.count_requests(cleo) == 0


def test_admin_answers_and_deletes_as_the_pages_do(ana, ben, cleo, admin_client):
    def act(action, *selected):
        ids = [follow.pk for follow in selected]
        admin_client.post("/admin/social/follow/", {"action": action, "_selected_action": ids, "post": "yes"})

    act("delete_selected", follows.follow(ana, ben), follows.follow(ana, cleo))
    assert told(ben) == told(cleo) == []
    act("approve", follows.follow(ana, cleo))
    act("reject", follows.follow(ben, cleo))
    assert (told(ana), told(ben)) == (["Cleo approved your follow request"], [])
    assert Follow.objects.get().follower == ana


def test_only_a_request_is_mailed_and_only_to_a_confirmed_address(ana, ben, cleo, mailoutbox, time_machine):
    unconfirmed = UserFactory(is_private=True, email="", unconfirmed_email="dana@example.com")
    for followed in (ben, cleo, unconfirmed):
        follows.follow(ana, followed)
    time_machine.move_to(timezone.now() + timedelta(minutes=11))
    run_jobs()
    assert [(mail.to, mail.subject) for mail in mailoutbox] == [([cleo.email], "Ana asked to follow you")]
