from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from config.mail import mail_settings
from notifications import Inbox
from notifications.delivery import devices
from notifications.testing import run_jobs
from tests.support.declaring import declare  # noqa: F401
from tests.support.mail_server import MailServer
from tests.support.pager import gate, use  # noqa: F401
from tests.support.push_service import PushService, trust


@pytest.fixture
def service(monkeypatch):
    for name, value in trust().items():
        monkeypatch.setenv(name, value)
    with PushService() as service:
        yield service


@pytest.fixture
def other_service():
    with PushService() as service:
        yield service


@pytest.fixture
def subscribe(service):
    """`subscribe(user, at=service)` gives a browser that is one of the user's devices."""

    def subscribe(user, at=service, **options):
        browser = at.subscribe(**options)
        devices.register(Inbox(user).key, browser.json)
        return browser

    return subscribe


@pytest.fixture(scope="session")
def mail_server():
    with MailServer() as server:
        yield server


@pytest.fixture
def mail_to(settings):
    """`mail_to(url, timeout)`: as if EMAIL_URL were that."""

    def change(url, timeout=None):
        for name, value in mail_settings(url, timeout).items():
            setattr(settings, name, value)

    return change


@pytest.fixture
def smtp(mail_server, mail_to):
    mail_to(mail_server.url)
    mail_server.reset()
    yield mail_server
    mail_server.release()


class Clock:
    def __init__(self, traveller):
        self.traveller = traveller

    def set(self, moment):
        self.traveller.move_to(datetime.fromisoformat(moment).replace(tzinfo=UTC))

    def shift(self, **span):
        self.traveller.shift(timedelta(**span))

    def run_at(self, moment):
        self.set(moment)
        run_jobs()

    def run_after(self, **span):
        self.shift(**span)
        run_jobs()


@pytest.fixture
def clock():
    """Stands at noon UTC on Monday, 1 March 2027, until it is moved."""
    with time_machine.travel(datetime(2027, 3, 1, 12, tzinfo=UTC), tick=False) as traveller:
        yield Clock(traveller)


@pytest.fixture
def outcomes():
    """`outcomes(user, channel)`: each status and reason that `explain` gives for the newest notification."""

    def outcomes(user, channel):
        inbox = Inbox(user)
        told = inbox.explain(inbox.page().items[0].id)
        return [(one.status, one.reason) for one in told if one.channel == channel]

    return outcomes
