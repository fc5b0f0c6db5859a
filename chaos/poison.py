"""Poisons one cluster of two workers, and checks that the poison is bounded, is shown, and stops nothing else."""

import asyncio
import sys
import time
from collections import Counter
from dataclasses import replace
from functools import partial

from chaos.faults import eventually
from chaos.load import Load
from chaos.report import Report
from chaos.run import UNFINISHED, loaded
from chaos.stack import REACHABLE, Options, Stack
from tests.support.processes import output_of

MANNERS = ("raises", "hangs", "kills")
TYPES = {
    "audience": "bad_audience",
    "receiver": "bad_receiver",
    "channel": "bad_channel",
    "render": "bad_text",
    "links": "bad_text",
}
# As docs/promises.md says. A delivery that raises gets no more than these within the hasty pace's patience.
JOB_ATTEMPTS, DELIVERY_ATTEMPTS = 6, 8
COPIES = 3  # of each poison: more than there are workers
POISONED = REACHABLE[2::3][-COPIES:]  # They have no phone, so each gets one push.
TASK_TIMEOUT = 12  # seconds; a worker that waited it out would make the sound traffic late
ADMIN_PAGES = """
from django.contrib.auth.models import User
from django.test import Client
client = Client(headers={"host": "127.0.0.1"})
client.force_login(User.objects.create(pk=10**6, username="staff", is_staff=True, is_superuser=True))
for page in ("job", "delivery"):
    print(client.get(f"/admin/notifications/{page}/").content.decode())
"""


def run(options: Options, place: str, manner: str) -> Report:
    report, started = Report(options), time.monotonic()
    with Stack(options) as stack:
        stack.start(clusters=1, CHAOS_TASK_TIMEOUT=str(TASK_TIMEOUT))
        asyncio.run(drive(stack, report, place, manner))
        check(stack, report, place, manner)
        if report.violations:
            report.logs = str(stack.keep_logs())
    report.took("run", time.monotonic() - started)
    return report


async def drive(stack: Stack, report: Report, place: str, manner: str) -> None:
    (stack.scratch / "receiver").write_text(f"{place} {manner}")
    async with loaded(stack, report) as load:
        for copy, user in enumerate(POISONED):
            poison = replace(load.begin(), do="publish", type=TYPES[place], span=(user, user))
            await load.act(replace(poison, mark=f"{place} {manner} {copy}"))
            # Publishes that are applied together share one signal, and would make one copy.
            is_applied = partial(stack.has, f"belfry_notification WHERE user_id = {user}")
            if place == "receiver" and not await eventually(is_applied, stack.options.patience):
                report.violation("held up", f"inbox of user {user}")
        for user in range(REACHABLE[0], POISONED[0]):
            await sound_traffic(load, user)
            if report.violations or not any(map(stack.has, UNFINISHED)):
                return
            await asyncio.sleep(1)
        report.violation("never settled", "the poison is still being tried")


async def sound_traffic(load: Load, user: int) -> None:
    """Publish to one inbox, by push and by mail, and wait for all three."""
    stack, started = load.stack, time.monotonic()
    await load.act(replace(load.begin(), do="publish", type="alert", span=(user, user)))
    arrivals = {
        "inbox": lambda: stack.has(f"belfry_notification WHERE user_id = {user}"),
        "mail": lambda: any(f"{user}@example.com" in mail.recipients for mail in stack.mail.received),
        "push": lambda: stack.browsers[user].messages,
    }
    for channel, arrived in arrivals.items():
        # A delivery that shares a process or a batch with the poison can lose its lease with it.
        if not await eventually(arrived, stack.options.patience * (1 if channel == "inbox" else 6), 0.1):
            load.report.violation("held up", f"{channel} of user {user}")
        load.report.took(f"sound {channel}", time.monotonic() - started)


def check(stack: Stack, report: Report, place: str, manner: str) -> None:
    calls = Counter((stack.scratch / "calls").read_text().splitlines()).total()
    report.counts["calls of the poison"] = calls
    is_job = place in ("audience", "receiver")
    most = COPIES * (JOB_ATTEMPTS if is_job else DELIVERY_ATTEMPTS)
    if not COPIES < calls <= most:
        report.violation("attempts", f"{calls} calls, where {most} are the most")
    if titles := [title for user in POISONED for title in stack.browsers[user].titles]:
        report.violation("placeholder sent", f"pushed {titles}")
    manage = [sys.executable, "manage.py"]
    try:
        status = output_of([*manage, "notifications_status"], env=stack.env, status=1)
    except RuntimeError as error:
        status = str(error)
    if f"{'failed for good' if is_job else 'in the last 24 hours'}: {COPIES}." not in status:
        report.violation("not shown", status)
    pages = output_of([*manage, "shell", "-c", ADMIN_PAGES], env=stack.env)
    failed = stack.query(
        "SELECT id FROM belfry_" + ("job WHERE due_at IS NULL" if is_job else "delivery WHERE state = 4")
    )
    if len(failed) != COPIES or not all(f"/{id}/retry/" in pages for (id,) in failed):
        report.violation("not shown", f"the admin does not offer to retry {COPIES}")
