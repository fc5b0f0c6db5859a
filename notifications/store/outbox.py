from collections.abc import Collection

from notifications.models import Event
from notifications.store.users import Key
from notifications.types import NotificationType


def add(
    kind: type[NotificationType],
    event: Event,
    channel: str,
    alerted: Collection[Key],
    restored: Collection[Key],
) -> None:
    """Queue a channel's deliveries, in the transaction that wrote the notifications. No channel exists yet."""
