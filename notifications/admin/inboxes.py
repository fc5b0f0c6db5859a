"""Find a user, and see their inbox, addresses, devices and choices, and what became of each notification."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.contrib.admin.utils import quote
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.dates import WEEKDAYS
from django.utils.translation import gettext as _

from notifications.admin import people
from notifications.admin.base import BaseAdmin, NotStored, may, newest, typed
from notifications.admin.deliveries import event_links, keys_of, outside_inboxes, prepare_deliveries
from notifications.db import host, sql, transactions
from notifications.inbox import counts, listing
from notifications.models import (
    HELD,
    LIVE,
    Answer,
    BlockedAddress,
    Delivery,
    Device,
    Event,
    InboxState,
    Mute,
    Notification,
    Preference,
    TenantCount,
)
from notifications.monitoring import render_check
from notifications.public.inbox import Inbox
from notifications.types import ids

CHOICES_SHOWN = 200
ADDRESSED_SHOWN = 10


class InboxAdmin(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.find, "changelist"),
            self.route("<key>/", self.inbox, "change"),
            self.route("<object_id>/history/", self.history_view, "history"),
            self.route("<key>/<uuid:id>/", self.notification, "notification"),
            self.action("<key>/recount/", self.recount, "recount"),
        ]

    def find(self, request: HttpRequest) -> HttpResponse:
        query = typed(request, "q")
        found = people.search(query, self.list_per_page)
        inboxes = InboxState.objects.in_bulk([user.pk for user in found])
        rows = [
            (user, host.address_of(user), people.other_addresses(user), inboxes.get(user.pk))
            for user in found
        ]
        return self.render(request, "inboxes", query=query, rows=rows, more=len(rows) == self.list_per_page)

    def inbox(self, request: HttpRequest, key: str) -> HttpResponse:
        inbox, size = Inbox(people.in_url(key)), self.list_per_page
        found = listing.held(inbox.key, listing.position_of(request.GET.get("before")), size + 1)
        settings = inbox.settings()
        weekday = settings.digest.weekday if settings.digest else None
        devices = Device.objects.filter(user=inbox.key).order_by("-seen_at")
        mutes = Mute.objects.filter(Q(until=None) | Q(until__gt=timezone.now()), user=inbox.key)
        by_tenant = TenantCount.objects.filter(user=inbox.key, unread_count__gt=0).order_by("-unread_count")
        return self.render(
            request,
            "inbox",
            title=title_of(inbox),
            owner=inbox.user,
            is_active=host.active_users().filter(pk=inbox.user.pk).exists(),
            address=host.address_of(inbox.user),
            other_addresses=people.other_addresses(inbox.user),
            gone=BlockedAddress.objects.filter(key__in=keys_of(inbox.user), type="").order_by("pk"),
            addressed=self.addressed(request, inbox.user),
            addressed_shown=ADDRESSED_SHOWN,
            badge=inbox.badge(),
            by_tenant=by_tenant[:CHOICES_SHOWN],
            miscounted=counts.miscounted([inbox.key]).get(inbox.key),
            rows=self.described(inbox, [row.slot for row in found[:size]]),
            older=str(found[size - 1].position) if len(found) > size else None,
            # Field by field, so that no template can reach an endpoint, a token or a key.
            devices=[(one.name, one.platform, one.redacted, one.created_at, one.seen_at) for one in devices],
            preferences=Preference.objects.filter(user=inbox.key).order_by("type", "pk")[:CHOICES_SHOWN],
            mutes=mutes.order_by("-pk")[:CHOICES_SHOWN],
            choices_shown=CHOICES_SHOWN,
            settings=settings.as_json(),
            digest_day=None if weekday is None else WEEKDAYS[weekday],
            may_recount=may(request, "change", InboxState),
        )

    def addressed(self, request: HttpRequest, user: Any) -> list[Any]:
        """Load the newest deliveries that concern a user but belong to no notification, each with its `about`."""
        rows: list[Any] = newest(Delivery.objects.filter(outside_inboxes([user])), ADDRESSED_SHOWN)
        prepare_deliveries(self, request, rows)
        events = event_links(self, request, rows)
        for row in rows:
            row.about = events.get(row.event_id)
        return rows

    def described(self, inbox: Inbox, slots: list[int]) -> list[Any]:
        """Load the notifications in these slots, each with its public `id`, `rendered` event and `deliveries`."""
        in_slots = Q(sql.Among("slot", slots), user=inbox.key)
        # Given a filter on the state or an order, a planner may walk the whole inbox.
        rows: list[Any] = [row for row in Notification.objects.filter(in_slots) if row.state in HELD]
        rows.sort(key=lambda row: -row.position)
        events = Event.objects.filter(sql.Among("id", {row.event_id for row in rows})).order_by("-pk")
        rendered = render_check.render(list(events))
        deliveries = defaultdict(list)
        for delivery in Delivery.objects.filter(in_slots).order_by("pk"):
            deliveries[delivery.slot, delivery.born].append(delivery)
        for row in rows:
            row.id = ids.notification_id(inbox.key, row.slot, row.born)
            row.rendered, row.deliveries = rendered.get(row.event_id), deliveries[row.slot, row.born]
        return rows

    def notification(self, request: HttpRequest, key: str, id: UUID) -> HttpResponse:
        """Show a notification, also a deleted or retracted one, whose deliveries say why they never left."""
        inbox = Inbox(people.in_url(key))
        row = next((row for row in self.described(inbox, [ids.slot_of(id)]) if row.id == id), None)
        if row is None:
            message = _("This notification is not stored. It was replaced or removed.")
            raise NotStored(message, self.url("change", quote(inbox.user.pk)))
        prepare_deliveries(self, request, row.deliveries)
        event = row.rendered and row.rendered.event
        return self.render(
            request,
            "notification",
            title=_("Notification for {user}").format(user=people.name_of(inbox.user)),
            owner=inbox.user,
            row=row,
            event=event,
            event_link=event and self.link(request, event, Event, event.pk),
            answer=row.answer_id and Answer.objects.filter(pk=row.answer_id).first(),
            explanations=inbox.explain(id) if row.state in LIVE else [],
            may_retract=event and row.state in LIVE and may(request, "delete", Event),
        )

    def recount(self, request: HttpRequest, key: str) -> HttpResponse:
        inbox = Inbox(people.in_url(key))
        with transactions.atomic():
            if counts.recount([inbox.key]):
                message = _("Recounted: the count was wrong, and is corrected.")
            else:
                message = _("Recounted: the count was right.")
            self.log(request, InboxState(user_id=inbox.user.pk), message, title_of(inbox))
        return self.done(request, message, self.url("change", quote(inbox.user.pk)))

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        """Make up the row for the history page, since a user who was never notified has none."""
        user = people.with_key(object_id)
        return user and InboxState(user_id=user.pk)


def title_of(inbox: Inbox) -> str:
    return _("Inbox of {user}").format(user=people.name_of(inbox.user))
