"""The reply box with scripts: nothing that was typed is lost, and nothing is sent twice."""

from playwright.sync_api import expect

from notifications import Inbox
from tests.pages.conversation import comment
from tests.pages.test_in_a_browser import check
from tests.support.types.conversations import Discussed, replies
from tests.support.types.pages import Chatter


def box(page, item):
    return page.locator(f"[data-reply='{item.id}']")


def test_typing_goes_on_while_the_list_changes(page_for, ana, issue):
    first = comment(ana, issue, kind=Chatter)
    withdrawn = comment(ana, issue, "Cy", key="cy")
    comment(ana, issue, "Flo")
    comment(ana, issue, "Di")
    page = page_for(ana, "/notifications?unread=true")
    page.get_by_label("More actions").first.press("Enter")
    page.get_by_role("button", name="Archive", exact=True).press("Enter")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    box(page, withdrawn).get_by_role("textbox").fill("For Cy")

    field = box(page, first).get_by_role("textbox")
    field.press_sequentially("One")
    field.evaluate("(field) => field.addEventListener('blur', () => (window.blurred = true))")
    comment(ana, issue, "Eve", kind=Chatter)
    Discussed.retract(key="cy")
    expect(page.locator(".belfry-text")).to_contain_text(["Eve and 1 more", "Flo"])
    expect(page.get_by_text("Words by Cy")).to_have_count(0)
    for key in ("Enter", "x", "Control+z"):
        page.keyboard.press(key)
    assert "x" not in field.input_value()
    assert not page.evaluate("window.blurred")
    assert len(Inbox(ana).page(archived=True).items) == 1

    field.fill("For Ben")
    page.reload()
    expect(field).to_have_value("For Ben")
    box(page, withdrawn).get_by_role("button", name="Send").press("Enter")
    expect(box(page, withdrawn)).to_contain_text("no longer available")
    expect(box(page, withdrawn).get_by_role("textbox")).to_have_value("For Cy")
    check(page)
    page.get_by_role("button", name="Discard").press("Enter")

    field.press("Control+Enter")
    expect(page.get_by_text("Your reply is sent.")).to_be_visible()
    expect(page.get_by_text("Eve commented")).to_be_visible()
    assert replies() == ["ana: For Ben"]
    assert Inbox(ana).get(first.id).read_at
    assert page.evaluate("sessionStorage.length") == 0


def test_draft_outlasts_the_panel_a_refusal_and_a_lost_answer(page_for, ana, issue):
    item = comment(ana, issue)
    Inbox(ana).watch(issue.content_type)
    page = page_for(ana, "/notifications/preferences", viewport={"width": 360, "height": 700})
    field, send = (
        page.get_by_role("textbox", name="Your reply"),
        page.get_by_role("button", name="Send", exact=True),
    )
    page.locator("[data-belfry-bell]").press("Enter")
    field.fill("A forbidden word")
    send.click()
    expect(page.get_by_text("That word is not allowed here.")).to_be_visible()
    page.keyboard.press("Escape")
    page.locator("[data-belfry-bell]").press("Enter")
    expect(field).to_have_value("A forbidden word")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    field.fill("Thanks")
    page.route("**/reply", lose_the_answer, times=1)
    field.press("Control+Enter")
    expect(page.get_by_text("That did not work.")).to_be_visible()

    page.goto(f"/notifications/{item.id}/details")
    expect(field).to_have_value("Thanks")
    send.dblclick()
    expect(page.get_by_text("Your reply is sent.")).to_be_visible()
    expect(field).to_have_value("")
    assert replies() == ["ana: Thanks"]
    check(page)
    page.get_by_role("button", name="Stop watching Broken link").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("You no longer watch Broken link")
    check(page)


def test_reply_without_scripts(page_for, ana, issue):
    comment(ana, issue)
    page = page_for(ana, "/notifications", java_script_enabled=False, viewport={"width": 360, "height": 700})
    page.get_by_role("textbox").fill("A forbidden word")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That word is not allowed here.")).to_be_visible()
    expect(page.get_by_role("textbox")).to_have_value("A forbidden word")
    page.get_by_role("textbox").fill("Thanks")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("Your reply is sent.")).to_be_visible()
    assert replies() == ["ana: Thanks"]
