from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from notifications import Inbox
from social import activities, comments, follows
from tests.social.loop import play_social_loop


def test_social_loop_moves_each_bell_without_a_reload(ana, ben, cleo, page_for, worker):
    play_social_loop(*(page_for(user, "/") for user in (ana, ben, cleo)), bens_name="Ben", composer="/")


def test_pages_pass_axe_and_fit_a_phone(ana, cleo, page_for):
    ana.first_name = "W" * 80
    ana.save()
    follows.follow(ana, cleo)
    activities.create(cleo, title="W" * 120, visibility="followers")
    run = activities.create(ana, title="A run")
    for author in (ana, cleo):
        comment = comments.add(author, run.pk, f"@cleo {'W' * 200}")
    page = page_for(cleo, viewport={"width": 340, "height": 700})
    for scheme, path in [
        ("light", "/"),
        ("dark", "/follows/requests"),
        ("light", "/users/ana"),
        ("dark", comment.get_absolute_url()),
        ("dark", "/settings"),
        ("dark", "/examples/challenges"),
    ]:
        page.emulate_media(color_scheme=scheme)
        page.goto(path)
        assert [violation["id"] for violation in Axe().run(page).response["violations"]] == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path


def test_double_click_on_delete_is_sent_once(ana, page_for):
    page = page_for(ana, f"/activities/{activities.create(ana, title='A run').pk}/delete")
    delete = page.get_by_role("button", name="Delete")
    ignored = delete.evaluate("""(button) => {
        const ignored = [];
        addEventListener("submit", (event) => ignored.push(event.defaultPrevented));
        button.click();
        button.click();
        return ignored;
    }""")
    assert ignored == [False, True]
    expect(page.get_by_text("The activity is deleted.")).to_be_visible()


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


def test_commenting_and_unwatching_need_no_javascript(run, ben, page_for):
    page = page_for(ben, run.get_absolute_url(), java_script_enabled=False)
    page.get_by_label("Add a comment").fill("Well done")
    page.get_by_role("button", name="Comment", exact=True).press("Enter")
    expect(page.locator(".comment:target")).to_contain_text("Well done")
    page.get_by_role("button", name="Stop watching").press("Enter")
    expect(page.locator("button[value=watch]")).to_be_visible()
    assert not Inbox(ben).is_watching(run)
