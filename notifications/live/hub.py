"""Keeps all streams of a process up to date, with a few queries however many there are."""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from django.db import Error as DatabaseError

from notifications import conf
from notifications.db.host import Key
from notifications.inbox import changes
from notifications.live import feed, frames, logins, streams
from notifications.live.servers import Application, StopSignal
from notifications.live.streams import Stream
from notifications.live.threads import RenderRunner, Runner

logger = logging.getLogger("notifications")

USERS_A_PASS = 1_000
# A large update is sent in slices, so that its objects are freed before they set off a full garbage collection.
# That takes half a second in a process with 10,000 connections.
SOCKETS_A_SLICE = 200
LOGINS_A_QUERY = 500
LOGINS_AT_ONCE = 20


@dataclass(frozen=True, kw_only=True)
class Timings:
    """All in seconds. `with_live_updates` takes them as keyword arguments."""

    poll: float = 0.05  # between reads of the change feed, where that is in the database
    resubscribe: float = 60  # between subscriptions to the change feed, where that is on a channel layer
    heal: float = 5  # between comparisons of every stream with its inbox
    heartbeat: float = 15  # of silence before an event stream gets a comment
    stall: float = 60  # before a client that doesn't read is dropped
    tick: float = 0.25  # between looks at slow clients and at the stop signal
    recheck: float = 30  # between checks of the logins
    recheck_budget: float = 0.5  # of each check, for authenticating logins that give no cause for doubt
    query_timeout: float = 10
    render_timeout: float = 4


class Hub:
    def __init__(self, application: Application, timings: Timings) -> None:
        self.application, self.timings = application, timings
        self.loop = asyncio.get_running_loop()
        self.stop_signal = StopSignal()
        # A thread each, so that a `render` or a login that hangs holds up no count.
        self.queries = Runner("queries", timings.query_timeout)
        self.renders = RenderRunner("renders", timings.render_timeout)
        self.auth = logins.AuthQueue(application, timings.query_timeout)
        self.streams: dict[Key, list[Stream]] = {}
        self.stale: dict[Key, None] = {}  # the inboxes to read next, as a queue without repeats
        self.has_stale = asyncio.Event()
        self.postponed: set[Key] = set()  # the inboxes of clients that have yet to take their last update
        self.tasks: list[asyncio.Task[None]] = []

    async def serve(self, stream: Stream) -> None:
        """Authenticate a client, and keep it up to date until its stream ends."""
        await stream.receive()
        identifying = asyncio.ensure_future(self.auth.identify(stream.scope))
        leaving = asyncio.ensure_future(stream.receive())
        try:
            done, _ = await asyncio.wait((identifying, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            identifying.cancel()
            leaving.cancel()
        if leaving in done:
            return None
        if error := identifying.exception():
            logger.warning("A stream could not be authenticated: %r", error)
            return await stream.refuse(streams.UNAVAILABLE)
        if not (login := identifying.result()):
            return await stream.refuse_login(self.application)
        others = self.streams.setdefault(login.user, [])
        if len(others) >= conf.MAX_STREAMS:
            return await stream.refuse(streams.TOO_MANY)

        stream.login = login
        others.append(stream)
        self.mark_stale([login.user])
        self.start()
        try:
            return await stream.run()
        finally:
            others.remove(stream)
            if not others:
                del self.streams[login.user]

    def start(self) -> None:
        self.tasks = self.tasks or [
            self.loop.create_task(repeat(job), context=contextvars.Context())
            for job in (self.listen, self.update, self.tick, self.heal, self.recheck)
        ]

    def stop(self) -> None:
        for task in self.tasks:
            task.cancel()
        self.tasks = []
        for runner in (self.queries, self.renders, self.auth.runner):
            runner.release()

    def mark_stale(self, users: Iterable[Key]) -> None:
        self.stale.update(dict.fromkeys(filter(self.streams.__contains__, users)))
        if self.stale:
            self.has_stale.set()

    def mark_all_stale(self) -> None:
        self.mark_stale(self.streams)

    def open_streams(self) -> list[Stream]:
        return [stream for own in self.streams.values() for stream in own if not stream.ended]

    # The jobs that run while there are streams.

    async def listen(self) -> None:
        if layer := feed.shared_layer():
            await feed.subscribe(layer, self.mark_stale, self.mark_all_stale, self.timings.resubscribe)
        else:
            await feed.poll(self.queries, self.mark_stale, self.mark_all_stale, self.timings.poll)

    async def update(self) -> None:
        await self.has_stale.wait()
        users = list(islice(self.stale, USERS_A_PASS))
        for user in users:
            del self.stale[user]
        if not self.stale:
            self.has_stale.clear()
        try:
            await self.refresh(users)
        except Exception:
            self.mark_stale(users)
            raise

    async def tick(self) -> None:
        await asyncio.sleep(self.timings.tick)
        self.mark_stale(self.postponed)
        self.postponed.clear()
        if self.stop_signal.received:
            for stream in self.open_streams():
                stream.end(streams.STOPPING)

    async def heal(self) -> None:
        """Read every inbox, whatever the feed has said. This alone would keep clients right."""
        await asyncio.sleep(self.timings.heal)
        self.mark_all_stale()
        now = time.monotonic()
        for stream in self.open_streams():
            if stream.is_congested:
                if now - stream.written_at > self.timings.stall:
                    stream.end(streams.STALLED)
            elif now - stream.written_at >= self.timings.heartbeat:
                stream.send_heartbeat()
        if not self.streams:
            self.stop()

    async def recheck(self) -> None:
        """End the streams whose logins have ended, at a cost that 10,000 streams can bear.

        What usually ends a login is looked up for all at once. Those that it makes doubtful are authenticated
        in full, and then as many others as the budget allows, for the host's own rules and tenants.
        """
        await asyncio.sleep(self.timings.recheck)
        by_login = {stream.login: stream for stream in self.open_streams()}
        held, doubtful = list(by_login), list[logins.Login]()
        for start in range(0, len(held), LOGINS_A_QUERY):
            doubtful += await self.queries.run(logins.doubtful, held[start : start + LOGINS_A_QUERY])
        await self.authenticate_in_batches([by_login.pop(login) for login in doubtful], math.inf)
        others = sorted(by_login.values(), key=lambda stream: stream.login.checked_at)
        await self.authenticate_in_batches(others, time.monotonic() + self.timings.recheck_budget)

    async def authenticate_in_batches(self, waiting: list[Stream], deadline: float) -> None:
        # Few at a time, so that a client that connects meanwhile does not queue behind them all.
        for start in range(0, len(waiting), LOGINS_AT_ONCE):
            if time.monotonic() >= deadline:
                break
            await asyncio.gather(*map(self.authenticate_again, waiting[start : start + LOGINS_AT_ONCE]))

    async def authenticate_again(self, stream: Stream) -> None:
        try:
            login = await self.auth.identify(stream.scope)
        except (DatabaseError, TimeoutError):
            raise  # It says nothing about the login, and ending every stream would only add a storm.
        except Exception:
            logger.exception("A stream's login could not be checked, so the stream ends.")
            login = None
        if login is None or login.user != stream.login.user:
            stream.end(streams.SIGNED_OUT)
        elif login.tenancy != stream.login.tenancy:
            stream.end(streams.OTHER_TENANT)
        else:
            stream.login = login

    # Bringing streams up to date.

    async def refresh(self, users: list[Key]) -> None:
        # Listed before the read: a client that joins during it may already know a later version.
        listed = [stream for user in users for stream in self.streams.get(user, ())]
        badges = await self.queries.run(changes.badges, users)

        behind: list[tuple[Stream, frames.Client]] = []
        for stream in listed:
            login, shown = stream.login, stream.shown
            badge = badges.get(login.user, changes.EMPTY)
            if stream.ended or (shown and badge.version == shown["version"]):
                continue
            if stream.is_congested:
                self.postponed.add(login.user)  # It gets all later changes as one update.
            elif shown and badge.version < shown["version"]:
                stream.end(streams.START_AGAIN)  # The database was restored, or the inbox erased.
            elif shown and stream.locale:
                behind.append((stream, frames.Client(login.user, login.tenancy, stream.locale, shown)))
            else:
                stream.show_count(frames.count_for(login.tenancy, badge))
        for start in range(0, len(behind), SOCKETS_A_SLICE):
            await self.send_changes(behind[start : start + SOCKETS_A_SLICE])

    async def send_changes(self, behind: list[tuple[Stream, frames.Client]]) -> None:
        clients = [client for _stream, client in behind]
        steps = await self.queries.run(changes.steps, list({client.place for client in clients}))
        try:
            updates = await self.renders.run(frames.updates, clients, steps)
        except TimeoutError:
            logger.warning("Rendering live updates took too long, so their clients are told to reload.")
            updates = {}
        for stream, client in behind:
            step = steps.get(client.place)
            if step:  # Otherwise the inbox was erased meanwhile, as the next pass finds.
                stream.advance(*(updates.get(client) or frames.reset(client, step)))


async def repeat(job: Callable[[], Awaitable[None]]) -> None:
    """Run a job over and over, until the task is cancelled. Only the first of a run of failures is logged."""
    task, failing = asyncio.current_task(), False
    # A library that is cancelled may raise an error of its own instead.
    while task and not task.cancelling():
        try:
            await job()
        except Exception:
            if not failing:
                logger.warning(
                    "Live updates failed to %s, and will keep trying.", job.__name__, exc_info=True
                )
            failing = True
            await asyncio.sleep(1)
        else:
            failing = False
