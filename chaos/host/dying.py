"""Lets a process kill itself at a moment that cannot be hit from outside: between a commit and its hooks."""

import os
import signal
from contextlib import suppress

from django.conf import settings
from django.db import transaction
from django.dispatch import receiver

from notifications.store import ledger


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def die_at_commit_if_asked(role: str) -> None:
    """The request is a file, which only one process can remove."""

    def hook() -> None:
        with suppress(FileNotFoundError):
            (settings.SCRATCH / f"die-{role}").unlink()  # type: ignore[misc]
            die()

    transaction.on_commit(hook)


@receiver(ledger.changed)
def in_a_worker(**kwargs: object) -> None:
    if os.environ.get("BELFRY_PROCESS") != "web":
        die_at_commit_if_asked("worker")
