"""The switches of the preferences page: one for each channel, and a grid of types and topics by channels."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from notifications import Inbox, conf
from notifications.delivery import addresses
from notifications.delivery.channels import base
from notifications.delivery.channels.base import find_channel, make_channel
from notifications.preferences import choices, switches
from notifications.types import ids
from notifications.types.base import BaseType
from notifications.types.items import Mute

logger = logging.getLogger("notifications")

INBOX = "inbox"
Topic = tuple[type[BaseType], str, str]  # its type, its name and its label


def switch_name(type_name: str, channel: str, topic: str | None = None) -> str:
    """Name a checkbox. A topic may hold any character, so a fingerprint stands for it."""
    return f"{type_name}/{channel}" + (f"/{ids.fingerprint(topic):x}" if topic else "")


def channel_label(channel: str) -> str:
    return _("Inbox") if channel == INBOX else base.channel_label(channel)


@dataclass
class Switch:
    type: str
    channel: str
    channel_label: str
    topic: str | None
    on: bool
    locked: bool

    @property
    def name(self) -> str:
        return switch_name(self.type, self.channel, self.topic)


@dataclass(frozen=True)
class Row:
    type: str
    label: str
    topic: str | None
    topic_label: str
    switches: list[Switch | None]  # one for each column
    overrides: bool  # a topic with a choice of its own

    @property
    def name(self) -> str:
        return switch_name(self.type, "", self.topic)

    @property
    def full_label(self) -> str:
        return f"{self.label}, {self.topic_label}" if self.topic else self.label


class Grid:
    def __init__(self, inbox: Inbox) -> None:
        self.choices = choices.Choices(inbox.user, inbox.tenant_id)
        listed = sorted(self.choices.types(), key=lambda one: str(one.label).casefold())
        offered = {channel for one in listed for channel in one.channels}
        self.columns = {
            name: channel_label(name) for name in conf.channel_names() if name in offered and is_set_up(name)
        }
        self.types = [one for one in listed if self.columns.keys() & one.channels]

    def topics(self) -> list[Topic]:
        found = []
        for one in self.types:
            by_label = sorted(self.choices.topics(one).items(), key=lambda pair: pair[1].casefold())
            found += [(one, topic, label) for topic, label in by_label]
        return found

    def categories(self, topics: list[Topic]) -> list[tuple[str, list[list[Row]]]]:
        """Group each type's rows under its category. Types with none come last, under "Other"."""
        groups = defaultdict(list)
        for one in self.types:
            own = [self.row(one, topic, label) for owner, topic, label in topics if owner is one]
            groups[str(one.category or "")].append([self.row(one, None, ""), *own])
        ordered = sorted(groups.items(), key=lambda group: (not group[0], group[0].casefold()))
        return [(name or (_("Other") if len(groups) > 1 else ""), rows) for name, rows in ordered]

    def row(self, notification_type: type[BaseType], topic: str | None, topic_label: str) -> Row:
        cells = [self.switch(notification_type, channel, topic) for channel in self.columns]
        overrides = bool(topic) and any(
            self.choices.has_choice(notification_type, channel, topic)
            for channel in notification_type.channels
        )
        return Row(notification_type.name, str(notification_type.label), topic, topic_label, cells, overrides)

    def switch(self, notification_type: type[BaseType], channel: str, topic: str | None) -> Switch | None:
        if channel not in notification_type.channels:
            return None
        on = self.choices.is_on(notification_type, channel, topic)
        locked = not switches.is_optional(notification_type, channel)
        return Switch(notification_type.name, channel, self.columns[channel], topic, on, locked)


@dataclass
class ChannelRow:
    """A whole channel. It is off while it has a mute with no end, and paused while it has one with an end."""

    name: str
    label: str
    mutes: list[Mute]
    in_tenant: bool
    hint: str
    gone: list[Any]
    on: bool = True

    def __post_init__(self) -> None:
        self.on = not self.off

    @property
    def field(self) -> str:
        return channel_field(self.name)

    @property
    def off(self) -> bool:
        return any(mute.until is None for mute in self.mutes)

    @property
    def off_everywhere(self) -> bool:
        return self.in_tenant and any(mute.until is None and mute.tenant is None for mute in self.mutes)

    @property
    def pause(self) -> Mute | None:
        return None if self.off else max(self.mutes, key=lambda mute: mute.until or 0, default=None)


def channel_field(channel: str) -> str:
    return switch_name("", channel)


def channel_rows(inbox: Inbox, columns: dict[str, str], mutes: list[Mute]) -> list[ChannelRow]:
    gone = addresses.gone_for(inbox.user)
    return [
        ChannelRow(
            name,
            label,
            mutes_of_channel(inbox, mutes, name),
            inbox.tenant_id is not None,
            missing_address(inbox, name),
            [address for address in gone if address.channel == name],
        )
        for name, label in columns.items()
        if name != INBOX
    ]


def mutes_of_channel(inbox: Inbox, mutes: list[Mute], channel: str) -> list[Mute]:
    scopes = (None, inbox.tenant_id)
    return [
        mute for mute in mutes if (mute.kind, mute.value) == ("channel", channel) and mute.tenant in scopes
    ]


def is_set_up(channel: str) -> bool:
    return channel == INBOX or bool((found := find_channel(channel)) and found.is_configured())


def missing_address(inbox: Inbox, name: str) -> str:
    """Say what the user must add before a channel can reach them, if anything."""
    if name == INBOX:
        return ""
    try:
        channel = make_channel(name)
        if (devices := channel.devices()) is not None:
            return "" if devices.filter(user=inbox.key).exists() else _("Add a device below to get push.")
        if addresses.of_user(channel, inbox.user):
            return ""
    except Exception:
        logger.exception("The channel %r cannot list a user's addresses.", name)
        return ""
    text = _("Your account has no address for {channel} yet. Add one, or nothing can be sent.")
    return text.format(channel=channel_label(name))
