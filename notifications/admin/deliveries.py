"""Deliveries, blocked addresses and jobs: what waits, what failed and why, and trying it again."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db.models import Q, QuerySet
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
    ChoiceFilter,
    ListAdmin,
    TenantFilter,
    TextFilter,
    button,
    may,
    number,
    shown_time,
    typed,
)
from notifications.db import sql, transactions
from notifications.delivery import addresses, outbox
from notifications.delivery.channels.base import channel_paths, find_channel, make_channel
from notifications.models import Delivery, Event, InboxState, Lane
from notifications.monitoring.inspecting import finished
from notifications.types import arguments
from notifications.types.errors import InvalidInput
from notifications.work import jobs, lanes


class StateFilter(admin.SimpleListFilter):
    """Shows what has failed, unless another state is chosen or the list is about one user or event."""

    title = pgettext_lazy("notifications", "state")
    parameter_name = "state"
    states: ClassVar[dict[str, tuple[Any, Q]]]

    @classmethod
    def chosen(cls, request: HttpRequest) -> str:
        name = typed(request, "state").lower()
        return name if name in cls.states else "all" if request.GET.keys() & {"user", "event"} else "failed"

    def value(self) -> str:
        return self.chosen(self.request)

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(name, label) for name, (label, _condition) in self.states.items()]

    def choices(self, changelist: Any) -> Iterator[Any]:
        _no_choice, *choices = super().choices(changelist)
        return iter(choices)

    def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.filter(self.states[self.value()][1])


class DeliveryStateFilter(StateFilter):
    states = {
        "waiting": (_("Waiting"), outbox.UNFINISHED),
        "retrying": (_("Retrying"), outbox.RETRYING),
        "failed": (_("Failed"), finished(Delivery.State.FAILED)),
        "dropped": (_("Dropped"), finished(Delivery.State.DROPPED)),
        "sent": (_("Sent"), Q(state=Delivery.State.SENT)),  # So common that an index would only slow it down.
        "all": (_("All"), Q()),
    }


class JobStateFilter(StateFilter):
    states = {
        "queued": (pgettext_lazy("notifications", "Queued"), Q(due_at__isnull=False)),
        "failed": (_("Failed"), Q(due_at=None)),
        "all": (_("All"), Q()),
    }


class ChannelFilter(ChoiceFilter):
    title = _("channel")
    parameter_name = "channel"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(name, name) for name in channel_paths()]


class UserFilter(TextFilter):
    title = _("user or address")
    parameter_name = "user"

    def narrow(self, request: HttpRequest, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        return rows.filter(
            Q(user__in=[user.pk for user in people.named(text)]) | Q(address_key__in=keys_of(text))
        )


class BlockedUserFilter(UserFilter):
    def narrow(self, request: HttpRequest, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        # By the user's addresses, since a bounce that is reported later names no user.
        theirs = [blocked.key for user in people.named(text) for blocked in addresses.gone_for(user)]
        return rows.filter(key__in=[*theirs, *keys_of(text)])


def keys_of(address: str) -> list[int]:
    """Its fingerprint in each channel that takes such an address."""
    keys = []
    for name in filter(find_channel, channel_paths()):
        with suppress(InvalidInput):
            keys.append(addresses.key_of(name, make_channel(name).clean_address(address)))
    return keys


class EventFilter(TextFilter):
    title = _("event id")
    parameter_name = "event"

    def narrow(self, request: HttpRequest, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        return rows.filter(event=number(text.removeprefix("#") or text))


class LaneFilter(TextFilter):
    title = _("lane")
    parameter_name = "lane"


class RetryAdmin(ListAdmin):
    """A list whose buttons act on one row, or on all that its filters match."""

    def routes_for(self, name: str, change: Callable[[QuerySet[Any]], int], message: Any) -> list[URLPattern]:
        def view(request: HttpRequest, id: int | None = None) -> HttpResponse:
            rows = (
                self.get_changelist_instance(request).queryset
                if id is None
                else self.model.objects.filter(pk=id)
            )
            row = None if id is None else rows.first()
            with transactions.atomic():
                count = change(rows.order_by())
                words = message.format(count=count)
                if count:
                    # Labelled by the list, as no page shows one such row.
                    self.log(request, None, words, label=row or self.opts.verbose_name_plural)
            return self.done(request, words, self.way_back(request))

        return [self.action(f"{name}/", view, f"{name}_all"), self.action(f"<int:id>/{name}/", view, name)]

    def way_back(self, request: HttpRequest) -> str:
        """To the page that held the button."""
        page = request.headers.get("Referer")
        return (
            page
            if page and url_has_allowed_host_and_scheme(page, request.get_host())
            else self.url("changelist")
        )

    def button_for_all(self, request: HttpRequest, label: object, name: str) -> str:
        if not may(request, "change", self.model):
            return ""
        return button(label, f"{self.url(f'{name}_all')}?{request.GET.urlencode()}")

    def link_events(self, request: HttpRequest, rows: list[Any]) -> None:
        events = Event.objects.only("type").in_bulk({row.event_id for row in rows if row.event_id})
        for row in rows:
            event = events.get(row.event_id)
            row.event_link = event and self.link(request, event, Event, event.pk)

    def link_owners(self, request: HttpRequest, rows: list[Any]) -> None:
        owners = people.by_id(row.user_id for row in rows)
        for row in rows:
            owner = owners.get(row.user_id)
            row.owner_link = owner and self.link(request, people.name_of(owner), InboxState, quote(owner.pk))

    @admin.display(description=pgettext_lazy("notifications", "Event"))
    def about(self, row: Any) -> str | None:
        return row.event_link

    @admin.display(description=_("User"))
    def owner(self, row: Any) -> str | None:
        return row.owner_link

    @admin.display(description=_("Action"))
    def buttons(self, row: Any) -> str:
        return row.button


class DeliveryAdmin(RetryAdmin):
    list_display = ("owner", "about", "destination", "outcome")
    list_filter = (DeliveryStateFilter, UserFilter, ChannelFilter, TenantFilter, LaneFilter, EventFilter)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            *self.routes_for("retry", outbox.retry, _("Queued again: {count}.")),
            *self.routes_for("try_now", outbox.try_now, _("Due now: {count}.")),
            self.action("resume/", self.resume, "resume"),
        ]

    def resume(self, request: HttpRequest) -> HttpResponse:
        name = arguments.label("lane", request.POST.get("lane", ""))
        with transactions.atomic():
            if lanes.resume(name):
                message = gettext("The lane is tried again now.")
                self.log(request, None, message, label=name)
            else:
                message = gettext("This lane is not paused.")
        return self.done(request, message, self.way_back(request))

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        self.link_owners(request, rows)
        self.link_events(request, rows)
        prepare_deliveries(self, request, rows)

    def bulk_action(self, request: HttpRequest) -> str:
        state = DeliveryStateFilter.chosen(request)
        if state in ("waiting", "retrying"):
            return self.button_for_all(request, _("Try all now"), "try_now")
        return self.button_for_all(request, _("Retry all"), "retry") if state == "failed" else ""

    @admin.display(description=_("Channel"))
    def destination(self, row: Delivery) -> str:
        where = " · ".join(filter(None, [row.device_name, row.tenant]))
        return format_html('{}<br><span class="quiet">{}</span>', row.lane, where)

    @admin.display(description=_("Outcome"))
    def outcome(self, row: Delivery) -> str:
        return render_to_string("admin/notifications/outcome.html", {"delivery": row})


def prepare_deliveries(page: BaseAdmin, request: HttpRequest, rows: list[Any]) -> None:
    """Give each its `paused_lane`, if that holds it up, and the `button` that can help it."""
    paused = Lane.objects.filter(paused_since__isnull=False).in_bulk({row.lane for row in rows})
    retriable = Delivery.objects.filter(outbox.RETRIABLE, sql.Among("id", [row.pk for row in rows]))
    retriable_ids, may_change = set(retriable.values_list("pk", flat=True)), may(request, "change", Delivery)
    for row in rows:
        row.paused_lane, row.button = row.due_at and paused.get(row.lane), ""
        # What waits for the user's own digest or quiet hours would only be put off again.
        is_held_up = row.state == Delivery.State.WAITING and (row.tried_at or row.paused_lane)
        if may_change and row.pk in retriable_ids:
            row.button = button(_("Retry"), page.url("retry", row.pk, model=Delivery))
        elif may_change and is_held_up:
            row.button = button(_("Try now"), page.url("try_now", row.pk, model=Delivery))


class BlockedAddressAdmin(RetryAdmin):
    list_display = ("address", "owner", "why", "since", "buttons")
    list_filter = (BlockedUserFilter, ChannelFilter)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            *self.routes_for("restore", restore_gone, _("Addresses restored: {count}.")),
        ]

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        self.link_owners(request, rows)
        for row in rows:
            offered = may(request, "change", self.model) and not row.type
            row.button = button(_("Restore"), self.url("restore", row.pk)) if offered else ""

    def bulk_action(self, request: HttpRequest) -> str:
        return self.button_for_all(request, _("Restore all"), "restore")

    @admin.display(description=_("Address"))
    def address(self, row: Any) -> str:
        return format_html('{}<br><span class="quiet">{}</span>', row.label, row.channel)

    @admin.display(description=_("Reason"))
    def why(self, row: Any) -> str:
        return gettext("Unsubscribed from {type}.").format(type=row.type) if row.type else row.reason

    @admin.display(description=_("Since"))
    def since(self, row: Any) -> Any:
        return row.created_at


def restore_gone(blocked: QuerySet[Any]) -> int:
    """Not those that have unsubscribed: that choice is their owner's."""
    return addresses.restore_all(blocked.filter(type=""))


class JobAdmin(RetryAdmin):
    list_display = ("work", "about", "last_error", "buttons")
    list_filter = (JobStateFilter, LaneFilter, EventFilter)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            *self.routes_for("retry", jobs.retry, _("Queued again: {count}.")),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("users", "excluded", "cursor")

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        self.link_events(request, rows)
        for row in rows:
            offered = may(request, "change", self.model) and row.due_at is None
            row.button = button(_("Retry"), self.url("retry", row.pk)) if offered else ""

    def bulk_action(self, request: HttpRequest) -> str:
        failed = JobStateFilter.chosen(request) == "failed"
        return self.button_for_all(request, _("Retry all"), "retry") if failed else ""

    @admin.display(description=pgettext_lazy("notifications", "Job"))
    def work(self, row: Any) -> str:
        return format_html('{}<br><span class="quiet">{}</span>', row.get_kind_display(), row.lane)

    @admin.display(description=_("Error"))
    def last_error(self, row: Any) -> str:
        attempts, time = _("Attempts"), shown_time(row.due_at or row.created_at)
        return format_html(
            '<code>{}</code><div class="quiet">{} · {}: {}</div>', row.error, time, attempts, row.attempts
        )
