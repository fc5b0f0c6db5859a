"""Changing a type's texts with no deploy."""

from typing import Any

from notifications.public.lazy import wordings
from notifications.types.base import BaseType


def set_wording(
    type: str | type[BaseType],
    field: str,
    text: str | None,
    *,
    language: str,
    tenant: Any = None,
    by: Any = None,
) -> None:
    """Replace a type's `text`, `body` or `thread_title` in one language. None removes the wording.

    `by` is the user whom the history names.
    """
    wordings.set_wording(type, field, text, language, tenant, by)
