"""The reply address, and the system checks of its setting."""

from importlib.util import find_spec
from uuid import UUID

import pytest
from django.contrib.sessions.models import Session
from django.core import checks
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from notifications import ON, Address, receive_email
from notifications.db import host
from notifications.delivery.channels.email import reply_addresses
from tests.support.replying import answer, new_mails, notify


def problems():
    return [
        one.id
        for one in checks.run_checks(tags=["notifications"], databases=[])
        if one.id.startswith("notifications.E04")
    ]


def test_only_a_users_mail_of_a_type_with_reply_has_an_address(ana, ben, issue, declare, configure):
    plain = declare(channels={"email": ON})
    assert notify(ana, ben, issue, declared=plain).reply_to == []
    assert notify(Address("email", "cleo@example.org"), ben, issue).reply_to == []
    configure(REPLY_TO=None)
    assert (notify(ana, ben, issue).reply_to, new_mails()) == ([], [])


def test_address_outlives_its_secret_key_while_that_is_a_fallback(sent, settings):
    old, settings.SECRET_KEY = settings.SECRET_KEY, "another sample key"
    assert receive_email(bytes(answer(sent))) == "dropped"
    settings.SECRET_KEY_FALLBACKS = [old]
    assert receive_email(bytes(answer(sent))) == "accepted"


@pytest.mark.parametrize(
    "template", ["{token}@in.example.com", "Re{token}x@In.Example.com", "notifications-{token}@example.com"]
)
def test_other_forms_of_address_work(template, ana, ben, issue, configure, texts):
    configure(REPLY_TO=template)
    sent = notify(ana, ben, issue)
    assert (problems(), receive_email(bytes(answer(sent, f"At {sent.reply_to[0]}")))) == ([], "accepted")
    assert texts == ["At " + template.replace("{token}", "[…]")]


def test_any_kind_of_key_fits_and_finds_its_user(db, monkeypatch, django_user_model):
    """A session stands for a user whose key is a text, and a task for one with a UUID."""

    def through_address(user):
        address = reply_addresses.of(user, bytes(8))
        assert address.index("@") <= 64
        return reply_addresses.read(address.upper())

    largest = django_user_model.objects.create(pk=2**31 - 1, username="last")
    assert through_address(largest).user() == largest
    keys = ["Ana", "ana", "sixteen-letters.", "provider|0000000001", "provider|0000000002", "ü" * 20]
    users = [Session.objects.create(pk=key, expire_date=timezone.now()) for key in keys]
    monkeypatch.setattr(host, "get_user_model", lambda: Session)
    assert [through_address(user).user() for user in users] == users
    task = DBTaskResult.objects.create(pk=UUID(int=2**128 - 1), args_kwargs={}, run_after=timezone.now())
    monkeypatch.setattr(host, "get_user_model", lambda: DBTaskResult)
    assert through_address(task).user() == task


@pytest.mark.parametrize(
    "template",
    [
        "reply@in.example.com",
        "reply@{token}.example.com",
        "{token}{token}@in.example.com",
        "reply+{token}",
        "Belfry <reply+{token}@in.example.com>",
        "a-prefix-that-is-far-too-long+{token}@in.example.com",
        ["reply+{token}@in.example.com"],
    ],
)
def test_check_refuses_an_address_that_cannot_work(template, configure):
    configure(REPLY_TO=template)
    assert problems() == ["notifications.E046"]


def test_check_asks_for_the_extra_only_with_the_setting(monkeypatch, configure):
    monkeypatch.setattr(
        "notifications.checks.find_spec", lambda name: name != "quotequail" and find_spec(name)
    )
    assert problems() == ["notifications.E047"]
    configure(REPLY_TO=None)
    assert problems() == []
