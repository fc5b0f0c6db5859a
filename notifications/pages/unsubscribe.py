"""One-click unsubscribe (RFC 8058). The link needs no sign-in, and can do nothing but stop optional mail."""

from typing import Any
from urllib.parse import urlencode

from django.contrib.auth import get_user_model
from django.contrib.auth.decorators import login_not_required
from django.db import DEFAULT_DB_ALIAS, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from notifications import Inbox, InvalidInput
from notifications.delivery import addresses
from notifications.delivery.channels.email.unsubscribing import Unsubscription, read_unsubscription
from notifications.models import BlockedAddress
from notifications.pages.forms import mutes_of_channel
from notifications.preferences import choices, switches
from notifications.types import registry, tenants
from notifications.types.base import BaseType


@login_not_required
@csrf_exempt  # The mail provider posts with no cookie. The signature is the proof.
@transaction.non_atomic_requests
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def unsubscribe(request: HttpRequest, token: str) -> HttpResponse:
    """Stop the mail's types, or with `all` every optional type. GET only asks, because scanners fetch every link."""
    link = read_unsubscription(token)
    if link is None:
        return page(request, {}, status=404)
    user = link.user and get_user_model()._base_manager.using(DEFAULT_DB_ALIAS).filter(pk=link.user).first()
    tenant = link.tenant and tenants.load(link.tenant)
    if (link.user and not user) or (link.tenant and not tenant):
        return page(request, {}, status=404)
    optional = {name: one for name, one in registry.declared.items() if switches.is_optional(one, "email")}
    # A lock does not bind a bare address.
    locks = choices.locks_of(link.tenant) if user and link.tenant else {}
    locked_on = [optional[name].label for name in optional if locks.get((name, "email"))]
    optional = {name: one for name, one in optional.items() if (name, "email") not in locks}
    names = [name for name in optional if name in link.types]
    context = {
        "valid": True,
        "labels": [optional[name].label for name in names],
        "locked_on": locked_on,
        "is_all_locked": all(locks.get((name, "email")) for name in link.types) and "all" not in request.POST,
        "account": user.get_username() if user else link.address,
        "is_bare": not user,
        "tenant": tenant,
        "query": f"?{urlencode({'tenant': link.tenant})}" if link.tenant else "",
    }
    if request.method != "POST":
        stopped = stopped_types(link, user, optional)
        state = {"done": stopped.issuperset(names), "everything": stopped.issuperset(optional)}
        return page(request, context | state)
    everything = "all" in request.POST
    try:
        if link.key is not None:
            addresses.opt_out("email", link.key, list(optional) if everything else names, link.tenant or "")
        elif everything:
            Inbox(user, tenant=link.tenant).mute(channel="email")
        else:
            switch_off(Inbox(user, tenant=link.tenant), names)
    except InvalidInput as error:
        return page(request, context | {"error": error.message}, status=400)
    return page(request, context | {"done": True, "everything": everything})


def stopped_types(link: Unsubscription, user: Any, optional: dict[str, type[BaseType]]) -> set[str]:
    """Find the types whose mail is already off for good, for a link that has been used before."""
    scopes = ["", link.tenant or ""]
    if link.key is not None:
        return set(
            BlockedAddress.objects.filter(key=link.key, tenant__in=scopes).values_list("type", flat=True)
        )
    inbox = Inbox(user, tenant=link.tenant)
    if any(mute.until is None for mute in mutes_of_channel(inbox, inbox.mutes(), "email")):
        return set(optional)
    stored = choices.Choices(user, link.tenant)
    return {
        name for name in link.types if name in optional and stored.is_off_throughout(optional[name], "email")
    }


def switch_off(inbox: Inbox, names: list[str]) -> None:
    # A topic that is switched on would outrank its type.
    topics = [
        {"type": choice["type"], "channel": "email", "topic": choice["topic"], "enabled": None}
        for choice in inbox.preferences(chosen=True)
        if choice["type"] in names and choice["channel"] == "email" and choice["topic"] and choice["enabled"]
    ]
    inbox.set_preferences(
        [*topics, *({"type": name, "channel": "email", "enabled": False} for name in names)]
    )


def page(request: HttpRequest, context: dict[str, Any], status: int = 200) -> HttpResponse:
    response = render(request, "notifications/unsubscribe.html", context, status=status)
    response["Referrer-Policy"] = "same-origin"
    response["X-Robots-Tag"] = "noindex"
    return response
