"""The routes by which a user watches something, and stops."""

from typing import Annotated, Any, TypedDict
from urllib.parse import urlencode
from uuid import UUID

from django.urls import reverse
from django.utils.translation import gettext as _
from rest_framework import serializers

from notifications import conf, models
from notifications.api.fields import Input, Strict, Text
from notifications.api.routes import Call, Route
from notifications.preferences import watches
from notifications.public import unwatching
from notifications.public.inbox import Inbox
from notifications.public.watching import read_token
from notifications.types.errors import InvalidInput
from notifications.types.items import Watch

WatchJson = Annotated[dict[str, Any], Watch]

TOKEN = "What the site's `watch_token(user, obj)` gave for this user."


class WatchPaging(Input):
    cursor = serializers.CharField(required=False, help_text="Opaque. It comes in a page's `next`.")
    limit = serializers.IntegerField(
        required=False,
        min_value=0,
        help_text=f"The size of a page: 25 by default, and clamped to between 1 and {conf.MAX_PAGE_SIZE}.",
    )


class Watches(TypedDict):
    results: Annotated[list[WatchJson], "Newest first."]
    next: Annotated[str | None, "The absolute URL of the next page."]


@Route("get", "/watches", query=WatchPaging, name="watches")
def list_watches(call: Call, **paging: Any) -> Watches:
    """List what the user watches.

    In a tenant, only its own watches are listed.
    """
    page = call.inbox.watches(**paging)
    given = {"cursor": page.next_cursor, "limit": paging.get("limit"), "tenant": call.inbox.tenant_id}
    query = urlencode({name: value for name, value in given.items() if value is not None})
    url = call.request.build_absolute_uri(f"{reverse('notifications:api-watches')}?{query}")
    return {"results": [one.as_json() for one in page.items], "next": page.next_cursor and url}


class NewWatch(Strict):
    token = Text(required=True, help_text=TOKEN)


@Route(
    "post", "/watches", body=NewWatch, examples={"A token from the site": {"token": "WyJ0cmFja2VyLm…:Zk3q…"}}
)
def watch(call: Call, token: str) -> WatchJson:
    """Watch something.

    Safe to repeat. It gives no access: the user hears only of what they may see.
    """
    user, tenant = call.inbox.key, call.inbox.tenant_id
    return watches.shown(watches.watch(user, tenant, read_token(user, token))).as_json()


class WatchChoice(Strict):
    token = Text(help_text=TOKEN)
    id = serializers.IntegerField(required=False, min_value=0, help_text="Or the id of a listed watch.")


@Route("delete", "/watches", query=WatchChoice)
def unwatch(call: Call, token: str | None = None, id: int | None = None) -> Watches:
    """Stop watching something.

    It holds even where something wider is watched. Safe to repeat. Answers with the first page of the watches that
    are left. Better send `token` in a JSON body, which keeps the name in it out of access logs.
    """
    if token is not None and id is None:
        watches.unwatch(call.inbox.key, call.inbox.tenant_id, read_token(call.inbox.key, token).target)
    elif id is not None and token is None:
        unwatch_listed(call.inbox, id)
    else:
        raise InvalidInput("token", _("Give either a token or the id of a watch."))
    return list_watches(call)


def unwatch_listed(inbox: Inbox, id: int) -> None:
    """Unwatch an entry of `inbox.watches()`. Any other id is ignored."""
    own = models.Watch.objects.filter(user=inbox.key, pk=id)
    if row := (own.filter(tenant=inbox.tenant_id) if inbox.tenant_id else own).first():
        # Outside any tenant, the entry stands for the object's watches in all of them.
        watches.unwatch(inbox.key, inbox.tenant_id, row.target)


@Route("post", "/<id>/unwatch", url_name="unwatch")
def unwatch_from(call: Call, id: UUID) -> Watches:
    """Stop watching what one notification is about.

    That is its narrowest object, such as one issue of a watched project. Safe to repeat. Answers with the first page
    of the watches that are left, or with 400 if notifications of its type do not come from watching.
    """
    item = call.inbox.peek(id)
    unwatching.unwatch(call.inbox, item, unwatching.targets_of(item)[0])
    return list_watches(call)
