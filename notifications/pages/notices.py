"""What a page says after a form. It travels in the URL, as a host may not show Django's messages."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from django.http import HttpRequest, HttpResponseRedirect
from django.utils.translation import gettext_lazy as _

NOTICES = {
    "read": _("Marked as read."),
    "unread": _("Marked as unread."),
    "read-all": _("All marked as read."),
    "archive": _("Archived."),
    "unarchive": _("Moved back to the inbox."),
    "snooze-hour": _("Snoozed. It comes back in an hour."),
    "snooze-day": _("Snoozed. It comes back this time tomorrow."),
    "snooze-week": _("Snoozed. It comes back in a week."),
    "delete": _("Deleted."),
    "gone": _("That notification is no longer available."),
    "saved": _("Your preferences are saved."),
    "device-removed": _("The device is removed."),
    "device-gone": _("That device is no longer registered."),
    "test-sent": _("A test is on its way."),
}


def redirect_with(notice: str | None, path: str) -> HttpResponseRedirect:
    parts = urlsplit(path)
    query = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != "notice"]
    if notice:
        query.append(("notice", notice))
    return HttpResponseRedirect(parts._replace(query=urlencode(query)).geturl())


def notice_for(request: HttpRequest) -> str:
    return str(NOTICES.get(request.GET.get("notice", ""), ""))
