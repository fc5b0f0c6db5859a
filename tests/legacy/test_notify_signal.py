"""Calls as they are written for django-notifications."""

from datetime import UTC, date, datetime

import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext_lazy

from notifications import Inbox, InvalidInput
from notifications.signals import notify


@pytest.fixture
def club(db):
    return Group.objects.create(name="Climbers")


def only(user):
    [item] = Inbox(user).page().items
    return item


@pytest.mark.parametrize(
    ("roles", "text"),
    [
        ((), "Ana {invited}"),
        (("target",), "Ana {invited} Climbers"),
        (("action_object",), "Ana {invited} Ben"),
        (("action_object", "target"), "Ana {invited} Ben on Climbers"),
    ],
)
def test_wording(ana, ben, club, roles, text):
    things = {"action_object": ben, "target": club}
    notify.send(ana, recipient=ben, verb="{invited}", **{role: things[role] for role in roles})
    assert only(ben).text == text


def test_each_kind_of_recipient(ana, ben, club):
    ben.groups.add(club)
    for recipient in (
        ben,
        [ben],
        get_user_model().objects.filter(pk=ben.pk),
        club,
        SimpleLazyObject(lambda: ben),
    ):
        notify.send(sender=SimpleLazyObject(lambda: ana), recipient=recipient, verb=gettext_lazy("waved"))
    assert [item.text for item in Inbox(ben).page().items] == ["Ana waved"] * 5
    assert Inbox(ana).unread_count == 0


def test_the_rest_is_payload(ana, ben, club):
    rest = {"data": {"n": 1}, "key": "mine", "club": club, "public": False, "actor_for_concrete_model": False}
    notify.send(ana, recipient=ben, verb="waved", level="error", description=gettext_lazy("Hi"), **rest)
    own = {"verb": "waved", "level": "error", "description": "Hi"}
    assert only(ben).payload == {"n": 1, "key": "mine", "club": str(club.pk), "public": False, **own}


@pytest.mark.parametrize(("url", "link"), [("/there", "/there"), ("javascript:alert(1)", "/users/ana")])
def test_safe_url_in_the_data_is_the_link(ana, ben, url, link):
    notify.send(ana, recipient=ben, verb="waved", url=url)
    assert only(ben).links.web == link


@pytest.mark.filterwarnings("ignore:DateTimeField")
@pytest.mark.parametrize(
    "timestamp",
    [datetime(2026, 5, 1, tzinfo=UTC), date(2026, 5, 1), "2026-05-01 00:00", "2026-05-01T02:00+02:00"],
)
def test_timestamp(ana, ben, timestamp):
    notify.send(ana, recipient=ben, verb="waved", timestamp=timestamp)
    assert only(ben).created_at == datetime(2026, 5, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "wrong", [{"verb": None}, {"target": Group}, {"target": Group()}, {"timestamp": "soon"}]
)
def test_wrong_argument_is_named(ana, ben, wrong):
    with pytest.raises(InvalidInput) as refusal:
        notify.send(ana, recipient=ben, **{"verb": "waved", **wrong})
    assert [refusal.value.field] == list(wrong)
    assert Inbox(ben).unread_count == 0
