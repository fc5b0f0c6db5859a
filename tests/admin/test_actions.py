import random

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from notifications import Inbox, set_wording
from notifications.delivery import addresses
from notifications.inbox import counts
from notifications.models import BlockedAddress, Delivery, Event, InboxState, Job, Lane, Wording
from tests.admin.pages import url
from tests.support.factories import UserFactory
from tests.support.types.engine import Cheered, Hello
from tests.support.work import run_due_jobs

COMPOSE = "/admin/notifications/announcement/"


def texts(user):
    run_due_jobs()
    return [item.text for item in Inbox(user).page(limit=100).items]


@pytest.fixture
def actions(ana, failed_push, failed_job):
    """Each action, with the permission that it needs."""
    delivery, job = failed_push(ana), failed_job()
    failed_push(ana)
    failed_job()
    for name in ("ben", "cleo"):
        addresses.mark_gone("email", f"{name}@example.org")
    Lane.objects.create(name="email", opens_at=timezone.now(), paused_since=timezone.now())
    for text in ("{actor} says hello", None):
        set_wording(Hello, "text", text, language="de")
    return {
        url("wording_restore", Hello.name): "change_wording",
        url("blockedaddress_restore", BlockedAddress.objects.first().pk): "change_blockedaddress",
        url("blockedaddress_restore_all"): "change_blockedaddress",
        url("delivery_try_now", Delivery.objects.filter(channel="email").first().pk): "change_delivery",
        url("delivery_try_now_all") + "?state=waiting": "change_delivery",
        url("delivery_resume"): "change_delivery",
        url("inboxstate_recount", ana.pk): "change_inboxstate",
        url("delivery_retry", delivery.pk): "change_delivery",
        url("delivery_retry_all"): "change_delivery",
        url("job_retry", job.pk): "change_job",
        url("job_retry_all"): "change_job",
        url("event_retract", delivery.event_id): "delete_event",
        COMPOSE: "add_announcement",
    }


def test_each_action_is_a_post_needs_its_permission_and_is_logged(actions, staff_with):
    form = {
        "text": "Hi",
        "to": "everyone",
        "token": "t",
        "lane": "email",
        "change": Wording.objects.first().pk,
    }
    looking = {"view_inboxstate", "view_delivery", "view_job", "view_event", "view_blockedaddress"}
    for done, (path, permission) in enumerate(actions.items()):
        allowed, forger = staff_with(permission), Client(enforce_csrf_checks=True)
        forger.cookies = allowed.cookies
        assert staff_with(*looking, *set(actions.values()) - {permission}).post(path, form).status_code == 403
        assert forger.post(path, form).status_code == 403
        assert allowed.get(path, form).status_code == (200 if path == COMPOSE else 405)
        assert LogEntry.objects.count() == done
        assert allowed.post(path, form).status_code == 302
        assert LogEntry.objects.count() == done + 1
    assert staff_with(is_superuser=True).get("/admin/").status_code == 200


def test_no_action_makes_a_count_wrong(actions, boss, ana, ben):
    routes = {
        route.name.removeprefix("notifications_")
        for model, screen in admin.site._registry.items()
        if model._meta.app_label == "notifications"
        for route in screen.urls
    }
    reading = ("changelist", "change", "history", "notification", "mail", "progress")
    assert len([name for name in routes if not name.endswith(reading)]) == len(actions) - 1

    chance, people = random.Random(1), [ana, ben, UserFactory()]
    for turn in range(60):
        chance.choice([Hello, Cheered]).send(
            chance.sample(people, 2), actor=ana, key=turn % 7, payload={"n": turn}
        )
        inbox = Inbox(chance.choice(people))
        chance.choice([inbox.mark_read, inbox.archive, inbox.delete])(
            [item.id for item in inbox.page(limit=1).items]
        )
        event, someone = chance.choice(Event.objects.order_by("pk")), {"user": chance.choice(people).pk}
        path, form = chance.choice(
            [
                *((path, {}) for path in actions),
                *[(url("event_retract", event.pk), form) for form in ({}, someone)] * 2,
                (
                    COMPOSE,
                    {"text": "Hi", "to": chance.choice(["user", "everyone"]), "token": turn, **someone},
                ),
                # What Django's own admin would take as an edit or a deletion.
                (
                    url("event_changelist"),
                    {"action": "delete_selected", "_selected_action": event.pk, "post": "yes"},
                ),
                (url("event_change", event.pk) + "delete/", {"post": "yes"}),
                (url("inboxstate_change", ana.pk), {"unread_count": 99}),
            ]
        )
        boss.post(path, form)
        if turn % 3 == 0:
            run_due_jobs()
        for user in people:
            assert Inbox(user).unread_count == len(Inbox(user).page(unread=True, limit=100).items), path
    assert counts.miscounted([user.pk for user in people]) == {}
    assert LogEntry.objects.count() > 15


def test_recount_corrects_a_count(boss, ana):
    Hello.send(ana)
    InboxState.objects.update(unread_count=9)
    assert "Recount it" in boss.get(url("inboxstate_change", ana.pk)).text
    assert "Recount it" not in boss.post(url("inboxstate_recount", ana.pk), follow=True).text
    assert Inbox(ana).unread_count == 1
    assert "is corrected" in boss.get(url("inboxstate_history", ana.pk)).text


def test_retract_from_one_and_then_from_all(boss, ana, ben):
    Hello.send([ana, ben], actor=ana)
    path = url("event_retract", Event.objects.get().pk)
    assert boss.post(path, {"user": ""}).status_code == 404
    boss.post(path, {"user": ana.pk})
    assert (texts(ana), texts(ben)) == ([], ["Ana says hello"])
    boss.post(path)
    assert texts(ben) == []


def test_retract_stops_a_fan_out(boss, ana):
    Hello.publish()
    boss.post(url("event_retract", Event.objects.get().pk))
    assert texts(ana) == []


def test_retry_queues_only_the_chosen_one(boss, ana, ben, failed_push, failed_job):
    chosen, job = failed_push(ana), failed_job()
    other, other_job = failed_push(ben), failed_job()
    assert "RuntimeError: No &lt;b&gt;audience" in boss.get(url("job_changelist")).text
    boss.post(url("delivery_retry", chosen.pk))
    boss.post(url("job_retry", job.pk))
    assert list(Delivery.objects.filter(state=Delivery.State.FAILED)) == [other]
    assert list(Job.objects.filter(due_at=None)) == [other_job]
    for path in (url("job_retry", job.pk), url("delivery_retry", 10**30)):
        assert "Queued again: 0" in boss.post(path, follow=True).text


def test_staff_without_our_permissions_can_delete_a_user(staff_with, ana, ben, failed_push):
    failed_push(ana)
    Hello.send(ben, actor=ana)
    path = reverse("admin:accounts_user_delete", args=[ana.pk])
    assert staff_with("delete_user").post(path, {"post": "yes"}).status_code == 302
    assert (texts(ben), Inbox(ben).unread_count, Delivery.objects.count()) == ([], 0, 0)
