"""The host's traffic, as stories. A story is a few transactions about one key, one after another.

Stories run side by side and share their users. None shares a key, so the journal's order decides each outcome.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from random import Random

import aiohttp

from chaos.report import Report
from chaos.stack import BUSY, DOOMED, REACHABLE, Stack

ALERTS_EACH = 4  # A push shows four lines at most, and the checker must be able to read each mark.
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


class Load:
    def __init__(self, stack: Stack, http: aiohttp.ClientSession, report: Report) -> None:
        self.stack, self.http, self.report = stack, http, report
        self.numbers, self.turns = itertools.count(), itertools.count()
        self.doomed, self.reachable = list(DOOMED), list(REACHABLE) * ALERTS_EACH
        self.fanned_out = 0
        self.ending = False

    async def tell_stories(self, teller: int) -> None:
        stories: list[Callable[[Random, Step], Awaitable[None]]] = [
            *[self.single, self.crossed, self.keyed] * 2,
            *[self.rolled_back, self.repeated, self.ranked, self.subject, self.erased, self.timed],
        ]
        random = Random(f"{self.stack.options.seed} teller {teller}")
        while not self.ending:
            for story in random.sample(stories, len(stories)):
                await story(random, self.begin(to=random.sample(BUSY, random.choice([1, 2, 5]))))
                await asyncio.sleep(random.uniform(0, 0.5))

    def begin(self, to: Sequence[int] = ()) -> Step:
        story = f"s{next(self.numbers)}"
        return Step(story, mark=f"{story}m0", to=to)

    async def act(
        self, *steps: Step, lock: int = 0, roll_back: bool = False, outside: bool = False, die: bool = False
    ) -> bool:
        """Says whether the host answered that all went well. Only the journal says what was committed."""
        plan = {
            "lock": lock,
            "roll_back": roll_back,
            "outside": outside,
            "die": die,
            "steps": [*map(asdict, steps)],
        }
        while True:
            web, started = self.stack.webs[next(self.turns) % 2], time.monotonic()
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
        if started > self.stack.database_up_since() + POOL_SECONDS:
            seconds = time.monotonic() - started
            self.report.took("host request", seconds)
            if error:
                self.report.violation("host failed", error[:200])
        if error is None:
            self.report.counts["rolled back" if roll_back else "transactions"] += 1
        return error is None

    async def single(self, random: Random, step: Step) -> None:
        step = replace(step, keyed=False, type=random.choice(["plain", "bundled"]))
        await self.act(step, outside=random.random() < 0.5)

    async def rolled_back(self, random: Random, step: Step) -> None:
        await self.act(step)
        alert = replace(self.begin(to=random.sample(REACHABLE, 2)), type="alert")
        published = replace(self.begin(), do="publish", span=(BUSY[0], BUSY[-1]))
        await self.act(self.begin(step.to), alert, published, replace(step, do="retract"), roll_back=True)

    async def crossed(self, random: Random, step: Step) -> None:
        """A then B, and B then A, each with a user's row locked, and then the same with retractions."""
        pair = random.sample(BUSY, 2)

        async def one_way(users: list[int]) -> None:
            sends = [self.begin([user]) for user in users]
            await self.act(*sends, lock=users[0])
            if random.random() < 0.5:
                await self.act(*(replace(send, do="retract") for send in sends), lock=users[0])

        await asyncio.gather(one_way(pair), one_way(pair[::-1]))

    async def keyed(self, random: Random, step: Step) -> None:
        """Sends, updates and retractions of one key, for all or for some."""
        for number in range(random.randint(2, 5)):
            some = random.sample(step.to, random.randint(1, len(step.to)))
            fresh = replace(step, mark=f"{step.story}m{number}", to=some)
            published = replace(fresh, do="publish", to=(), span=(BUSY[0], BUSY[-1]))
            retractions = [replace(step, do="retract", to=to) for to in (some, ())]
            await self.act(
                *random.choices([fresh, fresh, published, *retractions], k=random.choice([1, 1, 2]))
            )

    async def repeated(self, random: Random, step: Step) -> None:
        await asyncio.gather(*(self.act(step) for _ in range(4)))

    async def ranked(self, random: Random, step: Step) -> None:
        for rank in random.sample([1, 2, 3], 3):
            await self.act(replace(step, type=f"rank{rank}", mark=f"{step.story}m{rank}"))

    async def subject(self, random: Random, step: Step) -> None:
        await self.act(replace(step, do="publish", to=(), span=(1, DOOMED[-1]), keyed=False, subject=True))
        await asyncio.sleep(random.uniform(0, 0.2))
        await self.act(replace(step, do="delete subject"), roll_back=random.random() < 0.3)

    async def erased(self, random: Random, step: Step) -> None:
        if self.doomed:
            step = replace(step, actor=self.doomed.pop())
            await self.act(step, replace(step, do="publish", to=(), span=(1, DOOMED[-1])))
            await self.act(replace(step, do="delete user"))

    async def timed(self, random: Random, step: Step) -> None:
        await self.act(replace(step, timed=random.choice(["later", "expires"])))

    async def fan_out(self, random: Random) -> None:
        """To nearly everyone. Some are sent in the request, and some are retracted while they run."""
        users = self.stack.options.users
        step = replace(
            self.begin(), span=(1, random.randint(users * 3 // 4, users)), keyed=random.random() < 0.7
        )
        if not await self.act(replace(step, do="send" if random.random() < 0.2 else "publish")):
            return
        if step.keyed and random.random() < 0.25:
            await asyncio.sleep(random.uniform(0, 0.5))
            await self.act(replace(step, do="retract"))
        else:
            self.fanned_out += step.span[1]

    async def alert(self, size: int = 25) -> None:
        """By push and mail."""
        to, self.reachable = self.reachable[:size], self.reachable[size:]
        if to:
            await self.act(replace(self.begin(to), type="alert"))
