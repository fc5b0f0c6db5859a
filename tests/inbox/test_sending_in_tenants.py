from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from notifications import Inbox, InvalidInput, Refused, Result, Tenants, refresh, retract
from notifications.inbox import counts, erasing
from notifications.models import Event, InboxState, Job, Preference, TenantCount
from notifications.testing import run_jobs
from tests.support.factories import UserFactory
from tests.support.types.api import Petition
from tests.support.types.engine import Alarm, Cheered, Finished, Hello, Started

pytestmark = pytest.mark.django_db


class Groups(Tenants):
    model = Group

    def members(self, tenant):
        return tenant.user_set.all()


@pytest.fixture
def teams(settings, ana, ben):
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"TENANTS": f"{__name__}.Groups"}
    erasing.follow(Group)
    red, blue = (Group.objects.create(name=name) for name in ("Red", "Blue"))
    red.user_set.set([ana, ben])
    blue.user_set.set([ana])
    return red, blue


def unread(user, *tenants):
    return [Inbox(user, tenant=tenant).unread_count for tenant in tenants]


def test_former_member_cannot_answer_an_old_card(ana, ben, teams, client, monkeypatch):
    red, acted = teams[0], []
    monkeypatch.setattr(Petition, "act", lambda self, action, user, item: acted.append(user))
    Petition.send([ana, ben], tenant=red)
    red.user_set.remove(ben)
    [card] = Inbox(ben).page().items
    with pytest.raises(Refused, match="no longer a member"):
        Inbox(ben).act(card.id, "grant")
    client.force_login(ben)
    by_api = client.post(f"/api/notifications/{card.id}/actions/grant")
    assert (by_api.status_code, by_api.json()["code"]) == (422, "refused")
    by_mail = client.post(f"/notifications/{card.id}/answer/grant")
    assert (by_mail.status_code, "no longer a member" in by_mail.text) == (400, True)
    assert (acted, Inbox(ben).get(card.id).answer) == ([], None)

    Inbox(ana).act(Inbox(ana).page().items[0].id, "grant")
    assert acted == [ana]


def test_keys_groups_bundles_and_throttles_are_separate(ana):
    for tenant in ("a", "b", None):
        assert Hello.send(ana, key="ISSUE-1", tenant=tenant, payload={"in": tenant}) == Result(created=1)
        assert Alarm.send(ana, throttle_key="k", tenant=tenant) == Result(created=1)
        assert (Finished if tenant == "a" else Started).send(ana, key="race", tenant=tenant).created == 1
        Cheered.send(ana, tenant=tenant)
    assert len(Inbox(ana).page(bundled=True).items) == 12
    Hello.retract(key="ISSUE-1", tenant="a")
    Hello.retract(key="ISSUE-1")
    assert [item.payload for item in Inbox(ana).page(types=[Hello]).items] == [{"in": "b"}]
    assert Inbox(ana).unread_by_tenant() == {"a": 3, "b": 4}


def test_only_members_are_notified_when_it_is_due(ana, ben, teams, clock):
    red, blue = teams
    assert Hello.send([ana, ben], tenant=blue) == Result(created=1, skipped=1)
    Hello.publish(tenant=red, send_at=timezone.now() + timedelta(hours=1))
    red.user_set.remove(ana)
    clock.shift(timedelta(hours=1))
    run_jobs()
    assert (unread(ana, red, blue), unread(ben, red, blue)) == ([0, 1], [1, 0])


def test_one_who_leaves_loses_that_tenants_notifications_and_what_waits(ana, ben, teams):
    red, blue = teams
    for tenant in (red, blue, None):
        Hello.send([ana, ben], tenant=tenant)
    Hello.publish(tenant=red)
    retract(tenant=red, to=ana)
    run_jobs()
    assert (unread(ana, red, blue), unread(ben, red)) == ([1, 2], [3])
    retract(tenant=red)
    assert unread(ben, red) == [1]


def test_deleting_a_tenant_removes_all_that_was_its(ana, teams, small_chunks):
    red, blue = teams
    red.user_set.add(*UserFactory.create_batch(7))
    for tenant in teams:
        Cheered.publish(tenant=tenant)
        Inbox(ana, tenant=tenant).set_preference(Hello, "inbox", enabled=False)
    run_jobs()
    Cheered.publish(tenant=red)
    seen = Inbox(ana).version
    red.delete()
    run_jobs()
    assert (Inbox(ana).unread_by_tenant(), len(Inbox(ana).changes(seen).removed)) == ({str(blue.pk): 1}, 1)
    assert [model.objects.count() for model in (Event, TenantCount, Preference, Job)] == [1, 1, 1, 0]


def test_tenant_may_be_given_by_id_and_its_name_is_refreshed(ana, teams):
    red, _ = teams
    Hello.send(ana, tenant=f"0{red.pk}")
    assert [item.tenant.name for item in Inbox(ana, tenant=red).page().items] == ["Red"]
    red.name = "Crimson"
    refresh(red)
    assert Inbox(ana).page().items[0].tenant.name == "Crimson"


def test_wrong_tenant_is_refused(ana, teams):
    for tenant, complaint in {
        "t" * 256: "255 characters",
        ana: "instance of Group",
        "0": "No tenant",
    }.items():
        with pytest.raises(InvalidInput, match=complaint):
            Hello.send(ana, tenant=tenant)


def test_recount_corrects_the_counts_of_tenants(ana):
    for tenant in ("a", "a", "b", None):
        Hello.send(ana, tenant=tenant)
    for damage in (
        TenantCount.objects.filter(tenant="a").delete,
        lambda: InboxState.objects.update(tenant_unread=0),
    ):
        damage()
        assert counts.recount([ana.pk]) == 1
        assert (unread(ana, "a", "b"), Inbox(ana).unread_by_tenant()) == ([3, 2], {"a": 2, "b": 1})
