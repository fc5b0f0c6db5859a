from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import global_settings
from django.utils import timezone
from playwright.sync_api import expect

from notifications import Actor, Inbox
from notifications.delivery import addresses, devices
from notifications.delivery.channels.email.unsubscribing import Unsubscription
from tests.pages.subscriptions import new_subscription
from tests.support.types.pages import Applause, Forecast, Letter, Proposal

STRICT_POLICY = "default-src 'self'"


def write(user, *names, kind=Letter):
    for name in names:
        kind.send(user, actor=Actor(name), payload={"url": "/notifications/preferences"})
    return Inbox(user).page().items[0].id


def card(page, name):
    return page.locator(".belfry-card", has_text=f"{name} wrote")


def test_everything_works_without_scripts(page_for, ana):
    write(ana, "Cy", "Di", "Eve")
    page = page_for(ana, "/notifications", java_script_enabled=False)
    card(page, "Eve").get_by_label("More actions").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".belfry-card")).to_have_count(2)
    page.get_by_text("Di wrote to you").click()
    page.get_by_role("switch", name="Letters: Email").check()
    page.get_by_role("button", name="Save preferences").click()
    expect(page.get_by_text("Your preferences are saved.")).to_be_visible()
    assert (Inbox(ana).unread_count, len(Inbox(ana).preferences(chosen=True))) == (1, 1)


def test_new_cards_appear_and_leave_focus_scroll_and_menus_alone(page_for, ana):
    write(ana, "Cy", *(f"N{number}" for number in range(24)))
    page = page_for(ana, "/notifications")
    card(page, "Cy").get_by_label("More actions").click()
    archive = page.get_by_role("button", name="Archive", exact=True)
    archive.focus()
    top = card(page, "Cy").bounding_box()["y"]

    write(ana, "Di", "Eve")
    expect(page.locator(".belfry-card")).to_have_count(27)
    expect(page.locator("[data-announcer]")).to_contain_text("Eve wrote to you")
    expect(archive).to_be_focused()
    assert card(page, "Cy").bounding_box()["y"] == pytest.approx(top, abs=1.5)

    page.get_by_role("button", name="Mark all read").click()
    expect(page.locator(".belfry-unread")).to_have_count(0)
    assert Inbox(ana).unread_count == 0


def test_the_keyboard_keeps_its_place_as_cards_change_and_go(page_for, ana):
    write(ana, "Cy", "Di")
    page = page_for(ana, "/notifications")
    card(page, "Di").get_by_label("Mark as read").press("Enter")
    expect(card(page, "Di").get_by_label("Mark as unread")).to_be_focused()
    expect(page.get_by_text("Marked as read.")).to_be_visible()
    for then_focused in (card(page, "Cy").get_by_label("More actions"), page.get_by_role("heading", level=1)):
        page.get_by_label("More actions").first.press("Enter")
        page.get_by_role("button", name="Delete").press("Enter")
        expect(then_focused).to_be_focused()
    expect(page.get_by_text("No notifications yet")).to_be_visible()

    write(ana, "Eve", kind=Applause)
    expect(page.locator(".belfry-text")).to_have_text(["Eve applauded"])
    write(ana, "Flo", kind=Applause)
    expect(page.locator(".belfry-text")).to_have_text(["Flo and 1 more applauded"])

    page.route("**/notifications", lambda route: route.abort())
    page.get_by_label("Mark as read").click()
    expect(page.get_by_text("That did not work.")).to_be_visible()


def test_the_open_link_submits_itself_and_back_does_not_bounce(page_for, ana, web):
    id = write(ana, "Cy")
    page = page_for(ana, "/notifications")
    page.evaluate("url => { location.href = url }", f"/notifications/{id}/open")
    page.wait_for_url("**/preferences")
    assert Inbox(ana).unread_count == 0
    page.go_back()
    expect(card(page, "Cy").get_by_label("Mark as unread")).to_be_visible()


def test_the_browsers_time_zone_is_offered_and_enter_saves(page_for, ana):
    Inbox(ana).set_preference(Forecast, "push", enabled=True, topic="South")
    page = page_for(ana, "/notifications/preferences", timezone_id="Asia/Tokyo")
    page.get_by_role("button", name="Asia/Tokyo").click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Your preferences are saved.")).to_be_visible()
    assert Inbox(ana).settings().timezone == "Asia/Tokyo"
    assert len(Inbox(ana).preferences(chosen=True)) == 1


def audit(page, root, user):
    """Every page, in light on a desktop and in dark on a phone."""
    inbox = Inbox(user)
    devices.register(inbox.key, new_subscription())
    inbox.set_preference(Forecast, "push", enabled=False, topic="South")
    inbox.configure(quiet_hours="22:00-07:00", digest="weekly")
    inbox.mark_read([write(user, "Cy")])
    Forecast.send(user)
    write(user, "Eve", "Flo", kind=Applause)
    for _ in range(2):
        Proposal.send(user, actor=user, payload={"place": "the pier"})
    asked, answered = inbox.page(limit=2).items
    inbox.act(answered.id, "accept")
    inbox.mute(actor=Actor("Gus"))
    inbox.mute(channel="push", until=timezone.now() + timedelta(hours=1))
    addresses.mark_gone("email", user.email, "No such mailbox")
    id = write(user, "Di")
    page.route("**/open.js", lambda route: route.fulfill(content_type="text/javascript", body=""))
    unsubscribe = "/unsubscribe/" + Unsubscription(user=str(user.pk), types=["letter"]).token()
    lists = ("", "?archived=1", "?cursor=x")
    for path in (
        *lists,
        "/preferences",
        f"/{id}/details",
        f"/{id}/open",
        f"/{asked.id}/answer/accept",
        unsubscribe,
    ):
        page.goto(f"{root}/notifications{path}")
        if not path:
            page.get_by_label("More actions").last.click()
        check(page)
    page.locator("[data-belfry-bell]").click()
    page.get_by_role("dialog").get_by_label("More actions").first.click()
    check(page)
    page.get_by_role("button", name="Archive", exact=True).click()
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    check(page)


def check(page):
    # A notice fades after some seconds, and would lack contrast if axe met it then.
    page.evaluate("document.getAnimations().forEach((animation) => animation.cancel())")
    for scheme, width in (("light", 1100), ("dark", 320)):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.set_viewport_size({"width": width, "height": 1000})
        found = Axe().run(page)
        assert not found.violations_count, f"{page.url} in {scheme}: {found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_axe_finds_nothing_in_the_site(page_for, web, ana):
    audit(page_for(ana, "/notifications"), web.url, ana)


def test_axe_finds_nothing_in_a_bare_project_under_wsgi_and_a_strict_policy(
    new_context, live_server, ana, bare, settings
):
    def add_policy(route):
        response = route.fetch()
        route.fulfill(
            response=response, headers={**response.headers, "Content-Security-Policy": STRICT_POLICY}
        )

    page, said = new_context(live_server.url, ana).new_page(), []
    page.route(lambda url: url.startswith(f"{live_server.url}/notifications"), add_policy)
    page.on("console", lambda message: said.append(message.text))
    page.on("pageerror", lambda error: said.append(f"Uncaught: {error}"))
    audit(page, live_server.url, ana)
    settings.LOGIN_URL = global_settings.LOGIN_URL
    page.context.clear_cookies()
    assert page.goto("/notifications").status == 403
    check(page)
    assert [text for text in said if "Content Security Policy" in text or "Uncaught" in text] == []
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("document.body.setAttribute('style', 'color: red')")  # The policy was really in force.
