"""The pages of one notification: opening it, answering it, and its details."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from django.core.exceptions import DisallowedRedirect
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import AlreadyAnswered, Inbox, InvalidInput, Item, NotificationNotFound, Refused
from notifications.pages import buttons
from notifications.pages.access import next_path, page_url, redirect_with, render_page, signed_in
from notifications.pages.cards import Cards, action_label, state_of
from notifications.pages.switches import channel_label
from notifications.types import registry


def of_one(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Give a view the notification that its URL names. One that is gone leads to the list."""

    @wraps(view)
    def page(request: HttpRequest, inbox: Inbox, id: str, **arguments: Any) -> HttpResponse:
        try:
            return view(request, inbox, inbox.peek(id), **arguments)
        except NotificationNotFound:
            return redirect_with(request, buttons.gone(inbox), next_path(request) or page_url("inbox", inbox))

    return page


@signed_in("POST")
@of_one
def open_page(request: HttpRequest, inbox: Inbox, item: Item) -> HttpResponse:
    """Read a notification and follow its link. A GET only shows a form that does so."""
    if request.method != "POST":
        return render_page(
            request, inbox, "open.html", {"text": item.text, "action": action_label(item.type)}
        )
    bundled = "single" not in request.POST
    inbox.mark_read([item.id], bundled=bundled)
    if bundled and (members := members_url(inbox, item)):
        return HttpResponseRedirect(members)
    if item.links.web:
        with suppress(DisallowedRedirect, ValueError):  # too long for Django, or its host is malformed
            return HttpResponseRedirect(item.links.web)
    # With no link, a card returns to its list. A push or a mail shows it in full: the list may not hold it.
    return HttpResponseRedirect(next_path(request) or page_url("details", inbox, item.id))


def members_url(inbox: Inbox, item: Item) -> str | None:
    """Give the address of a bundle's members, unless it has just one, or its newest all lead to one place."""
    if not item.bundle_key:
        return None
    state = state_of(item)
    tab = {state: "true"} if state in ("archived", "snoozed") else {}
    members = inbox.page(
        bundle=item.bundle_key, archived=state == "archived", snoozed=state == "snoozed"
    ).items
    if len(members) < 2 or (item.links.web and all(one.links.web == item.links.web for one in members)):
        return None
    return page_url("inbox", inbox, bundle=item.bundle_key, **tab)


@signed_in("POST")
@of_one
def answer_page(request: HttpRequest, inbox: Inbox, item: Item, action: str) -> HttpResponse:
    """Ask for the click that answers. A GET never does, because mail scanners follow links."""
    error, status = "", 200
    if not item.answer and action not in [one.name for one in item.actions]:
        raise InvalidInput("action", _("This notification cannot be answered in that way."))
    if request.method == "POST":
        try:
            inbox.act(item.id, action)
            return HttpResponseRedirect(request.get_full_path())
        except AlreadyAnswered as earlier:
            item, error, status = inbox.peek(item.id), str(earlier), 409
        except Refused as refusal:
            error, status = str(refusal.message), 400
    context = {
        "notification": item,
        "card": Cards(request, inbox).context(item),
        "choices": [
            (one.label, page_url("answer", inbox, item.id, one.name), one.name == action)
            # The chosen one comes first, where Enter and the eye find it.
            for one in sorted(item.actions, key=lambda one: one.name != action)
        ],
        "error": error,
    }
    return render_page(request, inbox, "answer.html", context, status)


@signed_in()
@of_one
def details_page(request: HttpRequest, inbox: Inbox, item: Item) -> HttpResponse:
    """Show a notification in full, and what happened to it on each channel and device."""
    notification_type = registry.declared.get(item.type)
    # The topic's row may be on a later page of the preferences.
    preferences = page_url("preferences", inbox, topic=item.topic)
    context = {
        "notification": item,
        "here": page_url("details", inbox, item.id),
        "action": item.links.web and action_label(item.type),
        "label": notification_type and notification_type.label,
        "switches": f"{preferences}#type-{item.type}",
        "explanations": [
            (channel_label(one.channel), one, one.link and f"{preferences}#{one.link.partition('#')[2]}")
            for one in inbox.explain(item.id)
        ],
    }
    with timezone.override(inbox.settings().zone_for_pages):
        return render_page(request, inbox, "details.html", context)
