"""Prepares the database, then runs the site and its worker on 127.0.0.1 until Ctrl-C."""

import io
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import django
import psutil
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import OperationalError, connections

from config.state import kept_secret

HOST = "127.0.0.1"
SECONDS_TO_STOP = 5
MAX_FILES = 20_000


def chosen_port() -> int:
    text = os.environ.get("PORT", "").strip() or "8000"
    if not (text.isdecimal() and 0 < int(text) < 65536):
        sys.exit(f"PORT must be a number from 1 to 65535, not {text!r}.")
    port = int(text)
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = "is already in use" if is_listening(port) else f"cannot be used ({error.strerror})"
        sys.exit(f"Port {port} {reason}. Choose another, like this: PORT={port % 65535 + 1} make run")
    return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def prepare_database() -> str:
    """Returns the accounts to show."""
    from django_q.tasks import async_task  # It imports models.

    call_command("migrate", verbosity=0, skip_checks=False)
    accounts = io.StringIO()
    if settings.DEBUG:  # Their password is public, so they stay out of a real database.
        call_command("load_samples", stdout=accounts)
    accounts.write(f"\nAdmin: {settings.SITE_URL}/admin/\n  admin, password {admin_password()}\n")
    # django-q's scheduler starts 30 seconds late, and until a sweep has run the worker counts as not running.
    async_task("notifications.tasks.sweep")
    connections.close_all()
    return accounts.getvalue()


def admin_password() -> str:
    password = kept_secret("admin-password", lambda: secrets.token_hex(10))
    users = get_user_model().objects
    admin = users.filter(username__iexact="admin").first()
    if admin is None:
        users.create_superuser("admin", password=password)
    elif not admin.check_password(password):
        return "as you set it (see `manage.py changepassword`)"
    return password


def allow_many_files() -> None:
    """Each open stream is a file, and a shell allows as few as 256."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_FILES if hard == resource.RLIM_INFINITY else min(MAX_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def serve(port: int, greeting: str) -> None:
    allow_many_files()
    # With --port only 50 connections can wait, and clients that reconnect at once are stalled by TCP's retries.
    endpoint = f"tcp:port={port}:interface={HOST}:backlog=4096"
    # The last of such a storm wait for their turn longer than daphne's 5 seconds.
    options = ["--endpoint", endpoint, "--websocket_connect_timeout", "60", "--verbosity", "0"]
    daphne = ["-m", "daphne", *options, "config.asgi:application"]
    processes: dict[str, subprocess.Popen[bytes]] = {}
    try:
        for name, arguments in {"web server": daphne, "worker": ["manage.py", "qcluster"]}.items():
            processes[name] = subprocess.Popen([sys.executable, *arguments])
        greeted = False
        while True:
            time.sleep(0.1)
            for name, process in processes.items():
                if process.poll() is not None:
                    sys.exit(f"The {name} ended with status {process.returncode}, so Belfry stops.")
            if not greeted and is_listening(port):
                print(greeting, flush=True)
                greeted = True
    finally:
        stop(list(processes.values()))


def stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # An impatient second Ctrl-C must not leave orphans.
    descendants = psutil.Process().children(recursive=True)
    for process in processes:
        process.terminate()  # qcluster stops cleanly only when its parent process is the one asked.
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_TO_STOP)
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    port = chosen_port()
    os.environ["PYTHONUNBUFFERED"] = "1"  # Mail is printed at once, also into a pipe.
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    os.environ["SITE_URL"] = os.environ.get("SITE_URL") or f"http://{HOST}:{port}"
    try:
        django.setup()
        accounts = prepare_database()
    except (ImproperlyConfigured, CommandError) as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(f"The database cannot be used. Check DATABASE_URL.\n{error}")
    serve(port, f"\nBelfry is running at http://{HOST}:{port}/\n\n{accounts}\nCtrl-C stops it.\n")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
