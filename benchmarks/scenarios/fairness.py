"""Nothing waits for long behind what hangs or is large: not the host's tasks, another tenant, or an urgent send."""

import time
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone
from django_q.tasks import async_task

from benchmarks import data, services
from benchmarks.figures import Row, Section
from benchmarks.host.features import Alarm, Hooked, Mention, Receipt, note_time
from benchmarks.host.models import User
from benchmarks.measuring import expect, rounds, size, wait_for
from benchmarks.scenario import Turns, scenario
from benchmarks.scenarios.fan_out import TENANTS, new_team
from benchmarks.scenarios.mail import mail_server
from benchmarks.scenarios.workers import time_log, webhook_receivers
from benchmarks.sides.belfry import Belfry
from notifications import Address
from notifications.models import Job
from notifications.work import queue


def hosts_at(server: services.Service, count: int, name: str) -> list[Address]:
    url = server.get("url")
    return [Address("webhook", f"{url}/hook?host={name}{number}") for number in range(count)]


def about_a_post(author: User) -> dict[str, Any]:
    return {"actor": author, "subject": data.new_post(author), "payload": {"mark": ""}}


@scenario("small", timeout=300)
def hanging_hosts(side: Belfry) -> Turns:
    hosts = size(2_000, 40)
    hanging, healthy_count = hosts // 4, hosts - hosts // 4
    beside_few = Row("The longest wait of a host's task, while 3 webhook hosts hang", limit=5)
    beside_many = Row(f"The longest wait of a host's task, while {hanging:,} webhook hosts hang", limit=5)
    others = Row(
        f"Webhooks to {healthy_count:,} hosts, while {hanging:,} more hang",
        "none hang",
        cost=2,
        section=Section.DELIVERY,
    )

    def longest_wait(seconds: float) -> float:
        """Queue one task after another. The time covers the end of the calls that hang, and their retries."""
        waits, until = [], time.monotonic() + seconds
        while time.monotonic() < until:
            log.write_text("")
            queued = time.monotonic()
            async_task(note_time)
            wait_for(log.read_text)
            waits.append(float(log.read_text()) - queued)
            time.sleep(0.5)
        return max(waits)

    with time_log() as log, webhook_receivers(0.05) as (dead, healthy):
        with side.workers():
            for address in hosts_at(dead, 3, "few"):
                Hooked.send(address)
                time.sleep(size(5, 0))  # Each is a task of its own, which another worker could take.
            yield [beside_few.ours(longest_wait(size(45, 1)))]
            expect("the hosts were called", dead.ask(services.count_requests) >= 3, True)
        for round_number in rounds(3):
            with side.workers():
                usual = hosts_at(healthy, healthy_count, f"usual{round_number}-")
                yield [others.baseline(healthy.seconds_for(healthy_count, Hooked.send, usual))]
                mixed = hosts_at(healthy, healthy_count, f"well{round_number}-")
                for number, address in enumerate(hosts_at(dead, hanging, f"dead{round_number}-")):
                    mixed.insert(4 * number, address)
                yield [others.ours(healthy.seconds_for(healthy_count, Hooked.send, mixed))]
                if round_number == 0:
                    yield [beside_many.ours(longest_wait(size(45, 1)))]


@scenario("small", settings=TENANTS, timeout=600)
def other_tenant(side: Belfry) -> Turns:
    mails = size(100_000, 1_000)
    row = Row(
        f"Mails ahead of one, behind another tenant's {mails:,} single sends",
        unit="mails",
        limit=100,
        section=Section.DELIVERY,
    )
    author, keys = data.new_audience(mails)
    large, shared = new_team(keys), about_a_post(author)
    with mail_server(0.1) as server, side.workers():
        users = User.objects.filter(pk__range=(keys[0], keys[-1]))
        Receipt.send_many({"to": user, "tenant": large, **shared} for user in users)
        side.finish()
        server.ask(services.wait_for_messages, 10)
        for _ in rounds(5):
            user = data.new_user()
            small, started = new_team(range(user.pk, user.pk + 1)), time.monotonic()
            Receipt.send(user, tenant=small, **shared)
            arrived = server.ask(services.wait_for_address, user.email)
            yield [row.ours(sum(started < at < arrived for *_, at in server.ask(services.messages)))]
        expect("the others still wait", len(server.ask(services.messages)) < mails, True)


@scenario("small", timeout=600)
def urgent_scheduled(side: Belfry) -> Turns:
    sends = size(50_000, 500)
    row = Row(f"An urgent scheduled mail, due just after {sends:,} others", limit=2, section=Section.DELIVERY)
    (author, keys), user = data.new_audience(sends), data.new_user()
    shared = about_a_post(author)
    later = timezone.now() + timedelta(hours=1)
    with mail_server(0) as server, side.workers():
        users = User.objects.filter(pk__range=(keys[0], keys[-1]))
        Mention.send_many({"to": one, "send_at": later, **shared} for one in users)
        expect("scheduled jobs", Job.objects.count(), sends)
        with transaction.atomic():
            # How long it takes to schedule them is not known beforehand, so their time is brought forward.
            due_at = timezone.now() + timedelta(seconds=size(8, 2))
            Job.objects.update(due_at=due_at)
            queue.wake(at=due_at)
            Alarm.send(user, send_at=due_at + timedelta(seconds=0.1), **shared)
        due = time.monotonic() + (due_at - timezone.now()).total_seconds() + 0.1
        expect("it is not due yet", due > time.monotonic(), True)
        yield [row.ours(server.ask(services.wait_for_address, user.email) - due)]
