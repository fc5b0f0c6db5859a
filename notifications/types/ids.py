"""Names things: a notification by its slot, and a row of the host's by a label and a key.

A notification's id is derived, because a stored UUID and its index would make each row a third larger.
"""

import secrets
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from itertools import islice
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import router
from django.db.models import Model
from django.utils.translation import gettext as _

from notifications import conf
from notifications.types.errors import InvalidInput, invalid


def fingerprint(*parts: object) -> int:
    """Hash strings and integers into a stable 60-bit number."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 4


# Notifications


def slot_for(type_name: str, priority_group: str | None, key: str, tenant_id: str | None = None) -> int:
    """Hash a key into its slot, of which an inbox holds one notification. With no key, each slot is new."""
    if not key:
        return secrets.randbits(60)
    family = ("group", priority_group) if priority_group else ("type", type_name)
    return fingerprint(*family, key, *filter(None, [tenant_id]))


def notification_id(user: object, slot: int, born: int) -> UUID:
    """Derive a version 8 UUID: the slot, by which the row is found, then a fingerprint of the row."""
    high = (slot >> 12) << 16 | 0x8000 | slot & 0xFFF
    return UUID(int=high << 64 | 1 << 63 | fingerprint(user, slot, born))


def slot_of(id: UUID) -> int:
    high = id.int >> 64
    return (high >> 16) << 12 | high & 0xFFF


def parse(id: object) -> UUID:
    try:
        return id if isinstance(id, UUID) else UUID(str(id).strip())
    except ValueError:
        raise invalid("ids", _("{id} is not a notification id."), id=ascii(id)[:50]) from None


def parse_all(ids: Iterable[object]) -> set[UUID]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise InvalidInput("ids", _("ids must be a list."))
    given = list(islice(ids, conf.MAX_IDS + 1))
    if len(given) > conf.MAX_IDS:
        raise invalid("ids", _("A batch takes at most {limit} ids."), limit=conf.MAX_IDS)
    return {parse(id) for id in given}


# The host's rows


def reference(field: str, instance: object) -> tuple[str, str]:
    """Give the label and the key of a model instance."""
    if not isinstance(instance, Model):
        raise InvalidInput(field, f"{field} must be a model instance, not {type(instance).__name__}.")
    if instance.pk is None or (instance._meta.is_composite_pk and None in instance.pk):
        name = instance._meta.object_name
        raise InvalidInput(field, f"{field} is a {name} that is not saved, or is already deleted.")
    return label_of(instance._meta.model, database_of(instance)), key_of(instance)


def key_of(instance: Model) -> str:
    """Spell a primary key as the database returns it, even if it was typed as "07" or in capitals."""
    field = instance._meta.pk
    if instance._meta.is_composite_pk:
        return field.value_to_string(instance)
    return str(field.to_python(instance.pk))


def database_of(instance: Model) -> str:
    """Name the database that holds an instance's row. For one read from a replica, that is the primary."""
    model = instance._meta.model
    usual, own = router.db_for_write(model), router.db_for_write(model, instance=instance)
    return usual if own == usual or own == router.db_for_read(model) else own


def label_of(model: type[Model], database: str) -> str:
    """Label a model, as in "shop.order", or "shop.order@archive" outside its usual database."""
    name = concrete(model)._meta.label_lower
    return name if database == router.db_for_write(model) else f"{name}@{database}"


def model_of(label: str) -> tuple[type[Model], str]:
    """Find a label's model and database. Raises LookupError if the model is no longer installed."""
    name, _, database = label.partition("@")
    model = apps.get_model(name)
    return model, database or router.db_for_write(model)


def concrete(model: type[Model]) -> type[Model]:
    return model._meta.concrete_model or model


def root(model: type[Model]) -> type[Model]:
    """Find the topmost multi-table parent from which a model has its key, or else the model."""
    link: Any = model._meta.pk.remote_field
    return root(link.model) if link and link.parent_link else concrete(model)


def labels_of(model: type[Model], database: str) -> list[str]:
    """List the label of each class that can stand for a row of this model under the same key."""
    top = root(model)
    return sorted({label_of(other, database) for other in apps.get_models() if root(other) is top})


@cache
def identity(label: str) -> str:
    """Give one label for all the classes that can stand for the same row."""
    try:
        return root(model_of(label)[0])._meta.label_lower + "".join(label.partition("@")[1:])
    except LookupError:
        return label
