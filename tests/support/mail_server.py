"""An SMTP server on loopback. Needs no pytest or Django.

with MailServer() as server:                            # `server.url` is an EMAIL_URL
    server.answers["ana@example.com"] = ["450 Later"]   # its next answers; after them `server.answer`
    ...
    server.mails_to("ana@example.com")

`server.login_url` signs in. The server takes `server.password`, which a test may change, and counts `logins`.
`greeting`, `sender_answer` and `data_answer` are what it says on connecting, to MAIL and to the final dot.
Once a connection has carried `mails_per_connection`, it answers 421.
"""

import asyncio
import time
from collections import defaultdict
from email import message_from_bytes, policy
from math import inf
from types import SimpleNamespace
from typing import NamedTuple

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.processes import free_port

OK = "250 OK"
PASSWORD = "sample-password"
HANG = "hang"  # until `server.release()`, and then a 451
ACCEPT_AND_HANG_UP = "accept and hang up"  # the mail arrives, and the sender never learns it


class Received(NamedTuple):
    recipients: list[str]
    content: bytes
    at: float  # by time.monotonic


class Conversation(SMTP):
    mails = 0

    async def push(self, status):
        greeting = self.event_handler.greeting()
        is_greeting = isinstance(status, str) and status.startswith("220 ")
        await super().push(greeting if greeting and is_greeting else status)


class Listener(Controller):
    def factory(self):
        return Conversation(self.handler, **self.SMTP_kwargs)


class MailServer:
    """Runs in a thread. `delay` is the seconds that it takes to accept a mail."""

    def __init__(self, delay=0.0):
        self.delay, self.port = delay, free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.login_url = f"smtp://site:{PASSWORD}@127.0.0.1:{self.port}"
        self.reset()

    def __enter__(self):
        self.released = asyncio.Event()
        # Not `self`: aiosmtpd reads every attribute of its handler on each connection, which would parse the mails.
        hooks = SimpleNamespace(
            greeting=lambda: self.greeting,
            **{name: getattr(self, name) for name in dir(self) if name.startswith("handle_")},
        )
        self.controller = Listener(
            hooks,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            authenticator=self.authenticate,
            auth_require_tls=False,
            auth_exclude_mechanism=["LOGIN"],  # smtplib would try each in turn, and one login count twice.
        )
        self.controller.start()
        return self

    def __exit__(self, *exception):
        self.release()
        self.controller.stop()

    def reset(self):
        self.answer, self.answers = OK, defaultdict(list)
        self.received, self.asked_for, self.connections = [], [], 0
        self.password, self.logins = PASSWORD, 0
        self.greeting, self.sender_answer, self.data_answer = None, OK, OK
        self.mails_per_connection = inf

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

    def authenticate(self, server, session, envelope, mechanism, given):
        self.logins += 1
        return AuthResult(success=given.password.decode() == self.password, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if self.sender_answer == OK:
            envelope.mail_from = address
        return self.sender_answer

    async def handle_EHLO(self, server, session, envelope, hostname, responses):  # noqa: N802
        self.connections += 1
        session.host_name = hostname
        return responses

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        self.asked_for.append(address)
        if server.mails >= self.mails_per_connection:
            return "421 Too many messages on this connection"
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
        if self.data_answer != OK:
            return self.data_answer
        server.mails += 1
        self.received.append(Received(envelope.rcpt_tos, envelope.content, time.monotonic()))
        if envelope.answer == ACCEPT_AND_HANG_UP:
            server.transport.abort()
        return OK
