"""The form of the preferences page: a switch for each channel, a grid of types by channels, and the settings."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import time
from functools import cached_property
from typing import Any

from django import forms
from django.conf import settings
from django.conf.locale import LANG_INFO
from django.http import QueryDict
from django.utils.dates import WEEKDAYS
from django.utils.formats import time_format
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from notifications import Inbox, InvalidInput, conf
from notifications.delivery import addresses
from notifications.delivery.channels import base
from notifications.delivery.channels.base import find_channel, make_channel
from notifications.models import Reason
from notifications.pages.base import cleaned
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
    """A checkbox, with the fields of a preference. One with an empty `type` stands for a whole channel."""

    type: str
    channel: str
    topic: str | None
    enabled: bool | None

    @cached_property
    def name(self) -> str:
        return switch_name(self.type, self.channel, self.topic)


@dataclass
class Row:
    """A type, or one of its topics, in the grid."""

    type: str
    label: str
    topic: str | None
    topic_label: str
    # For each column: its label, its switch unless the type lacks that channel, and whether that is locked.
    cells: list[tuple[str, Switch | None, bool]]
    reset: str  # the value of its Reset button, which only a topic with a choice of its own has

    @property
    def full_label(self) -> str:
        return f"{self.label}, {self.topic_label}" if self.topic else self.label


class Grid:
    """The switches of one user: a row for each type and topic, and a column for each channel."""

    def __init__(self, inbox: Inbox) -> None:
        self.choices = choices.Choices(inbox.user, inbox.tenant_id, base.channels_without_users())
        listed = sorted(self.choices.types, key=lambda one: str(one.label).casefold())
        offered = {channel for one in listed for channel in self.choices.channels(one)}
        self.columns = {
            name: channel_label(name) for name in conf.channel_names() if name in offered and is_set_up(name)
        }
        self.types = [one for one in listed if self.columns.keys() & one.channels]

    def can_be_switched(self, channel: str) -> bool:
        return channel != INBOX and any(switches.is_optional(one, channel) for one in self.types)

    def has_locks(self) -> bool:
        return any(
            (self.choices.tenant, one.name, name) in self.choices.locks
            for one in self.types
            for name in self.columns
        )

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

    def row(self, owner: type[BaseType], topic: str | None, topic_label: str) -> Row:
        cells = []
        for channel, label in self.columns.items():
            switch, locked = None, self.choices.is_locked(owner, channel)
            if channel in owner.channels:
                switch = Switch(owner.name, channel, topic, self.choices.is_on(owner, channel, topic))
            cells.append((label, switch, locked))
        has_choice = topic and any(self.choices.has_choice(owner, name, topic) for name in owner.channels)
        reset = switch_name(owner.name, "", topic) if has_choice else ""
        return Row(owner.name, str(owner.label), topic, topic_label, cells, reset)


class ChannelRow:
    """A whole channel. It is off while it has a mute with no end, and paused while it has one with an end.

    A tenant's page has a switch for its own mute alone. A general one is ended by a button that says so.
    """

    def __init__(self, inbox: Inbox, name: str, all_mutes: list[Mute], all_gone: list[Any]) -> None:
        self.name, self.label, self.hint = name, channel_label(name), missing_address(inbox, name)
        self.gone = [address for address in all_gone if address.channel == name]
        self.mutes = mutes_of_channel(inbox, all_mutes, name)
        endless = [mute for mute in self.mutes if mute.until is None]
        self.off_everywhere = next((mute for mute in endless if mute.tenant != inbox.tenant_id), None)
        self.switch = None if self.off_everywhere else Switch("", name, None, enabled=not endless)
        self.pause = None if endless else max(self.mutes, key=lambda mute: mute.until or 0, default=None)
        self.paused_everywhere = self.pause is not None and self.pause.tenant != inbox.tenant_id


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
        if channel.awaits_confirmation(inbox.user):
            return str(Reason.UNCONFIRMED.label)
    except Exception:
        logger.exception("The channel %r cannot list a user's addresses.", name)
        return ""
    text = _("Your account has no address for {channel} yet. Add one, or nothing can be sent.")
    return text.format(channel=channel_label(name))


def text_field(label: Any, widget: forms.Widget) -> forms.CharField:
    return forms.CharField(label=label, widget=widget, required=False)


class SettingsForm(forms.Form):
    """Edits the language, time zone, quiet hours and digest. `Inbox.configure` checks the values."""

    # Each setting's fields. Its errors are shown at the first.
    SETTINGS = {
        "language": ["language"],
        "timezone": ["timezone"],
        "quiet_hours": ["quiet_start", "quiet_end", "quiet"],
        "digest": ["digest", "digest_hour", "digest_weekday"],
    }

    language = text_field(gettext_lazy("Language"), forms.Select())
    timezone = text_field(
        gettext_lazy("Time zone"), forms.TextInput({"list": "belfry-timezones", "spellcheck": "false"})
    )
    quiet = forms.BooleanField(
        label=gettext_lazy("Quiet hours"),
        widget=forms.CheckboxInput({"class": "belfry-switch", "role": "switch"}),
        required=False,
    )
    quiet_start = text_field(pgettext_lazy("start of quiet hours", "From"), forms.TextInput({"type": "time"}))
    quiet_end = text_field(pgettext_lazy("end of quiet hours", "Until"), forms.TextInput({"type": "time"}))
    digest = text_field(gettext_lazy("Email digest"), forms.Select())
    digest_weekday = text_field(gettext_lazy("Day"), forms.Select())
    digest_hour = text_field(gettext_lazy("Hour"), forms.Select())

    def __init__(self, initial: dict[str, Any], entered: Mapping[str, Any] | None = None) -> None:
        data = None if entered is None else {**initial, **entered}
        super().__init__(data, initial=initial, auto_id="belfry-%s", label_suffix="")
        self.fields["timezone"].widget.attrs["placeholder"] = settings.TIME_ZONE
        menus = {
            "language": [("", _("Automatic")), *languages(initial["language"])],
            "digest": [("off", _("Off")), ("daily", _("Daily")), ("weekly", _("Weekly"))],
            "digest_weekday": list(WEEKDAYS.items()),
            "digest_hour": [(hour, time_format(time(hour), "H:i")) for hour in range(24)],
        }
        for name, offered in menus.items():
            self.fields[name].widget.choices = offered

    @staticmethod
    def stored(inbox: Inbox) -> dict[str, Any]:
        """Give the fields' values. A setting that is off still fills them, with what most people would choose."""
        current = inbox.settings().as_json()
        quiet, digest = current["quiet_hours"] or {}, current["digest"] or {}
        return {
            "language": current["language"] or "",
            "timezone": current["timezone"] or "",
            "quiet": bool(quiet),
            "quiet_start": quiet.get("start", "22:00"),
            "quiet_end": quiet.get("end", "07:00"),
            "digest": digest.get("every", "off"),
            "digest_hour": str(digest.get("hour", 8)),
            "digest_weekday": str(digest.get("weekday") or 0),
        }

    @classmethod
    def posted(cls, initial: dict[str, Any], data: QueryDict) -> "SettingsForm":
        # A browser leaves out a checkbox that is off. Any other field that is missing was not on the page.
        return cls(initial, {"quiet": False, **data.dict()})

    def edited(self) -> dict[str, Any]:
        return {name: value for name, value in cleaned(self).items() if value != self.initial[name]}

    def save(self, inbox: Inbox) -> None:
        """Store the fields that the user changed."""
        if not (edited := self.edited()):
            return
        now = self.stored(inbox) | edited
        digest = {"every": now["digest"], "hour": now["digest_hour"], "weekday": now["digest_weekday"]}
        values: dict[str, Any] = {
            "language": now["language"],
            "timezone": now["timezone"],
            "quiet_hours": {"start": now["quiet_start"], "end": now["quiet_end"]} if now["quiet"] else None,
            "digest": None if now["digest"] == "off" else digest,
        }
        try:
            inbox.configure(
                **{name: values[name] for name, parts in self.SETTINGS.items() if edited.keys() & parts}
            )
        except InvalidInput as error:
            self.add_error(self.SETTINGS[error.field][0], str(error))
            raise


def languages(chosen: str) -> Iterator[tuple[str, str]]:
    """List each language under its own name. One that the site has dropped stays, or saving would change it."""
    offered = dict(settings.LANGUAGES)
    if chosen:
        offered.setdefault(chosen, chosen)
    for code, name in offered.items():
        known: Mapping[str, Any] = LANG_INFO.get(code) or {}
        yield code, capfirst(known.get("name_local", name))
