"""After a login has ended, the pages show nothing of it, and lose nothing that its user had entered."""

import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from notifications import Inbox
from tests.live.clients import uvicorn_in_a_thread
from tests.pages.test_acting_in_a_browser import HOST_PAGE, open_panel, send
from tests.pages.test_hosts_in_a_browser import BASE, urlpatterns  # noqa: F401
from tests.support.factories import PASSWORD
from tests.support.types.pages import Proposal

pytestmark = pytest.mark.sqlite

PREFERENCES = "/notifications/preferences"
SWITCH = "Proposals: Email"
NOTE_RETURN = "addEventListener('pageshow', ({persisted}) => (window.wasKept = persisted))"


@pytest.fixture
def host_tab(transactional_db, new_context, ana, bare, templates, settings):
    """A tab with the back/forward cache, on a project that does nothing about that cache itself."""
    settings.MIDDLEWARE = [
        name for name in settings.MIDDLEWARE if name.startswith(("django.", "tests.support.static."))
    ]
    settings.ROOT_URLCONF, settings.LOGIN_URL = __name__, "/privacy"
    templates["notifications/base.html"] = BASE.replace("HEAD", "")
    send(Proposal, ana, "Cy")
    with uvicorn_in_a_thread() as server, new_context(server.url, ana, back_forward_cache=True) as context:
        context.add_init_script(NOTE_RETURN)
        yield context.new_page()


def leave_and_come_back(page):
    page.goto("/privacy")
    Session.objects.all().delete()
    page.evaluate("history.back()")


@pytest.mark.parametrize("path", ["", "/preferences", "/{id}/details", "/{id}/answer/accept"])
def test_back_leads_to_signing_in(host_tab, ana, path):
    host_tab.goto("/notifications" + path.format(id=Inbox(ana).page().items[0].id))
    leave_and_come_back(host_tab)
    expect(host_tab).to_have_url(re.compile(r"/privacy\?next=/notifications"))


def test_back_to_a_hosts_page_does_not_bring_the_panel_back(host_tab):
    # With no stream, nothing tells the page that the login has ended.
    host_tab.add_init_script(
        "const ask = fetch; fetch = (url, how) => /events/.test(url) ? new Promise(() => {}) : ask(url, how)"
    )
    host_tab.goto("/")
    expect(open_panel(host_tab)).to_contain_text("Cy proposes")
    leave_and_come_back(host_tab)
    host_tab.wait_for_url("**/", wait_until="commit")
    assert host_tab.evaluate("[wasKept, document.body.textContent.includes('Cy')]") == [True, False]


def test_a_page_of_one_notification_goes_when_another_tab_signs_out(page_for, ana):
    send(Proposal, ana, "Cy")
    page = page_for(ana, f"/notifications/{Inbox(ana).page().items[0].id}/details")
    sign_out_elsewhere(page)
    page.wait_for_url("**/sign-in?next=**")


def test_an_answer_in_the_panel_leads_to_signing_in(page_for, ana):
    send(Proposal, ana, "Cy")
    page = page_for(ana, HOST_PAGE)
    accept = open_panel(page).get_by_role("button", name="Accept")
    accept.hover()
    Session.objects.all().delete()
    accept.click()
    page.wait_for_url("**/sign-in?next=/notifications")
    assert Inbox(ana).page().items[0].answer is None


def test_the_bell_leads_to_signing_in_also_if_it_hears_of_the_end_while_the_panel_loads(page_for, ana):
    page, held = page_for(ana, HOST_PAGE), []
    page.route("**/notifications", lambda route: held.append(route), times=1)
    with page.expect_request("**/notifications"):
        page.locator("[data-belfry-bell]").click()
    sign_out_elsewhere(page)
    expect(page.locator("dialog")).to_have_count(0)
    held[0].continue_()
    page.wait_for_url("**/sign-in?next=/notifications")


def sign_out_elsewhere(page):
    with page.context.new_page() as other:
        other.goto("/privacy")
        other.get_by_text("Account menu").dispatch_event("click")
        with other.expect_navigation():
            other.get_by_role("button", name="Sign out").click()


def sign_in(page, user):
    page.get_by_label("Username").fill(user.username)
    page.get_by_label("Password").fill(PASSWORD)
    with page.expect_navigation():
        page.get_by_label("Password").press("Enter")


def edit(page):
    page.get_by_role("switch", name=SWITCH).check()
    page.get_by_label("Time zone").fill("Europe/Paris")


def save(page):
    page.get_by_role("button", name="Save preferences").click()


def assert_kept_and_saved(page, user):
    expect(page.get_by_role("alert")).to_contain_text("What you entered is kept below")
    assert Inbox(user).preferences(chosen=True) == []
    save(page)
    expect(page.get_by_text("Your preferences are saved.")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert [(one["type"], one["channel"]) for one in Inbox(user).preferences(chosen=True)] == [
        ("proposal", "email")
    ]
    assert Inbox(user).settings().timezone == "Europe/Paris"


def test_preferences_saved_after_the_login_has_ended_wait_for_their_author(page_for, ana, ben):
    page = page_for(ana, PREFERENCES, java_script_enabled=False)
    edit(page)
    Session.objects.all().delete()
    save(page)
    expect(page.get_by_text("your preferences are not saved yet")).to_be_visible()
    sign_in(page, ben)
    expect(page.get_by_role("switch", name=SWITCH)).not_to_be_checked()
    expect(page.get_by_label("Time zone")).to_have_value("")
    Session.objects.all().delete()
    page.reload()
    sign_in(page, ana)
    assert_kept_and_saved(page, ana)


def test_preferences_saved_from_before_the_last_sign_in_are_kept(page_for, ana):
    page = page_for(ana, PREFERENCES, java_script_enabled=False)
    edit(page)
    with page.context.new_page() as other:
        Session.objects.all().delete()
        other.goto("/sign-in")
        sign_in(other, ana)
    save(page)
    assert_kept_and_saved(page, ana)


def test_unsaved_preferences_outlast_a_sign_out_in_another_tab(page_for, ana):
    page = page_for(ana, PREFERENCES)
    edit(page)
    sign_out_elsewhere(page)
    page.wait_for_url("**/sign-in?next=**")
    sign_in(page, ana)
    assert_kept_and_saved(page, ana)
