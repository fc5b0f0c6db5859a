import random
import re
from collections import Counter
from datetime import timedelta

import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone, translation

from notifications import Actor, Inbox
from notifications.delivery import retrying
from notifications.models import Delivery
from notifications.testing import run_jobs
from notifications.types import registry
from tests.support.factories import PASSWORD, UserFactory
from tests.support.mail_server import ACCEPT_AND_HANG_UP
from tests.support.types.delivery import Applauded, Everywhere, Mailed, OptIn, Receipt, Siren, Translated
from tests.support.work import lease_deliveries

pytestmark = pytest.mark.usefixtures("clock")

User = get_user_model()


def tell(user, words="Hello", kind=Mailed, **what):
    kind.send(user, payload={"words": words}, **what)


def text(mail):
    return mail.get_body(["plain"]).get_content()


def html(mail):
    return mail.get_body(["html"]).get_content()


def subjects(smtp):
    return [mail["Subject"] for mail in smtp.mails]


def crowd(size):
    return User.objects.bulk_create(User(username=f"p{n}", email=f"p{n}@example.com") for n in range(size))


def test_mail_waits_ten_minutes_and_links_to_the_notification(ana, smtp, clock):
    tell(ana)
    clock.run_after(minutes=9, seconds=59)
    assert smtp.mails == []
    clock.run_after(seconds=1)
    [mail] = smtp.mails_to("ana@example.com")
    link = f"http://testserver/notifications/{Inbox(ana).page().items[0].id}/open"
    assert mail["Subject"] == "Hello"
    assert link in text(mail)
    assert link in html(mail)


@pytest.mark.parametrize(
    ("reason", "meanwhile"),
    [
        ("read", lambda inbox, ids: inbox.mark_all_read()),
        ("read", lambda inbox, ids: inbox.archive(ids)),
        ("snoozed", lambda inbox, ids: inbox.snooze(ids, timezone.now() + timedelta(days=1))),
        ("deleted", lambda inbox, ids: inbox.delete(ids)),
        ("deleted", lambda inbox, ids: inbox.clear()),
        ("retracted", lambda inbox, ids: Mailed.retract(key="k")),
        ("off", lambda inbox, ids: inbox.set_preference(Mailed, "email", enabled=False)),
        ("off_for_topic", lambda inbox, ids: inbox.set_preference(Mailed, "email", enabled=False, topic="t")),
        ("inactive", lambda inbox, ids: User.objects.update(is_active=False)),
        ("no_address", lambda inbox, ids: User.objects.update(email="")),
    ],
)
def test_mail_that_is_no_longer_wanted_is_dropped(ana, smtp, clock, reason, meanwhile):
    tell(ana, key="k", topic="t")
    meanwhile(Inbox(ana), [Inbox(ana).page().items[0].id])
    clock.run_after(minutes=10)
    assert smtp.asked_for == []
    assert Delivery.objects.values_list("state", "reason").get() == (Delivery.State.DROPPED, reason)


def test_expired_notification_is_not_mailed(ana, smtp, clock):
    tell(ana, expires_at=timezone.now() + timedelta(minutes=5))
    clock.run_after(minutes=10)
    assert (smtp.asked_for, Delivery.objects.get().reason) == ([], "expired")


def test_mail_says_what_the_notification_says_by_then(ana, smtp, clock):
    tell(ana, "Old", key="k")
    tell(ana, "New", key="k")
    clock.run_after(minutes=10)
    assert subjects(smtp) == ["New"]


@pytest.mark.parametrize(("kind", "optional"), [(Siren, True), (Receipt, False)])
def test_urgent_mail_goes_at_once_even_if_read(ana, smtp, kind, optional):
    Inbox(ana).configure(quiet_hours="11-13", digest="daily")
    tell(ana, kind=kind)
    Inbox(ana).mark_all_read()
    run_jobs()
    assert subjects(smtp) == ["Hello"]
    assert ("List-Unsubscribe" in smtp.mails[0]) == optional


def test_user_with_no_address_gets_no_row(ana):
    tell([ana, UserFactory(email="")])
    assert [delivery.user_id for delivery in Delivery.objects.all()] == [ana.pk]


def test_address_is_the_attribute_that_the_user_model_names(ana, smtp, monkeypatch):
    monkeypatch.setattr(User, "EMAIL_FIELD", "work_address")
    monkeypatch.setattr(User, "work_address", property(lambda user: "ana@work.example"), raising=False)
    tell(ana, kind=Receipt)
    run_jobs()
    assert smtp.asked_for == ["ana@work.example"]


def test_mail_is_in_the_recipients_language_and_time_zone(ana, smtp):
    Inbox(ana).configure(language="de", timezone="Asia/Tokyo")
    with translation.override("fr"), timezone.override("America/Lima"):
        Translated.send(ana)
        run_jobs()
    assert subjects(smtp) == ["Montag"]
    assert "1. März 2027 21:00" in text(smtp.mails[0])


def test_language_of_the_last_sign_in_stands_in(ana, smtp, client):
    User.objects.update(is_staff=True)
    client.post("/admin/login/", {"username": "ana", "password": PASSWORD}, headers={"Accept-Language": "de"})
    Translated.send(ana)
    run_jobs()
    assert (subjects(smtp), Inbox(ana).settings().language) == (["Montag"], None)


def test_text_stays_text(ana, smtp, clock):
    name = "<b>Eve</b> & {0.__class__} %s\r\nBcc: eve@example.com\u2028é"
    Applauded.send(ana, actor=Actor(name, None), subject=Group.objects.create(name="it"))
    clock.run_after(minutes=10)
    [mail] = smtp.mails
    assert mail["Subject"].strip() == "<b>Eve</b> & {0.__class__} %s Bcc: eve@example.com é applauded it"
    assert (mail["Bcc"], smtp.asked_for) == (None, ["ana@example.com"])
    assert "<b>Eve</b> & {0.__class__} %s" in text(mail)
    assert "<b>" not in html(mail)


def test_long_and_odd_text_still_makes_a_mail(ana, smtp):
    tell(ana, "\0" + "🔔" * 5000, Receipt)
    run_jobs()
    assert subjects(smtp)[0].endswith("🔔…")
    assert "🔔" * 5000 in text(smtp.mails[0])


@pytest.mark.parametrize("address", ["ana@example.com\nBcc: eve@example.com", "a@example.com, b@example.com"])
def test_malformed_address_is_never_tried(smtp, db, address, outcomes):
    user = UserFactory(email=address)
    tell(user, kind=Receipt)
    run_jobs()
    assert (smtp.asked_for, outcomes(user, "email")) == ([], [("failed", "refused")])


def test_type_has_templates_of_its_own(ana, smtp, settings, tmp_path):
    folder = tmp_path / "notifications/email/receipt"
    folder.mkdir(parents=True)
    (folder / "subject.txt").write_text(
        "Receipt for\n{{ user.first_name }}: {{ notification.payload.words }}\n"
    )
    (folder / "body.html").write_text(
        '{% extends "notifications/email/body.html" %}{% block content %}<i>{{ title }}</i>{% endblock %}'
    )
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    tell(ana, "R&D", Receipt)
    run_jobs()
    assert subjects(smtp) == ["Receipt for Ana: R&D"]
    assert "<i>R&amp;D</i>" in html(smtp.mails[0])


def test_many_mails_share_a_connection(db, smtp):
    tell(crowd(30), kind=Receipt)
    run_jobs()
    assert (len(smtp.received), smtp.connections) == (30, 1)
    assert len({mail["Message-ID"] for mail in smtp.mails}) == 30


def test_refused_address_is_not_retried_but_a_temporary_failure_is(ana, ben, smtp, clock, outcomes):
    smtp.answers.update({ana.email: ["550 No such user"], ben.email: ["450 Greylisted"]})
    tell([ana, ben, UserFactory(username="cleo")], kind=Receipt)
    run_jobs()
    assert [mail["To"] for mail in smtp.mails] == ["cleo@example.com"]
    assert outcomes(ana, "email") + outcomes(ben, "email") == [("failed", "refused"), ("waiting", "busy")]
    clock.run_after(hours=1)
    assert Counter(smtp.asked_for) == {ana.email: 1, ben.email: 2, "cleo@example.com": 1}
    assert len(smtp.mails_to(ben.email)) == 1


def test_mail_that_was_turned_away_takes_in_what_came_since(ana, smtp, clock):
    smtp.answers[ana.email] = ["450 Greylisted"]
    tell(ana, "One", Receipt)
    run_jobs()
    tell(ana, "Two", Receipt)
    clock.run_after(seconds=20)
    assert subjects(smtp) == ["Two"]
    assert "One" in smtp.mails[0].get_body("plain").get_content()


@pytest.mark.parametrize(("answer", "again"), [("552 Full", retrying.retry), ("451 Later", retrying.try_now)])
def test_parts_of_a_mail_that_an_admin_sends_apart_do_not_look_like_repeats(ana, smtp, clock, answer, again):
    smtp.answers[ana.email] = [answer]
    tell(ana, "One")
    tell(ana, "Two")
    clock.run_after(minutes=10)
    for id in Delivery.objects.order_by("pk").values_list("pk", flat=True):
        again(Delivery.objects.filter(pk=id))
        run_jobs()
    assert (subjects(smtp), len({mail["Message-ID"] for mail in smtp.mails})) == (["One", "Two"], 2)


def test_mail_that_may_have_arrived_is_repeated_as_it_was(ana, smtp, clock):
    smtp.answers[ana.email] = [ACCEPT_AND_HANG_UP, "450 Greylisted"]
    tell(ana, "One", Receipt)
    run_jobs()
    clock.run_after(seconds=20)
    tell(ana, "Two", Receipt)
    clock.run_after(seconds=60)
    sent = Counter((mail["Message-ID"], mail["Subject"]) for mail in smtp.mails)
    assert sorted((subject, times) for (_id, subject), times in sent.items()) == [("One", 2), ("Two", 1)]
    assert len({id for id, _subject in sent}) == 2


# Digests and quiet hours


def test_digest_goes_at_the_local_hour_with_bundles_as_one_line(ana, ben, smtp, clock):
    Inbox(ana).configure(timezone="Europe/Berlin", digest={"every": "daily", "hour": 8})
    choir = Group.objects.create(name="the choir")
    for _ in range(3):
        Applauded.send(ana, actor=ben, subject=choir)
    tell(ana, "Wanted")
    tell(ana, "Unwanted", OptIn)
    clock.run_at("2027-03-02 06:59")
    assert smtp.mails == []
    clock.run_at("2027-03-02 07:00")
    assert subjects(smtp) == ["Your daily digest: 4 new notifications"]
    assert re.findall(r"Wanted|Unwanted|Ben .*choir", text(smtp.mails[0])) == [
        "Wanted",
        "Ben and 2 others applauded the choir",
    ]


def test_long_digest_shows_the_newest_and_counts_the_rest(ana, smtp, clock):
    Inbox(ana).configure(digest="weekly")
    for number in range(25):
        tell(ana, f"News {number}.")
    clock.run_after(days=7)
    [mail] = smtp.mails
    assert re.findall(r"News (\d+)", text(mail)) == [str(number) for number in range(24, 4, -1)]
    assert "and 5 more" in text(mail)


def test_wait_for_a_weekly_digest_uses_up_no_time_for_retries(ana, smtp, clock, monkeypatch):
    Inbox(ana).configure(digest={"every": "weekly", "weekday": 0, "hour": 8})
    tell(ana)
    with monkeypatch.context() as old_worker:
        old_worker.delitem(registry.declared, Mailed.name)
        clock.run_after(minutes=10)
    clock.run_after(minutes=1)
    smtp.answers[ana.email] = ["451 4.7.1 Greylisted"]
    clock.run_after(days=7)
    clock.run_after(minutes=1)
    assert (len(smtp.asked_for), len(smtp.received)) == (2, 1)


def test_week_of_downtime_makes_one_digest(ana, smtp, clock):
    Inbox(ana).configure(digest="daily")
    for day in range(7):
        tell(ana, f"Day {day}")
        clock.shift(days=1)
    run_jobs()
    assert subjects(smtp) == ["Your daily digest: 7 new notifications"]


def test_notification_that_arrives_during_a_digest_is_in_the_next(ana, smtp, clock, monkeypatch):
    Inbox(ana).configure(digest="daily")
    tell(ana, "Early")
    with monkeypatch.context() as patch:
        patch.setattr(Mailed, "render", lambda self, item: tell(ana, "Late") or item.payload["words"])
        clock.run_at("2027-03-02 08:00")
    clock.run_at("2027-03-03 08:00")
    assert [re.findall("Early|Late", text(mail)) for mail in smtp.mails] == [["Early"], ["Late"]]


def test_digests_take_queries_by_the_batch(db, clock, mailoutbox):
    people, counts = crowd(40), []
    for person in people:
        Inbox(person).configure(digest="daily")
    for some in (people[:4], people):
        tell(some)
        tell(some, kind=Everywhere)
        clock.shift(days=1)
        with CaptureQueriesContext(connection) as queries:
            run_jobs()
        counts.append(len(queries))
    assert len(mailoutbox) == 44
    assert counts[0] == counts[1]


def test_batch_of_long_digests_is_cut_between_users(db, clock, mailoutbox, configure):
    people = crowd(5)
    for _ in range(3):
        tell(people)
    clock.shift(minutes=10)
    configure(CHUNK_SIZE=5)
    assert [len(one.deliveries) for one in lease_deliveries("email")] == [3, 3]


def test_changing_settings_moves_what_waits(ana, smtp, clock):
    inbox = Inbox(ana)
    tell(ana)
    inbox.configure(digest="weekly")
    clock.run_after(hours=1)
    inbox.configure(digest=None, quiet_hours="12-18")
    run_jobs()
    assert smtp.mails == []
    inbox.configure(timezone="Asia/Tokyo")
    run_jobs()
    assert subjects(smtp) == ["Hello"]


def test_quiet_hours_across_a_change_of_the_clocks(ana, smtp, clock, subscribe):
    phone = subscribe(ana)
    Inbox(ana).configure(timezone="Europe/Berlin", quiet_hours={"start": "22:00", "end": "07:00"})
    for moment in ("2027-03-27 21:00", "2027-03-28 00:30", "2027-03-28 01:30", "2027-03-28 04:45"):
        clock.set(moment)
        tell(ana, kind=Everywhere)
        run_jobs()
    clock.run_at("2027-03-28 04:59:59")
    assert (smtp.mails, phone.requests, Inbox(ana).unread_count) == ([], [], 4)
    clock.run_at("2027-03-28 05:00")
    assert subjects(smtp) == phone.titles == ["4 new notifications"]


def test_retry_keeps_to_quiet_hours(ana, smtp, clock):
    Inbox(ana).configure(quiet_hours="12:11-13:00")
    smtp.answers[ana.email] = ["450 Greylisted"]
    tell(ana)
    clock.run_at("2027-03-01 12:10:55")
    clock.run_at("2027-03-01 12:30")
    assert smtp.asked_for == [ana.email]
    clock.run_at("2027-03-01 13:00")
    assert subjects(smtp) == ["Hello"]


def test_over_a_week_with_restarts_each_notification_is_in_exactly_one_mail(db, smtp, clock):
    dice, people, due = random.Random(5), crowd(4), set()
    Inbox(people[1]).configure(digest="daily", timezone="America/New_York")
    Inbox(people[2]).configure(digest={"every": "weekly", "weekday": "thursday"})
    Inbox(people[3]).configure(quiet_hours="22-7", timezone="Asia/Kolkata")
    clock.set("2027-03-10 00:00")
    for number in range(56):
        person = people[number % 4]
        tell(person, f"News {number}.")
        if dice.random() < 0.2:
            Inbox(person).mark_read([Inbox(person).page().items[0].id])
        else:
            due.add((person.email, str(number)))
        clock.shift(hours=3)
        match dice.choice(["works", "works", "is down", "dies with a lease", "loses the answer"]):
            case "works":
                run_jobs()
            case "dies with a lease":
                lease_deliveries("email")
            case "loses the answer":
                smtp.answers[person.email] = [ACCEPT_AND_HANG_UP]
                run_jobs()
    for _ in range(4):
        clock.run_after(days=7, hours=6)

    distinct = {(mail["Message-ID"], mail["To"], text(mail)) for mail in smtp.mails}
    assert len({id for id, _to, _body in distinct}) == len(distinct) < len(smtp.mails)
    mailed = [(to, number) for _id, to, body in distinct for number in re.findall(r"News (\d+)", body)]
    assert sorted(mailed) == sorted(due)


# Unsubscribing


@pytest.fixture
def link(ana, smtp, clock):
    Inbox(ana).set_preference(Mailed, "email", enabled=True, topic="north")
    tell(ana, topic="north")
    clock.run_after(minutes=10)
    [mail] = smtp.mails
    assert mail["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    # In the raw mail, since a parser would hide an encoding that mail clients do not undo.
    link = re.search(rb"List-Unsubscribe:\s+<(http://testserver/\S+)>", smtp.received[0].content)[1].decode()
    assert link in text(mail)
    return link


def test_scanner_that_fetches_the_link_unsubscribes_nobody(ana, link, client):
    before = Inbox(ana).preferences(chosen=True)
    assert "Mailed" in client.get(link).text
    assert client.head(link).status_code == 200
    assert Inbox(ana).preferences(chosen=True) == before


def test_one_click_switches_off_that_mail_and_nothing_else(ana, ben, link):
    provider = Client(enforce_csrf_checks=True)
    provider.force_login(ben)
    for _ in range(2):
        response = provider.post(link, {"List-Unsubscribe": "One-Click", "type": "everywhere"})
        assert response.status_code == 200
    assert Inbox(ana).preferences(chosen=True) == [
        {"type": "mailed", "channel": "email", "enabled": False, "topic": None}
    ]
    assert Inbox(ben).preferences(chosen=True) == []


def test_link_outlives_a_rotated_key_while_that_is_a_fallback(link, client, settings):
    old, settings.SECRET_KEY = settings.SECRET_KEY, "another key"
    assert client.post(link).status_code == 404
    settings.SECRET_KEY_FALLBACKS = [old]
    assert client.post(link).status_code == 200


def test_damaged_link_or_deleted_user_is_a_404(ana, link, client):
    start = link.rpartition("/")[0]
    for damaged in (link[:-2], link + "%00", f"{start}/é:é", f"{start}/x"):
        assert client.post(damaged).status_code == 404
    ana.delete()
    assert client.post(link).status_code == 404


def test_default_language_is_one_that_urls_are_served_in(ana, settings, mailoutbox):
    settings.LANGUAGE_CODE = "en-us"
    tell(ana, kind=Receipt)
    run_jobs()
    assert 'lang="en"' in mailoutbox[0].alternatives[0].content


def test_subject_that_looks_encoded_is_shown_as_typed(ana, smtp):
    tell(ana, "=?utf-8?q?x?= two", Receipt)
    run_jobs()
    assert subjects(smtp)[0].replace("\u2060", "") == "=?utf-8?q?x?= two"
