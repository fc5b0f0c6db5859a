"""Takes what is typed into a reply box, and shows again whatever a form without scripts would lose."""

import logging
import secrets
from contextlib import suppress
from functools import wraps
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.templatetags.static import static
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt

from notifications import Inbox, InvalidInput, NotificationNotFound, Refused, conf
from notifications.api.access import inbox_tag
from notifications.inbox import replying
from notifications.pages import base
from notifications.pages.base import LIST_ONLY, Notice, View, page_url, signed_in
from notifications.types import ids, registry

logger = logging.getLogger("notifications")

FIELD = "reply-"  # and the notification's id, since all boxes of a list lie in one form


def form_context(inbox: Inbox) -> dict[str, str]:
    """Give what a form needs that may come to hold reply boxes."""
    if not any(one.overrides("reply") for one in registry.declared.values()):
        return {}
    return {
        "inbox_tag": inbox_tag(inbox.key, inbox.tenant_id),
        "reply_nonce": secrets.token_urlsafe(12),
        "reply_script": static("notifications/reply.js"),
    }


def typed_in(request: HttpRequest) -> dict[UUID, str]:
    """Read the boxes that hold a text, by their notification's id."""
    found = {}
    for name, text in request.POST.items():
        if name.startswith(FIELD) and str(text).strip():
            with suppress(InvalidInput):
                found[ids.parse(name.removeprefix(FIELD))] = str(text)
    return dict(list(found.items())[: conf.MAX_PAGE_SIZE])


def keeps_replies(view: View) -> View:
    """Show again what was typed into a form, where another of its buttons or an ended login would drop it."""

    @csrf_exempt  # The view checks the token itself.
    @wraps(view)
    def page(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        response = view(request, **arguments)
        if LIST_ONLY in request.headers or not (typed := typed_in(request)):
            return response
        if response.status_code == 403 or not base.is_signed_in(request):
            response = show_to_copy(request, typed)
        elif response.status_code == 302 and "reply" not in request.POST:
            response = show_unsent(request, Inbox.for_request(request), typed, onward=response["Location"])
        add_never_cache_headers(response)
        return response

    return page


@keeps_replies
@signed_in("POST")
def reply_page(request: HttpRequest, inbox: Inbox, id: str) -> HttpResponse:
    """Send one box's text. reply.js gets only a sentence that says how it went."""
    own, typed = ids.parse(id), typed_in(request)
    onward = base.next_path(request) or page_url("details", inbox, own)
    if request.method != "POST":
        return base.redirect_with(request, None, onward)
    notice, status = send(inbox, own, typed.get(own, ""), request)
    if LIST_ONLY in request.headers:
        return HttpResponse(notice.text, "text/plain; charset=utf-8", status, headers={LIST_ONLY: "true"})
    if not notice.failed:
        del typed[own]
    if not typed:
        return base.redirect_with(request, notice, onward)
    if notice.failed and own in typed:
        return show_unsent(request, inbox, typed, onward, status, errors={own: notice.text})
    return show_unsent(request, inbox, typed, onward, notice=notice)


def send(inbox: Inbox, id: UUID, text: str, request: HttpRequest) -> tuple[Notice, int]:
    try:
        # The same text from the same form is a double press or a retry. Another text is another reply.
        key = f"page:{ids.fingerprint(request.POST.get('nonce', '')[:50], replying.cleaned(text)):x}"
        inbox.reply(id, text, key)
    except NotificationNotFound:
        return base.gone(inbox), 404
    except Refused as refusal:
        return Notice(refusal.message, failed=True), 422
    except InvalidInput as error:
        return Notice(str(error), failed=True), 400
    except Exception:
        # An error page would take the text with it.
        logger.exception("The reply to notification %s failed.", id)
        return Notice(_("Something went wrong on our side. Try again in a moment."), failed=True), 500
    if "single" not in request.POST:
        inbox.mark_read([id], bundled=True)
    return Notice(_("Your reply is sent.")), 200


def show_unsent(
    request: HttpRequest,
    inbox: Inbox,
    typed: dict[UUID, str],
    onward: str,
    status: int = 200,
    errors: dict[UUID, str] | None = None,
    **more: Any,
) -> HttpResponse:
    boxes = []
    for id, text in typed.items():
        item, error = None, (errors or {}).get(id, "")
        with suppress(NotificationNotFound):
            item = inbox.peek(id)
        boxes.append((id, item, page_url("reply", inbox, id), text, error if item else base.gone(inbox).text))
    context = {
        "boxes": boxes,
        "onward": onward,
        "back": base.next_path(request) or page_url("inbox", inbox),
        # The same as before, in case a reply that seemed to fail has been taken.
        "reply_nonce": request.POST.get("nonce", ""),
    }
    return base.render_page(request, inbox, "unsent.html", context | more, status)


def show_to_copy(request: HttpRequest, typed: dict[UUID, str]) -> HttpResponse:
    """Offer no button: the form may be another account's, or another site's."""
    context = {
        "boxes": [(id, None, "", text, "") for id, text in typed.items()],
        "onward": base.next_path(request) or reverse("notifications:inbox"),
        "is_stale": True,
    }
    return render(request, "notifications/unsent.html", context, status=403)
