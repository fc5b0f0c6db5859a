"""The list of notifications, as a page and as the bell's panel."""

from collections import defaultdict
from typing import Any
from urllib.parse import urlencode, urlsplit

from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.vary import vary_on_headers

from notifications import Inbox, InvalidInput
from notifications.api.access import inbox_tag
from notifications.pages import buttons
from notifications.pages.access import (
    LIST_ONLY,
    Notice,
    next_path,
    page_url,
    redirect_with,
    render_list,
    render_page,
    signed_in,
    tenant_query,
)
from notifications.pages.cards import Cards
from notifications.pages.forms import ListForm, cleaned
from notifications.preferences import choices

PAGE_SIZE = 25
PANEL_SIZE = 10


@vary_on_headers(LIST_ONLY)
@signed_in("POST")
def inbox_page(request: HttpRequest, inbox: Inbox) -> HttpResponse:
    part, query, notice = request.headers.get(LIST_ONLY), request.GET, None
    if request.method == "POST":
        try:
            notice = buttons.press(inbox, request.POST)
        except InvalidInput as error:
            if not part:
                raise
            notice = Notice(str(error), failed=True)
        url = next_path(request) or page_url("inbox", inbox)
        if not part:
            return redirect_with(request, notice, url)
        query = QueryDict(urlsplit(url).query)
    context = listing(request, inbox, query, panel=part == "panel")
    if not part:
        return render_page(request, inbox, "inbox.html", context)
    template = "panel.html" if context["panel"] else "inbox_list.html"
    return render_list(request, template, {**context, "notice": notice})


def listing(request: HttpRequest, inbox: Inbox, query: QueryDict, *, panel: bool) -> dict[str, Any]:
    given = cleaned(ListForm(query))
    tab = next((name for name in ("archived", "snoozed", "unread") if given[name]), "")
    chosen, bundle, cursor = given["type"], given["bundle"], given["cursor"]
    size = PANEL_SIZE if panel and not bundle else PAGE_SIZE
    page = inbox.page(
        unread=tab == "unread" or None,
        archived=tab == "archived",
        snoozed=tab == "snoozed",
        types=chosen,
        bundle=bundle or None,
        cursor=cursor,
        limit=size if given["limit"] is None else given["limit"],
        bundled=not bundle,
    )
    root = reverse("notifications:inbox")

    def url(tab: str = tab, types: list[str] = chosen, bundle: str = bundle, cursor: str | None = "") -> str:
        flag = {tab: "true"} if tab else {}
        return root + tenant_query(inbox, **flag, type=types, bundle=bundle, cursor=cursor)

    tabs = {"": _("All"), "unread": _("Unread")}
    if not panel:
        tabs |= {"snoozed": _("Snoozed"), "archived": _("Archived")}
    return {
        "root": root,
        "query": tenant_query(inbox),
        "panel": panel,
        "inbox_tag": inbox_tag(inbox.key, inbox.tenant_id),
        "cards": Cards(request, inbox, tab).render(page.items, bundled=not bundle),
        # As text, or a locale would group their digits.
        "unread_count": str(page.unread_count),
        "version": str(page.version),
        "size": str(size),
        "tab": tab,
        "tabs": [(name, label, url(tab=name)) for name, label in tabs.items()],
        "bundle": bundle,
        "back": bundle and url(bundle=""),
        "here": url(cursor=cursor),
        "newest": cursor and url(),
        "older": page.next_cursor and url(cursor=page.next_cursor),
        # Elsewhere the button would also read what has just arrived out of sight.
        "can_read_all": page.unread_count > 0 and tab in ("", "unread") and not (chosen or cursor),
        **({} if panel else type_filter(chosen, url(types=[]))),
    }


def type_filter(chosen: list[str], all_types: str) -> dict[str, Any]:
    """Build the menu of types, under their categories. A category's heading chooses all of its types."""
    prefix = all_types + ("&" if "?" in all_types else "?")
    labels, by_category = {}, defaultdict(list)
    for one in choices.types_in_use():
        if "inbox" in one.channels:
            labels[one.name] = str(one.label)
            by_category[str(one.category or "")].append(one.name)
    whole_category = next((name for name, names in by_category.items() if names == chosen), "")
    return {
        "all_types": all_types,
        "type_filter": (len(chosen) > 1 and whole_category)
        or ", ".join(labels.get(name, name) for name in chosen),
        "categories": [
            (
                category,
                category and prefix + urlencode({"type": names}, doseq=True),
                sorted((labels[name], f"{prefix}type={name}") for name in names),  # A name needs no quoting.
            )
            for category, names in sorted(by_category.items())
        ],
    }
