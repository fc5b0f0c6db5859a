"""The preferences page.

Its form carries what it showed, and only what differs from that is saved. So a page that has been open
for a while cannot undo a choice made elsewhere.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import timedelta
from functools import cache, wraps
from itertools import starmap
from typing import Any

from django.core import signing
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.vary import vary_on_headers

from notifications import Inbox, InvalidInput
from notifications.api.access import inbox_tag
from notifications.db import transactions
from notifications.delivery import addresses, devices
from notifications.delivery.channels.base import find_channel
from notifications.pages import base, drafts, forms, push
from notifications.pages.base import LIST_ONLY, Notice, View, page_url, signed_in
from notifications.pages.drafts import Draft
from notifications.pages.forms import SettingsForm, Switch, channel_label
from notifications.preferences import choices, watches
from notifications.public import muting
from notifications.public.watching import read_token, token_for
from notifications.types import registry
from notifications.types.items import Mute
from notifications.types.text import isolate

# With a checkbox for each channel, a page stays well inside Django's limit of 1,000 fields a form.
TOPICS_A_PAGE = 100
MAX_TENANT_LINKS = 20
SALT = "notifications.preferences"
PAUSES = {
    "1": gettext_lazy("1 hour"),
    "2": gettext_lazy("2 hours"),
    "8": gettext_lazy("8 hours"),
    "24": gettext_lazy("1 day"),
    "168": gettext_lazy("1 week"),
}


def keeps_draft(view: View) -> View:
    """Keep a form that came with no login or an old CSRF token, and lead back to the page, which shows it again."""

    @csrf_exempt  # The view checks the token itself.
    @wraps(view)
    def page(request: HttpRequest) -> HttpResponseBase:
        response = view(request)
        if request.method != "POST" or (response.status_code != 403 and base.is_signed_in(request)):
            return response
        with suppress(InvalidInput):
            return back_with_draft(request)
        return response

    return page


def back_with_draft(request: HttpRequest) -> HttpResponse:
    shown = read_shown(request)
    switches = {one.name: bool(one.enabled) for one in flipped(shown["switches"], request.POST, resets=False)}
    draft = Draft(switches, SettingsForm.posted(shown["fields"], request.POST).edited())
    text = _("Your sign-in had ended or changed, so your preferences are not saved yet.")
    # page.js sends a draft with no button pressed, and also while the login stands.
    notice = None if "draft" in request.POST else Notice(text, failed=True)
    response = base.redirect_with(request, notice, request.get_full_path())
    drafts.keep(request, response, shown["inbox"], draft)
    return response


@keeps_draft
@vary_on_headers(LIST_ONLY)
@signed_in("POST")
def preferences_page(request: HttpRequest, inbox: Inbox) -> HttpResponse:
    if request.method == "POST":
        return back_with_draft(request) if "draft" in request.POST else save(request, inbox)
    if LIST_ONLY in request.headers:
        context = {"inbox_tag": tag_of(inbox), **push.device_list(inbox)}
        with timezone.override(inbox.settings().zone_for_pages):
            return base.render_list(request, "devices.html", context)
    if (draft := drafts.find(request, tag_of(inbox))) is None:
        return draw(request, inbox)
    form = SettingsForm(SettingsForm.stored(inbox), draft.fields)
    reason = _("The page was out of date. What you entered is kept below, for you to save.")
    response = draw(request, inbox, draft.switches, form, reason)
    drafts.forget(request, response, tag_of(inbox))
    return response


def save(request: HttpRequest, inbox: Inbox) -> HttpResponse:
    shown = read_shown(request, inbox)
    form = SettingsForm.posted(shown["fields"], request.POST)
    changed = list(flipped(shown["switches"], request.POST))
    try:
        with transactions.atomic():
            save_switches(inbox, changed)
            form.save(inbox)
            notice, section = press(inbox, request.POST)
    except InvalidInput as error:
        entered = {one.name: one.enabled for one in changed if one.enabled is not None}
        return draw(request, inbox, entered, form, str(error), status=400)
    switched_on = sorted({switch.channel for switch in changed if switch.enabled})
    hints = [forms.missing_address(inbox, channel) for channel in switched_on]
    saved = Notice(" ".join([_("Your preferences are saved."), *filter(None, hints)]))
    if (cursor := request.POST.get("watches")) is not None:  # A button that turns the page of watches.
        url = own_url(request, inbox, watches=cursor) + "#watches"
        return base.redirect_with(request, saved if changed or form.edited() else None, url)
    return base.redirect_with(request, notice or saved, own_url(request, inbox) + section)


@signed_in("POST")
def device_buttons(request: HttpRequest, inbox: Inbox) -> HttpResponse:
    """Take "Send a test" and "Remove" from a form that holds nothing else, as a host's own template may have."""
    notice, _section = press(inbox, request.POST)
    if request.method == "POST" and not notice:
        raise InvalidInput("action", _("The form did not say what to do."))
    return base.redirect_with(request, notice, page_url("preferences", inbox) + "#devices")


def own_url(request: HttpRequest, inbox: Inbox, **changed: object) -> str:
    query = request.GET
    kept = {"page": query.get("page"), "topic": query.get("topic"), "watches": query.get("watches")}
    return page_url("preferences", inbox, **kept | changed)


def read_shown(request: HttpRequest, inbox: Inbox | None = None) -> dict[str, Any]:
    """Read what the form showed. Given an inbox, the form must have been drawn for its user and tenant."""
    with suppress(signing.BadSignature):
        shown = signing.loads(request.POST.get("shown", ""), salt=SALT)
        if inbox is None or shown["inbox"] == tag_of(inbox):
            return shown
    raise InvalidInput("shown", _("This form is out of date, or is another account’s. Load the page again."))


def tag_of(inbox: Inbox) -> str:
    return inbox_tag(inbox.key, inbox.tenant_id)


# Saving


def flipped(shown: list[list[Any]], form: QueryDict, *, resets: bool = True) -> Iterator[Switch]:
    """Find the switches that the user has changed. Those of a topic that was reset are None."""
    for switch in starmap(Switch, shown):
        if resets and switch.topic and form.get("reset") == forms.switch_name(switch.type, "", switch.topic):
            yield replace(switch, enabled=None)
        elif switch.enabled != (switch.name in form):
            yield replace(switch, enabled=not switch.enabled)


def save_switches(inbox: Inbox, changed: list[Switch]) -> None:
    inbox.set_preferences([asdict(switch) for switch in changed if switch.type])
    for whole in (switch for switch in changed if not switch.type):
        if whole.enabled:
            inbox.unmute(channel=whole.channel)
        else:
            inbox.mute(channel=whole.channel)


def press(inbox: Inbox, form: QueryDict) -> tuple[Notice | None, str]:
    """Do what the pressed button says. Returns what to tell the user, and the section of the page to return to."""
    no_device = Notice(_("That device is no longer registered."), failed=True)
    match form.dict():
        case {"pause": str(value)}:
            return pause(inbox, value), ""
        case {"restore": str(id)}:
            addresses.restore(inbox.user, id)
            return Notice(_("The address will be used again.")), ""
        case {"unmute": str(id)}:
            return unmute(inbox, base.whole_number("unmute", id)), ""
        case {"resume": str(id)}:
            return unmute(inbox, base.whole_number("resume", id), only_pause=True), ""
        case {"unwatch": str(token)}:
            watches.unwatch(inbox.key, inbox.tenant_id, read_token(inbox.key, token).target)
            return Notice(_("You no longer watch that.")), "#watches"
        case {"mute-tenant": _value}:
            inbox.mute()
            return Notice(_("This workspace is muted.")), "#mutes"
        case {"test": str(id)}:
            started = Notice(_("A test was started. Its result shows beside the device."))
            return started if devices.queue_test(inbox.key, id) else no_device, "#devices"
        case {"remove": str(id)}:
            removed = Notice(_("The device is removed."))
            return removed if devices.remove(inbox.key, id=id) else no_device, "#devices"
    return None, ""


def pause(inbox: Inbox, value: str) -> Notice:
    hours, _slash, channel = value.partition("/")
    if hours not in PAUSES:
        raise InvalidInput("pause", _("The form did not say what to do."))
    # A pause would take the place of the mute that keeps the channel off, and so end it.
    if all(mute.until for mute in forms.mutes_of_channel(inbox, inbox.mutes(), channel)):
        inbox.mute(channel=channel, until=timezone.now() + timedelta(hours=int(hours)))
    return state_of_channel(inbox, channel)


def unmute(inbox: Inbox, id: int, *, only_pause: bool = False) -> Notice:
    mute = next((one for one in inbox.mutes() if (one.id, one.kind) == (id, "channel")), None)
    if mute is None:
        inbox.unmute(id)
        return Notice(_("Unmuted."))
    if mute.until or not only_pause:  # Switching a paused channel off keeps the pause's id.
        inbox.unmute(id)
    if mute.tenant is None and not only_pause:  # "In all workspaces" includes this one.
        inbox.unmute(channel=mute.value)
    return state_of_channel(inbox, mute.value)


def state_of_channel(inbox: Inbox, channel: str) -> Notice:
    """Say how a channel stands. In a tenant it can have two mutes, the tenant's and the general one."""
    mutes = forms.mutes_of_channel(inbox, inbox.mutes(), channel)
    if not mutes:
        text = _("{channel} is on again.")
    elif all(mute.until for mute in mutes):
        text = _("{channel} is paused.")
    else:
        text = _("{channel} is off.")
    return Notice(text.format(channel=channel_label(channel)))


# Drawing


def draw(
    request: HttpRequest,
    inbox: Inbox,
    entered: Mapping[str, bool] | None = None,
    form: SettingsForm | None = None,
    error: str = "",
    status: int = 200,
) -> HttpResponse:
    """Render the page. After an error, what the user entered is shown again, still unsaved."""
    grid, mutes, only_topic = forms.Grid(inbox), muting.in_effect(inbox), request.GET.get("topic")
    all_topics = grid.topics()
    topics = [one for one in all_topics if not only_topic or only_topic == one[1]]
    page = Paginator(topics, TOPICS_A_PAGE).get_page(request.GET.get("page"))
    categories = grid.categories(list(page))
    rows = [row for _name, groups in categories for group in groups for row in group]
    gone = addresses.gone_for(inbox.user)
    reaching = [forms.ChannelRow(inbox, name, mutes, gone) for name in grid.columns if name != forms.INBOX]
    whole = [one for one in reaching if grid.can_be_switched(one.name) or one.gone]
    switches = [one for row in rows for _label, one, locked in row.cells if one and not locked]
    switches += [one.switch for one in whole if one.switch]
    checked = {**{one.name: one.enabled for one in switches}, **(entered or {})}
    form = form or SettingsForm(SettingsForm.stored(inbox))
    shown = {
        "inbox": tag_of(inbox),
        "switches": [(one.type, one.channel, one.topic, one.enabled) for one in switches],
        "fields": form.initial,
    }
    known_name = cache(lambda id: base.tenant_name(inbox, id))

    def name_of(id: str) -> str:
        return known_name(id) or _("this workspace")

    in_rows = {mute.id for one in whole for mute in one.mutes}
    topic_labels = {topic: label for _type, topic, label in all_topics}
    classes = [found for one in reaching if (found := find_channel(one.name))]
    context = {
        "shown": signing.dumps(shown, salt=SALT, compress=True),
        "checked": {name for name, on in checked.items() if on},
        "here": own_url(request, inbox),
        "inbox_tag": tag_of(inbox),
        "overruling": [] if inbox.tenant_id else overruling(inbox, known_name),
        "is_tenant_muted": inbox.tenant_id and any(mute.kind == "tenant" for mute in mutes),
        "tenant_name": inbox.tenant_id and name_of(inbox.tenant_id),
        "channels": whole,
        "pauses": PAUSES.items(),
        "silenced": {one.name for one in whole if one.mutes},
        "columns": list(grid.columns.values()),
        "categories": categories,
        "has_locks": grid.has_locks(),
        "page": page,
        "only_topic": only_topic,
        "previous_topics": page.has_previous() and own_url(request, inbox, page=page.previous_page_number()),
        "more_topics": page.has_next() and own_url(request, inbox, page=page.next_page_number()),
        "form": form,
        "has_digests": any(one.digests for one in classes),
        "has_push": any(one.devices() is not None for one in classes),
        "mutes": [
            (mute, *describe(inbox, mute, name_of, topic_labels)) for mute in mutes if mute.id not in in_rows
        ],
        "is_push_muted": any(one.mutes for one in whole if one.name == "push"),
        **watch_list(inbox, request.GET.get("watches"), known_name),
        **push.device_list(inbox),
        "error": error,
    }
    if error:
        context["notice"] = None
    with timezone.override(inbox.settings().zone_for_pages):
        return base.render_page(request, inbox, "preferences.html", context, status=status)


def watch_list(inbox: Inbox, cursor: str | None, known_name: Callable[[str], str]) -> dict[str, Any]:
    page = inbox.watches(cursor)
    return {
        "has_watches": page.items or any(one.overrides("watched") for one in registry.declared.values()),
        "watches": [
            (
                one,
                one.tenant and not inbox.tenant_id and known_name(one.tenant),
                # Not its id, which is gone once another choice has replaced the watch that this page shows.
                token_for(inbox.key, watches.Watchable(one.value, "", None)),
            )
            for one in page.items
        ],
        "watches_cursor": cursor,
        "older_watches": page.next_cursor,
    }


def overruling(inbox: Inbox, known_name: Callable[[str], str]) -> list[tuple[str, str]]:
    """Name and link the tenants in which the general page does not show what holds."""
    ids = choices.tenants_with_choices(inbox.key)[:MAX_TENANT_LINKS]
    return sorted(
        (known_name(id), page_url("preferences", Inbox(inbox.user, id))) for id in filter(known_name, ids)
    )


def describe(
    inbox: Inbox, mute: Mute, name_of: Callable[[str], str], topic_labels: Mapping[str, str]
) -> tuple[str, str]:
    """Give a mute's name, and a line that says what it stops."""
    if mute.kind == "tenant":
        return name_of(mute.tenant or ""), _("Everything from this workspace")
    hints = {
        "actor": _("Everything that they do"),
        "subject": _("Everything about it"),
        "topic": _("Everything on this topic"),
        "channel": _("Everything by this channel"),
    }
    where = ""
    if mute.tenant != inbox.tenant_id:
        where = f" · {isolate(name_of(mute.tenant)) if mute.tenant else _('In all your workspaces')}"
    name = topic_labels.get(mute.value, mute.name) if mute.kind == "topic" else mute.name
    return channel_label(mute.value) if mute.kind == "channel" else name, hints[mute.kind] + where
