"""Limits across workers. A limit of n is n numbered rows, each of which one worker at a time can lease."""

import time
from collections.abc import Mapping

from django.db.models.functions import Now

from notifications.db import sql
from notifications.models import Permit
from notifications.work.leases import Leases

RETRY_SECONDS = 0.15  # between two tries for one limit


class Permits:
    """The permits that one task holds, by the name of their limit."""

    def __init__(self, leases: Leases, holder: int) -> None:
        self.leases, self.holder = leases, holder
        self.held: dict[str, dict[int, int]] = {}  # each a map of the permit's number to its id
        self.renewed_at = time.monotonic()
        self.tried_at = dict[str, float]()

    def count(self, name: str) -> int:
        return len(self.held.get(name, ()))

    def take(self, wanted: Mapping[str, int], limit: int) -> None:
        """Take permits towards the number wanted, the highest first.

        Each try takes half of those that are free, so that a worker that comes a moment later finds some too.
        """
        lately = time.monotonic() - RETRY_SECONDS
        short = [
            name for name in wanted if self.count(name) < wanted[name] and self.tried_at.get(name, 0) < lately
        ]
        if not short:
            return
        candidates = [
            (name, number, self.count(name), wanted[name]) for name in short for number in range(limit)
        ]
        given, params = sql.table(candidates, name="text", number="integer", held="integer", wanted="integer")
        until = self.leases.now(self.leases.timings.permit_lease)
        available = f"s.holder = {self.holder:d} OR s.leased_until <= {self.leases.now()}"
        ours = f"coalesce(s.holder = {self.holder:d} AND s.leased_until > {self.leases.now()}, FALSE)"
        taken = sql.run(
            f"""INSERT INTO belfry_permit AS s (name, number, holder, leased_until)
                SELECT name, number, {self.holder:d}, {until} FROM (
                    SELECT k.*, count(*) OVER (PARTITION BY k.name) AS available,
                           row_number() OVER (PARTITION BY k.name ORDER BY {ours} DESC, k.number DESC) AS place
                    FROM {given} k LEFT JOIN belfry_permit s ON s.name = k.name AND s.number = k.number
                    WHERE s.id IS NULL OR {available}) free
                WHERE place <= wanted AND place <= (available + held + 1) / 2 ORDER BY name, number
                ON CONFLICT (name, number) DO UPDATE SET holder = excluded.holder, leased_until = excluded.leased_until
                WHERE {available} RETURNING name, number, id""",
            params,
        )
        for name, number, id in taken:
            self.held.setdefault(name, {})[number] = id
        self.tried_at |= dict.fromkeys(short, time.monotonic())

    def try_lock(self, name: str) -> bool:
        """Take a limit of one, unless another worker has it. Says whether this task now holds it."""
        self.take({name: 1}, limit=1)
        return name in self.held

    def renew(self) -> None:
        """Extend the leases, if it is time."""
        lease = self.leases.timings.permit_lease
        if time.monotonic() - self.renewed_at > lease / 3:
            self.lease_for({id: lease for permits in self.held.values() for id in permits.values()})
            self.renewed_at = time.monotonic()

    def release(self, keep: Mapping[str, int], keep_for: Mapping[str, float] | None = None) -> bool:
        """Give back all but `keep` permits of each name, the lowest numbers first. Says whether there were any.

        Those that are left of a name in `keep_for` stay leased for that many seconds, with no further renewal.
        """
        ends = dict[int, float]()
        for name, count in keep.items():
            if permits := self.held.pop(name, {}):
                self.tried_at.pop(name, None)
            ends |= {permits.pop(number): 0 for number in sorted(permits, reverse=True)[count:]}
            if keep_for and name in keep_for:
                ends |= dict.fromkeys(permits.values(), keep_for[name])
            elif permits:
                self.held[name] = permits
        self.lease_for(ends)
        return bool(ends)

    def unlock(self, *names: str) -> None:
        """Give back every permit of these names."""
        self.release(dict.fromkeys(names, 0))

    def lease_for(self, seconds: Mapping[int, float]) -> None:
        """Have each permit's lease end that many seconds from now."""
        if seconds:
            ends = " ".join(f"WHEN {id:d} THEN {self.leases.now(after)}" for id, after in seconds.items())
            where, packed = sql.among("id", seconds, "bigint")
            text = f"UPDATE belfry_permit SET leased_until = CASE id {ends} END WHERE {where} AND holder = %s"
            sql.update(text, [packed, self.holder])


def prune() -> None:
    Permit.objects.filter(leased_until__lt=Now()).delete()
