"""What support sees and can do when mail and push do not arrive. The mail server and push service are real."""

import json
from datetime import timedelta

import pytest
from anymail.signals import AnymailTrackingEvent, tracking
from django.contrib.admin.models import LogEntry

from notifications import Action, Address, Inbox
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.admin.pages import buttons, press, rows, url, words
from tests.admin.test_status import status
from tests.delivery.conftest import mail_server, mail_to, service, smtp, subscribe  # noqa: F401
from tests.support.declaring import declare  # noqa: F401
from tests.support.factories import UserFactory
from tests.support.types.admin import Invoiced
from tests.support.types.upgrade import Receipt

# ruff: noqa: F811

OVERVIEW, DELIVERIES = "/admin/notifications/overview/", "/admin/notifications/delivery/"
TITLE = {"title": "lunch"}


def notification_page(client, user, **options):
    return client.get(url("inboxstate_notification", user.pk, Inbox(user).page(**options).items[0].id))


def test_mail_that_is_being_retried_is_listed_and_can_be_tried_now(boss, ana, ben, smtp):
    smtp.answers["ana@example.com"] = ["450 4.2.2 Mailbox full"]
    Receipt.send(ana, payload=TITLE)
    Invoiced.send(ben, payload={"amount": 7})  # Its mail waits for ten minutes.
    run_jobs()

    [lane] = [row for row in rows(boss.get(OVERVIEW)) if row[0] == "email"]
    assert ("⚠ Retrying" in lane[1], "Mailbox full" in lane[1], lane[2:5]) == (True, True, ["2", "1", "0"])
    assert [row[0] for row in rows(boss.get(DELIVERIES, {"state": "waiting"}))] == ["ben", "ana"]
    retrying = boss.get(DELIVERIES, {"state": "Retrying"})
    [row] = rows(retrying)
    assert (row[0], "Mailbox full" in row[3]) == ("ana", True)

    assert "Due now: 1." in words(press(boss, retrying, "Try now"))
    run_jobs()
    assert [mail.recipients for mail in smtp.received] == [["ana@example.com"]]
    assert "⚠" not in words(boss.get(OVERVIEW))


def test_a_paused_lane_is_shown_everywhere_with_its_error(boss, ana, smtp):
    smtp.answer = "554 5.7.1 Relay access denied"
    Receipt.send([ana, *UserFactory.create_batch(2)], payload=TITLE)
    run_jobs()
    overview = boss.get(OVERVIEW)
    assert "⚠ Paused" in words(overview)
    for page in (overview, boss.get(DELIVERIES, {"state": "waiting"}), notification_page(boss, ana)):
        assert "Relay access denied" in words(page)
    output, problems = status()
    assert ("Lane email: paused" in problems, "Relay access denied" in output) == (True, True)
    report = json.loads(status("--json")[0])
    lane = report["lanes"]["email"]
    assert (report["ok"], lane["paused"], lane["waiting"]) == (False, True, 3)

    smtp.reset()
    boss.post(url("delivery_resume"), {"lane": "email"})
    run_jobs()
    assert (len(smtp.received), status()[1]) == (3, "")
    assert "not paused" in words(boss.post(url("delivery_resume"), {"lane": "email"}, follow=True))
    assert LogEntry.objects.get().object_repr == "email"


def test_deliveries_are_filtered_by_user_address_channel_and_tenant(boss, ana, ben, subscribe):
    subscribe(ana)
    Receipt.send([ana, Address("email", "guest@example.org")], payload=TITLE, tenant="acme")
    Receipt.send(ben, payload=TITLE)

    def found(**query):
        listed = rows(boss.get(DELIVERIES, {"state": "waiting", **query}))
        return sorted((row[0], row[2].split()[0].partition(":")[0]) for row in listed)

    assert len(found()) == 4
    for typed in (" ANA ", "ana@example.com", ana.pk):
        assert found(user=typed) == [("ana", "email"), ("ana", "push")]
    assert found(user="Guest@Example.org ") == [("-", "email")]
    assert found(user="nobody") == found(channel="pigeon") == []
    assert found(channel="push") == [("ana", "push")]
    assert found(tenant="acme", channel="email") == [("-", "email"), ("ana", "email")]


def test_a_bare_address_is_cut_short_and_cannot_be_guessed(boss, smtp):
    Receipt.send(Address("email", "guest@example.org"), payload=TITLE)
    run_jobs()
    for page in (
        boss.get(DELIVERIES, {"state": "sent"}),
        boss.get(url("event_change", Delivery.objects.get().event_id)),
    ):
        assert ("g…@example.org" in page.text, "guest@" in page.text) == (True, False)
    assert boss.get(DELIVERIES, {"address__startswith": "g"}).status_code == 400


def test_retry_all_covers_only_what_the_filters_match(boss, ana, ben, failed_push):
    failed_push(ana)
    other = failed_push(ben)
    press(boss, boss.get(DELIVERIES, {"user": "ana", "state": "failed"}), "Retry all")
    assert list(Delivery.objects.filter(state=Delivery.State.FAILED)) == [other]


@pytest.mark.django_db(transaction=True)
def test_an_unconfirmed_address_is_found_and_given_as_the_reason(boss, ana):
    type(ana).objects.filter(pk=ana.pk).update(email="", unconfirmed_email="ana@new.example")
    Receipt.send(ana, payload=TITLE)
    run_jobs()
    [row] = rows(boss.get(url("inboxstate_changelist"), {"q": "Ana@new.example"}))
    assert (row[0].split()[0], row[1]) == ("ana", "Unconfirmed email: ana@new.example")
    assert "Unconfirmed email ana@new.example" in words(boss.get(url("inboxstate_change", ana.pk)))
    assert "not confirmed" in words(notification_page(boss, ana))


def test_a_bounced_address_is_given_as_the_reason_and_can_be_restored(boss, staff_with, ana, smtp):
    report = {"event_type": "bounced", "reject_reason": "bounced", "mta_response": "550 5.1.1"}
    tracking.send(None, event=AnymailTrackingEvent(recipient=ana.email, **report), esp_name="Sample")
    Receipt.send(ana, payload=TITLE)
    run_jobs()
    assert "not used until it is restored" in words(notification_page(boss, ana))
    inbox = boss.get(url("inboxstate_change", ana.pk))
    assert ("Gone address" in words(inbox), "bounced" in words(inbox)) == (True, True)
    assert "Restore" not in staff_with("view_inboxstate").get(url("inboxstate_change", ana.pk)).text
    assert status()[1] == ""

    blocked = boss.get(url("blockedaddress_changelist"), {"user": "ana"})
    assert [row[0] for row in rows(blocked)] == ["a…@example.com email"]
    assert "restored: 1" in words(press(boss, blocked, "Restore"))
    assert "until it is restored" not in words(notification_page(boss, ana))
    press(boss, notification_page(boss, ana), "Retry")
    run_jobs()
    assert len(smtp.received) == 1


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_bounced_mail_offers_restore_and_only_then_retry(boss, staff_with, ana, ben, smtp, is_bare):
    for user in (ana, ben):
        smtp.answers[user.email] = ["550 5.1.1 User unknown"]
        Receipt.send(Address("email", user.email) if is_bare else user, payload=TITLE)
    run_jobs()
    assert "Queued again: 0." in words(press(boss, boss.get(DELIVERIES), "Retry all"))
    assert "Restore" not in buttons(staff_with("change_delivery").get(DELIVERIES))

    press(boss, boss.get(DELIVERIES, {"user": "ana"}), "Restore")
    assert "Queued again: 1." in words(press(boss, boss.get(DELIVERIES), "Retry all"))
    run_jobs()
    assert [mail.recipients for mail in smtp.received] == [[ana.email]]


def test_a_bounced_mail_can_be_retried_to_its_users_new_address(boss, ana, smtp):
    smtp.answers[ana.email] = ["550 5.1.1 User unknown"]
    Receipt.send(ana, payload=TITLE)
    run_jobs()
    type(ana).objects.filter(pk=ana.pk).update(email="")
    assert "Retry" not in buttons(boss.get(DELIVERIES))
    type(ana).objects.filter(pk=ana.pk).update(email="ana@new.example")
    press(boss, boss.get(DELIVERIES), "Retry")
    run_jobs()
    assert [mail.recipients for mail in smtp.received] == [["ana@new.example"]]


def test_mail_to_a_bare_address_is_found_by_the_users_addresses_or_as_its_subject(boss, ana, ben):
    type(ana).objects.filter(pk=ana.pk).update(unconfirmed_email="ana@new.example", last_name="Lee")
    for address in ("ANA@example.com", "ana@new.example", ben.email):
        Receipt.send(Address("email", address), payload=TITLE)
    Receipt.send([ben, Address("email", "ana@typo.example")], subject=ana, payload=TITLE)
    hers = ["a…@typo.example", "a…@new.example", "a…@example.com"]

    for typed in ("ana", "ana  lee", f"#{ana.pk}", "Ana <ana@new.example>"):
        assert [row[2].split()[1] for row in rows(boss.get(DELIVERIES, {"user": typed}))] == hers
    inbox = rows(boss.get(url("inboxstate_change", ana.pk)))
    assert [row[1].split()[0] for row in inbox if "old_receipt" in row[0]] == hers


def test_an_unconfirmed_address_that_bounced_is_shown_as_gone(boss, ana, smtp):
    type(ana).objects.filter(pk=ana.pk).update(unconfirmed_email="ana@new.example")
    smtp.answers["ana@new.example"] = ["550 5.1.1 User unknown"]
    Receipt.send(Address("email", "ana@new.example"), payload=TITLE)
    run_jobs()
    assert "Gone address email: a…@new.example" in words(boss.get(url("inboxstate_change", ana.pk)))
    assert len(rows(boss.get(url("blockedaddress_changelist"), {"user": "ana"}))) == 1


def test_an_event_is_filtered_by_as_the_pages_write_it(boss, ana):
    Receipt.send(ana, payload=TITLE)
    event = Delivery.objects.get().event
    for typed, count in [(event.pk, 1), (str(event), 1), ("lunch", 0)]:
        assert len(rows(boss.get(DELIVERIES, {"event": typed}))) == count


@pytest.mark.parametrize("then", ["updated", "replaced", "sent again after a retraction"])
def test_a_later_send_with_the_key_takes_nothing_from_the_figures(boss, ana, ben, smtp, declare, then):
    options = {"channels": Receipt.channels, "email_after": timedelta(), "priority_group": "stage"}
    first, second = (declare(f"stage_{n}", text="Stage", priority=3 - n, **options) for n in (1, 2))
    smtp.answers[ben.email] = ["554 5.6.0 Content rejected"]
    first.send([ana, ben], key="k")
    run_jobs()
    if then == "sent again after a retraction":
        first.retract(key="k")
    (first if then == "updated" else second).send([ana, ben], key="k", payload={"n": 2})

    figures = rows(boss.get(url("declaredtype_change", first.name)))
    assert [row[:2] for row in figures] == [["inbox", "2"], ["push", "0"], ["email", "1"]]
    assert dict(boss.get(OVERVIEW).context["by_type"])[first.name] == [2, 0, 1]


def test_staff_cannot_undo_an_unsubscription(boss, client, smtp):
    Receipt.send(Address("email", "guest@example.org"), payload=TITLE)
    run_jobs()
    client.post(str(smtp.mails[0]["List-Unsubscribe"]).strip("<> "), {"List-Unsubscribe": "One-Click"})
    blocked = boss.get(url("blockedaddress_changelist"))
    assert ("Unsubscribed from old_receipt" in words(blocked), "Restore" in buttons(blocked)) == (True, False)
    assert "restored: 0" in words(press(boss, blocked, "Restore all"))


def test_a_card_that_was_deleted_before_its_mail_has_a_link_and_a_reason(boss, ana, smtp):
    Receipt.send(ana, payload=TITLE)
    [item] = Inbox(ana).page().items
    Inbox(ana).delete([item.id])
    run_jobs()
    inbox, path = boss.get(url("inboxstate_change", ana.pk)), url("inboxstate_notification", ana.pk, item.id)
    assert path in inbox.text
    for page in (inbox, boss.get(path), boss.get(DELIVERIES, {"state": "dropped"})):
        assert "deleted it before it was due" in words(page)


def test_a_push_whose_subscription_ended_is_not_retried(boss, ana, subscribe, smtp):
    subscribe(ana).answers = [410]
    Receipt.send(ana, payload=TITLE)
    run_jobs()
    boss.post(url("delivery_retry", Delivery.objects.get(channel="push").pk))
    boss.post(url("delivery_retry_all"))
    run_jobs()
    for page in (boss.get(DELIVERIES), notification_page(boss, ana)):
        assert ("subscription has ended" in words(page), "Retry" in buttons(page)) == (True, False)
    assert not LogEntry.objects.exists()


@pytest.mark.parametrize("by_worker", [False, True])
def test_a_types_page_says_what_each_channel_achieved(
    boss, ana, ben, subscribe, smtp, monkeypatch, configure, by_worker
):
    monkeypatch.setattr(Receipt, "actions", [Action("pay", "Pay")])
    cleo, dan = UserFactory.create_batch(2)
    for _device in range(2):
        subscribe(ana)
    for user, channel in [(cleo, "email"), (cleo, "push"), (dan, "inbox")]:
        Inbox(user).set_preference(Receipt, channel, enabled=False)
    Inbox(ben).set_preference(Receipt, "email", enabled=False, topic="one topic")
    Receipt.send([ana, ben, cleo, dan, Address("email", "guest@example.org")], payload=TITLE)
    run_jobs()
    Inbox(ana).act(Inbox(ana).page().items[0].id, "pay")
    for user in (ben, cleo):
        Inbox(user).mark_all_read()
    if by_worker:
        configure(CHUNK_SIZE=1)  # The one event is within the limit, and its rows are not.
        assert "A worker is counting" in words(boss.get(url("declaredtype_change", Receipt.name)))
        run_jobs()

    page = boss.get(url("declaredtype_change", Receipt.name))
    assert rows(page) == [["inbox", *"3311"], ["push", *"1111"], ["email", *"4211"]]
    assert "By 2 users" in words(page)
