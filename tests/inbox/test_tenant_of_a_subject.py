import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group

from notifications import Action, Inbox, InvalidInput, Tenants, notify
from notifications.models import Event
from notifications.testing import capture, run_jobs
from tests.support.declaring import declare  # noqa: F401

# ruff: noqa: F811


class ByName(Tenants):
    """A group named "acme/roof" is a thing of the tenant "acme", whose only member is Ana."""

    def of(self, subject):
        return subject.name.partition("/")[0] if isinstance(subject, Group) else None

    def members(self, tenant):
        return get_user_model().objects.filter(username="ana")


@pytest.fixture
def roof(db, configure):
    configure(TENANTS=f"{__name__}.ByName")
    return Group.objects.create(name="acme/roof")


@pytest.fixture
def asked(declare):
    return declare(actions=[Action("ok", "OK")], audience=lambda self, event: get_user_model().objects.all())


CALLS = {
    "send": lambda asked, to, subject: asked.send(to, subject=subject),
    "None": lambda asked, to, subject: asked.send(to, subject=subject, tenant=None),
    "the same": lambda asked, to, subject: asked.send(to, subject=subject, tenant="acme"),
    "send_many": lambda asked, to, subject: asked.send_many([{"to": to, "subject": subject}]),
    "publish": lambda asked, to, subject: asked.publish(subject=subject),
    "notify": lambda asked, to, subject: notify.send("system", recipient=to, verb="rang", target=subject),
}


@pytest.mark.parametrize("call", CALLS)
def test_outsider_is_skipped_though_the_call_names_no_tenant(ana, ben, roof, asked, call):
    with capture() as sent:
        CALLS[call](asked, [ana, ben], roof)
    run_jobs()
    assert (Inbox(ana).unread_by_tenant(), Inbox(ben).unread_count) == ({"acme": 1}, 0)
    assert sent[0].tenant == "acme"


def test_call_that_names_another_tenant_is_refused(ana, roof, asked):
    with pytest.raises(InvalidInput, match=r"Row 1: tenant is 'globex', but .* belongs to 'acme'"):
        asked.send_many([{"to": ana}, {"to": ana, "subject": roof, "tenant": "globex"}])
    assert not Event.objects.exists()


def test_subject_with_no_tenant_leaves_it_to_the_call(ana, ben, roof, asked):
    asked.send(ana, subject=ben, tenant="globex")
    asked.send(ben, subject=ben)
    assert (Inbox(ana).unread_by_tenant(), Inbox(ben).unread_count) == ({"globex": 1}, 1)


def test_key_is_found_in_the_subjects_tenant(ana, roof, asked):
    asked.send(ana, subject=roof, key=1)
    asked.send(ana, key=1, tenant="globex")
    asked.resolve("ok", key=1, subject=roof)
    assert [bool(item.answer) for item in Inbox(ana).page().items] == [False, True]
    asked.retract(key=1, subject=roof)
    assert [item.tenant.id for item in Inbox(ana).page().items] == ["globex"]
