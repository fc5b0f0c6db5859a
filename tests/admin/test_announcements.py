from datetime import timedelta

import pytest
import time_machine
from django.contrib.admin.models import LogEntry
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.utils import timezone
from playwright.sync_api import expect

from notifications import Inbox, Tenants, conf
from notifications.models import Event
from notifications.public.announcement import Announcement
from notifications.testing import run_jobs
from tests.admin.pages import rows, url, words
from tests.support.factories import UserFactory

COMPOSE = "/admin/notifications/announcement/"


class Clubs(Tenants):
    model = Group

    def members(self, tenant):
        return tenant.user_set.all()


def texts(user, **options):
    run_jobs()
    return [item.text for item in Inbox(user, **options).page().items]


def announce(client, **fields):
    """Preview it, and press Send."""
    form = {"text": "Hi", "to": "everyone", **fields}
    preview = client.post(COMPOSE, form)
    assert not preview.context["form"].errors
    return client.post(COMPOSE, {**form, "token": preview.context["token"]}, follow=True)


def in_days(days):
    return f"{timezone.now() + timedelta(days=days):%Y-%m-%dT%H:%M}"


@pytest.mark.parametrize(("to", "count"), [("user", 1), ("group", 1), ("everyone", 3)])
def test_announcement_is_previewed_and_goes_once(boss, ana, ben, to, count):
    club, text = Group.objects.create(name="Club"), "<b>{0.__class__}</b> %s {actor}\n{{ 7 }}"
    club.user_set.add(ana, UserFactory(is_active=False))
    form = {"text": text.replace("\n", "\r\n"), "url": "/news", "to": to, "user": " ANA ", "group": club.pk}
    preview = boss.post(COMPOSE, form)
    assert (preview.context["count"], preview.context["shown"].preview.item.text) == (count, text)
    assert "<b>" not in preview.text
    form["token"] = preview.context["token"]
    boss.post(COMPOSE, {**form, "edit": "Edit"})
    assert not Event.objects.exists()

    boss.post(COMPOSE, form)
    assert "already sent" in boss.post(COMPOSE, form, follow=True).text
    assert (texts(ana), texts(ben)) == ([text], [text] if to == "everyone" else [])
    assert Inbox(ana).page().items[0].links.web == "/news"
    assert Event.objects.count() == LogEntry.objects.count() == 1


def test_send_back_send_goes_once_until_it_is_withdrawn_or_old(boss, ana):
    announce(boss)
    assert "already sent" in words(announce(boss))
    assert texts(ana) == ["Hi"]
    boss.post(url("event_retract", Event.objects.get().pk))
    for _ in range(2):
        announce(boss)
        assert texts(ana) == ["Hi"]
    with time_machine.travel(timezone.now() + timedelta(days=1)):
        announce(boss)
        assert texts(ana) == ["Hi", "Hi"]


@pytest.mark.parametrize("send_at", ["", in_days(1)], ids=["sent", "scheduled"])
@pytest.mark.parametrize("way", ["in code", "from each recipient", "by a colleague"])
def test_a_withdrawn_one_goes_again_without_the_history(boss, staff_with, ana, way, send_at):
    form = {"to": "user", "user": "ana", "send_at": send_at}
    announce(boss, **form)
    event = Event.objects.get()
    if not send_at:
        run_jobs()
    if way == "in code":
        Announcement.retract(key=event.key)
    else:
        whom = {"user": ana.pk} if way == "from each recipient" else {}
        staff_with("delete_event").post(url("event_retract", event.pk), whom)
    LogEntry.objects.all().delete()

    assert "already sent" not in words(announce(boss, **form))
    assert "already sent" in words(announce(boss, **form))
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        assert texts(ana) == ["Hi"]
    page = words(boss.get(url("event_change", event.pk)))
    assert ("Cancelled" if send_at else "Withdrawn") in page
    assert "Retract from everyone" not in page


def test_one_that_is_withdrawn_from_only_some_is_still_a_repeat(boss, ana, ben):
    announce(boss)
    run_jobs()
    boss.post(url("event_retract", Event.objects.get().pk), {"user": ana.pk})
    run_jobs()
    assert "already sent" in words(announce(boss))


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("to", ["user", "group", "everyone"])
def test_one_that_reached_nobody_is_listed_until_retention_and_is_no_repeat(boss, ana, to):
    for user in get_user_model().objects.all():
        for channel in Announcement.channels:
            Inbox(user).set_preference(Announcement, channel, enabled=False)
    form = {"to": to, "user": "ana", "group": Group.objects.create(name="Empty").pk}
    assert "It reached nobody" in words(boss.post(COMPOSE, {**form, "text": "Hi", "test": "Test"}))
    for _ in range(2):
        assert "already sent" not in words(announce(boss, **form))
        run_jobs()
    assert [row[2:] for row in rows(boss.get(url("event_changelist")))] == [["0", "Reached nobody"]] * 3
    with time_machine.travel(timezone.now() + conf.retention() + timedelta(days=1)):
        run_jobs()
    assert not Event.objects.exists()


def test_for_later_with_an_expiry_to_several_named_users(boss, ana, ben):
    other = UserFactory()
    page = announce(
        boss, to="user", user=f"BEN@example.com,\r\n{ana.pk}, ana", send_at=in_days(1), expires_at=in_days(3)
    )
    assert ("Scheduled" in words(page), "Recipients ana, ben" in words(page)) == (True, True)
    for days, expected in {0: [], 2: ["Hi"], 4: []}.items():
        with time_machine.travel(timezone.now() + timedelta(days=days)):
            assert (texts(ana), texts(ben), texts(other)) == (expected, expected, [])


@pytest.mark.parametrize("email", [False, True])
def test_a_body_and_email_as_a_choice(boss, ana, mailoutbox, email):
    announce(boss, to="user", user="ana", body="From nine {sharp}.", email=email)
    assert texts(ana) == ["Hi"]
    [item] = Inbox(ana).page().items
    assert item.body == "From nine {sharp}."
    assert [one.status for one in Inbox(ana).explain(item.id) if one.channel == "email"] == ["sent"] * email
    assert [(mail.to, "From nine" in mail.body) for mail in mailoutbox] == [
        (["ana@example.com"], True)
    ] * email


def test_one_stored_without_a_body_is_still_shown(boss, ana):
    announce(boss, to="user", user="ana")
    Event.objects.update(payload='{"text":"Hi","url":null}')
    assert [(item.text, item.body) for item in Inbox(ana).page().items] == [("Hi", None)]


def test_within_a_tenant(boss, ana, ben, settings):
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"TENANTS": f"{__name__}.Clubs"}
    chess, golf = (Group.objects.create(name=name) for name in ("Chess", "Golf"))
    chess.user_set.add(ana)
    assert f'<option value="{golf.pk}">Golf' in boss.get(COMPOSE).text.partition('name="tenant"')[2]
    assert list(
        boss.post(COMPOSE, {"text": "Hi", "to": "everyone", "tenant": "x"}).context["form"].errors
    ) == ["tenant"]
    assert boss.post(COMPOSE, {"text": "Hi", "to": "everyone", "tenant": chess.pk}).context["count"] == 1

    assert "Everyone (Chess)" in words(announce(boss, tenant=chess.pk))
    assert (texts(ana, tenant=chess), texts(ana, tenant=golf), texts(ben)) == (["Hi"], [], [])
    assert "announcement Chess" in words(boss.get(url("inboxstate_change", ana.pk)))
    assert [len(rows(boss.get(url("event_changelist"), {"tenant": club.pk}))) for club in (chess, golf)] == [
        1,
        0,
    ]


def test_a_test_goes_to_oneself_and_uses_nothing_up(boss, ana):
    me = get_user_model().objects.get(is_superuser=True)
    form = {"text": "Hi", "to": "user", "user": "ana", "send_at": in_days(1), "token": "t"}
    assert "Preview" in words(boss.post(COMPOSE, {**form, "test": "Send a test to me"}))
    assert (texts(me), texts(ana), LogEntry.objects.count()) == (["Hi"], [], 1)
    assert "already sent" not in words(boss.post(COMPOSE, form, follow=True))


@pytest.mark.parametrize("when", ["scheduled", "queued", "sent"])
def test_a_withdrawn_one_says_by_whom_and_when(boss, staff_with, ana, when):
    announce(boss, send_at=in_days(1) if when == "scheduled" else "")
    event = Event.objects.get()
    if when == "sent":
        run_jobs()
    assert "Retract" in words(boss.get(url("event_change", event.pk)))
    for _ in range(2):
        staff_with("delete_event", username=f"censor{_}").post(url("event_retract", event.pk))
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        assert texts(ana) == []
    day = f"{timezone.localtime():%Y}"
    for page in map(words, [boss.get(url("event_change", event.pk)), boss.get(url("event_changelist"))]):
        assert day in page.partition("Withdrawn by censor0, ")[2]
        assert ("Done" in page, "Retract from everyone" in page) == (False, False)
    assert LogEntry.objects.count() == 2


def test_whom_it_went_to_is_told_by_name(boss, ana, ben):
    club = Group.objects.create(name="Chess club")
    club.user_set.add(ana)
    announce(boss, to="group", group=club.pk)
    run_jobs()
    page = words(boss.get(url("event_change", Event.objects.get().pk)))
    assert ("Announced to: Chess club." in page, "Recipients ana" in page, '"group"' in page) == (
        True,
        True,
        False,
    )
    announce(boss, to="user", user="ben, ana")
    assert "Announced to: ana, ben." in words(boss.get(url("event_history", Event.objects.last().pk)))


def test_with_no_worker_it_is_not_said_to_be_on_its_way(boss, ana):
    page = words(announce(boss))
    assert ("No worker is running" in page, "on its way" in page, "0 of 0" in page) == (True, False, False)
    run_jobs()
    page = words(announce(boss, text="Again"))
    assert ("o worker is running" in page, "on its way" in page) == (False, True)


def test_progress_moves_without_a_reload(page_for, ana, ben):
    page = page_for(UserFactory(is_staff=True, is_superuser=True), COMPOSE)
    page.get_by_label("Text").fill("Hi")
    page.get_by_label("Everyone").check()
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Send", exact=True).click()
    progress = page.locator("#belfry-progress")
    expect(progress).to_contain_text("No worker is running")
    run_jobs()
    expect(progress).to_contain_text("Done", timeout=30_000)
    expect(progress).to_contain_text("ana, ben")
    assert Event.objects.get().type == Announcement.name


@pytest.mark.parametrize(
    ("field", "wrong"),
    [
        ("text", {"text": " "}),
        ("text", {"text": "a\0b"}),
        ("url", {"url": "javascript:alert(1)"}),
        ("url", {"url": "//example.org"}),
        ("to", {"to": ""}),
        ("user", {"to": "user", "user": " , "}),
        ("user", {"to": "user", "user": "nobody"}),
        ("user", {"to": "user", "user": "ana, nobody"}),
        ("user", {"to": "user", "user": "9" * 30}),
        ("user", {"to": "user", "user": "shared@example.com"}),
        ("user", {"to": "user", "user": ",".join(map(str, range(101)))}),
        ("group", {"to": "group"}),
        ("group", {"to": "group", "group": "9" * 30}),
        ("tenant", {"tenant": "x" * 256}),
        ("send_at", {"send_at": "2001-01-01T00:00"}),
        ("send_at", {"send_at": "soon"}),
        ("expires_at", {"expires_at": "2001-01-01T00:00"}),
        ("expires_at", {"send_at": "2090-01-02T00:00", "expires_at": "2090-01-01T00:00"}),
    ],
)
def test_wrong_announcement_is_refused(boss, ana, ben, field, wrong):
    type(ana).objects.filter(pk=ana.pk).update(email="Shared@example.com")
    type(ben).objects.filter(pk=ben.pk).update(username="SHARED@example.com")
    response = boss.post(COMPOSE, {"text": "Hi", "to": "everyone", "token": "t", **wrong})
    assert list(response.context["form"].errors) == [field]
    assert not Event.objects.exists()


def test_at_names_a_login_and_a_hash_an_id(boss, ana, ben):
    numbered = UserFactory(username=str(ana.pk))
    UserFactory(email="")

    def recipients(typed):
        form = boss.post(COMPOSE, {"text": "Hi", "to": "user", "user": typed}).context["form"]
        return form.cleaned_data.get("user")

    typed = [f"@{ana.pk}", f"#{ana.pk}", f"@{ben.pk}", "ana, \u200b"]
    assert [recipients(one) for one in typed] == [[numbered], [ana], None, None]
