"""Finds users by what support staff know of them, whatever the user model."""

from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import CharField, Q, QuerySet, TextField

MAX_WORDS = 5


def everyone() -> QuerySet[Any]:
    return get_user_model()._base_manager.all()


def equal(field: str, text: str) -> Q:
    with suppress(ValidationError, ValueError):
        meta = get_user_model()._meta
        return Q(**{field: (meta.pk if field == "pk" else meta.get_field(field)).to_python(text)})  # type: ignore[union-attr]
    return Q(pk__in=[])


def in_any(lookup: str, text: str, *more_fields: str) -> Q:
    model = get_user_model()
    wanted = {model.USERNAME_FIELD, model.get_email_field_name(), *more_fields}
    found = Q(pk__in=[])
    for field in model._meta.concrete_fields:
        if field.name in wanted and isinstance(field, CharField | TextField):
            found |= Q(**{f"{field.name}__{lookup}": text})
    return found


def with_key(text: str) -> Any:
    return None if "\0" in text else everyone().filter(equal("pk", text)).first()


def named(text: str) -> list[Any]:
    """Those whose id, login or address this is. More than one means that it is ambiguous."""
    exact = everyone().filter(equal("pk", text) | equal(get_user_model().USERNAME_FIELD, text))
    return list(exact[:2]) or list(everyone().filter(in_any("iexact", text))[:2])


def search(text: str, limit: int) -> list[Any]:
    """Exact matches first. With no text, the users with the highest keys, who are usually the newest."""
    similar = everyone().order_by("-pk")
    for word in text.split()[:MAX_WORDS]:
        similar = similar.filter(in_any("icontains", word, "first_name", "last_name", "name"))
    return list(dict.fromkeys([*(named(text) if text else ()), *similar[:limit]]))[:limit]
