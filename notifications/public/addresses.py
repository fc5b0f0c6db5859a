"""Lets a host ask whether a bare address is reached, and restore one that is gone."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from django.utils.translation import gettext as _

from notifications.public.lazy import addresses, guests
from notifications.types import arguments
from notifications.types.base import Address, BaseType
from notifications.types.errors import InvalidInput


@dataclass(frozen=True)
class AddressStatus:
    state: Literal["ok", "failing", "gone", "unsubscribed", "invalid"]
    reason: str = ""  # a sentence in the active language
    detail: str = ""  # what the other side answered
    since: datetime | None = None

    @property
    def in_use(self) -> bool:
        """Whether the next message will be tried."""
        return self.state in ("ok", "failing")


def address_status(
    address: Address, *, type: type[BaseType] | None = None, tenant: Any = None
) -> AddressStatus:
    """Say whether messages reach an address. Given a type, also whether it has unsubscribed from that in `tenant`."""
    tenant_id = "" if tenant is None else arguments.id_of_tenant(tenant)
    try:
        address = guests.clean(address)
    except InvalidInput as error:
        return AddressStatus("invalid", error.message)
    key = addresses.key_of(*address)
    if block := addresses.Blocked([key]).find(key, address.channel, [type] if type else [], tenant_id):
        if block.type:
            return AddressStatus("unsubscribed", _("This address has unsubscribed."), since=block.created_at)
        return AddressStatus(
            "gone", _("The address is not used until it is restored."), block.reason, block.created_at
        )
    if failure := addresses.last_failure(key):
        return AddressStatus("failing", *failure)
    return AddressStatus("ok")


def restore_address(address: Address) -> bool:
    """Use an address again, and say whether it was gone. What it has unsubscribed from stays so."""
    return addresses.restore_key(addresses.key_of(*guests.clean(address, field="address")))
