"""What answers at the event stream's URL when `with_live_updates` does not, as under WSGI."""

import json
import logging
import random
from functools import cache

from django.contrib.auth.decorators import login_not_required
from django.core.handlers.asgi import ASGIRequest
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from rest_framework.exceptions import APIException

from notifications.api import access, errors
from notifications.api.outputs import Count
from notifications.db.host import Key
from notifications.live import logins
from notifications.types import ids

# In the scope of a request that has passed through `with_live_updates`.
WRAPPED = "notifications.wrapped"


def inbox_tag(user: Key, tenant_id: str | None = None) -> str:
    """Name an inbox opaquely. By this a client notices that another user or tenant is signed in."""
    return f"{ids.fingerprint('inbox', user, *filter(None, [tenant_id])):x}"


def stream_headers(user: Key, tenant_id: str | None) -> dict[str, str]:
    return {
        "Content-Type": "text/event-stream",
        "Cache-Control": "private, no-cache",
        "Vary": "Cookie, Authorization",
        "X-Accel-Buffering": "no",
        "X-Content-Type-Options": "nosniff",
        "X-Inbox": inbox_tag(user, tenant_id),
        "Access-Control-Expose-Headers": "X-Inbox",
    }


def retry() -> str:
    return f"retry: {random.randint(2000, 6000)}\n\n"


def event(count: Count) -> str:
    data = json.dumps({name: value for name, value in count.items() if name != "version"})
    return f"event: notifications.unread\nid: {count['version']}\ndata: {data}\n\n"


@cache
def warn_once_of_polling() -> None:
    logging.getLogger("notifications").warning(
        "The bell is polling and the WebSocket is off. For live updates, end asgi.py with "
        "`application = with_live_updates(application)`, from notifications.asgi."
    )


@transaction.non_atomic_requests
@login_not_required
@csrf_exempt
@cache_control(private=True, no_cache=True)
@require_safe
def events(request: HttpRequest) -> HttpResponse:
    """Answer with one event, after which the client comes back by itself."""
    request.get_host()  # Raises for one that ALLOWED_HOSTS lacks.
    if isinstance(request, ASGIRequest) and WRAPPED not in request.scope:
        warn_once_of_polling()
    try:
        request.user, request.auth = logins.authenticate(request)  # type: ignore[attr-defined]
    except APIException as refusal:
        return JsonResponse(errors.body_of(refusal), status=401, headers=logins.challenge(request))
    try:
        caller = access.Caller(request)
    except Exception as error:
        if response := errors.own_exception_handler(error, {}):
            return response
        raise
    if caller.answer_inquiry():
        return HttpResponse(status=204)
    headers = stream_headers(caller.inbox.key, caller.tenancy.tenant_id)
    return HttpResponse(retry() + event(caller.count()), headers=headers)
