"""Whatever an error quotes, the log and the stored errors hold no payload, address or token."""

import json
import logging

import pytest

from notifications import ON, Address, Inbox
from notifications.delivery import Undeliverable
from notifications.models import Delivery, Job
from notifications.testing import run_jobs
from notifications.types import logs
from tests.support.pager import Pager, tell
from tests.support.work import run_due_jobs

PAYLOAD = {
    "note": "Zoë's test came back positive,\nsee the doctor",
    "pin": 482913,
    "ward": {"name": "Oncology"},
}
SAID = "zoe@example.com or +4915112345678, at https://hooks.example.com/T1/B2?key=3 with tok3n-0123456789abcdefgh"
PRIVATE = ["Zo", "positive", "doctor", "482913", "Oncology", "zoe@", "4915112345678", "T1/B2", "tok3n"]


def blurt(payload):
    try:
        raise LookupError(f"{payload}")
    except LookupError as cause:
        raise ValueError(f"bad note {payload['note']} for {payload['pin']}: {SAID}") from cause


def assert_clean(*texts):
    for text in texts:
        assert [word for word in PRIVATE if word in text] == [], text


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "notifications")

    def logged():
        assert "ValueError: bad note" in caplog.text
        assert "in blurt" in caplog.text
        return caplog.text + "".join(str(record.exc_info) for record in caplog.records)

    return logged


def test_card_that_cannot_be_rendered(ana, declare, logged):
    declare(render=lambda self, item: blurt(item.payload)).send(ana, payload=PAYLOAD)
    Inbox(ana).page()
    assert_clean(logged())


def test_audience_that_raises(db, declare, logged):
    declare(audience=lambda self, event: blurt(event.payload)).publish(payload=PAYLOAD)
    run_due_jobs()
    assert_clean(logged(), Job.objects.get().error)


@pytest.mark.parametrize("hook", ["email_context", "should_deliver"])
def test_hook_that_raises_as_a_mail_leaves(ana, declare, logged, clock, hook):
    mailed = declare(channels={"email": ON}, **{hook: lambda self, user, item: blurt(item.payload)})
    mailed.send(ana, payload=PAYLOAD)
    with pytest.raises(ValueError, match="bad note") if hook == "should_deliver" else logs.handling():
        clock.run_after(minutes=11)
    assert_clean(logged(), Delivery.objects.get().detail)


def test_channel_that_raises(ana, use, declare, logged):
    Pager.answer = lambda user, message: blurt(message[0].payload)
    declare(channels={"pager": ON}).send(ana, payload=PAYLOAD)
    run_jobs()
    assert_clean(logged(), Delivery.objects.get().detail)


def test_refusal_that_quotes_the_start_of_the_message(use, caplog):
    def refuse(user, message):
        raise Undeliverable(f'HTTP 422 {{"to": "{message.address}", "input": "{message.text[:25]}"}}')

    Pager.answer = refuse
    tell(Address("pager", "Oncology-7"), words=PAYLOAD["note"])
    run_jobs()
    assert 'Gave up on 1 deliveries by pager (refused): HTTP 422 {"to": "…", "input": "…"}' in caplog.text


class Particular(Pager):
    def prepare(self, user, message):
        self.fail("prepare", message)

    def finished(self, outcomes):
        self.fail("finished", outcomes[0].message)

    def deliver(self, user, message):
        self.fail("deliver", message)

    def fail(self, stage, message):
        if stage == self.stage:
            path = message.address.removeprefix("https://hooks.example.com")
            quotes = [message.text, message.text.encode(), json.dumps(message.text, ensure_ascii=False), path]
            raise self.error("bad: " + " or ".join(map(str, quotes)))


@pytest.mark.parametrize(
    ("stage", "error"),
    [("prepare", Undeliverable), ("deliver", TimeoutError), ("deliver", OSError), ("finished", ValueError)],
)
def test_each_stage_of_a_channel_and_each_way_to_quote(use, caplog, stage, error):
    use(Particular)
    Particular.stage, Particular.error = stage, error
    tell(Address("pager", "https://hooks.example.com/T1/B2?key=3"), words='Zoë is "positive"')
    run_jobs()
    assert "bad: …" in caplog.text
    assert_clean(caplog.text, Delivery.objects.get().detail)


def test_error_that_says_nothing_private_is_logged_as_it_is(ana, declare, caplog):
    declare(render=lambda self, item: item.payload["title"]).send(ana, payload=PAYLOAD)
    Inbox(ana).page()
    assert caplog.records[0].exc_info[0] is KeyError
    assert "KeyError: 'title'" in caplog.text
