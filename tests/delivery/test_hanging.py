"""Servers and code that hang hold one worker, and clocks that disagree cause no repeat."""

import time
from contextlib import contextmanager
from datetime import timedelta
from threading import Thread, current_thread

import pytest
from django.db import connections
from django.utils import timezone

from notifications import Address, health
from notifications.delivery import capacity, claiming
from notifications.models import Delivery, Permit
from notifications.tasks import Worker
from tests.support.mail_server import HANG
from tests.support.pager import Costly, Hosts, Pager, crowd, fates, in_threads, sent, tell
from tests.support.types.delivery import Paged, Receipt
from tests.support.waiting import wait_until
from tests.support.work import workers

pytestmark = [in_threads, pytest.mark.usefixtures("use")]


@pytest.fixture(autouse=True)
def _soon_slow(monkeypatch):
    for module in ("send", "capacity", "dispatching"):
        monkeypatch.setattr(f"notifications.delivery.{module}.SLOW_SECONDS", 0.5)


@contextmanager
def one_task(gate, **timings):
    """Run a task in a thread, and open the gate in the end."""

    def run():
        Worker(**timings).run_task()
        connections.close_all()

    thread = Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        gate.set()
        thread.join()


def test_hosts_that_hang_hold_one_worker_which_serves_the_healthy_ones(use, gate):
    use(Hosts)
    Pager.answer = lambda user, message: message.text == "dead" and gate.wait()
    tell(Address("pager", "dead0.example/hook"), words="dead")
    with one_task(gate, time_slice=0.3):
        wait_until(lambda: Pager.calls)
        for number in (1, 2):
            tell(Address("pager", f"dead{number}.example/hook"), words="dead")
            Worker().run_task()  # The second worker comes back at once, free for the host's own tasks.
            wait_until(lambda: len(Pager.calls) > number)  # noqa: B023
        tell([Address("pager", f"well{number}.example/hook") for number in range(150)])
        wait_until(lambda: sent() == 150)
        assert Delivery.objects.filter(state=Delivery.State.SENDING).count() == 3


def test_hosts_that_hang_take_no_more_sockets_than_a_process_has(use, gate, monkeypatch):
    use(Hosts)
    monkeypatch.setattr(capacity, "MAX_CALLS", 20)
    Pager.answer = lambda user, message: gate.wait()
    tell([Address("pager", f"dead{number}.example/{path}") for number in range(30) for path in range(4)])
    with one_task(gate):
        wait_until(lambda: len(Pager.calls) >= 20)
        time.sleep(0.3)
        assert len(Pager.calls) == 20


def test_other_workers_share_a_healthy_lane_while_one_is_held(use, gate):
    use(Hosts)
    holders = set()

    def answer(user, message):
        if message.text == "dead":
            gate.wait()
        time.sleep(0.1 if len(holders) < 2 else 0)

    Pager.answer = answer
    tell(Address("pager", "dead.example/hook"), words="dead")
    with one_task(gate):
        wait_until(lambda: Pager.calls)
        tell([Address("pager", f"well.example/{number}") for number in range(400)])
        with workers(1):
            claimed = Delivery.objects.filter(lane="pager:well.example").exclude(holder=None)
            wait_until(lambda: holders.update(claimed.values_list("holder", flat=True)) or len(holders) > 1)
            wait_until(lambda: sent() == 400)


def test_slow_server_with_a_backlog_does_not_keep_its_task(gate):
    Pager.answer = lambda user, message: time.sleep(0.7)
    tell(crowd(40))
    Worker(time_slice=0.2).run_task()
    assert 0 < sent() < 20
    assert set(fates()) == {("sent", 1), ("waiting", 0)}


def test_render_that_hangs_keeps_no_permit_from_other_workers(ana, ben, use, gate, monkeypatch, mailoutbox):
    use(Pager, connections=1)
    hung = []
    monkeypatch.setattr(
        Paged,
        "render",
        lambda self, item: item.payload["words"] == "hang" and not hung.append(1) and gate.wait() and None,
    )
    tell(ana, words="hang")
    with one_task(gate):
        wait_until(lambda: hung)
        tell(ben)
        tell(ben, Receipt)
        with workers(1):
            wait_until(lambda: Pager.calls == ["ben"] and mailoutbox)
    assert fates() == {("sent", 1): 3}


def test_render_that_outlasts_the_runner_goes_alone_and_is_given_up(monkeypatch):
    def render(self, item):
        if item.payload["words"] == "p1":
            time.sleep(0.8)
            raise SystemExit  # as django-q's timeout does

    monkeypatch.setattr(Paged, "render", render)
    monkeypatch.setattr(claiming, "MAX_CRASHES", 3)
    for person in crowd(3):
        tell(person, words=person.username)
    for _ in range(3):
        with pytest.raises(SystemExit):
            Worker(timeout=1).run_task()
        Delivery.objects.exclude(leased_until=None).update(leased_until=timezone.now() - timedelta(seconds=1))
        Permit.objects.all().delete()
    Worker().run_task()
    assert (sorted(Pager.calls), fates()) == (["p0", "p2"], {("sent", 1): 2, ("failed", 0): 1})


def test_no_call_starts_when_rendering_has_used_up_the_task(ana, use, monkeypatch):
    use(Costly)
    monkeypatch.setattr(Paged, "render", lambda self, item: time.sleep(0.8))
    tell(ana)
    Worker(timeout=1).run_task()
    assert (Pager.calls, fates()) == ([], {("waiting", 0): 1})
    Delivery.objects.update(leased_until=timezone.now() - timedelta(seconds=1))
    Worker().run_task()
    assert fates() == {("sent", 1): 1}


@pytest.mark.parametrize("channel", [Pager, Costly])
def test_worker_whose_clock_is_ahead_takes_nothing_from_another(use, gate, monkeypatch, channel):
    use(channel)
    Pager.answer = lambda user, message: gate.wait()
    tell(crowd(4))
    true_now, fast = timezone.now, current_thread()
    with one_task(gate):
        wait_until(lambda: len(Pager.calls) == 4)
        monkeypatch.setattr(
            timezone, "now", lambda: true_now() + timedelta(minutes=5 * (current_thread() is fast))
        )
        Worker().run_task(sweeping=True)
    assert (len(Pager.calls), fates()) == (4, {("sent", 1): 4})


@pytest.mark.parametrize("is_kept", [False, True], ids=["new connection", "kept connection"])
def test_mail_server_that_stalls_before_the_content_costs_no_attempt(ana, ben, smtp, mail_to, is_kept):
    mail_to(smtp.url, 120)
    if is_kept:
        tell(ben, Receipt)
        Worker().run_task()
    smtp.answer = HANG
    tell(ana, Receipt)
    Worker(timeout=4).run_task()
    assert (fates()["waiting", 0], health().lanes["email"].paused) == (1, True)
