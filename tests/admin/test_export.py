import json
from datetime import timedelta

from django.contrib.auth.models import Group
from django.utils import timezone

from notifications import Inbox
from notifications.pages import export
from tests.support.types.engine import Cheered, Founded, Hello, Optional


def exported(user):
    return json.loads("".join(export.chunks(user)))


def test_empty_inbox(ana):
    data = exported(ana)
    assert (data["user"], data["notifications"], data["preferences"]) == (str(ana.pk), [], [])


def test_every_state_is_there_once_and_nothing_of_others(ana, ben, configure):
    configure(CHUNK_SIZE=2)
    inbox = Inbox(ana)
    Hello.send(ben, payload={"for": "Ben alone"})
    for kind in (Hello, Cheered, Hello, Cheered, Hello):
        kind.send(ana, actor=ben)
    unread, read, archived, snoozed, deleted = inbox.page().items
    inbox.mark_read([read.id])
    inbox.archive([archived.id])
    inbox.snooze([snoozed.id], timezone.now() + timedelta(days=1))
    inbox.delete([deleted.id])
    inbox.set_preference(Optional, "push", enabled=True)
    inbox.set_preference(Optional, "inbox", enabled=False)
    Optional.send(ana)

    data = exported(ana)
    states = [one["state"] for one in data["notifications"]]
    assert states == ["hidden", "unread", "read", "archived", "snoozed", "deleted"]
    assert data["notifications"][1] == {**unread.as_json(), "state": "unread"}
    assert [choice["channel"] for choice in data["preferences"]] == ["inbox", "push"]
    assert "Ben alone" not in json.dumps(data)


def test_what_was_withdrawn_does_not_leak(ana, ben):
    group = Group.objects.create(name="Secret club")
    Founded.send(ana, actor=ben, subject=group)
    Founded.retract(subject=group)
    [one] = exported(ana)["notifications"]
    assert one["state"] == "retracted"
    assert "Secret" not in json.dumps(one)


def test_devices_settings_and_deliveries_without_secrets(ana, ben, failed_push, configure):
    configure(CHUNK_SIZE=2)
    for user in (ana, ana, ben):
        failed_push(user)
    Inbox(ana).configure(language="de")
    data = exported(ana)
    assert data["settings"]["language"] == "de"
    assert [device["name"] for device in data["devices"]] == ["Firefox on Linux"] * 2
    assert sorted(one["state"] for one in data["deliveries"]) == ["failed"] * 3 + ["waiting"] * 2
    assert {one["notification"] for one in data["deliveries"]} == {one["id"] for one in data["notifications"]}
    assert "SECRET" not in json.dumps(data)
