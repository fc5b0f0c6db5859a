"""Every refusal, in one shape: `{code, detail, errors: [{field, message}]}`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.core import exceptions as django
from django.http import Http404, HttpResponse, JsonResponse
from django.utils.translation import gettext as _
from rest_framework import exceptions, serializers, views
from rest_framework.settings import api_settings

from notifications.api.parsers import BodyTooLarge, Refusal
from notifications.types.errors import AlreadyAnswered, InvalidInput, NotificationNotFound, Refused

MAX_ERRORS = 20


class FieldErrorSerializer(serializers.Serializer[Any]):
    field = serializers.CharField(help_text="A path into the input, such as `preferences[2].enabled`.")
    message = serializers.CharField()

    class Meta:
        ref_name = "ApiFieldError"


class ErrorSerializer(serializers.Serializer[Any]):
    """The body of every refusal."""

    code = serializers.CharField(
        help_text="For programs: `invalid`, `parse_error`, `not_authenticated`, `not_found`, `too_large`, …"
    )
    detail = serializers.CharField(help_text="For people, in the request's language.")
    errors = FieldErrorSerializer(many=True, help_text=f"The fields at fault, {MAX_ERRORS} at most.")  # type: ignore[assignment]

    class Meta:
        ref_name = "ApiError"


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """Answer in this shape for a host's own views, when named as DRF's `EXCEPTION_HANDLER`."""

    response = own_exception_handler(error, context)
    if response:
        views.set_rollback()
    return response


def own_exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """Answer for the app's routes. They opt out of ATOMIC_REQUESTS, so there is nothing to roll back."""
    refusal = as_refusal(error)
    if refusal is None:
        return None
    response = JsonResponse(body_of(refusal), status=refusal.status_code)
    if challenge := getattr(refusal, "auth_header", None):
        response["WWW-Authenticate"] = challenge
    if wait := getattr(refusal, "wait", None):
        response["Retry-After"] = str(int(wait))
    return response


def as_refusal(error: Exception) -> exceptions.APIException | None:
    match error:
        case exceptions.APIException():
            return error
        case AlreadyAnswered():
            return Refusal(409, "already_answered", _("This has already been answered."))
        case Refused():
            return Refusal(422, "refused", error.message)
        case InvalidInput():
            return exceptions.ValidationError({error.field: error.message})
        case NotificationNotFound():
            return exceptions.NotFound(_("There is no such notification."))
        case Http404():
            return exceptions.NotFound()
        case django.PermissionDenied():
            return exceptions.PermissionDenied(*error.args[:1])
        case django.RequestDataTooBig():
            return BodyTooLarge()
        case django.TooManyFieldsSent() | django.TooManyFilesSent():
            return exceptions.ParseError(_("The form or the query has too many fields. Send JSON instead."))
    return None


def body_of(refusal: exceptions.APIException) -> dict[str, Any]:
    detail: Any = refusal.detail
    if isinstance(refusal, exceptions.ValidationError):
        found = list(islice(faults(detail), MAX_ERRORS))
        # A message that starts with its field's name doesn't need it twice.
        sentences = (text if text.startswith(field) else f"{field}: {text}" for field, text in found)
        errors = [{"field": field, "message": text} for field, text in found if field]
        return {"code": "invalid", "detail": " ".join(sentences), "errors": errors}
    code = getattr(detail, "code", None) or refusal.default_code
    if isinstance(detail, dict) and "detail" in detail:  # As simplejwt raises it.
        code, detail = detail.get("code") or code, detail["detail"]
    return {"code": code, "detail": " ".join(text for _field, text in faults(detail)), "errors": []}


def faults(detail: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Flatten DRF's nested messages. Each comes with the path of its field."""
    if isinstance(detail, dict):
        for key, inner in detail.items():
            if key in (api_settings.NON_FIELD_ERRORS_KEY, django.NON_FIELD_ERRORS):
                yield from faults(inner, path)
            else:
                yield from faults(inner, f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}")
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from faults(inner, path if isinstance(inner, str) else f"{path}[{index}]")
    else:
        yield path.removeprefix("."), str(detail)
