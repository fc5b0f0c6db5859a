"""Lets one event through in each window of a throttle.

In the sender's transaction an event only asks for its window, so that no sender waits for another. After the commit
the first event to be checked gets the window, and the others are dropped.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from django.utils import timezone

from notifications.db import sql, transactions
from notifications.models import Event, Job
from notifications.types import registry

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


def running(keys: Collection[int]) -> set[int]:
    """Find those of the windows that have been granted, or that a visible event has asked for."""
    granted, packed = sql.among('"key"', keys, "bigint")
    asked, _ = sql.among("throttle", keys, "bigint")
    found = sql.run_prepared(
        f"""SELECT "key" FROM belfry_timer WHERE {granted} AND until > %s
            UNION ALL SELECT throttle FROM belfry_event WHERE {asked} AND throttle_until > %s""",
        [packed, timezone.now()] * 2,
    )
    return {key for (key,) in found}


def drop_losers(events: Sequence[Event]) -> set[int]:
    """Grant the windows that these committed events ask for. Returns the ids of the events that were too late."""
    asking = [event.pk for event in events if event.throttle is not None]
    if not asking:
        return set()
    with transactions.with_lock_timeout():
        found = Event.objects.filter(sql.Among("id", asking)).select_for_update().order_by("pk")
        rows = list(found.values_list("pk", "type", "throttle", "throttle_until"))
        ends = lock_windows({key for _, _, key, _ in rows if key is not None})
        winners = set()
        for id, name, key, until in rows:
            length = registry.declared[name].throttle
            # A scheduled event is checked when it is due, and a later window may have run by then.
            if key is None or not (length and until and abs(until - ends[key]) < length):
                winners.add(id)
                if key is not None and until:
                    ends[key] = max(ends[key], until)
        store_windows(ends, "excluded.until")
        Event.objects.filter(sql.Among("id", winners)).update(throttle=None, throttle_until=None)
        if losers := set(asking) - winners:
            Job.objects.filter(sql.Among("event", losers)).delete()
            Event.objects.filter(sql.Among("id", losers)).delete()
    for event in events:
        event.throttle = None
    return losers


def lock_windows(keys: set[int]) -> dict[int, datetime]:
    """Lock these windows, and say when the latest of each ends."""
    return store_windows(dict.fromkeys(keys, LONG_AGO), "t.until")


def store_windows(ends: dict[int, datetime], if_present: str) -> dict[int, datetime]:
    if not ends:
        return {}
    given, params = sql.table(list(ends.items()), key="bigint", until="timestamptz")
    found = sql.run_prepared(
        f"""INSERT INTO belfry_timer AS t ("key", until) SELECT * FROM {given} k ORDER BY "key"
            ON CONFLICT ("key") DO UPDATE SET until = {if_present} RETURNING "key", until""",
        params,
    )
    return {key: sql.moment(until) for key, until in found}
