"""What is done to the stack while the load runs. Each fault ends with every process running again."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

from chaos.arrivals import FAILED
from chaos.clients import Client, Poller
from chaos.load import Load, Step
from chaos.stack import BUSY, READERS
from tests.support import https_server, mail_server
from tests.support.processes import Process

# Each is a method of Faults. The first kind take most of a run's time, so they come once.
ONCE = (
    *("kill_web", "kill_web_after_commit", "kill_workers_mid_fan_out", "kill_workers_mid_delivery"),
    *("rotate_secret_key", "slow_mail", "refuse_login", "hang_up_https", "kill_broker", "freeze_broker"),
    *("restart_postgres", "silence_database", "refuse_recipient"),
)
REPEATED = (
    *("kill_worker_after_commit", "empty_queue", "restart_redis", "freeze_redis"),
    *("hang_mail", "fail_mail", "hang_https", "fail_https"),
)
# The clocks stay wrong. Set right again, they would leave work that is stamped in the future, and stall what follows.
LAST = ("skew_clocks",)
NAMES = ONCE + REPEATED + LAST
SKEW = 30  # seconds
# Seconds before the clusters swap clocks: enough for a lease's renewal and a sweep at the quick pace.
SKEW_TURN = 3
SILENCE_SECONDS = 30  # within which streams must be right again when their database connections go silent
PROBES = 12  # mails that are sent, one after another, to see that mail flows again
MOST_LOGINS = 30  # while the password is wrong. Without a pause there would be one for each mail and retry.


async def eventually(condition: Callable[[], object], seconds: float, interval: float = 0.03) -> bool:
    deadline = time.monotonic() + seconds
    while not await asyncio.to_thread(condition):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(interval)
    return True


class Faults:
    """A fault that is aimed at a moment says whether it found that moment, and counts only then."""

    def __init__(self, load: Load, clients: list[Client]) -> None:
        self.load, self.clients, self.stack, self.report = load, clients, load.stack, load.report
        self.random = Random(f"{self.stack.options.seed} faults")

    def plan(self) -> list[str]:
        options, stack = self.stack.options, self.stack
        impossible = {
            *(
                ()
                if stack.postgres
                else ("restart_postgres", "silence_database", "restart_redis", "freeze_redis")
            ),
            *(("empty_queue",) if stack.broker else ("kill_broker", "freeze_broker")),
        }
        wanted = set(options.only or NAMES) - impossible
        names = [name for name in ONCE + REPEATED * options.rounds if name in wanted]
        return self.random.sample(names, len(names)) + [name for name in LAST if name in wanted]

    async def inject(self, name: str) -> None:
        self.report.tell(name)
        if await getattr(self, name)():
            self.report.faults[name.replace("_", " ")] += 1
        else:
            self.report.counts["faults that missed their moment"] += 1

    async def host_carries_on(self, during: str) -> None:
        """Wait until the host has committed more, so that a host that waits for the fault's end is caught."""
        goal = self.report.counts["transactions"] + 10
        if not await eventually(
            lambda: self.report.counts["transactions"] >= goal, 3 * self.stack.options.patience
        ):
            self.report.violation("host stalled", f"while {during}")

    async def kill_and_start(self, *processes: Process) -> None:
        is_worker = any(process in self.stack.clusters for process in processes)
        with self.stack.losing_answers() if is_worker else nullcontext():
            await asyncio.gather(*(asyncio.to_thread(process.kill) for process in processes))
        await asyncio.gather(*(asyncio.to_thread(process.start) for process in processes))

    async def kill_web(self) -> bool:
        await self.kill_and_start(self.random.choice(self.stack.webs))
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
        with self.stack.losing_answers():
            request.touch()
            await self.load.act(replace(self.load.begin(), do="publish", span=(1, BUSY[-1])))
            died = await eventually(lambda: not request.exists(), 10)
            request.unlink(missing_ok=True)
        return died

    async def kill_workers_when(self, work: Callable[[], Awaitable[Any]], rows: str) -> bool:
        for _ in range(3):
            working = asyncio.ensure_future(work())
            if found := await eventually(lambda: self.stack.has(rows), 4):
                await self.kill_and_start(*self.stack.clusters)
            await working
            if found:
                return True
        return False

    async def kill_workers_mid_fan_out(self) -> bool:
        leased = "belfry_job WHERE kind = 'send' AND leased_until IS NOT NULL AND length(users) > 2000"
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
        """Change it in half of the processes at a time, so that on django-q each half refuses the other's tasks."""
        key = secrets.token_urlsafe(50)
        for half in zip(self.stack.webs, self.stack.clusters, strict=True):
            for process in half:
                process.env["SECRET_KEY"] = key
            await self.kill_and_start(*half)
        return True

    async def upset(self, answers: dict[Any, object], requests: Callable[[], int]) -> bool:
        """Have services give these answers until one has been asked, and the host has carried on."""
        sound, before = {service: service.answer for service in answers}, requests()
        for service, answer in answers.items():
            service.answer = answer
        await self.load.alert()
        asked = await eventually(lambda: requests() > before, 15)
        await self.host_carries_on(f"services answered {[*answers.values()]}")
        for service, answer in sound.items():
            service.answer = answer
            service.release()
        return asked

    async def upset_https(self, answer: object, of_apns: str) -> bool:
        """Upset Web Push, FCM, APNs and the webhook receiver. After a plain 5xx, Apple asks for 15 minutes."""
        answers = dict.fromkeys(self.stack.https_services, answer) | {self.stack.apns: of_apns}
        return await self.upset(answers, lambda: sum(len(service.requests) for service in answers))

    async def upset_mail(self, answer: str) -> bool:
        return await self.upset({self.stack.mail: answer}, lambda: len(self.stack.mail.asked_for))

    async def hang_https(self) -> bool:
        return await self.upset_https(https_server.HANG, "Shutdown")

    async def fail_https(self) -> bool:
        return await self.upset_https(
            self.random.choice([(429, {"Retry-After": "1"}), 500]), "TooManyRequests"
        )

    async def hang_up_https(self) -> bool:
        """Cut each address's next request off. Only one, since a second unknown outcome is rightly the last."""
        stack, guests = self.stack, self.load.guests(self.load.begin())
        scripts = [browser.answers for browser in stack.browsers.values()]
        scripts += [stack.fcm.answers[token] for token in stack.fcm.tokens]
        # APNs is cut off only once, since its other answers on that connection are lost with it.
        scripts.append([])
        stack.apns.answers.update(dict.fromkeys(stack.apns.tokens, scripts[-1]))
        scripts.append(stack.webhooks.answers[f"/{guests.story}"])
        with stack.losing_answers(stack.apns):
            for script in scripts:
                script.append(https_server.HANG_UP)
            await self.load.act(guests)
            await self.load.alert()
            asked = await eventually(lambda: not all(scripts), 15)
            await self.host_carries_on("services hung up")
            for script in scripts:
                script.clear()
        return asked

    async def hang_mail(self) -> bool:
        return await self.upset_mail(mail_server.HANG)

    async def fail_mail(self) -> bool:
        if self.random.random() < 0.5:
            return await self.upset_mail("451 Try again later")
        with self.stack.losing_answers(self.stack.mail):
            return await self.upset_mail(mail_server.ACCEPT_AND_HANG_UP)

    async def slow_mail(self) -> bool:
        """Take longer over a mail than its lease lasts. A worker that lets the lease end causes a repeat."""
        mail, delay = self.stack.mail, min(self.stack.lease + 2, 12)
        mail.delay, before = delay, len(mail.asked_for)
        await self.load.alert(3)
        asked = await eventually(lambda: len(mail.asked_for) > before, 15)
        await asyncio.sleep(0.5)
        mail.delay = 0
        await asyncio.sleep(delay)  # No kill comes meanwhile, which would excuse a repeat.
        return asked

    async def refuse_login(self) -> bool:
        mail = self.stack.mail
        mail.password, before = "changed", mail.logins
        for _ in range(5):  # A connection that is open has signed in already.
            await self.load.alert(10)
            if refused := await eventually(lambda: mail.logins > before, 3):
                break
        await asyncio.sleep(1)
        await self.host_carries_on("the mail server refused the login")
        mail.password = mail_server.PASSWORD
        if (logins := mail.logins - before) > MOST_LOGINS:
            self.report.violation("hammered", f"{logins} refused logins")
        return refused

    def to_guests(self, **addresses: str) -> Step:
        """Make a step that writes to one bare address in each of these channels."""
        return replace(self.load.begin(), type="outside", addresses=[*addresses.items()])

    def audited(self, **addresses: str) -> Step:
        """Make such a step, and have the checker compare its log with what arrived."""
        step = self.to_guests(**addresses)
        self.stack.audited.add(step.mark)
        return step

    async def mail_is_prompt(self) -> bool:
        """Write to a new mailbox, and say whether the mail arrived within the run's patience."""
        address = f"{self.load.begin().story}@example.com"
        await self.load.act(self.to_guests(email=address))
        received = self.stack.mail.received
        return await eventually(
            lambda: any(address in one.recipients for one in received), self.stack.options.patience
        )

    async def refuse_recipient(self) -> bool:
        """Refuse one address for a reason of policy. Its mail may fail or wait, but nobody else's may."""
        # An earlier fault can have left the lane paused, which must not be blamed on this one.
        for _ in range(PROBES):
            if await self.mail_is_prompt():
                break
        else:
            return False
        mail, address = self.stack.mail, "refused@example.com"
        mail.answers[address] = ["550 5.7.1 Recipient address rejected: Access denied"] * 10_000
        refused = self.audited(email=address)
        self.stack.refused.add(refused.mark)
        await self.load.act(refused)
        asked = await eventually(lambda: address in mail.asked_for, 15)
        # At the quick pace a pause is too short to make a mail late, so look for the pause itself too.
        for _ in range(10):
            async with self.load.http.get(f"{self.load.next_web().url}/mail-pause") as response:
                if "5.7.1" in (error := await response.text()):
                    self.report.violation("held up", f"all mail was paused for one recipient: {error}")
                    break
            await asyncio.sleep(0.05)
        for _ in range(3):
            started = time.monotonic()
            if not await self.mail_is_prompt():
                self.report.violation("held up", "a mail, while another recipient was refused")
            self.report.took("mail beside a refusal", time.monotonic() - started)
        del mail.answers[address]
        # The refusal did not say that the mailbox is gone, so this one is due.
        await self.load.act(self.to_guests(email=address))
        return asked

    async def skew_clocks(self) -> bool:
        """Set one cluster's clock ahead and the other's behind, and then swap them, while slow messages are sent.

        So whichever holds a lease, its clock is behind the other's for a while. An SMS is never repeated, so a
        lease that is wrongly taken for expired shows in its log, and a mail's as a repeat.
        """
        mail, sms, before = self.stack.mail, self.stack.sms, len(self.stack.mail.asked_for)
        numbers = count(10)

        async def write() -> None:
            some = islice(numbers, 4)
            await self.load.act(
                *(self.audited(email=f"skew{n}@example.com", sms=f"+150055500{n}") for n in some)
            )

        mail.delay = sms.delay = 2 * SKEW_TURN + 1
        await write()
        under_way = await eventually(lambda: sms.requests and len(mail.asked_for) > before, 30)
        await asyncio.sleep(0.5)
        mail.delay = sms.delay = 0

        async def watch_log() -> None:
            # The true outcome can overwrite a false one, which the checker would then never see.
            given_up = f"belfry_delivery WHERE channel = 'sms' AND state = {FAILED}"
            if await eventually(lambda: self.stack.has(given_up), SKEW_TURN, 0.25):
                self.report.violation("false log", "an SMS that was under way is logged as given up")

        for skews in ((SKEW, -SKEW), (-SKEW, SKEW)):
            await self.set_clocks(*skews)
            await asyncio.gather(write(), self.load.alert(5), watch_log(), asyncio.sleep(SKEW_TURN))
        await self.load.fan_out(self.random)
        return under_way

    async def set_clocks(self, *skews: int) -> None:
        """Set each cluster's clock off by so many seconds, through host/clock.py."""
        clusters = dict(zip(self.stack.clusters, skews, strict=True))
        for cluster, skew in clusters.items():
            await asyncio.to_thread(Path(cluster.env["CHAOS_CLOCK"]).write_text, str(skew))
        if not await eventually(
            lambda: all(f"is off by {skew:+} s" in cluster.output for cluster, skew in clusters.items()), 15
        ):
            self.report.violation("fault failed", "a cluster did not change its clock")

    async def kill_broker(self) -> bool:
        await asyncio.to_thread(self.stack.broker.kill)
        await self.load.alert(5)
        await self.host_carries_on("the broker was down")
        await asyncio.to_thread(self.stack.broker.start)
        if self.stack.options.queue == "celery":
            # Its worker can exit when it loses Redis, and then needs a supervisor to start it again.
            await asyncio.gather(*(asyncio.to_thread(cluster.restart) for cluster in self.stack.clusters))
        return True

    async def freeze_broker(self) -> bool:
        with self.stack.broker.frozen():
            await self.load.alert(5)
            await self.host_carries_on("the broker was frozen")
        return True

    async def silence_database(self) -> bool:
        """Leave one web process's open connections unanswered while new ones work, as a failover can.

        A request that draws such a connection hangs, which is Django's affair. The streams must recover.
        """
        web = self.load.avoided = self.stack.webs[0]
        streams = [client for client in self.clients if not isinstance(client, Poller)]
        if not await eventually(lambda: any(one.is_on(web) for one in streams), 2):
            await self.kill_and_start(self.stack.webs[1])  # Its clients move over.
        await eventually(lambda: any(one.is_on(web) for one in streams), 5)
        with self.stack.outage(), self.stack.proxy.silenced():
            streams, started = [one for one in streams if one.is_on(web)], time.monotonic()
            await self.load.act(self.load.begin([*READERS]))
            due = await asyncio.to_thread(self.stack.versions)

            def behind() -> list[str]:
                return [str(one) for one in streams if one.version < due[one.user]]

            if not await eventually(lambda: not behind(), max(SILENCE_SECONDS, self.stack.options.patience)):
                self.report.violation("streams frozen", ", ".join(behind()[:3]))
            self.report.took("silence", time.monotonic() - started)
        self.load.avoided = None
        return bool(streams)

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
        with self.stack.outage(), self.stack.losing_answers():
            await asyncio.to_thread(self.random.choice([self.stack.postgres.stop, self.stack.postgres.kill]))
            await asyncio.to_thread(self.stack.postgres.start)
        return True
