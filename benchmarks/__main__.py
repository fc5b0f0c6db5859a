"""Times Belfry beside django-notifications-community, and compares each figure with its target."""

import argparse
import os
import sys
import time
from importlib import import_module
from pathlib import Path

import django

from benchmarks import document, report
from benchmarks.results import Results
from benchmarks.runner import PEER, PEER_VERSION, Runner
from benchmarks.scenario import SCENARIOS, Scenario
from config.state import BASE_DIR, state_path
from scripts.programs import find_program

MODULES = ("writing", "reading", "live", "push", "digests", "scaling", "upkeep", "moving", "admin", "site")


def load_scenarios() -> dict[str, Scenario]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "benchmarks.host.settings"
    django.setup()
    for name in MODULES:
        import_module(f"benchmarks.scenarios.{name}")
    return {scenario.name: scenario for scenario in SCENARIOS}


def main() -> None:
    scenarios = load_scenarios()
    parser = argparse.ArgumentParser("make bench ARGS=...", description=__doc__)
    parser.set_defaults(form="full")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--quick", dest="form", action="store_const", const="quick", help="smaller sizes")
    form.add_argument("--smoke", dest="form", action="store_const", const="smoke", help="too small to time")
    parser.add_argument("--only", metavar="A,B", help=f"some of: {', '.join(scenarios)}")
    parser.add_argument("--database", choices=report.DATABASES, help="one database instead of both")
    parser.add_argument("--output", type=Path, help="the results file; by default a new one in var/bench/")
    parser.add_argument(
        "--write-docs",
        nargs="+",
        type=Path,
        metavar="RESULTS",
        help="time nothing: put these files in the docs",
    )
    options = parser.parse_args()

    if options.write_docs:
        if missing := [path for path in options.write_docs if not path.is_file()]:
            parser.error(f"there is no results file {missing[0]}")
        document.write([Results.load(path) for path in options.write_docs], BASE_DIR / "docs/performance.md")
        return

    left_out = {"on request", "unless quick"} if options.form == "quick" else {"on request"}
    usual = [name for name, scenario in scenarios.items() if scenario.runs not in left_out]
    names = options.only.replace(",", " ").split() if options.only else usual
    if unknown := [name for name in names if name not in scenarios]:
        parser.error(f"no scenario is called {unknown[0]}. Choose from: {', '.join(scenarios)}")
    databases = [options.database] if options.database else list(report.DATABASES)
    for program in ("redis", *(["postgres"] if "postgres" in databases else [])):
        if not find_program(program):
            parser.error(
                f"{program} is not installed. Redis is always needed; --database sqlite needs no more."
            )

    path = options.output or state_path("bench") / f"{options.form}-{time.strftime('%Y%m%d-%H%M%S')}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Without --output, which would put a local path into the docs.
    words = [] if options.form == "full" else [f"--{options.form}"]
    words += [f"--{name} {value}" for name in ("only", "database") if (value := getattr(options, name))]
    arguments = " ".join(words)
    results = Results.begin(f'make bench ARGS="{arguments}"' if arguments else "make bench")
    results.versions[PEER] = PEER_VERSION
    chosen = [scenario for name, scenario in scenarios.items() if name in names]
    runner = Runner(options.form, results, path)
    for database in databases:
        runner.run(database, [one for one in chosen if not one.once or database == databases[0]])

    print(f"\n{report.tables(results.figures)}\n\n{sum(results.seconds.values()):.0f} s. Saved in {path}")
    if results.failures:
        sys.exit("Failed:\n  " + "\n  ".join(results.failures))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. The results so far are saved.")
