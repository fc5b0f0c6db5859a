import json
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from notifications.inbox import sweep
from notifications.models import Delivery, InboxState, Job, LastRun, Reason
from tests.support.legacy import add_old_row, create_old_table
from tests.support.types.engine import Hello


@pytest.fixture(autouse=True)
def swept(db):
    sweep.note_sweep()


def status(*arguments):
    """What it printed, and the lines that made it fail."""
    output, failed = StringIO(), False
    try:
        call_command("notifications_status", *arguments, stdout=output)
    except CommandError:
        failed = True
    problems = [
        line.removeprefix("PROBLEM  ") for line in output.getvalue().splitlines() if "PROBLEM" in line
    ]
    if "--json" in arguments:
        problems = json.loads(output.getvalue())["problems"]
    assert failed == bool(problems)
    return output.getvalue(), "\n".join(problems)


def test_all_is_well(ana):
    Hello.send(ana)
    Hello.publish()
    output, problems = status()
    assert problems == ""
    for words in ("Worker: alive", "Jobs due: 1", "Wrong counts: 0 of 1"):
        assert words in output


def test_missing_worker():
    LastRun.objects.update(at=timezone.now() - timedelta(minutes=3))
    assert "gone or stuck" in status()[1]
    LastRun.objects.all().delete()
    assert "none has ever run" in status()[1]


def test_without_a_worker_nothing_that_waits_is_fine(ana, failed_push):
    failed_push(ana, Reason.DEVICE_GONE)
    Delivery.objects.filter(channel="email").update(due_at=timezone.now(), first_failed_at=timezone.now())
    LastRun.objects.all().delete()
    problems = status()[1]
    assert ("Deliveries due: 1" in problems, "Lane email: no worker" in problems) == (True, True)


def test_work_that_waits_too_long(ana, failed_push):
    failed_push(ana, Reason.DEVICE_GONE)
    Hello.publish()
    for model in (Job, Delivery):
        model.objects.exclude(due_at=None).update(due_at=timezone.now() - timedelta(minutes=10))
    assert [line.split(",")[0] for line in status()[1].splitlines()] == ["Jobs due: 1", "Deliveries due: 1"]
    assert status("--max-wait", "3600")[1] == ""


def test_failures_are_named(ana, failed_push, failed_job):
    failed_push(ana)
    failed_job()
    output, problems = status()
    assert len(problems.splitlines()) == 2
    assert "RuntimeError: No <b>audience</b> [2J" in output
    assert "1 by push (key_refused) 403" in output


def test_wrong_count_is_reported_and_left_alone(ana):
    Hello.send(ana)
    InboxState.objects.update(unread_count=5)
    for _ in range(2):
        assert "1 of 1 inboxes. Run `manage.py notifications_recount`" in status()[1]
    assert status("--skip-counts")[1] == ""


def test_old_table(ana):
    create_old_table()
    add_old_row(ana, "waved", actor=ana)
    assert "DROP TABLE" in status()[1]
