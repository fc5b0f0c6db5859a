"""What release 0.1 stored still works after `migrate`. formats/1/scenario.py shows what that is."""

from datetime import timedelta

import pytest
import time_machine
from django.contrib.auth import get_user_model
from django.test import Client
from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.models import OrmQ, Schedule, Task

from notifications import Inbox, health
from notifications.testing import run_jobs
from tests.support.site import Worker
from tests.support.types.upgrade import Alarm, Liked, Memo, Receipt
from tests.support.waiting import wait_until
from tests.upgrade.reading import changes_of, lists_of, mailed, plain, released_part, request_cards, texts

pytestmark = pytest.mark.xdist_group("format 1")

WORK_DONE = {
    "gus": ["Memo: published", "Memo: sent", "Memo: wakes"],
    "hal": ["Memo: from a receiver", "Memo: old but unread", "Memo: published", "Memo: sent", "Watched"],
    "mail": [("ben", "Receipt: waiting"), ("eve", "Receipt: interrupted"), ("fay", "Receipt: retried")],
    "push": ["Receipt: waiting"],
}


@pytest.fixture
def released_format():
    return 1


def work_done(site):
    titles = [f"Receipt: {title}" for title in ("first", "waiting", "interrupted", "retried")]
    return {
        "gus": texts(site.gus),
        "hal": texts(site.hal),
        "mail": mailed(site.smtp, titles),
        "push": list(map(plain, site.browsers["ben"].titles)),
    }


def test_inboxes_read_as_they_did(upgraded):
    facts = upgraded.facts
    for name, then in facts["users"].items():
        inbox = Inbox(get_user_model().objects.get(username=name))
        now = {
            "id": inbox.user.pk,
            "version": inbox.version,
            "unread_count": inbox.unread_count,
            "lists": lists_of(inbox, then),
            "preferences": inbox.preferences(chosen=True),
            "settings": inbox.settings().as_json(),
        }
        assert released_part(now, then) == then
        assert inbox.recount() == then["unread_count"]

    inbox = Inbox(upgraded.ana)
    assert [str(item.id) for item in inbox.page(cursor=facts["cursor"]).items] == facts["after_cursor"]
    assert changes_of(inbox, facts["changes"]) == facts["changes"]
    assert Inbox(upgraded.dan).peek(facts["hidden_id"]).text == "Receipt: first"
    assert upgraded.cleo.following.get().followed.activities.get().title == "Morning run"

    for user, outcome in {upgraded.ben: "sent", upgraded.eve: "failed", upgraded.fay: "not_sent"}.items():
        first = Inbox(user).page(types=[Receipt]).items[-1]
        assert [one.status for one in Inbox(user).explain(first.id) if one.channel == "email"] == [outcome]


def test_long_names_are_cut_and_an_announcement_needs_no_body(upgraded):
    liked, announcement = Inbox(upgraded.jon).page().items
    assert (liked.actor.name, liked.actor.url) == ("N" * 254 + "…", None)
    assert (announcement.text, announcement.body) == ("Closed on Monday", None)


def test_requests_that_were_answered_lose_their_buttons(upgraded):
    run_jobs()
    assert request_cards(upgraded.ida) == [("gus", "approve"), ("hal", 2), ("jon", 2)]


def test_waiting_jobs_that_run_the_hosts_code_have_their_lanes(upgraded):
    assert {name for name in health().lanes if name.startswith(("audience:", "receiver:"))} == {
        "audience:old_memo",
        "receiver:tests.support.types.upgrade.answer_watched",
    }


def test_keys_throttles_and_bundles_go_on(upgraded):
    ana, inbox = upgraded.ana, Inbox(upgraded.ana)
    before = {item.text: item.id for item in inbox.page().items}
    assert Memo.send(ana, key="unread", payload={"title": "changed"}).updated == 1
    assert inbox.get(before["Memo: unread"]).text == "Memo: changed"
    assert Memo.send(ana, key="deleted", payload={"title": "deleted"}).skipped == 1
    assert Memo.send(ana, key="read", payload={"title": "read"}).skipped == 1
    Memo.send(ana, key="retracted", payload={"title": "retracted"})
    Memo.retract(key="archived")
    assert texts(ana, types=[Memo]) == ["Memo: changed", "Memo: read", "Memo: retracted"]
    assert texts(ana, archived=True) == []
    assert Alarm.send(ana, payload={"title": "fire"}, throttle_key="fire").throttled

    # A bundle's key is a hash of its day, which loading the dump cannot move.
    with time_machine.travel(timezone.now() - upgraded.facts["age"]):
        Liked.send(ana, actor=upgraded.eve)
    [bundle] = inbox.page(types=[Liked], bundled=True).items
    assert bundle.bundle_size == inbox.mark_read([bundle.id], bundled=True) == 4
    assert inbox.unread_count == len(inbox.page(unread=True).items) == 4

    # Actors and subjects are still recognised when they are deleted.
    assert texts(upgraded.cleo) == ["ben published Morning run"]
    upgraded.ben.activities.get().delete()
    upgraded.dan.delete()
    run_jobs()
    assert texts(upgraded.cleo) == []
    assert texts(ana, types=[Liked]) == ["ben liked it", "cleo liked it", "eve liked it"]


def test_preferences_devices_and_unsubscribe_links_go_on(upgraded):
    run_jobs()
    upgraded.smtp.reset()
    assert (
        Client().post(upgraded.facts["unsubscribe_url"], {"List-Unsubscribe": "One-Click"}).status_code == 200
    )
    Receipt.send([upgraded.ben, upgraded.dan], payload={"title": "second"})
    run_jobs()
    assert [mail.recipients for mail in upgraded.smtp.received] == [["dan@example.com"]]
    assert texts(upgraded.dan) == []
    assert upgraded.browsers["ben"].titles == ["Receipt: waiting", "Receipt: second"]

    # The browser is known again, and signing out of the login that registered it removes it.
    client = Client()
    client.cookies["sessionid"] = upgraded.facts["session"]
    path = "/api/notifications/push/subscriptions"
    assert (
        client.post(path, upgraded.browsers["ben"].json, content_type="application/json").status_code == 200
    )
    client.logout()
    Receipt.send(upgraded.ben, payload={"title": "third"})
    run_jobs()
    assert len(upgraded.browsers["ben"].titles) == 2


def test_a_worker_does_the_waiting_work_once(upgraded):
    queued = list(OrmQ.objects.values_list("pk", flat=True))
    OrmQ.objects.update(lock=timezone.now())  # Two sweeps were put off, by up to 40 seconds.
    assert Schedule.objects.count() == 1
    with Worker(upgraded.env) as worker:
        try:
            wait_until(
                lambda: work_done(upgraded) == WORK_DONE and not OrmQ.objects.filter(pk__in=queued),
                timeout=80,
            )
        finally:
            print(work_done(upgraded), worker.output)
        worker.stop()
        assert "Traceback" not in worker.output
    # The schedule that the release made still names a task that exists.
    assert callable(import_string(Schedule.objects.get().func))
    assert list(Task.objects.values_list("name", "result")) == [("the host's", 1)]
    run_jobs()
    assert work_done(upgraded) == WORK_DONE
    assert (health().due_jobs, health().failed_jobs, health().due_deliveries) == (0, 0, 0)

    with time_machine.travel(timezone.now() + timedelta(days=4)):
        run_jobs()
        assert texts(upgraded.gus) == sorted([*WORK_DONE["gus"], "Memo: scheduled"])
        assert "Memo: snoozed" in texts(upgraded.ana, unread=True)
    assert Inbox(upgraded.gus).unread_count == 4
