"""Tenants, answers and custom channels, and the view through which the day's events happen."""

import json
import os
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from benchmarks.host.models import Post, Team, User
from benchmarks.host.notifications import AboutPost
from notifications import ON, Action, Item, NotificationType, Tenants
from notifications.delivery import Channel, Webhook

SLOW_SECONDS = 0.1


class Teams(Tenants):
    model = Team

    def members(self, tenant: Team) -> QuerySet[User]:
        return User.objects.filter(memberships__team=tenant)


def note_time() -> None:
    with Path(os.environ["BENCH_LOG"]).open("a") as log:
        log.write(f"{time.monotonic()}\n")


class SlowChannel(Channel):
    """Blocks as a call to some service would, and then notes the time in a file."""

    def deliver(self, user: Any, message: Any) -> None:
        time.sleep(SLOW_SECONDS)
        note_time()


class Hooks(Webhook):
    private_hosts = os.environ.get("BENCH_WEBHOOK_HOSTS", "").split()

    def lane(self, address: str) -> str:
        """Let one local receiver stand for many hosts, each named in a URL's query."""
        return super().lane(address) + address.partition("?")[2]

    def secrets(self, address: str) -> list[str]:
        return [os.environ["BENCH_WEBHOOK_SECRET"]]


class Slow(AboutPost):
    name = "slow"
    text = "{actor} published {subject}"
    channels = {"inbox": ON, "slow": ON}


class ToTeam(NotificationType):
    name = "to_team"
    text = "{actor} commented on {subject}"
    subject_model = Post

    def audience(self, event: Any) -> QuerySet[User]:
        return User.objects.filter(memberships__team=event.payload["team"])


class ToWatchers(ToTeam):
    name = "to_watchers"

    def watched(self, event: Any) -> list[Post | Team]:
        return [event.subject, Team.objects.get(pk=event.payload["team"])]


class Hooked(NotificationType):
    name = "hooked"
    text = "Something happened"
    channels = {"webhook": ON}


class Marked(AboutPost):
    """Its text has a mark, by which the day knows it in a frame, a push or a mail."""

    abstract = True
    text = "{mark} {actor}: {subject}"
    email_after = timedelta(0)


class Mention(Marked):
    name = "mention"


class Receipt(Marked):
    name = "receipt"
    channels = {"inbox": ON, "email": ON}


class Alarm(Marked):
    name = "alarm"
    urgent = True
    channels = {"inbox": ON, "push": ON, "email": ON}


class Approval(Marked):
    name = "approval"
    actions = [Action("approve", "Approve", done="Approved by {user}", primary=True)]

    def act(self, action: str, user: Any, notification: Item) -> None:
        assert notification.subject
        Post.objects.filter(pk=notification.subject.id).update(title="Approved")


class Update(Marked):
    name = "update"

    def audience(self, event: Any) -> QuerySet[User]:
        return User.objects.filter(pk__range=event.payload["span"])


DAY_TYPES = {one.name: one for one in (Mention, Receipt, Alarm, Approval, Update)}


@csrf_exempt
@transaction.atomic
def happen(request: HttpRequest) -> HttpResponse:
    """Write a row of the host's own and notify about it, in one transaction."""
    given = json.loads(request.body)
    team, actor = Team.objects.get(pk=given["team"]), User.objects.get(pk=given["actor"])
    post = Post.objects.create(author=actor, title="Evening ride along the river")
    declared = DAY_TYPES[given["type"]]
    shared: dict[str, Any] = {"actor": actor, "subject": post, "tenant": team}
    if declared is Update:
        declared.publish(payload={"mark": given["mark"], "span": given["span"]}, **shared)
    else:
        declared.send(User.objects.get(pk=given["span"][0]), payload={"mark": given["mark"]}, **shared)
    return HttpResponse()
