"""The signed address at which a user answers one notification by mail."""

from typing import Any

from notifications.types.items import Item


def of(user: Any, item: Item) -> str | None:
    """Give the address. None if the notification cannot be answered by mail, as by a bare address."""
    return None
