"""A user's settings, and the earliest moment at which they let a delivery leave. Nothing here reads a clock."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, tzinfo
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings as django_settings
from django.utils import timezone, translation

from notifications.types.base import ALWAYS, BaseType
from notifications.types.items import INTERNAL, JsonShape

MINUTE = timedelta(minutes=1)


class QuietHours(NamedTuple):
    start: time
    end: time

    def cover(self, clock: time) -> bool:
        if self.start < self.end:
            return self.start <= clock < self.end
        return clock >= self.start or clock < self.end


class Digest(NamedTuple):
    every: str  # "daily" or "weekly"
    hour: int = 8
    weekday: int | None = None  # of a weekly one; 0 is Monday


@dataclass(frozen=True, slots=True)
class Settings(JsonShape):
    language: str | None = None
    timezone: str | None = None
    quiet_hours: QuietHours | None = None
    digest: Digest | None = None
    # Stands in until the user chooses a language.
    browser_language: str | None = field(default=None, metadata=INTERNAL)

    @property
    def message_language(self) -> str:
        # "en" for "en-us": `i18n_patterns` serves only the prefixes that are in LANGUAGES.
        chosen = self.language or self.browser_language
        return chosen or translation.get_supported_language_variant(django_settings.LANGUAGE_CODE)

    @property
    def zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.timezone) if self.timezone else timezone.get_default_timezone()
        except ZoneInfoNotFoundError:  # The machine that stored the name may know more zones than this one.
            return timezone.get_default_timezone()

    @property
    def zone_for_pages(self) -> tzinfo:
        """Give the user's zone or, until they choose one, the zone that the host has activated for the request."""
        return self.zone if self.timezone else timezone.get_current_timezone()


class NotBefore(NamedTuple):
    at: datetime
    reason: str  # the last delay that applied: "email_after", "digest", "quiet_hours", or "queued" for none


def is_urgent(declared: type[BaseType], channel: str) -> bool:
    return declared.urgent or declared.channels.get(channel) is ALWAYS


def delay(declared: type[BaseType], channel: str) -> timedelta:
    """Give the type's `<channel>_after`, which an urgent message does not wait for."""
    return timedelta() if is_urgent(declared, channel) else getattr(declared, f"{channel}_after", timedelta())


def not_before(
    declared: type[BaseType],
    channel: str,
    settings: Settings,
    queued_at: datetime,
    now: datetime,
    *,
    digests: bool = False,
) -> NotBefore:
    """Work out when a delivery may leave. `now` matters to one that is late, which must keep to quiet hours too."""
    at, reason = queued_at, "queued"
    if is_urgent(declared, channel):
        return NotBefore(max(at, now), reason)
    if after := delay(declared, channel):
        at, reason = at + after, "email_after"  # One stored reason stands for every channel's delay.
    if digests and settings.digest:
        at, reason = next_digest(settings.digest, settings.zone, at), "digest"
    if at <= now:
        at, reason = now, "queued"
    if settings.quiet_hours and (end := quiet_until(settings.quiet_hours, settings.zone, at)) > at:
        at, reason = end, "quiet_hours"
    return NotBefore(at, reason)


def next_digest(digest: Digest, zone: tzinfo, earliest: datetime) -> datetime:
    """Find when the next digest is due.

    An hour that the clocks repeat counts the first time, and one that they skip counts just after the gap.
    """
    first = earliest.astimezone(zone).date() - timedelta(days=1)
    days = (first + timedelta(days=offset) for offset in count())
    moments = (
        datetime.combine(day, time(digest.hour), zone).astimezone(UTC)
        for day in days
        if digest.weekday in (None, day.weekday())
    )
    return next(moment for moment in moments if moment >= earliest)


def quiet_until(quiet: QuietHours, zone: tzinfo, at: datetime) -> datetime:
    """Find the first moment from `at` on at which the clock on the wall is outside quiet hours."""
    while quiet.cover((local := at.astimezone(zone)).time()):
        left = (datetime.combine(local, quiet.end) - local.replace(tzinfo=None)) % timedelta(days=1)
        if (at + left).astimezone(zone).utcoffset() == local.utcoffset():
            return at + left
        # The clocks change before then, which can end quiet hours early or late. Walk up to the change.
        at = at.replace(second=0, microsecond=0) + MINUTE
    return at
