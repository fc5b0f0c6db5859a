"""The stories of watches and replies."""

import asyncio
import itertools
import time
from contextlib import suppress
from dataclasses import replace
from random import Random

import aiohttp

from chaos.clients import API
from chaos.load import Load, Step
from chaos.stack import ASKED, BUSY, REACHABLE, STANDING_TEAMS


class Conversations:
    def __init__(self, load: Load) -> None:
        self.load, self.act = load, load.act
        self.retractions = itertools.cycle([True, False])

    async def watched(self, random: Random, step: Step) -> None:
        """Watch and unwatch an issue and its project, and then publish to an audience that leaves some watchers out.

        A worker reads the watches at a moment of its own, so the story stops if a choice may still be on its way.
        """
        tenant = random.choice(["", STANDING_TEAMS[0]])
        users = list((REACHABLE if tenant else BUSY)[-10:])  # No reader, who might delete the evidence.
        issue, project = things = step.story, f"{step.story} project"

        def choice(do: str, thing: str, to: list[int]) -> Step:
            return replace(
                step, do=do, things=[thing], to=to, tenant=tenant and random.choice(["", *STANDING_TEAMS])
            )

        def any_choice() -> Step:
            do = random.choice(["watch", "watch automatically", "unwatch"])
            return choice(do, random.choice(things), random.sample(users, 3))

        if not await self.act(replace(step, do="add things", things=things)):
            return
        await self.act(any_choice(), any_choice(), roll_back=True)
        if not await self.act(choice("watch", project, users[:4] + users[-1:]), any_choice(), any_choice()):
            return
        # In opposite orders and with users' rows locked. Whichever commits last, the unwatch stands.
        pair = random.sample(users[:4], 2)
        racing = [
            self.act(*(choice(do, issue, [user]) for user in order), lock=order[0])
            for do, order in (
                ("watch automatically", pair),
                ("watch automatically", pair[::-1]),
                ("unwatch", pair[:1]),
            )
        ]
        if all(await asyncio.gather(*racing)):
            span = (users[0], users[-2])
            published = replace(
                step, do="publish", type="watched", things=things, to=(), span=span, tenant=tenant
            )
            last = choice("watch automatically", issue, random.sample(users, 2))
            await self.act(published, last)

    async def replied(self, random: Random, step: Step) -> None:
        """Deliver each reply three times at once, by the API and by mail. In half of the stories a retraction races."""
        user = random.choice(ASKED)
        step = replace(step, to=[user], type="discussion")
        await self.act(step)
        if not (id := await self.load.find(step, user)) or not (address := await self.address(user, id)):
            return

        async def deliver(way: str, word: str, wait: float = 0) -> None:
            await asyncio.sleep(wait)
            await self.deliver(user, id, address, way, f"{word} {step.story} by {way}")

        async def retract() -> bool:
            await asyncio.sleep(random.uniform(0, 0.1))
            return await self.act(replace(step, do="retract"))

        words, retracted = ["Hello"] * 3 + ["Refuse"], next(self.retractions)
        racing = [
            deliver(way, word, random.choice([0, 0, 0.05])) for way in ("api", "mail") for word in words
        ]
        is_gone, *_ = await asyncio.gather(retract() if retracted else asyncio.sleep(0), *racing)
        # Once more, as a client or a mail server does that has had no answer.
        for word in ("Hello", "Late") if is_gone else ("Hello",):
            await asyncio.gather(deliver("api", word), deliver("mail", word))

    async def address(self, user: int, id: str) -> str | None:
        with suppress(aiohttp.ClientError):
            url = f"{self.load.next_web().url}/reply-address/{user}/{id}"
            async with self.load.http.get(url, raise_for_status=True) as response:
                return await response.text()
        return None

    async def deliver(self, user: int, id: str, address: str, way: str, text: str) -> None:
        """Deliver a reply, whose text is also its key or Message-ID, and note how it was answered."""
        url, http, started = self.load.next_web().url, self.load.http, time.monotonic()
        name = text.replace(" ", ".")
        if way == "api":
            headers = {"Authorization": f"Token token{user}"}
            request = http.post(f"{url}{API}/{id}/reply", json={"text": text, "key": name}, headers=headers)
        else:
            head = f"From: {user}@example.com\nTo: {address}\nSubject: Re: Sample\nMessage-ID: <{name}@example.com>"
            request = http.post(f"{url}/mail", data=f"{head}\n\n{text}\n".encode())
        with suppress(aiohttp.ClientError):
            async with request as response:
                self.load.report.counts["racing replies"] += 1
                if response.status == 200:
                    self.load.replies[text].append(await response.text() if way == "mail" else "ok")
                elif response.status not in (404, 422) and self.load.has_database(started):
                    self.load.report.violation("reply failed", f"{response.status} by {way}")
