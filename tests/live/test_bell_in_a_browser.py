from playwright.sync_api import expect

from notifications import Inbox
from tests.support.types.engine import Hello


def badge(page):
    return page.locator("[data-belfry-count]")


def test_bell_follows_the_inbox(page_for, ana, ben):
    page = page_for(ana, "/notifications")
    title = page.title()
    expect(badge(page)).to_be_hidden()
    Hello.send(ana, actor=ben)
    expect(page.get_by_role("link", name="Notifications, unread: 1")).to_have_text("1")
    expect(page).to_have_title(f"(1) {title}")
    Inbox(ana).mark_all_read()
    expect(badge(page)).to_be_hidden()
    expect(page).to_have_title(title)
