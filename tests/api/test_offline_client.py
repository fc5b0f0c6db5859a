"""A client that only ever asks for `changes` holds what the server holds."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from notifications import Inbox, conf
from notifications.models import VISIBLE, Notification
from notifications.testing import run_jobs
from notifications.types.ids import notification_id
from tests.support.factories import UserFactory
from tests.support.types.engine import Cheered, Finished, Hello, Leading, Nag, Started

kinds = st.sampled_from([Hello, Nag, Cheered, Started, Leading, Finished])
keys = st.sampled_from(["a", "b"])
sends = st.tuples(st.just("send"), kinds, st.none() | keys, st.integers(0, 1), st.booleans())
actions = st.sampled_from(["read", "unread", "archive", "unarchive", "snooze", "delete"])
marks = st.tuples(st.just("mark"), actions, st.integers(0, 9), st.booleans())
retractions = st.tuples(st.just("retract"), kinds, keys)
others = st.sampled_from([("read_all",), ("wait",), ("wait",), ("switch",), ("erase_actor",), ("clear",)])
gaps = st.lists(st.one_of(sends, marks, retractions, others), min_size=1, max_size=5)


class Server:
    def __init__(self, api, user, clock):
        self.api, self.user, self.clock = api, user, clock
        self.actor, self.shown, self.cleared = UserFactory(), True, False

    def ids(self):
        """From the table, since no list shows what is snoozed."""
        rows = Notification.objects.filter(user=self.user, state__in=VISIBLE).order_by("position")
        return [str(notification_id(self.user.pk, row.slot, row.born)) for row in rows]

    def send(self, kind, key, content, expires):
        expires_at = timezone.now() + timedelta(seconds=90) if expires else None
        key = key or ("a" if kind.priority_group else None)
        kind.send(self.user, actor=self.actor, key=key, payload={"n": content}, expires_at=expires_at)

    def mark(self, action, index, bundled):
        if ids := self.ids():
            path, query = f"/{ids[index % len(ids)]}", f"?bundled={bundled}"
            until = {"until": (timezone.now() + timedelta(seconds=30)).isoformat()}
            if action == "delete":
                response = self.api.delete(path + query)
            else:
                response = self.api.post(f"{path}/{action}{query}", until if action == "snooze" else None)
            assert response.status_code == 200

    def retract(self, kind, key):
        kind.retract(key=key, to=self.user)

    def read_all(self):
        assert self.api.post("/read-all").status_code == 200

    def wait(self):
        self.clock.shift(timedelta(seconds=60))
        run_jobs()

    def switch(self):
        self.shown = not self.shown
        Inbox(self.user).set_preference(Nag, "inbox", enabled=self.shown)

    def erase_actor(self):
        self.actor.delete()
        self.actor = UserFactory()
        run_jobs()

    def clear(self):
        assert self.api.delete().status_code == 200
        self.cleared = True


class OfflineClient:
    def __init__(self, api):
        self.api, self.held, self.version, self.count = api, {}, 0, 0

    def catch_up(self):
        """Says whether it was told to start again."""
        changes = self.api.get(f"/changes?since={self.version}").json()
        assert changes["version"] >= self.version
        if changes["reset"]:
            # Snoozed ones are in no list. They arrive as changes when they wake.
            lists = (self.api.get(f"?limit=100&archived={flag}").json()["results"] for flag in (0, 1))
            self.held = {item["id"]: item for results in lists for item in results}
        self.held |= {item["id"]: item for item in changes["changed"]}
        for id in changes["removed"]:
            self.held.pop(id, None)
        self.version, self.count = changes["version"], changes["unread_count"]
        return changes["reset"]


def awake(items):
    return {item["id"]: item for item in items if not item["snoozed_until"]}


@pytest.mark.django_db
@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(sends, min_size=2, max_size=4), st.lists(gaps, min_size=3, max_size=6))
def test_client_converges_after_any_gap(caller, first, later):
    with time_machine.travel(timezone.now()) as clock:
        user = UserFactory()
        server, client = Server(caller(user), user, clock), OfflineClient(caller(user))
        for gap in (first, *later):
            server.cleared = False
            for name, *arguments in gap:
                getattr(server, name)(*arguments)
            assert client.catch_up() == server.cleared

            truth = [Inbox(user).get(id).as_json() for id in server.ids()]
            assert awake(client.held.values()) == awake(truth)
            assert all(item in truth for item in client.held.values())
            assert client.count == sum(not item["read_at"] for item in awake(truth).values())


def test_client_too_far_behind_or_ahead_starts_again(api, ana):
    Hello.send(ana)
    Hello.send_many([{"to": ana}] * conf.MAX_CHANGES)
    now = Inbox(ana).version
    resets = [api.get(f"/changes?since={since}").json()["reset"] for since in (0, 1, now, now + 1, 10**30)]
    assert resets == [True, False, False, True, True]
