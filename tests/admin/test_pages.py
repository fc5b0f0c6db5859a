import json
import re
from datetime import timedelta
from html import unescape

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve
from django.utils import timezone

from notifications import Actor, Inbox
from notifications.admin.base import BaseAdmin
from notifications.delivery import addresses
from notifications.inbox import sweep
from notifications.models import Device, Event, Job, Tally
from notifications.types.registry import declared
from tests.admin.pages import content, rows, url, words
from tests.admin.test_status import status
from tests.support.factories import UserFactory
from tests.support.odd_host import OddHost
from tests.support.types.admin import Invoiced
from tests.support.types.engine import Finished, Hello, Nag, Started
from tests.support.work import lease_jobs, run_due_jobs


@pytest.fixture
def pages(ana, failed_push, failed_job):
    """Each page, with the permission that it needs."""
    delivery = failed_push(ana)
    failed_job()
    addresses.mark_gone("email", ana.email)
    [item] = Inbox(ana).page().items
    return {
        url("overview_changelist"): "view_overview",
        url("inboxstate_changelist"): "view_inboxstate",
        url("inboxstate_changelist") + "?q=ana": "view_inboxstate",
        url("inboxstate_change", ana.pk): "view_inboxstate",
        url("inboxstate_history", ana.pk): "view_inboxstate",
        url("inboxstate_notification", ana.pk, item.id): "view_inboxstate",
        url("event_changelist"): "view_event",
        url("event_change", delivery.event_id): "view_event",
        url("event_history", delivery.event_id): "view_event",
        url("event_progress", delivery.event_id): "view_event",
        url("delivery_changelist"): "view_delivery",
        url("delivery_changelist") + "?state=waiting": "view_delivery",
        url("blockedaddress_changelist"): "view_blockedaddress",
        url("job_changelist"): "view_job",
        url("declaredtype_changelist"): "view_declaredtype",
        url("declaredtype_change", "invoiced"): "view_declaredtype",
        url("announcement_changelist"): "add_announcement",
    }


def test_each_page_needs_its_permission_and_no_other(pages, staff_with, client):
    for path, permission in pages.items():
        assert staff_with(permission).get(path).status_code == 200, path
        assert staff_with(*set(pages.values()) - {permission}).get(path).status_code == 403, path
        assert "/login/" in client.get(path).url


def test_no_page_links_to_one_that_its_reader_may_not_open(pages, staff_with):
    for permission in set(pages.values()):
        client = staff_with(permission)
        own = [content(client.get(path)) for path in pages if pages[path] == permission]
        links = re.findall('(?:href|src)="(/admin/notifications/[^"?]*)', "".join(own))
        for link in {resolve(link).view_name: link for link in links}.values():
            assert client.get(link).status_code == 200, (permission, link)


def test_no_page_shows_a_secret_raw_markup_or_inline_code(pages, boss, ana):
    Hello.send(ana, actor=Actor("<i>Mallory</i>"), key="<i>", topic="<i>", payload={"<i>": "<i>"})
    for path in [*pages, url("event_change", Event.objects.last().pk)]:
        assert not re.findall(
            r"SECRET|<i>|<b>|<style|\sstyle=|<script(?! src)|\son\w+=", boss.get(path).text
        ), path


def test_queries_do_not_grow(pages, boss, ana, failed_push, failed_job):
    def queries():
        counts = {}
        for path in pages:
            with CaptureQueriesContext(connection) as captured:
                boss.get(path)
            counts[path] = len(captured)
        return counts

    queries()  # Fills Django's caches.
    before = queries()
    for user in [ana, ana, *UserFactory.create_batch(5)]:
        failed_push(user)
        failed_job()
        Inbox(ana).set_preference(Invoiced, "email", enabled=False, topic=user.username)
    assert queries() == before


@pytest.mark.parametrize(
    "value", ["\0", "9" * 30, "-1", "²", "x" * 300, "%'\\"], ids=lambda value: ascii(value[:3])
)
def test_odd_input_is_never_a_server_error(boss, ana, value):
    for path, name in [
        (url("overview_changelist"), "type"),
        (url("inboxstate_changelist"), "q"),
        (url("inboxstate_change", ana.pk), "before"),
        *((url("event_changelist"), name) for name in ("type", "key", "tenant", "before")),
        *(
            (url(f"{model}_changelist"), name)
            for model in ("job", "delivery", "blockedaddress")
            for name in ("state", "before", "user", "channel", "tenant", "lane", "event", "q", "o", "p", "id")
        ),
    ]:
        assert boss.get(path, {name: value}).status_code in (200, 400)
    for name in ("inboxstate_change", "declaredtype_change"):
        assert boss.get(url(name, value)).status_code == 404
    assert boss.get(url("inboxstate_history", value)).status_code in (302, 404)
    assert boss.get(url("event_history", value)).status_code in (302, 404)


def test_user_is_found_as_staff_would_type(boss, ana, ben):
    pasted = (
        "@Ana",
        "@an",
        "\uff20ana",
        "\u200eana,",
        f"#{ana.pk}",
        "A. <ana@example.com>",
        "mailto:ana@example.com",
    )
    for typed in ("ana", " ANA ", "Ana@Example.com", str(ana.pk), "an exam", "Ana @ana", *pasted):
        assert boss.get(url("inboxstate_changelist"), {"q": typed}).context["rows"][0][0] == ana
    type(ben).objects.filter(pk=ben.pk).update(username="@ana")
    assert boss.get(url("inboxstate_changelist"), {"q": "@ana"}).context["rows"][0][0] == ben


def test_a_link_to_what_is_no_longer_stored_says_so(boss, ana):
    Started.send(ana, key="race")
    [item], event = Inbox(ana).page().items, Event.objects.get()
    Finished.send(ana, key="race")
    assert "Replaced or removed" in words(boss.get(url("event_change", event.pk)))
    Inbox(ana).clear()
    for response in (
        boss.get(url("event_change", event.pk), follow=True),
        boss.post(url("event_retract", event.pk), follow=True),
        boss.get(url("inboxstate_notification", ana.pk, item.id), follow=True),
    ):
        assert "is not stored" in words(response)


def test_pages_warn_while_no_worker_is_running(pages, boss):
    working = [path for path in pages if not path.endswith("/history/")]
    assert [path for path in working if "No worker is running" not in words(boss.get(path))] == []
    sweep.note_sweep()
    assert [path for path in working if "No worker" in words(boss.get(path))] == []


def test_support_sees_why_a_push_failed(boss, ana, failed_push):
    failed_push(ana)
    Inbox(ana).configure(timezone="Europe/Berlin", digest={"every": "weekly", "hour": 8, "weekday": 0})
    inbox = boss.get(url("inboxstate_change", ana.pk)).text
    for expected in (
        "Ana billed you 7.00",
        "Firefox on Linux",
        "push: Failed",
        "Europe/Berlin",
        "Monday, 8:00",
    ):
        assert expected in inbox
    detail = boss.get(url("inboxstate_notification", ana.pk, Inbox(ana).page().items[0].id)).text
    for expected in ("The push service refused", "403 &lt;i&gt;wrong key", "It waits for your digest"):
        assert expected in detail


@pytest.mark.parametrize("gap", [1, 10, 100])
def test_older_leads_through_every_row_once(boss, ana, failed_push, failed_job, monkeypatch, configure, gap):
    monkeypatch.setattr(BaseAdmin, "list_per_page", 2)
    for _ in range(3):
        failed_push(ana)
        failed_job()
    # A list looks through the last 4 ids, then through 40 more, and then through all the rest.
    configure(CHUNK_SIZE=1)
    Event.objects.create(
        pk=Event.objects.last().pk + gap, type="hello", slot=1, digest=1, created_at=timezone.now()
    )

    def walk(path, query=""):
        page = boss.get(path + query)
        found = page.context["cl"].result_list if "cl" in page.context else page.context["rows"]
        older = re.search('href="([^"]*)" rel="next"', page.text)
        return found + (walk(path, unescape(older[1])) if older else [])

    assert len({row.id for row in walk(url("inboxstate_change", ana.pk))}) == 3
    assert walk(url("event_changelist")) == list(Event.objects.order_by("-pk"))
    assert walk(url("job_changelist")) == list(Job.objects.order_by("-pk"))
    assert len(set(found := walk(url("delivery_changelist")))) == len(found) == 6
    assert len(walk(url("event_changelist"), "?type=invoiced")) == 3


def test_an_event_is_found_by_its_key_in_any_tenant(boss, ana):
    for tenant in (None, "acme"):
        Hello.send(ana, key="launch", tenant=tenant)
    Hello.send(ana, key="other")
    for query, count in [({}, 2), ({"tenant": "acme"}, 1)]:
        assert len(rows(boss.get(url("event_changelist"), {"key": " launch", **query}))) == count


def test_an_inbox_shows_tenants_mutes_and_apps(boss, ana):
    Hello.send(ana, tenant="acme")
    Inbox(ana, tenant="acme").set_preference(Invoiced, "email", enabled=False)
    Inbox(ana).mute(topic="gossip")
    Device.objects.create(user=ana, platform="apns", endpoint="abcdef0123456789", name="Ana's iPhone")
    page = words(boss.get(url("inboxstate_change", ana.pk)))
    for expected in (
        "Tenant acme: 1",
        "invoiced – acme email Off",
        "topic:gossip",
        "Ana's iPhone apns abcdef…",
    ):
        assert expected in page


def test_event_shows_how_far_its_fan_out_is(boss, configure):
    configure(CHUNK_SIZE=2)
    UserFactory.create_batch(4)
    Hello.publish(key="launch")
    event = Event.objects.get()
    for _ in range(2):
        lease_jobs().run()
    assert "2 of 5." in boss.get(url("event_change", event.pk)).text
    assert "2 jobs left" in boss.get(url("event_changelist"), {"key": "launch"}).text
    run_due_jobs()
    assert "Done" in boss.get(url("event_change", event.pk)).text


def test_every_type_has_previews_before_it_was_ever_sent(boss):
    for name in (name for name, kind in declared.items() if not kind.__module__.startswith("tests.")):
        assert boss.get(url("declaredtype_change", name)).status_code == 200, name
    preview = boss.get(url("declaredtype_change", "invoiced")).context["shown"].preview
    assert preview.item.text == preview.push.title == "‹actor› billed you ‹amount›"
    mail = boss.get(url("declaredtype_mail", "invoiced"))
    assert "billed you" in mail.text
    assert mail["Content-Security-Policy"].startswith("sandbox")


def test_preview_shows_a_real_event_only_to_those_who_may_see_events(boss, staff_with, ana):
    Invoiced.send(ana, payload={"amount": 41})
    for name in ("declaredtype_change", "declaredtype_mail"):
        assert "41.00" in boss.get(url(name, "invoiced")).text
        assert "41.00" not in staff_with("view_declaredtype").get(url(name, "invoiced")).text


@pytest.mark.parametrize("by_worker", [False, True])
def test_chart_counts_by_day_and_type(boss, ana, ben, failed_push, configure, by_worker):
    for days in (2, 20):
        with time_machine.travel(timezone.now() - timedelta(days=days), tick=False):
            Hello.send([ana, ben])
            Nag.send(ana)
    Inbox(ana).mark_all_read()
    failed_push(ben)
    if by_worker:
        configure(CHUNK_SIZE=1)
        assert "wait for a worker" in boss.get(url("overview_changelist")).text
        sweep.note_sweep()
        for _ in range(2):
            assert "A worker is counting" in boss.get(url("overview_changelist")).text
        assert Job.objects.filter(kind=Job.Kind.TALLY).count() == 1
        run_due_jobs()
    assert Tally.objects.exists() == by_worker

    context = boss.get(url("overview_changelist")).context
    assert dict(context["by_type"]) == {"hello": [2, 1, 0], "nag": [1, 1, 0], "invoiced": [1, 0, 1]}
    assert [counts for _, counts, _ in context["days"][-3:]] == [[3, 2, 0], [0, 0, 0], [1, 0, 1]]
    assert boss.get(url("overview_changelist"), {"type": "nag"}).context["days"][-3][1] == [1, 1, 0]
    assert not Job.objects.filter(kind=Job.Kind.TALLY).exists()

    report = json.loads(status("--json")[0])
    assert {name: list(counts.values()) for name, counts in report["types"].items()} == dict(
        context["by_type"]
    )
    assert [list(counts.values()) for counts in report["days"].values()] == [
        day[1] for day in context["days"]
    ]
    assert report["failed_deliveries"] == context["health"].failed_deliveries == 1
    assert list(report["lanes"]) == list(context["health"].lanes)


def test_with_uuid_users_who_have_no_username_or_groups(tmp_path, servers):
    script = """
import re
from django.test import Client
from notifications import Inbox
from notifications.testing import run_jobs
ana, client, root = Person.objects.create(email="ana@example.com", name="Ana"), Client(), "/prefix/staff/notifications/"
client.force_login(ana)
for to in ("user", "everyone"):
    client.post(root + "announcement/", {"text": "Hi", "to": to, "user": "ANA@example.com", "token": to})
run_jobs()
client.post(f"{root}inboxstate/{ana.pk}/recount/")
seen, paths = {}, [root, root + "inboxstate/?q=ana"]
for path in paths:
    if path not in seen:
        page = client.get(path)
        seen[path] = page.status_code
        paths += re.findall(f'href="({root}[^"]*)"', page.text)
print(json.dumps([seen, Inbox(ana).unread_count]))
"""
    seen, unread = OddHost(tmp_path, servers).run(script, apps="rest_framework django_q django.contrib.admin")
    assert (set(seen.values()), unread) == ({200}, 2)
    assert len(seen) > 15
