"""The small traffic, as stories. A story is a few transactions about one key, one after another.

Stories run side by side and share their users. None shares a key within a tenant, so the journal's order decides
each outcome.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from random import Random

import aiohttp

from chaos.clients import API
from chaos.conversations import Conversations
from chaos.load import Load, Step
from chaos.stack import ASKED, BUSY, DOOMED, REACHABLE

CSRF_TOKEN = "x" * 32


class Stories:
    def __init__(self, load: Load) -> None:
        self.load, self.act, self.begin = load, load.act, load.begin
        self.doomed = list(DOOMED)
        self.conversations = Conversations(load)
        self.ending = False

    async def tell(self, teller: int) -> None:
        stories: list[Callable[[Random, Step], Awaitable[None]]] = [
            *[self.single, self.crossed, self.keyed] * 2,
            *[self.rolled_back, self.repeated, self.ranked, self.subject, self.erased, self.timed],
            *[self.many, self.addressed, self.two_tenants, self.asked],
            *[self.conversations.watched, self.conversations.replied],
        ]
        random = Random(f"{self.load.stack.options.seed} teller {teller}")
        for turn in itertools.count():
            for story in random.sample(stories, len(stories)):
                if self.ending and turn:  # Each is told once at least, however short the run.
                    return
                await story(random, self.begin(to=random.sample(BUSY, random.choice([1, 2, 5]))))
                await asyncio.sleep(random.uniform(0, 0.5))

    async def single(self, random: Random, step: Step) -> None:
        step = replace(step, keyed=False, type=random.choice(["plain", "bundled"]))
        await self.act(step, outside=random.random() < 0.5)

    async def rolled_back(self, random: Random, step: Step) -> None:
        await self.act(step)
        alert = replace(self.begin(to=random.sample(REACHABLE, 2)), type="alert")
        published = replace(self.begin(), do="publish", span=(BUSY[0], BUSY[-1]))
        others = self.begin(step.to), alert, published, self.load.guests(self.begin())
        await self.act(*others, replace(step, do="retract"), roll_back=True)

    async def crossed(self, random: Random, step: Step) -> None:
        """Notify A then B, and B then A, each with a user's row locked, and then the same with retractions."""
        pair = random.sample(BUSY, 2)

        async def one_way(users: list[int]) -> None:
            sends = [self.begin([user]) for user in users]
            await self.act(*sends, lock=users[0])
            if random.random() < 0.5:
                await self.act(*(replace(send, do="retract") for send in sends), lock=users[0])

        await asyncio.gather(one_way(pair), one_way(pair[::-1]))

    async def keyed(self, random: Random, step: Step) -> None:
        """Send, update and retract one key, for all or for some."""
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

    async def many(self, random: Random, step: Step) -> None:
        """Make one `send_many` whose rows repeat both users and keys."""
        firsts = [step, *(self.begin() for _ in range(3))]
        rows = [
            replace(first, mark=f"{first.story}m{number}", to=random.sample(step.to, 1))
            for number, first in enumerate(random.choices(firsts, k=12))
        ]
        await self.act(*rows, many=True, roll_back=random.random() < 0.2)

    async def addressed(self, random: Random, step: Step) -> None:
        """Write to bare addresses: once, three times at once on one key, or for later and then not at all."""
        step = replace(self.load.guests(step), do=random.choice(["send", "publish"]))
        if random.random() < 0.25:
            await self.act(replace(step, timed="later"), replace(step, do="retract", addresses=()))
        else:
            await asyncio.gather(*(self.act(step) for _ in range(random.choice([1, 3]))))

    async def two_tenants(self, random: Random, step: Step) -> None:
        """Publish one key in two tenants. One then loses members or is deleted, and the other must not notice."""
        span = (BUSY[0], BUSY[-1])
        pair = [
            replace(one, key=step.story, tenant=one.story, to=(), span=span) for one in (step, self.begin())
        ]
        if not await self.act(*(replace(one, do="add tenant", span=(5, 30)) for one in pair)):
            return
        await self.act(*(replace(one, do="publish") for one in pair))
        await self.act(replace(pair[0], do=random.choice(["leave", "delete tenant"]), to=step.to))

    async def asked(self, random: Random, step: Step) -> None:
        """Ask a question, and answer it at once in every way, in both web processes."""
        step = replace(step, to=random.sample(ASKED, 2), type=random.choice(["question", "first_question"]))
        await self.act(step)
        ids = await asyncio.gather(*(self.load.find(step, user) for user in step.to))
        if not all(ids):  # An answer for all would rightly cancel the send to an inbox that was busy.
            return
        answers = [
            self.answer(step, user, id, way, random.choice(["yes", "no", "fail"]))
            for user, id in zip(step.to, ids, strict=True)
            for way in ("api", "push", "card", "mail")
            if id
        ]
        await asyncio.gather(*random.sample(answers, len(answers)))

    async def answer(self, step: Step, user: int, id: str, way: str, action: str) -> None:
        """Make the request that this way of answering makes. A push's button calls the API as the signed-in user."""
        path, form = {
            "card": ("/notifications", {"answer": f"{id}/{action}"}),
            "mail": (f"/notifications/{id}/answer/{action}", None),
        }.get(way, (f"{API}/{id}/actions/{action}", None))
        signed_in = {"Cookie": f"token=token{user}; csrftoken={CSRF_TOKEN}", "X-CSRFToken": CSRF_TOKEN}
        headers = {"Authorization": f"Token token{user}"} if way == "api" else signed_in
        url, report, started = self.load.next_web().url + path, self.load.report, time.monotonic()
        with suppress(aiohttp.ClientError):
            async with self.load.http.post(
                url, data=form, headers=headers, allow_redirects=False
            ) as response:
                report.counts["racing answers"] += 1
                # A card's form leads back to the inbox whatever the outcome.
                if response.status == {"mail": 302, "card": None}.get(way, 200):
                    self.load.answers[step.story, user] += 1
                elif response.status not in (302, 400, 409, 422) and self.load.has_database(started):
                    report.violation("answer failed", f"{response.status} by {way}")
