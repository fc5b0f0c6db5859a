import re
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import Group

from notifications import Actor, Address, Inbox, InvalidInput, Tenants, get_defaults, set_default
from tests.delivery.conftest import clock  # noqa: F401
from tests.support.types.delivery import Everywhere, Mailed, OptIn, Receipt

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("db", "clock")


def tell(to, notification_type=Mailed, tenant="acme"):
    notification_type.send(to, payload={"words": tenant}, tenant=tenant, actor=Actor("Ben"), topic="bells")


def lock(channel, enabled, notification_type=Mailed):
    set_default("acme", notification_type, channel, enabled=enabled, locked=True)


def unsubscribe_path(mail):
    return urlsplit(mail.extra_headers["List-Unsubscribe"].strip("<>")).path


STOPS = {
    "choice": lambda inbox: inbox.set_preference(Mailed, "email", enabled=False),
    "topic": lambda inbox: inbox.set_preference(Mailed, "email", enabled=False, topic="bells"),
    "channel mute": lambda inbox: inbox.mute(channel="email"),
    "topic mute": lambda inbox: inbox.mute(topic="bells"),
}


@pytest.mark.parametrize("stop", STOPS)
def test_lock_wins_in_its_tenant_alone_and_the_users_choice_returns(ana, clock, mailoutbox, stop):
    for tenant in (None, "acme"):
        STOPS[stop](Inbox(ana, tenant))
    lock("email", True)
    tell(ana)
    tell(ana, tenant="globex")
    clock.run_after(minutes=11)
    assert [mail.subject for mail in mailoutbox] == ["[acme] acme"]

    set_default("acme", Mailed, "email", enabled=True)
    tell(ana)
    clock.run_after(minutes=11)
    assert len(mailoutbox) == 1


def test_locked_card_comes_while_the_tenant_is_muted(ana):
    Inbox(ana, "acme").mute()
    lock("inbox", True)
    tell(ana)
    tell(ana, Everywhere)
    assert [item.type for item in Inbox(ana).page().items] == ["mailed"]


def test_locked_off_leaves_no_card_and_drops_what_waits(ana, clock, mailoutbox):
    for channel in ("inbox", "email"):
        Inbox(ana, "acme").set_preference(Mailed, channel, enabled=True, topic="bells")
    tell(ana)
    lock("inbox", False)
    lock("email", False)
    tell(ana)
    clock.run_after(minutes=11)
    [item] = Inbox(ana).page().items
    [_inbox, email] = Inbox(ana).explain(item.id)
    assert (mailoutbox, email.reason, email.link) == ([], "locked_off", None)


class Groups(Tenants):
    model = Group


def test_any_spelling_of_a_tenants_id_names_it(configure):
    configure(TENANTS=f"{__name__}.Groups")
    acme = Group.objects.create(name="Acme")
    set_default(f"00{acme.pk}", Mailed, "email", enabled=False, locked=True)
    assert len(get_defaults(acme)) == 1


def test_lock_makes_nothing_urgent(ana, ben, clock, mailoutbox):
    lock("email", True)
    Inbox(ana).configure(quiet_hours=("11:00", "14:00"))
    tell([ana, ben])
    Inbox(ben).mark_all_read()
    clock.run_after(minutes=11)
    assert mailoutbox == []
    clock.run_after(hours=2)
    assert [mail.to for mail in mailoutbox] == [[ana.email]]


def test_choice_against_a_lock_is_refused_and_one_that_agrees_is_not_stored(ana):
    lock("email", True, OptIn)
    inbox = Inbox(ana, "acme")
    push = {"type": OptIn, "channel": "push", "enabled": True}
    with pytest.raises(InvalidInput, match="has locked"):
        inbox.set_preferences([push, {"type": OptIn, "channel": "email", "enabled": False, "topic": "bells"}])
    inbox.set_preference(OptIn, "email", enabled=True)
    assert inbox.preferences(chosen=True) == []
    assert get_defaults("acme") == [{"type": "opt_in", "channel": "email", "enabled": True, "locked": True}]


@pytest.mark.parametrize(
    ("notification_type", "options"),
    [
        (Mailed, {"enabled": None, "locked": True}),
        (Mailed, {"enabled": True, "locked": "no"}),
        (Receipt, {"enabled": False, "locked": True}),
    ],
)
def test_lock_that_cannot_hold_is_refused(notification_type, options):
    with pytest.raises(InvalidInput):
        set_default("acme", notification_type, "email", **options)


def test_api_and_page_show_it_as_locked(ana, client):
    Inbox(ana, "acme").set_preference(Mailed, "email", enabled=True, topic="bells")
    client.force_login(ana)
    stale = client.get("/notifications/preferences?tenant=acme")
    lock("email", False)

    body = client.get("/api/notifications/preferences?tenant=acme").json()
    [offered] = [one["channels"] for one in body["types"] if one["type"] == "mailed"]
    assert offered[1] == {"channel": "email", "default": False, "locked": True}
    assert [
        one["enabled"] for one in body["preferences"] if (one["type"], one["channel"]) == ("mailed", "email")
    ] == [False]

    page = client.get("/notifications/preferences?tenant=acme").text
    assert ('name="mailed/email' in stale.text, 'name="mailed/email' in page) == (True, False)
    assert "Never" in re.search(r'id="type-mailed".*?</tr>', page, re.S)[0]
    assert "has locked some switches" in page


def test_unsubscribing_leaves_a_locked_type_alone_and_says_so(ana, clock, mailoutbox, client):
    tell(ana)
    clock.run_after(minutes=11)
    lock("email", True)
    old_link = client.post(unsubscribe_path(mailoutbox[0])).text
    assert ("always sends email about" in old_link, "You are unsubscribed" in old_link) == (True, False)

    tell(ana)
    clock.run_after(minutes=11)
    assert "List-Unsubscribe" not in mailoutbox[1].extra_headers
    assert "/notifications/preferences?tenant=acme" in mailoutbox[1].body
    tell(ana)
    clock.shift(minutes=1)
    tell(ana, Everywhere)
    clock.run_after(minutes=9)
    assert "You are unsubscribed" in client.post(unsubscribe_path(mailoutbox[2])).text
    assert [one["type"] for one in Inbox(ana, "acme").preferences(chosen=True)] == ["everywhere"]


def test_bare_address_can_still_unsubscribe(clock, mailoutbox, client):
    lock("email", True)
    for _ in range(2):
        tell(Address("email", "guest@example.com"))
        clock.run_after(minutes=1)
        client.post(unsubscribe_path(mailoutbox[0]))
    assert len(mailoutbox) == 1
