"""What django-q runs. A task is only a nudge: the work is in our tables, so losing or repeating one is harmless."""

from datetime import timedelta

from django.utils import timezone

from notifications import store

# A task hands its worker back after this long, so that the host's own tasks get their turn.
TIME_SLICE = timedelta(seconds=3)


def work() -> None:
    if store.background.jobs.run_due(TIME_SLICE):
        store.background.queue.nudge("work")


def deliver(lane: str) -> None:
    # Imported here, as only a worker needs it.
    from notifications.delivery import courier

    courier.take_turn(lane)


def sweep() -> None:
    """Move what is timed, and pick up what a crash left behind."""
    store.outbox.lanes.wake(store.outbox.lanes.due_lanes())
    if store.background.sweeping.sweep() | store.outbox.deliveries.prune():
        store.background.queue.nudge("sweep")
    work()


def tick() -> None:
    """Runs each minute, the shortest schedule that django-q has, and spreads three sweeps over that minute."""
    for seconds in (0, 20, 40):
        store.background.queue.nudge("sweep", at=timezone.now() + timedelta(seconds=seconds))


def tally() -> None:
    """Count a day for the admin's chart."""
    if store.operations.statistics.tally_stalest_day():
        store.background.queue.nudge("tally")
