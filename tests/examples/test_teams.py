import json
import re
import socket
from contextlib import closing
from datetime import timedelta
from functools import partial
from importlib import import_module

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.apps import apps
from django.db import connection
from django.utils import timezone
from playwright.sync_api import expect

from accounts import flows
from accounts.models import User
from config import settings as site
from examples.teams import workspaces
from examples.teams.models import Expense, Invitation, Workspace, shared_channels
from examples.teams.notifications import UpdatePosted
from examples.teams.tenants import WorkspaceWebhook
from notifications import ALWAYS, Inbox, Refused
from notifications.delivery import Slack, addresses
from notifications.testing import run_jobs
from social import follows
from social.paging import PAGE_SIZE
from tests.social.clients import ODD_TEXT, app, at_once, browser, fields_in, told
from tests.support.factories import PASSWORD, UserFactory
from tests.support.https_server import trust
from tests.support.site import Web
from tests.support.vendors import SlackService, WebhookReceiver

FOUNDRY = "/examples/teams/foundry"
PHONE = {"width": 340, "height": 700}

pytestmark = pytest.mark.xdist_group("teams")


@pytest.fixture(autouse=True)
def _as_on_the_site(settings, monkeypatch):
    """Other tests run without the site's tenants and channels."""
    settings.NOTIFICATIONS = site.NOTIFICATIONS
    monkeypatch.setattr(
        UpdatePosted, "channels", UpdatePosted.channels | dict.fromkeys(shared_channels(), ALWAYS)
    )


@pytest.fixture(scope="module")
def shared_receiver():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def web_as_on_the_site(django_db_setup, shared_receiver):
    channels = site.NOTIFICATIONS["DELIVERY_CHANNELS"] | {
        "webhook": "tests.examples.loopback_webhook.LoopbackWebhook"
    }
    keys = {"TENANTS": site.NOTIFICATIONS["TENANTS"], "DELIVERY_CHANNELS": channels}
    with closing(
        Web({"TEST_NOTIFICATIONS": json.dumps(keys), "TEST_WEBHOOK_HOST": shared_receiver.host})
    ) as web:
        yield web


@pytest.fixture
def web(web_as_on_the_site, transactional_db):
    return web_as_on_the_site.start()


@pytest.fixture
def receiver(shared_receiver, foundry, monkeypatch):
    """It is the Foundry's webhook."""
    for name, value in trust().items():
        monkeypatch.setenv(name, value)
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(WorkspaceWebhook, "private_hosts", [shared_receiver.host])
    shared_receiver.reset()
    shared_receiver.secret = foundry.webhook_secret
    workspaces.configure(foundry, webhook_url=f"{shared_receiver.url}/belfry")
    return shared_receiver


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


def assert_usable(page):
    assert [violation["id"] for violation in Axe().run(page).response["violations"]] == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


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
    assert foundry.updates.count() == 2


def test_admins_default_yields_to_a_members_choice(ana, ben, cleo, dev, foundry, studio, wait, mailoutbox):
    Inbox(cleo).set_preference("workspace_update", "email", enabled=False)
    configure(ana, email="on")
    assert {"push", "email"} <= fields_in(browser(ana).get(f"{FOUNDRY}/settings")).keys()
    workspaces.post_update(foundry, ben, "Casting")
    workspaces.post_update(studio, ben, "Painting")
    wait(11)
    assert sorted(mail.to[0] for mail in mailoutbox) == [ana.email, dev.email]
    assert not any("Painting" in mail.body for mail in mailoutbox)


def test_admins_lock_wins_over_a_members_choice(ana, ben, cleo, foundry, wait, mailoutbox):
    Inbox(cleo).set_preference("workspace_update", "email", enabled=False)
    configure(ana, email="on", locked="on")
    assert (
        "has locked some switches"
        in browser(cleo).get(f"/notifications/preferences?tenant={foundry.pk}").text
    )
    workspaces.post_update(foundry, ben, "Casting")
    wait(11)
    assert cleo.email in [mail.to[0] for mail in mailoutbox]

    configure(ana, locked="")
    assert workspaces.update_defaults(foundry) == {"push": True, "email": True, "locked": False}


def test_admin_brands_the_workspaces_mail(ana, dev, foundry, wait, mailoutbox):
    refused = configure(ana, color="blurple", escalate_after=7)
    assert "Give an opaque colour" in refused.text
    configure(ana, logo=" foundry.example/logo.png", color="rgb(255, 204, 0)")
    ask(dev)
    wait(11)
    html = mailoutbox[0].alternatives[0][0]
    assert 'src="https://foundry.example/logo.png"' in html
    assert "background:#ffcc00;color:#000000" in html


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
    for url in ["http://hooks.example.com/a", "https://127.0.0.1/a", "https://localhost/a", *ODD_TEXT[:-1]]:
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
    assert client.post(link).url == link  # signed out
    page = client.post(
        "/sign-up", {"username": "new", "password": "two brass bells", "next": link}, follow=True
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
    page = page_for(ana, "/examples/teams", viewport=PHONE)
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
        assert_usable(page)


# Invitations


def link_in(mail):
    return re.search(r"/examples/invitations/\S+", mail.body)[0]


@pytest.fixture
def invite(ana, foundry, mailoutbox):
    """`invite(email, role)`: the link that Ana's invitation mails."""

    def invite(email="new@example.com", role="admin"):
        workspaces.invite(foundry, ana, email, role)
        run_jobs()
        return link_in(mailoutbox[-1])

    return invite


def send_invitation(page, email, role):
    page.get_by_label("Email").fill(email)
    page.get_by_label("Role").select_option(role)
    page.get_by_role("button", name="Send the invitation").click()


def role_of(user):
    return user.memberships.get(workspace__slug="foundry").role


def test_removed_admin_cannot_return_by_their_own_invitation(ana, ben, foundry, page_for, mailoutbox):
    foundry.memberships.filter(user=ben).update(role="admin")
    page = page_for(ana, f"{FOUNDRY}/members")
    send_invitation(page, "ana.again@example.com", "admin")
    expect(page.get_by_role("status").filter(has_text="on its way")).to_be_visible()
    run_jobs()
    bens = page_for(ben, f"{FOUNDRY}/members")
    bens.get_by_role("button", name="Remove Ana").click()
    expect(bens.get_by_text("The member is removed.")).to_be_visible()
    expect(bens.get_by_text("ana.again@example.com")).to_be_hidden()
    page.goto(link_in(mailoutbox[0]))
    expect(page.get_by_role("heading", name="This invitation no longer works")).to_be_visible()


def change_in_the_admin(member, **changes):
    staff = browser(UserFactory(is_staff=True, is_superuser=True))
    url = f"/admin/teams/workspace/{member.workspace_id}/change/"
    form = fields_in(staff.get(url))
    [row] = [name[:-2] for name, value in form.items() if name.endswith("-id") and value == str(member.pk)]
    assert staff.post(url, form | {row + name: value for name, value in changes.items()}).status_code == 302


def deactivate(user):
    user.is_active = False
    user.save()


ADMINS_ENDS = {
    "leaves": lambda one: browser(one.user).post(f"{FOUNDRY}/members/{one.user_id}/remove"),
    "removed by staff": lambda one: change_in_the_admin(one, DELETE="on"),
    "demoted by staff": lambda one: change_in_the_admin(one, role="approver"),
    "replaced by staff": lambda one: change_in_the_admin(one, user=UserFactory().pk),
    "deactivated": lambda one: deactivate(one.user),
    "deletes the account": lambda one: flows.delete_account(one.user),
}


@pytest.mark.parametrize("end", ADMINS_ENDS)
def test_invitations_and_their_waiting_mail_end_with_their_admin(
    ana, ben, foundry, studio, invite, mailoutbox, end
):
    foundry.memberships.filter(user=ben).update(role="admin")
    link = invite()
    workspaces.invite(foundry, ana, "waiting@example.com", "admin")
    workspaces.invite(foundry, ben, "bens@example.com", "admin")
    ADMINS_ENDS[end](foundry.memberships.get(user=ana))
    run_jobs()
    assert [mail.to[0] for mail in mailoutbox] == ["new@example.com", "bens@example.com"]
    assert [one.email for one in Invitation.objects.all()] == ["bens@example.com"]
    assert browser(UserFactory()).post(link).status_code == 400


@pytest.mark.parametrize("case", ["stored by the last release", "demoted with no signal"])
def test_invitation_that_no_admin_stands_behind_waits_to_be_renewed(
    ana, ben, foundry, invite, mailoutbox, case
):
    foundry.memberships.filter(user=ben).update(role="admin")
    link = invite()
    workspaces.invite(foundry, ana, "waiting@example.com", "admin")
    if case == "stored by the last release":
        foundry.invitations.update(inviter=None, sent_at=None)
    else:
        foundry.memberships.filter(user=ana).update(role="member")
    run_jobs()
    assert (len(mailoutbox), browser(UserFactory()).post(link).status_code) == (1, 400)
    assert "no longer works" in browser(ben).get(f"{FOUNDRY}/members").text
    browser(ben).post(f"{FOUNDRY}/members", {"email": "new@example.com", "role": "member"})
    run_jobs()
    assert browser(UserFactory()).post(link_in(mailoutbox[1])).url == foundry.get_absolute_url()


def test_removed_member_cannot_return_by_an_invitation_to_their_address(ana, dev, foundry, invite):
    link = invite(dev.email)
    workspaces.remove(foundry, dev.pk)
    assert browser(dev).post(link).status_code == 400


def test_expired_invitation_is_listed_as_such(ana, invite, wait):
    invite()
    assert "no longer works" not in browser(ana).get(f"{FOUNDRY}/members").text
    wait(8 * 24 * 60)
    assert "no longer works" in browser(ana).get(f"{FOUNDRY}/members").text


def test_inviter_is_told_that_an_address_has_unsubscribed(
    ana, ben, foundry, studio, invite, page_for, client, mailoutbox
):
    invite()
    client.post(mailoutbox[0].extra_headers["List-Unsubscribe"].strip("<>"))
    page = page_for(ana, f"{FOUNDRY}/members", viewport=PHONE)
    send_invitation(page, "New@example.com", "approver")
    expect(page.get_by_role("alert").filter(has_text="has unsubscribed")).to_be_visible()
    expect(page.get_by_label("Email")).to_have_value("New@example.com")
    assert_usable(page)
    workspaces.invite(studio, ben, "new@example.com", "member")
    run_jobs()
    assert ["Studio" in mail.subject for mail in mailoutbox] == [False, True]


def test_inviter_is_told_that_an_address_has_bounced(ana, foundry, invite):
    invite()
    addresses.mark_gone("email", "new@example.com", "550 5.1.1")
    page = browser(ana).post(f"{FOUNDRY}/members", {"email": "new@example.com", "role": "member"})
    assert "no invitation was sent" in page.text
    assert "not getting through" in page.text
    assert foundry.invitations.get().role == "admin"


def test_member_who_is_invited_as_admin_becomes_one(ana, dev, foundry, page_for, mailoutbox):
    page = page_for(ana, f"{FOUNDRY}/members")
    send_invitation(page, dev.email, "admin")
    expect(page.get_by_text("already, as member. Accepting makes them admin.")).to_be_visible()
    run_jobs()
    page = page_for(dev, link_in(mailoutbox[0]), viewport=PHONE)
    assert_usable(page)
    page.get_by_role("button", name="Become admin").click()
    expect(page.get_by_text("You are in Foundry, as admin.")).to_be_visible()
    assert role_of(dev) == "admin"


@pytest.mark.parametrize("role", ["member", "approver"])
def test_invitation_that_would_give_a_member_nothing_is_neither_sent_nor_used_up(
    ana, ben, foundry, invite, role
):
    refused = browser(ana).post(f"{FOUNDRY}/members", {"email": ben.email.upper(), "role": role})
    assert ("already, as approver" in refused.text, foundry.invitations.count()) == (True, 0)
    link = invite(role=role)
    assert "keeps that role" in browser(ben).get(link).text
    browser(ben).post(link)
    assert (role_of(ben), foundry.invitations.count()) == ("approver", 1)


def test_refused_invitation_counts_towards_the_limit(ana, ben, foundry, settings):
    settings.RATE_LIMITS = settings.RATE_LIMITS | {"invitation": (1, 3600)}
    for email, status in [(ben.email, 200), ("new@example.com", 429)]:
        assert (
            browser(ana).post(f"{FOUNDRY}/members", {"email": email, "role": "member"}).status_code == status
        )


@pytest.mark.parametrize("way", ["Sign in", "Sign up"])
def test_signed_out_invitation_says_who_invites_and_is_returned_to(invite, page_for, way):
    page = page_for(None, invite(role="approver"), viewport=PHONE)
    expect(page.get_by_role("heading", name="Join Foundry")).to_be_visible()
    expect(page.get_by_text("Ana (@ana) invites you to this workspace as approver.")).to_be_visible()
    assert_usable(page)
    if way == "Sign in":
        UserFactory(username="new")
    page.get_by_role("main").get_by_role("link", name=way).click()
    page.get_by_label("Username").fill("new")
    page.get_by_label("Password").fill(PASSWORD if way == "Sign in" else "two brass bells")
    page.get_by_label("Password").press("Enter")
    expect(page.get_by_role("button", name="Join")).to_be_visible()
    expect(page.get_by_text("Find someone to follow")).to_have_count(0)
    page.get_by_role("button", name="Join").click()
    expect(page.get_by_text("You are in Foundry, as approver.")).to_be_visible()


def test_buttons_in_an_old_members_tab_say_what_has_changed(ana, dev, foundry, invite):
    link = invite()
    withdraw = f"{FOUNDRY}/invitations/{foundry.invitations.get().pk}/withdraw"
    browser(UserFactory()).post(link)
    workspaces.remove(foundry, dev.pk)
    assert "already used or withdrawn" in browser(ana).post(withdraw, follow=True).text
    assert "no longer a member" in browser(ana).post(f"{FOUNDRY}/members/{dev.pk}/remove", follow=True).text


def test_two_tabs_in_two_workspaces_act_each_on_its_own(ana, ben, dev, foundry, studio, page_for):
    expense = ask(dev)
    first = page_for(ben, f"{FOUNDRY}/expenses")
    second = first.context.new_page()
    second.goto(expense.get_absolute_url())
    second.get_by_role("button", name="Decline Bronze").click()
    expect(second.get_by_text("You declined Bronze.")).to_be_visible()
    second.get_by_role("link", name="Studio").click()
    second.get_by_label("Tell the workspace").fill("Painting")
    first.get_by_role("button", name="Approve Bronze").click()
    expect(first.get_by_text("That expense has already been answered.")).to_be_visible()
    second.get_by_role("button", name="Post").click()
    expect(second.get_by_role("article")).to_contain_text("Painting")
    assert (Expense.objects.get().state, foundry.updates.count()) == ("declined", 0)


def test_deactivated_admin_does_not_let_the_last_active_one_leave(ana, ben, foundry):
    foundry.memberships.filter(user=ben).update(role="admin")
    deactivate(ben)
    assert "needs an admin" in browser(ana).post(f"{FOUNDRY}/members/{ana.pk}/remove", follow=True).text


@pytest.mark.parametrize(
    ("tab", "field", "typed"), [("members", "email", "new@example.com"), ("settings", "escalate_after", "7")]
)
def test_form_that_is_sent_after_the_login_has_ended_is_kept(ana, foundry, client, tab, field, typed):
    client.post(f"{FOUNDRY}/{tab}", fields_in(browser(ana).get(f"{FOUNDRY}/{tab}")) | {field: typed})
    client.force_login(ana)
    assert fields_in(client.get(f"{FOUNDRY}/{tab}"))[field] == typed
    assert (foundry.invitations.count(), Workspace.objects.get().escalate_after) == (0, 60)


# Slack and the webhook


def post(workspace, author, message):
    workspaces.post_update(workspace, author, message)
    run_jobs()


def test_webhook_that_answered_410_shows_as_ended_until_it_is_restored(ana, ben, foundry, receiver, page_for):
    receiver.answers["/belfry"] = [410]
    post(foundry, ben, "One")
    post(foundry, ben, "Two")
    page = page_for(ana, f"{FOUNDRY}/updates", viewport=PHONE)
    expect(page.get_by_text("The webhook does not get it.")).to_be_visible()
    page.get_by_role("link", name="See why").click()
    expect(page.get_by_text("The webhook is no longer called.")).to_be_visible()
    assert_usable(page)
    page.get_by_role("button", name="Restore webhook").click()
    expect(page.get_by_text("The webhook is in use.")).to_be_visible()
    post(foundry, ben, "Three")
    assert [call.json["data"]["body"] for call in receiver.accepted] == ["Three"]


def test_private_webhook_is_refused_as_typed_or_else_shown_as_failing(
    ana, ben, foundry, receiver, page_for, monkeypatch
):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest, **more: resolve("127.0.0.1", *rest, **more)
    )
    page = page_for(ana, f"{FOUNDRY}/settings")
    page.get_by_label("Webhook URL").fill(f"https://localhost:{receiver.port}/")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert").filter(has_text="not on the public internet")).to_be_visible()
    page.get_by_label("Webhook URL").fill(f"https://hooks.test:{receiver.port}/")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The settings are saved.")).to_be_visible()
    post(foundry, ben, "One")
    page.reload()
    expect(
        page.get_by_text(re.compile("The webhook is failing.*not on the public internet", re.S))
    ).to_be_visible()
    assert receiver.requests == []


def test_stored_private_url_shows_as_unusable_and_blocks_no_other_setting(ana, foundry):
    workspaces.configure(foundry, slack_url="https://127.0.0.1/a")
    assert configure(ana, escalate_after=5).status_code == 302
    assert "Slack cannot be called" in browser(ana).get(f"{FOUNDRY}/settings").text


def test_only_an_admin_restores_and_an_old_tab_is_told(ana, ben, foundry):
    workspaces.configure(foundry, slack_url="https://hooks.test/a")
    addresses.mark_gone("slack", "https://hooks.test/a", "<b>no_service</b>")
    restore = f"{FOUNDRY}/settings/slack/restore"
    assert "&lt;b&gt;no_service" in browser(ana).get(f"{FOUNDRY}/settings").text
    assert "no_service" not in browser(ben).get(f"{FOUNDRY}/updates").text
    assert browser(ben).post(restore).status_code == 403
    assert "Slack is restored" in browser(ana).post(restore, follow=True).text
    for stale in (restore, f"{FOUNDRY}/settings/webhook/restore", f"{FOUNDRY}/settings/email/restore"):
        assert "since been restored or changed" in browser(ana).post(stale, follow=True).text


# Expenses and updates


def test_expense_that_nobody_can_approve_is_not_taken(ben, studio, page_for):
    page = page_for(ben, "/examples/teams/studio/expenses", viewport=PHONE)
    expect(page.get_by_text("Nobody can approve your expenses.")).to_be_visible()
    page.get_by_label("What is it for?").fill("Paint")
    page.get_by_label("Amount in USD").fill("85")
    page.get_by_role("button", name="Ask for approval").click()
    expect(page.get_by_role("alert").filter(has_text="it was not sent")).to_be_visible()
    expect(page.get_by_label("What is it for?")).to_have_value("Paint")
    assert_usable(page)
    assert not Expense.objects.exists()


def test_expense_whose_approvers_have_gone_says_so(ana, ben, cleo, foundry):
    ask(ana)
    page = browser(ana).get(f"{FOUNDRY}/expenses").text
    assert ("Nobody can answer" in page, "admins are asked" in page) == (False, False)
    workspaces.remove(foundry, ben.pk)
    deactivate(cleo)
    assert "Nobody can answer" in browser(ana).get(f"{FOUNDRY}/expenses").text


def test_card_leads_to_an_expense_that_has_left_the_first_page(ben, dev, foundry):
    ask(dev)
    for _ in range(PAGE_SIZE):
        foundry.expenses.create(requester=dev, title="Tin", amount=1)
    assert browser(ben).get(newest(ben).links.web).context["page"].items[0].title == "Bronze"


def test_card_leads_to_its_update_in_full_and_the_tab_lists_all_in_pages(ana, ben, foundry, studio, page_for):
    foundry.updates.create(author=ben, message="The first")
    long = "<b>Casting</b> " + "bronze " * 50 + "x" * 100 + " The end."
    post(foundry, ben, long)
    studio.updates.create(author=ben, message="Painting")
    for number in range(PAGE_SIZE):
        foundry.updates.create(author=ben, message=f"Later {number}")
    page = page_for(ana, "/notifications", viewport=PHONE)
    page.get_by_role("main").get_by_role("button", name="Ben posted an update").click()
    expect(page.get_by_role("article").first.get_by_text(long)).to_be_in_viewport(ratio=1)
    assert_usable(page)
    page.get_by_role("link", name="Show the newest").click()
    expect(page.get_by_role("article")).to_have_count(PAGE_SIZE)
    expect(page.get_by_text("Painting", exact=True)).to_be_hidden()
    page.get_by_role("link", name="Show more").click()
    expect(page.get_by_role("article").locator("p")).to_have_text([long, "The first"])


def test_card_of_the_last_release_leads_to_the_tab(ana, ben, foundry):
    UpdatePosted.publish(actor=ben, subject=foundry, tenant=foundry, payload={"message": "Casting"})
    assert newest(ana).links.web == f"{FOUNDRY}/updates"


def test_renamed_workspace_has_its_new_name_on_cards_and_in_waiting_mail(ana, ben, foundry, mailoutbox):
    post(foundry, ben, "Casting")
    workspaces.invite(foundry, ana, "new@example.com", "member")
    foundry.name = "Bellworks"
    foundry.save()
    assert (newest(ana).tenant.name, newest(ana).subject.name) == ("Bellworks", "Bellworks")
    assert "Ana invited you to Bellworks" in mailoutbox[0].subject


def test_migration_recovers_updates_and_inviters_from_their_notifications(ana, ben, foundry):
    migration = import_module("examples.teams.migrations.0002_updates_and_inviters")
    foundry.memberships.filter(user=ben).update(role="admin")
    for message in ("Cast on Friday", "Withdrawn"):
        workspaces.post_update(foundry, ben, message)
    run_jobs()
    UpdatePosted.retract(key=str(foundry.updates.get(message="Withdrawn").pk), tenant=foundry)
    for admin in (ana, ben):
        workspaces.invite(foundry, admin, f"by-{admin.username}@example.com", "admin")
    run_jobs()
    connection.cursor().execute("DELETE FROM teams_update")  # delete() would withdraw their cards.
    foundry.invitations.update(inviter=None, sent_at=None)
    foundry.memberships.filter(user=ben).update(role="member")
    migration.fill_from_events(apps, None)
    assert list(foundry.updates.values_list("author", "message")) == [(ben.pk, "Cast on Friday")]
    assert [one.email for one in foundry.invitations.all() if one.is_valid] == ["by-ana@example.com"]


def test_earlier_link_does_not_take_on_a_later_role(invite):
    first, second = invite(role="member"), invite(role="admin")
    client = browser(UserFactory())
    assert [client.get(link).status_code for link in (first, second)] == [400, 200]


def test_staff_delete_an_update_with_its_cards(ana, ben, foundry, admin_client):
    for message in ("Kept", "Rude"):
        workspaces.post_update(foundry, ben, message)
    run_jobs()
    assert "Rude" in admin_client.get("/admin/teams/update/").text
    admin_client.post(
        f"/admin/teams/update/{foundry.updates.get(message='Rude').pk}/delete/", {"post": "yes"}
    )
    run_jobs()
    assert [item.body for item in Inbox(ana).page().items] == ["Kept"]


def test_deactivated_member_leaves_no_card_and_is_not_invited(ana, ben, foundry):
    workspaces.post_update(foundry, ben, "Cast on Friday")
    run_jobs()
    ben.is_active = False
    ben.save()
    assert told(ana) == []
    refused = browser(ana).post(f"{FOUNDRY}/members", {"email": ben.email, "role": "admin"})
    assert ("deactivated" in refused.text, foundry.invitations.count()) == (True, 0)
