"""Whose fault a refusal is, in the words of a real Postfix. The clock stands still, so what arrives did not wait."""

import pytest
from django.contrib.auth import get_user_model

from notifications import Tenants, health
from notifications.delivery import addresses
from notifications.testing import run_jobs
from tests.support.postfix import CLIENT, Postfix
from tests.support.types.delivery import Receipt, Siren
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postfix, pytest.mark.xdist_group("postfix"), pytest.mark.usefixtures("clock", "db")]

SENDER = "site@sender.example"


class OwnSenders(Tenants):
    def from_email(self, tenant):
        return f"{tenant}@sender.example"


@pytest.fixture(scope="module")
def shared_postfix():
    with Postfix() as server:
        yield server


@pytest.fixture
def postfix(shared_postfix, mail_to, settings):
    settings.DEFAULT_FROM_EMAIL = SENDER
    mail_to(shared_postfix.url, 10)
    shared_postfix.reset()
    logged_before = len(shared_postfix.output)
    yield shared_postfix
    print(shared_postfix.output[logged_before:], end="")


def people(name, count, domain="example.com"):
    model = get_user_model()
    return model.objects.bulk_create(
        model(username=f"{name}{n}", email=f"{name}{n}@{domain}") for n in range(count)
    )


def tell(users, notification_type=Receipt, **options):
    notification_type.send(users, payload={"words": "Hello"}, **options)
    run_jobs()


def mailboxes(*users):
    return sorted(user.email for user in users)


def is_paused():
    lane = health().lanes.get("email")
    return bool(lane and lane.paused)


@pytest.mark.parametrize("domain", ["example.com", "elsewhere.example"], ids=["access map", "relay denied"])
def test_one_refused_recipient_delays_nobody_else(postfix, ana, ben, outcomes, domain):
    [refused], others = people("refused", 1, domain), people("other", 5)
    postfix.recipients["refused0@example.com"] = "550 5.7.1 Not for this recipient"

    tell(refused)
    wait_until(lambda: f"5.7.1 <{refused.email}>" in postfix.output)
    assert not is_paused()
    tell(ana, Siren)
    assert postfix.delivered() == [ana.email]

    tell([ben, refused, *others])
    assert postfix.delivered() == mailboxes(ana, ben, *others)
    [(status, _)] = outcomes(refused, "email")
    assert status in ("failed", "waiting")
    assert not addresses.gone_for(refused)


def test_unknown_users_in_a_row_are_gone_and_pause_nothing(postfix, ana, configure, outcomes):
    # More on one connection than the 20 errors after which Postfix hangs up.
    configure(LIMITS={"email": {"connections": 1}})
    unknown = people("unknown", 25)

    tell(unknown)
    assert not is_paused()
    for user in unknown:
        assert outcomes(user, "email") == [("failed", "address_gone")]
        assert addresses.gone_for(user)

    tell(ana)
    assert postfix.delivered() == [ana.email]


@pytest.mark.parametrize(
    ("table", "key", "action"),
    [
        ("after_data", CLIENT, "554 5.2.2 mailbox full; STOREDRV.Submission"),
        ("after_data", CLIENT, "550 5.0.0 Words that no table of codes knows"),
        ("clients", CLIENT, "REJECT"),
        ("senders", SENDER, "REJECT"),
    ],
    ids=["full after the dot", "unheard of after the dot", "client", "sender"],
)
def test_refusal_of_all_our_mail_pauses_the_lane_and_loses_none(postfix, clock, outcomes, table, key, action):
    users = people("user", 8)
    postfix.tables[table][key] = action

    tell(users)
    assert (is_paused(), health().failed_deliveries) == (True, 0)
    clock.run_after(minutes=10)
    assert (is_paused(), health().failed_deliveries, postfix.delivered()) == (True, 0, [])

    postfix.accept_all()
    clock.run_after(hours=1)
    assert (is_paused(), postfix.delivered()) == (False, mailboxes(*users))
    clock.run_after(hours=1)
    assert postfix.delivered() == mailboxes(*users)
    assert {status for user in users for status, _ in outcomes(user, "email")} == {"sent"}


def test_refused_sender_holds_up_only_its_own_tenant(postfix, clock, configure):
    configure(TENANTS=f"{__name__}.OwnSenders")
    north, south = people("north", 8), people("south", 6)
    postfix.senders["north@sender.example"] = "REJECT"

    tell(north[:6], tenant="north")
    tell(south[:3], tenant="south")
    assert postfix.delivered() == mailboxes(*south[:3])

    # Now that it is known whose fault it is, more of the same must neither pause the lane nor be lost.
    tell(north[6:], tenant="north")
    clock.run_after(minutes=10)
    tell(south[3:], tenant="south")
    assert postfix.delivered() == mailboxes(*south)
    assert (is_paused(), health().failed_deliveries) == (False, 0)

    postfix.accept_all()
    clock.run_after(hours=1)
    assert postfix.delivered() == mailboxes(*north, *south)


def test_greylisting_delays_only_that_recipient(postfix, ana, ben, clock, outcomes):
    others = people("other", 5)
    postfix.recipients[ana.email] = "450 4.7.1 Greylisted, try again later"

    tell([ana, *others])
    clock.run_after(minutes=1)
    tell(ben)
    assert (is_paused(), postfix.delivered()) == (False, mailboxes(ben, *others))
    assert [status for status, _ in outcomes(ana, "email")] == ["waiting"]

    postfix.accept_all()
    clock.run_after(minutes=10)
    assert postfix.delivered() == mailboxes(ana, ben, *others)
