"""Compose an announcement, see it and its number of recipients, try it on oneself, and send it."""

import json
import re
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.models import ADDITION, DELETION
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from notifications import conf
from notifications.admin import people, previews
from notifications.admin.base import BaseAdmin, may
from notifications.admin.events import logged
from notifications.db import host, transactions
from notifications.models import Event
from notifications.monitoring import health
from notifications.monitoring.isolation import Fault
from notifications.public.announcement import Announcement, members
from notifications.types import ids, tenants
from notifications.types.arguments import draft, safe_url
from notifications.types.errors import InvalidInput

MAX_NAMED_USERS = 100
MAX_LISTED_TENANTS = 200
REPEAT_AFTER = timedelta(hours=12)


def time_field(label: Any, help_text: Any) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local"})
    return forms.DateTimeField(label=label, help_text=help_text, required=False, widget=widget)


class AnnouncementForm(forms.Form):
    text = forms.CharField(label=_("Text"), max_length=1_000, widget=forms.Textarea({"rows": 2}))
    body = forms.CharField(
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
    tenant = forms.CharField(
        label=_("Tenant"),
        max_length=conf.MAX_KEY_LENGTH,
        required=False,
        help_text=_("Optional: it is then shown within this tenant only."),
    )
    send_at = time_field(_("Send at"), _("Optional: later than now, in the time zone {zone}."))
    expires_at = time_field(_("Expires"), _("Optional: it then leaves every inbox."))
    email = forms.BooleanField(label=_("Also send it by email"), required=False, label_suffix="")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        fields: Any = self.fields
        fields["send_at"].help_text = fields["send_at"].help_text.format(
            zone=timezone.get_current_timezone_name()
        )
        if not hasattr(get_user_model(), "groups"):
            del fields["group"]
            fields["to"].choices = [choice for choice in fields["to"].choices if choice[0] != "group"]
        if "email" not in Announcement.channels:
            del fields["email"]
        fields["tenant"].widget = tenant_widget()

    def clean_text(self) -> str:
        return "\n".join(self.cleaned_data["text"].splitlines())

    def clean_body(self) -> str:
        return "\n".join(self.cleaned_data["body"].splitlines())

    def clean_url(self) -> str:
        url = self.cleaned_data["url"]
        if url and not safe_url(url):
            raise forms.ValidationError(gettext("A link starts with https://, http:// or a single /."))
        return url

    def clean_tenant(self) -> Any:
        id = self.cleaned_data["tenant"]
        tenant = tenants.load(id) if id else None
        if id and tenant is None:
            raise forms.ValidationError(gettext("No tenant has this id."))
        return tenant

    def clean_send_at(self) -> datetime | None:
        return in_future(self.cleaned_data["send_at"])

    def clean_expires_at(self) -> datetime | None:
        expires_at, send_at = in_future(self.cleaned_data["expires_at"]), self.cleaned_data.get("send_at")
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
        names = list(
            dict.fromkeys(filter(None, map(str.strip, re.split("[,;\n]", self.cleaned_data["user"]))))
        )
        if not 0 < len(names) <= MAX_NAMED_USERS:
            message = gettext("Name from 1 to {limit} users. For more, use a group.")
            raise forms.ValidationError(message.format(limit=MAX_NAMED_USERS))
        found = {name: people.named(name) for name in names}
        unknown = gettext("{name}: no user has this login, email address or id.")
        ambiguous = gettext("{name} fits several users. Give the id or the exact login.")
        if wrong := [
            (ambiguous if fit else unknown).format(name=name) for name, fit in found.items() if len(fit) != 1
        ]:
            raise forms.ValidationError(wrong)
        return sorted({user for [user] in found.values()}, key=people.name_of)

    def clean(self) -> None:
        if not self.errors:
            try:
                self.event = Event(**draft(Announcement, self.options()).columns)
            except InvalidInput as error:
                self.add_error(error.field if error.field in self.fields else None, error.message)

    def options(self) -> Any:
        """The arguments of the send."""
        data = self.cleaned_data
        payload = {"text": data["text"], "body": data["body"], "url": data["url"] or None}
        payload |= {
            "email": bool(data.get("email")),
            **({"group": data["group"].pk} if data.get("group") else {}),
        }
        return {"payload": payload, **{name: data[name] for name in ("tenant", "send_at", "expires_at")}}

    def fingerprint(self) -> int:
        """Equal for the same announcement to the same people."""
        event, named = self.event, [user.pk for user in self.cleaned_data["user"]]
        times = self.cleaned_data["send_at"], event.expires_at
        return ids.fingerprint(json.dumps([event.payload, event.tenant_id, named, times], default=str))

    def audience_name(self) -> str:
        data = self.cleaned_data
        name = ", ".join(map(people.name_of, data["user"])) or str(data.get("group") or gettext("Everyone"))
        return f"{name} ({self.event.tenant_name})" if self.event.tenant_id else name

    def audience_size(self) -> int:
        data = self.cleaned_data
        found = host.only_active(members(data["group"].pk if data.get("group") else None))
        if data["user"]:
            found = found.filter(pk__in=[user.pk for user in data["user"]])
        if (
            data["tenant"] is not None
            and (in_tenant := tenants.configured().members(data["tenant"])) is not None
        ):
            found = found.filter(pk__in=in_tenant.values("pk"))
        return found.count()


def in_future(moment: datetime | None) -> datetime | None:
    if moment and moment <= timezone.now():
        raise forms.ValidationError(gettext("This time has passed."))
    return moment


def tenant_widget() -> forms.Widget:
    """A list where tenants are few, a box for the id where they are many, and nothing in a project without any."""
    if model := tenants.configured().model:
        rows = list(model._default_manager.all()[: MAX_LISTED_TENANTS + 1])
        if len(rows) <= MAX_LISTED_TENANTS:
            choices = sorted(((str(row.pk), str(row)) for row in rows), key=lambda choice: choice[1])
            return forms.Select(choices=[("", "---------"), *choices])
    has_tenants = conf.setting("TENANTS") or Event.objects.filter(tenant_id__isnull=False).exists()
    return forms.TextInput({"placeholder": _("id")}) if has_tenants else forms.HiddenInput()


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
        channels = [name for name in Announcement.channels if name != "email" or form.cleaned_data["email"]]
        preview = previews.of(Announcement, form.event, request.user, self.isolation, channels)
        return self.render(
            request,
            "announcement_preview",
            title=gettext("Preview"),
            form=form,
            token=form.fingerprint(),
            audience=form.audience_name(),
            count=form.audience_size(),
            fault=preview if isinstance(preview, Fault) else None,
            preview=None if isinstance(preview, Fault) else preview,
        )

    def send_test(self, request: HttpRequest, form: AnnouncementForm) -> None:
        """At once, and in no tenant, since staff are seldom members."""
        message = gettext("A test was sent to you alone.")
        with transactions.atomic():
            Announcement.send(request.user, payload=form.options()["payload"])  # type: ignore[arg-type]
            self.log(request, None, message, label=Truncator(form.cleaned_data["text"]).chars(100))
        self.report(request, message)

    def send(self, request: HttpRequest, form: AnnouncementForm) -> HttpResponse:
        options, named = form.options(), form.cleaned_data["user"]
        with transactions.atomic():
            transactions.lock(form.fingerprint())
            key, earlier = key_for(form)
            if not earlier:
                Announcement.send(named, key=key, **options) if named else Announcement.publish(
                    key=key, **options
                )
                message = gettext("Announced to: {audience}.").format(audience=form.audience_name())
                self.log(
                    request,
                    event_with(key, form),
                    message,
                    label=Truncator(form.cleaned_data["text"]).chars(100),
                    flag=ADDITION,
                )
        event = event_with(key, form)
        if earlier:
            self.message_user(request, gettext("This announcement was already sent."), messages.WARNING)
        elif event is None:
            self.message_user(
                request, gettext("It reached nobody: every recipient was skipped."), messages.WARNING
            )
        else:
            later = gettext("The announcement is scheduled.")
            self.report(request, later if event.scheduled else gettext("The announcement is on its way."))
        if event and may(request, "view", Event):
            return HttpResponseRedirect(self.url("change", event.pk, model=Event))
        return HttpResponseRedirect(self.url("changelist"))

    def report(self, request: HttpRequest, success: str) -> None:
        if health.worker_alive():
            self.message_user(request, success)
        else:
            warning = gettext(
                "It is stored, but no worker is running. Whatever needs one waits until it starts."
            )
            self.message_user(request, warning, messages.WARNING)


def key_for(form: AnnouncementForm) -> tuple[str, bool]:
    """The key to send with, and whether it has been sent with that key already.

    The key comes from the content, because the browser's Back button fetches a new form. The same announcement
    can be sent again once it is withdrawn, or after some hours.
    """
    for repeat in count(1):
        key = f"{form.fingerprint():x}-{repeat}"
        event = event_with(key, form)
        if event is None:
            return key, False
        if event.created_at > timezone.now() - REPEAT_AFTER and not logged([event], DELETION):
            break
    return key, True


def event_with(key: str, form: AnnouncementForm) -> Event | None:
    return Event.objects.filter(slot=ids.slot_for(Announcement.name, None, key, form.event.tenant_id)).first()
