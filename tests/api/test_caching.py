import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from notifications import Inbox
from tests.support.types.engine import Hello, Optional


def revalidate(api, path, tag, **headers):
    return api.get(path, **{"If-None-Match": tag}, **headers)


@pytest.mark.parametrize("path", ["", "?unread=1", "/unread-count", "/changes?since=0", "/{id}"])
def test_304_until_the_inbox_changes(api, ana, path):
    Hello.send(ana)
    path = path.format(id=api.ids()[0])
    tag = api.get(path)["ETag"]
    for offered in (tag, f"W/{tag}", f'"other", {tag}'):
        response = revalidate(api, path, offered)
        assert (response.status_code, response.content, response["ETag"]) == (304, b"", tag)
        assert response["Cache-Control"] == "private, no-cache"
    Inbox(ana).mark_all_read()
    assert revalidate(api, path, tag).status_code == 200


@pytest.mark.parametrize("path", ["", "/changes?since=0"])
def test_304_reads_no_notification(api, ana, path):
    Hello.send(ana)
    tag = api.get(path)["ETag"]
    with CaptureQueriesContext(connection) as queries:
        assert revalidate(api, path, tag).status_code == 304
    assert len(queries) == 2
    assert not any("belfry_notification" in query["sql"] for query in queries)


def test_tag_covers_user_language_and_query(api, caller, ana, ben):
    Hello.send([ana, ben])
    assert Inbox(ana).version == Inbox(ben).version
    tag = api.get()["ETag"]
    assert revalidate(caller(ben), "", tag).status_code == 200
    assert revalidate(api, "", tag, **{"Accept-Language": "de"}).status_code == 200
    assert revalidate(api, "?unread=0", tag).status_code == 200
    assert revalidate(caller(None), "", tag).status_code == 401


def test_preferences_are_tagged_by_content(api, ana):
    tag = api.get("/preferences")["ETag"]
    assert revalidate(api, "/preferences", tag).status_code == 304
    Inbox(ana).set_preference(Optional, "push", enabled=True)
    assert revalidate(api, "/preferences", tag).status_code == 200
