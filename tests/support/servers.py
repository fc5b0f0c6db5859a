"""Throwaway PostgreSQL and Redis servers on loopback. Needs no pytest or Django."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from uuid import uuid4

import psycopg

from scripts.programs import PROGRAMS, find_program
from tests.support.processes import Process, free_port


def require_program(marker):
    if program := find_program(marker):
        return program
    raise FileNotFoundError(f"{PROGRAMS[marker][0]} is not installed, or not on PATH.")


class Postgres(Process):
    """A new cluster with one empty database, at `url`. Its data survives `stop()` and `kill()`.

    It does not wait for the disk unless `durable`. Other keywords are server settings.
    """

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def __init__(self, port=None, *, durable=False, **settings):
        self.programs = require_program("postgres").resolve().parent
        self.directory = Path(tempfile.mkdtemp(prefix="belfry-postgres-"))
        port = port or free_port()
        self.url = self.url_of("belfry", port)
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(self.directory, user)
        speed = {} if durable else {"fsync": "off", "full_page_writes": "off"}
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": port,
            "unix_socket_directories": "",
            "max_connections": 200,
            **speed,
            **settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [self.programs / "postgres", "-D", self.directory, *options]
        super().__init__(command, cwd=self.directory, port=port, user=user)

    def url_of(self, database, port=None):
        return f"postgres://postgres@127.0.0.1:{port or self.port}/{database}"

    def create_database(self, name):
        """Add an empty database, and return its URL."""
        with psycopg.connect(self.url_of("postgres"), autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{name}"')
        return self.url_of(name)

    def start(self, wait=True):
        if (self.directory / "PG_VERSION").exists():
            return super().start(wait)
        locale = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"
        options = [
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            f"--locale={locale}",
            "--no-sync",
        ]
        initdb = [self.programs / "initdb", *options, self.directory]
        subprocess.run(initdb, cwd=self.directory, user=self.user, stdout=subprocess.DEVNULL, check=True)
        super().start()
        self.create_database("belfry")
        return self

    def is_ready(self):
        try:
            psycopg.connect(self.url_of("postgres"), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def close(self):
        self.stop()  # Unlike a kill, this frees its shared memory.
        super().close()
        shutil.rmtree(self.directory, ignore_errors=True)


class Redis(Process):
    """A server at `url` that keeps nothing on disk."""

    def __init__(self, port=None):
        port = port or free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        command = [require_program("redis"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        super().__init__(command, cwd=tempfile.gettempdir(), port=port)


def empty_database(servers, folder):
    """The URL of a new database for another project: on the run's PostgreSQL if it has one, else in `folder`."""
    if "postgres" in servers:
        return servers["postgres"].create_database(f"host_{uuid4().hex}")
    return f"sqlite:///{folder / 'db.sqlite3'}"
