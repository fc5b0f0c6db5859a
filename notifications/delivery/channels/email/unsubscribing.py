"""The signed link by which a mail's recipient stops such mail."""

from dataclasses import asdict, dataclass
from typing import Any

from django.core import signing

from notifications.delivery.channels.base import Channel, Message, Site
from notifications.preferences import switches

SALT = "notifications.unsubscribe"


@dataclass(frozen=True, slots=True, kw_only=True)
class Unsubscription:
    """Whose mail a link stops: a user's, or that to a bare address, which it holds only as a key and cut short."""

    types: list[str]
    user: str | None = None
    key: int | None = None
    address: str = ""
    tenant: str | None = None

    def token(self) -> str:
        # Links never expire, so a user with no tenant keeps the list that release 0.1 signed.
        fields = {name: given for name, given in asdict(self).items() if given}
        value = [self.user, *self.types] if self.user is not None and self.tenant is None else fields
        # Compressed only when it is long, because a header's line has a limit.
        return signing.Signer(salt=SALT).sign_object(value, compress=len(self.types) > 4)


def read_unsubscription(token: str) -> Unsubscription | None:
    """Read a token. None if this site did not sign it."""
    try:
        value = signing.Signer(salt=SALT).unsign_object(token)
    except signing.BadSignature:
        return None
    fields = {"user": value[0], "types": value[1:]} if isinstance(value, list) else value
    return Unsubscription(**fields)


def unsubscribe_url(user: Any, message: Message, site: Site) -> str | None:
    names = sorted(one.name for one in message.types - message.locked if switches.is_optional(one, "email"))
    if not names:
        return None
    tenant = message.tenant and message.tenant.id
    if user is None:
        shown = Channel().redact(message.address or "")
        link = Unsubscription(types=names, tenant=tenant, key=message.address_key, address=shown)
    else:
        link = Unsubscription(types=names, tenant=tenant, user=str(user.pk))
    return site.page("unsubscribe", link.token())
