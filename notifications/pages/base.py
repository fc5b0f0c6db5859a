"""What every page shares: who may see it, how it is cached, where its links lead, and what it says after a form."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django import forms
from django.conf import global_settings, settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import is_valid_path, reverse
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from notifications import Inbox, InvalidInput
from notifications.api.background import allows_background
from notifications.types import tenants
from notifications.types.text import safe_url

View = Callable[..., HttpResponseBase]

# The pages' scripts send this header to get a list without the page around it. The answer repeats it.
LIST_ONLY = "Notifications-List-Only"
MESSAGE_TAG = "notifications"
MAX_NOTICE_LENGTH = 500  # Messages travel in a cookie.


class Notice(NamedTuple):
    """What a page says after a button. `undo` is the value of its Undo button."""

    text: str
    undo: str = ""
    failed: bool = False

    def __str__(self) -> str:
        return self.text


def signed_in(*methods: str) -> Callable[[View], View]:
    """Make a page of a view that takes the request and the user's inbox, narrowed to the request's tenant."""

    def decorate(view: View) -> View:
        @transaction.non_atomic_requests
        @login_not_required  # LoginRequiredMiddleware would redirect to a sign-in page that may not exist.
        @allows_background
        @cache_control(private=True, no_cache=True, no_store=True)  # Back reuses whatever may be stored.
        @require_http_methods(["GET", "HEAD", *methods])
        @csrf_protect
        @wraps(view)
        def page(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if not is_signed_in(request):
                return ask_to_sign_in(request)
            try:
                inbox = Inbox.for_request(request)
            except PermissionDenied:
                return refuse(request, _("These notifications cannot be shown here."), 403)
            except InvalidInput as error:
                return refuse(request, str(error), 400)
            try:
                return view(request, inbox, **arguments)
            except InvalidInput as error:
                return refuse(request, str(error), 400, query=tenant_query(inbox))

        return page

    return decorate


def is_signed_in(request: HttpRequest) -> bool:
    return hasattr(request, "user") and request.user.is_authenticated  # An API may have no logins.


def refuse(
    request: HttpRequest, reason: str, status: int, query: str = "", back: str | None = None
) -> HttpResponse:
    context = {"reason": reason, "query": query, "back": back}
    return render(request, "notifications/refused.html", context, status=status)


def ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    # A new project's LOGIN_URL names a page that it doesn't have.
    if settings.LOGIN_URL == global_settings.LOGIN_URL and not is_valid_path(
        global_settings.LOGIN_URL, getattr(request, "urlconf", None)
    ):
        context = {"developing": settings.DEBUG, "path": request.get_full_path()}
        return render(request, "notifications/signed_out.html", context, status=403)
    return redirect_to_login(request.get_full_path())


def tenant_query(inbox: Inbox, **params: Any) -> str:
    """Build a query string that keeps a link in the inbox's tenant. Empty values are left out."""
    given = {name: value for name, value in {**params, "tenant": inbox.tenant_id}.items() if value}
    return f"?{urlencode(given, doseq=True)}" if given else ""


def page_url(name: str, inbox: Inbox, *args: object, **params: Any) -> str:
    return reverse(f"notifications:{name}", args=args) + tenant_query(inbox, **params)


def tenant_name(inbox: Inbox, id: str) -> str:
    """Name a tenant, or give "" unless the user is known to belong to it: `?tenant=` takes any id."""
    if tenant := tenants.load(id):
        members = tenants.configured().members(tenant)
        if inbox.confined or (members is not None and members.filter(pk=inbox.user.pk).exists()):
            return str(tenant)
    newest = Inbox(inbox.user, tenant=id).page().items
    return next((item.tenant.name for item in newest if item.tenant), "")


def next_path(request: HttpRequest) -> str | None:
    """Give the form's `next`, if it is a path on this site."""
    url = safe_url(request.POST.get("next") or request.GET.get("next"))
    return url if url and url.startswith("/") and url.isprintable() and len(iri_to_uri(url)) <= 2000 else None


def cleaned(form: forms.Form) -> dict[str, Any]:
    """Give a form's values, or raise its first error, for a form that the user does not fill in."""
    for field, errors in form.errors.items():
        raise InvalidInput(field, f"{field}: {errors[0]}")
    return form.cleaned_data


def whole_number(name: str, text: str) -> int:
    """Read the value of a button."""
    try:
        return forms.IntegerField(min_value=0).clean(text)
    except forms.ValidationError as error:
        raise InvalidInput(name, f"{name}: {error.messages[0]}") from None


def gone(inbox: Inbox) -> Notice:
    if inbox.tenant_id is None:
        return Notice(_("That notification is no longer available."), failed=True)
    # The same words whether or not another tenant holds it.
    text = _("That notification is no longer available, or belongs to another workspace.")
    return Notice(text, failed=True)


def redirect_with(request: HttpRequest, notice: Notice | None, url: str) -> HttpResponseRedirect:
    if notice:
        level = messages.ERROR if notice.failed else messages.SUCCESS
        text, tags = notice.text[:MAX_NOTICE_LENGTH], f"{MESSAGE_TAG} {notice.undo}".strip()
        messages.add_message(request, level, text, extra_tags=tags, fail_silently=True)
    return HttpResponseRedirect(url)


def render_page(
    request: HttpRequest, inbox: Inbox, template: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """Render a whole page. It shows its own last message, as the host's base template may show none."""
    notice, others = None, []
    for message in messages.get_messages(request):
        tag, _space, undo = (message.extra_tags or "").partition(" ")
        if tag == MESSAGE_TAG:
            notice = Notice(message.message, undo, message.level == messages.ERROR)
        else:
            others.append(message)
    shared = {
        "notice": notice,
        "messages": others,
        "query": tenant_query(inbox),
        "notifications_inbox": inbox,
    }
    return render(request, f"notifications/{template}", shared | context, status=status)


def render_list(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    response = render(request, f"notifications/{template}", {**context, "is_part": True})
    response[LIST_ONLY] = "true"
    return response
