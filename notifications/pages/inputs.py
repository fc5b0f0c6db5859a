"""Values from a page's query or form, where everything is text."""

from django.http import HttpRequest
from django.utils.translation import gettext as _
from rest_framework.fields import BooleanField

from notifications import InvalidInput


def flag(request: HttpRequest, name: str) -> bool:
    value = request.GET.get(name, "").strip().lower()
    if value and value not in BooleanField.TRUE_VALUES | BooleanField.FALSE_VALUES:
        raise InvalidInput(name, _("{field} must be true or false.").format(field=name))
    return value in BooleanField.TRUE_VALUES


def whole_number(field: str, text: object) -> int:
    try:
        return int(str(text))
    except ValueError:
        message = _("{field} must be a whole number, 0 or more.")
        raise InvalidInput(field, message.format(field=field)) from None
