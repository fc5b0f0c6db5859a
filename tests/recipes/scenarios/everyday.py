import re
from datetime import UTC, datetime, timedelta

import pytest
from django.core import signing
from django.core.management import call_command
from rest_framework.test import APIRequestFactory
from tracker import recipe_approval as approval
from tracker.models import User
from tracker.recipe_assigning import assign
from tracker.recipe_blocking import block, unblock
from tracker.recipe_deputy import ask_for_review
from tracker.recipe_invitation import invite, withdraw
from tracker.recipe_losing_access import TaskChanged, revoke
from tracker.recipe_mentions import tell_of_comment
from tracker.recipe_reminder import TaskDue, schedule_reminder
from tracker.recipe_repeated_reminder import remind_of_overdue_tasks
from tracker.recipe_slack import connect_slack, restore_slack, slack_status, tell_of_release
from tracker.recipe_sms import TaskOverdue
from tracker.recipe_standing_announcement import announce
from tracker.recipe_trigger import BuildHook
from tracker.sms import Sms

from notifications import AlreadyAnswered, Inbox, InvalidInput, health
from notifications.delivery import Slack
from notifications.testing import run_jobs
from tests.support.vendors import SlackService, TwilioService

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def newest(user):
    return Inbox(user).page().items[0]


def test_project_passes_the_system_checks(db):
    call_command("check", fail_level="ERROR")


def test_reminder_follows_its_date(people, task, told, wait, time_machine):
    time_machine.move_to(datetime(2030, 3, 1, 9, tzinfo=UTC))
    ana = task.assignee = people[0]
    Inbox(ana).configure(timezone="Asia/Tokyo")
    for day in (2, 4):
        task.due_at = datetime(2030, 3, day, 9, 30, tzinfo=UTC)
        schedule_reminder(task)
    wait(2 * DAY)
    assert told(ana) == []
    wait(DAY)
    assert told(ana) == ["Oil the bell is due at 18:30"]
    task.due_at += DAY
    schedule_reminder(task)
    assert told(ana) == []
    task.delete()
    wait(2 * DAY)
    assert told(ana) == []


def test_key_alone_moves_a_waiting_reminder(people, task, told, wait):
    now = datetime.now(UTC)
    for span in (DAY, 3 * DAY):
        TaskDue.send(people[0], subject=task, payload={"due_at": now}, key="1", send_at=now + span)
    wait(2 * DAY)
    assert told(people[0]) == []
    wait(2 * DAY)
    assert len(told(people[0])) == 1


def test_only_the_present_assignee_is_told_also_when_the_task_comes_back(
    people, task, told, wait, mailoutbox
):
    ana, ben, cleo = people
    assign(task.pk, ben, by=ana)
    Inbox(ben).mark_all_read()
    assign(task.pk, cleo, by=ana)
    assert (told(ben), told(cleo)) == ([], ["ana assigned Oil the bell to you"])
    assign(task.pk, ben, by=ana)
    wait(HOUR)
    assert (Inbox(ben).unread_count, told(cleo)) == (1, [])
    assert [mail.to for mail in mailoutbox] == [[ben.email]]
    assign(task.pk, ana, by=ana)
    assert told(ana) == told(ben) == []


def test_mentioned_watcher_is_told_once(people, task, told):
    ana, ben, cleo = people
    for user in (ben, cleo):
        Inbox(user).watch(task)
    tell_of_comment(task, ana, "@ben and @ana, write to me@cleo.example")
    assert Inbox(ana).is_watching(task)
    assert [told(user) for user in people] == [
        [],
        ["ana mentioned you in Oil the bell"],
        ["ana commented on Oil the bell"],
    ]
    assert newest(cleo).body.startswith("@ben and")
    Inbox(ben).mark_all_read(subject=task)
    assert Inbox(ben).unread_count == 0


def test_first_answer_stands_and_nothing_escalates(people, task, told, wait, mailoutbox):
    ana, ben, cleo = people
    approval.ask(task, ana, approvers=[ben, cleo], managers=[ana])
    Inbox(ben).act(newest(ben).id, "approve")
    with pytest.raises(AlreadyAnswered):
        Inbox(cleo).act(newest(cleo).id, "decline")
    wait(2 * DAY)
    task.refresh_from_db()
    assert (task.approved, newest(cleo).answer.text) == (True, "Approved by ben")
    assert (told(ana), mailoutbox) == ([], [])


def test_unanswered_request_escalates_and_the_managers_answer_settles_all(people, task, told, wait):
    ana, ben, cleo = people
    approval.ask(task, ana, approvers=[ben], managers=[cleo])
    assert told(cleo) == []
    wait(DAY + HOUR)
    Inbox(cleo).act(newest(cleo).id, "decline")
    run_jobs()
    assert (newest(ben).answer.text, Inbox(ben).unread_count) == ("Declined by cleo", 0)


def test_sms_goes_only_to_those_who_have_not_read(people, task, wait, monkeypatch):
    ana, ben, _ = people
    for number, user in enumerate([ana, ben]):
        user.phone = f"+1202555010{number}"
        user.save()
    with TwilioService() as twilio:
        monkeypatch.setattr(Sms, "url", twilio.url)
        TaskOverdue.send(people, subject=task)
        wait(timedelta(minutes=14))
        assert twilio.requests == []
        Inbox(ana).mark_all_read()
        wait(timedelta(minutes=2))
    assert [request.to for request in twilio.accepted] == [ben.phone]
    assert "Oil the bell is overdue" in twilio.texts(ben.phone)[0]
    assert health().failed_deliveries == 0


def test_invitation_is_mailed_once_with_its_link(people, team, mailoutbox):
    for typed in ("new@example.com", " NEW@example.com", "other@example.com"):
        invite(team, typed, by=people[0])
    withdraw(team, "other@example.com")
    with pytest.raises(InvalidInput):
        invite(team, "nobody", by=people[0])
    run_jobs()
    (mail,) = mailoutbox
    token = re.search(r"/join/(\S+)", mail.body)[1]
    team_id, address = signing.loads(token, salt="invitation")
    assert (str(team_id), address) == (str(team.pk), "new@example.com")
    assert "List-Unsubscribe" in mail.extra_headers


@pytest.mark.parametrize("members", [0, 3])
def test_slack_gets_one_post_for_any_number_of_members(people, team, told, monkeypatch, members):
    team.members.set(people[:members])
    with pytest.raises(InvalidInput):
        connect_slack(team, "not a URL")
    with SlackService() as slack:
        monkeypatch.setattr(Slack, "private_hosts", [slack.host])
        connect_slack(team, slack.install())
        tell_of_release(team, "2.0", by=people[0])
        assert told(people[1]) == ["ana released 2.0"][:members]
    (post,) = slack.accepted
    assert "ana released 2.0" in post.json["text"]


def test_slack_that_has_ended_says_so_until_it_is_restored(people, team, monkeypatch):
    with SlackService() as slack:
        monkeypatch.setattr(Slack, "private_hosts", [slack.host])
        connect_slack(team, slack.install())
        slack.answer = "channel_is_archived"
        tell_of_release(team, "2.0", by=people[0])
        run_jobs()
    assert slack_status(team).detail == "HTTP 410 channel_is_archived"
    restore_slack(team)
    assert slack_status(team).state == "ok"


def test_blocked_user_reaches_nobody_who_blocked_them(people, task, told, wait, mailoutbox):
    ana, ben, cleo = people
    tell_of_comment(task, ana, "@ben")
    block(ben, ana)
    tell_of_comment(task, ana, "@ben @cleo")
    wait(HOUR)
    assert (told(ben), [mail.to for mail in mailoutbox]) == ([], [[cleo.email]])
    unblock(ben, ana)
    tell_of_comment(task, ana, "@ben")
    assert len(told(ben)) == 1


def test_lost_access_takes_back_cards_and_mail(people, task, told, wait, mailoutbox):
    ana, ben, cleo = people
    task.watchers.set(people)
    TaskChanged.send(people, subject=task)
    TaskChanged.send(ben, subject=task, send_at=datetime.now(UTC) + HOUR / 2)
    revoke(task, ben)
    task.watchers.remove(cleo)
    wait(HOUR)
    assert [len(told(user)) for user in people] == [1, 0, 1]
    assert [mail.to for mail in mailoutbox] == [[ana.email]]


def test_metrics_need_the_token(db, client):
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 403
    scraped = client.get("/metrics", headers={"Authorization": "Bearer for-metrics"})
    assert 'belfry_lane_waiting{lane="email"} 0.0' in scraped.text


def test_trigger_needs_the_token_and_may_be_repeated(people, told):
    def post(token="for-builds", **changes):
        body = {"build": 41, "user": "ana", "result": "failed"} | changes
        request = APIRequestFactory().post("/", body, "json", headers={"Authorization": f"Bearer {token}"})
        return BuildHook.as_view()(request).status_code

    assert [post(""), post(user="nobody"), post(result="<a>"), post(), post()] == [403, 400, 400, 204, 204]
    assert told(people[0]) == ["Build 41 has failed"]
    post(result="passed")
    assert told(people[0]) == ["Build 41 has passed"]


def test_overdue_task_is_mailed_once_a_day_for_a_week(people, task, told, wait, mailoutbox, time_machine):
    time_machine.move_to(datetime(2030, 3, 1, 9, tzinfo=UTC))
    task.assignee, task.due_at = people[0], datetime.now(UTC)
    task.save()
    for _day in range(10):
        for _run in range(2):
            remind_of_overdue_tasks()
            run_jobs()
        Inbox(people[0]).mark_all_read()
        wait(DAY)
    assert [mail.subject for mail in mailoutbox] == [
        f"Oil the bell is overdue (day {day})" for day in range(1, 8)
    ]
    assert told(people[0]) == ["Oil the bell is overdue (day 7)"]


def test_deputy_who_may_see_it_gets_what_was_scheduled_before_the_holiday(people, task, told, wait):
    ana, ben, cleo = people
    task.assignee = ana
    task.save()
    task.watchers.add(ben)
    ask_for_review(task, when := datetime.now(UTC) + 3 * DAY)
    for deputy in (ben, cleo):
        ana.holidays.create(deputy=deputy, first_day=(when - DAY).date(), last_day=(when + DAY).date())
    wait(3 * DAY)
    assert [len(told(one)) for one in people] == [1, 1, 0]

    wait(2 * DAY)
    ask_for_review(task)
    assert [len(told(one)) for one in people] == [1, 0, 0]


def test_announcement_reaches_each_user_once_whenever_they_signed_up(people, told, wait):
    announce("We move on Friday", datetime.now(UTC) + 2 * DAY)
    during = User.objects.create(username="during")
    wait(DAY)
    later = User.objects.create(username="later")
    assert [told(one) for one in (people[0], during, later)] == [["We move on Friday"]] * 3
    wait(2 * DAY)
    assert [told(one) for one in (people[0], later, User.objects.create(username="late"))] == [[]] * 3
