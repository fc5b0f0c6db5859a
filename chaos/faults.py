"""What is done to the stack while the load runs. Each fault ends with everything running again."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from random import Random
from typing import Any

from chaos.load import Load
from chaos.stack import BUSY
from tests.support import mail_server, push_service
from tests.support.processes import Process


async def eventually(condition: Callable[[], object], seconds: float, interval: float = 0.03) -> bool:
    deadline = time.monotonic() + seconds
    while not await asyncio.to_thread(condition):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(interval)
    return True


async def kill_and_start(*processes: Process) -> None:
    await asyncio.gather(*(asyncio.to_thread(process.kill) for process in processes))
    await asyncio.gather(*(asyncio.to_thread(process.start) for process in processes))


class Faults:
    """A fault that is aimed at a moment says whether it found that moment, and counts only then."""

    def __init__(self, load: Load) -> None:
        self.load, self.stack, self.report = load, load.stack, load.report
        self.random = Random(f"{self.stack.options.seed} faults")

    def plan(self) -> list[Callable[[], Awaitable[bool]]]:
        # Starting a process takes most of a run's time, so these come once.
        restarts = [
            self.kill_web,
            self.kill_web_after_commit,
            self.kill_workers_mid_fan_out,
            self.kill_workers_mid_delivery,
            self.rotate_secret_key,
        ]
        others = [
            self.kill_worker_after_commit,
            self.empty_queue,
            self.hang_push,
            self.fail_push,
            self.hang_mail,
            self.fail_mail,
        ]
        if self.stack.postgres:
            restarts.append(self.restart_postgres)
            others += [self.restart_redis, self.freeze_redis]
        options = self.stack.options
        faults = restarts + others * options.rounds
        faults = [fault for fault in faults if fault.__name__ in options.only or not options.only]
        return self.random.sample(faults, len(faults))

    async def inject(self, fault: Callable[[], Awaitable[bool]]) -> None:
        if await fault():
            self.report.faults[fault.__name__.replace("_", " ")] += 1
        else:
            self.report.counts["faults that missed their moment"] += 1

    async def host_carries_on(self, during: str) -> None:
        """The fault lasts until the host has committed more, so a host that waits for its end is caught."""
        goal = self.report.counts["transactions"] + 10
        if not await eventually(
            lambda: self.report.counts["transactions"] >= goal, 3 * self.stack.options.patience
        ):
            self.report.violation("host stalled", f"while {during}")

    async def kill_web(self) -> bool:
        await kill_and_start(self.random.choice(self.stack.webs))
        return True

    async def kill_web_after_commit(self) -> bool:
        earlier, sent = (self.load.begin(self.random.sample(BUSY, 5)) for _ in range(2))
        await self.load.act(earlier)
        await self.load.act(sent, replace(earlier, do="retract"), die=True)
        died = await eventually(lambda: not all(web.running for web in self.stack.webs), 5)
        for web in self.stack.webs:
            await asyncio.to_thread(web.start)
        return died

    async def kill_worker_after_commit(self) -> bool:
        request = self.stack.scratch / "die"
        request.touch()
        await self.load.act(replace(self.load.begin(), do="publish", span=(1, BUSY[-1])))
        died = await eventually(lambda: not request.exists(), 10)
        request.unlink(missing_ok=True)
        return died

    async def kill_workers_when(self, work: Callable[[], Awaitable[Any]], rows: str) -> bool:
        for _ in range(3):
            working = asyncio.ensure_future(work())
            if found := await eventually(lambda: self.stack.has(rows), 4):
                await kill_and_start(*self.stack.clusters)
            await working
            if found:
                return True
        return False

    async def kill_workers_mid_fan_out(self) -> bool:
        leased = "belfry_job WHERE kind = 'send' AND attempts > 0 AND length(users) > 2000"
        return await self.kill_workers_when(lambda: self.load.fan_out(self.random), leased)

    async def kill_workers_mid_delivery(self) -> bool:
        return await self.kill_workers_when(self.load.alert, "belfry_delivery WHERE state = 1")

    async def empty_queue(self) -> bool:
        await self.load.alert()
        await self.load.act(replace(self.load.begin(), do="publish", span=(1, BUSY[-1])))
        for _ in range(50):
            if await asyncio.to_thread(self.stack.query, "DELETE FROM django_q_ormq RETURNING id"):
                return True
            await asyncio.sleep(0.02)
        return False

    async def rotate_secret_key(self) -> bool:
        """One process after another, so for a while each half refuses the other's tasks."""
        key = secrets.token_urlsafe(50)
        for half in zip(self.stack.webs, self.stack.clusters, strict=True):
            for process in half:
                process.env["SECRET_KEY"] = key
            await kill_and_start(*half)
        return True

    async def upset(self, service: Any, answer: object, requests: Callable[[], int]) -> bool:
        sound, before = service.answer, requests()
        service.answer = answer
        await self.load.alert()
        asked = await eventually(lambda: requests() > before, 15)
        await self.host_carries_on(f"a service answered {answer}")
        service.answer = sound
        service.release()
        return asked

    def pushes(self) -> int:
        return sum(len(browser.requests) for browser in self.stack.browsers.values())

    def mails(self) -> int:
        return len(self.stack.mail.asked_for)

    async def hang_push(self) -> bool:
        return await self.upset(self.stack.push_service, push_service.HANG, self.pushes)

    async def fail_push(self) -> bool:
        return await self.upset(
            self.stack.push_service, self.random.choice([429, 500, push_service.HANG_UP]), self.pushes
        )

    async def hang_mail(self) -> bool:
        return await self.upset(self.stack.mail, mail_server.HANG, self.mails)

    async def fail_mail(self) -> bool:
        answer = self.random.choice(["451 Try again later", mail_server.ACCEPT_AND_HANG_UP])
        return await self.upset(self.stack.mail, answer, self.mails)

    async def restart_redis(self) -> bool:
        await asyncio.to_thread(self.stack.redis.kill)
        await self.host_carries_on("Redis was down")
        await asyncio.to_thread(self.stack.redis.start)
        return True

    async def freeze_redis(self) -> bool:
        with self.stack.redis.frozen():
            await asyncio.sleep(2.5)  # Past the app's own time limit for a message.
            await self.host_carries_on("Redis was frozen")
        return True

    async def restart_postgres(self) -> bool:
        await self.load.fan_out(self.random)
        self.stack.begin_outage()
        await asyncio.to_thread(self.random.choice([self.stack.postgres.stop, self.stack.postgres.kill]))
        await asyncio.to_thread(self.stack.postgres.start)
        self.stack.end_outage()
        return True
