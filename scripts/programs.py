"""Finds the programs that some tests need."""

import os
import shutil
from pathlib import Path

# A test marker, and the names that its program goes by.
PROGRAMS = {
    "postgres": ["initdb"],
    "redis": ["redis-server", "valkey-server"],
    "browser": ["chromium", "chromium-browser", "google-chrome"],
    "nginx": ["nginx"],
    "npm": ["npm"],
    "pgbouncer": ["pgbouncer"],
    "postfix": ["postconf"],
}


def find_program(marker: str) -> Path | None:
    # Debian keeps PostgreSQL's server programs, nginx, PgBouncer and Postfix off a user's PATH.
    unlisted = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
    path = os.pathsep.join([*os.get_exec_path(), *map(str, unlisted)])
    found = (shutil.which(name, path=path) for name in PROGRAMS[marker])
    return next((Path(program) for program in found if program), None)
