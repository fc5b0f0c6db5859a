from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from social import activities, follows

LIVE = {"timeout": 20_000}


def bell(page):
    return page.locator("[data-belfry-count]")


def test_social_loop_moves_each_bell_without_a_reload(ana, ben, cleo, page_for, worker):
    anas, bens, cleos = page_for(ana, "/users/ben"), page_for(ben, "/users/cleo"), page_for(cleo, "/")
    anas.get_by_role("button", name="Follow Ben").click()
    expect(bell(bens)).to_have_text("1", **LIVE)

    bens.get_by_role("button", name="Ask to follow").click()
    requests = cleos.get_by_role("link", name="Follow requests")
    expect(requests.locator(".badge")).to_have_text("1", **LIVE)
    requests.click()
    cleos.get_by_role("button", name="Approve Ben").click()
    expect(requests.locator(".badge")).to_be_hidden(**LIVE)
    expect(bell(bens)).to_have_text("2", **LIVE)

    bens.goto("/")
    bens.get_by_label("What did you do?").fill("A run")
    bens.get_by_role("button", name="Publish").click()
    expect(bell(anas)).to_have_text("1", **LIVE)
    anas.locator("[data-belfry-bell]").click()
    anas.get_by_text("Ben published A run").first.click()
    expect(anas.get_by_role("heading", name="A run", level=1)).to_be_visible(**LIVE)
    expect(bell(anas)).to_be_hidden()


def test_pages_pass_axe_and_fit_a_phone(ana, cleo, page_for):
    ana.first_name = "W" * 80
    ana.save()
    follows.follow(ana, cleo)
    activities.create(cleo, title="W" * 120, visibility="followers")
    page = page_for(cleo, viewport={"width": 340, "height": 700})
    for scheme, path in [
        ("light", "/"),
        ("dark", "/follows/requests"),
        ("light", "/users/ana"),
        ("dark", "/settings"),
        ("dark", "/examples/challenges"),
    ]:
        page.emulate_media(color_scheme=scheme)
        page.goto(path)
        assert [violation["id"] for violation in Axe().run(page).response["violations"]] == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path


def test_account_menu_works_by_keyboard(ana, page_for):
    page = page_for(ana, "/people")
    sign_out = page.get_by_role("button", name="Sign out")
    page.locator(".menu summary").press("Enter")
    expect(sign_out).to_be_visible()
    page.keyboard.press("Escape")
    expect(sign_out).to_be_hidden()
    page.keyboard.press("Enter")
    sign_out.press("Enter")
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
