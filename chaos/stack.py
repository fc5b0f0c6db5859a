"""The processes and services of one run, all on loopback."""

import json
import math
import secrets
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from tests.support.mail_server import MailServer
from tests.support.processes import output_of
from tests.support.push_service import PushService, trust
from tests.support.servers import Postgres, Redis
from tests.support.site import Web, Worker

DATABASE_ERRORS = (psycopg.OperationalError, sqlite3.OperationalError)

# Users, by their ids.
READERS = range(1, 13)  # each has three clients, and acts on their inbox
BUSY = range(1, 41)  # most small sends go to these, so that they collide
DOOMED = range(41, 241)  # deleted, one after another
REACHABLE = range(241, 541)  # each has a device, and gets mail


@dataclass(frozen=True)
class Options:
    seed: int
    database: str
    users: int = 12_000
    notifications: int = 105_000  # in large fan-outs alone
    rounds: int = 3  # of each fault that restarts no process
    pace: str = "quick"
    patience: float = 10  # seconds, for a client to catch up or a request to be answered
    broken: str = ""
    only: tuple[str, ...] = ()  # the faults to inject, if not all


class Stack(ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self.outages: list[list[float]] = []  # of the database, from and to

    def start(self, clusters: int = 2, **env: str) -> None:
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="belfry-chaos-")))
        self.push_service, self.mail = self.enter_context(PushService()), self.enter_context(MailServer())
        self.browsers = {user: self.push_service.subscribe() for user in REACHABLE}
        on_postgres = self.options.database == "postgres"
        self.postgres: Any = self.enter_context(Postgres()) if on_postgres else None
        self.redis: Any = self.enter_context(Redis()) if on_postgres else None
        # Every variable that the settings read, so that a run cannot reach a developer's own services.
        self.env = {
            "DJANGO_SETTINGS_MODULE": "chaos.host.settings",
            "STATE_DIR": str(self.scratch),
            "DATABASE_URL": self.postgres.url if self.postgres else "",
            "REDIS_URL": self.redis.url if self.redis else "",
            "EMAIL_URL": self.mail.url,
            "DEBUG": "off",
            "SECRET_KEY": secrets.token_urlsafe(50),
            "ALLOWED_HOSTS": "127.0.0.1",
            "SITE_URL": "http://127.0.0.1",
            "VAPID_PRIVATE_KEY": secrets.token_urlsafe(32),
            "VAPID_SUBJECT": "mailto:chaos@example.com",
            "PUSH_HOSTS": self.push_service.host,
            "WORKERS": "2",
            "CHAOS_PACE": self.options.pace,
            "CHAOS_BREAK": self.options.broken,
            **trust(),
            **env,
        }
        self.populate()
        self.webs = [Web(self.env, options=["--verbosity", "0"]) for _ in range(2)]
        self.clusters = [Worker(self.env) for _ in range(clusters)]
        self.processes = [*self.webs, *self.clusters]
        for process in self.processes:
            self.callback(process.close)
            process.start(wait=False)
        for process in self.processes:
            process.start()

    def populate(self) -> None:
        devices = [(user, browser.json) for user, browser in self.browsers.items()]
        wanted = self.scratch / "users.json"
        wanted.write_text(
            json.dumps({"users": self.options.users, "readers": [*READERS], "devices": devices})
        )
        output_of([sys.executable, "-m", "chaos.host.populate", str(wanted)], env=self.env)

    def query(self, text: str) -> list[Any]:
        """Straight to the database, with none of the app's code."""
        connection: Any = (
            psycopg.connect(self.postgres.url, autocommit=True)
            if self.postgres
            else sqlite3.connect(self.scratch / "db.sqlite3", timeout=20, isolation_level=None)
        )
        with closing(connection):
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else []

    def has(self, rows: str) -> bool:
        return bool(self.query(f"SELECT 1 FROM {rows} LIMIT 1"))

    def database_up_since(self) -> float:
        return self.outages[-1][1] if self.outages else 0

    def begin_outage(self) -> None:
        self.outages.append([time.monotonic(), math.inf])

    def end_outage(self) -> None:
        self.outages[-1][1] = time.monotonic()

    def keep_logs(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix=f"belfry-chaos-{self.options.database}-{self.options.seed}-"))
        for number, process in enumerate(filter(None, [*self.processes, self.postgres])):
            (folder / f"{number}-{type(process).__name__.lower()}.log").write_text(process.output)
        return folder
