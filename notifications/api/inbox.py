"""The routes that read and change an inbox, each below its input and its answer."""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict
from uuid import UUID

from django.utils.encoding import escape_uri_path
from rest_framework import serializers

from notifications import conf
from notifications.api import background
from notifications.api.access import Count, Tenanted, UnreadCount, Version
from notifications.api.errors import ErrorSerializer
from notifications.api.fields import Batch, Flag, Id, Input, Moment, Name, Strict, Text
from notifications.api.routes import API, Call, ItemJson, Route
from notifications.public.inbox import Inbox
from notifications.types import registry
from notifications.types.items import Badge, Explanation

SUBJECT = "A subject's `id`, or `app.model:id` where subjects of several models share ids."


def type_names(**options: Any) -> Batch:
    return Batch(
        child=Name(lambda: registry.declared), source="types", required=False, max_length=100, **options
    )


class State(Tenanted):
    """The inbox after a write. It may include other changes, so don't take this `version` for your `since`."""

    unread_count: UnreadCount
    version: Version


def state(call: Call, badge: Badge | None = None) -> State:
    """Give the counts and the version: those of a `badge` that was already read, or else the current ones."""
    call.badge = badge = badge or call.inbox.badge()
    return {"unread_count": badge.unread_count, "version": badge.version, **call.caller.tenant_counts(badge)}


# Reading


class Filters(Input):
    unread = Flag(required=False, allow_null=True, help_text="Only unread ones, or only read ones.")
    type = type_names(help_text="Only these types. Repeat it for each.")
    subject = serializers.CharField(required=False, help_text=SUBJECT)
    topic = serializers.CharField(required=False, help_text="Only those of this topic.")
    bundle = serializers.CharField(required=False, help_text="A `bundle_key`: lists that bundle's members.")
    archived = Flag(required=False, help_text="The archive instead of the inbox.")
    snoozed = Flag(required=False, help_text="The snoozed ones instead of the inbox.")
    bundled = Flag(required=False, help_text="List each bundle as one notification, with its `bundle_size`.")
    cursor = serializers.CharField(required=False, help_text="Opaque. It comes in a page's `next`.")
    limit = serializers.IntegerField(
        required=False,
        min_value=0,
        help_text=f"The size of a page: 25 by default, and clamped to between 1 and {conf.MAX_PAGE_SIZE}.",
    )


class Page(Tenanted):
    results: Annotated[list[ItemJson], "Newest first."]
    next: Annotated[str | None, "The absolute URL of the next page."]
    unread_count: UnreadCount
    version: Version


@Route("get", API, query=Filters, versioned=True, name="list")
def list_inbox(call: Call, **filters: Any) -> Page:
    """List the inbox, newest first.

    Follow `next` until it is null. What arrives meanwhile makes no page repeat or skip an item.

    **To build an inbox that works offline:**

    1. Load this list, and `archived=true` and `snoozed=true` if you show those. Store the notifications by id,
       and the `version` of the *first* page that you loaded.
    2. To catch up, call `changes` with that version, apply the answer, and store its `version`. Do so on
       start, on a push, and whenever a stream shows a higher version than yours.
    3. Show those whose `archived_at` and `snoozed_until` are null, by `position`, highest first.
       Take the badge from `unread_count`: you may hold only part of the inbox.
    4. While offline, change your copy and queue the writes. Replay them in order, then call `changes`.
       Marking and deleting are safe to repeat. Give `read-all` the version that the user saw.

    Texts follow `Accept-Language`, so load the list again when the language changes.
    """
    page = call.inbox.page(**filters)
    results = [item.as_json() for item in page.items]
    if filters.get("bundled"):
        for result, item in zip(results, page.items, strict=True):
            result["bundle_size"] = item.bundle_size
    return {
        "results": results,
        "next": page.next_cursor and url_at(call, page.next_cursor),
        **state(call, page),
    }


def url_at(call: Call, cursor: str) -> str:
    query = call.request.query_params.copy()
    query["cursor"] = cursor
    query.pop(background.PARAMETER, None)  # It may be a user who asks for the next page.
    return call.request.build_absolute_uri(f"{escape_uri_path(call.request.path)}?{query.urlencode()}")


@Route("get", "/unread-count")
def unread_count(call: Call) -> Count:
    """Count the unread notifications."""
    return call.caller.count()


class Since(Input):
    since = serializers.IntegerField(min_value=0, help_text="The version that the client holds.")


class Changes(Tenanted):
    version: Annotated[int, "Send it as the next `since`."]
    unread_count: UnreadCount
    changed: Annotated[list[ItemJson], "Insert or replace each by id. In the order of the list."]
    removed: Annotated[list[str], "Drop each. It may name ids that you never held."]
    reset: Annotated[bool, "Drop all that you hold, and load the list again."]


@Route("get", "/changes", query=Since, versioned=True)
def changes(call: Call, since: int) -> Changes:
    """What has changed since a version.

    A client that applies `changed` and `removed` holds what the server holds, and applying them twice does no
    harm. `reset` is true after the inbox was cleared, or when `since` is more than 1,000 notifications or
    30 days behind, or ahead of the server.
    """
    found = call.inbox.changes(since)
    return {
        "changed": [item.as_json() for item in found.changed],
        "removed": [str(id) for id in found.removed],
        "reset": found.reset,
        **state(call, found),
    }


@Route("get", "/<id>", url_name="detail")
def get(call: Call, id: UUID) -> ItemJson:
    """Get one notification."""
    return call.inbox.get(id).as_json()


class Deliveries(TypedDict):
    results: list[Annotated[dict[str, Any], Explanation]]


@Route("get", "/<id>/deliveries")
def deliveries(call: Call, id: UUID) -> Deliveries:
    """Why was I told, or not?

    What became of one notification on each channel and device.
    """
    return {"results": [one.as_json() for one in call.inbox.explain(id)]}


# Changing many


# Strict, because whoever adds a filter or ids doesn't mean to lose everything.
@Route("delete", API, query=Strict)
def clear(call: Call) -> State:
    """Delete every notification.

    It takes no filter. Clients get a `reset`.
    """
    call.inbox.clear()
    return state(call)


class Bundled(Input):
    bundled = Flag(required=False, help_text="Let an id also stand for the older members of its bundle.")


class ReadBatch(Bundled):
    ids = Batch(
        child=Id(), max_length=conf.MAX_IDS, help_text="Ids that this inbox doesn't hold are ignored."
    )


@Route(
    "post", "/read", body=ReadBatch, examples={"One id": {"ids": ["0b7c6a1e-52d4-8f3a-8c11-6f0e9a7d2b45"]}}
)
def read_batch(call: Call, **given: Any) -> State:
    """Mark several read.

    An empty list marks nothing.
    """
    call.inbox.mark_read(**given)
    return state(call)


class ReadAll(Strict):
    version = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=0,
        help_text="The version that the user was shown. What arrived after it stays unread.",
    )
    type = type_names(allow_empty=False, help_text="Only these types.")
    subject = Text(help_text=SUBJECT)


@Route(
    "post", "/read-all", body=ReadAll, examples={"Up to what was shown": {"version": 41}, "Everything": {}}
)
def read_all(call: Call, **given: Any) -> State:
    """Mark all read."""
    call.inbox.mark_all_read(**given)
    return state(call)


# Changing one


def change_one(write: Callable[..., int]) -> Callable[..., State]:
    """Make the handler that applies a method of `Inbox` to the notification in the path."""

    def handler(call: Call, id: UUID, **given: Any) -> State:
        if not write(call.inbox, [id], **given):
            # Nothing changed: it was so already, or it is unknown. A push may name one that the inbox hides.
            find = call.inbox.peek if write is Inbox.mark_read else call.inbox.get
            find(id)
        return state(call)

    return handler


MARKS = {
    "read": (Inbox.mark_read, "Mark one read\nAlso takes the id in a push."),
    "unread": (Inbox.mark_unread, "Mark one unread\nAlso ends an archive or a snooze."),
    "archive": (Inbox.archive, "Archive one\nIt is read, and leaves the list."),
    "unarchive": (Inbox.unarchive, "Put one back from the archive"),
    "undo": (Inbox.undo, "Take back a delete or an archive\nGive it the same `bundled` as that call."),
}
for name, (write, text) in MARKS.items():
    Route("post", f"/<id>/{name}", query=Bundled, name=name, text=text)(change_one(write))

Route("delete", "/<id>", query=Bundled, name="delete", text="Delete one")(change_one(Inbox.delete))


class Snooze(Bundled):
    until = Moment(help_text="In the future, with `Z` or an offset.")


@Route("post", "/<id>/snooze", body=Snooze, examples={"Until a time": {"until": "2099-01-31T09:00:00Z"}})
def snooze(call: Call, **given: Any) -> State:
    """Snooze one.

    It leaves the list and the count, and returns on top, unread, within a minute of `until`.
    """
    return change_one(Inbox.snooze)(call, **given)


class Answered(State):
    notification: ItemJson


ALREADY_ANSWERED = (ErrorSerializer, "`already_answered`: by this user, or by another for all.")
REFUSED = (ErrorSerializer, "`refused`: show `detail` to the user. It stays unanswered.")


@Route("post", "/<id>/actions/<name>", statuses={409: ALREADY_ANSWERED, 422: REFUSED})
def act(call: Call, id: UUID, name: str) -> Answered:
    """Answer one.

    `name` is that of one of its `actions`. The notification is then read, and has an `answer`.
    """
    return {"notification": call.inbox.act(id, name).as_json(), **state(call)}


# Strict, because a misspelt `key` would let a retry reply twice.
class Reply(Strict):
    text = serializers.CharField(
        allow_blank=True,  # `Inbox` says that it is empty.
        trim_whitespace=False,
        help_text=f"Plain text, of {conf.MAX_REPLY_LENGTH:,} characters at most.",
    )
    key = serializers.CharField(
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=conf.MAX_KEY_LENGTH,
        help_text="Make one up for each reply, and keep it for retries: a repeat then changes nothing.",
    )
    bundled = Flag(required=False, help_text="Also mark the older members of its bundle read.")


@Route(
    "post",
    "/<id>/reply",
    body=Reply,
    examples={"Safe to retry": {"text": "Thanks, that fixes it.", "key": "5f0c2a9e"}},
    statuses={422: (ErrorSerializer, "`refused`: show `detail` to the user, and keep their text.")},
)
def reply(call: Call, id: UUID, text: str, key: str | None = None, bundled: bool = False) -> Answered:
    """Reply to one.

    For a notification with `can_reply`. It is then read. The same `key` with another text is refused.
    """
    item = call.inbox.reply(id, text, key)
    if bundled:
        call.inbox.mark_read([id], bundled=True)
    return {"notification": item.as_json(), **state(call)}
