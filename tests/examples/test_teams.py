import re
from datetime import timedelta
from functools import partial

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.utils import timezone
from playwright.sync_api import expect

from accounts.models import User
from config import settings as site
from examples.teams import workspaces
from examples.teams.models import Expense, Workspace
from examples.teams.notifications import UpdatePosted, shared_channels
from examples.teams.tenants import WorkspaceWebhook
from notifications import ALWAYS, Inbox, Refused
from notifications.delivery import Slack
from notifications.testing import run_jobs
from social import follows
from tests.social.clients import ODD_TEXT, app, at_once, browser, fields_in, told
from tests.support.factories import UserFactory
from tests.support.https_server import trust
from tests.support.vendors import SlackService, WebhookReceiver

FOUNDRY = "/examples/teams/foundry"


@pytest.fixture(autouse=True)
def _as_on_the_site(settings, monkeypatch):
    """Other tests run without the site's tenants and channels."""
    settings.NOTIFICATIONS = site.NOTIFICATIONS
    monkeypatch.setattr(
        UpdatePosted, "channels", UpdatePosted.channels | dict.fromkeys(shared_channels(), ALWAYS)
    )


@pytest.fixture
def cleo(db):
    return UserFactory(username="cleo", first_name="Cleo")


@pytest.fixture
def dev(db):
    return UserFactory(username="dev", first_name="Dev")


@pytest.fixture
def foundry(ana, ben, cleo, dev):
    foundry = Workspace.objects.create(slug="foundry", name="Foundry", escalate_after=60)
    for user, role in [(ana, "admin"), (ben, "approver"), (cleo, "approver"), (dev, "member")]:
        foundry.memberships.create(user=user, role=role)
    return foundry


@pytest.fixture
def studio(ana, ben):
    studio = Workspace.objects.create(slug="studio", name="Studio")
    for user, role in [(ana, "member"), (ben, "admin")]:
        studio.memberships.create(user=user, role=role)
    return studio


@pytest.fixture
def wait(time_machine):
    def move(minutes):
        run_jobs()
        time_machine.move_to(timezone.now() + timedelta(minutes=minutes))
        run_jobs()

    return move


def newest(user):
    run_jobs()
    return Inbox(user).page().items[0]


def configure(admin, **changes):
    form = fields_in(browser(admin).get(f"{FOUNDRY}/settings"))
    return browser(admin).post(f"{FOUNDRY}/settings", form | changes)


def ask(user):
    browser(user).post(f"{FOUNDRY}/expenses", {"title": "Bronze", "amount": 90})
    return Expense.objects.latest("pk")


def test_update_counts_for_its_workspace_alone(ana, ben, foundry, studio):
    follows.follow(ben, ana)
    browser(ben).post(f"{FOUNDRY}/updates", {"message": "Casting on Friday"})
    assert (newest(ana).body, newest(ana).tenant.name, told(ben)) == ("Casting on Friday", "Foundry", [])
    counts = re.findall(r'data-tenant="\d+">(\d+)', browser(ana).get(studio.get_absolute_url()).text)
    assert (counts, Inbox(ana).unread_count) == (["1", "0"], 2)


def test_double_click_posts_or_asks_once(ben, dev, foundry):
    for message in ("Casting", "Casting", "Tuning"):
        browser(dev).post(f"{FOUNDRY}/updates", {"message": message})
        ask(dev)
    assert sorted(told(ben)) == ["Dev asks for approval of Bronze", *["Dev posted an update"] * 2]


def test_admins_default_yields_to_a_members_choice(ana, ben, cleo, dev, foundry, studio, wait, mailoutbox):
    Inbox(cleo).set_preference("workspace_update", "email", enabled=False)
    configure(ana, email="on")
    assert {"push", "email"} <= fields_in(browser(ana).get(f"{FOUNDRY}/settings")).keys()
    workspaces.post_update(foundry, ben, "Casting")
    workspaces.post_update(studio, ben, "Painting")
    wait(11)
    assert sorted(mail.to[0] for mail in mailoutbox) == [ana.email, dev.email]
    assert not any("Painting" in mail.body for mail in mailoutbox)


def test_slack_and_webhook_get_each_update_once(ana, ben, foundry, monkeypatch):
    for name, value in trust().items():
        monkeypatch.setenv(name, value)
    with SlackService() as slack, WebhookReceiver() as receiver:
        monkeypatch.setattr(Slack, "private_hosts", [slack.host])
        monkeypatch.setattr(WorkspaceWebhook, "private_hosts", [receiver.host])
        configure(ana, slack_url=f" {slack.install()} ", webhook_url=f"{receiver.url}/belfry")
        receiver.secret = re.search(r"whsec_[\w+/=]+", browser(ana).get(f"{FOUNDRY}/settings").text)[0]
        workspaces.post_update(foundry, ben, "Casting")
        run_jobs()
    assert ["Ben posted an update" in post.json["text"] for post in slack.accepted] == [True]
    assert [call.json["data"]["body"] for call in receiver.accepted] == ["Casting"]


@pytest.mark.parametrize("field", ["slack_url", "webhook_url"])
def test_unusable_url_is_refused_in_the_form(ana, foundry, field):
    for url in ["http://hooks.example.com/a", *ODD_TEXT[:-1]]:
        assert list(configure(ana, **{field: url}).context["form"].errors) == [field]


def test_two_workspaces_cannot_share_a_webhook(ana, foundry, studio):
    workspaces.configure(studio, webhook_url="https://hooks.example.com/a")
    assert "Another workspace" in configure(ana, webhook_url="https://hooks.example.com/a").text


def invitation_link(admin, mailoutbox):
    browser(admin).post(f"{FOUNDRY}/members", {"email": " New@example.com", "role": "approver"})
    run_jobs()
    assert (mailoutbox[-1].to, "Ana invited you to Foundry" in mailoutbox[-1].subject) == (
        ["new@example.com"],
        True,
    )
    return re.search(r"http://testserver(/examples/invitations/\S+)", mailoutbox[-1].body)[1]


def test_invited_stranger_signs_up_and_joins_and_the_link_is_used_up(ana, foundry, client, mailoutbox):
    link = invitation_link(ana, mailoutbox)
    next_page = fields_in(client.get(link, follow=True))["next"]
    page = client.post(
        "/sign-up", {"username": "new", "password": "two brass bells", "next": next_page}, follow=True
    )
    assert ("Join" in page.text, foundry.members.count()) == (True, 4)
    assert client.post(link).url == foundry.get_absolute_url()
    assert client.post(link).url == foundry.get_absolute_url()  # a second click
    assert User.objects.get(username="new").memberships.get().role == "approver"
    assert browser(UserFactory()).post(link).status_code == 400


@pytest.mark.parametrize("ending", ["withdrawn", "expired", "altered"])
def test_ended_invitation_lets_nobody_in(ana, foundry, mailoutbox, wait, ending):
    link = invitation_link(ana, mailoutbox)
    if ending == "withdrawn":
        browser(ana).post(f"{FOUNDRY}/invitations/{foundry.invitations.get().pk}/withdraw")
    elif ending == "expired":
        wait(8 * 24 * 60)
    assert browser(UserFactory()).post(link + "x" * (ending == "altered")).status_code == 400
    assert foundry.members.count() == 4


def test_removed_member_loses_that_workspaces_cards_and_waiting_mail(
    ana, ben, cleo, dev, foundry, studio, wait, mailoutbox
):
    ask(dev)
    workspaces.post_update(studio, ana, "Painting")
    run_jobs()
    browser(ana).post(f"{FOUNDRY}/members/{ben.pk}/remove")
    wait(11)
    assert (told(ben), [mail.to for mail in mailoutbox]) == (["Ana posted an update"], [[cleo.email]])
    assert browser(ben).get(foundry.get_absolute_url()).status_code == 404


def test_last_admin_stays_and_others_may_leave(ana, dev, foundry):
    assert "needs an admin" in browser(ana).post(f"{FOUNDRY}/members/{ana.pk}/remove", follow=True).text
    assert "in no workspace" in browser(dev).post(f"{FOUNDRY}/members/{dev.pk}/remove", follow=True).text
    assert foundry.members.count() == 3


def test_deleted_workspace_leaves_no_card(ana, ben, dev, foundry):
    workspaces.post_update(foundry, ana, "Casting")
    ask(dev)
    assert len(told(ben)) == 2
    foundry.delete()
    assert (told(ben), Inbox(ben).unread_count) == ([], 0)


def test_only_admins_manage_and_only_members_see(ana, ben, foundry):
    for path in ["settings", "members", f"members/{ana.pk}/remove", "invitations/1/withdraw"]:
        assert browser(ben).post(f"{FOUNDRY}/{path}").status_code == 403
    stranger = browser(UserFactory())
    for path in ["updates", "expenses", "members", "settings", "expenses/1/approve"]:
        assert stranger.post(f"{FOUNDRY}/{path}").status_code == 404


@pytest.mark.parametrize("way", ["card", "page"])
def test_first_answer_settles_it_for_all_and_nothing_escalates(
    ana, ben, cleo, dev, foundry, wait, mailoutbox, way
):
    expense = ask(dev)
    assert told(ben) == told(cleo) == ["Dev asks for approval of Bronze"]
    if way == "card":
        Inbox(ben).act(newest(ben).id, "approve")
    else:
        browser(ben).post(f"{FOUNDRY}/expenses/{expense.pk}/approve")
    assert app(cleo).post(f"/api/notifications/{newest(cleo).id}/actions/decline").status_code == 409
    wait(120)
    assert (newest(cleo).answer.text, Inbox(cleo).unread_count) == ("Approved by Ben", 0)
    assert (told(ana), told(dev)) == ([], ["Ben approved Bronze"])
    assert [mail.to for mail in mailoutbox] == [[dev.email]]


@pytest.mark.parametrize("answerer", ["ana", "ben"])
def test_unanswered_expense_escalates_and_any_answer_settles_both_cards(
    ana, ben, dev, foundry, wait, answerer
):
    ask(dev)
    wait(59)
    assert told(ana) == []
    wait(2)
    assert told(ana) == ["Nobody has answered Dev about Bronze"]
    user = User.objects.get(username=answerer)
    Inbox(user).act(newest(user).id, "decline")
    assert newest(ana).answer.text == newest(ben).answer.text == f"Declined by {user.name}"
    assert Expense.objects.get().state == "declined"


def test_with_no_other_approver_the_admins_are_asked_at_once(ana, ben, cleo, foundry):
    foundry.memberships.filter(user=cleo).delete()
    ask(ben)
    assert (told(ana), told(ben)) == (["Ben asks for approval of Bronze"], [])


def test_requester_member_and_former_approver_cannot_answer(ben, cleo, dev, foundry):
    expense = ask(ben)
    for user in (ben, dev):
        assert (
            "may not answer"
            in browser(user).post(f"{FOUNDRY}/expenses/{expense.pk}/approve", follow=True).text
        )
    foundry.memberships.filter(user=cleo).update(role="member")
    with pytest.raises(Refused):
        Inbox(cleo).act(newest(cleo).id, "approve")
    assert Expense.objects.get().state == "waiting"


def test_answers_at_once_on_both_cards_and_the_page_decide_once(
    transactional_db, ana, ben, cleo, dev, foundry, wait
):
    expense = ask(dev)
    wait(61)
    at_once(
        partial(app(ana).post, f"/api/notifications/{newest(ana).id}/actions/approve"),
        partial(app(ben).post, f"/api/notifications/{newest(ben).id}/actions/decline"),
        partial(browser(cleo).post, f"{FOUNDRY}/expenses/{expense.pk}/approve"),
    )
    expense.refresh_from_db()
    assert len(told(dev)) == 1
    shown = {newest(user).answer.text for user in (ana, ben, cleo)}
    assert shown == {f"{expense.get_state_display()} by {expense.decided_by.name}"}


def test_switcher_counts_live_and_the_pages_pass_axe_on_a_phone(ana, ben, dev, foundry, studio, page_for):
    page = page_for(ana, "/examples/teams", viewport={"width": 340, "height": 700})
    count = page.get_by_role("link", name="Studio").locator("[data-tenant]")
    expect(count).to_be_hidden()
    workspaces.post_update(studio, ben, "Painting")
    run_jobs()
    expect(count).to_have_text("1")
    Inbox(ana, tenant=studio).mark_all_read()
    expect(count).to_be_hidden()

    ask(dev)
    workspaces.invite(foundry, ana, "new@example.com", "member")
    for path in ("expenses", "members", "settings"):
        page.goto(f"{FOUNDRY}/{path}")
        assert [violation["id"] for violation in Axe().run(page).response["violations"]] == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
