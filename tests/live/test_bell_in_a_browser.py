from contextlib import closing

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from notifications import Inbox
from tests.live.clients import open_streams
from tests.support.browser import bell
from tests.support.credentials import cookies_for
from tests.support.servers import require_program
from tests.support.types.engine import Hello
from tests.support.waiting import wait_until


def test_bell_follows_the_inbox(page_for, ana, ben):
    page = page_for(ana, "/notifications")
    title = page.title()
    expect(bell(page)).to_be_hidden()
    Hello.send(ana, actor=ben)
    expect(page.get_by_role("link", name="Notifications, unread: 1")).to_have_text("1")
    expect(page).to_have_title(f"(1) {title}")
    Inbox(ana).mark_all_read()
    expect(bell(page)).to_be_hidden()
    expect(page).to_have_title(title)


# A page with no script of the inbox, so that only the bell moves the count.
PAGE = "/follows/requests"

# The script is the same whatever carries the change feed.
pytestmark = pytest.mark.sqlite


def tab(context):
    page = context.new_page()
    page.add_init_script(
        "heard = []; document.addEventListener('notifications:unread', (e) => heard.push(e.detail))"
    )
    page.goto(PAGE)
    page.wait_for_function("heard.length")
    return page


def sign_in(context, url, user):
    context.add_cookies(
        [{"name": name, "value": value, "url": url} for name, value in cookies_for(user).items()]
    )


def stream_requests(context):
    found = []
    context.on("request", lambda request: request.url.endswith("/events") and found.append(request))
    return found


def test_ten_tabs_share_one_stream_on_a_plain_http_origin(host, chromium, ana):
    rules = "--host-resolver-rules=MAP testserver 127.0.0.1, MAP * ~NOTFOUND"
    url = f"http://testserver:{host.port}"
    with closing(
        chromium.browser_type.launch(executable_path=require_program("browser"), args=[rules])
    ) as browser:
        context = browser.new_context(base_url=url)
        sign_in(context, url, ana)
        tabs = [tab(context) for _ in range(10)]
        assert not tabs[0].evaluate("isSecureContext")
        Hello.send(ana, actor=ana)
        for page in tabs:
            expect(bell(page)).to_have_text("1")
        wait_until(lambda: open_streams(host) == 1)

        for page in tabs[:7]:
            page.close()
        Hello.send(ana, actor=ana)
        for page in tabs[7:]:
            expect(bell(page)).to_have_text("2")


def test_page_scripts_hear_and_set_the_badge_but_never_set_it_back(web, new_context, ana):
    context = new_context(web.url, ana)
    page, other = tab(context), tab(context)
    Hello.send(ana, actor=ana)
    expect(bell(page)).to_have_text("1")
    tell = "(detail) => document.dispatchEvent(new CustomEvent('notifications:badge', {detail}))"
    for detail in ({"count": 120, "version": 9}, {"count": 3, "version": 8}, {"count": "x"}, None):
        page.evaluate(tell, detail)
    assert page.evaluate("heard") == [
        {"count": 0, "version": 0},
        {"count": 1, "version": 1},
        {"count": 120, "version": 9},
    ]
    expect(bell(other)).to_have_text("99+")


def test_bell_catches_up_after_being_offline(web, new_context, ana):
    context = new_context(web.url, ana)
    page = context.new_page()
    context.route("**/events", lambda route: route.abort("internetdisconnected"))
    with page.expect_event("requestfailed"):
        page.goto(PAGE)
    context.set_offline(True)
    Hello.send(ana, actor=ana)
    context.unroute("**/events")
    context.set_offline(False)
    expect(bell(page)).to_have_text("1")


def test_bell_connects_afresh_after_sleep(web, new_context, ana):
    context = new_context(web.url, ana)
    context.clock.install()
    page = tab(context)
    with page.expect_request("**/events"):
        context.clock.fast_forward(15_000)
    Hello.send(ana, actor=ana)
    expect(bell(page)).to_have_text("1")


def test_bell_stops_after_sign_out_and_follows_the_next_user(host, new_context, ana, ben):
    Hello.send([ana, ben], actor=ana)
    Hello.send(ana, actor=ana)
    context = new_context(host.url, ana)
    context.clock.install()
    page, requests = tab(context), stream_requests(context)
    Session.objects.all().delete()
    wait_until(lambda: context.clock.run_for(2_000) or bell(page).is_hidden())
    assert not page.title().startswith("(")
    asked = len(requests)
    context.clock.run_for(120_000)
    assert len(requests) == asked

    sign_in(context, host.url, ben)
    tab(context)
    expect(bell(page)).to_have_text("1")


def test_new_users_tab_does_not_take_the_old_users_count(web, new_context, ana, ben):
    Hello.send(ana, actor=ana)
    context = new_context(web.url, ana)
    anas = tab(context)
    sign_in(context, web.url, ben)
    bens = tab(context)
    expect(bell(anas)).to_be_hidden()
    assert bens.evaluate("heard") == [{"count": 0, "version": 0}]


def test_bell_polls_under_wsgi(live_server, new_context, ana):
    context = new_context(live_server.url, ana)
    context.clock.install()
    page = tab(context)
    Hello.send(ana, actor=ana)
    wait_until(lambda: context.clock.run_for(2_000) or bell(page).text_content() == "1")


def test_bell_in_a_cached_fragment_is_filled_in_for_whoever_looks(host, new_context, ana, ben):
    Hello.send([ana, ben], actor=ana)
    Hello.send(ana, actor=ana)
    context = new_context(host.url)
    context.add_init_script("changes = 0; document.addEventListener('notifications:user', () => changes++)")
    anonymous = context.new_page()
    with anonymous.expect_response(lambda response: response.status == 401):
        anonymous.goto("/cached-bell")
    expect(anonymous.get_by_role("link")).to_have_count(0)

    # Ben's tab opens beside one that still holds Ana's stream.
    for user, count in ((ana, 2), (ben, 1)):
        sign_in(context, host.url, user)
        page = context.new_page()
        page.goto("/cached-bell")
        expect(page.get_by_role("link", name=f"Notifications, unread: {count}")).to_have_text(str(count))
        assert page.evaluate("changes") == 0
