"""What was sent, to whom, how far its fan-out has come, and taking it back."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.contrib.admin.models import ADDITION, CHANGE, DELETION, LogEntry
from django.contrib.admin.utils import quote
from django.contrib.contenttypes.models import ContentType
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from notifications.admin import people
from notifications.admin.base import ChoiceFilter, ListAdmin, TenantFilter, TextFilter, may, shown_time, typed
from notifications.db import host, transactions
from notifications.inbox import retracting
from notifications.models import Delivery, Event, InboxState, Job, Notification
from notifications.monitoring import health, inspecting, render_check
from notifications.public.announcement import Announcement
from notifications.types import registry

NAMES_SHOWN = 30


class TypeFilter(ChoiceFilter):
    title = _("type")
    parameter_name = "type"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(name, name) for name in sorted(registry.declared)]


class KeyFilter(TextFilter):
    title = pgettext_lazy("notifications", "key")
    parameter_name = "key"

    def narrow(self, request: HttpRequest, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        return inspecting.with_key(rows, text, typed(request, "tenant") or None)


class EventTenantFilter(TenantFilter):
    def narrow(self, request: HttpRequest, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        return rows.filter(tenant_id=text)


class EventAdmin(ListAdmin):
    list_display = ("text", "type_and_tenant", "inboxes", "status")
    list_filter = (KeyFilter, EventTenantFilter, TypeFilter)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("<int:id>/", self.event, "change"),
            self.route("<int:id>/progress/", self.progress, "progress"),
            self.route("<object_id>/history/", self.history_view, "history"),
            self.action("<int:id>/retract/", self.retract, "retract", needs="delete"),
        ]

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        rendered, progress = render_check.render(rows, self.isolation), inspecting.progress(rows)
        withdrawals = logged(rows, DELETION)
        for row in rows:
            row.rendered, row.progress = rendered[row.pk], progress[row.pk]
            row.withdrawal = withdrawals.get(row.pk)

    @admin.display(description=_("Text"))
    def text(self, row: Any) -> str:
        item, fault = row.rendered.item, row.rendered.fault
        return format_html(
            '<a href="{}">{}</a> {}<div class="quiet">{}</div>',
            self.url("change", row.pk),
            (item and Truncator(item.text).chars(140)) or row,
            format_html('<span class="tag bad">{}</span>', fault.label) if fault else "",
            shown_time(row.created_at),
        )

    @admin.display(description=_("Type"))
    def type_and_tenant(self, row: Event) -> str:
        return format_html('{}<br><span class="quiet">{}</span>', row.type, row.tenant_name or "")

    @admin.display(description=_("Inboxes"))
    def inboxes(self, row: Any) -> str:
        return f"{row.progress.reached}{'+' * row.progress.capped}"

    @admin.display(description=_("Fan-out"))
    def status(self, row: Any) -> str:
        context = {"progress": row.progress, "withdrawal": row.withdrawal}
        return render_to_string("admin/notifications/status.html", context)

    def event(self, request: HttpRequest, id: int) -> HttpResponse:
        event = get_object_or_404(Event, pk=id)
        # An announcement's payload only repeats what the page says in words.
        payload = None if event.type == Announcement.name else indented(event.payload)
        return self.render(
            request,
            "event",
            title=str(event),
            rendered=render_check.render([event], self.isolation)[event.pk],
            payload=payload,
            announced=logged([event], ADDITION).get(event.pk),
            **self.progress_context(request, event),
        )

    def progress(self, request: HttpRequest, id: int) -> HttpResponse:
        """The part of an event's page that admin.js keeps up to date."""
        return self.render(
            request, "progress", **self.progress_context(request, get_object_or_404(Event, pk=id))
        )

    def progress_context(self, request: HttpRequest, event: Event) -> dict[str, Any]:
        progress, states = inspecting.progress([event])[event.pk], inspecting.states_of(event)
        waiting, listing = inspecting.still_to_reach(event)
        outcomes, reached = inspecting.outcomes_of(event), sum(states.values())
        counted, names = sum(count for *_place, count in outcomes), self.recipients(request, event)
        withdrawal = logged([event], DELETION).get(event.pk)
        unsent = any(
            state in (Delivery.State.WAITING, Delivery.State.SENDING) for _channel, state, _ in outcomes
        )
        return {
            "event": event,
            "progress": progress,
            "withdrawal": withdrawal,
            "may_retract": may(request, "delete", Event) and not (withdrawal or progress.retracted),
            "live": progress.under_way or unsent,
            "no_worker": (progress.jobs or progress.retracting or unsent) and not health.worker_alive(),
            "states": states.items(),
            "reached": reached,
            "capped": inspecting.COUNTED_IN_EACH_STATE in states.values(),
            "known": reached + waiting,
            "listing": listing,
            "names": names[:NAMES_SHOWN],
            "more_names": len(names) > NAMES_SHOWN,
            "outcomes": outcomes,
            "sampled": counted if counted == inspecting.DELIVERIES_COUNTED else None,
        }

    def recipients(self, request: HttpRequest, event: Event) -> list[str]:
        """Some of those who have it or are about to get it. A bare address is cut short."""
        limit = NAMES_SHOWN + 1
        ids = list(
            Notification.objects.filter(event=event).order_by("state").values_list("user", flat=True)[:limit]
        )
        if job := Job.objects.filter(event=event, kind=Job.Kind.SEND).order_by("pk").first():
            ids += host.primary_keys(host.split(job.users)[0][:limit])
        found = sorted(people.by_id(ids).values(), key=people.name_of)
        bare = Delivery.objects.filter(event=event).values_list("user", "device_name")[:1_000]
        return [
            *(self.link(request, people.name_of(user), InboxState, quote(user.pk)) for user in found),
            *(label for user, label in bare if user is None),
        ]

    def retract(self, request: HttpRequest, id: int) -> HttpResponse:
        """From everyone, or from the one user that the form names."""
        event = get_object_or_404(Event, pk=id)
        user = people.in_url(request.POST["user"]) if "user" in request.POST else None
        if logged([event], DELETION):
            return self.done(request, gettext("This was already withdrawn."), self.url("change", event.pk))
        with transactions.atomic():
            if user:
                retracting.retract_events([event.pk], [host.key(user.pk)])
                message = gettext("Retracted from {user}.").format(user=people.name_of(user))
            else:
                retracting.retract_events([event.pk])
                message = gettext("Retracted from everyone.")
            self.log(request, event, message, flag=CHANGE if user else DELETION)
        return self.done(request, message, self.url("change", event.pk))


def logged(events: Collection[Event], flag: int) -> dict[int, LogEntry]:
    """By event, the history's entry for announcing it (ADDITION) or for withdrawing it from everyone (DELETION)."""
    entries = LogEntry.objects.filter(
        content_type=ContentType.objects.get_for_model(Event),
        object_id__in=[str(event.pk) for event in events],
        action_flag=flag,
    )
    return {int(entry.object_id or 0): entry for entry in entries.select_related("user")}


def indented(payload: str) -> str:
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(payload), indent=2, ensure_ascii=False)
    return payload
