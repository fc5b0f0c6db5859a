"""The list of notifications, as a page and as the bell's panel, with its buttons and the pages of one notification."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial, wraps
from typing import Any
from urllib.parse import urlencode, urlsplit

from django import forms
from django.core.exceptions import DisallowedRedirect
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.vary import vary_on_headers
from rest_framework.fields import BooleanField

from notifications import AlreadyAnswered, Inbox, InvalidInput, Item, NotificationNotFound, Refused
from notifications.api.access import inbox_tag
from notifications.pages import base, replies
from notifications.pages.base import LIST_ONLY, Notice, page_url, render_page, signed_in, tenant_query
from notifications.pages.cards import Cards, action_label, milliseconds, short_name, state_of
from notifications.pages.forms import channel_label
from notifications.preferences import choices
from notifications.public import muting, unwatching
from notifications.types import registry

PAGE_SIZE = 25
PANEL_SIZE = 10


# The list


class Flag(forms.CharField):
    """True or false, spelled in any way that the API accepts."""

    def clean(self, value: Any) -> bool:
        text = super().clean(value).lower()
        if text and text not in BooleanField.TRUE_VALUES | BooleanField.FALSE_VALUES:
            raise forms.ValidationError(_("Give true or false."))
        return text in BooleanField.TRUE_VALUES


class Names(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        return [name for given in value or () if (name := given.strip())]


class ListForm(forms.Form):
    """The query string of the list."""

    unread = Flag(required=False)
    archived = Flag(required=False)
    snoozed = Flag(required=False)
    type = Names(required=False)
    bundle = forms.CharField(required=False)
    opened = forms.IntegerField(required=False)
    cursor = forms.CharField(required=False)
    limit = forms.IntegerField(required=False)


@replies.keeps_replies
@vary_on_headers(LIST_ONLY)
@signed_in("POST")
def inbox_page(request: HttpRequest, inbox: Inbox) -> HttpResponse:
    part, query, notice = request.headers.get(LIST_ONLY), request.GET, None
    if request.method == "POST":
        try:
            notice = press(inbox, request.POST)
        except NotificationNotFound:
            notice = base.gone(inbox)
        except InvalidInput as error:
            if not part:
                raise
            notice = Notice(str(error), failed=True)
        url = base.next_path(request) or page_url("inbox", inbox)
        if not part:
            return base.redirect_with(request, notice, url)
        query = QueryDict(urlsplit(url).query)
    context = listing(request, inbox, query, panel=part == "panel")
    if not part:
        return render_page(request, inbox, "inbox.html", context)
    template = "panel.html" if context["panel"] else "inbox_list.html"
    return base.render_list(request, template, {**context, "notice": notice})


def listing(request: HttpRequest, inbox: Inbox, query: QueryDict, *, panel: bool) -> dict[str, Any]:
    given = base.cleaned(ListForm(query))
    tab = next((name for name in ("archived", "snoozed", "unread") if given[name]), "")
    chosen, bundle, opened, cursor = given["type"], given["bundle"], given["opened"], given["cursor"]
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
        return root + tenant_query(
            inbox, **flag, type=types, bundle=bundle, opened=bundle and opened, cursor=cursor
        )

    tabs = {"": _("All"), "unread": _("Unread")}
    if not panel:
        tabs |= {"snoozed": _("Snoozed"), "archived": _("Archived")}
    return {
        "root": root,
        "query": tenant_query(inbox),
        "panel": panel,
        "tenant_name": inbox.tenant_id and cache(partial(base.tenant_name, inbox, inbox.tenant_id)),
        "unread_split": inbox.tenant_id and not bundle and unread_split(inbox, page.unread_count),
        "inbox_tag": inbox_tag(inbox.key, inbox.tenant_id),
        "cards": Cards(request, inbox, tab, opened).render(page.items, bundled=not bundle),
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
        # On a later page or under a filter, the button would also read what the user has not been shown.
        "can_read_all": page.unread_count > 0 and tab in ("", "unread") and not (chosen or cursor),
        **replies.form_context(inbox),
        **({} if panel else type_filter(inbox, chosen, url(types=[]))),
    }


def unread_split(inbox: Inbox, unread_count: int) -> str:
    """Say how much of a tenant's count is its own, which is what a workspace switcher shows."""
    own = min(sum(inbox.unread_by_tenant().values()), unread_count)
    text = _("Unread: {own} from this workspace, {general} from outside any workspace.")
    return text.format(own=own, general=unread_count - own)


def type_filter(inbox: Inbox, chosen: list[str], all_types: str) -> dict[str, Any]:
    """Build the menu of types, under their categories. A category's heading chooses all of its types."""
    prefix = all_types + ("&" if "?" in all_types else "?")
    by_category = defaultdict(list)
    with_cards = [one for one in choices.types_in_use() if "inbox" in one.channels]
    labels = {one.name: str(one.label) for one in with_cards}
    for one in choices.listed_for(inbox.user, inbox.tenant_id, with_cards):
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


# The buttons. A button's name says what to do, and its value to which notification.


def snooze_for(**delay: int) -> Callable[..., int]:
    return lambda inbox, ids, bundled: inbox.snooze(ids, timezone.now() + timedelta(**delay), bundled=bundled)


ON_A_CARD: dict[str, tuple[Callable[..., int], Any]] = {
    "read": (Inbox.mark_read, gettext_lazy("Marked as read.")),
    "unread": (Inbox.mark_unread, gettext_lazy("Marked as unread.")),
    "archive": (Inbox.archive, gettext_lazy("Archived.")),
    "unarchive": (Inbox.unarchive, gettext_lazy("Moved back to the inbox.")),
    "snooze-hour": (snooze_for(hours=1), gettext_lazy("Snoozed. It comes back in an hour.")),
    "snooze-day": (snooze_for(days=1), gettext_lazy("Snoozed. It comes back this time tomorrow.")),
    "snooze-week": (snooze_for(weeks=1), gettext_lazy("Snoozed. It comes back in a week.")),
    "delete": (Inbox.delete, gettext_lazy("Deleted.")),
}


def press(inbox: Inbox, form: QueryDict) -> Notice | None:
    """Do what the pressed button says. Returns what to tell the user, or None if nothing changed."""
    for name in form:
        value = str(form[name])
        match name:
            case _ if name in ON_A_CARD:
                return change_card(inbox, name, value, bundled="single" not in form)
            case "read-all":
                changed = inbox.mark_all_read(base.whole_number("version", value))
                return Notice(_("All marked as read.")) if changed else None
            case "answer":
                return answer(inbox, value)
            case "mute-actor" | "mute-subject":
                return mute(inbox, value, role=name.removeprefix("mute-"))
            case "undo":
                return undo(inbox, value)
    raise InvalidInput("action", _("The form did not say what to do."))


def change_card(inbox: Inbox, button: str, id: str, *, bundled: bool) -> Notice | None:
    write, done = ON_A_CARD[button]
    if not write(inbox, [id], bundled=bundled):
        return None
    undo = f"{'bundle' if bundled else 'single'}/{id.strip()}" if button in ("archive", "delete") else ""
    return Notice(str(done), undo)


def answer(inbox: Inbox, value: str) -> Notice:
    id, _slash, action = value.partition("/")
    try:
        item = inbox.act(id, action)
    except AlreadyAnswered as error:
        return Notice(f"{error} {error.answer.text}" if error.answer else str(error), failed=True)
    except Refused as error:
        return Notice(str(error.message), failed=True)
    return Notice(item.answer.text if item.answer else _("Your answer is recorded."))


def mute(inbox: Inbox, id: str, role: str) -> Notice:
    item = inbox.peek(id)
    party = getattr(item, role)
    if party is None:
        raise InvalidInput(role, _("This notification has nothing of that kind to mute."))
    made = muting.mute_part(inbox, item, role)
    if made.tenant and made.kind != "tenant":
        text = _("Muted {name} in this workspace. You can unmute in your preferences.")
    else:
        text = _("Muted {name}. You can unmute in your preferences.")
    return Notice(text.format(name=short_name(party)), f"mute/{made.id}")


def undo(inbox: Inbox, value: str) -> Notice:
    what, _slash, id = value.partition("/")
    bundled = what == "bundle"
    changed = (
        inbox.unmute(base.whole_number("undo", id)) if what == "mute" else inbox.undo([id], bundled=bundled)
    )
    return Notice(_("Undone.")) if changed else Notice(_("That can no longer be undone."), failed=True)


# The pages of one notification


def of_one(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Give a view the notification that its URL names. One that is gone leads to the list."""

    @wraps(view)
    def page(request: HttpRequest, inbox: Inbox, id: str, **arguments: Any) -> HttpResponse:
        try:
            return view(request, inbox, inbox.peek(id), **arguments)
        except NotificationNotFound:
            return base.redirect_with(
                request, base.gone(inbox), base.next_path(request) or page_url("inbox", inbox)
            )

    return page


@replies.keeps_replies
@signed_in("POST")
@of_one
def open_page(request: HttpRequest, inbox: Inbox, item: Item) -> HttpResponse:
    """Read a notification and follow its link. A GET only shows a form that does so."""
    if request.method != "POST":
        context = {"text": item.text, "action": action_label(item.type)}
        return render_page(request, inbox, "open.html", context)
    bundled, opened = (
        "single" not in request.POST and "single" not in request.GET,
        milliseconds(timezone.now()),
    )
    has_read = inbox.mark_read([item.id], bundled=bundled)
    if bundled and (members := members_url(inbox, item, opened if has_read else None)):
        return HttpResponseRedirect(members)
    if item.links.web:
        with suppress(DisallowedRedirect, ValueError):  # too long for Django, or its host is malformed
            return HttpResponseRedirect(item.links.web)
    # With no link, a card returns to its list. A push or a mail shows it in full: the list may not hold it.
    return HttpResponseRedirect(base.next_path(request) or page_url("details", inbox, item.id))


def members_url(inbox: Inbox, item: Item, opened: int | None) -> str | None:
    """Give the address of a bundle's members, unless it has just one, or its newest all lead to one place."""
    if not item.bundle_key:
        return None
    state = state_of(item)
    tab = {state: "true"} if state in ("archived", "snoozed") else {}
    members = inbox.page(bundle=item.bundle_key, archived="archived" in tab, snoozed="snoozed" in tab).items
    if len(members) < 2 or (item.links.web and all(one.links.web == item.links.web for one in members)):
        return None
    return page_url("inbox", inbox, bundle=item.bundle_key, opened=opened, **tab)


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
    topics = choices.topic_labels(notification_type, inbox.user) if notification_type and item.topic else {}
    # Its own tenant's preferences show what decided, and there the topic's row may be on a later page.
    preferences = page_url("preferences", Inbox(inbox.user, item.tenant and item.tenant.id), topic=item.topic)
    # A confined request is given its tenant's preferences, which do not act on a notification with no tenant.
    has_switches = item.tenant or not inbox.confined

    def link_to(section: str) -> str:
        return f"{preferences}#{section}" if has_switches or not section.startswith("type-") else ""

    context = {
        "notification": item,
        "here": page_url("details", inbox, item.id),
        "action": item.links.web and action_label(item.type),
        "label": notification_type and notification_type.label,
        "topic": topics.get(item.topic or "", item.topic),
        "switches": link_to(f"type-{item.type}"),
        "explanations": [
            (channel_label(one.channel), one, one.link and link_to(one.link.partition("#")[2]))
            for one in inbox.explain(item.id)
        ],
        **why_it_came(inbox, item),
    }
    if item.can_reply:
        context |= {"reply_url": page_url("reply", inbox, item.id), **replies.form_context(inbox)}
    with timezone.override(inbox.settings().zone_for_pages):
        return render_page(request, inbox, "details.html", context)


def why_it_came(inbox: Inbox, item: Item) -> dict[str, Any]:
    try:
        targets = unwatching.targets_of(item)
    except InvalidInput:
        return {}
    reason = unwatching.reason_for(inbox, item, targets)
    return {"reason": reason, "earlier": unwatching.undo_token(inbox, item, reason, targets[0])}
