"""Starts the servers, and has the two sides take turns."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from benchmarks import report
from benchmarks.figures import Row, Sample
from benchmarks.results import Results
from benchmarks.scenario import Function, Scenario
from config.state import BASE_DIR, new_vapid_key, state_path
from tests.support.servers import Postgres, Redis

PEER, PEER_VERSION = "django-notifications-community", "1.12.3"
DATA_SETS = ("fresh", "small", "uuid", "usual", "full", "usual site", "full site")
POSTGRES_SETTINGS = {"shared_buffers": "2GB", "max_wal_size": "8GB", "maintenance_work_mem": "512MB"}


def install_peer() -> Path:
    """Alone in a folder, since it has Belfry's import name. All else is shared, so the versions are equal."""
    folder = state_path("bench") / f"{PEER}-{PEER_VERSION}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
        subprocess.run([*pip, "--target", folder, f"{PEER}=={PEER_VERSION}"], check=True)
    return folder


class SideFailed(Exception):
    pass


class Player:
    """One side's process. benchmarks.player is its other end."""

    def __init__(self, function: Function | str, env: dict[str, str]) -> None:
        name = function if isinstance(function, str) else f"{function.__module__}.{function.__name__}"
        self.side = env["BENCH_SIDE"]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "benchmarks.player", name],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def begin_turn(self) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"\n")

    def end_turn(self) -> list[Sample] | None:
        """None once the scenario is over."""
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return [Sample(**sample | {"row": Row(**sample["row"])}) for sample in json.loads(line)]
        if self.process.wait():
            raise SideFailed(self.side)
        return None

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(self.process.pid).children(recursive=True)
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=10)
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.kill()
        self.process.wait()


class Runner:
    def __init__(self, form: str, results: Results, path: Path) -> None:
        self.results, self.path = results, path
        self.env = {
            "PATH": os.environ["PATH"],
            "DJANGO_SETTINGS_MODULE": "benchmarks.host.settings",
            "BENCH_FORM": form,
            "DEBUG": "0",
            "SECRET_KEY": secrets.token_urlsafe(50),
            "SITE_URL": "http://testserver",
            "ALLOWED_HOSTS": "127.0.0.1,testserver",
            "VAPID_PRIVATE_KEY": new_vapid_key(),
            "VAPID_SUBJECT": "mailto:bench@example.com",
            "PUSH_HOSTS": "127.0.0.1:*,localhost:*",
        }

    def run(self, database: str, scenarios: list[Scenario]) -> None:
        for data in DATA_SETS:
            if chosen := [scenario for scenario in scenarios if data in scenario.data]:
                self.run_on(database, data, chosen)

    def run_on(self, database: str, data: str, scenarios: list[Scenario]) -> None:
        with ExitStack() as stack:
            # New servers each time, so that no data set's clean-up runs into the next one's timings.
            redis = stack.enter_context(Redis())
            sides = ["belfry", "peer"] if any(scenario.peer for scenario in scenarios) else ["belfry"]
            urls = stack.enter_context(self.databases(database, sides))
            envs = [self.env_of(side, data) | {"DATABASE_URL": urls[side]} for side in sides]

            with self.step(f"{database}, {data} data: seeding") as players:
                module = "site_data" if data.endswith("site") else "data"
                players += [Player(f"benchmarks.{module}.seed", env) for env in envs]
                alternate(players, prepares=True)
            if self.results.failures[-1:] == [f"{database}, {data} data: seeding"]:
                return

            for scenario in scenarios:
                layer = {"REDIS_URL": redis.url} if scenario.redis else {}
                with self.step(f"{database}, {data} data: {scenario.name}") as players:
                    players += [Player(scenario.function, env | layer) for env in envs[: 1 + scenario.peer]]
                    samples = alternate(players, scenario.prepares)
                    figures = {s.row.name: self.results.add(database, s) for s in samples}
                    for figure in figures.values():
                        if figure.ours:
                            print(report.line(figure), flush=True)

    def env_of(self, side: str, data: str) -> dict[str, str]:
        path = [install_peer(), BASE_DIR] if side == "peer" else [BASE_DIR]
        env = self.env | {"BENCH_SIDE": side, "BENCH_DATA": data}
        if data.endswith("site"):
            env["DJANGO_SETTINGS_MODULE"] = "config.settings"
        return env | {"PYTHONPATH": os.pathsep.join(map(str, path))}

    @contextmanager
    def databases(self, database: str, sides: list[str]) -> Iterator[dict[str, str]]:
        if database == "sqlite":
            with tempfile.TemporaryDirectory(prefix="belfry-bench-") as folder:
                yield {side: f"sqlite:///{folder}/{side}.sqlite3" for side in sides}
            return
        with Postgres(durable=True, **POSTGRES_SETTINGS) as server:
            with psycopg.connect(server.url) as connection:
                full_version = connection.info.parameter_status("server_version") or ""
            self.results.versions["PostgreSQL"] = full_version.split()[0]
            yield {side: server.create_database(f"bench_{side}") for side in sides}

    @contextmanager
    def step(self, title: str) -> Iterator[list[Player]]:
        """Ends the players that are put in the list, and saves the results. A failure is noted, not raised."""
        print(title, flush=True)
        started = time.monotonic()
        players: list[Player] = []
        try:
            yield players
        except SideFailed as error:
            print(f"  FAILED in {error}, for the reason above.", flush=True)
            self.results.failures.append(title)
        finally:
            for player in players:
                player.close()
            self.results.seconds[title] = round(time.monotonic() - started, 1)
            self.results.save(self.path)


def alternate(players: list[Player], prepares: bool) -> list[Sample]:
    """Only one side works at a time. No sample counts unless both sides pass all of their checks."""
    samples: list[Sample] = []
    waiting = [player for player in players if player.end_turn() is not None]
    if prepares:
        for player in waiting:
            player.begin_turn()
        samples += [sample for player in waiting for sample in player.end_turn() or []]
    while waiting:
        player = waiting.pop(0)
        player.begin_turn()
        if (turn := player.end_turn()) is not None:
            samples += turn
            waiting.append(player)
    return samples
