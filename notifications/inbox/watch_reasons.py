"""Finds the watch for which a notification came, and the object that "stop watching" is about."""

from typing import NamedTuple

from notifications.db.host import Key
from notifications.inbox import fanout
from notifications.models import Event
from notifications.preferences import watches
from notifications.types import ids, items, registry
from notifications.types.base import BaseType
from notifications.types.items import Item


class WatchReason(NamedTuple):
    watch: items.Watch
    narrowest_name: str  # empty unless the user has been shown that object
    targets: list[str]

    def signed(self) -> str:
        """Sign a button for the narrowest object that the user knows by name."""
        watch = self.watch
        if watch.value == self.targets[0] or not self.narrowest_name:
            return watches.sign_for_link([watch.value], watches.Watchable(watch.value, watch.name, watch.url))
        return watches.sign_for_link(
            self.targets, watches.Watchable(self.targets[0], self.narrowest_name, None)
        )


def targets_of(type_name: str, event_id: int) -> list[str]:
    """Ask the type what an event is about now, the narrowest first. Nothing, if it has no `watched`."""
    if not registry.declared.get(type_name, BaseType).overrides("watched"):
        return []
    return [target for event in Event.objects.filter(pk=event_id) for target in targets_in(event)]


def targets_in(event: Event) -> list[str]:
    published = fanout.as_published([event]).get(event.pk)
    return watches.targets_of(registry.declared[event.type], published) if published else []


def find(user: Key, item: Item, targets: list[str], *, tenant: str | None = None) -> WatchReason | None:
    """Find the user's deciding watch among an item's `targets`. `tenant` is the reader's, for an item with none."""
    if (row := watches.deciding_watch(user, targets, item.tenant.id if item.tenant else tenant)) is None:
        return None
    watch, label = watches.shown(row), item.subject.ref.partition(":")[0] if item.subject else ""
    if item.subject and targets[0] == f"{ids.identity(label)}:{item.subject.id}":
        return WatchReason(watch, item.subject.name, targets)
    return WatchReason(watch, watch.name if row.target == targets[0] else "", targets)
