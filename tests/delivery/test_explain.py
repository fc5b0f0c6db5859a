import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import Inbox, NotificationNotFound
from notifications.delivery import devices
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.factories import UserFactory
from tests.support.types.delivery import Everywhere, OptIn, Pushed
from tests.support.types.engine import Hello

pytestmark = pytest.mark.usefixtures("clock")

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def tell(user, kind=Everywhere, **what):
    kind.send(user, payload={"words": "Hello"}, **what)


def explained(user):
    return Inbox(user).explain(Inbox(user).page().items[0].id)


def test_each_channel_and_device_has_its_own_answer(ana, service, subscribe):
    devices.register(Inbox(ana).key, service.subscribe().json, user_agent=FIREFOX)
    subscribe(ana).answers = [413]
    tell(ana)
    run_jobs()
    told = json.loads(json.dumps([one.as_json() for one in explained(ana)]))
    assert {(one["channel"], one["device"], one["status"], one["reason"], one["at"]) for one in told} == {
        ("inbox", None, "sent", "sent", "2027-03-01T12:00:00Z"),
        ("push", "Firefox, Linux", "sent", "sent", "2027-03-01T12:00:00Z"),
        ("push", service.host, "failed", "refused", "2027-03-01T12:00:00Z"),
        ("email", None, "waiting", "email_after", "2027-03-01T12:10:00Z"),
    }
    assert any(one["text"].startswith("It was refused. (HTTP 413") for one in told)


def test_waiting_names_the_delay_its_end_and_the_switch(ana, subscribe):
    subscribe(ana)
    Inbox(ana).configure(timezone="Europe/Berlin", quiet_hours="12-15", digest=("daily", 18))
    tell(ana)
    for _ in ("before a worker has looked", "and after"):
        _inbox, push, email = explained(ana)
        assert push.text == "It waits for your quiet hours to end. It is due on March 1, 2027, 3 p.m. (CET)."
        assert (email.reason, email.at.hour, email.link) == (
            "digest",
            17,
            "/notifications/preferences#settings",
        )
        run_jobs()


def test_what_a_worker_would_drop_is_not_said_to_wait(ana, ben, clock):
    tell(ana, expires_at=timezone.now() + timedelta(minutes=1))
    tell(ben)
    type(ben).objects.filter(pk=ben.pk).update(is_active=False)
    clock.shift(minutes=2)
    mails = [one for user in (ana, ben) for one in explained(user) if one.channel == "email"]
    assert [(one.status, one.reason) for one in mails] == [("not_sent", "expired"), ("not_sent", "inactive")]


def test_read_before_the_mail_was_due(ana, clock, outcomes):
    tell(ana)
    Inbox(ana).mark_all_read()
    assert outcomes(ana, "email") == [("not_sent", "read")]
    clock.run_after(minutes=10)
    assert outcomes(ana, "email") == [("not_sent", "read")]


def test_what_was_never_queued_is_explained_with_no_row(db, outcomes, subscribe, clock, configure):
    user = UserFactory(email="")
    tell(user)
    clock.shift(seconds=1)
    subscribe(user)
    assert outcomes(user, "push") + outcomes(user, "email") == [
        ("not_sent", "no_device"),
        ("not_sent", "no_address"),
    ]

    Inbox(user).set_preference(Everywhere, "push", enabled=False, topic="north")
    tell(user, topic="north")
    assert outcomes(user, "push") == [("not_sent", "off_for_topic")]

    tell(user, OptIn)
    assert (explained(user)[1].reason, explained(user)[1].link) == (
        "off",
        "/notifications/preferences#type-opt_in",
    )
    Inbox(user).set_preference(OptIn, "push", enabled=True)
    assert outcomes(user, "push") == [("not_sent", "off_then")]

    configure(VAPID_PRIVATE_KEY=None)
    tell(user)
    assert outcomes(user, "push") == [("not_sent", "not_configured")]
    assert not Delivery.objects.exists()


def test_old_log_is_pruned_and_says_so(ana, clock, outcomes):
    tell(ana)
    clock.run_after(minutes=10)
    clock.run_after(days=29)
    assert outcomes(ana, "email") == [("sent", "sent")]
    clock.run_after(days=2)
    assert (outcomes(ana, "email"), Delivery.objects.count()) == ([("not_sent", "forgotten")], 0)


def test_someone_elses_notification_is_not_found(ana, ben):
    tell(ana)
    with pytest.raises(NotificationNotFound):
        Inbox(ben).explain(Inbox(ana).page().items[0].id)


def test_push_costs_a_user_with_no_device_one_statement_and_no_row(ana):
    counts = []
    for kind in (Hello, Pushed):
        with CaptureQueriesContext(connection) as queries:
            tell(ana, kind)
        counts.append(len(queries))
    assert (counts[1] - counts[0], Delivery.objects.count()) == (1, 0)
