"""The pages in projects that are set up otherwise than the site."""

import json
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.conf import global_settings
from django.template import Context, Template
from django.urls import include, path

from notifications import Inbox
from notifications.db import sql
from notifications.delivery import addresses
from notifications.models import Device
from notifications.pages import export
from tests.pages.markup import find
from tests.support.types.pages import Letter, Proposal

urlpatterns = [path("app/", include("notifications.urls"))]

PAGES = ["", "/preferences", "/devices", "/export", "/push/state", f"/{uuid4()}/open", f"/{uuid4()}/details"]
PAGES += [f"/{uuid4()}/answer/accept", f"/{uuid4()}/reply", f"/{uuid4()}/unwatch", "/watch"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.split("/")[-1])
def test_a_visitor_is_asked_to_sign_in(client, db, page):
    response = client.get(f"/notifications{page}")
    assert response.url.endswith(f"?next=/notifications{page}")
    assert response["Cache-Control"] == "private, no-cache, no-store"


@pytest.mark.parametrize("debug", [True, False])
def test_a_project_with_no_sign_in_page_says_so(client, db, settings, bare, debug):
    settings.LOGIN_URL, settings.DEBUG = global_settings.LOGIN_URL, debug
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    response = client.get("/notifications")
    assert response.status_code == 403
    assert "Sign in to see your notifications" in response.text
    assert ("LOGIN_URL" in response.text) == debug
    assert client.get("/notifications/push/worker.js").status_code == 200


@pytest.mark.urls(__name__)
def test_every_address_keeps_the_prefix(signed_in, ana, bare):
    Letter.send(ana, payload={"url": "/letters"})
    id = Inbox(ana).page().items[0].id
    for page in ("", "/preferences", f"/{id}/details"):
        response = signed_in.get(f"/app/notifications{page}")
        found = [one for tag in ("a", "form", "button") for one in find(response, tag)]
        urls = {one.get(name) for one in found for name in ("href", "action", "formaction")} - {None, "/"}
        assert urls
        assert all(url.startswith("/app/notifications") for url in urls)
    assert (
        '"/app/api/notifications/push/subscriptions"'
        in signed_in.get("/app/notifications/push/worker.js").text
    )


def test_numbers_in_forms_are_not_localised(signed_in, ana, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    Letter.send(ana)
    sql.run("UPDATE belfry_inbox SET version = 12345")
    assert find(signed_in.get("/notifications"), "button", name="read-all", value="12345")


def test_the_toggle_is_drawn_only_for_someone_signed_in(rf, ana):
    toggle, request = Template("{% load notifications %}{% push_toggle %}"), rf.get("/")
    assert not toggle.render(Context({"request": request})).strip()
    request.user = ana
    assert "data-belfry-push" in toggle.render(Context({"request": request}))


def test_the_export_holds_own_data_only(signed_in, ana, ben):
    Letter.send(ana, payload={"url": "/for-ana"})
    Letter.send(ben, payload={"url": "/for-ben"})
    response = signed_in.get("/notifications/export")
    assert response["Content-Disposition"].startswith("attachment")
    exported = json.dumps(json.loads(response.getvalue()))
    assert "/for-ana" in exported
    assert "/for-ben" not in exported


def test_the_export_holds_mutes_answers_and_shortened_secrets(signed_in, ana):
    inbox, token = Inbox(ana), "ab12" * 16
    Device.objects.create(user=ana, platform="apns", service="apns", endpoint=token, name="Phone")
    for _ in range(2):
        Proposal.send(ana, payload={"place": "noon"})
    kept, deleted = inbox.page().items
    inbox.act(kept.id, "accept")
    inbox.act(deleted.id, "decline")
    inbox.delete([deleted.id])
    inbox.mute(topic="South")
    addresses.mark_gone("email", ana.email, "No such mailbox")

    text = signed_in.get("/notifications/export").getvalue().decode()
    data = json.loads(text)
    assert [one["answer"]["action"] for one in data["notifications"]] == ["accept", "decline"]
    assert [(one["kind"], one["value"]) for one in data["mutes"]] == [("topic", "South")]
    assert [(one["platform"], one["endpoint"]) for one in data["devices"]] == [("apns", "ab12ab…")]
    assert [one["address"] for one in data["gone_addresses"]] == ["a…@example.com"]
    assert token not in text


def test_the_export_is_made_as_it_is_sent(signed_in, async_client, ana, monkeypatch):
    made, chunks = [], export.chunks
    monkeypatch.setattr(export, "chunks", lambda *given: (made.append(one) or one for one in chunks(*given)))
    # Read to the end. The garbage collector would close a half-read response, which sets a context variable,
    # and that can crash Python 3.11: https://github.com/python/cpython/issues/148891
    progress = [len(made) for _ in signed_in.get("/notifications/export")]
    assert len(progress) > 1
    assert progress == list(range(1, len(made) + 1))

    async def made_by_each_chunk():
        return [len(made) async for _ in await async_client.get("/notifications/export")]

    made.clear()
    async_client.force_login(ana)
    progress = async_to_sync(made_by_each_chunk)()
    assert len(progress) > 1
    assert progress == list(range(1, len(made) + 1))


def test_a_project_with_tokens_alone_refuses_a_visitor(client, db, settings, bare):
    settings.LOGIN_URL, settings.MIDDLEWARE = global_settings.LOGIN_URL, []
    assert client.get("/notifications").status_code == 403
