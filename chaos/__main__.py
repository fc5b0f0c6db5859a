import argparse
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from itertools import cycle
from multiprocessing import get_context

from chaos import faults, poison
from chaos.report import Report
from chaos.run import run
from chaos.stack import Options

DATABASES = ("postgres", "sqlite")
QUEUES = ("django-q", "celery", "django-q-redis")
# Each of host/breaks.py, with the violation that it must cause, and a fault that brings that out.
BREAKS = {
    "forgetful-jobs": ("lost", "kill_web_after_commit"),
    "repeated-chunks": ("duplicate", "empty_queue"),
    "careless-counts": ("wrong count", "empty_queue"),
    "ignored-rollbacks": ("never committed", "empty_queue"),
    "ignored-retractions": ("not withdrawn", "empty_queue"),
    "no-erasure": ("not erased", "empty_queue"),
    "open-tenants": ("not withdrawn", "empty_queue"),
    "racing-answers": ("not answered once", "freeze_redis"),
    "ignored-unwatches": ("wrongly told", "empty_queue"),
    "open-audiences": ("wrongly told", "empty_queue"),
    "narrow-watches": ("lost", "empty_queue"),
    "forgotten-keys": ("reply repeated", "empty_queue"),
    "forgotten-mails": ("reply repeated", "empty_queue"),
    "lost-replies": ("reply lost", "empty_queue"),
    "late-replies": ("reply not refused", "empty_queue"),
    "no-retries": ("not delivered", "fail_https"),
    "needless-retries": ("unexplained repeat", "empty_queue"),
    "deaf-streams": ("not converged", "empty_queue"),
    "eager-locks": ("host failed", "freeze_redis"),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make chaos", description="Test the promises of docs/promises.md.")
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=range(1, 8), help="they take each database and queue in turn")
    add("--real", type=int, nargs="*", default=[1], help="the seeds that keep the real leases and sweep (1)")
    add("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    add("--queues", nargs="+", choices=QUEUES, default=QUEUES)
    add(
        "--faults",
        nargs="+",
        choices=faults.NAMES,
        default=(),
        metavar="FAULT",
        help="only some: %(choices)s",
    )
    add("--parallel", type=int, default=1, help="runs at once (1)")
    add("--patience", type=float, default=10, help="seconds within which a client must catch up (10)")
    add("--verbose", action="store_true", help="print each fault and violation as it happens")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--short", action="store_true", help="the first seed only, with small fan-outs and short leases")
    mode("--break", dest="breaks", nargs="*", choices=BREAKS, help="break the app, and expect to be told")
    mode("--poison", nargs="*", choices=poison.TYPES, help="host code that raises, hangs or kills its worker")
    return parser.parse_args()


def runs(given: argparse.Namespace) -> Iterator[tuple[str, Callable[[], Report]]]:
    first = Options(given.seeds[0], given.databases[0], given.queues[0], only=tuple(given.faults))
    first = replace(first, patience=given.patience, verbose=given.verbose)
    small = replace(first, users=6_000, notifications=10_000, rounds=1)
    if given.breaks is not None:
        for name in given.breaks or BREAKS:
            yield (
                name,
                partial(
                    run,
                    replace(
                        small, users=2_000, notifications=3_000, broken=name, only=BREAKS[name][1:], rounds=3
                    ),
                ),
            )
    elif given.poison is not None:
        for place in given.poison or poison.TYPES:
            for manner in poison.MANNERS:
                yield f"{place} {manner}", partial(poison.run, replace(small, pace="hasty"), place, manner)
    elif given.short:
        for database, queue in zip(given.databases, cycle(given.queues)):
            yield (
                f"seed {first.seed} on {database} and {queue}",
                partial(run, replace(small, database=database, queue=queue)),
            )
    else:
        for seed, database, queue in zip(given.seeds, cycle(given.databases), cycle(given.queues)):
            pace = "real" if seed in given.real else "quick"
            # At the real pace, a fault often has to wait for a sweep.
            options = replace(
                first, seed=seed, database=database, queue=queue, pace=pace, rounds=1 if pace == "real" else 2
            )
            yield f"seed {seed} on {database} and {queue}, {pace} pace", partial(run, options)


def has_passed(report: Report) -> bool:
    broken = report.options.broken
    return BREAKS[broken][0] in report.violations if broken else not report.violations


def figures(injected: Counter[str], counts: Counter[str], longest: dict[str, float]) -> str:
    parts = [f"{injected.total()} faults"] if injected else []
    parts += [f"{count:,} {name}" for name, count in sorted(counts.items())]
    return ", ".join(parts + [f"{name} {seconds:.1f} s" for name, seconds in sorted(longest.items())])


def processes(count: int) -> ProcessPoolExecutor:
    # A terminated run then stops its servers, as an interrupted one does.
    handling = signal.SIGTERM, signal.default_int_handler
    return ProcessPoolExecutor(count, get_context("spawn"), signal.signal, handling, max_tasks_per_child=1)


def main() -> int:
    given, reports = parse(), []
    # A run at the real pace mostly waits, so those go beside the others.
    with processes(given.parallel) as pool, processes(1) as beside:
        names = {(beside if "real pace" in name else pool).submit(call): name for name, call in runs(given)}
        for future in as_completed(names):
            reports.append(report := future.result())
            verdict = ("caught" if report.options.broken else "ok") if has_passed(report) else "FAILED"
            print(f"{verdict}: {names[future]}: {figures(report.faults, report.counts, report.longest)}")
            print(report.findings(), flush=True)
    total = Report(reports[0].options)
    for report in reports:
        total.faults += report.faults
        total.counts += report.counts
        for name, seconds in report.longest.items():
            total.took(name, seconds)
    for name, count in sorted(total.faults.items()):
        print(f"{count:5} {name}")
    passed = sum(map(has_passed, reports))
    print(f"{passed} of {len(reports)} passed: {figures(total.faults, total.counts, total.longest)}")
    return passed != len(reports)


if __name__ == "__main__":
    sys.exit(main())
