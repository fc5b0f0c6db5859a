"""No error in a type's code takes a page down. Types that cannot be shown are reported, though reading records none."""

import pytest

from notifications import Inbox
from notifications.inbox import sweep
from notifications.models import Event
from tests.admin.pages import url, words
from tests.admin.test_status import status
from tests.support.types.admin import Invoiced
from tests.support.types.engine import Hello


@pytest.fixture
def reports(boss, ana):
    """`reports()`: what the command printed, its problems, and the admin's overview."""
    sweep.note_sweep()
    Hello.send(ana, actor=ana)
    Invoiced.send(ana, payload={"amount": 7}, key="first")
    Invoiced.send(ana, payload={"amount": 8})
    return lambda: (*status(), boss.get(url("overview_changelist")).text)


@pytest.mark.parametrize("method", ["render", "links"])
def test_code_that_raises_is_reported_until_its_event_is_retracted(reports, monkeypatch, method):
    sound = getattr(Invoiced, method)
    monkeypatch.setattr(
        Invoiced, method, lambda self, item: 1 / (item.payload["amount"] - 7) and sound(self, item)
    )
    bad = Event.objects.get(key="first")
    output, problems, page = reports()
    assert problems == "Types with a recent event that cannot be shown: 1."
    assert f"{bad}: its payload, text or links raised" in output
    assert f">{bad}</a>" in page

    Invoiced.retract(key="first")
    _output, problems, page = reports()
    assert problems == ""
    assert "Cannot be shown" not in page


def test_retired_type_is_listed_but_is_no_problem(reports):
    Event.objects.filter(type="invoiced").update(type="retired")
    output, problems, page = reports()
    assert problems == ""
    assert f"{Event.objects.last()}: no code declares" in output
    assert "No code declares this type" in page


@pytest.mark.parametrize("method", ["__init__", "render"])
def test_every_page_outlives_an_error_in_a_types_code(reports, boss, ana, monkeypatch, method):
    item = Inbox(ana).page().items[0]
    monkeypatch.setattr(Invoiced, method, lambda *arguments: 1 / 0)
    for name in ("topics", "in_preferences", "should_deliver", "email_context", "audience"):
        monkeypatch.setattr(Invoiced, name, lambda *arguments: pytest.fail("The admin has no need of this."))
    for path in [
        url("overview_changelist"),
        url("event_changelist"),
        url("event_change", Event.objects.last().pk),
        url("inboxstate_change", ana.pk),
        url("inboxstate_notification", ana.pk, item.id),
        url("declaredtype_change", "invoiced"),
    ]:
        page = words(boss.get(path))
        assert "Its code raised an error" in page, path
        # The type that comes after it is still shown.
        if path in (url("event_changelist"), url("inboxstate_change", ana.pk)):
            assert "Ana says hello" in page
    assert boss.get(url("declaredtype_mail", "invoiced")).status_code == 404
    for path in (url("declaredtype_changelist"), url("delivery_changelist") + "?state=all"):
        assert "invoiced" in words(boss.get(path))
    assert "cannot be shown" in status()[1]
