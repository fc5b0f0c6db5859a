"""The template tags: the bell, the watch button, the push toggle, and the pages' stylesheet and scripts."""

import asyncio
from inspect import currentframe
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.template import Context, Library
from django.templatetags.cache import CacheNode
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from notifications import Inbox
from notifications.api.access import inbox_tag
from notifications.delivery import logins, vapid
from notifications.pages import watching
from notifications.pages.base import tenant_query
from notifications.preferences import watches
from notifications.public.inbox import current_tenant
from notifications.types import arguments
from notifications.types.items import Badge

MAX_SHOWN = 99
STYLESHEET = '<link rel="stylesheet" href="{}"{}>'
SCRIPT = '<script type="module" src="{}"{}></script>'

register = Library()


@register.simple_tag(takes_context=True)
def notification_bell(context: Context, panel: bool = True, tenant: object = None) -> SafeString:
    """Render the bell with the user's unread count. bell.js keeps it fresh."""
    tenant_id = arguments.id_of_tenant(tenant) if tenant else None
    # In these two cases the bell has no count and names no user. bell.js finds out who is looking.
    if in_cached_fragment():
        return render_bell(context, panel, tenant_id, nonce="")
    if in_async_code():
        return render_bell(context, panel, tenant_id, nonce_of(context))

    if (inbox := inbox_of(context, tenant_id)) is None:
        return SafeString()
    tag = inbox_tag(inbox.key, inbox.tenant_id)
    return render_bell(context, panel, inbox.tenant_id, nonce_of(context), inbox.badge(), tag)


def inbox_of(context: Context, tenant_id: str | None) -> Inbox | None:
    """Open the inbox of whoever is looking, if anyone may be shown one. The page is then theirs alone."""
    request, user = request_of(context), user_of(context)
    if not getattr(user, "is_authenticated", False):
        return None
    if request is not None:
        keep_out_of_caches(request)
    # On the app's own pages, the bell counts what the page lists.
    inbox = context.get("notifications_inbox")
    if inbox is None or tenant_id:
        try:
            confined = current_tenant(request) if request is not None else None
        except PermissionDenied:
            return None
        inbox = Inbox(user, tenant=confined or tenant_id)
    return inbox


def render_bell(
    context: Any, panel: bool, tenant_id: str | None, nonce: str, badge: Badge | None = None, tag: str = ""
) -> SafeString:
    count, version = (badge.unread_count, badge.version) if badge else (0, 0)
    query = f"?{urlencode({'tenant': tenant_id})}" if tenant_id else ""
    unread_label, empty_label = _("Notifications, unread: {count}"), _("Notifications")
    template = context.template.engine.get_template
    panel_assets = panel and (
        asset_tag(STYLESHEET, "pages.css", nonce)
        + asset_tag(SCRIPT, "inbox.js", nonce)
        + template("notifications/unreachable.html").render(Context())
    )
    values = {
        "inbox": tag,
        "inbox_url": reverse("notifications:inbox") + query,
        "events_url": reverse("notifications:events") + query,
        # As text, or a locale would group their digits.
        "count": str(count),
        "version": str(version),
        "shown": f"{MAX_SHOWN}+" if count > MAX_SHOWN else str(count or ""),
        "label": unread_label.format(count=count) if count else empty_label,
        "unread_label": unread_label,
        "empty_label": empty_label,
        "nonce": nonce,
        "stylesheet": static("notifications/bell.css"),
        "script": static("notifications/bell.js"),
        "client": static("notifications/client.js"),
        "panel": panel_assets or "",
    }
    return template("notifications/bell.html").render(Context(values))


@register.simple_tag(takes_context=True)
def watch_button(context: Context, obj: Model, *wider: Model | None, tenant: object = None) -> SafeString:
    """Render a button that watches or unwatches `obj`. Its state is that of `is_watching(obj, *wider)`."""
    tenant_id = arguments.id_of_tenant(tenant) if tenant else None
    request, is_cached, is_async = request_of(context), in_cached_fragment(), in_async_code()
    watches.target_of(obj, "The object of watch_button")  # A misspelt variable is an error for visitors too.
    values: dict[str, Any]
    if is_cached or is_async or request is None:
        # A link that names no user, in whose place watch.js puts the button. An object's name may take a query.
        values = {
            "link": watching.link([obj, *wider], None if is_async else watches.describe(obj), tenant_id)
        }
    elif inbox := inbox_of(context, tenant_id):
        is_watching = inbox.is_watching(obj, *wider)
        values = watching.button(request, inbox, watches.describe(obj), is_watching, request.get_full_path())
    else:
        return SafeString()
    nonce = "" if is_cached else nonce_of(context)
    values["assets"] = asset_tag(STYLESHEET, "watch.css", nonce) + asset_tag(SCRIPT, "watch.js", nonce)
    engine = context.template.engine  # type: ignore[union-attr]
    return engine.get_template("notifications/watch_button.html").render(Context(values))


@register.inclusion_tag("notifications/push_toggle.html", takes_context=True)
def push_toggle(context: Context) -> dict[str, Any]:
    """Give the toggle's context. Its markup names no user and holds no token, so it is safe in a cached page."""
    return {
        "offered": vapid.is_on() and (in_async_code() or is_own_browser(context)),
        "csp_nonce": nonce_of(context),
        "query": tenant_query(inbox) if (inbox := context.get("notifications_inbox")) else "",
    }


def is_own_browser(context: Context) -> bool:
    """Say whether a user is signed in as themselves. For staff who act as another, the toggle would end their push."""
    request = request_of(context)
    is_signed_in = getattr(user_of(context), "is_authenticated", False)
    return is_signed_in and not (hasattr(request, "user") and logins.is_impersonating(request))


@register.simple_tag(takes_context=True)
def notification_assets(context: Context, name: str = "pages.css") -> SafeString:
    return asset_tag(STYLESHEET, name, nonce_of(context))


@register.simple_tag(takes_context=True)
def notification_script(context: Context, name: str) -> SafeString:
    return asset_tag(SCRIPT, name, nonce_of(context))


def asset_tag(markup: str, name: str, nonce: str) -> SafeString:
    return format_html(markup, static(f"notifications/{name}"), nonce and format_html(' nonce="{}"', nonce))


def nonce_of(context: Context) -> str:
    """Give the nonce of Django's CSP support or of django-csp. Both are false until they are read as text."""
    nonce = context.get("csp_nonce", getattr(request_of(context), "csp_nonce", None))
    return "" if nonce is None else str(nonce)


def request_of(context: Context) -> Any:
    return getattr(context, "request", None) or context.get("request")


def user_of(context: Context) -> Any:
    return getattr(request_of(context), "user", None) or context.get("user")


def in_async_code() -> bool:
    """Say whether an async view is rendering. A query would then stall every other request of the process."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


# Django has no public way for a template tag to do either of the following. These are the pages' only use of its
# internals, and tests/pages/test_bell.py fails if those change.


def in_cached_fragment() -> bool:
    """Say whether a `{% cache %}` block is being rendered. Only the call stack shows it, across includes."""
    frame, caching = currentframe(), CacheNode.render.__code__
    while frame and frame.f_code is not caching:
        frame = frame.f_back
    return frame is not None


def keep_out_of_caches(request: Any) -> None:
    """Stop Django from storing the response, and make it vary on the cookie."""
    request = getattr(request, "_request", request)  # DRF wraps it.
    # `cache_page` stores a page before the session middleware has added `Vary: Cookie` to it.
    request._cache_update_cache = False
    if hasattr(request, "session"):
        request.session.accessed = True
