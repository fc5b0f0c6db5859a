"""Finds where a user is reached, and keeps the addresses that must not be used: gone ones, and unsubscribed ones."""

import logging
from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import product
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from django.dispatch import receiver

from notifications.db import host, sql
from notifications.delivery.channels.base import (
    Channel,
    Dropped,
    address_ended,
    channel_paths,
    find_channel,
    make_channel,
)
from notifications.delivery.channels.text import strip_invisible
from notifications.delivery.envelopes import Envelope
from notifications.delivery.outbox import RETRYING
from notifications.models import BlockedAddress, Delivery, Reason
from notifications.types import ids
from notifications.types.base import ALWAYS, BaseType
from notifications.types.errors import InvalidInput
from notifications.types.logs import describe, redact_text

logger = logging.getLogger("notifications")


def key_of(channel: str, address: str) -> int:
    """Give the fingerprint of an address that is already clean."""
    return ids.fingerprint("address", channel, address)


def of_user(channel: Channel, user: Any) -> dict[str | None, str | None]:
    """Map each of a user's addresses, cleaned, to what is wrong with it, if anything."""
    if type(channel).addresses is Channel.addresses:
        return {None: None}
    given = channel.addresses(user) or ()
    found: dict[str | None, str | None] = {}
    for value in [given] if isinstance(given, str) else given:
        if value and (address := strip_invisible(str(value))):
            try:
                found[channel.clean_address(address)] = None
            except InvalidInput as error:
                found[address] = error.message
    return found


def lane_of(channel: Channel, address: str, *, valid: bool = True) -> str:
    part = channel.lane(address) if valid else ""
    return f"{channel.name}:{part}" if part else channel.name


class Blocked:
    """The blocks on some addresses, from one query."""

    def __init__(self, keys: Collection[int | None]) -> None:
        rows = BlockedAddress.objects.filter(sql.Among("key", keys))
        self.found: dict[tuple[int | None, str, str], BlockedAddress] = {
            (row.key, row.type, row.tenant): row for row in rows
        }

    def find(
        self, key: int | None, channel: str, types: Iterable[type[BaseType]], tenant: str
    ) -> BlockedAddress | None:
        """Find what stops a message of these types: the address is gone, or has unsubscribed from one."""
        optional = [one.name for one in types if one.channels.get(channel) is not ALWAYS]
        scopes = [("", ""), *product(optional, (tenant, ""))]
        return next((row for scope in scopes if (row := self.found.get((key, *scope)))), None)

    def check(self, envelope: Envelope) -> None:
        """Raise `Dropped` for an address that is gone, and leave out what it has unsubscribed from."""
        key, channel, tenant = envelope.message.address_key, envelope.channel, envelope.group.tenant or ""
        if self.find(key, channel, (), tenant):
            raise Dropped(code=Reason.ADDRESS_GONE)
        if envelope.user is None:  # A user has preferences for this.
            stopped = {one for one in envelope.message.types if self.find(key, channel, [one], tenant)}
            unwanted = [due for due in envelope.deliveries if envelope.batch.facts.type_of(due) in stopped]
            envelope.leave_out(dict.fromkeys(unwanted, Dropped(code=Reason.UNSUBSCRIBED)))
            if not envelope.deliveries:
                raise Dropped(code=Reason.UNSUBSCRIBED)


class Failure(NamedTuple):
    reason: str
    detail: str
    since: datetime | None


def last_failure(key: int) -> Failure | None:
    """Say how the newest delivery that was tried at an address has failed, if it has."""
    ended = Q(state__in=[Delivery.State.SENT, Delivery.State.FAILED])
    last = Delivery.objects.filter(ended | RETRYING, address_key=key).order_by("pk").last()
    # A delivery that found the address gone says nothing about it once it is restored.
    if last is None or last.reason not in Reason.values or last.reason == Reason.ADDRESS_GONE:
        return None
    # Any other detail is about this site, such as its proxy or an exception, and is for operators alone.
    detail = last.detail if last.reason in (Reason.REFUSED, Reason.BUSY) else ""
    return Failure(str(Reason(last.reason).label), detail, last.first_failed_at or last.finished_at)


def block(name: str, ended: list[Envelope]) -> None:
    """Record the addresses for which a channel has raised `AddressGone`."""
    if ended:
        channel = make_channel(name)
        reasons = {one: one.error and one.error.reason for one in ended}
        save(gone(channel, str(one.message.address), reasons[one], one.key) for one in ended)


@receiver(address_ended)
def mark_gone(name: str, address: str, reason: str = "", **kwargs: Any) -> None:
    """Stop using an address, as when a bounce is reported later. Raises `InvalidInput` if it is malformed."""
    channel = make_channel(name)
    save([gone(channel, channel.clean_address(address), reason, None)])


def gone(channel: Channel, address: str, reason: object, user: host.Key) -> BlockedAddress:
    return BlockedAddress(
        key=key_of(channel.name, address),
        channel=channel.name,
        label=channel.redact(address),
        reason=redact_text(reason),
        user_id=user,
    )


def opt_out(channel: str, key: int, type_names: Iterable[str], tenant_id: str = "") -> None:
    """Unsubscribe a bare address from types, in one tenant or in all."""
    save(BlockedAddress(key=key, channel=channel, type=name, tenant=tenant_id) for name in type_names)


def save(blocks: Iterable[BlockedAddress]) -> None:
    BlockedAddress.objects.bulk_create(blocks, ignore_conflicts=True)


def keys_of_user(user: Any, *channels: str) -> list[int]:
    """List the fingerprints of a user's present addresses, on these channels or else on all."""
    keys = []
    for name in filter(find_channel, channels or channel_paths()):
        try:
            keys += [key_of(name, one) for one in of_user(make_channel(name), user) if one]
        except Exception as error:  # A page must not go down with one channel's code.
            logger.error("addresses() of the channel %s failed: %s", name, describe(error))
    return keys


def gone_for(user: Any) -> list[BlockedAddress]:
    """List those of a user's present addresses that are gone."""
    return list(BlockedAddress.objects.filter(key__in=keys_of_user(user), type="").order_by("pk"))


def restore(user: Any, id: object) -> bool:
    """Use one of a user's gone addresses again. Says whether the user has such an address."""
    theirs = [one.pk for one in gone_for(user) if str(one.pk) == str(id).strip()]
    return bool(restore_all(BlockedAddress.objects.filter(pk__in=theirs)))


def restore_key(key: int) -> bool:
    """Use an address again, and say whether it was gone."""
    return bool(restore_all(BlockedAddress.objects.filter(key=key, type="")))


def restore_all(blocks: QuerySet[BlockedAddress]) -> int:
    """Use addresses again. Returns how many blocks were lifted."""
    return blocks.delete()[0]
