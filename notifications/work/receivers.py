"""Sends the outgoing signals. In a worker each receiver gets a job of its own, so a bad one blocks no other work."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from asgiref.sync import async_to_sync
from django.dispatch import Signal

from notifications import signals
from notifications.db import host, transactions
from notifications.models import Job
from notifications.types import registry
from notifications.work import jobs, queue

in_worker = ContextVar("in_worker", default=False)


@contextmanager
def as_jobs() -> Iterator[None]:
    token = in_worker.set(True)
    try:
        yield
    finally:
        in_worker.reset(token)


def signal_after_commit(signal: Signal, notification_type: Any, keys: list[host.Key], **details: Any) -> None:
    if not signal.has_listeners(notification_type) or not (keys or details):
        return
    if not in_worker.get():
        user_ids = host.primary_keys(keys)
        transactions.after_commit(lambda: signal.send_robust(notification_type, user_ids=user_ids, **details))
        return
    [name] = [name for name, value in vars(signals).items() if value is signal]
    arguments = {"signal": name, "type": notification_type.name, "details": details}
    for receiver in connected(signal, notification_type):
        jobs.add(Job.Kind.SIGNAL, lane=f"receiver:{receiver}", users=keys, arguments=arguments)
    queue.wake()


def connected(signal: Signal, sender: Any) -> dict[str, Callable[..., object]]:
    """Give a signal's receivers by their dotted names. Django has no public way to call just one of them."""
    plain, awaited = signal._live_receivers(sender)
    found, uses = {}, Counter[str]()
    for one, call in zip([*plain, *awaited], [*plain, *map(async_to_sync, awaited)], strict=True):
        name = f"{one.__module__}.{getattr(one, '__qualname__', type(one).__name__)}"
        uses[name] += 1  # The methods of a class's instances share a name, and so do a function's closures.
        found[f"{name}#{uses[name]}" if uses[name] > 1 else name] = call
    return found


def call_receiver(batch: list[Job]) -> None:
    """Run the host's code, outside any transaction."""
    [job] = batch
    signal, sender = getattr(signals, job.arguments["signal"]), registry.declared[job.arguments["type"]]
    user_ids = host.primary_keys(job.users)
    if receiver := connected(signal, sender).get(job.receiver or ""):
        receiver(signal=signal, sender=sender, user_ids=user_ids, **job.arguments["details"])
    jobs.rows(batch).delete()


jobs.register(Job.Kind.SIGNAL, call_receiver)
