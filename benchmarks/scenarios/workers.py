"""How workers share the lanes: more of them do more, limits hold, and nothing small waits for something large."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from benchmarks import data, services, sql
from benchmarks.figures import Row, Section
from benchmarks.host.features import Alarm, Hooked, Hooks, Slow
from benchmarks.host.models import followers_of
from benchmarks.host.notifications import Mailed
from benchmarks.measuring import LINEAR, SAME, expect, memory_samples, rounds, size, typical, wait_for
from benchmarks.scenario import Turns, scenario
from benchmarks.scenarios.mail import connections, mail_server
from benchmarks.sides.belfry import Belfry, OnCelery, configure
from notifications import Address, tasks
from notifications.models import Delivery, UserSettings
from notifications.work import queue
from tests.support.https_server import HANG
from tests.support.vendors import WEBHOOK_SECRET, WebhookReceiver


@contextmanager
def time_log() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="belfry-bench-") as folder:
        os.environ["BENCH_LOG"] = f"{folder}/sent"
        yield Path(os.environ["BENCH_LOG"])


@contextmanager
def webhook_receivers(delay: float) -> Iterator[tuple[services.Service, services.Service]]:
    """Start one that never answers, and one that answers after the delay."""
    with services.services() as start:
        dead, healthy = start(WebhookReceiver, 0), start(WebhookReceiver, delay)
        dead.ask(setattr, "answer", HANG)
        Hooks.private_hosts = [dead.get("host"), healthy.get("host")]
        os.environ.update(
            BENCH_WEBHOOK_HOSTS=" ".join(Hooks.private_hosts), BENCH_WEBHOOK_SECRET=WEBHOOK_SECRET
        )
        yield dead, healthy


def slow_rate(side: Belfry, log: Path, clusters: list[int], seconds: float, joining: float = 1) -> float:
    """Give the messages a second that a channel which blocks for 100 ms delivers from a long backlog."""
    backlog = max(4_000, int(400 * (joining + seconds)))
    post = data.new_post(data.new_author(backlog, first=data.add_users(backlog)))
    log.write_text("")
    with ExitStack() as running:
        started = [running.enter_context(side.cluster(workers)) for workers in clusters]
        wait_for(lambda: all(len(one.family()) > count for one, count in zip(started, clusters, strict=True)))
        side.fan_out(data.new_post(data.new_audience(2)[0]))
        Slow.publish(actor=post.author, subject=post)
        wait_for(log.read_text)
        begin = time.monotonic() + joining  # By then every worker has joined in.
        time.sleep(joining + seconds)
    times = [float(line) for line in log.read_text().split()]
    expect("the backlog lasted", len(times) < backlog, True)
    side.drop_waiting_work()
    return sum(begin <= at < begin + seconds for at in times) / seconds


@scenario("small")
def more_workers(side: Belfry) -> Turns:
    work, seconds = "A channel that blocks for 100 ms", size(3, 1)
    four = Row(f"{work}, 4 workers", "one worker", "messages/s", gain=3.5)
    apart = Row(
        f"{work}, 2 clusters of 2 workers", "one worker", "messages/s", gain=3.5, section=Section.DELIVERY
    )
    limited = Row(f"{work}, 2 clusters, limited to 1,200 a minute", unit="a minute", limit=1_200 * 1.05)
    with time_log() as log:
        one = slow_rate(side, log, [1], seconds)
        yield [four.baseline(one), apart.baseline(one), four.ours(slow_rate(side, log, [4], seconds))]
        yield [apart.ours(slow_rate(side, log, [2, 2], 4 * seconds, joining=size(10, 1)))]
        configure(LIMITS={"slow": {"per_minute": 1_200}})
        yield [limited.ours(60 * slow_rate(side, log, [2, 2], 2 * seconds))]


@scenario("small")
def urgent_mail(side: Belfry) -> Turns:
    mails = size(2_000, 200)
    row = Row(f"An urgent mail behind {mails:,} others, 100 ms server", limit=2)
    post = data.new_post(data.new_audience(mails)[0])
    with mail_server(0.1) as server, side.workers():
        Mailed.publish(actor=post.author, subject=post)
        server.ask(services.wait_for_messages, 10)
        for _ in rounds(5):
            user, started = data.new_user(), time.monotonic()
            Alarm.send(user, actor=post.author, subject=post, payload={"mark": "Now"})
            yield [row.ours(server.ask(services.wait_for_address, user.email) - started)]
        expect("the others still wait", Delivery.objects.filter(finished_at=None).exists(), True)


@scenario("small", ours="celery")
def idle_worker(side: OnCelery) -> Turns:
    row = Row("From a commit to an urgent mail, idle Celery worker", limit=0.05, section=Section.DELIVERY)
    post = data.new_post(data.new_audience(2)[0])

    def mail_time(server: services.Service) -> float:
        user = data.new_user()
        side.wait_until_idle()
        time.sleep(0.25)
        with transaction.atomic():
            Alarm.send(user, actor=post.author, subject=post, payload={"mark": "Now"})
            committing = time.monotonic()
        arrived = server.ask(services.wait_for_address, user.email)
        side.finish_deliveries()
        return arrived - committing

    with mail_server(0) as server, side.workers():
        for _ in rounds(4):  # Each process's first mail pays for imports and templates.
            mail_time(server)
        server.ask(services.forget)
        samples = [row.ours(mail_time(server)) for _ in rounds(40)]
        expect("mails, and users with the text", server.ask(services.tally, "Now"), (len(samples),) * 2)
    yield samples


@scenario("small")
def dead_webhook(side: Belfry) -> Turns:
    waiting, hosts = size(1_000, 50), size(5_000, 100)
    delay = Row(f"A webhook, while another host hangs with {waiting:,} waiting", "none hangs", limit=1)
    sweep = Row(f"A sweep, with retries waiting for {hosts:,} webhook hosts", "with none", cost=SAME)
    with webhook_receivers(0) as (dead, healthy):
        address, dead_url = Address("webhook", healthy.get("url") + "/hook"), dead.get("url")
        with side.workers():
            yield [delay.baseline(healthy.seconds_for(1, Hooked.send, address)) for _ in range(5)]
            Hooked.send([Address("webhook", f"{dead_url}/{number}") for number in range(waiting)])
            wait_for(lambda: dead.ask(services.count_requests))
            yield [delay.ours(healthy.seconds_for(1, Hooked.send, address)) for _ in range(5)]
        side.drop_waiting_work()
        yield [sweep.baseline(typical(tasks.sweep)) for _ in rounds(3)]
        # They all lead to the local receiver, and are not due. Only their lanes differ.
        Hooked.send([Address("webhook", f"{dead_url}/{number}") for number in range(hosts)])
        sql.run(
            f"""UPDATE belfry_delivery SET lane = lane || '-' || id, attempts = 1, ready = FALSE,
                    due_at = {sql.ago("-3600")} WHERE due_at IS NOT NULL"""
        )
        sql.settle("belfry_delivery")
        expect(
            "lanes",
            sql.value("SELECT count(DISTINCT lane) FROM belfry_delivery WHERE due_at IS NOT NULL"),
            hosts,
        )
        yield [sweep.ours(typical(tasks.sweep)) for _ in rounds(3)]


def hold_digests(users: int) -> None:
    """Add users who each have three notifications waiting for a digest."""
    (author, keys), hour = data.new_audience(users), (timezone.now().hour + 12) % 24
    UserSettings.objects.bulk_create(UserSettings(user_id=key, digest_hour=hour) for key in keys)
    for _ in range(3):
        Mailed.send(followers_of(author), actor=author, subject=data.new_post(author))


def release_digests() -> None:
    day_ago = F("created_at") - timedelta(days=1)
    Delivery.objects.filter(finished_at=None).update(created_at=day_ago, due_at=timezone.now())
    queue.wake()


@scenario("small", settings=connections(4))
def digests(side: Belfry) -> Turns:
    most, seconds, memory = size(4_000, 50), {}, {}
    with mail_server(0) as server, side.workers() as cluster:
        for users in (most // 10, most):
            hold_digests(users)
            # What is timed is the hour's arrival, so the workers first put each one off until then.
            wait_for(
                lambda: (
                    not sql.run(f"SELECT 1 FROM belfry_delivery WHERE due_at < {sql.ago('-3600')} LIMIT 1")
                )
            )
            sql.settle("belfry_delivery", "belfry_settings", "belfry_notification")
            with memory_samples(cluster.family()) as resident:
                seconds[users] = server.seconds_for(users, release_digests)
            memory[users] = max(resident)
            side.finish_deliveries()
            expect("mails, and digests of three", server.ask(services.tally, "digest: 3 new"), (users, users))
    growth = Row(f"Digests for {most:,} users", f"{most // 10:,}", cost=LINEAR)
    peak = Row(f"A worker's memory for {most:,} digests", f"{most // 10:,}", "B", cost=SAME)
    yield [growth.ours(seconds[most]), growth.baseline(seconds[most // 10])]
    yield [peak.ours(memory[most]), peak.baseline(memory[most // 10])]
