"""The watch button, stopping from a notification, and the list of watches. This module is its own URLconf."""

import json
import re
from datetime import timedelta

import pytest
import time_machine
from django.contrib.auth.models import Permission
from django.core.cache import cache
from django.http import HttpResponse
from django.template import Context, RequestContext, Template
from django.test import Client
from django.urls import include, path
from django.utils import timezone
from django.views.decorators.cache import cache_page
from playwright.sync_api import expect

from notifications import Inbox, InvalidInput
from notifications.models import Watch
from tests.pages.conversation import comment
from tests.pages.markup import filled, find, notice
from tests.pages.test_in_a_browser import check
from tests.support.tenancy import confine
from tests.support.types.conversations import Discussed, new_issue
from tests.support.types.pages import Letter

BUTTON = "{% watch_button issue issue.content_type tenant=request.GET.org %}"
PAGE = """{% load cache notifications %}<!doctype html><html lang="en"><title>Issue</title>
<meta name="color-scheme" content="light dark"><main><h1>Issue</h1>BUTTON<input aria-label="Comment"></main>"""
PREFERENCES = "/notifications/preferences"


def draw(request, issue, button=BUTTON):
    return HttpResponse(
        Template(PAGE.replace("BUTTON", button)).render(RequestContext(request, {"issue": issue}))
    )


def plain(request, pk):
    return draw(request, Permission.objects.get(pk=pk))


def fragment(request, pk):
    return draw(request, Permission.objects.get(pk=pk), "{% cache 60 watch %}" + BUTTON + "{% endcache %}")


async def in_async(request, pk):
    # This issue's name takes a query, which async code may not make.
    return draw(request, await Permission.objects.aget(pk=pk), "{% watch_button issue %}")


urlpatterns = [
    path("plain/<int:pk>", plain),
    path("cached/<int:pk>", cache_page(60)(plain)),
    path("fragment/<int:pk>", fragment),
    path("async/<int:pk>", in_async),
    path("", include("config.urls")),
]
pytestmark = pytest.mark.urls(__name__)


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()
    yield
    cache.clear()


def submit(client, page, **options):
    [form] = [one for one in find(page, "form") if "/watch" in one.get("action", "")]
    [button] = find(page, "button", name="choice")
    return client.post(form["action"], {**filled(page), "choice": button["value"]}, **options)


def press(client, url, page, name, **options):
    return client.post(url, {**filled(page), name: find(page, "button", name=name)[0]["value"]}, **options)


def stored():
    return list(Watch.objects.values_list("target", "tenant", "watching", "name"))


# The button


def test_button_does_what_it_says_and_returns_to_the_page(signed_in, ana, issue):
    url = f"/plain/{issue.pk}?tab=comments"
    page = signed_in.get(url)
    for _press in range(2):
        assert submit(signed_in, page).url == url
        assert Inbox(ana).is_watching(issue)
    submit(signed_in, signed_in.get(url))
    assert not Inbox(ana).is_watching(issue)


def test_button_goes_by_the_wider_object_and_changes_only_its_own_in_its_tenant(signed_in, ana, issue):
    Inbox(ana).watch(issue.content_type)
    submit(signed_in, signed_in.get(f"/plain/{issue.pk}?org=red"))
    assert not Inbox(ana, "red").is_watching(issue, issue.content_type)
    assert Inbox(ana, "red").is_watching(issue.content_type)
    assert Inbox(ana, "blue").is_watching(issue, issue.content_type)


def test_button_is_not_cached_and_a_visitor_gets_none(client, ana, ben, issue):
    Inbox(ana).watch(issue)
    for user, offered in ((ana, ["unwatch"]), (ben, ["watch"]), (None, [])):
        client.force_login(user) if user else client.logout()
        page = client.get(f"/cached/{issue.pk}")
        assert [one["value"] for one in find(page, "button")] == offered
    assert "belfry" not in page.text


def test_button_that_is_fetched_keeps_the_language_of_its_page(signed_in, issue):
    page = signed_in.get(f"/plain/{issue.pk}", headers={"Accept-Language": "fr"})
    fetched = submit(signed_in, page, headers={"Accept-Language": "de", "Notifications-List-Only": "true"})
    assert "language=fr" in find(fetched, "form")[0]["action"]


def test_misspelt_object_is_named():
    with pytest.raises(InvalidInput, match="watch_button must be a model instance, not str"):
        Template("{% load notifications %}{% watch_button isue %}").render(Context())


@pytest.mark.parametrize("checks_csrf", [True, False])
def test_stale_tab_of_another_account_is_refused(ana, ben, issue, checks_csrf):
    client = Client(enforce_csrf_checks=checks_csrf)
    client.force_login(ana)
    page = client.get(f"/plain/{issue.pk}")
    client.logout()
    client.force_login(ben)
    refusal = submit(client, page)
    assert (refusal.status_code, "is another account’s" in refusal.text) == (403, True)
    assert find(refusal, "a", href=f"/plain/{issue.pk}")
    assert not Watch.objects.exists()


def test_stale_tab_of_another_tenant_is_refused(signed_in, settings, ana, issue):
    confine(settings)
    red, blue = {"X-Workspace": "red"}, {"X-Workspace": "blue"}
    for drawn_in in ({}, red):
        page = signed_in.get(f"/plain/{issue.pk}", headers=drawn_in)
        refusal = submit(signed_in, page, headers=blue)
        assert (refusal.status_code, "out of date" in refusal.text) == (403, True)
    assert not Watch.objects.exists()
    submit(signed_in, page, headers=red)
    assert [one.tenant for one in Inbox(ana).watches().items] == ["red"]


def test_press_after_a_sign_out_leads_through_signing_in_to_the_page(signed_in, ana, issue):
    page = signed_in.get(f"/plain/{issue.pk}")
    signed_in.logout()
    assert "sign-in" in submit(signed_in, page).url
    signed_in.force_login(ana)
    # Django's own sign-in page then leads to the form's action.
    assert signed_in.get(find(page, "form")[0]["action"]).url == f"/plain/{issue.pk}"
    assert not Watch.objects.exists()


@pytest.mark.parametrize("kind", ["fragment", "async"])
def test_markup_that_can_name_no_user_links_to_a_button(client, ana, issue, kind):
    client.force_login(ana)
    page = client.get(f"/{kind}/{issue.pk}")
    assert not find(page, "form")
    [link] = find(page, "a")
    submit(client, client.get(link["href"]))
    assert [one.name for one in Inbox(ana).watches().items] == [str(issue)]
    assert client.get(link["href"].replace("for=", "for=x")).status_code == 400

    # A link never tells a name from long after it was drawn.
    Permission.objects.filter(pk=issue.pk).update(name="Secret")
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        assert "Secret" not in client.get(link["href"]).text


def test_button_in_a_browser(new_context, live_server, ana, issue):
    page = new_context(live_server.url, ana).new_page()
    page.goto(f"/fragment/{issue.pk}")
    page.get_by_label("Comment").fill("Half a thought")
    page.get_by_role("button", name="Watch").press("Enter")
    expect(page.get_by_role("button", name="Stop watching")).to_be_focused()
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    assert Inbox(ana).is_watching(issue)
    check(page)
    page.get_by_role("button").dblclick(delay=150)
    expect(page.get_by_role("button")).to_have_attribute("value", "watch")
    assert not Inbox(ana).is_watching(issue)

    page.context.clear_cookies()
    page.get_by_role("button").click()
    page.wait_for_url(re.compile("next="))
    page.goto(f"/fragment/{issue.pk}")
    expect(page.locator("[data-belfry-watch]")).to_have_attribute("hidden", "")

    page = new_context(live_server.url, ana, java_script_enabled=False).new_page()
    page.goto(f"/plain/{issue.pk}")
    page.get_by_role("button", name="Watch").press("Enter")
    expect(page.get_by_role("button", name="Stop watching")).to_be_visible()
    assert page.url.endswith(f"/plain/{issue.pk}")


# From a notification


@pytest.mark.parametrize("tenant", [None, "red"])
@pytest.mark.parametrize("watched", ["project", "issue"])
def test_link_from_a_mail_only_asks_and_a_stop_can_be_undone(signed_in, ana, issue, watched, tenant):
    inbox = Inbox(ana, tenant)
    Inbox(ana).watch(issue if watched == "issue" else issue.content_type)
    before = stored()
    url = f"/notifications/{comment(ana, issue, tenant=tenant).id}/unwatch"
    asking = signed_in.get(url)
    assert "Stop watching <bdi>Broken link</bdi>?" in asking.text
    assert stored() == before

    for _press in range(2):
        stopped = press(signed_in, url, asking, "earlier")
        assert not inbox.is_watching(issue, issue.content_type)
    assert "You do not watch this" in signed_in.get(url).text
    assert notice(press(signed_in, url, stopped, "undo", follow=True)) == "Undone."
    assert stored() == before


def test_details_say_why_it_came_and_name_nothing_that_was_not_shown(signed_in, ana, issue, declare):
    hidden = new_issue(issue.content_type, "Secret")
    kind = declare(bases=(Discussed,), watched=lambda self, event: [hidden, issue.content_type])
    Inbox(ana).watch(issue.content_type)
    url = f"/notifications/{comment(ana, issue, kind=kind).id}"
    details = signed_in.get(f"{url}/details")
    assert f"You watch <bdi>{issue.content_type}</bdi>" in details.text
    stopped = press(signed_in, f"{url}/unwatch", details, "earlier")
    assert "Secret" not in details.text + stopped.text
    assert not Inbox(ana).is_watching(hidden, issue.content_type)
    assert "Why it came" not in signed_in.get(f"{url}/details").text


def test_failing_or_missing_watched_takes_no_page_down(signed_in, ana, issue, declare, caplog):
    failing = declare(bases=(Discussed,), watched=lambda self, event: 1 / 0)
    for kind, why in ((failing, "can no longer be found"), (Letter, "do not come from watching")):
        url = f"/notifications/{comment(ana, issue, kind=kind).id}"
        assert signed_in.get(f"{url}/details").status_code == 200
        refusal = signed_in.post(f"{url}/unwatch")
        assert (refusal.status_code, why in refusal.text) == (400, True)
    assert "ZeroDivisionError" in caplog.text


# The list, and the export


def test_preferences_list_watches_in_pages_and_their_buttons_save_other_edits(signed_in, ana, issue):
    inbox = Inbox(ana)
    for number in range(27):
        inbox.watch(new_issue(issue.content_type, f"<b>{number}"))
    first = signed_in.get(PREFERENCES)
    assert len(find(first, "button", name="unwatch")) == 25
    assert "&lt;b&gt;26" in first.text

    [older] = find(first, "button", name="watches")
    edits = {"timezone": "Asia/Tokyo", "watches": older["value"]}
    second = signed_in.post(PREFERENCES, filled(first) | edits, follow=True)
    [form] = find(second, "form", autocomplete="off")
    edits = {"language": "de", "unwatch": find(second, "button", name="unwatch")[0]["value"]}
    after = signed_in.post(form["action"], filled(second) | edits, follow=True)
    assert len(find(after, "button", name="unwatch")) == 1
    assert (inbox.settings().timezone, inbox.settings().language) == ("Asia/Tokyo", "de")
    assert len(inbox.watches(limit=100).items) == 26


def test_export_holds_every_choice(signed_in, configure, ana, ben, issue):
    configure(CHUNK_SIZE=2)
    issues = [new_issue(issue.content_type, str(number)) for number in range(5)]
    for one in issues:
        Inbox(ana).watch(one)
    Inbox(ana, "red").unwatch(issue)
    Inbox(ben).watch(issue)
    data = json.loads(signed_in.get("/notifications/export").getvalue())
    assert [one["name"] for one in data["watches"]] == [str(one) for one in issues]
    assert data["unwatched"] == [{"value": f"auth.permission:{issue.pk}", "tenant": "red"}]


def test_confined_request_sees_no_other_tenants_watch(signed_in, settings, ana, issue):
    Inbox(ana, "blue").watch(issue.content_type)
    Inbox(ana, "blue").unwatch(new_issue(issue.content_type, "Other"))
    Inbox(ana).watch(new_issue(issue.content_type, "General"))
    [blues] = Inbox(ana, "blue").watches().items
    url = f"/notifications/{comment(ana, issue).id}"
    confine(settings)
    red = Client(headers={"X-Workspace": "red"})
    red.force_login(ana)

    page = red.get(PREFERENCES)
    for one in (page, red.get(f"{url}/details"), red.get(f"{url}/unwatch")):
        assert "intranet" not in one.text
    data = json.loads(red.get("/notifications/export").getvalue())
    assert (data["watches"], data["unwatched"]) == ([], [])
    assert red.post(PREFERENCES, filled(page) | {"unwatch": blues.id}).status_code == 400
    assert Watch.objects.count() == 3

    # The notification has no tenant, so it came for that watch, and can be stopped from here.
    press(red, f"{url}/unwatch", red.get(f"{url}/unwatch"), "earlier")
    assert not Inbox(ana).is_watching(issue, issue.content_type)
