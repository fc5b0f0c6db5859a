"""Previews a type for staff, in a language and a tenant of their choice: its latest event, or a made-up one."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone, translation
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from notifications.admin.base import may, newest
from notifications.admin.fields import TenantField, tenant_widget
from notifications.delivery import previews
from notifications.inbox import wordings
from notifications.models import Event
from notifications.monitoring import render_check
from notifications.monitoring.render_check import Fault
from notifications.types import arguments, placeholders, registry, rendering
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput
from notifications.types.items import ActorParty, Item, Party, Tenant
from notifications.types.text import form_of
from notifications.types.wordings import Wordings

MAX_BLANKS = 50
# Mail needs inline styles, and pictures. It gets a frame of its own, where nothing else is allowed.
MAIL_HEADERS = {
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src http: https:; frame-ancestors 'self'"
    ),
    "Referrer-Policy": "no-referrer",
}


def type_named(name: str) -> type[BaseType]:
    if name not in registry.declared:
        raise Http404("No type has this name.")
    return registry.declared[name]


def languages() -> dict[str, str]:
    """Name the languages that a reader can have, by code."""
    if not settings.USE_I18N:
        return {wordings.language_of(settings.LANGUAGE_CODE): settings.LANGUAGE_CODE}
    return {code.lower(): _(str(name)) for code, name in settings.LANGUAGES}


class ReaderForm(forms.Form):
    language = forms.CharField(label=gettext_lazy("Language"), widget=forms.Select)
    tenant = TenantField()

    def clean_language(self) -> str:
        try:
            return wordings.language_of(self.cleaned_data["language"])
        except InvalidInput as error:
            raise forms.ValidationError(error.message) from None


class Reader:
    """The language and the tenant that a page's URL chooses. For one that is wrong, `form` has an error."""

    def __init__(self, request: HttpRequest, usual_language: str) -> None:
        language = request.GET.get("language") or usual_language
        with suppress(InvalidInput):
            language = wordings.language_of(language)  # So that the list shows it as chosen.
        self.form = form = ReaderForm({"language": language, "tenant": request.GET.get("tenant", "")})
        form.fields["language"].widget.choices = list(languages().items())
        form.fields["tenant"].widget = tenant_widget(_("The whole site"))
        form.is_valid()
        self.language: str = form.cleaned_data.get("language") or wordings.language_of(usual_language)
        id, name = arguments.tenant_of(form.cleaned_data.get("tenant"))
        self.tenant, self.tenant_id = Tenant(id, name or id) if id else None, id or ""

    def language_name(self) -> str:
        return languages().get(self.language, self.language)

    def query(self, language: str | None = None) -> str:
        tenant = {"tenant": self.tenant_id} if self.tenant else {}
        return "?" + urlencode({"language": language or self.language, **tenant})


@dataclass
class Shown:
    """What the template `previews.html` takes: a preview, or why there is none."""

    preview: previews.Preview | None = None
    fault: Fault | None = None
    has_card: bool = False
    passed_over: bool = False  # whether a wording has no effect on it

    def mail_response(self) -> HttpResponse:
        if not (self.preview and self.preview.email):
            raise Http404("This type has no mail that can be shown.")
        return HttpResponse(self.preview.email.alternatives[0][0], headers=MAIL_HEADERS)


@dataclass
class Example:
    """A type's latest event in the chosen tenant, or in any. Staff who may not see events get a sample."""

    request: HttpRequest
    declared: type[BaseType]
    reader: Reader

    @cached_property
    def event(self) -> Event | None:
        if not may(self.request, "view", Event):
            return None
        events, tenant = Event.objects.filter(type=self.declared.name), self.reader.tenant
        # Never another tenant's, since this preview may well be shown to the customer.
        event = next(iter(newest(events.filter(tenant_id=tenant.id) if tenant else events, 1)), None)
        if event and not tenant:
            event.tenant_id = event.tenant_name = None  # Or its tenant's wording would hide the site's.
        return event

    def shown(self, in_force: Wordings | None = None) -> Shown:
        in_force = in_force or wordings.current()
        return show(
            self.declared, self.event, self.request.user, self.reader.language, in_force, self.reader.tenant
        )


def show(
    declared: type[BaseType],
    event: Event | None,
    user: Any,
    language: str | None,
    in_force: Wordings,
    tenant: Tenant | None = None,
) -> Shown:
    """Preview an event, or a made-up notification in a tenant. The mail hooks are not run: they may give a secret."""

    def compose() -> Shown:
        with previews.reader_locale(user, language or translation.get_language()):
            item = render_check.item_of(event, in_force) if event else sample(declared, tenant, in_force)
            if isinstance(item, Fault):
                return Shown(fault=item)
            preview = previews.of_item(item, user, event, with_hooks=False)
            return Shown(
                preview, has_card="inbox" in declared.channels, passed_over=passes_over_a_wording(item)
            )

    result = render_check.catching(declared.name, compose, event.payload if event else None)
    return Shown(fault=result) if isinstance(result, Fault) else result


def passes_over_a_wording(item: Item) -> bool:
    """Say whether a value is missing, or the type's own `render` does not use its `text`."""
    mark = "\ue000"
    wanted = (item.wordings or {}).items()
    return any(
        mark not in (rendering.try_wording(item, field, texts[0] + mark) or "") for field, texts in wanted
    )


class Blank(str):
    """A placeholder for a payload value of any kind, which accepts any format and any key."""

    def __format__(self, spec: str) -> str:
        return str(self)

    def __getitem__(self, key: Any) -> str:
        return Blank(f"‹{key}›") if isinstance(key, str) else super().__getitem__(key)


def sample(declared: type[BaseType], tenant: Tenant | None, in_force: Wordings) -> Item:
    """Make up a notification. Its payload has a blank for each key that the type asks for."""
    model = declared.subject_model
    names = {one.name.partition("[")[0] for one in placeholders.allowed(declared)} - {"actor", "subject"}
    item = Item(
        id=UUID(int=0),
        type=declared.name,
        actor=ActorParty("1", _("‹actor›"), "/"),
        subject=Party("1", f"‹{model._meta.verbose_name}›" if model else _("‹subject›"), "/"),
        topic=_("‹topic›"),
        tenant=tenant,
        payload={name: Blank(f"‹{name}›") for name in names},
        payload_version=declared.payload_version,
        created_at=timezone.now(),
        can_reply=declared.overrides("reply"),
        wordings=in_force.for_reader(declared, tenant.id if tenant else None),
    )
    for _attempt in range(MAX_BLANKS):
        try:
            rendering.word(declared(), item, None)
            item.links = rendering.completed(declared().links(item))
        except KeyError as error:
            item.payload[error.args[0]] = Blank(f"‹{error.args[0]}›")
        except Exception:
            break  # The type computes with its payload, so only a real one will do.
        else:
            break
    item.text = item.text or form_of(declared.text) or str(declared.label)
    return item
