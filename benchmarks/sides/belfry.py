"""Belfry: on django-q, on Celery, and at another revision."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import current_app
from django.conf import settings
from django.db import connection

from benchmarks import data, sql
from benchmarks.host.models import Post, User
from benchmarks.host.notifications import Mailed, Posted
from benchmarks.measuring import by_database, size, wait_for
from benchmarks.sides import InboxSide, MailSide, PushSide
from notifications import Inbox
from notifications.models import Device, Notification, State
from tests.support.processes import Process

# Spreads event numbers over the range of real slots, which are hashes.
SLOT = "(n * 2654435761 % 1073741789) * 1073741824 + n"


def configure(**changes: Any) -> None:
    """Change the NOTIFICATIONS setting, here and in the processes that start from now on."""
    settings.NOTIFICATIONS.update(changes)
    os.environ["BENCH_NOTIFICATIONS"] = json.dumps(json.loads(os.environ["BENCH_NOTIFICATIONS"]) | changes)


class Belfry(InboxSide, MailSide, PushSide):
    is_baseline = False
    table_prefix = "belfry_"
    tables = ("belfry_notification", "belfry_event", "belfry_inbox")
    list_url, list_field = "/api/notifications?limit=25", "results"
    count_url, count_field = "/api/notifications/unread-count", "count"
    card_mark = '<li class="belfry-card '
    bell = "{% load notifications %}{% notification_bell %}"

    def cluster(self, count: int) -> Process:
        return Process([sys.executable, "-m", "django", "qcluster"], env={"WORKERS": count})

    @contextmanager
    def workers(self, count: int = 2) -> Iterator[Process]:
        with self.cluster(count) as cluster:
            try:
                # A worker's first jobs pay for imports and connections, which a running site has behind it.
                author, _ = data.new_audience(size(2_000, 2))
                for _ in range(count):
                    self.fan_out(*(data.new_post(author) for _ in range(3)))
                yield cluster
            finally:
                print(cluster.output, end="")
        self.drop_waiting_work()

    def drop_waiting_work(self) -> None:
        # With the permits and tasks of workers that were killed, which the next ones would have to wait out.
        tables = connection.introspection.table_names()
        of_work = {"belfry_job", "belfry_permit", "belfry_queued_task", "belfry_lane", "django_q_ormq"}
        for table in of_work.intersection(tables):
            sql.run(f"DELETE FROM {table}")
        if "belfry_delivery" in tables:
            sql.run("DELETE FROM belfry_delivery WHERE due_at IS NOT NULL")

    def last_event(self) -> int:
        # A removed notification can outlive its event.
        latest = ("max(id) FROM belfry_event", "max(event_id) FROM belfry_notification")
        return max(sql.value(f"SELECT {query}") or 0 for query in latest)

    def fill(self, events: str, recipients: str) -> None:
        first, last = sql.run(f"SELECT min(n), max(n) FROM {events}")[0]
        sql.run(
            f"""INSERT INTO belfry_event (id, type, "key", slot, actor_model, actor_id, actor_name, actor_url,
                    subject_model, subject_id, subject_name, subject_url,
                    topic, payload, payload_version, digest, created_at, scheduled)
                SELECT n, verb, n, {SLOT}, 'host.user', author_id, username, '/users/' || username,
                    'host.post', post_id, title, '/posts/' || post_id, '', '{{}}', 1, n, created_at, FALSE
                FROM {events} e"""
        )
        # An event's number serves as the version: it rises within each inbox.
        sql.run(
            f"""INSERT INTO belfry_notification
                    (slot, event_id, created_at, user_id, born, position, bundled, state, changed, read_at)
                SELECT {SLOT}, n, created_at, user_id, n, n, FALSE,
                    CASE WHEN unread THEN {State.UNREAD:d} ELSE {State.READ:d} END,
                    CASE WHEN NOT unread THEN n END, CASE WHEN NOT unread THEN created_at END
                FROM {recipients} r"""
        )
        sql.run(
            f"""INSERT INTO belfry_inbox (user_id, version, unread_count)
                SELECT user_id, max(position), count(*) FILTER (WHERE state = {State.UNREAD:d})
                FROM belfry_notification WHERE event_id >= {first} GROUP BY user_id ORDER BY user_id"""
        )
        if by_database(postgres=True, sqlite=False):
            sql.run(f"SELECT setval(pg_get_serial_sequence('belfry_event', 'id'), {last})")

    def fan_out(self, *posts: Post, **more: Any) -> None:
        for post in posts:
            self.publish(post, **more)
        self.finish()

    def publish(self, post: Post, **more: Any) -> None:
        Posted.publish(actor=post.author, subject=post, key=str(post.pk), **more)

    fan_out_live = push = publish

    def finish(self) -> None:
        # A job's row goes in the transaction that does its last step. A leased one is due within two minutes.
        wait_for(lambda: not sql.run(f"SELECT 1 FROM belfry_job WHERE due_at < {sql.ago('-120')} LIMIT 1"))

    def finish_deliveries(self) -> None:
        wait_for(lambda: not sql.run("SELECT 1 FROM belfry_delivery WHERE due_at IS NOT NULL LIMIT 1"))

    def store_preferences(self, users: range) -> int:
        for channel, one_in in (("inbox", 10), ("push", 3)):
            sql.run(
                f"""INSERT INTO belfry_preference (user_id, type, channel, topic, enabled)
                    SELECT {users[0]} + n * {one_in}, 'published', '{channel}', '', FALSE
                    FROM {sql.series(0, len(users) // one_in - 1)} s"""
            )
        sql.settle("belfry_preference")
        return len(users) - len(users) // 10

    def reached(self, *posts: Post) -> int:
        keys = [post.pk for post in posts]
        about = Notification.objects.filter(event__subject_id__in=keys, event__subject_model="host.post")
        return about.filter(state=State.UNREAD).count()

    def send(self, user: User, post: Post, **payload: Any) -> None:
        Posted.send(user, actor=post.author, subject=post, payload=payload)

    def send_each(self, payloads: dict[User, dict[str, Any]], post: Post) -> None:
        shared = {"actor": post.author, "subject": post}
        Posted.send_many({"to": user, "payload": payload, **shared} for user, payload in payloads.items())

    def tell(self, user: User) -> None:
        pass

    def mark_all_read(self, user: User) -> int:
        return Inbox(user).mark_all_read()

    def unread_count(self, user: User) -> int:
        return Inbox(user).unread_count

    def mail(self, post: Post, connections: int, processes: int) -> None:
        """Publish. The workers have their connections from LIMITS."""
        Mailed.publish(actor=post.author, subject=post)

    def add_phones(self, platform: str, tokens: dict[int, str], setting: dict[str, Any]) -> None:
        configure(**{platform.upper(): setting})
        self.add_devices({user: {"platform": platform, "token": token} for user, token in tokens.items()})

    def add_devices(self, given: dict[int, dict[str, Any]]) -> None:
        """Store what each user's browser or app would register, in bulk."""
        from notifications.delivery import devices, vapid  # An earlier revision has them elsewhere.

        parsed = {user: devices.parse_subscription(one) for user, one in given.items()}
        Device.objects.bulk_create(
            Device(
                user_id=user,
                endpoint_hash=devices.hash_of(one.endpoint),
                vapid_key=(one.platform == "web" and vapid.public_key()) or "",
                **one._asdict(),
            )
            for user, one in parsed.items()
        )
        sql.settle("belfry_device")


class OnCelery(Belfry):
    def cluster(self, count: int) -> Process:
        options = [
            "--concurrency",
            str(count),
            "--loglevel",
            "WARNING",
            "--without-mingle",
            "--without-gossip",
        ]
        command = [sys.executable, "-m", "celery", "--quiet", "--app", "benchmarks.host.celery", "worker"]
        return Process([*command, *options], env={"PYTHONWARNINGS": "ignore"})

    def wait_until_idle(self) -> None:
        """Wait until the worker says that none of its processes has a task."""
        inspect = current_app.control.inspect(limit=1)
        wait_for(lambda: list((inspect.active() or {}).values()) == [[]])


class Earlier(Belfry):
    """It may use only the names that every revision has."""

    is_baseline = True
