"""The push channel: sends to each device by its platform's module, and deletes the devices that have ended."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from django.core.checks import CheckMessage, Error, Warning
from django.db.models import Case, QuerySet, When
from django.dispatch import Signal
from django.utils import timezone
from django.utils.translation import gettext_lazy

from notifications import conf
from notifications.db import sql
from notifications.delivery import vapid
from notifications.delivery.channels.base import (
    BadAddress,
    DeliveryError,
    Dropped,
    Message,
    Outcome,
    SiteChannel,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.channels.push import content
from notifications.models import Device, PushAcceptance, Reason
from notifications.models.deliveries import FCM, FCM_FID
from notifications.types import ids
from notifications.types.logs import describe

APP_PLATFORMS = ("fcm", "apns")  # Each is the name of a module, of an extra and, in capitals, of a setting.
REFUSED_FOR = timedelta(days=7)
SIGNED_OUT_FOR = timedelta(days=90)  # in which its user may sign in again, and find push still on
UNREACHABLE_SUBJECT = re.compile(r"(localhost|\.invalid|\.local)(:\d+)?(/|$)")

# Sent in the transaction that records what iPhones were told, with their `users`.
badges_sent = Signal()


def module_of(platform: str) -> Any:
    """Import a platform's module when it is needed, because its libraries are optional and slow to load."""
    return import_module(f"{__name__}.{platform}")


class Push(SiteChannel):
    label = gettext_lazy("Push")
    concurrency = 100
    keep_idle = 600  # Apple takes a client that keeps reconnecting for an attack.
    max_items = content.LINES
    replaces_bundles = True

    @classmethod
    def is_configured(cls) -> bool:
        return vapid.is_on() or any(conf.setting(platform.upper()) for platform in APP_PLATFORMS)

    @classmethod
    def devices(cls) -> QuerySet[Device]:
        return Device.objects.all()

    @cached_property
    def senders(self) -> dict[str, Any]:
        return {}

    async def deliver(self, user: Any, message: Message) -> None:
        device = message.device
        assert device
        if message.purpose == "badge" and device.badge == message.unread_count:
            raise Dropped("The badge is already right.")
        await self.sender(device.platform).send(device, message, content.of(message, message.prepared))

    def sender(self, platform: str) -> Any:
        if platform not in self.senders:
            if platform in APP_PLATFORMS and not conf.setting(platform.upper()):
                raise Unavailable(f"NOTIFICATIONS has no {platform.upper()}.", code="not_configured")
            if platform in APP_PLATFORMS and (error := app_error(platform)):
                raise Unavailable(error.msg, code="not_configured")
            self.senders[platform] = module_of(platform).Sender()
        return self.senders[platform]

    async def close(self) -> None:
        while self.senders:
            await self.senders.popitem()[1].close()

    def finished(self, outcomes: list[Outcome]) -> None:
        accepted = [outcome.message for outcome in outcomes if outcome.error is None]
        note_accepted([message.device for message in accepted if message.device])
        note_badges(accepted)
        end_devices(outcomes)
        prune_signed_out(outcomes)

    def check(self) -> list[CheckMessage]:
        found = [app_error(platform) for platform in APP_PLATFORMS if conf.setting(platform.upper())]
        return [message for message in (web_error(), *found) if message]


def with_endpoints(devices: Collection[Device]) -> QuerySet[Device]:
    """Select devices by endpoint, which spares one that has renewed its subscription meanwhile."""
    return Device.objects.filter(sql.Among("endpoint_hash", {device.endpoint_hash for device in devices}))


def acceptance_key(service: str) -> int:
    """Give the fingerprint of a service and of the site's present identity with it."""
    if service in (FCM, FCM_FID):
        return ids.fingerprint("accepted", service, module_of("fcm").credentials("CREDENTIALS").project_id)
    apple = conf.as_mapping(conf.setting("APNS")).get("TOPIC")
    return ids.fingerprint("accepted", service, vapid.public_key(), conf.setting("VAPID_SUBJECT"), apple)


def note_accepted(devices: list[Device]) -> None:
    """Record that these devices, and so their services, take the site's pushes."""
    until, services = timezone.now() + REFUSED_FOR, sorted({one.service for one in devices})
    rows = [PushAcceptance(key=acceptance_key(service), until=until) for service in services]
    sql.upsert(rows, unique=["key"], update=["until"])
    if recovered := [device for device in devices if device.refused_since]:
        with_endpoints(recovered).update(refused_since=None)


def note_badges(accepted: list[Message]) -> None:
    """Record the count that each iPhone now shows."""
    by_count = defaultdict(list)
    for message in accepted:
        if message.device and message.device.platform == "apns":
            by_count[message.unread_count].append(message.device)
    if iphones := [device for devices in by_count.values() for device in devices]:
        counts = [
            When(sql.Among("id", [one.pk for one in some]), then=count) for count, some in by_count.items()
        ]
        with_endpoints(iphones).update(badge=Case(*counts, default=0))
        badges_sent.send(None, users=list({device.user_id for device in iphones}))


def end_devices(outcomes: list[Outcome]) -> None:
    """Delete the devices that are gone, and those refused for REFUSED_FOR while their service accepted others.

    A push to a device of another key is retried, until its service has accepted one under the site's key.
    """
    now, ended, newly_refused = timezone.now(), [], []

    @cache
    def accepts_others(service: str) -> bool:
        return PushAcceptance.objects.filter(key=acceptance_key(service), until__gt=now).exists()

    refusals = [
        (outcome, device, error)
        for outcome in outcomes
        if (device := outcome.message.device)
        and isinstance(error := outcome.error, Undeliverable)
        and error.code != "not_configured"
    ]
    if not refusals:
        return
    rows = with_endpoints([device for _outcome, device, _error in refusals])
    seen_at = dict(rows.select_for_update().order_by("pk").values_list("pk", "seen_at"))
    for outcome, device, error in refusals:
        has_other_key = isinstance(error, BadAddress) and error.code == "key_refused"
        if has_other_key and not accepts_others(device.service):
            # This error starts no pause, which after a change of key would hold up the devices that have the new one.
            outcome.error = DeliveryError(error.reason, code=error.code)
        if seen_at.get(device.pk, device.seen_at) > device.seen_at:
            # It registered again while the push was under way, so the answer may be out of date.
            if error.code == "device_gone":
                outcome.error = BadAddress(error.reason)
        elif error.code == "device_gone":
            ended.append(device)
        elif device.refused_since is None:
            newly_refused.append(device)
        elif device.refused_since <= now - REFUSED_FOR and accepts_others(device.service):
            ended.append(device)
            outcome.error = BadAddress(error.reason, code="device_gone")
    if newly_refused:
        with_endpoints(newly_refused).update(refused_since=now)
    if ended:
        with_endpoints(ended).delete()


def prune_signed_out(outcomes: list[Outcome]) -> None:
    """Delete the devices whose pushes have been dropped for SIGNED_OUT_FOR, because their login has ended."""
    dropped = [one.message.device for one in outcomes if one.error and one.error.code == Reason.SIGNED_OUT]
    if devices := list(filter(None, dropped)):
        now = timezone.now()
        with_endpoints(devices).filter(refused_since__lte=now - SIGNED_OUT_FOR).delete()
        with_endpoints(devices).filter(refused_since=None).update(refused_since=now)


def web_error() -> CheckMessage | None:
    if problem := vapid.problem():
        hint = (
            f"{problem} Push needs both VAPID_PRIVATE_KEY and VAPID_SUBJECT. To switch it off, remove both."
        )
        summary = "Push is set up by half, or with a wrong value, so it is off."
        return Error(summary, hint, id="notifications.E004")
    if UNREACHABLE_SUBJECT.search(conf.setting("VAPID_SUBJECT") or ""):
        return Warning(
            "Apple refuses this VAPID_SUBJECT, so Safari will get no push.",
            "Use a mailto: address or an https URL at a real domain.",
            id="notifications.W040",
        )
    return None


def app_error(platform: str) -> Error | None:
    """Find what keeps FCM or APNs from working: a missing package, a malformed setting or an unusable key."""
    name = platform.upper()
    try:
        module = module_of(platform)
    except ImportError as error:
        return Error(
            f"NOTIFICATIONS[{name!r}] is set, but the package {error.name} is missing.",
            f'Run: pip install "django-belfry[{platform}]"',
            id="notifications.E041",
        )
    given, required, optional = conf.setting(name), module.REQUIRED, module.OPTIONAL
    if not (
        isinstance(given, Mapping)
        and all(given.get(key) for key in required)
        and set(given) <= {*required, *optional}
        and re.match("https?://[^/]", str(given.get("URL") or "https://default"))
    ):
        return Error(
            f"NOTIFICATIONS[{name!r}] is not valid.",
            f"Use a dict with {', '.join(required)}. It may also have {', '.join(optional)}. "
            "URL is an origin in place of the vendor's.",
            id="notifications.E042",
        )
    for key in filter(given.get, module.KEYS):
        try:
            module.credentials(key)
        except (OSError, ValueError, TypeError) as error:
            # An OSError's text quotes the setting, which may be the key itself in place of a path.
            cause = error.strerror if isinstance(error, OSError) else describe(error)
            return Error(
                f"The {key} of NOTIFICATIONS[{name!r}] cannot be used: {cause}",
                "Give the path of the key file, unchanged from how it was downloaded.",
                id="notifications.E043",
            )
    return None
