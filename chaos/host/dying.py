"""Lets a process kill itself at a moment that cannot be hit from outside: between a commit and its hooks."""

import os
import signal
from contextlib import suppress

from django.conf import settings
from django.db import transaction
from django.dispatch import receiver

from notifications.inbox import counts


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def die_if_asked() -> None:
    """The request is a file, which only one process can remove."""
    with suppress(FileNotFoundError):
        (settings.SCRATCH / "die").unlink()  # type: ignore[misc]
        die()


@receiver(counts.changed)
def watch_workers(**kwargs: object) -> None:
    if os.environ.get("BELFRY_PROCESS") != "web":
        transaction.on_commit(die_if_asked)
