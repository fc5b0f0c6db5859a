"""Where a click on a card, a push or a mail leads."""

from contextlib import suppress

from django.core.exceptions import DisallowedRedirect
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse

from notifications import Inbox, NotificationNotFound
from notifications.pages.access import next_path, signed_in
from notifications.pages.cards import action_label
from notifications.pages.notices import redirect_with


@signed_in("POST")
def open_page(request: HttpRequest, inbox: Inbox, id: str) -> HttpResponse:
    try:
        item = inbox.open(id) if request.method == "POST" else inbox.peek(id)
    except NotificationNotFound:
        return redirect_with("gone", next_path(request) or reverse("notifications:inbox"))
    if request.method != "POST":
        return render(
            request, "notifications/open.html", {"text": item.text, "action": action_label(item.type)}
        )
    if item.links.web:
        with suppress(DisallowedRedirect, ValueError):  # too long for Django, or its host is malformed
            return HttpResponseRedirect(item.links.web)
    # With no link, a card returns to its list. A push or a mail shows it in full: the list may not hold it.
    return HttpResponseRedirect(next_path(request) or reverse("notifications:details", args=[item.id]))
