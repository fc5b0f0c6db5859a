"""The processes and services of one run, all on loopback."""

import json
import logging
import math
import secrets
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from chaos.proxy import Proxy
from tests.support.apns_service import ApnsService
from tests.support.fcm_service import FcmService
from tests.support.mail_server import MailServer
from tests.support.processes import Process, output_of
from tests.support.push_service import PushService, trust
from tests.support.servers import Postgres, Redis
from tests.support.site import CeleryWorker, Web, Worker
from tests.support.vendors import WEBHOOK_SECRET, TwilioService, WebhookReceiver

DATABASE_ERRORS = (psycopg.OperationalError, sqlite3.OperationalError)

# Users, by their ids.
READERS = range(1, 13)  # each has three clients, and acts on their inbox
BUSY = range(1, 41)  # most small sends go to these, so that they collide
ASKED = range(13, 41)  # they race to answer
DOOMED = range(41, 241)  # deleted, one after another
REACHABLE = range(241, 541)  # each has a browser and gets mail, and two in three have a phone
STANDING_TEAMS = ("north", "south")  # of all who are reachable
STANDING_THING = "everything"  # four in five users watch it

# NOTIFICATIONS["WORKER"], by pace.
PACES: dict[str, dict[str, float]] = {
    "real": {},
    "quick": {"lease": 5, "first_retry": 0.1, "first_job_retry": 0.1, "first_pause": 0.1, "sweep_every": 1},
    # For poisons, which must use up all of their attempts.
    "hasty": {"lease": 3, "first_retry": 0.02, "first_job_retry": 0.005, "patience": 5, "sweep_every": 1},
}


@dataclass(frozen=True)
class Options:
    seed: int
    database: str
    queue: str
    users: int = 12_000
    notifications: int = 80_000  # in large fan-outs alone
    rounds: int = 2  # of each quick fault
    pace: str = "quick"
    patience: float = 10  # seconds, for a client to catch up or a request to be answered
    broken: str = ""
    verbose: bool = False
    only: tuple[str, ...] = ()  # the faults to inject, if not all


@dataclass
class Window:
    """A stretch of time, by `time.monotonic`, in which one service or all of them were affected."""

    start: float
    end: float = math.inf
    service: object = None


@contextmanager
def noted(windows: list[Window], service: object = None) -> Iterator[None]:
    windows.append(window := Window(time.monotonic(), service=service))
    try:
        yield
    finally:
        window.end = time.monotonic()


class Stack(ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self.timings = dict(PACES[options.pace])
        self.outages: list[Window] = []  # of the database
        self.lost_answers: list[Window] = []
        self.audited: set[str] = set()  # marks whose delivery log must agree with what arrived
        self.refused: set[str] = set()  # those of them that the mail server refused, so that they may fail

    def start(self, clusters: int = 2, **env: str) -> None:
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="belfry-chaos-")))
        self.start_services()
        on_postgres = self.options.database == "postgres"
        self.postgres: Any = self.enter_context(Postgres()) if on_postgres else None
        self.redis: Any = self.enter_context(Redis()) if on_postgres else None
        self.broker: Any = self.enter_context(Redis()) if self.options.queue != "django-q" else None
        self.env = self.environment() | env
        self.populate()
        # Only the first web process reaches PostgreSQL through the proxy.
        proxied = {}
        if self.postgres:
            self.proxy = self.enter_context(Proxy(self.postgres.port))
            proxied["DATABASE_URL"] = self.postgres.url_of("belfry", self.proxy.port)
        self.webs = [Web(self.env | own, options=["--verbosity", "0"]) for own in (proxied, {})]
        self.clusters = [self.new_cluster(number) for number in range(clusters)]
        self.processes = [*self.webs, *self.clusters]
        for process in self.processes:
            self.callback(process.close)
            process.start(wait=False)
        for process in self.processes:
            process.start()

    def new_cluster(self, number: int) -> Process:
        env = self.env | {"CHAOS_CLOCK": str(self.scratch / f"clock{number}")}
        return CeleryWorker(env, app="chaos.host.celery") if self.options.queue == "celery" else Worker(env)

    def start_services(self) -> None:
        logging.getLogger("mail.log").setLevel(logging.ERROR)  # aiosmtpd warns of its own code at each login.
        self.mail = self.enter_context(MailServer())
        self.https_services = [
            self.enter_context(service())
            for service in (PushService, FcmService, ApnsService, WebhookReceiver)
        ]
        self.push_service, self.fcm, self.apns, self.webhooks = self.https_services
        self.sms = self.enter_context(TwilioService())
        self.browsers = {user: self.push_service.subscribe() for user in REACHABLE}
        self.phones = {
            "fcm": {user: self.fcm.install() for user in REACHABLE[0::3]},
            "apns": {user: self.apns.install() for user in REACHABLE[1::3]},
        }

    def environment(self) -> dict[str, str]:
        """Give every variable that the settings read, so that a run cannot reach a developer's own services."""
        notifications = {"WORKER": self.timings, **self.fcm.settings, **self.apns.settings}
        return {
            "DJANGO_SETTINGS_MODULE": "chaos.host.settings",
            "STATE_DIR": str(self.scratch),
            "DATABASE_URL": self.postgres.url if self.postgres else "",
            "REDIS_URL": self.redis.url if self.redis else "",
            "EMAIL_URL": self.mail.login_url,
            "HTTPS_PROXY": "",
            "https_proxy": "",
            "DEBUG": "off",
            "SECRET_KEY": secrets.token_urlsafe(50),
            "ALLOWED_HOSTS": "127.0.0.1",
            "SITE_URL": "http://127.0.0.1",
            "VAPID_PRIVATE_KEY": secrets.token_urlsafe(32),
            "VAPID_SUBJECT": "mailto:chaos@example.com",
            "PUSH_HOSTS": self.push_service.host,
            "WORKERS": "2",
            "CHAOS_NOTIFICATIONS": json.dumps(notifications),
            "CHAOS_QUEUE": self.options.queue,
            "CHAOS_BROKER": self.broker.url if self.broker else "",
            "CHAOS_WEBHOOK_HOST": self.webhooks.host,
            "CHAOS_WEBHOOK_SECRET": WEBHOOK_SECRET,
            "CHAOS_TWILIO": f"{self.sms.url} {self.sms.account_sid} {self.sms.auth_token} {self.sms.sender}",
            "CHAOS_BREAK": self.options.broken,
            **trust(),
        }

    def populate(self) -> None:
        devices = [(user, browser.json) for user, browser in self.browsers.items()]
        for platform, tokens in self.phones.items():
            devices += [(user, {"platform": platform, "token": token}) for user, token in tokens.items()]
        teams = [(name, REACHABLE[0], REACHABLE[-1]) for name in STANDING_TEAMS]
        wanted = self.scratch / "users.json"
        wanted.write_text(
            json.dumps(
                {
                    "users": self.options.users,
                    "signed_in": [*BUSY],
                    "devices": devices,
                    "teams": teams,
                    "watchers": {STANDING_THING: self.standing_watchers},
                }
            )
        )
        output_of([sys.executable, "-m", "chaos.host.populate", str(wanted)], env=self.env)

    @property
    def standing_watchers(self) -> list[int]:
        return [user for user in range(1, self.options.users + 1) if user % 5]

    @property
    def lease(self) -> float:
        return self.timings.get("lease", 30)

    def query(self, text: str) -> list[Any]:
        """Ask the database directly, with none of the app's code."""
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

    def versions(self) -> dict[int, int]:
        return dict(self.query(f"SELECT user_id, version FROM belfry_inbox WHERE user_id <= {READERS[-1]}"))

    def database_up_since(self) -> float:
        return self.outages[-1].end if self.outages else 0

    def outage(self) -> AbstractContextManager[None]:
        """Note that the database cannot be reached in this block."""
        return noted(self.outages)

    def losing_answers(self, service: object = None) -> AbstractContextManager[None]:
        """Note that in this block a worker may fail to learn, or to record, that a message was accepted."""
        return noted(self.lost_answers, service)

    def keep_logs(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix=f"belfry-chaos-{self.options.database}-{self.options.seed}-"))
        for number, process in enumerate(filter(None, [*self.processes, self.postgres])):
            (folder / f"{number}-{type(process).__name__.lower()}.log").write_text(process.output)
        for table in ("job", "delivery", "lane"):
            unfinished = "" if table != "delivery" else "WHERE state <> 2 OR attempts > 1"
            rows = self.query(f"SELECT * FROM belfry_{table} {unfinished}")
            (folder / f"{table}.txt").write_text("\n".join(map(str, rows)))
        journal = self.query("SELECT id, finished, steps FROM journal ORDER BY id")
        (folder / "journal.txt").write_text("\n".join(map(str, journal)))
        return folder
