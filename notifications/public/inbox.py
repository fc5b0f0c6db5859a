"""`Inbox`: all that Python, the API and the pages can do with one user's notifications and preferences."""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar
from uuid import UUID

from asgiref.sync import sync_to_async
from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from notifications import conf
from notifications.public.lazy import (
    answering,
    channels,
    choices,
    counts,
    explaining,
    host,
    listing,
    marking,
    mutes,
    reading,
    replying,
    settings,
    watches,
)
from notifications.types import arguments, tenants

if TYPE_CHECKING:
    from django.db.models import Model
    from django.http import HttpRequest

    from notifications.preferences.timing import Settings
    from notifications.types.base import BaseType
    from notifications.types.items import Badge, Changes, Explanation, Item, Mute, Page, WatchPage

    Ids = Iterable[UUID | str]
    TypeOrName = str | type[BaseType]

logger = logging.getLogger("notifications")

P = ParamSpec("P")
R = TypeVar("R")


def in_thread(
    method: Callable[Concatenate[Inbox, P], R],
) -> Callable[Concatenate[Inbox, P], Coroutine[Any, Any, R]]:
    """Make the async twin of a method. It goes by name, so that a subclass's override is called."""

    async def twin(self: Inbox, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await sync_to_async(getattr(self, method.__name__))(*args, **kwargs)

    twin.__doc__ = f"`{method.__name__}`, for async code."
    return twin


def page_size(limit: object) -> int:
    return max(1, min(arguments.whole_number("limit", limit), conf.MAX_PAGE_SIZE))


class Inbox:
    """One user's notifications. Nothing is cached: each call reads or writes the database.

    With a `tenant`, it holds that tenant's notifications and those that have none.
    A write ignores ids that this inbox doesn't hold, and returns how many notifications it changed.
    With `bundled=True`, an id also stands for the older members of its bundle.
    """

    confined = False  # True where the host, not the user, has chosen the tenant

    def __init__(self, user: Any, tenant: Any = None) -> None:
        self.user = user
        self.tenant_id = None if tenant is None else arguments.id_of_tenant(tenant)
        self.key = host.key_of(user, "user")
        self.scope = reading.Scope(self.key, self.tenant_id)

    @classmethod
    def for_request(cls, request: HttpRequest, tenant: Any = None) -> Inbox:
        """Open the signed-in user's inbox, confined by `Tenants.current`, or else narrowed by `tenant` or ?tenant=."""
        if tenant is None:
            tenant = request.GET.get("tenant", "").strip() or None
        confined_to = current_tenant(request)
        if confined_to is not None and tenant is not None and arguments.id_of_tenant(tenant) != confined_to:
            raise PermissionDenied(_("This belongs to another workspace."))
        inbox = cls(request.user, confined_to or tenant)
        inbox.confined = confined_to is not None
        return inbox

    def badge(self) -> Badge:
        """Read the count and the version together."""
        return reading.badge(self.scope)

    @property
    def unread_count(self) -> int:
        return self.badge().unread_count

    @property
    def version(self) -> int:
        return self.badge().version

    def unread_by_tenant(self) -> dict[str, int]:
        """Count what is unread in each tenant that has any, by the tenant's id."""
        return reading.unread_by_tenant(self.scope)

    def page(
        self,
        unread: bool | None = None,
        types: Iterable[TypeOrName] | None = None,
        archived: bool = False,
        cursor: str | None = None,
        limit: int = 25,
        bundled: bool = False,
        snoozed: bool = False,
        *,
        subject: Any = None,
        topic: str | None = None,
        bundle: str | None = None,
    ) -> Page:
        """Read a page, newest first. Pass its `next_cursor` for the one after it."""
        wanted = listing.Filter(self.key, types, subject, topic)
        states = listing.states_for(unread, archived, snoozed)
        below = listing.position_of(cursor)
        return listing.Listing(self.scope, states, wanted, below, page_size(limit)).page(bundled, bundle)

    def get(self, id: UUID | str) -> Item:
        return reading.get(self.scope, id)

    def peek(self, id: UUID | str) -> Item:
        """Do as `get`, but also find a notification that went only by push or mail."""
        return reading.get(self.scope, id, hidden=True)

    def changes(self, since: int) -> Changes:
        """List what a client that holds version `since` must apply to hold what the server holds."""
        return reading.changes(self.scope, arguments.whole_number("since", since))

    def open(self, id: UUID | str) -> Item:
        """Mark a notification and its bundle read, and return it, for its links."""
        item = self.peek(id)
        self.mark_read([item.id], bundled=True)
        return item

    def act(self, id: UUID | str, name: str) -> Item:
        """Answer with one of the notification's actions. May raise `AlreadyAnswered` or `Refused`."""
        return answering.act(self.user, self.scope, id, name)

    def reply(self, id: UUID | str, text: str, key: str | int | UUID | None = None) -> Item:
        """Pass a text to the type's `reply`, once for each `key`, and mark it read. May raise `Refused`."""
        return replying.reply(self.user, self.scope, id, text, key)

    def mark_read(self, ids: Ids, *, bundled: bool = False) -> int:
        return marking.mark_read(self.scope, ids, bundled)

    def mark_unread(self, ids: Ids, *, bundled: bool = False) -> int:
        """Make unread, also what is archived or snoozed. Members of a bundle that were read earlier stay read."""
        return marking.change(self.scope, ids, marking.MARK_UNREAD, bundled)

    def mark_all_read(
        self, version: int | None = None, *, subject: Any = None, types: Iterable[TypeOrName] | None = None
    ) -> int:
        """Mark all read, except what arrived after `version`."""
        up_to = conf.MAX_VERSION if version is None else arguments.whole_number("version", version)
        return marking.mark_all_read(self.scope, up_to, listing.Filter(self.key, types, subject))

    def archive(self, ids: Ids, *, bundled: bool = False) -> int:
        return marking.change(self.scope, ids, marking.ARCHIVE, bundled)

    def unarchive(self, ids: Ids, *, bundled: bool = False) -> int:
        return marking.change(self.scope, ids, marking.UNARCHIVE, bundled)

    def snooze(self, ids: Ids, until: datetime, *, bundled: bool = False) -> int:
        until = arguments.future("until", until)
        return marking.change(self.scope, ids, marking.SNOOZE, bundled, until=until)

    def delete(self, ids: Ids, *, bundled: bool = False) -> int:
        return marking.change(self.scope, ids, marking.DELETE, bundled)

    def undo(self, ids: Ids, *, bundled: bool = False) -> int:
        """Take back the `delete` or `archive` that was last called with these arguments."""
        return marking.change(self.scope, ids, marking.UNDO, bundled)

    def clear(self) -> None:
        """Remove everything, and forget its keys."""
        marking.clear(self.scope)

    def recount(self) -> int:
        """Count the unread rows again, store the count and return it."""
        counts.recount([self.key])
        return self.unread_count

    def preferences(self, *, chosen: bool = False) -> list[dict[str, Any]]:
        """List each type and channel as it stands, then the topic choices. With `chosen`, only the user's choices."""
        if chosen:
            return choices.chosen(self.key, self.tenant_id)
        return choices.Choices(self.user, self.tenant_id, channels.channels_without_users()).as_list()

    def set_preference(
        self, type: TypeOrName, channel: str, *, enabled: bool, topic: str | None = None
    ) -> None:
        self.set_preferences([{"type": type, "channel": channel, "enabled": enabled, "topic": topic}])

    def set_preferences(self, preferences: Iterable[Mapping[str, Any]]) -> None:
        """Store all of these choices, or none. An `enabled` of None forgets the choice."""
        choices.choose(self.key, self.tenant_id, preferences)

    def mute(
        self,
        *,
        channel: str | None = None,
        topic: str | None = None,
        subject: Any = None,
        actor: Any = None,
        until: datetime | None = None,
    ) -> Mute:
        """Hear nothing more of one of these or, with none, of this inbox's tenant."""
        given = {"channel": channel, "topic": topic, "subject": subject, "actor": actor}
        return mutes.add(self.key, self.tenant_id, given, until)

    def unmute(
        self,
        id: int | None = None,
        *,
        channel: str | None = None,
        topic: str | None = None,
        subject: Any = None,
        actor: Any = None,
    ) -> int:
        """End a mute, by its id or as it was made. Returns 0 if there was none."""
        given = {"channel": channel, "topic": topic, "subject": subject, "actor": actor}
        return mutes.remove(self.key, self.tenant_id, id, given)

    def mutes(self) -> list[Mute]:
        """List the mutes in force, newest first."""
        return mutes.of(self.key, self.tenant_id)

    def watch(self, obj: Model, *, automatic: bool = False) -> None:
        """Hear of an object. With `automatic`, as for "you commented", an `unwatch` of it stays in force."""
        watches.watch(self.key, self.tenant_id, watches.describe(obj), automatic=automatic)

    def unwatch(self, obj: Model) -> None:
        """Hear no more of an object, even where something wider is watched."""
        watches.unwatch(self.key, self.tenant_id, watches.target_of(obj))

    def is_watching(self, *objs: Model | None) -> bool:
        """Go by the first of the objects on which the user has made a choice."""
        return watches.deciding_watch(self.key, watches.targets(objs), self.tenant_id) is not None

    def watches(self, cursor: str | None = None, limit: int = 25) -> WatchPage:
        """Read a page of what the user watches, newest first. Pass its `next_cursor` for the one after it."""
        return watches.page(self.key, self.tenant_id, cursor, page_size(limit))

    def settings(self) -> Settings:
        return settings.of(self.key)

    def configure(
        self, *, language: Any = ..., timezone: Any = ..., quiet_hours: Any = ..., digest: Any = ...
    ) -> Settings:
        """Change settings, all or none. What is left out stays as it is, and None clears."""
        given = {"language": language, "timezone": timezone, "quiet_hours": quiet_hours, "digest": digest}
        changes = {name: value for name, value in given.items() if value is not ...}
        return settings.configure(self.key, changes)

    def explain(self, id: UUID | str) -> list[Explanation]:
        """Say what became of a notification on each channel and device, and why."""
        return explaining.explain(self.user, self.scope, id)

    abadge = in_thread(badge)
    aunread_by_tenant = in_thread(unread_by_tenant)
    apage = in_thread(page)
    aget = in_thread(get)
    apeek = in_thread(peek)
    achanges = in_thread(changes)
    aopen = in_thread(open)
    aact = in_thread(act)
    areply = in_thread(reply)
    amark_read = in_thread(mark_read)
    amark_unread = in_thread(mark_unread)
    amark_all_read = in_thread(mark_all_read)
    aarchive = in_thread(archive)
    aunarchive = in_thread(unarchive)
    asnooze = in_thread(snooze)
    adelete = in_thread(delete)
    aundo = in_thread(undo)
    aclear = in_thread(clear)
    arecount = in_thread(recount)
    apreferences = in_thread(preferences)
    aset_preference = in_thread(set_preference)
    aset_preferences = in_thread(set_preferences)
    amute = in_thread(mute)
    aunmute = in_thread(unmute)
    amutes = in_thread(mutes)
    awatch = in_thread(watch)
    aunwatch = in_thread(unwatch)
    ais_watching = in_thread(is_watching)
    awatches = in_thread(watches)
    asettings = in_thread(settings)
    aconfigure = in_thread(configure)
    aexplain = in_thread(explain)


def set_default(
    tenant: Any, type: TypeOrName, channel: str, *, enabled: bool | None, locked: bool = False
) -> None:
    """Set what a channel does in a tenant until a user chooses or, if `locked`, for good. None forgets it."""
    preference = {"type": type, "channel": channel, "enabled": enabled}
    choices.set_default(arguments.id_of_tenant(tenant), preference, locked)


def get_defaults(tenant: Any) -> list[dict[str, Any]]:
    """List the defaults that a tenant has set, each with `type`, `channel`, `enabled` and `locked`."""
    return choices.defaults(arguments.id_of_tenant(tenant))


def current_tenant(request: HttpRequest) -> str | None:
    """Find the id of the tenant that a request is confined to. If the host's code fails, the request is refused."""
    try:
        tenant = tenants.configured().current(request)
        # `is None` would miss a lazy object that stands for None, which middleware may have set.
        return None if tenant.__class__ is type(None) else arguments.id_of_tenant(tenant)
    except PermissionDenied:
        raise
    except Exception as error:
        logger.exception("Tenants.current() failed, so the request is refused.")
        raise PermissionDenied(_("The workspace of this request is not known.")) from error
