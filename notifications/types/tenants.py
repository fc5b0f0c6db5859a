"""Tenants: the organisations, workspaces or sites that a user belongs to."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import router
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils.module_loading import import_string

from notifications import conf

if TYPE_CHECKING:
    from notifications.types.base import BaseType


class Tenants:
    """Subclass this and name it in NOTIFICATIONS["TENANTS"]. Each part is optional.

    `tenant` is an instance of `model`, or the tenant's id if there is no model.
    """

    model: ClassVar[type[Model] | None] = None

    def current(self, request: HttpRequest) -> Any:
        """Give the tenant that a request is confined to, or None."""
        return None

    def of(self, subject: Any) -> Any:
        """Give the tenant that a subject belongs to, or None. It is asked about subjects of every model."""
        return None

    def members(self, tenant: Any) -> QuerySet[Any] | None:
        """Select the users who may be notified in a tenant. None is everyone."""
        return None

    def offers(self, tenant: Any, notification_type: type[BaseType]) -> bool:
        """Say whether a type is ever sent in a tenant, so that its preferences and filters should list it."""
        return True

    def site_url(self, tenant: Any) -> str | None:
        """Say where a tenant's links lead. None is SITE_URL."""
        return None

    def from_email(self, tenant: Any) -> str | None:
        """Name the sender of a tenant's mail. None is DEFAULT_FROM_EMAIL."""
        return None

    def brand(self, tenant: Any) -> Mapping[str, Any] | None:
        """Give the `name`, `logo` and `color` of a tenant's mail, and anything else for templates. None is BRAND."""
        return None

    @classmethod
    def overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Tenants, method)


def configured() -> Tenants:
    return instance_of(conf.setting("TENANTS"))


@cache
def instance_of(path: str | None) -> Tenants:
    found = import_string(path) if path else Tenants
    if not (isinstance(found, type) and issubclass(found, Tenants)):
        raise ImproperlyConfigured(f'NOTIFICATIONS["TENANTS"] is {path!r}, which is no subclass of Tenants.')
    return found()


def load(id: str) -> Any:
    """Load the tenant as the host's code takes it. None if its row has been deleted."""
    model = configured().model
    if model is None:
        return id
    try:
        # Read from the primary, since a replica may not have the row yet.
        return model._base_manager.db_manager(router.db_for_write(model)).filter(pk=id).first()
    except (ValidationError, ValueError):
        return None
