"""Which choice wins, and what a mute stops."""

from datetime import timedelta
from itertools import product

import pytest
import time_machine
from django.contrib.auth.models import Group
from django.core import mail
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import ALWAYS, OFF, ON, Actor, Inbox, InvalidInput, get_defaults, refresh, set_default
from notifications.models import Mute
from notifications.preferences.choices import Choices
from notifications.testing import run_jobs
from tests.support.factories import UserFactory

pytestmark = pytest.mark.django_db


def reaches(sample, user, **options):
    return bool(sample.send(user, **options).created)


@pytest.mark.parametrize("declared", [ON, OFF])
@pytest.mark.parametrize("default", [None, True, False])
def test_strongest_choice_wins(declare, declared, default):
    sample = declare(channels={"inbox": declared})
    set_default("acme", sample, "inbox", enabled=default)
    places = [(None, None), (None, "roof"), ("acme", None), ("acme", "roof")]  # weakest first
    combinations = list(product([None, True, False], repeat=4))[::2]
    users = UserFactory.create_batch(len(combinations))
    for user, choices in zip(users, combinations, strict=True):
        for (tenant, topic), enabled in zip(places, choices, strict=True):
            Inbox(user, tenant).set_preference(sample, "inbox", enabled=enabled, topic=topic)
    sample.send_many({"to": users, "tenant": tenant, "topic": "roof"} for tenant in ("acme", "other"))

    def last(*choices):
        return [choice for choice in (declared is ON, *choices) if choice is not None][-1]

    for user, choices in zip(users, combinations, strict=True):
        expected = {"acme": last(default, *choices), "other": last(*choices[:2])}
        assert Inbox(user).unread_by_tenant() == {tenant: 1 for tenant, on in expected.items() if on}
        assert Choices(user, "acme").is_on(sample, "inbox", "roof") is expected["acme"]


def test_each_tenant_lists_its_own_choices_and_defaults(declare, ana):
    sample = declare(channels={"inbox": ON, "email": ALWAYS})
    Inbox(ana, "acme").set_preference(sample, "inbox", enabled=False)
    assert [len(Inbox(ana, tenant).preferences(chosen=True)) for tenant in ("acme", "other", None)] == [
        1,
        0,
        0,
    ]
    for enabled in (True, False):
        set_default("acme", "sample", "inbox", enabled=enabled)
    assert get_defaults("acme") == [{"type": "sample", "channel": "inbox", "enabled": False, "locked": False}]
    set_default("acme", sample, "inbox", enabled=None)
    assert get_defaults("acme") == []
    with pytest.raises(InvalidInput, match="cannot be switched off"):
        set_default("acme", sample, "email", enabled=False)


def test_topics_may_have_labels(declare, ana):
    sample = declare(topics=lambda self, user: ["roof", (7, "North wing")])
    Inbox(ana).set_preference(sample, "inbox", enabled=False, topic="cellar")
    assert Choices(ana).topics(sample) == {"7": "North wing", "cellar": "cellar", "roof": "roof"}


@pytest.mark.parametrize("field", ["topic", "subject", "actor", "remote actor"])
def test_mute_stops_only_what_it_names(declare, ana, ben, field):
    sample = declare()
    muted, other = {
        "topic": ("roof", "cellar"),
        "subject": (Group.objects.create(name="Choir"), Group.objects.create(name="Band")),
        "actor": (ben, UserFactory()),
        "remote actor": (Actor("Far"), Actor("Near")),
    }[field]
    field = field.split()[-1]
    inbox = Inbox(ana)
    inbox.set_preference(sample, "inbox", enabled=True, topic="roof")
    sample.send(ana, **{field: muted})
    mute = inbox.mute(**{field: getattr(inbox.page().items[0], field)})
    assert inbox.mutes() == [inbox.mute(**{field: muted})] == [mute]
    assert not reaches(sample, ana, **{field: muted})
    assert not reaches(sample, ana, tenant="acme", **{field: muted})
    assert reaches(sample, ana, **{field: other})
    assert reaches(sample, UserFactory(), **{field: muted})
    assert (inbox.unmute(**{field: mute.value}), inbox.unmute(mute.id)) == (1, 0)
    assert reaches(sample, ana, **{field: muted})


def test_pause_drops_optional_mail_until_it_ends(declare, ana):
    optional = declare(channels={"inbox": ON, "email": ON})
    required = declare("always", text="Required", channels={"inbox": ON, "email": ALWAYS})
    inbox, now = Inbox(ana), timezone.now()
    optional.send(ana)  # Its mail is already waiting.
    inbox.mute(channel=" Email ", until=now + timedelta(hours=2))
    optional.send(ana)
    required.send(ana)
    with time_machine.travel(now + timedelta(hours=1)):
        run_jobs()
        assert ([message.subject for message in mail.outbox], inbox.unread_count) == (["Required"], 3)
        waited = inbox.page().items[-1]
        assert [one.reason for one in inbox.explain(waited.id) if one.channel == "email"] == ["muted"]
    with time_machine.travel(now + timedelta(hours=3)) as clock:
        assert inbox.mutes() == []
        optional.send(ana)
        clock.shift(timedelta(hours=1))
        run_jobs()
    assert len(mail.outbox) == 2


def test_mute_in_a_tenant_holds_and_shows_there_alone(declare, ana):
    sample = declare()
    acme, other = Inbox(ana, "acme"), Inbox(ana, "other")
    whole, general = acme.mute(), Inbox(ana).mute(channel="push")
    topic = Inbox(ana).mute(topic="acme's plans")
    assert [reaches(sample, ana, tenant=tenant) for tenant in ("acme", "other", None)] == [False, True, True]
    assert (other.mutes(), Inbox(ana).mutes()) == ([general], [topic, general, whole])
    assert other.unmute(whole.id) == other.unmute() == other.unmute(channel="push") == 0
    assert acme.unmute() == 1


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({}, "channel"),
        ({"channel": "pigeon"}, "channel"),
        ({"channel": "email", "topic": "roof"}, "channel"),
        ({"topic": ""}, "topic"),
        ({"topic": "x" * 256}, "topic"),
        ({"subject": "7"}, "subject"),
        ({"subject": "no.model:7"}, "subject"),
        ({"actor": ["7"]}, "actor"),
        ({"actor": "a\0"}, "actor"),
        ({"channel": "email", "until": timezone.now() - timedelta(days=1)}, "until"),
    ],
)
def test_bad_mute_is_refused(ana, given, field):
    with pytest.raises(InvalidInput) as refused:
        Inbox(ana).mute(**given)
    assert (refused.value.field, Inbox(ana).mutes()) == (field, [])


def test_name_in_a_mute_follows_its_owner(ana, ben, declare):
    declare().send(ana, actor=ben)
    assert Inbox(ana).mute(actor=str(ben.pk)).name == "Someone"  # Text is never looked up.
    assert Inbox(ana).mute(actor=ben).name == ben.get_full_name()
    ben.first_name, ben.last_name = "Former", "member"
    refresh(ben)
    assert [mute.name for mute in Inbox(ana).mutes()] == ["Former member"]
    ben.delete()
    run_jobs()
    assert not Mute.objects.exists()


def test_refresh_tells_no_name_to_one_who_muted_a_bare_id_or_another_row(ana, ben, declare):
    group = Group.objects.create(name="Walkers")
    declare().send(ana, actor=ben, subject=group)
    Inbox(ana).mute(actor=str(ben.pk))
    Inbox(ana).mute(subject=group)
    group.name = "A secret"
    refresh(group)
    refresh(ben)
    assert [mute.name for mute in Inbox(ana).mutes()] == ["Walkers", "Someone"]


@pytest.mark.parametrize("named_too", [False, True])
def test_refresh_does_not_unmask_a_muted_actor(ana, ben, declare, named_too):
    declare("review", display_name=lambda self, user: "A reviewer").send(ana, actor=ben)
    Inbox(ana).mute(actor=Inbox(ana).page().items[0].actor)
    if named_too:
        declare().send(ana, actor=ben)
    refresh(ben)
    assert [mute.name for mute in Inbox(ana).mutes()] == ["A reviewer"]


def test_mutes_and_defaults_add_no_query_to_a_fan_out(declare, ben):
    sample, users = declare(), UserFactory.create_batch(6)

    def send():
        with CaptureQueriesContext(connection) as queries:
            created = sample.send(users, actor=ben, tenant="acme").created
        return created, len(queries)

    send()
    _created, before = send()
    set_default("acme", sample, "inbox", enabled=True)
    for user in users[:4]:
        Inbox(user).mute(actor=ben)
    assert send() == (2, before)
