"""What a type lets a user choose, and how choices and defaults decide whether a channel is on."""

import logging
from typing import Any

from notifications import arguments
from notifications.types import ALWAYS, ON, NotificationType

logger = logging.getLogger("notifications")


def offered_topics(kind: type[NotificationType], user: Any) -> set[str]:
    """A type whose `topics` fails offers none, so that the other switches still work."""
    try:
        return {arguments.label("topic", topic) for topic in kind().topics(user)} - {""}
    except Exception:
        logger.exception("%s.topics() failed, so its topics are not offered.", kind.__name__)
        return set()


def is_optional(kind: type[NotificationType], channel: str) -> bool:
    """Whether the type offers the channel, and lets users switch it."""
    return kind.channels.get(channel, ALWAYS) is not ALWAYS


def is_on(kind: type[NotificationType], channel: str, for_type: bool | None, for_topic: bool | None) -> bool:
    """The topic's own choice wins, then the type's, then the declared default. None is no choice."""
    if not is_optional(kind, channel):
        return channel in kind.channels
    if for_topic is not None:
        return for_topic
    return kind.channels[channel] is ON if for_type is None else for_type
