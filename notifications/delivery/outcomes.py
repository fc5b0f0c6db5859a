"""Counts how deliveries fare, for `notifications.metrics`. Their own rows are pruned, and slow to count."""

from collections import Counter, defaultdict
from datetime import datetime
from functools import cache
from importlib.util import find_spec

from notifications.db import sql
from notifications.delivery.messages import Due
from notifications.types.base import BaseType

OUTCOMES = ("sent", "dropped", "retried", "failed", "gone")
BUCKETS = (1, 2, 5, 15, 60, 300, 900, 3600, 6 * 3600, 24 * 3600, 2**31 - 1)  # in seconds. The last has no end


@cache
def are_counted() -> bool:
    return find_spec("prometheus_client") is not None


class Outcomes:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.counts = Counter[tuple[str, str, str, int]]()
        self.seconds = defaultdict[tuple[str, str, str, int], float](float)

    def add(self, due: Due, declared: type[BaseType] | None, outcome: str) -> None:
        if not are_counted() or due.purpose:
            return
        seconds, bucket = 0.0, 0
        if outcome == "sent":  # It may have gone along with others before it was due.
            seconds = max(0, (self.now - (sql.moment(due.first_due_at) or self.now)).total_seconds())
            bucket = next((bound for bound in BUCKETS if seconds <= bound), BUCKETS[-1])
        key = due.channel, declared.name if declared else "", outcome, bucket
        self.counts[key] += 1
        self.seconds[key] += seconds

    def save(self) -> None:
        """All workers share these rows. So that none deadlocks, this is a transaction's last write, and is in order."""
        if not self.counts:
            return
        rows = [(*key, count, self.seconds[key]) for key, count in sorted(self.counts.items())]
        sql.run(
            f"""INSERT INTO belfry_outcome_count AS c (channel, type, outcome, bucket, deliveries, seconds)
                VALUES {", ".join(["(%s, %s, %s, %s, %s, %s)"] * len(rows))}
                ON CONFLICT (channel, type, outcome, bucket) DO UPDATE
                SET deliveries = c.deliveries + excluded.deliveries, seconds = c.seconds + excluded.seconds""",
            [value for row in rows for value in row],
        )
