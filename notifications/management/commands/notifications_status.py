import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import Any, NamedTuple

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import DEFAULT_DB_ALIAS, DatabaseError
from django.db.models import Count, Min
from django.utils import timezone

from notifications.checks import check_contents
from notifications.db import host, sql
from notifications.delivery import outbox
from notifications.inbox import counts
from notifications.models import Delivery, InboxState, Job
from notifications.monitoring import render_check, statistics
from notifications.monitoring.health import Health, health
from notifications.monitoring.render_check import Fault, Rendered
from notifications.work import queue

JOBS_SHOWN, WORDINGS_SHOWN = 5, 20
FAULTS = {
    Fault.RAISES: "its payload, text or links raised an error, which is in the log",
    Fault.UNDECLARED: "no code declares this type",
}


class Finding(NamedTuple):
    fine: bool
    words: str


class Command(BaseCommand):
    help = "Say whether a worker is alive, what waits, what failed and whether counts agree. Exits with 1 on a problem."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--max-wait", type=int, default=300, metavar="SECONDS", help="how long due work may wait (300)"
        )
        parser.add_argument("--skip-counts", action="store_true", help="leave out the pass over every inbox")
        parser.add_argument("--json", action="store_true", help="print the figures of the admin's overview")

    def handle(self, *args: Any, max_wait: int, skip_counts: bool, **options: Any) -> None:
        problems = []
        try:
            now, faults = health(), render_check.faults()
            for fine, words in findings(now, faults, max_wait, skip_counts):
                problems += [] if fine else [words]
                if not options["json"]:
                    mark = self.style.SUCCESS("ok     ") if fine else self.style.ERROR("PROBLEM")
                    self.stdout.write(f"{mark}  {words}".replace("\n", "\n           "))
                    self.stdout.flush()
            if options["json"]:
                report = {"ok": not problems, "problems": problems, **figures(now, faults)}
                self.stdout.write(json.dumps(report, cls=DjangoJSONEncoder))
        except DatabaseError as error:
            raise CommandError(f"The database cannot be read. Is it up, and migrated? {error}") from None
        if problems:
            raise CommandError(f"Problems: {len(problems)}.")


def figures(now: Health, faults: list[Rendered]) -> dict[str, Any]:
    daily = statistics.daily()

    def named(totals: dict[Any, list[int]]) -> dict[str, Any]:
        return {str(key): dict(zip(statistics.TOTALS, sums, strict=True)) for key, sums in totals.items()}

    return {
        **asdict(now),
        "faults": [{"type": one.event.type, "event": one.event.pk, "fault": one.fault} for one in faults],
        "counted_at": daily.counted_at,
        "days": named(daily.by_day()),
        "types": named(daily.by_type()),
    }


def findings(now: Health, faults: list[Rendered], max_wait: int, skip_counts: bool) -> Iterator[Finding]:
    yield worker(now)
    yield waiting("Jobs", now.due_jobs, now.lag_seconds, max_wait, now.worker_alive)
    yield waiting("Deliveries", now.due_deliveries, now.delivery_lag_seconds, max_wait, now.worker_alive)
    yield from troubled_lanes(now)
    yield failed_jobs(now)
    yield failed_deliveries()
    yield texts(faults)
    yield unused_wordings()
    for message in check_contents(databases=[DEFAULT_DB_ALIAS]):
        yield Finding(message.is_silenced(), listed(f"{message.msg} {message.hint}"))
    if not skip_counts:
        yield wrong_counts()


def worker(now: Health) -> Finding:
    start = f"Start `{queue.current_runner().command}`"
    if now.swept_at is None:
        return Finding(False, f"Worker: none has ever run. {start}, and give it a minute.")
    last = f"its last sweep was {(timezone.now() - now.swept_at).total_seconds():.0f} s ago"
    if now.worker_alive:
        return Finding(True, f"Worker: alive, {last}.")
    return Finding(False, f"Worker: gone or stuck, {last}. {start}.")


def waiting(what: str, count: int, seconds: float, max_wait: int, worker_alive: bool) -> Finding:
    oldest = f", the oldest for {seconds:.0f} s" if count else ""
    return Finding(not count or (worker_alive and seconds <= max_wait), f"{what} due: {count}{oldest}.")


def troubled_lanes(now: Health) -> Iterator[Finding]:
    for name, lane in now.lanes.items():
        if lane.paused or lane.retrying:
            state = "paused" if lane.paused else "running" if now.worker_alive else "no worker"
            words = f"Lane {name}: {state}, with {lane.waiting} waiting and {lane.retrying} retrying."
            yield Finding(state == "running", listed(words, lane.error))


def failed_jobs(now: Health) -> Finding:
    erring = Job.objects.exclude(error="").defer("users", "excluded").order_by("-pk")
    lines = [f"{job}: {job.error}" for job in erring.filter(due_at=None)[:JOBS_SHOWN]]
    lines += [
        f"{job}, which will be tried again: {job.error}" for job in erring.exclude(due_at=None)[:JOBS_SHOWN]
    ]
    return Finding(not now.failed_jobs, listed(f"Jobs that failed for good: {now.failed_jobs}.", *lines))


def failed_deliveries() -> Finding:
    since = timezone.now() - timedelta(days=1)
    failed = Delivery.objects.filter(state=Delivery.State.FAILED, finished_at__gte=since)
    found = (
        failed.values_list("channel", "reason")
        .annotate(count=Count("pk"), sample=Min("detail"))
        .order_by("-count")
    )
    lines = [f"{count} by {channel} ({reason}) {sample}" for channel, reason, count, sample in found]
    heading = f"Deliveries that failed in the last 24 hours: {sum(count for _, _, count, _ in found)}."
    return Finding(all(reason in outbox.NO_FAULT for _, reason, _, _ in found), listed(heading, *lines))


def wrong_counts() -> Finding:
    checked = wrong = 0
    for users in sql.each_chunk(InboxState.objects.all()):
        checked += len(users)
        wrong += len(counts.miscounted([host.key(user) for user in users]))
    fix = " Run `manage.py notifications_recount`." if wrong else ""
    return Finding(not wrong, f"Wrong counts: {wrong} of {checked} inboxes.{fix}")


def texts(faults: list[Rendered]) -> Finding:
    lines = [f"{one.event}: {FAULTS[one.fault]}." for one in faults if one.fault]
    # A type may have been retired on purpose.
    fine = all(one.fault == Fault.UNDECLARED for one in faults)
    return Finding(fine, listed(f"Types with a recent event that cannot be shown: {len(faults)}.", *lines))


def unused_wordings() -> Finding:
    unused = render_check.unused_wordings()
    lines = [
        f"{name}.{field} in {language!r}{f' for the tenant {tenant!r}' if tenant else ''}: {why}"
        for (tenant, name, language, field), why in list(unused.items())[:WORDINGS_SHOWN]
    ]
    return Finding(
        not unused,
        listed(f"Wordings that the code no longer fits, and that are not shown: {len(unused)}.", *lines),
    )


def listed(*lines: str) -> str:
    """Join lines without their control codes, since an error may quote a remote server or a user."""
    return "\n".join("".join(char if char.isprintable() else " " for char in line).strip() for line in lines)
