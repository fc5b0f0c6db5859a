"""The watch button of a host's page, and the page that stops a watch from a notification."""

from collections.abc import Sequence
from datetime import timedelta
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.core import signing
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.vary import vary_on_headers

from notifications import Inbox, InvalidInput, Item, NotificationNotFound
from notifications.api.access import inbox_tag
from notifications.db import host
from notifications.pages import base
from notifications.pages.base import LIST_ONLY, View, page_url, signed_in
from notifications.pages.inbox import of_one
from notifications.preferences import watches
from notifications.preferences.watches import Watchable
from notifications.public import unwatching, watching

# A link without a name tells the object's present one, which its holder may no longer be allowed to see.
UNNAMED_LINK_LASTS = timedelta(days=1)


# The button


def button(
    request: HttpRequest, inbox: Inbox, obj: Watchable, is_watching: bool, back: str
) -> dict[str, Any]:
    """Give the context of watch_form.html."""
    return {
        # `next` is in the query, so that it outlasts a sign-in.
        "action": page_url("watch", inbox, next=back, language=translation.get_language()),
        "csrf_token": get_token(request),
        "inbox_tag": inbox_tag(inbox.key, inbox.tenant_id),
        "token": watching.token_for(inbox.key, obj),
        "name": obj.name,
        "is_watching": is_watching,
    }


def link(objs: Sequence[Model | None], obj: Watchable | None, tenant_id: str | None) -> str:
    """Make the address of a button for whoever follows it, for markup that must name no user."""
    query = {
        "for": watches.sign_for_link(watches.targets(objs), obj),
        "tenant": tenant_id,
        "language": translation.get_language(),
    }
    return f"{reverse('notifications:watch')}?{urlencode({name: one for name, one in query.items() if one})}"


def read_link(signed: str) -> tuple[list[str], Watchable]:
    try:
        targets, obj = signing.loads(signed, salt=watches.LINK_SALT)
        if obj:
            return targets, Watchable(*obj)
        signing.loads(signed, salt=watches.LINK_SALT, max_age=UNNAMED_LINK_LASTS)
        label, _colon, key = targets[0].partition(":")
        return targets, watches.describe(host.load_rows([(label, key)])[label, key])
    except (signing.BadSignature, LookupError):
        raise InvalidInput("for", _("This link is out of date. Go back, and load the page again.")) from None


def out_of_date(request: HttpRequest) -> HttpResponse:
    reason = _("This form is out of date, or is another account’s. Load the page again.")
    return base.refuse(request, reason, 403, back=base.next_path(request))


def explains_stale_forms(view: View) -> View:
    """Say what is wrong with a form from before the last sign-in, or from another tenant. Django would blame CSRF."""

    @csrf_exempt  # The view checks the token itself.
    @wraps(view)
    def page(request: HttpRequest) -> HttpResponseBase:
        response = view(request)
        is_stale = request.method == "POST" and response.status_code == 403 and base.is_signed_in(request)
        return out_of_date(request) if is_stale else response

    return page


@explains_stale_forms
@vary_on_headers(LIST_ONLY)
@signed_in("POST")
def watch_page(request: HttpRequest, inbox: Inbox) -> HttpResponse:
    """Take a press of the button, or show the button that a link stands for."""
    back = base.next_path(request)
    if request.method == "POST":
        if request.POST.get("inbox") != inbox_tag(inbox.key, inbox.tenant_id):
            return HttpResponse(status=403)
        obj = watching.read_token(inbox.key, request.POST.get("token", ""))
        is_watching = press(inbox, obj, request.POST.get("choice"))
    elif "for" in request.GET:
        targets, obj = read_link(request.GET["for"])
        is_watching = bool(watches.deciding_watch(inbox.key, targets, inbox.tenant_id))
        back = back or request.get_full_path()
    else:  # The login had ended when the button was pressed.
        return HttpResponseRedirect(back or watch_list_url(inbox))
    if LIST_ONLY in request.headers:
        # That of the host's page, which may not be the request's.
        language = request.GET.get("language")
        with translation.override(
            language if language in dict(settings.LANGUAGES) else translation.get_language()
        ):
            return base.render_list(
                request, "watch_form.html", button(request, inbox, obj, is_watching, back or "")
            )
    if request.method == "POST":
        return HttpResponseRedirect(back or watch_list_url(inbox))
    context = button(request, inbox, obj, is_watching, back or "")
    return base.render_page(request, inbox, "watch.html", {**context, "url": obj.url})


def press(inbox: Inbox, obj: Watchable, choice: str | None) -> bool:
    """Do what the button says, whatever the state is by now. Returns whether the user watches."""
    if choice == "watch":
        watches.watch(inbox.key, inbox.tenant_id, obj)
    elif choice == "unwatch":
        watches.unwatch(inbox.key, inbox.tenant_id, obj.target)
    else:
        raise InvalidInput("choice", _("The form did not say what to do."))
    return choice == "watch"


def watch_list_url(inbox: Inbox) -> str:
    return page_url("preferences", inbox) + "#watches"


# Stopping from a notification


@signed_in("POST")
def unwatch_page(request: HttpRequest, inbox: Inbox, id: str) -> HttpResponse:
    """A mail outlasts its notification, so its link also names what is watched."""
    try:
        inbox.peek(id)
    except NotificationNotFound:
        if signed := request.GET.get("for"):
            return HttpResponseRedirect(page_url("watch", inbox, **{"for": signed}))
    return confirm_unwatch(request, inbox, id)


@of_one
def confirm_unwatch(request: HttpRequest, inbox: Inbox, item: Item) -> HttpResponse:
    """Ask for the click that stops a watch. A GET never does, because mail scanners follow links."""
    targets = unwatching.targets_of(item)
    if "undo" in request.POST:
        unwatching.undo(inbox, item, targets[0], request.POST["undo"])
        return base.redirect_with(request, base.Notice(_("Undone.")), page_url("unwatch", inbox, item.id))
    reason = unwatching.reason_for(inbox, item, targets)
    # The form carries this too, since a second press no longer finds the watch.
    earlier = request.POST.get("earlier") or unwatching.undo_token(inbox, item, reason, targets[0])
    if stops := request.method == "POST":
        unwatching.unwatch(inbox, item, targets[0])
    wider = unwatching.reason_for(inbox, item, targets[1:])
    context = {
        "notification": item,
        "reason": reason,
        "earlier": earlier,
        # A notification with no tenant may have come for a watch that this tenant is not shown.
        "may_watch": reason or (inbox.tenant_id and not item.tenant),
        "wider": wider,
        "stopped": stops,
        "watch_list_url": watch_list_url(inbox),
    }
    return base.render_page(request, inbox, "unwatch.html", context)
