from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import Actor, Inbox
from notifications.models import Event, Notification
from notifications.types.ids import notification_id
from tests.support.factories import UserFactory
from tests.support.types.engine import Cheered, Hello, Nag, Optional

TOMORROW = (timezone.now() + timedelta(days=1)).replace(microsecond=0)


def send(user, count=1, kind=Hello, **what):
    """Returns the new ids, newest first."""
    for _ in range(count):
        kind.send(user, **what)
    return [str(item.id) for item in Inbox(user).page(limit=count).items]


def test_list_has_the_documented_shape(api, ana, ben):
    (id,) = send(ana, actor=ben, payload={"n": 1}, topic="east")
    response = api.get()
    body = response.json()
    item = body["results"][0]
    assert body == {"results": [item], "next": None, "unread_count": 1, "version": Inbox(ana).version}
    assert item.pop("created_at").endswith("Z")
    assert isinstance(item.pop("event_id"), int)
    assert item == {
        "id": id,
        "type": "hello",
        "text": "Ben says hello",
        "actor": {"id": str(ben.pk), "name": "Ben", "url": "/users/ben", "image": None},
        "subject": None,
        "body": None,
        "tenant": None,
        "actions": [],
        "answer": None,
        "can_reply": False,
        "position": 1,
        "topic": "east",
        "payload": {"n": 1},
        "payload_version": 1,
        "links": {"web": "/users/ben", "mobile": "/users/ben", "email": "http://testserver/users/ben"},
        "read_at": None,
        "archived_at": None,
        "snoozed_until": None,
        "expires_at": None,
        "bundle_key": None,
    }
    assert response["Cache-Control"] == "private, no-cache"
    assert api.get(f"/{id}").json() == api.get().json()["results"][0]


def test_inbox_that_was_never_written_is_empty(api):
    assert api.get().json() == {"results": [], "next": None, "unread_count": 0, "version": 0}
    assert api.get("/unread-count").json() == {"count": 0, "version": 0}
    assert api.get("/changes?since=0").json()["reset"] is False


def test_paging_skips_and_repeats_nothing_while_more_arrive(api, ana):
    expected = send(ana, 7)
    send(ana, kind=Nag)
    seen, url = [], "?limit=3&type=hello"
    while url:
        page = api.get(url).json()
        seen += [item["id"] for item in page["results"]]
        url = page["next"]
        send(ana)
    assert seen == expected


def test_limit_is_clamped(api, ana):
    send(ana, 101)
    sizes = [len(api.ids(query)) for query in ("", "?limit=0", "?limit=100", f"?limit={10**30}")]
    assert sizes == [25, 1, 100, 100]


def test_filters(api, ana):
    archived, read, unread = reversed(send(ana, 3))
    (nag,) = send(ana, kind=Nag)
    api.post(f"/{read}/read")
    api.post(f"/{archived}/archive")
    for query, expected in {
        "?unread=&type=&archived=&bundled=&cursor=&limit=": [nag, unread, read],
        "?unread=true": [nag, unread],
        "?unread=True": [nag, unread],
        "?unread=1": [nag, unread],
        "?unread=+TRUE+": [nag, unread],
        "?unread=0": [read],
        "?archived=true": [archived],
        "?type=nag": [nag],
        "?type=Nag": [nag],
        "?type=nag&type=hello&unread=1": [nag, unread],
        "?type=nag,+hello&unread=1": [nag, unread],
        "?type=never_declared": [],
    }.items():
        assert api.ids(query) == expected, query


def test_each_write_moves_the_count_and_can_be_repeated(api, ana):
    (id,) = send(ana)
    snooze = {"until": TOMORROW.isoformat()}
    for action, body, count, stamps in [
        ("read", None, 0, {"read_at"}),
        ("unread", None, 1, set()),
        ("archive", None, 0, {"read_at", "archived_at"}),
        ("unarchive", None, 0, {"read_at"}),
        ("snooze", snooze, 0, {"snoozed_until"}),
        ("unread", None, 1, set()),
    ]:
        for _ in range(2):
            answer = api.post(f"/{id.upper()}/{action}", body).json()
            assert answer == {"unread_count": count, "version": Inbox(ana).version}
        item = api.get(f"/{id}").json()
        assert {name for name in ("read_at", "archived_at", "snoozed_until") if item[name]} == stamps


def test_deleted_notification_is_unknown(api, ana):
    (id,) = send(ana)
    assert api.delete(f"/{id}").json()["unread_count"] == 0
    after = [api.get(f"/{id}"), api.delete(f"/{id}"), api.post(f"/{id}/read"), api.post(f"/{id}/unread")]
    assert [response.status_code for response in after] == [404] * 4


def test_notification_that_went_only_by_push_can_be_read(api, ana):
    Inbox(ana).set_preference(Optional, "inbox", enabled=False)
    Inbox(ana).set_preference(Optional, "push", enabled=True)
    Optional.send(ana)
    row = Notification.objects.get()
    id = notification_id(ana.pk, row.slot, row.born)
    assert [api.post(f"/{id}/read").status_code for _ in range(2)] == [200, 200]
    assert Inbox(ana).peek(id).read_at
    assert api.post(f"/{id}/archive").status_code == 404


def test_clear_resets_clients(api, ana):
    send(ana, 2)
    before = Inbox(ana).version
    assert api.delete().json() == {"unread_count": 0, "version": before + 1}
    assert api.get(f"/changes?since={before}").json()["reset"] is True


def test_clear_with_a_filter_or_ids_is_refused(api, ana):
    ids = send(ana, 2)
    assert api.delete("?type=nag").status_code == 400
    assert api.delete("", {"ids": ids[:1]}).status_code == 400
    assert api.ids() == ids


def test_empty_batch_marks_nothing(api, ana):
    send(ana, 2)
    assert api.post("/read", {"ids": []}).json()["unread_count"] == 2
    assert api.form("/read", "ids=").json()["unread_count"] == 2


def test_batch_holds_up_to_its_limit(api, ana):
    kept, *marked = send(ana, 4)
    batch = [*marked, *(str(uuid4()) for _ in range(10_000 - len(marked)))]
    refusal = api.post("/read", {"ids": [*batch, kept]})
    assert refusal.json()["errors"] == [{"field": "ids", "message": "This list takes at most 10000 items."}]
    assert Inbox(ana).unread_count == 4
    assert api.post("/read", {"ids": batch}).status_code == 200
    assert api.ids("?unread=1") == [kept]


@pytest.mark.parametrize("way", ["json", "form", "query"])
def test_what_arrives_before_read_all_stays_unread(api, ana, way):
    send(ana, 2)
    version = api.get().json()["version"]
    late = send(ana)
    if way == "json":
        api.post("/read-all", {"version": version})
    elif way == "form":
        api.form("/read-all", f"version={version}")
    else:
        api.post(f"/read-all?version={version}&format=json")
    assert api.ids("?unread=1") == late
    assert api.post("/read-all").json()["unread_count"] == 0


def test_bundle_is_listed_and_changed_as_one(api, ana):
    (single,) = send(ana)
    for name in ("Cy", "Di", "Ed"):
        (head,) = send(ana, kind=Cheered, actor=Actor(name, None))
    cards = api.get("?bundled=true").json()["results"]
    assert [(card["id"], card["bundle_size"]) for card in cards] == [(head, 3), (single, 1)]
    assert cards[0]["text"] == "Ed and 2 more cheered"
    assert len(api.ids()) == 4

    assert api.post(f"/{head}/read").json()["unread_count"] == 3
    assert api.post(f"/{head}/read?bundled=true").json()["unread_count"] == 1
    assert api.post(f"/{head}/unread", {"bundled": True}).json()["unread_count"] == 4
    assert api.post("/read?bundled=1", {"ids": [head]}).json()["unread_count"] == 1
    api.post(f"/{head}/archive?bundled=true")
    assert len(api.ids("?archived=true")) == 3
    api.delete(f"/{head}?bundled=true")
    assert (api.ids(), api.ids("?archived=true")) == ([single], [])


@pytest.mark.parametrize("name", ["<script>", "{0.__class__}", "%s", 'a "b" \\ 🔔'])
def test_names_come_back_as_typed(api, ana, name):
    send(ana, actor=Actor(name, None))
    response = api.get(Accept="text/html")
    assert response["Content-Type"] == "application/json"
    assert response.json()["results"][0]["text"] == f"{name} says hello"


@pytest.mark.parametrize("damage", [{"type": "removed_from_the_code"}, {"payload": "{not json"}])
def test_bad_row_is_a_plain_card_that_can_be_deleted(api, ana, damage):
    (bad,) = send(ana)
    Event.objects.update(**damage)
    (good,) = send(ana)
    assert api.ids() == [good, bad]
    assert api.post(f"/{bad}/read").status_code == api.delete(f"/{bad}").status_code == 200


def test_deleted_actor_leaves_the_list(api, ana, ben):
    send(ana, actor=ben)
    tag = api.get()["ETag"]
    ben.delete()
    assert api.get(**{"If-None-Match": tag}).json()["results"] == []


def test_queries_do_not_grow_with_what_is_shown(api, ana):
    def counts():
        ids, found = api.ids(), []
        for call in (
            api.get,
            lambda: api.get("/unread-count"),
            lambda: api.get("/changes?since=0"),
            lambda: api.get("?bundled=true"),
            lambda: api.post("/read", {"ids": ids}),
        ):
            with CaptureQueriesContext(connection) as queries:
                assert call().status_code == 200
            found.append(len(queries))
        return found

    send(ana, kind=Cheered)
    send(ana)
    few = counts()
    for actor in UserFactory.create_batch(10):
        send(ana, kind=Cheered, actor=actor, subject=actor)
        send(ana, actor=actor)
    assert counts() == few
    assert few[:4] == [2, 2, 2, 3]  # One of each is the token's user.


def test_snoozed_ones_have_a_list_of_their_own(api, ana):
    snoozed, other = send(ana, 2)
    api.post(f"/{snoozed}/snooze", {"until": TOMORROW.isoformat()})
    assert (api.ids("?snoozed=true"), api.ids("?snoozed=false")) == ([snoozed], [other])


@pytest.mark.parametrize("until", ["2999-01-31T10:00:00+01:00", "2999-01-31 10:00+0100", "2999-01-31 09:00Z"])
def test_an_offset_needs_no_quoting_in_a_form(api, ana, until):
    [id] = send(ana)
    api.form(f"/{id}/snooze", f"until={until}")
    assert api.get(f"/{id}").json()["snoozed_until"] == "2999-01-31T09:00:00Z"
