"""Django's admin hands ids and filters to the ORM unchecked, in its views, forms and widgets alike."""

from django.core.exceptions import BadRequest
from django.db import DataError, OperationalError
from django.http import HttpRequest
from django.utils.deprecation import MiddlewareMixin


class RefuseUnusableValues(MiddlewareMixin):
    """Answers 400 for a value that a field or the database cannot take. The log keeps the traceback."""

    def process_exception(self, request: HttpRequest, error: Exception) -> None:
        page = request.resolver_match
        # The pages of `notifications` check their own input, so an error there is a fault.
        if page and page.app_name == "admin" and "notifications_" not in page.view_name and is_refusal(error):
            raise BadRequest(f"The address or the form holds a value that cannot be used: {error}") from error


def is_refusal(error: Exception) -> bool:
    if isinstance(error, OperationalError):
        return "user-defined function" in str(error)  # SQLite's word for a broken regular expression
    return isinstance(error, ValueError | OverflowError | DataError)
