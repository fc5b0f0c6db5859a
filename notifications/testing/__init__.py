"""For a host's tests. Both work in a `django.test.TestCase`, where a `send` shows at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

from notifications.db import transactions
from notifications.public import lazy
from notifications.types.arguments import Draft
from notifications.types.base import Address, BaseType

__all__ = ["Sent", "capture", "run_jobs"]


class TestCaseCommits(transactions.Commits):
    """A TestCase's transaction never commits, so the end of each of our own blocks stands in for the commit.

    Django has no public way to tell that transaction from the host's, or to run only our hooks.
    """

    def is_awaited(self, using: str) -> bool:
        blocks: list[Any] = connections[using].atomic_blocks
        return bool(blocks) and not blocks[0]._from_testcase

    @contextmanager
    def around_our_block(self) -> Iterator[None]:
        earlier = len(connection.run_on_commit)
        yield
        if self.is_at_top(DEFAULT_DB_ALIAS):
            hooks, connection.run_on_commit[earlier:] = connection.run_on_commit[earlier:], []
            for _, hook, _ in hooks:
                hook()

    def is_at_top(self, using: str) -> bool:
        blocks: list[Any] = connections[using].atomic_blocks
        return bool(blocks) and blocks[-1]._from_testcase

    def then(self, action: Callable[[], object], using: str) -> None:
        waiting = [action]

        def hook() -> None:
            # Once only: both `run_waiting_hooks` and Django's captureOnCommitCallbacks may call it.
            if waiting:
                waiting.pop()()

        transaction.on_commit(hook, using, robust=True)

    def run_waiting_hooks(self) -> None:
        """Run what we left inside the host's own `atomic` blocks."""
        if not self.is_awaited(DEFAULT_DB_ALIAS):
            for _, hook, _ in list(connection.run_on_commit):
                if getattr(hook, "__module__", None) == __name__:
                    hook()


def install() -> TestCaseCommits:
    transactions.commits = commits = TestCaseCommits()
    return commits


def run_jobs() -> None:
    """Do all due work in this process: fan-outs, the sweep, deliveries and retention.

    If an `audience`, a `should_deliver` or a receiver raises, the rest is done and the error is then raised here.
    """
    # Here, as these need Django's apps to be loaded, and importing this module does not.
    from notifications.inbox import retention
    from notifications.testing import worker

    install().run_waiting_hooks()
    errors = worker.run_all_due()
    # Last, so that it sees what the jobs wrote.
    retention.start()
    if errors := errors + worker.run_due_jobs():
        raise errors[0]


@dataclass(frozen=True)
class Sent:
    type: type[BaseType]
    user_ids: list[Any] | None  # None for a publish, whose audience is not known yet
    actor: Any
    subject: Any
    payload: dict[str, Any]
    key: str | None
    topic: str | None
    tenant: Any  # as it was passed
    addresses: list[Address]  # the bare ones among a send's recipients


@contextmanager
def capture() -> Iterator[list[Sent]]:
    """List each `send` and `publish` made inside the block. They still happen."""
    sent: list[Sent] = []

    def record(draft: Draft, to: list[Any], **kwargs: Any) -> None:
        options, columns, (keys, addresses) = draft.options, draft.columns, lazy.host.split(to)
        sent.append(
            Sent(
                type=draft.notification_type,
                user_ids=lazy.host.primary_keys(keys) if to else None,
                actor=options.get("actor"),
                subject=options.get("subject"),
                payload=dict(options.get("payload") or {}),
                key=columns["key"] or None,
                topic=columns["topic"] or None,
                tenant=options.get("tenant"),
                addresses=addresses,
            )
        )

    lazy.sending.recorded.connect(record)
    try:
        yield sent
    finally:
        lazy.sending.recorded.disconnect(record)
