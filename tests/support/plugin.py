"""Options and markers of a test run. Loaded before Django, so that it can choose the database."""

import gc
import json
import os
import secrets
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from scripts.programs import PROGRAMS, find_program
from tests.support.servers import Postgres, Redis

SERVERS = pytest.StashKey[dict]()
LEFT_OUT = pytest.StashKey[Counter]()

MARKERS = {
    "sqlite": "needs a run without --postgres",
    "postgres": "needs --postgres",
    "redis": "needs --redis",
    "browser": "needs Chromium",
    "nginx": "needs nginx",
    "npm": "needs npm",
    "pgbouncer": "needs PgBouncer",
    "postfix": "needs Postfix, and a run as root",
    "slow": "needs --slow",
}
FIXTURE_MARKERS = {
    "postgres_server": "postgres",
    "redis_server": "redis",
    "chromium": "browser",
    "node_modules": "npm",
}

URL_VARIABLES = {"postgres": "DATABASE_URL", "redis": "REDIS_URL"}
SITE_VARIABLES = {
    "DJANGO_SETTINGS_MODULE": "tests.support.settings",
    "DATABASE_URL": "",
    "REDIS_URL": "",
    "DEBUG": "off",
    "SECRET_KEY": secrets.token_urlsafe(50),
    "ALLOWED_HOSTS": "testserver,127.0.0.1,localhost",
    "SITE_URL": "http://testserver",
    "EMAIL_URL": "consolemail://",
    "VAPID_PRIVATE_KEY": secrets.token_urlsafe(32),
    "VAPID_SUBJECT": "mailto:tests@example.com",
    "PUSH_HOSTS": "localhost:*,127.0.0.1:*",
    "TRUSTED_PROXIES": "0",
    "WORKERS": "2",
}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run on a throwaway PostgreSQL server")
    parser.addoption("--redis", action="store_true", help="run with a throwaway Redis server")
    parser.addoption(
        "--slow", action="store_true", help="also install the project afresh, and run the chaos test"
    )
    parser.addoption("--unserved-report", help="write each test's unserved markers here, as JSON")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    """Set every variable that the site reads, so that no test can reach a developer's own services."""
    options = early_config.known_args_namespace
    state = tempfile.TemporaryDirectory(prefix="belfry-tests-")
    early_config.add_cleanup(state.cleanup)
    servers = early_config.stash[SERVERS] = {}
    for name, server in {"postgres": Postgres, "redis": Redis}.items():
        if getattr(options, name):
            if not find_program(name):
                raise pytest.UsageError(f"--{name} needs {PROGRAMS[name][0]}, which is not on PATH.")
            servers[name] = server()
            early_config.add_cleanup(servers[name].close)
    # Containers often turn the bytecode cache off, and each of some hundred processes would compile the project.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.update(SITE_VARIABLES, STATE_DIR=state.name)
    os.environ.update({URL_VARIABLES[name]: server.url for name, server in servers.items()})


def pytest_configure(config):
    for marker, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}; deselected otherwise")
    config.addinivalue_line("markers", "first: takes minutes in one process, so it starts before all others")
    config.addinivalue_line("markers", "last: takes the whole machine, so it runs after all others")
    # A terminated run then stops its servers, as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    served = {
        "sqlite": not config.option.postgres,
        "postgres": config.option.postgres,
        "redis": config.option.redis,
        "browser": find_program("browser"),
        "nginx": find_program("nginx"),
        "npm": find_program("npm"),
        "pgbouncer": find_program("pgbouncer"),
        "postfix": find_program("postfix") and os.geteuid() == 0,
        "slow": config.option.slow,
    }
    for item in items:
        for fixture in FIXTURE_MARKERS.keys() & item.fixturenames:
            item.add_marker(FIXTURE_MARKERS[fixture])

    yield

    lacks = {item: [m for m in MARKERS if not served[m] and item.get_closest_marker(m)] for item in items}
    config.stash[LEFT_OUT] = Counter(markers[0] for markers in lacks.values() if markers)
    if config.option.unserved_report and os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
        Path(config.option.unserved_report).write_text(
            json.dumps({item.nodeid: lacks[item] for item in items})
        )
    config.hook.pytest_deselected(items=[item for item in items if lacks[item]])
    items[:] = sorted((item for item in items if not lacks[item]), key=place_in_run)


def place_in_run(item):
    # The shared worker takes every job once it runs, so the tests that want it come after those that queue any.
    fixtures = item.fixturenames
    first, last = (bool(item.get_closest_marker(name)) for name in ("first", "last"))
    return last, "shared_worker" in fixtures, "shared_web" in fixtures, not first


def pytest_collection_finish():
    # The modules and tests stay until the end, so the garbage collector need not go through them again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_terminal_summary(terminalreporter, config):
    for marker, count in config.stash.get(LEFT_OUT, {}).items():
        terminalreporter.write_line(f"Left out {count} marked `{marker}`: {MARKERS[marker]}")
