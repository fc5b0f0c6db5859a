"""Makes the calls that the load asks for, as a host's own view would."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from rest_framework.authtoken.models import Token

import notifications
from chaos.host import dying
from chaos.host.models import Entry, Leaver, Team, Thing
from notifications import Address, Inbox
from notifications.delivery import Message
from notifications.delivery.channels.email import Email
from notifications.types import registry
from notifications.work import queue


class RollBack(Exception):
    pass


def act(request: HttpRequest) -> HttpResponse:
    """Take a plan's steps. It may say `outside`, `many`, `roll_back`, `die`, or a user's row to `lock`."""
    plan = json.loads(request.body)
    try:
        if plan.get("outside"):
            outside_a_transaction(plan)
        else:
            with suppress(RollBack):
                in_a_transaction(plan)
    except Exception as error:
        return HttpResponse(repr(error), status=500)
    return HttpResponse()


def outside_a_transaction(plan: dict[str, Any]) -> None:
    entry = Entry.objects.create(steps=json.dumps(plan["steps"]), finished=False)
    take_all(plan)
    Entry.objects.filter(pk=entry.pk).update(finished=True)


@transaction.atomic
def in_a_transaction(plan: dict[str, Any]) -> None:
    if plan.get("die"):
        transaction.on_commit(dying.die)
    Entry.objects.create(steps=json.dumps(plan["steps"]), finished=True)
    if plan.get("lock"):
        list(User.objects.select_for_update().filter(pk=plan["lock"]))
    take_all(plan)
    if plan.get("roll_back"):
        raise RollBack


def take_all(plan: dict[str, Any]) -> None:
    steps = plan["steps"]
    if plan.get("many"):
        type_of(steps[0]).send_many({"to": recipients(step), **options(step)} for step in steps)
        return
    for step in steps:
        take(step)
        if plan.get("lock"):
            time.sleep(0.02)  # So that the transaction that goes the other way gets as far.


def take(step: dict[str, Any]) -> None:
    match step["do"]:
        case "send":
            to = recipients(step) or User.objects.filter(pk__range=step["span"])
            type_of(step).send(to, **options(step))
        case "publish":
            type_of(step).publish(**options(step))
        case "retract":
            key = step["key"] or step["story"]
            type_of(step).retract(key=key, to=recipients(step) or None, tenant=tenant_of(step))
        case "add things":
            Thing.objects.bulk_create(Thing(name=name) for name in step["things"])
        case "watch" | "watch automatically" | "unwatch":
            choose(step)
        case "delete subject":
            Thing.objects.filter(name=step["story"]).delete()
        case "delete user":
            User.objects.filter(pk=step["actor"]).delete()
        case "add tenant":
            Team.objects.create(name=step["tenant"], first=step["span"][0], last=step["span"][1])
        case "leave":
            Leaver.objects.bulk_create(Leaver(team=step["tenant"], user_id=user) for user in step["to"])
            notifications.retract(tenant=tenant_of(step), to=recipients(step))
        case "delete tenant":
            Team.objects.filter(name=step["tenant"]).delete()


def choose(step: dict[str, Any]) -> None:
    thing, tenant = Thing.objects.get(name=step["things"][0]), tenant_of(step)
    for user in recipients(step):
        if step["do"] == "unwatch":
            Inbox(user, tenant).unwatch(thing)
        else:
            Inbox(user, tenant).watch(thing, automatic=step["do"] != "watch")


def type_of(step: dict[str, Any]) -> Any:
    return registry.declared[step["type"]]


def recipients(step: dict[str, Any]) -> list[Any]:
    return [*(User(pk=pk) for pk in step["to"]), *(Address(*pair) for pair in step["addresses"])]


def tenant_of(step: dict[str, Any]) -> Team | None:
    return Team.objects.get(name=step["tenant"]) if step["tenant"] else None


def options(step: dict[str, Any]) -> Any:
    soon = timezone.now() + timedelta(seconds=2)
    return {
        "payload": {name: step[name] for name in ("story", "mark", "span", "addresses", "things")},
        "key": (step["key"] or step["story"]) if step["keyed"] else None,
        "actor": User(pk=step["actor"]) if step["actor"] else None,
        "subject": Thing.objects.get_or_create(name=step["story"])[0] if step["subject"] else None,
        "tenant": tenant_of(step),
        "send_at": soon if step["timed"] == "later" else None,
        "expires_at": soon if step["timed"] == "expires" else None,
    }


def mail(request: HttpRequest) -> HttpResponse:
    """Take a mail, as from a mail server, and say what became of it."""
    return HttpResponse(notifications.receive_email(request.body))


def reply_address(request: HttpRequest, user: int, id: str) -> HttpResponse:
    """Give the Reply-To that a mail would have, so that a story need not wait for the mail server."""
    inbox = Inbox(User(pk=user))
    return HttpResponse(Email().prepare(inbox.user, Message.of(inbox.get(id))).reply_to[0])


def sweep(request: HttpRequest) -> HttpResponse:
    queue.enqueue("sweep")
    return HttpResponse()


def mail_pause(request: HttpRequest) -> HttpResponse:
    """Say why mail is paused, or nothing if it is not."""
    lane = notifications.health().lanes.get("email")
    return HttpResponse(lane.error if lane and lane.paused else "")


def sign_in_by_token(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    """Let the pages take the API's tokens, which unlike sessions outlive a new SECRET_KEY."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if token := request.COOKIES.get("token"):
            request.user = Token.objects.get(key=token).user
        return get_response(request)

    return middleware
