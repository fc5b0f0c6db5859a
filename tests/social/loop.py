"""The site's main loop, in three signed-in tabs, with no reload between a deed and its bell."""

import re

from playwright.sync_api import expect

from tests.support.browser import bell


def play_social_loop(anas, bens, cleos, *, bens_name, composer):
    """Cleo's account is private. `composer` is the page that Ben posts from."""
    anas.goto("/users/ben")
    anas.get_by_role("button", name=f"Follow {bens_name}").click()
    expect(bell(bens)).to_have_text("1")

    bens.goto("/users/cleo")
    bens.get_by_role("button", name="Ask to follow").click()
    requests = cleos.get_by_role("link", name="Follow requests")
    expect(bell(cleos)).to_have_text("1")
    expect(requests.locator(".badge")).to_have_text("1")
    requests.click()
    cleos.get_by_role("button", name=f"Approve {bens_name}").click()
    expect(requests.locator(".badge")).to_be_hidden()
    expect(bell(bens)).to_have_text("2")

    bens.goto(composer)
    bens.get_by_label("What did you do?").fill("A run")
    bens.get_by_label("Who can see it").select_option("public")
    bens.get_by_role("button", name="Publish").click()
    expect(bell(anas)).to_have_text("1")

    bell(anas).click()
    anas.get_by_role("button", name=f"{bens_name} published A run").click()
    expect(anas).to_have_url(re.compile(r"/activities/\d+$"))
    expect(anas.get_by_role("heading", name="A run", level=1)).to_be_visible()
    expect(bell(anas)).to_have_text("")
    expect(bell(anas)).to_be_hidden()
