"""Deliveries, blocked addresses and jobs: what waits, what failed and why, and trying it again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import product
from operator import or_
from typing import Any, ClassVar, NamedTuple

from django.contrib import admin
from django.core.exceptions import BadRequest
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from notifications.admin import people
from notifications.admin.base import (
    BaseAdmin,
    ListAdmin,
    filter_by,
    may,
    parse_id,
    shown_time,
    two_lines,
    typed,
)
from notifications.db import host, sql, transactions
from notifications.delivery import addresses, lanes, outbox, retrying
from notifications.delivery.channels.base import channel_paths, find_channel, make_channel
from notifications.models import Delivery, Event
from notifications.types import arguments
from notifications.types.errors import InvalidInput
from notifications.work import jobs

EVENTS_SEARCHED = 1_000  # the newest about an account


class Action(NamedTuple):
    """What a button does to one row, or to all that the list's filters match."""

    name: str
    change: Callable[[QuerySet[Any]], int]  # returns how many rows it changed
    label: Any
    label_for_all: Any
    message: Any

    def button(self, page: BaseAdmin, row: Any) -> str:
        return button(self.label, page.url(self.name, row.pk, model=type(row)))


def restore_gone(blocked: QuerySet[Any]) -> int:
    """Restore the addresses that are gone. Only its owner can take back an unsubscription."""
    return addresses.restore_all(blocked.filter(type=""))


RETRY = Action("retry", retrying.retry, _("Retry"), _("Retry all"), _("Queued again: {count}."))
RETRY_JOB = RETRY._replace(change=jobs.retry)
TRY_NOW = Action("try_now", retrying.try_now, _("Try now"), _("Try all now"), _("Due now: {count}."))
RESTORE = Action("restore", restore_gone, _("Restore"), _("Restore all"), _("Addresses restored: {count}."))


def button(label: object, url: str) -> str:
    """Render a button that posts the form around it to `url`."""
    return format_html('<input type="submit" value="{}" formaction="{}">', label, url)


class Tab(NamedTuple):
    label: Any
    condition: Q
    action: Action | None = None  # offered for all of its rows


class ActionAdmin(ListAdmin):
    """A list with a tab for each state, whose rows have buttons."""

    tabs: ClassVar[dict[str, Tab]]

    def chosen_tab(self, request: HttpRequest) -> str:
        """Show what has failed, unless another state is chosen or the list is about one user or event."""
        name = typed(request, "state").lower()
        if name in self.tabs:
            return name
        return "all" if "failed" not in self.tabs or request.GET.keys() & {"user", "event"} else "failed"

    def get_urls(self) -> list[URLPattern]:
        urls = [self.route("", self.changelist_view, "changelist")]
        for name, action in {tab.action.name: tab.action for tab in self.tabs.values() if tab.action}.items():
            view = partial(self.act, action)
            urls += [
                self.action(f"{name}/", view, f"{name}_all"),
                self.action(f"<int:id>/{name}/", view, name),
            ]
        return urls

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        action, context = self.tabs[self.chosen_tab(request)].action, {}
        if action and may(request, "change", self.model):
            url = f"{self.url(f'{action.name}_all')}?{request.GET.urlencode()}"
            context["bulk_action"] = button(action.label_for_all, url)
        return super().changelist_view(request, context)

    def act(self, action: Action, request: HttpRequest, id: int | None = None) -> HttpResponse:
        if id is None:
            rows, label = self.get_changelist_instance(request).queryset, self.opts.verbose_name_plural
        else:
            rows = self.model.objects.filter(pk=id)
            label = rows.first()
        # In no transaction of ours, since a retry first asks the host's channels for addresses.
        count = action.change(rows.order_by())
        message = action.message.format(count=count)
        if count:
            # Without the row, which has no page for the history to link to.
            self.log(request, None, message, label)
        return self.go_back(request, message)

    def go_back(self, request: HttpRequest, message: str) -> HttpResponse:
        """Redirect to the page that held the button."""
        page = request.headers.get("Referer", "")
        is_ours = url_has_allowed_host_and_scheme(page, request.get_host())
        return self.done(request, message, page if is_ours else self.url("changelist"))

    def user_links(self, request: HttpRequest, rows: list[Any]) -> dict[Any, str]:
        users = people.everyone().in_bulk({row.user_id for row in rows} - {None})
        return {id: self.link_to_inbox(request, user) for id, user in users.items()}


def event_links(page: BaseAdmin, request: HttpRequest, rows: list[Any]) -> dict[int, str]:
    events = Event.objects.only("type").in_bulk({row.event_id for row in rows} - {None})
    return {id: page.link(request, event, Event, id) for id, event in events.items()}


class StateFilter(admin.SimpleListFilter):
    title = pgettext_lazy("notifications", "state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        self.tabs, self.chosen = model_admin.tabs, model_admin.chosen_tab(request)
        return [(name, tab.label) for name, tab in self.tabs.items()]

    def value(self) -> str:
        return self.chosen

    def choices(self, changelist: Any) -> Any:
        return list(super().choices(changelist))[1:]  # Django's own "All" would lead to the default tab.

    def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.filter(self.tabs[self.chosen].condition)


def sent_to(request: HttpRequest, text: str) -> Q:
    users = people.known_as(text)
    return (
        Q(user__in=[user.pk for user in users])
        | outside_inboxes(users)
        | Q(address_key__in=address_keys(text))
    )


def outside_inboxes(users: list[Any]) -> Q:
    """Match what went to a bare address and concerns these users, such as a link to confirm an address.

    It went to an address that they have, or its subject is their account, which finds a mistyped address too.
    """
    if not users:
        return Q(pk__in=[])
    about = Event.objects.filter(reduce(or_, (host.about("subject", user) for user in users)), recipient=None)
    # Adding 0 keeps the planner from walking the whole table by id.
    events = dict(about.order_by((F("pk") + 0).desc()).values_list("pk", "slot")[:EVENTS_SEARCHED])
    # With the slot, an index leads past the deliveries to users, of which one event may have millions.
    found = Delivery.objects.filter(user=None, slot__in=events.values(), event__in=events)
    to_them = Q(user=None, address_key__in=[key for user in users for key in keys_of(user)])
    return to_them | Q(sql.Among("id", list(found.values_list("pk", flat=True)[:EVENTS_SEARCHED])))


def blocked_for(request: HttpRequest, text: str) -> Q:
    # By the user's addresses, since a bounce that is reported later names no user.
    theirs = [key for user in people.known_as(text) for key in keys_of(user)]
    return Q(key__in=[*theirs, *address_keys(text)])


def keys_of(user: Any) -> list[int]:
    """Hash each of a user's addresses, also one that is not confirmed yet."""
    in_use = addresses.keys_of_user(user)
    return in_use + [key for _label, other in people.other_addresses(user) for key in address_keys(other)]


def address_keys(address: str) -> list[int]:
    """Hash an address for each channel that takes such an address."""
    keys, spellings = [], {address, people.undecorated(address)}
    for name, spelling in product(filter(find_channel, channel_paths()), spellings):
        with suppress(InvalidInput):
            keys.append(addresses.key_of(name, make_channel(name).clean_address(spelling)))
    return keys


def of_event(request: HttpRequest, text: str) -> Q:
    """Match an event by its id, also as the pages write it: "announcement #12"."""
    try:
        return Q(event=parse_id(text.rpartition("#")[2].strip()))
    except BadRequest:
        return Q(pk__in=[])


BY_CHANNEL = filter_by("channel", _("channel"), options=channel_paths)
BY_LANE = filter_by("lane", _("lane"))
BY_EVENT = filter_by("event", _("event id"), of_event)
EVENT = pgettext_lazy("notifications", "Event")
FINISHED = Q(finished_at__isnull=False)  # The index of the log has only such rows.


class DeliveryAdmin(ActionAdmin):
    columns = {"owner": _("User"), "about": EVENT, "destination": _("Channel"), "outcome": _("Outcome")}
    by_user = filter_by("user", _("user or address"), sent_to)
    list_filter = (StateFilter, by_user, BY_CHANNEL, filter_by("tenant", _("tenant id")), BY_LANE, BY_EVENT)
    tabs = {
        "waiting": Tab(_("Waiting"), outbox.UNFINISHED, TRY_NOW),
        "retrying": Tab(_("Retrying"), outbox.RETRYING, TRY_NOW),
        "failed": Tab(_("Failed"), Q(state=Delivery.State.FAILED) & FINISHED, RETRY),
        "dropped": Tab(_("Dropped"), Q(state=Delivery.State.DROPPED) & FINISHED),
        "sent": Tab(
            _("Sent"), Q(state=Delivery.State.SENT)
        ),  # So common that an index would only slow it down.
        "all": Tab(_("All"), Q()),
    }

    def get_urls(self) -> list[URLPattern]:
        return [*super().get_urls(), self.action("resume/", self.resume, "resume")]

    def resume(self, request: HttpRequest) -> HttpResponse:
        name = arguments.label("lane", request.POST.get("lane", ""))
        with transactions.atomic():
            if lanes.probe_now(name):
                message = gettext("The lane is tried again now.")
                self.log(request, None, message, name)
            else:
                message = gettext("This lane is not paused.")
        return self.go_back(request, message)

    def cells(self, request: HttpRequest, rows: list[Any]) -> Iterator[Sequence[object]]:
        users, events = self.user_links(request, rows), event_links(self, request, rows)
        prepare_deliveries(self, request, rows)
        for row in rows:
            destination = two_lines(row.lane, " · ".join(filter(None, [row.label, row.tenant])))
            outcome = render_to_string("admin/notifications/outcome.html", {"delivery": row})
            yield users.get(row.user_id), events.get(row.event_id), destination, outcome


def prepare_deliveries(page: BaseAdmin, request: HttpRequest, rows: list[Any]) -> None:
    """Give each delivery the `paused_lane` or `block` that holds it up, if any, and the `button` that can help it."""
    paused = lanes.load_with_tenants({row.lane for row in rows})
    shown = Delivery.objects.filter(sql.Among("id", [row.pk for row in rows]))
    blocks, retriable = retrying.blocks_on(shown), set(retrying.retriable(shown).values_list("pk", flat=True))
    for row in rows:
        row.paused_lane = row.due_at and lanes.lane_or_tenant_pause(paused, row.lane, row.tenant)
        row.block = blocks.get(row.pk)
        # What waits for the user's own digest or quiet hours would only be put off again.
        is_held_up = row.state == Delivery.State.WAITING and (row.first_failed_at or row.paused_lane)
        action = RESTORE if row.block else RETRY if row.pk in retriable else TRY_NOW if is_held_up else None
        target = row.block or row
        row.button = action.button(page, target) if action and may(request, "change", type(target)) else ""


class BlockedAddressAdmin(ActionAdmin):
    columns = {
        "address": _("Address"),
        "owner": _("User"),
        "why": _("Reason"),
        "since": _("Since"),
        "buttons": _("Action"),
    }
    list_filter = (filter_by("user", _("user or address"), blocked_for), BY_CHANNEL)
    tabs = {"all": Tab(_("All"), Q(), RESTORE)}

    def cells(self, request: HttpRequest, rows: list[Any]) -> Iterator[Sequence[object]]:
        users, may_change = self.user_links(request, rows), may(request, "change", self.model)
        for row in rows:
            why = gettext("Unsubscribed from {type}.").format(type=row.type) if row.type else row.reason
            restore = RESTORE.button(self, row) if may_change and not row.type else ""
            yield two_lines(row.label, row.channel), users.get(row.user_id), why, row.created_at, restore


class JobAdmin(ActionAdmin):
    columns = {
        "work": pgettext_lazy("notifications", "Job"),
        "about": EVENT,
        "last_error": _("Error"),
        "buttons": _("Action"),
    }
    list_filter = (StateFilter, BY_LANE, BY_EVENT)
    tabs = {
        "queued": Tab(pgettext_lazy("notifications", "Queued"), Q(due_at__isnull=False)),
        "failed": Tab(_("Failed"), Q(due_at=None), RETRY_JOB),
        "all": Tab(_("All"), Q()),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("users", "excluded", "cursor")

    def cells(self, request: HttpRequest, rows: list[Any]) -> Iterator[Sequence[object]]:
        events, may_change = event_links(self, request, rows), may(request, "change", self.model)
        for row in rows:
            attempts = gettext("Attempts")
            when = f"{shown_time(row.due_at or row.created_at)} · {attempts}: {row.attempts}"
            error = two_lines(format_html("<code>{}</code>", row.error), when)
            retry = RETRY_JOB.button(self, row) if may_change and row.due_at is None else ""
            yield two_lines(row.get_kind_display(), row.lane), events.get(row.event_id), error, retry
