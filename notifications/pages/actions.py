"""The buttons of the inbox. A button's name says what to do, and its value to which notification."""

from collections.abc import Callable
from datetime import timedelta

from django.http import QueryDict
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import Inbox, InvalidInput
from notifications.pages import inputs


def snooze_for(delay: timedelta) -> Callable[..., int]:
    return lambda inbox, ids, bundled: inbox.snooze(ids, timezone.now() + delay, bundled=bundled)


ON_A_CARD: dict[str, Callable[..., int]] = {
    "read": Inbox.mark_read,
    "unread": Inbox.mark_unread,
    "archive": Inbox.archive,
    "unarchive": Inbox.unarchive,
    "snooze-hour": snooze_for(timedelta(hours=1)),
    "snooze-day": snooze_for(timedelta(days=1)),
    "snooze-week": snooze_for(timedelta(weeks=1)),
    "delete": Inbox.delete,
}


def perform(inbox: Inbox, form: QueryDict) -> str | None:
    """Do what the pressed button says. Returns the button's name, if that changed anything."""
    if "read-all" in form:
        return "read-all" if inbox.mark_all_read(inputs.whole_number("version", form["read-all"])) else None
    for name, action in ON_A_CARD.items():
        if name in form:
            return name if action(inbox, [form[name]], bundled=True) else None
    raise InvalidInput("action", _("The form did not say what to do."))
