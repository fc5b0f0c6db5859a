"""A host's code that raises, hangs or kills its process. A mark such as "audience hangs" says where and how."""

import sys
import time
from typing import Any

from django.conf import settings
from django.dispatch import receiver

from chaos.host.dying import die
from chaos.host.notifications import Marked
from notifications import ON, Links
from notifications.delivery import Channel
from notifications.signals import notifications_created
from notifications.types.base import Published
from notifications.types.items import Item


def misbehave(place: str, mark: str) -> None:
    if not mark.startswith(place):
        return
    with (settings.SCRATCH / "calls").open("a") as calls:  # type: ignore[misc]
        calls.write(mark + "\n")
    if "notifications_status" in sys.argv:  # It renders too, and is promised to survive only an error.
        raise RuntimeError(mark)
    if "hangs" in mark:
        time.sleep(3600)
    if "kills" in mark:
        die()
    raise RuntimeError(mark)


class BadAudience(Marked):
    name = "bad_audience"

    def audience(self, event: Published) -> Any:
        misbehave("audience", event.payload["mark"])


class BadText(Marked):
    name = "bad_text"
    channels = {"inbox": ON, "push": ON}

    def render(self, notification: Item) -> str:
        misbehave("render", notification.payload["mark"])
        return super().render(notification)

    def links(self, notification: Item) -> Links:
        misbehave("links", notification.payload["mark"])
        return super().links(notification)


class BadChannel(Marked):
    name = "bad_channel"
    channels = {"inbox": ON, "poisoned": ON}


class PoisonedChannel(Channel):
    def deliver(self, user: Any, notifications: list[Item]) -> None:
        misbehave("channel", notifications[0].text)


class BadReceiver(Marked):
    name = "bad_receiver"


@receiver(notifications_created, sender=BadReceiver)
def poisoned_receiver(**kwargs: Any) -> None:
    misbehave("receiver", (settings.SCRATCH / "receiver").read_text())  # type: ignore[misc]
