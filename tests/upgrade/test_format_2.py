"""What release 0.2 stored still works after `migrate`. formats/2/scenario.py shows what that is."""

import json
from datetime import timedelta

import pytest
import time_machine
from django.contrib.auth import get_user_model
from django.contrib.sessions.backends.db import SessionStore
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.utils import timezone
from django_q.models import OrmQ, Task

from notifications import Address, AlreadyAnswered, Inbox, get_defaults, health
from notifications.delivery import outbox
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.apns_service import ApnsService
from tests.support.fcm_service import FcmService
from tests.support.site import Worker
from tests.support.types.upgrade import Alarm, Liked, Memo
from tests.support.types.upgrade_2 import Approval, Letter, Ping, Poll
from tests.support.waiting import wait_until
from tests.upgrade.reading import changes_of, lists_of, mailed, plain, released_part, request_cards, texts

pytestmark = pytest.mark.xdist_group("format 2")

WORK_DONE = {
    "hal": ["Approve being answered?", "Evelyn liked it", "Memo: from a receiver", "Memo: sent", "Watched"],
    "answers": ["Approved by ana"],
    "mail": [
        ("ana", "Letter: published"),
        ("ben", "Letter: interrupted"),
        ("dan", "Letter: paused"),
        ("fay", "Letter: retried"),
        ("waiter", "Letter: paused"),
    ],
    "browser": ["Ping: waiting"],
    "android": [],
    "iphone": ["Ping: paused"],
}


@pytest.fixture
def released_format():
    return 2


@pytest.fixture
def site(upgraded, configure):
    """The upgraded database, with the services of its two phones."""
    with FcmService() as upgraded.fcm, ApnsService() as upgraded.apns:
        upgraded.fcm.tokens.add(upgraded.facts["phones"]["fcm"])
        upgraded.apns.tokens.add(upgraded.facts["phones"]["apns"])
        configure(**(phones := upgraded.fcm.settings | upgraded.apns.settings))
        upgraded.env["TEST_NOTIFICATIONS"] = json.dumps(phones)
        yield upgraded


def work_done(site):
    titles = ["first", "in a digest", "interrupted", "paused", "published", "retried"]
    phones = site.facts["phones"]
    return {
        "hal": texts(site.hal),
        "answers": [
            item.answer and item.answer.text for item in Inbox(site.hal).page(types=[Approval]).items
        ],
        "mail": mailed(site.smtp, [f"Letter: {title}" for title in titles]),
        "browser": list(map(plain, site.browsers["ben"].titles)),
        "android": [push["notification"]["body"] for push in site.fcm.messages(phones["fcm"])],
        "iphone": [push["aps"]["alert"]["body"] for push in site.apns.messages(phones["apns"])],
    }


def card(user, text):
    [found] = [item for item in Inbox(user).page().items if item.text == text]
    return found


def second_letter_reaches(site, to, tenant):
    run_jobs()
    site.smtp.reset()
    Letter.send(to, payload={"title": "second"}, tenant=tenant)
    run_jobs()
    return [name for name, _title in mailed(site.smtp, ["Letter: second"])]


def test_inboxes_read_as_they_did(site):
    for then in site.facts["inboxes"]:
        inbox = Inbox(get_user_model().objects.get(username=then["user"]), then["tenant"])
        now = {
            "version": inbox.version,
            "unread_count": inbox.unread_count,
            "unread_by_tenant": inbox.unread_by_tenant(),
            "lists": lists_of(inbox, then),
            "preferences": inbox.preferences(chosen=True),
            "mutes": [mute.as_json() for mute in inbox.mutes()],
            "settings": inbox.settings().as_json(),
        }
        assert released_part(then | now, then) == then
        assert inbox.recount() == then["unread_count"]
    assert released_part(get_defaults("acme"), site.facts["defaults"]) == site.facts["defaults"]
    assert changes_of(Inbox(site.ana, "acme"), site.facts["changes"]) == site.facts["changes"]
    assert {name: one.waiting for name, one in health().lanes.items() if one.paused} == site.facts["paused"]


def test_keys_throttles_and_undo_go_on_in_each_tenant(site):
    assert Memo.send(site.ana, key="same key", payload={"title": "changed"}, tenant="acme").updated == 1
    assert Inbox(site.ana).undo([site.facts["deleted_id"]]) == 1
    in_both = ["Memo: for no tenant"]
    assert texts(site.ana, "acme", types=[Memo]) == ["Memo: changed", "Memo: deleted", *in_both, "Memo: read"]
    assert texts(site.ana, "globex", types=[Memo]) == [*in_both, "Memo: same key"]
    for tenant, throttled in {"globex": True, "acme": False}.items():
        fire = Alarm.send(site.ana, payload={"title": "fire"}, throttle_key="fire", tenant=tenant)
        assert fire.throttled is throttled


def test_answers_stand_and_open_ones_can_be_given(site):
    for user, text in [(site.ana, "Approve paint?"), (site.ana, "Poll: lunch")]:
        with pytest.raises(AlreadyAnswered):
            Inbox(user).act(card(user, text).id, "yes")
    Inbox(site.ana).act(card(site.ana, "Approve brushes?").id, "yes")
    Inbox(site.ben).act(card(site.ben, "Poll: lunch").id, "yes")
    run_jobs()
    assert card(site.ben, "Approve brushes?").answer.text == "Approved by ana"
    answers = [Inbox(user).page(types=[Poll]).items[0].answer.action for user in (site.ana, site.ben)]
    assert answers == ["no", "yes"]
    assert request_cards(site.ida) == [("ben", "approve"), ("cleo", "reject"), ("cleo", 2)]


def test_mutes_choices_and_defaults_go_on(site):
    for options in ({"actor": site.dan}, {"topic": "noise"}, {"tenant": "globex"}, {"actor": site.ben}):
        Liked.send(site.cleo, **options)
    assert texts(site.cleo) == ["ben liked it"]

    Ping.send([site.cleo, site.dan], payload={"title": "by default"}, tenant="acme")
    with time_machine.travel(timezone.now() + timedelta(minutes=11)):
        run_jobs()
    assert mailed(site.smtp, ["Ping: by default"]) == [("cleo", "Ping: by default")]


def test_blocked_addresses_stay_blocked(site):
    bare = [Address("email", f"{name}@example.org") for name in ("guest", "gone", "quitter")]
    assert second_letter_reaches(site, [site.eve, *bare], "acme") == ["guest"]
    assert second_letter_reaches(site, [site.eve, *bare], "globex") == ["guest", "quitter"]
    assert Letter.send(bare[0], key="first", payload={"title": "first"}, tenant="acme").skipped == 1


def test_unsubscribe_links_go_on(site):
    for url in site.facts["unsubscribe_urls"].values():
        assert Client().post(url, {"List-Unsubscribe": "One-Click"}).status_code == 200
    both = [site.ana, Address("email", "guest@example.org")]
    assert second_letter_reaches(site, both, "acme") == []
    assert second_letter_reaches(site, both, "globex") == ["ana", "guest"]


def test_devices_go_on_for_as_long_as_their_logins(site):
    def pushes_after(title):
        Ping.send([site.ben, site.hal, site.fay], payload={"title": title})
        run_jobs()
        done = work_done(site)
        return [done[device].count(f"Ping: {title}") for device in ("browser", "android", "iphone")]

    run_jobs()
    assert pushes_after("second") == [1, 1, 1]
    assert site.browsers["hal"].requests == []  # His password had changed.

    client = Client()
    client.cookies.load(site.facts["cookies"])
    client.logout()
    site.fay.set_password("a-new-sample-password")
    site.fay.save()
    assert pushes_after("third") == [0, 0, 0]


@pytest.mark.parametrize("signed_in_again", [True, False])
def test_browser_whose_first_session_has_expired_keeps_push_if_it_may_be_signed_in(released, signed_in_again):
    session = SessionStore(released.facts["cookies"]["sessionid"])
    del session["belfry_browser"]
    session.save() if signed_in_again else session.delete()
    call_command("migrate", verbosity=0)
    run_jobs()
    assert released.browsers["ben"].titles == ["Ping: waiting"] * signed_in_again


@pytest.mark.parametrize(("slot", "purpose"), [(0, "test"), (1, "badge")])
def test_waiting_push_with_no_notification_keeps_its_purpose(released, slot, purpose):
    with connection.cursor() as cursor:
        cursor.execute(
            """UPDATE belfry_delivery SET slot = %s, born = 0, event_id = NULL
               WHERE lane = 'push:apns/production' AND finished_at IS NULL RETURNING user_id""",
            [slot],
        )
        [(user,)] = cursor.fetchall()
    call_command("migrate", verbosity=0)
    assert [row.purpose for row in outbox.empty_for([user])] == [purpose]
    assert Delivery.objects.exclude(purpose=None).count() == 1


@pytest.mark.parametrize("thread_title", [None, "Letters"])
def test_waiting_mail_goes_once_and_takes_newer_mail_along(site, monkeypatch, thread_title):
    """The letters that 0.2 left now have a delay and perhaps a thread, and one of them may have arrived."""
    monkeypatch.setattr(Letter, "email_after", timedelta(seconds=10))
    monkeypatch.setattr(Letter, "thread_title", thread_title)
    with time_machine.travel(timezone.now() + timedelta(minutes=10), tick=False) as clock:
        Letter.send([site.ben, site.fay], payload={"title": "newer"})
        run_jobs()
        early = mailed(site.smtp, ["Letter: newer"])
        clock.shift(timedelta(hours=1))
        run_jobs()
    assert early == ([] if thread_title else [("fay", "Letter: newer")])
    assert mailed(site.smtp, ["Letter: newer"]) == [("ben", "Letter: newer"), ("fay", "Letter: newer")]
    assert work_done(site)["mail"] == WORK_DONE["mail"]


def test_a_worker_does_the_waiting_work_once(site):
    queued = list(OrmQ.objects.values_list("pk", flat=True))
    OrmQ.objects.update(lock=timezone.now())  # Two sweeps were put off, by up to 40 seconds.
    with Worker(site.env) as worker:
        try:
            wait_until(
                lambda: work_done(site) == WORK_DONE and not OrmQ.objects.filter(pk__in=queued), timeout=80
            )
        finally:
            print(work_done(site), worker.output)
        worker.stop()
        assert "Traceback" not in worker.output
    assert list(Task.objects.values_list("name", "result")) == [("the host's", 1)]
    run_jobs()
    assert work_done(site) == WORK_DONE
    assert (health().due_jobs, health().failed_jobs, health().due_deliveries) == (0, 0, 0)
    assert not any(lane.paused for lane in health().lanes.values())

    with time_machine.travel(timezone.now() + timedelta(days=4)):
        run_jobs()
        assert "Memo: scheduled" in texts(site.hal, "acme")
        assert mailed(site.smtp, ["Letter: in a digest"]) == [("gus", "Letter: in a digest")]
        [bundle] = Inbox(site.ana).page(types=[Liked], bundled=True, unread=True).items
        assert bundle.bundle_size == 2
