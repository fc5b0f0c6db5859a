"""Faults put into the app on purpose, in these processes only, to show that the checker finds them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import transaction

from notifications.db import host, transactions
from notifications.delivery import Retry, results
from notifications.inbox import counts, erasing, reading, replying, retracting, sending, write
from notifications.live import hub
from notifications.models import Job, State
from notifications.preferences import watches


def replace(owner: Any, name: str, broken: Callable[..., Any]) -> None:
    """Put `broken` in a function's place. It gets the sound one as its first argument."""
    sound = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: broken(sound, *args, **kwargs))


def forgetful_jobs() -> None:
    """Keep the work that follows a commit in memory only."""

    def broken(sound: Any, chunks: list[Any]) -> None:
        stored = Job.objects.filter(pk__in=[chunk.job_id for chunk in chunks])
        remembered = list(stored)
        stored.delete()
        transactions.after_commit(lambda: Job.objects.bulk_create(remembered))
        sound(chunks)

    replace(sending, "apply_after_commit", broken)


def repeated_chunks() -> None:
    replace(write, "apply", lambda sound, sends: sound(sends) + sound(sends))


def careless_counts() -> None:
    """Let nothing lower a count."""
    replace(
        counts, "adjust", lambda sound, keys, unread=0, **rest: sound(keys, unread=max(0, unread), **rest)
    )


def ignored_rollbacks() -> None:
    """Commit each publish by itself, on another connection."""
    elsewhere = ThreadPoolExecutor(1)
    replace(sending, "publish", lambda sound, *args: elsewhere.submit(sound, *args).result())


def ignored_retractions() -> None:
    replace(retracting, "withdraw", lambda sound, rows: sound(rows.none()))


def no_erasure() -> None:
    replace(erasing, "erase_users", lambda sound, keys: None)


def open_tenants() -> None:
    """Take everyone for a member."""
    replace(host, "members", lambda sound, tenant, keys: None if sound(tenant, keys) is None else set(keys))


def racing_answers() -> None:
    """Take no lock around an answer."""
    replace(transactions, "lock", lambda sound, *name: name[0] == "answer" or sound(*name))


def ignored_unwatches() -> None:
    replace(watches, "unwatch", lambda sound, *args: None)


def open_audiences() -> None:
    """Let a watch grant access."""
    replace(
        watches,
        "watcher_keys",
        lambda sound, targets, tenant, wanted, may_see: sound(targets, tenant, wanted),
    )


def narrow_watches() -> None:
    """Count only the watches of the narrowest object."""
    replace(watches, "targets_of", lambda sound, *args: sound(*args)[:1])


def forgotten_keys() -> None:
    replace(
        replying,
        "record",
        lambda sound, user, way, *name, **text: sound(user, way, *name) if way == "mail" else None,
    )


def forgotten_mails() -> None:
    replace(
        replying,
        "record",
        lambda sound, user, way, *name, **text: None if way == "mail" else sound(user, way, *name, **text),
    )


def lost_replies() -> None:
    """Acknowledge a reply, and roll it back."""

    @transaction.atomic
    def broken(sound: Any, *args: Any) -> Any:
        item = sound(*args)
        transaction.set_rollback(True)
        return item

    replace(replying, "reply", broken)


def late_replies() -> None:
    """Find a notification whatever has become of it."""
    replace(reading, "find", lambda sound, scope, id, *states: sound(scope, id, tuple(State)))


def no_retries() -> None:
    """Record every message as sent."""

    def broken(sound: Any, finished: list[Any], leases: Any) -> Any:
        for envelope in finished:
            envelope.error = None if envelope.was_called else envelope.error
        return sound(finished, leases)

    replace(results, "record", broken)


def needless_retries() -> None:
    """Send each message again, though it was accepted."""

    def broken(sound: Any, finished: list[Any], leases: Any) -> Any:
        for envelope in finished:
            if envelope.was_accepted and not any(due.first_failed_at for due in envelope.deliveries):
                envelope.error = Retry()
        return sound(finished, leases)

    replace(results, "record", broken)


def deaf_streams() -> None:
    """Have a stream hear nothing after its first count."""
    replace(
        hub.Hub, "mark_stale", lambda sound, self, users: sound(self, [u for u in users if is_new(self, u)])
    )

    def is_new(self: hub.Hub, user: Any) -> bool:
        return any(stream.shown is None for stream in self.streams.get(user, ()))


def eager_locks() -> None:
    """Lock inboxes inside the host's transaction."""
    replace(transactions, "in_host_transaction", lambda sound, *database: False)


BREAKS = {
    function.__name__.replace("_", "-"): function
    for function in (
        forgetful_jobs,
        repeated_chunks,
        careless_counts,
        ignored_rollbacks,
        ignored_retractions,
        no_erasure,
        open_tenants,
        racing_answers,
        ignored_unwatches,
        open_audiences,
        narrow_watches,
        forgotten_keys,
        forgotten_mails,
        lost_replies,
        late_replies,
        no_retries,
        needless_retries,
        deaf_streams,
        eager_locks,
    )
}
