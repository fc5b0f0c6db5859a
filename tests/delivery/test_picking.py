"""What is tried during a pause: probes that starve nothing, and the new messages that do not wait."""

import random
from datetime import timedelta

import pytest

from notifications import Address, health
from notifications.delivery import (
    OutcomeUnknown,
    Retry,
    Undeliverable,
    picking,
)
from notifications.testing import run_jobs
from tests.support.pager import (
    Hosts,
    Pager,
    accept,
    crowd,
    fates,
    is_paused,
    probe,
    refuse,
    sent,
    tell,
)
from tests.support.types.delivery import Mailed, Paged, Siren

pytestmark = pytest.mark.usefixtures("use", "clock")


@pytest.mark.parametrize("tenants", [["a"], ["a", "b"]], ids=["one tenant", "two tenants"])
@pytest.mark.parametrize(
    ("new", "goes"),
    [({"notification_type": Siren, "tenant": "a"}, True), ({"tenant": "c"}, True), ({"tenant": "a"}, False)],
    ids=["urgent", "another tenant's", "ordinary"],
)
def test_new_message_in_a_pause_is_tried_if_urgent_or_of_another_tenant(ana, tenants, new, goes):
    refuse(Undeliverable("Policy"), unless=lambda user, message: user == ana)
    for number, person in enumerate(crowd(3)):
        tell(person, tenant=tenants[number % len(tenants)])
    run_jobs()
    assert is_paused()
    tell(ana, **new)
    run_jobs()
    assert ("ana" in Pager.calls, health().failed_deliveries) == (goes, 0)


def test_new_urgent_message_that_is_refused_too_is_tried_once_and_waits(ana):
    refuse(Undeliverable("Policy"))
    tell(crowd(3))
    run_jobs()
    tell(ana, Siren)
    for _ in range(3):
        run_jobs()
    assert (Pager.calls.count("ana"), fates()) == (1, {("waiting", 0): 4})


def test_trickle_of_refused_urgent_messages_does_not_put_off_the_probe(ana, clock):
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: user == ana)
    people = crowd(5)
    tell(people[:3], Siren)
    run_jobs()
    tell(ana)
    for person in people[3:]:
        tell(person, Siren)
        clock.run_after(seconds=3)
    assert sent() == 1


def test_pause_spares_the_server_however_many_tenants_there_are(clock, monkeypatch):
    monkeypatch.setattr(picking, "MAX_REFUSED_FLOWS", 6)
    refuse(Undeliverable("Over quota"))
    people = crowd(15)
    for number, person in enumerate(people[:3]):
        tell(person, tenant=f"t{number}")
    run_jobs()
    for number in range(3, 20):
        tell(people, tenant=f"t{number}")
    run_jobs()
    assert (len(Pager.calls) < 6 * len(people), health().failed_deliveries) == (True, 0)


def test_paused_tenants_probe_does_not_wait_for_anothers_backlog_under_a_rate(ana, use, clock):
    use(Pager, per_minute=30)
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: message.tenant.id == "south")
    people = crowd(20)
    for person in people[:3]:
        tell(person, tenant="north")
        clock.run_after(seconds=2)
    accept()
    for person in people:
        tell(person, tenant="south")
    tell(ana, Siren, tenant="north")
    clock.run_after(seconds=2)
    assert Pager.calls[3] == "ana"


def test_probe_is_a_message_that_has_not_been_refused(ana, clock):
    refuse(Retry(reason="Greylisted"), unless=lambda user, message: user == ana)
    tell(crowd(3), Siren)
    run_jobs()
    tell(ana)
    clock.run_after(seconds=5)
    assert (Pager.calls[3], is_paused()) == ("ana", False)


def test_other_tenants_delayed_message_is_tried_as_soon_as_it_is_due(ana, ben, clock, monkeypatch):
    monkeypatch.setattr(Paged, "pager_after", timedelta(seconds=2), raising=False)
    refuse(Undeliverable("Policy"), unless=lambda user, message: user == ana)
    tell(ana, tenant="c")
    for number, person in enumerate(crowd(3)):
        tell(person, Siren, tenant="ab"[number % 2])
    run_jobs()
    tell(ben, Siren, tenant="a")
    run_jobs()
    assert is_paused()
    clock.run_after(seconds=2)
    assert sent() == 1


def test_refused_tenants_backlog_does_not_take_every_probe(ana, ben, clock):
    refuse(Undeliverable("Policy"), unless=lambda user, message: user == ana)
    tell(crowd(200), tenant="north")
    run_jobs()
    tell(ben, tenant="south")
    run_jobs()
    tell(ana, tenant="south")
    run_jobs()
    assert (sent(), is_paused()) == (0, True)
    probe(clock, 2)
    assert sent() == 1


def test_refused_types_backlog_does_not_take_every_probe(ana, clock):
    refuse(Undeliverable("Spam"), unless=lambda user, message: user == ana)
    tell(crowd(200), Siren)
    run_jobs()
    probe(clock, 3)
    tell(ana)
    probe(clock, 1)
    assert sent() == 1


def test_tenant_that_is_mended_goes_while_another_is_still_refused(clock):
    refuse(Undeliverable("Unknown sender"))
    for number, person in enumerate(crowd(3)):
        tell(person, tenant="ab"[number % 2])
    run_jobs()
    probe(clock, 5)
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: message.tenant.id == "a")
    probe(clock, 4)
    assert sent() == 2


def test_tenant_that_was_refused_for_another_cause_is_still_tried_at_once(ana, ben):
    refuse(Undeliverable("Not from this country"))
    tell(ben, tenant="c")
    run_jobs()
    refuse(Undeliverable("Unknown sender"), unless=lambda user, message: user == ana)
    for number, person in enumerate(crowd(3)):
        tell(person, tenant="ab"[number % 2])
    run_jobs()
    assert is_paused()
    tell(ana, tenant="c")
    run_jobs()
    assert sent() == 1


def test_dead_addresses_backlog_does_not_take_every_probe(use, clock, monkeypatch):
    use(Hosts)
    monkeypatch.setattr(Hosts, "merges", False)
    refuse(Retry(reason="HTTP 404"), unless=lambda user, message: message.address == "host/good")
    for _ in range(50):
        tell([Address("pager", f"host/dead{number}") for number in range(3)])
        run_jobs()
    tell(Address("pager", "host/good"))
    probe(clock, 1)
    assert sent() == 1


class TwoAddresses(Pager):
    def addresses(self, user):
        return [f"{user.username}/home", f"{user.username}/work"]


@pytest.fixture
def second_type(use, monkeypatch):
    monkeypatch.setattr(Mailed, "channels", Paged.channels)


def test_refused_message_of_two_types_does_not_take_every_probe(ana, clock, second_type):
    refuse(Undeliverable("Policy"), unless=lambda user, message: user == ana)
    people = crowd(3)
    tell(people, Paged)
    tell(people, Mailed)
    run_jobs()
    tell(ana)
    probe(clock, 2)
    assert Pager.calls.count("ana") == 1


def test_users_refused_address_does_not_take_the_probe_of_their_other(ana, use, clock):
    use(TwoAddresses)
    refuse(Retry(reason="HTTP 500"), unless=lambda user, message: message.address == "ana/work")
    tell(crowd(2))
    run_jobs()
    assert is_paused()
    tell(ana)
    probe(clock, 4)
    assert sent() == 1


def test_exempt_message_takes_no_old_one_through_the_pause(ana, clock, configure):
    configure(WORKER={"first_pause": 60})
    refuse(OutcomeUnknown("Reset", code="unreachable"))
    tell([ana, *crowd(2)], Siren, "old")
    run_jobs()
    clock.run_after(seconds=25)
    tell(ana, Siren, "new")
    run_jobs()
    assert Pager.calls[3:] == ["ana"]
    accept()
    probe(clock, 3)
    assert (sent(), health().failed_deliveries) == (4, 0)


def assert_healthy_go_and_the_rest_once_mended(clock, accepted, healthy, told, refused):
    for _ in range(100):
        if len(accepted) < len(healthy):
            probe(clock, 1)
    assert sorted(accepted) == sorted(healthy)
    refused.clear()
    clock.run_after(hours=4)
    assert sorted(accepted) == sorted(told)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_refused_the_rest_is_not_starved_and_each_goes_once(use, clock, monkeypatch, seed):
    use(Hosts)
    monkeypatch.setattr(Hosts, "merges", False)
    chance, accepted, told = random.Random(seed), [], {}
    choices = {"url": [f"host/{name}" for name in "abcde"], "tenant": ["x", "y", "z"], "type": [Paged, Siren]}
    trait = list(choices)[seed % len(choices)]
    refused = chance.sample(choices[trait], len(choices[trait]) - 1)

    def answer(user, message):
        if told[message.text][trait] in refused:
            raise Retry(reason="HTTP 403")
        accepted.append(message.text)

    Pager.answer = answer
    for number in range(40):
        one = told[str(number)] = {name: chance.choice(values) for name, values in choices.items()}
        tell(Address("pager", one["url"]), one["type"], str(number), tenant=one["tenant"])
        clock.run_after(seconds=chance.choice([0, 0, 1, 60]))
    healthy = [text for text, one in told.items() if one[trait] not in refused]
    assert_healthy_go_and_the_rest_once_mended(clock, accepted, healthy, told, refused)


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_starved_where_messages_merge_and_users_have_two_addresses(use, clock, second_type, seed):
    use(TwoAddresses)
    chance, accepted, told, people = random.Random(seed), [], [], crowd(3)
    addresses = [address for person in people for address in TwoAddresses().addresses(person)]
    trait, values = [("address", addresses), ("tenant", ["x", "y", "z"])][seed % 2]
    refused = chance.sample(values, len(values) - 1)

    def answer(user, message):
        if {"address": message.address, "tenant": message.tenant.id}[trait] in refused:
            raise Retry(reason="HTTP 403")
        accepted.extend((item.text, message.address) for item in message)

    Pager.answer, healthy = answer, []
    for text in map(str, range(25)):
        person, tenant = chance.choice(people), chance.choice("xyz")
        tell(person, chance.choice([Paged, Mailed, Siren]), text, tenant=tenant)
        for address in TwoAddresses().addresses(person):
            told.append((text, address))
            if {"address": address, "tenant": tenant}[trait] not in refused:
                healthy.append((text, address))
        clock.run_after(seconds=chance.choice([0, 0, 1, 60]))
    assert_healthy_go_and_the_rest_once_mended(clock, accepted, healthy, told, refused)
