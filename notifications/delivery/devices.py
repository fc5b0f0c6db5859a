"""The browsers and apps that each user can be reached on by push."""

import re
from collections.abc import Collection
from functools import partial
from hashlib import sha256
from typing import Any

from django.db.models import OuterRef, QuerySet
from django.dispatch import receiver
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import locks, sql, transactions
from notifications.db.host import Key
from notifications.delivery import outbox, subscriptions, vapid
from notifications.delivery.channels import push
from notifications.inbox import ledger
from notifications.models import Device, InboxState
from notifications.types.arguments import label
from notifications.types.errors import InvalidInput


def of(user: Key) -> list[Device]:
    """The one that was seen last comes first."""
    return list(Device.objects.filter(user=user).order_by("-seen_at", "-pk"))


def register(
    user: Key, given: Any, *, user_agent: str = "", login: str = "", replaces: object = None
) -> tuple[Device, bool]:
    """Store a PushSubscription or an app's token, and say whether it is new.

    `replaces` is the endpoint or the token that it renews.
    """
    subscription = subscriptions.parse(given)
    in_browser = subscription.platform == "web"
    name = " ".join(label("name", given.get("name")).split())
    if in_browser:
        name = name or subscriptions.device_name(user_agent)
    replaces = replaces or given.get("replaces")
    replaced = replaces and (endpoint_hash(replaces) if in_browser else token_hash(replaces))
    digest = sha256(subscription.endpoint.encode()).hexdigest()
    same, mine = Device.objects.filter(endpoint_hash=digest), Device.objects.filter(user=user)
    with transactions.atomic():
        locks.inbox(user)
        transactions.lock("endpoint", digest)
        # Deleted rather than handed over, so that nothing that waits for its last owner reaches it.
        same.exclude(user=user).delete()
        renewed = mine.filter(endpoint_hash=replaced).first() if replaced else None
        device = same.first() or renewed or Device(user_id=user)
        if renewed and renewed != device:
            renewed.delete()
        created = device.pk is None
        if (device.endpoint, device.service) != (subscription.endpoint, subscription.service):
            device.vapid_key, device.refused_since = (in_browser and vapid.public_key()) or "", None
        device.platform, device.endpoint, device.service, device.p256dh, device.auth = subscription
        device.name = name or device.name or subscriptions.APP_NAMES.get(device.platform, device.service)
        device.endpoint_hash, device.login, device.seen_at = digest, login, timezone.now()
        device.save()
        if created:
            mine.filter(pk__in=mine.order_by("-seen_at", "-pk").values("pk")[conf.MAX_DEVICES :]).delete()
    return device, created


def remove(user: Key, *, endpoint: object = None, token: object = None, id: object = None) -> bool:
    """Delete the device that one of the three names, and say whether the user had it."""
    if id is not None:
        return bool(numbered(user, id).delete()[0])
    digest = endpoint_hash(endpoint) if token is None else token_hash(token)
    return bool(Device.objects.filter(user=user, endpoint_hash=digest).delete()[0])


def numbered(user: Key, id: object) -> QuerySet[Device]:
    if not isinstance(id, str | int) or not re.fullmatch("[0-9]{1,18}", str(id).strip()):
        raise InvalidInput("id", _("This is not the id of a device."))
    return Device.objects.filter(user=user, pk=int(id))


def queue_test(user: Key, device_id: object = None) -> int:
    """Queue a test push to one of the user's devices, or to all. Returns how many devices that is."""
    chosen = list(Device.objects.filter(user=user) if device_id is None else numbered(user, device_id))
    outbox.add_empty("push", chosen, purpose="test")
    return len(chosen)


@receiver([ledger.changed, push.badges_sent])
def on_count_changed(users: Collection[Key], **kwargs: Any) -> None:
    # After the commit, so that of a read and a push that overlap, the later one sees both.
    if conf.setting("APNS"):
        transactions.after_commit(partial(lower_badges, users))


def lower_badges(users: Collection[Key]) -> None:
    """Queue the true count for each iPhone whose badge shows more."""
    count = InboxState.objects.filter(user=OuterRef("user")).values("unread_count")
    if stale := list(Device.objects.filter(sql.Among("user", users), platform="apns", badge__gt=count)):
        outbox.add_empty("push", stale, purpose="badge")


def end_logins(logins: Collection[str], *, but_for: Key | None = None) -> None:
    """Remove the devices that these logins registered."""
    if logins:
        Device.objects.filter(sql.Among("login", logins)).exclude(user=but_for).delete()


def endpoint_hash(endpoint: object) -> str:
    return sha256(subscriptions.parse_endpoint(endpoint)[0].encode()).hexdigest()


def token_hash(token: object) -> str:
    return sha256(subscriptions.parse_token(token).encode()).hexdigest()
