import pytest
from playwright.sync_api import expect

from notifications import Inbox
from notifications.delivery import devices
from notifications.delivery.channels.email.unsubscribing import Unsubscription
from tests.pages.subscriptions import new_subscription
from tests.support.site import Web

pytestmark = pytest.mark.sqlite

URL = "/notifications/preferences"
SAVED = "Your preferences are saved."


def save(page):
    page.get_by_role("button", name="Save preferences").click()


def test_an_error_after_a_save_shows_only_the_error(page_for, ana):
    page = page_for(ana, URL)
    save(page)
    expect(page.get_by_text(SAVED)).to_be_visible()
    page.get_by_label("Time zone").fill("Mars/Base")
    save(page)
    expect(page.get_by_text("Nothing was saved.")).to_be_visible()
    expect(page.get_by_text(SAVED)).to_have_count(0)
    expect(page.get_by_label("Time zone")).to_have_attribute("aria-invalid", "true")


@pytest.mark.parametrize("button", ["Send a test", "Remove"])
def test_a_flipped_switch_survives_a_devices_button(page_for, ana, button):
    devices.register(Inbox(ana).key, new_subscription())
    page = page_for(ana, URL)
    page.get_by_role("switch", name="Proposals: Email").check()
    page.get_by_role("button", name=button).click()
    expect(page.locator(".belfry-notice")).not_to_be_empty()
    expect(page.get_by_role("switch", name="Proposals: Email")).to_be_checked()
    assert [one["enabled"] for one in Inbox(ana).preferences(chosen=True)] == [True]


def test_save_never_covers_the_focused_switch(page_for, ana):
    page = page_for(ana, URL, viewport={"width": 360, "height": 640})
    page.get_by_role("switch", name="Push", exact=True).press("Space")
    covered = """() => {
        const [own, save] = [document.activeElement, document.querySelector(".belfry-save button")]
            .map((element) => element.getBoundingClientRect());
        return own.bottom > save.top && own.top < save.bottom;
    }"""
    for _ in range(40):
        page.keyboard.press("Tab")
        expect(page.get_by_role("button", name="Save preferences")).to_be_in_viewport()
        assert not page.evaluate(covered)


def test_turning_email_on_with_no_address_says_to_add_one(page_for, ana):
    ana.email = ""
    ana.save()
    page = page_for(ana, URL)
    page.get_by_role("switch", name="Proposals: Email").check()
    save(page)
    expect(page.locator(".belfry-notice")).to_contain_text("no address for Email yet. Add one")


def test_zone_that_the_browser_reports_is_saved_on_a_server_without_old_names(
    new_context, ana, transactional_db, tmp_path
):
    with Web({"PYTHONTZPATH": tmp_path}) as web:
        page = new_context(web.url, ana, timezone_id="Asia/Kolkata").new_page()
        page.goto(URL)
        page.locator("[data-offer]").click()
        save(page)
        expect(page.get_by_text(SAVED)).to_be_visible()
    assert Inbox(ana).settings().timezone == "Asia/Calcutta"


@pytest.mark.parametrize("width", [360, 1100])
def test_the_column_headings_stay_in_view(page_for, ana, width):
    page = page_for(ana, URL, viewport={"width": width, "height": 500})
    page.locator(".belfry-grid input").last.evaluate("(last) => last.scrollIntoView({block: 'center'})")
    is_on_top = """(cell) => {
        const {x, y, width, height} = cell.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === cell;
    }"""
    expect(page.locator(".belfry-grid input").first).not_to_be_in_viewport()
    assert page.get_by_role("columnheader", name="Email").evaluate(is_on_top)


def test_german_names_the_channel_and_an_error_names_no_field_of_the_api(page_for, ana):
    page = page_for(ana, URL, locale="de")
    expect(page.locator("thead th").last).to_have_text("E-Mail")
    page.get_by_label("Zeitzone").fill("Mars/Base")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Europe/Berlin")
    expect(page.get_by_role("alert")).not_to_contain_text("timezone")


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_used_unsubscribe_link_says_that_it_is_done(page_for, ana, is_bare):
    whose = {"key": 7, "address": "n…@example.com"} if is_bare else {"user": str(ana.pk)}
    url = "/notifications/unsubscribe/" + Unsubscription(types=["letter"], **whose).token()
    page = page_for(None, url)
    for button, text in [
        ("Unsubscribe", "You will get no more email about: Letters"),
        ("Stop all optional email", "You will get no more optional email"),
    ]:
        page.get_by_role("button", name=button).click()
        expect(page.get_by_text(text)).to_be_visible()
        page.goto(url)
        expect(page.get_by_text(text)).to_be_visible()
        expect(page.get_by_role("button", name=button)).to_have_count(0)
