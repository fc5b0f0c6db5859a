"""The host's traffic: transactions of a few steps each, which the web processes take and enter in the journal."""

import asyncio
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from random import Random

import aiohttp

from chaos.clients import API
from chaos.report import Report
from chaos.stack import BUSY, REACHABLE, STANDING_TEAMS, STANDING_THING, Stack
from tests.support.site import Web

# A user gets three marks in each tenant at most: a push shows four lines, and the checker must read each mark.
ALERTS_EACH = 3
POOL_SECONDS = 10  # for which a web process may wait for connections after the database is back


@dataclass(frozen=True)
class Step:
    story: str
    do: str = "send"
    type: str = "plain"
    mark: str = ""
    to: Sequence[int] = ()
    span: Sequence[int] = ()  # the first and last user, in place of `to`
    keyed: bool = True
    actor: int | None = None
    subject: bool = False
    timed: str = ""
    key: str = ""  # in place of the story's name, for stories in different tenants that share a key
    tenant: str = ""
    addresses: Sequence[tuple[str, str]] = ()  # bare ones, as a channel and a value
    things: Sequence[str] = ()  # the names of what is watched, the narrowest first


class Load:
    def __init__(self, stack: Stack, http: aiohttp.ClientSession, report: Report) -> None:
        self.stack, self.http, self.report = stack, http, report
        self.numbers, self.turns = itertools.count(), itertools.count()
        self.reachable = list(REACHABLE) * ALERTS_EACH
        self.tenants = itertools.cycle(["", *STANDING_TEAMS])
        self.endings = itertools.cycle(["leave", "delete tenant", "retract", "", "", "", ""])
        self.to_watchers = itertools.cycle([False, False, False, True])
        self.fanned_out = 0
        self.avoided: Web | None = None
        self.answers: Counter[tuple[str, int]] = Counter()  # that were accepted, by story and user
        self.replies: dict[str, list[str]] = defaultdict(list)  # by text, how each delivery was acknowledged

    def begin(self, to: Sequence[int] = ()) -> Step:
        story = f"s{next(self.numbers)}"
        return Step(story, mark=f"{story}m0", to=to)

    def next_web(self) -> Web:
        webs = [web for web in self.stack.webs if web is not self.avoided]
        return webs[next(self.turns) % len(webs)]

    def has_database(self, since: float) -> bool:
        return since > self.stack.database_up_since() + POOL_SECONDS

    async def act(self, *steps: Step, **manner: int) -> bool:
        """Have the host take these steps, in a manner that host/views.py knows, and say whether all went well.

        Only the journal says what was committed.
        """
        plan = {**manner, "steps": [*map(asdict, steps)]}
        while True:
            web, started = self.next_web(), time.monotonic()
            try:
                async with self.http.post(f"{web.url}/act", json=plan) as response:
                    error = None if response.ok else await response.text()
                break
            except aiohttp.ClientConnectorError:
                await asyncio.sleep(0.05)
            except aiohttp.ClientError:
                self.report.counts["transactions cut off"] += 1
                await asyncio.sleep(0.5)  # A commit that was on its way lands before the story goes on.
                return False
        if self.has_database(started):
            seconds = time.monotonic() - started
            self.report.took("host request", seconds)
            if error:
                self.report.violation("host failed", error[:200])
        if error is None:
            self.report.counts["rolled back" if manner.get("roll_back") else "transactions"] += 1
        return error is None

    async def find(self, step: Step, user: int) -> str | None:
        """Find the id of a step's notification, as the user's client would."""
        url, headers = (
            f"{self.next_web().url}{API}?type={step.type}",
            {"Authorization": f"Token token{user}"},
        )
        with suppress(aiohttp.ClientError):
            async with self.http.get(url, headers=headers, raise_for_status=True) as response:
                items = (await response.json())["results"]
            return next((item["id"] for item in items if item["text"] == step.mark), None)
        return None

    async def fan_out(self, random: Random) -> None:
        """Notify nearly everyone. Some fan-outs lose their key, their tenant or some members while they run."""
        users = self.stack.options.users
        step = replace(
            self.begin(), span=(1, random.randint(users * 3 // 4, users)), keyed=random.random() < 0.7
        )
        ending = next(self.endings)
        if ending in ("leave", "delete tenant"):
            step = replace(step, tenant=step.story)
            if not await self.act(replace(step, do="add tenant", span=(3, users * 3 // 4))):
                return
        if next(self.to_watchers):
            step = replace(step, type="watched", things=[step.story, STANDING_THING])
            some = [*random.sample(BUSY, 5), *range(random.randint(500, 600), users, 211)]
            choices = [("add things", []), ("unwatch", some[0::2]), ("watch", some[1::2])]
            if not await self.act(*(replace(step, do=do, things=[step.story], to=to) for do, to in choices)):
                return
        if not await self.act(replace(step, do="send" if random.random() < 0.2 else "publish")):
            return
        await asyncio.sleep(random.uniform(0, 0.2) if ending else 0)
        if ending == "leave":
            await self.act(replace(step, do="leave", to=[*random.sample(BUSY, 5), *range(500, users, 97)]))
        elif ending == "delete tenant" or (ending and step.keyed):
            await self.act(replace(step, do=ending))
            return
        self.fanned_out += step.span[1]

    def guests(self, step: Step) -> Step:
        """Address a step to a new mailbox and a new webhook, neither of which has an account."""
        hook = f"{self.stack.webhooks.url}/{step.story}"
        return replace(
            step, type="outside", to=(), addresses=[("email", f"{step.story}@example.com"), ("webhook", hook)]
        )

    async def alert(self, size: int = 20) -> None:
        """Send by every channel. Each user gets two tenants' alerts at once, which must not share a message."""
        to, self.reachable = self.reachable[:size], self.reachable[size:]
        alerts = [replace(self.begin(to), type="alert", tenant=next(self.tenants)) for _ in range(2) if to]
        await self.act(*alerts, self.guests(self.begin()))
