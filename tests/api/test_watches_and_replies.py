from uuid import uuid4

import pytest

from notifications import Inbox, conf, watch_token
from notifications.models import Watch
from tests.pages.conversation import comment
from tests.support.tenancy import confine
from tests.support.types.conversations import new_issue, replies
from tests.support.types.engine import Hello
from tests.support.types.pages import Chatter


def test_watch_is_made_and_ended_by_token_or_id(api, ana, issue):
    inbox, token = Inbox(ana), watch_token(ana, issue)
    inbox.watch(issue.content_type)
    for choice in ("token", "id"):
        made = api.post("/watches", {"token": token}).json()
        assert api.form("/watches", f"token={token}").json() == made
        assert (made["name"], api.get("/watches").json()["results"][:-1]) == (str(issue), [made])
        for _ in range(2):
            left = api.delete("/watches", {choice: {"token": token, **made}[choice]}).json()
        assert [one["name"] for one in left["results"]] == [str(issue.content_type)]
        assert not inbox.is_watching(issue, issue.content_type)


def test_token_of_another_user_and_unclear_input_are_refused(api, ana, ben, issue):
    Inbox(ben).watch(issue)
    for token in (watch_token(ben, issue), f"auth.permission:{issue.pk}", "", "é:\x00", None, ["a"]):
        for call in (api.post, api.delete):
            assert call("/watches", {"token": token}).json()["errors"][0]["field"] == "token"
    for body in ({}, {"id": 1, "token": watch_token(ana, issue)}, {"ids": [1]}):
        assert api.delete("/watches", body).status_code == 400
    for id in (Inbox(ben).watches().items[0].id, 10**30):
        assert api.delete("/watches", {"id": id}).status_code == 200
    assert api.get("/watches?cursor=x").json()["errors"][0]["field"] == "cursor"
    assert list(Watch.objects.values_list("user", "watching")) == [(ben.pk, True)]


def test_watches_come_in_pages_that_stay_in_their_tenant(api, ana, issue):
    for number in range(6):
        Inbox(ana, "red" if number % 2 else "blue").watch(new_issue(issue.content_type, str(number)))
    first = api.get("/watches?limit=2&tenant=red").json()
    second = api.get(first["next"]).json()
    assert [one["name"][-1] for one in first["results"] + second["results"]] == ["5", "3", "1"]
    assert second["next"] is None


@pytest.mark.parametrize("reader", ["", "?tenant=red"])
@pytest.mark.parametrize("tenant", [None, "red"])
def test_unwatch_from_a_notification_stops_the_next_like_it(api, ana, issue, tenant, reader):
    Inbox(ana, "red").watch(issue)
    Inbox(ana).watch(issue.content_type)
    assert api.post(f"/{comment(ana, issue, tenant=tenant).id}/unwatch{reader}").status_code == 200
    assert not Inbox(ana, tenant).is_watching(issue, issue.content_type)
    assert Inbox(ana, tenant).is_watching(issue.content_type)


def test_unwatch_needs_an_own_notification_of_a_watched_type(api, ana, ben, issue):
    assert api.post(f"/{comment(ben, issue).id}/unwatch").status_code == 404
    refusal = api.post(f"/{comment(ana, issue, kind=Hello).id}/unwatch")
    assert (refusal.status_code, "do not come from watching" in refusal.json()["detail"]) == (400, True)


def test_confined_request_neither_sees_nor_ends_another_tenants_watch(api, settings, ana, issue):
    Inbox(ana, "blue").watch(issue)
    item, [watch] = comment(ana, issue, tenant="blue"), Inbox(ana).watches().items
    confine(settings)
    red = {"X-Workspace": "red"}
    assert api.get("/watches", **red).json()["results"] == []
    assert api.delete("/watches", {"id": watch.id}, **red).json()["results"] == []
    assert api.post(f"/{item.id}/unwatch", **red).status_code == 404
    assert api.post(f"/{item.id}/reply", {"text": "Hi"}, **red).status_code == 404
    assert Watch.objects.get().watching


def test_reply_is_taken_once_for_each_key(api, ana, issue):
    url = f"/{comment(ana, issue).id}/reply"
    refused = api.post(url, {"text": "forbidden", "key": "a"})
    assert (refused.status_code, refused.json()["code"]) == (422, "refused")
    for body, field in (
        ({"text": " \n"}, "text"),
        ({"key": "a"}, "text"),
        ({"text": "x" * (conf.MAX_REPLY_LENGTH + 1)}, "text"),
        ({"text": "Hi", "kee": "a"}, "kee"),
    ):
        assert api.post(url, body).json()["errors"][0]["field"] == field
    assert api.post(f"/{uuid4()}/reply", {"text": "Hi"}).status_code == 404

    for answer in (api.post(url, {"text": "Hi\nthere", "key": 7}), api.form(url, "text=Hi%0D%0Athere&key=7")):
        assert (answer.json()["unread_count"], answer.json()["notification"]["can_reply"]) == (0, True)
    assert api.post(url, {"text": "Other", "key": 7}).json()["errors"][0]["field"] == "key"
    assert replies() == ["ana: Hi\nthere"]


def test_reply_to_a_bundle_reads_its_members(api, ana, issue):
    comment(ana, issue, kind=Chatter)
    newest = comment(ana, issue, "Cy", kind=Chatter)
    assert api.post(f"/{newest.id}/reply?bundled=true", {"text": "Hi"}).json()["unread_count"] == 0
