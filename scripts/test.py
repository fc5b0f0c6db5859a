"""Runs the tests on SQLite, then on PostgreSQL and Redis where installed, and says what it left out."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scripts import npm
from scripts.programs import PROGRAMS, find_program

NO_TESTS_SELECTED = 5  # pytest's exit status


def plan_passes(in_full: bool) -> dict[str, list[str]]:
    """The second pass has the tests that need its servers. In full, it also repeats all that need no browser."""
    passes: dict[str, list[str]] = {"SQLite, no Redis": []}
    options = [f"--{server}" for server in ("postgres", "redis") if find_program(server)]
    if options:
        database = "PostgreSQL" if "--postgres" in options else "SQLite"
        chosen = "postgres or redis or slow or not browser" if in_full else "postgres or redis"
        passes[f"{database}, {'Redis' if '--redis' in options else 'no Redis'}"] = [*options, "-m", chosen]
    if in_full:
        [*passes.values()][-1].append("--slow")
    return passes


def run_pass(arguments: list[str]) -> tuple[int, dict[str, list[str]]]:
    """pytest's exit status, and for each test the markers that this pass could not serve."""
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "unserved.json")
        # One more than the cores, which uses the time in which a test waits for a server or a browser.
        processes = str(min((os.cpu_count() or 1) + 1, 4))
        pytest = [sys.executable, "-m", "pytest", "-q", "-n", processes, f"--unserved-report={report}"]
        status = subprocess.call([*pytest, *arguments])
        return status, json.loads(report.read_text()) if report.exists() else {}


def reasons_left_out(reports: list[dict[str, list[str]]]) -> Counter[str]:
    """Counts the tests that no pass ran."""
    served = {test for report in reports for test, markers in report.items() if not markers}
    unserved = {test: markers for report in reports for test, markers in report.items() if test not in served}
    return Counter(reason_for(markers) for markers in unserved.values())


def reason_for(markers: list[str]) -> str:
    if missing := [PROGRAMS[name][0] for name in markers if name in PROGRAMS and not find_program(name)]:
        return f"not installed: {', '.join(missing)}"
    if "postfix" in markers:
        return "Postfix starts only for root"
    if "slow" in markers:
        return "they are slow; `make test ARGS=--all` runs them"
    return f"no pass serves their markers ({', '.join(markers)})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest.")
    parser.add_argument("--all", action="store_true", help="both databases in full, and the slow tests")
    options, arguments = parser.parse_known_args()

    if find_program("npm"):
        npm.install()  # Here, so that parallel test processes do not each do it.

    statuses, reports = {}, []
    for name, pass_options in plan_passes(options.all).items():
        print(f"\n== Tests on {name} ==", flush=True)
        statuses[name], report = run_pass([*pass_options, *arguments])
        reports.append(report)

    print("\n== Summary ==")
    for name, status in statuses.items():
        print(f"{name}: {({0: 'passed', NO_TESTS_SELECTED: 'no tests selected'}).get(status, 'FAILED')}")
    left_out = [f"{count} tests ({reason})" for reason, count in reasons_left_out(reports).items()]
    for name, server in {"postgres": "PostgreSQL", "redis": "Redis"}.items():
        if not find_program(name):
            left_out.append(f"the pass on {server} (not installed: {PROGRAMS[name][0]})")
    print("\n".join(f"Left out: {what}" for what in left_out) or "Nothing was left out.")

    passed = set(statuses.values()) - {NO_TESTS_SELECTED} == {0}
    return 0 if passed and not (options.all and left_out) else 1


if __name__ == "__main__":
    sys.exit(main())
