"""Times Belfry beside the packages that a project would use in its place."""

import argparse
import os
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

import django

from benchmarks import document, libraries, report
from benchmarks.results import Results
from benchmarks.runner import Runner
from benchmarks.scenario import SCENARIOS, Scenario
from config.state import BASE_DIR, state_path
from scripts.programs import find_program

MODULES = (
    *("fan_out", "writing", "reading", "live", "push", "mail", "workers", "fairness"),
    *("features", "watching", "upkeep", "admin", "monitoring", "site", "day"),
)


def load_scenarios() -> dict[str, Scenario]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "benchmarks.host.settings"
    django.setup()
    for name in MODULES:
        import_module(f"benchmarks.scenarios.{name}")
    return {scenario.name: scenario for scenario in SCENARIOS}


def new_parser(scenarios: dict[str, Scenario]) -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        given = text.lower().replace(",", " ").split()
        if unknown := [name for name in given if name not in scenarios]:
            known = ", ".join(scenarios)
            raise argparse.ArgumentTypeError(f"no scenario is called {unknown[0]}. Choose from: {known}")
        return given

    def commit(revision: str) -> str:
        if found := libraries.commit_of(revision):
            return found
        raise argparse.ArgumentTypeError(f"git knows no revision {revision} here")

    parser = argparse.ArgumentParser("make bench ARGS=...", description=__doc__)
    parser.set_defaults(form="full")
    add, form = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    form("--quick", dest="form", action="store_const", const="quick", help="a tenth of the sizes")
    form("--smoke", dest="form", action="store_const", const="smoke", help="too small to time")
    add("--only", type=names, metavar="A,B", help=f"some of: {', '.join(scenarios)}")
    add("--skip", type=names, metavar="A,B", default=[], help="leave these out")
    add("--database", choices=report.DATABASES, help="every scenario that can run on this one")
    add("--against", type=commit, metavar="REVISION", help="also time fan-out beside this git revision")
    add("--rate", type=int, help="actions a second in the day; by default it finds a rate itself")
    add("--output", type=Path, help="the results file; by default a new one in var/bench/")
    add("--install", action="store_true", help="time nothing: install the other packages")
    add("--write-docs", nargs="+", type=Path, metavar="RESULTS", help="time nothing: put these in the docs")
    return parser


def choose(scenarios: dict[str, Scenario], options: argparse.Namespace) -> dict[str, list[Scenario]]:
    """Give the scenarios to run, by database."""
    wanted = [
        scenario
        for name, scenario in scenarios.items()
        if (name in options.only if options.only else not scenario.on_request)
        and name not in options.skip
        and (options.against or scenario.beside != "earlier")
    ]
    on_sqlite = ("always", "on request") if options.database else ("always",)
    chosen = {"postgres": wanted, "sqlite": [one for one in wanted if one.sqlite in on_sqlite]}
    return {name: some for name, some in chosen.items() if some and options.database in (None, name)}


def command_of(options: argparse.Namespace) -> str:
    """Spell the command for the docs, without --output, which would put a local path there."""
    words = [] if options.form == "full" else [f"--{options.form}"]
    for name in ("only", "skip", "database", "against", "rate"):
        if value := getattr(options, name):
            words.append(f"--{name} {','.join(value) if isinstance(value, list) else value}")
    return f'make bench ARGS="{" ".join(words)}"' if words else "make bench"


def main() -> None:
    scenarios = load_scenarios()
    parser = new_parser(scenarios)
    options = parser.parse_args()
    if options.install:
        for library in libraries.LIBRARIES.values():
            if library.package:
                print(libraries.install(library))
        return
    if options.write_docs:
        if missing := [path for path in options.write_docs if not path.is_file()]:
            parser.error(f"there is no results file {missing[0]}")
        document.write([Results.load(path) for path in options.write_docs], BASE_DIR / "docs/performance.md")
        return

    if not (chosen := choose(scenarios, options)):
        parser.error("that leaves nothing to run. `earlier` needs --against, and some scenarios PostgreSQL.")
    for program in ("redis", *(["postgres"] if "postgres" in chosen else [])):
        if not find_program(program):
            parser.error(
                f"{program} is not installed. Redis is always needed; --database sqlite needs no more."
            )

    path = options.output or state_path("bench") / f"{options.form}-{time.strftime('%Y%m%d-%H%M%S')}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    results = Results.begin(command_of(options))
    env = {
        "BENCH_FORM": options.form,
        "BENCH_AGAINST": options.against or "",
        "BENCH_RATE": str(options.rate or 0),
    }
    Runner(results, path, env).run(chosen)

    print(f"\n{report.tables(results.figures)}\n\n{results.total_seconds:.0f} s. Saved in {path}")
    if results.failures:
        sys.exit("Failed:\n  " + "\n  ".join(results.failures))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A terminated run then stops its servers too.
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. The results so far are saved.")
