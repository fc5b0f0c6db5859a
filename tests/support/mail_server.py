"""An SMTP server on loopback. Needs no pytest or Django.

with MailServer() as server:                            # `server.url` is an EMAIL_URL
    server.answers["ana@example.com"] = ["450 Later"]   # its next answers; after them `server.answer`
    ...
    server.mails_to("ana@example.com")
"""

import asyncio
import time
from collections import defaultdict
from email import message_from_bytes, policy
from types import SimpleNamespace
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.support.processes import free_port

OK = "250 OK"
HANG = "hang"  # until `server.release()`, and then a 451
ACCEPT_AND_HANG_UP = "accept and hang up"  # the mail arrives, and the sender never learns it


class Received(NamedTuple):
    recipients: list[str]
    content: bytes
    at: float  # by time.monotonic


class MailServer:
    """Runs in a thread. `delay` is the seconds that it takes to accept a mail."""

    def __init__(self, delay=0.0):
        self.delay, self.port = delay, free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.reset()

    def __enter__(self):
        self.released = asyncio.Event()
        # Not `self`: aiosmtpd reads every attribute of its handler on each connection, which would parse the mails.
        hooks = SimpleNamespace(
            **{name: getattr(self, name) for name in dir(self) if name.startswith("handle_")}
        )
        self.controller = Controller(hooks, hostname="127.0.0.1", port=self.port, server_hostname="localhost")
        self.controller.start()
        return self

    def __exit__(self, *exception):
        self.release()
        self.controller.stop()

    def reset(self):
        self.answer, self.answers = OK, defaultdict(list)
        self.received, self.asked_for, self.connections = [], [], 0

    def release(self):
        released, self.released = self.released, asyncio.Event()
        self.controller.loop.call_soon_threadsafe(released.set)

    @property
    def mails(self):
        return self.mails_to(None)

    def mails_to(self, address):
        return [
            message_from_bytes(one.content, policy=policy.default)
            for one in self.received
            if address is None or address in one.recipients
        ]

    async def handle_EHLO(self, server, session, envelope, hostname, responses):  # noqa: N802
        self.connections += 1
        session.host_name = hostname
        return responses

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        self.asked_for.append(address)
        scripted = self.answers.get(address)
        envelope.answer = scripted.pop(0) if scripted else self.answer
        if envelope.answer == HANG:
            await self.released.wait()
            return "451 Try again later"
        if envelope.answer not in (OK, ACCEPT_AND_HANG_UP):
            return envelope.answer
        envelope.rcpt_tos.append(address)
        return OK

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.delay:
            await asyncio.sleep(self.delay)
        self.received.append(Received(envelope.rcpt_tos, envelope.content, time.monotonic()))
        if envelope.answer == ACCEPT_AND_HANG_UP:
            server.transport.abort()
        return OK
