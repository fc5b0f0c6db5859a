"""News that crosses processes through the database."""

import json
import time
from collections.abc import Collection
from datetime import timedelta

from django.utils import timezone

from notifications.models import News
from notifications.store import sql
from notifications.store.users import Key

KEPT_FOR = timedelta(seconds=30)
ROWS_A_POLL = 200
MAX_GAPS = 1_000
GAP_SECONDS = 10


def add(keys: Collection[Key]) -> None:
    sql.insert("belfry_news", {"users": sql.pack(keys), "created_at": timezone.now()})


def prune() -> bool:
    """Says whether there may be more."""
    oldest = News.objects.order_by("pk").values("pk")[: sql.CHUNK]
    deleted, _ = News.objects.filter(pk__in=oldest, created_at__lt=timezone.now() - KEPT_FOR).delete()
    return deleted == sql.CHUNK


class Reader:
    """Reads each row once, from now on.

    On PostgreSQL a lower id can commit later, so an id that was stepped over is asked for again for a while.
    """

    def __init__(self) -> None:
        self.last: int = sql.run("SELECT max(id) FROM belfry_news")[0][0] or 0
        self.gaps: dict[int, float] = {}

    def read(self) -> tuple[set[Key], bool]:
        """The users in the unread news, and whether there may be more."""
        now = time.monotonic()
        found = sql.run(
            f"SELECT id, users FROM belfry_news WHERE id > %s ORDER BY id LIMIT {ROWS_A_POLL}", [self.last]
        )
        for id, _ in found:
            self.gaps.update(dict.fromkeys(range(max(self.last + 1, id - MAX_GAPS), id), now + GAP_SECONDS))
            self.last = id
        self.gaps = {id: until for id, until in list(self.gaps.items())[-MAX_GAPS:] if until > now}
        late = []
        if self.gaps:
            where, packed = sql.among("id", self.gaps, "bigint")
            late = sql.run(f"SELECT id, users FROM belfry_news WHERE {where}", [packed])
            for id, _ in late:
                del self.gaps[id]
        return {user for _, keys in found + late for user in json.loads(keys)}, len(found) == ROWS_A_POLL
