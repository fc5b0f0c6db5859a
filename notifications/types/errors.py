"""The exceptions that callers may catch."""

from django.core.exceptions import ObjectDoesNotExist
from django.utils.translation import gettext

from notifications.types.items import Answer


class InvalidInput(ValueError):
    """An argument was refused, and nothing was written. `field` names the argument."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(field: str, message: str, **values: object) -> InvalidInput:
    """Make the error for a translated message, filling in {field} and any further values."""
    return InvalidInput(field, message.format(field=field, **values))


class NotificationNotFound(ObjectDoesNotExist):
    """This inbox holds no such notification. Someone else's id is no different from an unknown one."""


class Refused(Exception):
    """Raised by a type's `act` or `reply` to turn it down. Nothing is recorded, and the user sees the message."""

    def __init__(self, message: object) -> None:
        self.message = str(message)
        super().__init__(self.message)


class AlreadyAnswered(Exception):
    """The notification has an answer already, which is `answer`."""

    def __init__(self, answer: Answer | None = None) -> None:
        super().__init__(answer)
        self.answer = answer

    def __str__(self) -> str:
        return gettext("This has already been answered.")
