"""A channel whose answers a test scripts, and what the tests of the worker do with it."""

import asyncio
import threading
from collections import Counter

import pytest
from django.contrib.auth import get_user_model

from notifications import ON, health
from notifications.delivery import Channel, lanes
from notifications.models import Delivery
from tests.support.types.delivery import Paged, Siren

in_threads = pytest.mark.django_db(transaction=True)


class Pager(Channel):
    """Notes each call, and then does what the test has put in `answer`."""

    concurrency = 4

    def deliver(self, user, message):
        with self.lock:
            self.calls.append(message.text if user is None else user.username)
            self.at_once.append(len(self.calls) - len(self.ended))
        try:
            type(self).answer(user, message)
        finally:
            self.ended.append(message.id)


class Costly(Pager):
    repeat_unknown = False


class Hosts(Pager):
    def lane(self, address):
        return address.partition("/")[0]


class Awaited(Pager):
    async def deliver(self, user, message):
        self.calls.append(user.username)
        await asyncio.sleep(3600 if user.username == "p0" else 0)


@pytest.fixture
def use(db, configure, monkeypatch):
    """`use(channel, **limits)` makes that class the channel "pager"."""

    def use(channel, **limits):
        configure(
            DELIVERY_CHANNELS={"pager": f"{channel.__module__}.{channel.__name__}"}, LIMITS={"pager": limits}
        )

    use(Pager)
    for notification_type in (Paged, Siren):
        monkeypatch.setattr(notification_type, "channels", {"inbox": ON, "pager": ON})
    Pager.lock, Pager.calls, Pager.ended, Pager.at_once = threading.Lock(), [], [], []
    Pager.answer = lambda user, message: None
    return use


@pytest.fixture
def gate():
    opened = threading.Event()
    yield opened
    opened.set()


def crowd(size):
    model = get_user_model()
    return model.objects.bulk_create(model(username=f"p{n}", email=f"p{n}@example.com") for n in range(size))


def tell(to, notification_type=Paged, words="Hello", **options):
    notification_type.send(to, payload={"words": words}, **options)


def raising(error):
    def answer(user, message):
        raise error

    return answer


def fates():
    return Counter(
        (Delivery.State(state).name.lower(), attempts)
        for state, attempts in Delivery.objects.values_list("state", "attempts")
    )


def sent():
    return Delivery.objects.filter(state=Delivery.State.SENT).count()


def is_paused(name="pager"):
    return name in health().lanes and health().lanes[name].paused


def refuse(error, unless=lambda user, message: False):
    Pager.answer = lambda user, message: unless(user, message) or raising(error)(user, message)


def accept():
    Pager.answer = lambda user, message: None


def probe(clock, times):
    """Let the longest pause run out that many times."""
    for _ in range(times):
        clock.run_after(seconds=lanes.LONGEST_PAUSE.total_seconds())
