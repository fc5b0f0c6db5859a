"""No type's code can take a page down. Types that cannot be shown are reported, though reading records nothing."""

import os
import re
import signal
import sys
import threading

import psutil
import pytest
from django.contrib.auth import get_user_model

from notifications import Inbox
from notifications.admin.base import BaseAdmin
from notifications.inbox import sweep
from notifications.management.commands.notifications_status import Command
from notifications.models import Event
from notifications.monitoring.render_check import Call, Fault, Isolation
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


@pytest.fixture
def impatient(monkeypatch):
    for owner in (BaseAdmin, Command):
        monkeypatch.setattr(owner, "isolation", Isolation(call_seconds=0.3))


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


@pytest.mark.usefixtures("impatient")
def test_render_that_hangs_is_reported_and_not_waited_for(reports, monkeypatch):
    monkeypatch.setattr(Invoiced, "render", lambda self, item: threading.Event().wait())
    output, problems, page = reports()
    assert problems
    assert f"{Event.objects.last()}: its text or links did not return" in output
    assert "Its code did not return" in page


def test_retired_type_is_listed_but_is_no_problem(reports):
    Event.objects.filter(type="invoiced").update(type="retired")
    output, problems, page = reports()
    assert problems == ""
    assert f"{Event.objects.last()}: no code declares" in output
    assert "No code declares this type" in page


@pytest.mark.parametrize(
    ("method", "code", "fault"),
    [
        ("__init__", lambda *arguments: 1 / 0, Fault.RAISES),
        ("links", lambda *arguments: sys.exit(), Fault.KILLS),
        ("render", lambda *arguments: os.kill(os.getpid(), signal.SIGKILL), Fault.KILLS),
        # No thread could outlast this one, which holds the interpreter's lock.
        ("render", lambda *arguments: re.match("(a+)+$", "a" * 99 + "b"), Fault.HANGS),
    ],
)
def test_every_page_outlives_a_types_code(request, reports, boss, ana, monkeypatch, method, code, fault):
    if fault == Fault.HANGS:
        request.getfixturevalue("impatient")
    item, children = Inbox(ana).page().items[0], psutil.Process().children()
    monkeypatch.setattr(Invoiced, method, code)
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
        assert str(fault.label) in page, path
        # The type that comes after it is still shown.
        if fault != Fault.HANGS and path in (url("event_changelist"), url("inboxstate_change", ana.pk)):
            assert "Ana says hello" in page
    assert boss.get(url("declaredtype_mail", "invoiced")).status_code == 404
    for path in (url("declaredtype_changelist"), url("delivery_changelist") + "?state=all"):
        assert "invoiced" in words(boss.get(path))
    assert "cannot be shown" in status()[1]
    assert psutil.Process().children() == children


def test_a_types_code_may_query_without_harming_our_connection(transactional_db, ana):
    names = get_user_model().objects.values_list("username", flat=True)
    assert Isolation().run([Call("reads", lambda: list(names.all()))]) == [["ana"]]
    assert list(names.all()) == ["ana"]


def test_many_types_that_hang_share_one_deadline():
    calls = [Call(f"type {number}", threading.Event().wait) for number in range(1_000)]
    results = Isolation(call_seconds=0.05, total_seconds=0.2).run(calls)
    assert (results[0], results[-1]) == (Fault.HANGS, Fault.UNTRIED)


def test_without_fork_an_error_is_still_contained(monkeypatch):
    monkeypatch.delattr(os, "fork")
    calls = [Call("raises", lambda: 1 / 0), Call("sound", lambda: 7)]
    assert Isolation().run(calls) == [Fault.RAISES, 7]
