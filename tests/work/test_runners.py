"""What every runner promises, on real workers."""

import json
import sys
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import pytest
import redis
from celery import Celery, current_app
from django.contrib.auth import get_user_model
from django.db import transaction
from django.utils import timezone
from django_q.brokers import get_broker
from django_q.conf import Conf
from django_q.scheduler import scheduler
from django_q.tasks import async_task
from django_tasks_db.models import DBTaskResult

from notifications import ON, Inbox, health
from notifications.models import Delivery, Job, QueuedTask
from notifications.work import queue
from tests.support import mail_server as mail
from tests.support.processes import Process
from tests.support.servers import Redis
from tests.support.site import CeleryWorker, Worker
from tests.support.types.delivery import Paged, Receipt
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.xdist_group("runners")]

SENT = Delivery.State.SENT
QUEUE = "bells"
SETTINGS = {
    "QUEUE": QUEUE,
    "DELIVERY_CHANNELS": {"logbook": "tests.support.types.delivery.Logbook"},
    "WORKER": {"time_slice": 0.5, "lease": 1.5, "first_pause": 0.3},
}
WITH_QUEUES = [
    "django_q",
    pytest.param("django_q on Redis", marks=pytest.mark.redis),
    pytest.param("celery", marks=pytest.mark.redis),
    pytest.param("celery with gevent", marks=pytest.mark.redis),
    "tasks",
]


class Queue(NamedTuple):
    runner: str
    process: Process
    broker_url: str | None


@pytest.fixture(scope="module")
def smtp():
    with mail.MailServer() as server:
        yield server


@pytest.fixture(scope="module", params=[*WITH_QUEUES, "cron"])
def started(request, django_db_setup, smtp):
    """A worker that serves only QUEUE. Tests in other modules have django-q and Celery on the default queue."""
    runner = request.param.split()[0]
    env = {"TEST_NOTIFICATIONS": json.dumps(SETTINGS | {"RUNNER": runner}), "EMAIL_URL": smtp.url}
    with ExitStack() as stack:
        url = stack.enter_context(Redis()).url if runner == "celery" or "Redis" in request.param else None
        if runner == "django_q":
            cluster = {"ALT_CLUSTERS": {QUEUE: {}}} | ({"orm": None, "redis": url} if url else {})
            process = Worker(env | {"TEST_Q_CLUSTER": json.dumps(cluster), "Q_CLUSTER_NAME": QUEUE})
        elif runner == "celery":
            pool = "gevent" if "gevent" in request.param else "prefork"
            process = CeleryWorker(env | {"CELERY_BROKER_URL": url}, pool=pool, queue=QUEUE)
        elif runner == "tasks":
            options = ["--queue-name", QUEUE, "--interval", "0.05", "--no-startup-delay", "--no-reload"]
            process = Process([sys.executable, "manage.py", "db_worker", *options], env=env)
        else:
            again_and_again = 'while "$0" manage.py notifications_work --skip-checks; do :; done'
            process = Process(["sh", "-c", again_and_again, sys.executable], env=env)
        yield Queue(runner, stack.enter_context(closing(process)), url)


@pytest.fixture
def worker_process(started, smtp, settings, monkeypatch, transactional_db):
    """Has this process queue its tasks where that worker looks for them."""
    settings.NOTIFICATIONS = settings.NOTIFICATIONS | SETTINGS | {"RUNNER": started.runner}
    monkeypatch.setattr(Paged, "channels", {"inbox": ON, "logbook": ON})
    if started.runner == "celery":
        Celery(broker=started.broker_url).set_default()
    elif started.broker_url:
        monkeypatch.setattr(Conf, "ORM", None)
        monkeypatch.setattr(Conf, "REDIS", started.broker_url)
    QueuedTask.objects.all().delete()  # Those of the last test's runner stand for tasks in another queue.
    smtp.reset()
    smtp.delay, printed = 0, len(started.process.output)
    yield started.process.start()
    smtp.release()
    print(started.process.output[printed:])
    # The tables are emptied next, which must not pull a task's rows from under it.
    if started.runner in ("tasks", "cron"):
        started.process.kill()
    else:
        wait_until(
            lambda: not any(model.objects.exclude(leased_until=None).exists() for model in (Job, Delivery))
        )


def crowd(size):
    model = get_user_model()
    return model.objects.bulk_create(model(username=f"p{n}", email=f"p{n}@example.com") for n in range(size))


def sent():
    return Delivery.objects.filter(state=SENT).count()


def test_publish_reaches_every_inbox_and_channel_once_after_the_commit(worker_process, smtp, tmp_path):
    people, book = crowd(30), tmp_path / "book"
    with transaction.atomic():
        Receipt.publish(payload={"words": "Hello"})
        Paged.publish(payload={"words": str(book)})
    wait_until(lambda: sent() == 60, timeout=60)
    assert {Inbox(person).unread_count for person in people} == {2}
    assert sorted(smtp.asked_for) == sorted(person.email for person in people)
    assert sorted(book.read_text().splitlines()) == sorted(f"Logbook {one.username}" for one in people)


def test_backlog_outlasts_a_time_slice_and_lets_other_tasks_in(worker_process, smtp):
    smtp.delay, people = 0.1, crowd(75)
    Receipt.send(people, payload={"words": "Hello"})
    wait_until(lambda: smtp.received, timeout=60)
    asked_at = timezone.now()
    queue.enqueue("sweep")  # It stands for a task of the host's.
    wait_until(lambda: sent() == 75, timeout=60)
    assert sorted(smtp.asked_for) == sorted(person.email for person in people)
    if "notifications_work" not in " ".join(worker_process.command):  # which has no queue
        assert health().swept_at > asked_at
        assert QueuedTask.objects.count() <= 4


def test_paused_lane_resumes_by_itself_and_its_messages_lose_no_attempt(worker_process, smtp):
    smtp.answer = "554 5.7.1 Relay access denied"
    Receipt.send(crowd(10), payload={"words": "Hello"})
    wait_until(lambda: "email" in health().lanes and health().lanes["email"].paused, timeout=60)
    smtp.answer = mail.OK
    wait_until(lambda: sent() == 10, timeout=60)
    assert (len(smtp.received), set(Delivery.objects.values_list("attempts", flat=True))) == (10, {1})


@contextmanager
def blocked_default_queue(started):
    """Leave a task of the host's in the default queue, which nobody serves. It must be alone there at the end."""
    if started.runner == "django_q":
        get_broker().purge_queue()
        async_task("time.sleep", 3600)
        yield
        assert get_broker().queue_size() == 1
    elif started.runner == "celery":
        current_app.send_task("slow")
        yield
        with redis.from_url(started.broker_url) as broker:
            assert broker.llen("celery") == 1
    else:
        DBTaskResult.objects.create(task_path="slow", args_kwargs={}, run_after=timezone.now())
        yield
        assert DBTaskResult.objects.exclude(queue_name=QUEUE).count() == 1


@pytest.mark.parametrize("started", WITH_QUEUES, indirect=True)
def test_work_and_sweep_get_past_a_blocked_default_queue(started, worker_process, ana, monkeypatch):
    with blocked_default_queue(started), ExitStack() as stack:
        Receipt.send(ana, payload={"words": "Hello"})
        wait_until(lambda: sent() == 1, timeout=60)
        asked_at = timezone.now()
        if started.runner == "django_q":
            queue.schedule_sweep()
            # The cluster's own scheduler would first look after 30 seconds.
            with monkeypatch.context() as cluster:
                cluster.setattr(Conf, "CLUSTER_NAME", QUEUE)
                scheduler()
        elif started.runner == "celery":
            beat = ["--app", "tests.support.celery_app", "beat", "--scheduler", "celery.beat.Scheduler"]
            stack.enter_context(Process([sys.executable, "-m", "celery", *beat], env=worker_process.env))
        else:
            queue.enqueue("sweep")
        wait_until(lambda: (health().swept_at or asked_at) > asked_at, timeout=60)


@pytest.mark.slow
def test_sweep_picks_up_after_a_killed_worker(worker_process, smtp, ana):
    smtp.answers[ana.email] = [mail.HANG]
    Receipt.send(ana, payload={"words": "Hello"})
    wait_until(lambda: smtp.asked_for, timeout=60)
    worker_process.kill()
    worker_process.start()
    wait_until(lambda: not Delivery.objects.filter(leased_until__gt=timezone.now()).exists())
    queue.enqueue("sweep")
    wait_until(lambda: sent() == 1, timeout=60)
    assert (len(smtp.received), Delivery.objects.get().crashes) == (1, 1)
