"""Turns what has happened to an inbox into Server-Sent Events and WebSocket frames."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

from django.conf import settings
from django.urls import set_script_prefix
from django.utils import translation

from notifications.api.access import Count, Tenancy, Tenanted
from notifications.api.routes import ItemJson, encode
from notifications.db.host import Key
from notifications.inbox import changes
from notifications.live import logins
from notifications.live.servers import Scope
from notifications.models import VISIBLE, Cause

# More than this at once is better fetched a page at a time.
MAX_UPDATE_SIZE = 1024 * 1024

Update = tuple[Count, list[str]]  # the count after it, and its frames


class Event(TypedDict):
    """The fields of one Server-Sent Event."""

    event: Annotated[str, "`notifications.unread`"]
    id: Annotated[str, "The inbox's version."]
    data: Annotated[str, 'JSON, as in `{"count": 3}`, with `tenants` where `unread-count` has it.']


def retry() -> str:
    """Tell an event stream when to reconnect. The delay is random, so that clients do not all come back at once."""
    return f"retry: {random.randint(2000, 6000)}\n\n"


def event(count: Count) -> str:
    data = json.dumps({name: value for name, value in count.items() if name != "version"})
    return f"event: notifications.unread\nid: {count['version']}\ndata: {data}\n\n"


FRAME_TYPES = """\
* `HELLO`: The first frame. If `version` is above yours, call `changes`.
* `NOTIFICATION_CREATED`: Put `notification` on top.
* `NOTIFICATION_UPDATED`: Insert or replace `notification`.
* `NOTIFICATION_SEEN`: `id` was read.
* `NOTIFICATIONS_MARKED_SEEN`: `ids` were read.
* `NOTIFICATIONS_ALL_SEEN`: All in the list were read.
* `NOTIFICATION_DELETED`: `id` was deleted, retracted or replaced, or has expired.
* `NOTIFICATIONS_RESET`: Drop all that you hold, and load the list again.
* `TENANT_COUNTS`: Only `tenants` has changed, on a socket that `tenant` narrows."""


class Frame(Tenanted):
    """One text message of the WebSocket."""

    type: Annotated[str, FRAME_TYPES]
    unseenCount: Annotated[int, "The unread count."]  # noqa: N815
    version: Annotated[int, "The last version that this frame completes. It is safe as a `since`."]
    notification: NotRequired[ItemJson]
    id: NotRequired[str]
    ids: NotRequired[list[str]]


class Locale(NamedTuple):
    """What texts and links depend on."""

    language: str
    script_prefix: str


@dataclass(frozen=True, slots=True, eq=False)
class Client:
    user: Key
    tenancy: Tenancy
    locale: Locale
    shown: Count

    @property
    def place(self) -> changes.Place:
        return self.user, self.shown["version"]


def locale_of(scope: Scope) -> Locale:
    request = logins.request_for(scope)
    language = translation.get_language_from_request(request, check_path=True) if settings.USE_I18N else None
    return Locale(language or settings.LANGUAGE_CODE, request.script_name or "")


def count_for(tenancy: Tenancy, badge: changes.Counts) -> Count:
    """Work out what a client with this tenancy may see of an inbox's counts."""
    count = Count(count=badge.within(tenancy.tenant_id), version=badge.version)
    if tenancy.shows_tenants(has_tenants=badge.tenants is not None):
        count["tenants"] = badge.tenants or {}
    return count


def frame(type: str, count: Count, **more: Any) -> str:
    fields = Frame(type=type, unseenCount=count["count"], version=count["version"])
    if "tenants" in count:
        fields["tenants"] = count["tenants"]
    return encode({**fields, **more})


def reset(client: Client, step: changes.Step) -> Update:
    count = count_for(client.tenancy, step.badge)
    return count, [frame("NOTIFICATIONS_RESET", count)]


def updates(clients: list[Client], steps: dict[changes.Place, changes.Step]) -> dict[Client, Update]:
    """Render each client's frames. Clients that are alike, such as one user's tabs, share the work."""
    by_locale = defaultdict(list)
    for client in clients:
        if client.place in steps:
            by_locale[client.locale].append(client)
    found = {}
    for locale, group in by_locale.items():
        set_script_prefix(locale.script_prefix)
        rendered: dict[object, Update] = {}
        with translation.override(locale.language):
            for client in group:
                alike = client.place, client.tenancy
                found[client] = rendered[alike] = rendered.get(alike) or update(client, steps[client.place])
    return found


def update(client: Client, step: changes.Step) -> Update:
    count = count_for(client.tenancy, step.badge)
    texts, size = [], 0
    for text in frames(client, step, count):
        texts.append(text)
        size += len(text)
        if size > MAX_UPDATE_SIZE:
            return reset(client, step)
    # A recount changes the count and no row.
    if step.reset or (not texts and count["count"] != client.shown["count"]):
        return reset(client, step)
    if not texts and count.get("tenants") != client.shown.get("tenants"):
        texts.append(frame("TENANT_COUNTS", count))
    return count, texts


def frames(client: Client, step: changes.Step, count: Count) -> Iterator[str]:
    user, tenant = client.user, client.tenancy.tenant_id
    changed = [(at, row) for at, row in step.changed if not (tenant and row.tenant and row.tenant != tenant)]
    if step.cause == Cause.READ_ALL:
        if client.shown["count"]:  # Otherwise all that was read is another tenant's.
            yield frame("NOTIFICATIONS_ALL_SEEN", count)
    elif step.cause == Cause.READ_ONE and len(changed) == 1:
        yield frame("NOTIFICATION_SEEN", count, id=str(changed[0][1].id(user)))
    elif step.cause in (Cause.READ_ONE, Cause.READ_MANY) and changed:
        yield frame("NOTIFICATIONS_MARKED_SEEN", count, ids=[str(row.id(user)) for _, row in changed])
    else:
        # In the order of events, and a replaced notification before the one that replaces it.
        changed.sort(key=lambda change: (change[0], change[1].state in VISIBLE))
        # A frame's version is the last that it completes, so a client that is cut off can resume from any.
        completed = [later - 1 for later, _ in changed[1:]] + [count["version"]]
        for (_, row), version in zip(changed, completed, strict=False):
            if row.state not in VISIBLE:
                yield frame("NOTIFICATION_DELETED", count, version=version, id=str(row.id(user)))
            else:
                is_new = row.born > client.shown["version"] or step.cause == Cause.RESTORED
                type = "NOTIFICATION_CREATED" if is_new else "NOTIFICATION_UPDATED"
                yield frame(type, count, version=version, notification=row.item(user).as_json())
