"""Compose an announcement, see it and its number of recipients, try it on oneself, and send it."""

import json
import re
import secrets
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.models import ADDITION
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from notifications.admin import people
from notifications.admin.base import BaseAdmin, may
from notifications.admin.fields import LinesField, TenantField, tenant_widget
from notifications.admin.previews import show
from notifications.db import host, transactions
from notifications.inbox import retracting, wordings
from notifications.models import Event
from notifications.monitoring import health
from notifications.public.announcement import Announcement, members
from notifications.types import ids, tenants
from notifications.types.arguments import draft
from notifications.types.errors import InvalidInput
from notifications.types.text import safe_url

MAX_NAMED_USERS = 100
BETWEEN_NAMES = re.compile(r"[,;\n]|\s(?=@)")  # A space may be part of a name, but not in "@amy @bob".
REPEAT_AFTER = timedelta(hours=12)


def in_future(moment: datetime) -> None:
    if moment <= timezone.now():
        raise forms.ValidationError(gettext("This time has passed."))


def time_field(label: Any, help_text: Any) -> forms.DateTimeField:
    field = partial(forms.DateTimeField, required=False, validators=[in_future])
    return field(label=label, help_text=help_text, widget=forms.DateTimeInput({"type": "datetime-local"}))


class AnnouncementForm(forms.Form):
    text = LinesField(label=_("Text"), max_length=1_000, widget=forms.Textarea({"rows": 2}))
    body = LinesField(
        label=_("Body"),
        max_length=5_000,
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text=_("Optional: a longer text beneath it."),
    )
    url = forms.CharField(
        label=_("Link"), max_length=2_000, required=False, help_text=_("Optional: where it leads.")
    )
    to = forms.ChoiceField(
        label=_("To"),
        choices={"user": _("Named users"), "group": _("A group"), "everyone": _("Everyone")},
        initial="user",
        widget=forms.RadioSelect,
    )
    user = forms.CharField(
        label=_("Users"),
        max_length=25_000,
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text=_("Logins, email addresses or ids, with commas or one to a line."),
    )
    group = forms.ModelChoiceField(Group.objects.order_by("name"), label=_("Group"), required=False)
    tenant = TenantField(help_text=_("Optional: it is then shown within this tenant only."))
    send_at = time_field(_("Send at"), _("Optional: later than now, in the time zone {zone}."))
    expires_at = time_field(_("Expires"), _("Optional: it then leaves every inbox."))
    email = forms.BooleanField(label=_("Also send it by email"), required=False, label_suffix="")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        zone = timezone.get_current_timezone_name()
        fields["send_at"].help_text = fields["send_at"].help_text.format(zone=zone)
        if not hasattr(get_user_model(), "groups"):
            del fields["group"]
            fields["to"].choices = [choice for choice in fields["to"].choices if choice[0] != "group"]
        if "email" not in Announcement.channels:
            del fields["email"]
        fields["tenant"].widget = tenant_widget()

    def clean_url(self) -> str:
        url = self.cleaned_data["url"]
        if url and not safe_url(url):
            raise forms.ValidationError(gettext("A link starts with https://, http:// or a single /."))
        return url

    def clean_expires_at(self) -> datetime | None:
        expires_at, send_at = self.cleaned_data["expires_at"], self.cleaned_data.get("send_at")
        if expires_at and send_at and expires_at <= send_at:
            raise forms.ValidationError(gettext("It would expire before it is sent."))
        return expires_at

    def clean_group(self) -> Group | None:
        if self.cleaned_data.get("to") != "group":
            return None
        if not self.cleaned_data["group"]:
            raise forms.ValidationError(gettext("Choose a group."))
        return self.cleaned_data["group"]

    def clean_user(self) -> list[Any]:
        if self.cleaned_data.get("to") != "user":
            return []
        names = dict.fromkeys(filter(None, map(str.strip, BETWEEN_NAMES.split(self.cleaned_data["user"]))))
        if not 0 < len(names) <= MAX_NAMED_USERS:
            message = gettext("Name from 1 to {limit} users. For more, use a group.")
            raise forms.ValidationError(message.format(limit=MAX_NAMED_USERS))
        found = {name: people.named(name) for name in names}
        unknown = gettext("{name}: no user has this login, email address or id.")
        ambiguous = gettext("{name} fits several users. Give the id or the exact login.")
        wrong = {name: ambiguous if users else unknown for name, users in found.items() if len(users) != 1}
        if wrong:
            raise forms.ValidationError([message.format(name=name) for name, message in wrong.items()])
        return sorted({user for [user] in found.values()}, key=people.name_of)

    def clean(self) -> None:
        if not self.errors:
            try:
                self.event = Event(**draft(Announcement, self.options()).columns)
            except InvalidInput as error:
                self.add_error(error.field if error.field in self.fields else None, error.message)

    def options(self) -> Any:
        """Make the arguments of the send."""
        data = self.cleaned_data
        payload = {"text": data["text"], "body": data["body"], "url": data["url"] or None}
        payload["email"] = data.get("email", False)
        if data.get("group"):
            payload["group"] = data["group"].pk
        return {"payload": payload, **{name: data[name] for name in ("tenant", "send_at", "expires_at")}}

    def fingerprint(self) -> int:
        """Hash the announcement and its audience."""
        event, named = self.event, [user.pk for user in self.cleaned_data["user"]]
        times = self.cleaned_data["send_at"], event.expires_at
        return ids.fingerprint(json.dumps([event.payload, event.tenant_id, named, times], default=str))

    def new_key(self) -> str:
        return f"{self.fingerprint():x}-{secrets.token_hex(4)}"

    def sent_before(self) -> Event | None:
        """Find the same announcement, if it went out in the last hours and still stands.

        It is known by its content, because the browser's Back button fetches a new form.
        """
        recent = Event.objects.filter(type=Announcement.name, created_at__gt=timezone.now() - REPEAT_AFTER)
        same = recent.filter(key__startswith=f"{self.fingerprint():x}-")
        return Event.objects.filter(pk__in=retracting.standing(same)).first()

    def summary(self) -> str:
        return Truncator(self.cleaned_data["text"]).chars(100)

    def audience_name(self) -> str:
        data = self.cleaned_data
        name = ", ".join(map(people.name_of, data["user"])) or str(data.get("group") or gettext("Everyone"))
        return f"{name} ({self.event.tenant_name})" if self.event.tenant_id else name

    def audience_size(self) -> int:
        data = self.cleaned_data
        found = host.only_active(members(data["group"].pk if data.get("group") else None))
        if data["user"]:
            found = found.filter(pk__in=[user.pk for user in data["user"]])
        in_tenant = None if data["tenant"] is None else tenants.configured().members(data["tenant"])
        if in_tenant is not None:
            found = found.filter(pk__in=in_tenant.values("pk"))
        return found.count()


def sent_with(key: str, tenant_id: str | None = None) -> Event | None:
    return Event.objects.filter(slot=ids.slot_for(Announcement.name, None, key, tenant_id)).first()


class AnnouncementAdmin(BaseAdmin):
    entry_permission = "add"

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.compose, "changelist", needs="add", methods="GET HEAD POST")]

    def compose(self, request: HttpRequest) -> HttpResponse:
        form = AnnouncementForm(request.POST or None)
        if not form.is_valid() or "edit" in request.POST:
            return self.render(request, "announcement", form=form, type_name=Announcement.name)
        if "test" in request.POST:
            self.send_test(request, form)
        elif request.POST.get("token"):  # Only the preview's form has one, so nothing goes unseen.
            return self.send(request, form)
        return self.render(
            request,
            "announcement_preview",
            title=gettext("Preview"),
            form=form,
            token=form.fingerprint(),
            audience=form.audience_name(),
            count=form.audience_size(),
            shown=show(Announcement, form.event, request.user, None, wordings.current()),
        )

    def send_test(self, request: HttpRequest, form: AnnouncementForm) -> None:
        """Send it to its author now, and in no tenant, since staff are seldom members."""
        message, key = gettext("A test was sent to you alone."), f"test-{form.new_key()}"
        with transactions.atomic():
            Announcement.send(request.user, key=key, payload=form.options()["payload"])  # type: ignore[arg-type]
            self.log(request, None, message, form.summary())
        self.report(request, sent_with(key), message)

    def send(self, request: HttpRequest, form: AnnouncementForm) -> HttpResponse:
        options, named, key = form.options(), form.cleaned_data["user"], form.new_key()
        with transactions.atomic():
            transactions.lock(form.fingerprint())
            event = earlier = form.sent_before()
            if not earlier:
                send = partial(Announcement.send, named) if named else Announcement.publish
                send(key=key, **options)
                event = sent_with(key, form.event.tenant_id)
                message = gettext("Announced to: {audience}.").format(audience=form.audience_name())
                self.log(request, event, message, form.summary(), ADDITION)
        if earlier:
            messages.warning(request, gettext("This announcement was already sent."))
        else:
            now, later = gettext("The announcement is on its way."), gettext("The announcement is scheduled.")
            self.report(request, event, later if form.event.scheduled else now)
        if event and may(request, "view", Event):
            return HttpResponseRedirect(self.url("change", event.pk, model=Event))
        return HttpResponseRedirect(self.url("changelist"))

    def report(self, request: HttpRequest, event: Event | None, success: str) -> None:
        stalled = gettext("It is stored, but no worker is running. Whatever needs one waits until it starts.")
        if not (event and retracting.standing(Event.objects.filter(pk=event.pk))):
            messages.warning(request, gettext("It reached nobody: every recipient was skipped."))
        elif health.worker_alive():
            messages.info(request, success)
        else:
            messages.warning(request, stalled)
