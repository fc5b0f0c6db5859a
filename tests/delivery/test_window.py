"""Whatever the order of sends, reads, quiet hours and digests, mail keeps to the rules of docs/delivery.md."""

import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

import pytest
from django.contrib.auth.models import Group
from django.core import mail

from notifications import ON, Inbox
from notifications.testing import run_jobs

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
START = datetime(2027, 3, 1, 12, tzinfo=UTC)
QUIET, DIGEST_HOUR = (time(12, 15), time(13)), 13
KINDS = {
    "plain": {},
    "quick": {"email_after": 2 * MINUTE},
    "slow": {"email_after": HOUR},
    "comment": {"thread_title": "{subject}", "bundle_text": "{others} more"},
    "mention": {"thread_title": "{subject}", "email_after": 2 * MINUTE},
    "invoice": {"email_context": lambda self, user, notification: {}},
    "emergency": {"urgent": True},
}


@dataclass(eq=False)
class Sent:
    kind: type
    subject: int
    tenant: str | None
    at: datetime
    id: object
    read: bool = False
    mailed: bool = False


class Window:
    def __init__(self, user, kinds, clock, limit):
        self.user, self.kinds, self.clock, self.limit = user, kinds, clock, limit
        self.subjects = [Group.objects.create(name=name) for name in ("First", "Second")]
        self.now, self.sent, self.mail_times = START, [], {True: [], False: []}
        self.quiet = self.digest = False

    def send(self, name, subject, tenant):
        kind = self.kinds[name]
        kind.send(self.user, subject=self.subjects[subject], tenant=tenant, payload={"n": len(self.sent)})
        self.sent.append(Sent(kind, subject, tenant, self.now, Inbox(self.user).page(limit=1).items[0].id))

    def read(self, one):
        Inbox(self.user).mark_read([one.id])
        one.read = not one.kind.urgent

    def choose(self, quiet, digest):
        self.quiet, self.digest = quiet, digest
        Inbox(self.user).configure(
            quiet_hours=QUIET if quiet else None,
            digest={"every": "daily", "hour": DIGEST_HOUR} if digest else None,
        )

    def wait(self, minutes):
        self.now += minutes * MINUTE
        self.clock.traveller.move_to(self.now)
        mail.outbox.clear()
        run_jobs()
        for one in mail.outbox:
            self.check([self.sent[int(n)] for n in re.findall(r"Body (\d+)", one.body)])
        for one in filter(self.is_due, self.waiting()):
            assert self.recent(one.kind.urgent) == self.limit, "It is late, and the limit does not hold it."

    def waiting(self):
        return [one for one in self.sent if not (one.read or one.mailed)]

    def recent(self, urgent):
        return sum(at > self.now - HOUR for at in self.mail_times[urgent])

    def is_due(self, one):
        """As it was before any message took others along."""
        at = one.at + one.kind.email_after
        if self.digest:
            at += (START.replace(hour=DIGEST_HOUR) - at) % DAY
        is_quiet = self.quiet and QUIET[0] <= self.now.time() < QUIET[1]
        return one.kind.urgent or (at <= self.now and not is_quiet)

    def mail_of(self, one):
        if one.kind.urgent or self.digest:
            return one.tenant, one.kind.urgent
        if one.kind.thread_title:
            return one.tenant, "thread", one.subject
        return one.tenant, one if one.kind.name == "invoice" else None

    def check(self, held):
        assert len(set(held)) == len(held)
        assert set(held) <= set(self.waiting()), "It was read, or has been mailed before."
        [key] = set(map(self.mail_of, held))
        longest = max(one.kind.email_after for one in held if self.is_due(one))
        assert all(one.kind.email_after <= longest for one in held)
        for one in held:
            one.mailed = True
        if not self.digest:  # What has already been put off until the next digest stays there.
            assert not [
                one for one in self.waiting() if self.mail_of(one) == key and one.kind.email_after <= longest
            ]
        self.mail_times[held[0].kind.urgent].append(self.now)
        assert self.recent(held[0].kind.urgent) <= (self.limit or 1000)


@pytest.mark.parametrize("seed", range(9))
def test_each_unread_notification_is_mailed_once_and_in_time(
    ana, declare, clock, configure, mailoutbox, seed
):
    shared = {"body": "Body {n}", "channels": {"inbox": ON, "email": ON}}
    kinds = {name: declare(name, **shared, **attributes) for name, attributes in KINDS.items()}
    limit, pick = [None, 6, 2][seed % 3], random.Random(seed).choice
    configure(LIMITS={"email": {"per_recipient": limit}})
    window = Window(ana, kinds, clock, limit)
    for step in map(pick, [["send"] * 9 + ["wait"] * 7 + ["read"] * 3 + ["choose"]] * 50):
        if step == "send":
            window.send(pick([*KINDS, "plain", "comment"]), pick([0, 0, 1]), pick([None, None, None, "acme"]))
        elif step == "wait":
            window.wait(pick([0, 1, 2, 3, 5, 8, 30]))
        elif step == "read" and window.waiting():
            window.read(pick(window.waiting()[-3:]))
        elif step == "choose":
            window.choose(quiet=pick([True, False]), digest=pick([True, False, False]))
    while window.waiting():
        window.wait(24 * 60 if window.digest and not any(map(window.is_due, window.waiting())) else 61)
