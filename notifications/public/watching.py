"""Who watches an object, and the token by which a front end may watch one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from django.contrib.auth import get_user_model
from django.core import signing
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, QuerySet
from django.utils.translation import gettext as _

from notifications.public.lazy import host, watches
from notifications.types import arguments
from notifications.types.errors import InvalidInput

if TYPE_CHECKING:
    from notifications.preferences.watches import Watchable


def watchers(*objs: Model | None, tenant: Any = None) -> QuerySet[Any]:
    """Select the users who watch, each by the first of the objects on which they have made a choice."""
    tenant_id = None if tenant is None else arguments.id_of_tenant(tenant)
    rows = watches.in_force(watches.targets(objs), tenant_id)
    return get_user_model()._default_manager.using(DEFAULT_DB_ALIAS).filter(pk__in=rows.values("user"))


def watch_token(user: Any, obj: Model) -> str:
    """Sign that this user has been shown this object. The token holds its name, so it never tells a later one."""
    return token_for(host.key_of(user, "user"), watches.describe(obj))


def token_for(user: object, obj: Watchable) -> str:
    return signer(user).sign_object(obj, compress=True)


def read_token(user: object, token: str) -> Watchable:
    """Read a token that was made for the user with this key."""
    try:
        return watches.Watchable(*signer(user).unsign_object(token.strip()))
    except signing.BadSignature:
        raise InvalidInput("token", _("This token is not valid, or is another account’s.")) from None


def signer(user: object) -> signing.Signer:
    return signing.Signer(salt=f"notifications.watch:{user}")
