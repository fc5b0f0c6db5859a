"""What was sent, to whom, how far its fan-out has come, and taking it back."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.contrib.admin.models import ADDITION, CHANGE, DELETION, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import Count, Exists, Func, IntegerField, OuterRef, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from notifications.admin import people
from notifications.admin.base import ListAdmin, NotStored, filter_by, may, shown_time, two_lines, typed
from notifications.api.background import never_extends_session
from notifications.db import host, sql, transactions
from notifications.inbox import retracting
from notifications.models import Delivery, Event, Job, Notification, Retraction, State
from notifications.monitoring import render_check, statistics
from notifications.public.announcement import Announcement
from notifications.types import ids, registry

NAMES_SHOWN = 30
# Counting stops at these, so that the pages stay quick in full tables.
COUNTED_IN_LISTS = 1_000
COUNTED_IN_EACH_STATE = 250_000


def with_key(request: HttpRequest, key: str) -> Q:
    """Match a key. It is indexed only together with its type and tenant, so the recent events are searched too."""
    tenant = typed(request, "tenant") or None
    slots = [ids.slot_for(one.name, one.priority_group, key, tenant) for one in registry.declared.values()]
    recent = render_check.recent_events().filter(key=key).values_list("slot", flat=True)
    return Q(sql.Among("slot", {*slots, *recent}), key=key)


class EventAdmin(ListAdmin):
    columns = {"text": _("Text"), "type": _("Type"), "inboxes": _("Inboxes"), "status": _("Fan-out")}
    list_filter = (
        filter_by("key", pgettext_lazy("notifications", "key"), with_key),
        filter_by("tenant", _("tenant id"), lambda request, text: Q(tenant_id=text)),
        filter_by("type", _("type"), options=lambda: sorted(registry.declared)),
    )

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("<int:id>/", self.event, "change"),
            self.route("<int:id>/progress/", never_extends_session(self.progress), "progress"),
            self.route("<object_id>/history/", self.history_view, "history"),
            self.action("<int:id>/retract/", self.retract, "retract", needs="delete"),
        ]

    def cells(self, request: HttpRequest, rows: list[Any]) -> Iterator[Sequence[object]]:
        rendered, progress = render_check.render(rows), progress_of(rows)
        for row in rows:
            item, fault, one = rendered[row.pk].item, rendered[row.pk].fault, progress[row.pk]
            text = self.link(request, (item and Truncator(item.text).chars(140)) or row, Event, row.pk)
            if fault:
                text = format_html('{} <span class="tag bad">{}</span>', text, fault.label)
            reached = f"{COUNTED_IN_LISTS}+" if one.reached > COUNTED_IN_LISTS else str(one.reached)
            yield (
                two_lines(text, shown_time(row.created_at)),
                two_lines(row.type, row.tenant_name),
                format_html('<span data-label="{}">{}</span>', self.columns["inboxes"], reached),
                render_to_string("admin/notifications/status.html", {"progress": one}),
            )

    def stored(self, id: int) -> Event:
        if event := Event.objects.filter(pk=id).first():
            return event
        message = gettext(
            "Event #{id} is not stored. It reached nobody, was updated by a later one, or was removed."
        )
        raise NotStored(message.format(id=id), self.url("changelist"))

    def event(self, request: HttpRequest, id: int) -> HttpResponse:
        event = self.stored(id)
        return self.render(
            request,
            "event",
            title=str(event),
            rendered=render_check.render([event])[event.pk],
            # An announcement's payload only repeats what the page says in words.
            payload=None if event.type == Announcement.name else indented(event.payload),
            announced=logged([event], ADDITION).get(id),
            **self.progress_context(request, event),
        )

    def progress(self, request: HttpRequest, id: int) -> HttpResponse:
        """Render the part of an event's page that admin.js keeps up to date."""
        event = get_object_or_404(Event, pk=id)
        return self.render(request, "progress", **self.progress_context(request, event))

    def progress_context(self, request: HttpRequest, event: Event) -> dict[str, Any]:
        progress, states = progress_of([event])[event.pk], count_states(event)
        (waiting, listing), names = count_waiting(event), self.recipients(request, event)
        limit = statistics.rows_at_once()
        outcomes = Counter(Delivery.objects.filter(event=event).values_list("channel", "state")[:limit])
        unsent = any(
            state in (Delivery.State.WAITING, Delivery.State.SENDING) for _channel, state in outcomes
        )
        return {
            "event": event,
            "progress": progress,
            "may_retract": may(request, "delete", Event) and progress.standing,
            "live": progress.under_way or unsent,
            "needs_worker": progress.jobs or progress.retracting or unsent,
            "states": states.items(),
            "reached": sum(states.values()),
            "capped": COUNTED_IN_EACH_STATE in states.values(),
            "known": sum(states.values()) + waiting,
            "listing": listing,
            "names": names[:NAMES_SHOWN],
            "more_names": len(names) > NAMES_SHOWN,
            "outcomes": [(name, Delivery.State(state), n) for (name, state), n in sorted(outcomes.items())],
            "sampled": limit if outcomes.total() == limit else None,
        }

    def recipients(self, request: HttpRequest, event: Event) -> list[str]:
        """Name some of those who have the event or are about to get it. A bare address is cut short."""
        holders = Notification.objects.filter(event=event).order_by("state").values_list("user", flat=True)
        keys = list(holders[: NAMES_SHOWN + 1])
        if job := Job.objects.filter(event=event, kind=Job.Kind.SEND).order_by("pk").first():
            keys += host.primary_keys(host.split(job.users)[0][: NAMES_SHOWN + 1])
        users = sorted(people.everyone().filter(pk__in=keys), key=people.name_of)
        deliveries = Delivery.objects.filter(event=event).values_list("user", "label")
        bare = [label for user, label in deliveries[:COUNTED_IN_LISTS] if user is None]
        return [self.link_to_inbox(request, user) for user in users] + bare

    def retract(self, request: HttpRequest, id: int) -> HttpResponse:
        """Retract an event from everyone, or from the one user that the form names."""
        event = self.stored(id)
        user = people.in_url(request.POST["user"]) if "user" in request.POST else None
        if not retracting.standing(Event.objects.filter(pk=id)):
            message = gettext("There is nothing left to withdraw.")
            return self.done(request, message, self.url("change", id))
        with transactions.atomic():
            if user:
                retracting.retract_events([id], [host.key(user.pk)])
                message = gettext("Retracted from {user}.").format(user=people.name_of(user))
            else:
                retracting.retract_events([id])
                message = gettext("Retracted from everyone.")
            self.log(request, event, message, flag=CHANGE if user else DELETION)
        return self.done(request, message, self.url("change", id))


def logged(events: Collection[Event], flag: int) -> dict[int, LogEntry]:
    """Find each event's history entry for announcing it (ADDITION), or for withdrawing it from all (DELETION)."""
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


@dataclass
class Progress:
    """How far an event has come."""

    scheduled: bool
    expired: bool
    standing: bool  # somebody has it or is yet to get it
    retracting: bool
    withdrawal: LogEntry | None  # tells who withdrew it, if that was done here and the history is kept
    retracted: bool  # it no longer stands, and was taken from somebody whom it had reached
    reached: int = 0  # inboxes, counted up to one more than COUNTED_IN_LISTS
    jobs: int = 0
    failed_jobs: int = 0

    @property
    def under_way(self) -> bool:
        return self.retracting or (self.jobs > self.failed_jobs and not self.scheduled)


def progress_of(events: Collection[Event]) -> dict[int, Progress]:
    now, event_ids, withdrawals = timezone.now(), [event.pk for event in events], logged(events, DELETION)
    of_events = sql.Among("event", event_ids)
    standing = retracting.standing(Event.objects.filter(sql.Among("id", event_ids)))
    held = Notification.objects.filter(event=OuterRef("pk"), state=State.RETRACTED)
    bare = Delivery.objects.filter(event=OuterRef("pk"), slot=OuterRef("slot"), user=None)
    ended = Event.objects.filter(sql.Among("id", set(event_ids) - standing))
    retracted = set(ended.filter(Exists(held) | Exists(bare)).values_list("pk", flat=True))
    in_retraction = set(Retraction.objects.filter(of_events).values_list("event", flat=True))
    found = {
        event.pk: Progress(
            scheduled=event.scheduled and event.created_at > now,
            expired=bool(event.expires_at and event.expires_at <= now),
            standing=event.pk in standing,
            retracting=event.pk in in_retraction,
            withdrawal=withdrawals.get(event.pk),
            retracted=event.pk in retracted,
        )
        for event in events
    }
    jobs = Job.objects.filter(of_events).values_list("event")
    for id, total, failed in jobs.annotate(total=Count("pk"), failed=Count("pk", filter=Q(due_at=None))):
        found[id].jobs, found[id].failed_jobs = total, failed
    # Raw SQL, as the ORM cannot stop a count at a limit for each row.
    where, packed = sql.among("e.id", event_ids, "bigint")
    rows = "SELECT state FROM belfry_notification n WHERE n.event_id = e.id ORDER BY n.state"
    for id, reached in sql.run(
        f"""SELECT e.id, (SELECT count(*) FROM ({rows} LIMIT {COUNTED_IN_LISTS + 1}) part)
            FROM belfry_event e WHERE {where}""",
        [packed],
    ):
        found[id].reached = reached
    return found


def count_states(event: Event) -> dict[State, int]:
    counts = [
        f"""(SELECT count(*) FROM (SELECT 1 FROM belfry_notification WHERE event_id = %s AND state = {state:d}
                                   ORDER BY event_id, state LIMIT {COUNTED_IN_EACH_STATE}) part)"""
        for state in State
    ]
    [found] = sql.run(f"SELECT {', '.join(counts)}", [event.pk] * len(counts))
    return {state: count for state, count in zip(State, found, strict=True) if count}


def count_waiting(event: Event) -> tuple[int, bool]:
    """Count the recipients who wait in jobs, and say whether the audience is still being listed."""
    length = f"json_array_length(%(expressions)s{'::json' if sql.is_postgresql() else ''})"
    found = Job.objects.filter(event=event).aggregate(
        waiting=Sum(Func("users", template=length, output_field=IntegerField()), default=0),
        listing=Count("pk", filter=Q(kind=Job.Kind.PUBLISH)),
    )
    return found["waiting"], bool(found["listing"])
