"""Reword a type, see the result while typing, and go back to an earlier wording."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import DEFAULT_DB_ALIAS
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import translation
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.clickjacking import xframe_options_sameorigin

from notifications import conf, set_wording
from notifications.admin.base import BaseAdmin, NotStored, may, parse_id
from notifications.admin.fields import LinesField
from notifications.admin.previews import Example, Reader, languages, type_named
from notifications.db import transactions
from notifications.inbox import wordings
from notifications.models import Wording
from notifications.preferences import choices
from notifications.types import placeholders
from notifications.types.base import BaseType
from notifications.types.errors import InvalidInput
from notifications.types.text import form_of
from notifications.types.wordings import FIELDS, Place, Wordings, check_field, fault_of, fields_of

CHANGES_SHOWN = 50
LABELS = {
    "text": gettext_lazy("Text"),
    "body": gettext_lazy("Body"),
    "thread_title": gettext_lazy("Thread title"),
}


class Text:
    """One text of a type, as it stands in one language and tenant."""

    def __init__(self, declared: type[BaseType], place: Place, in_force: Wordings) -> None:
        self.place, self.own = place, in_force.texts.get(place)
        self.fault = self.own and fault_of(declared, place.field, self.own)
        with translation.override(place.language):
            self.of_code = form_of(getattr(declared, place.field) or "")
        others = in_force.usable(declared, place.tenant, place.language)
        self.inherited = next((text for at, text in others if at.field == place.field and at != place), None)

    @property
    def without_own(self) -> str:
        return (self.inherited or self.of_code).strip()

    @property
    def now(self) -> str:
        return self.own or self.without_own


class WordingForm(forms.Form):
    """It carries what it showed, and saves only what differs from that, so an old tab undoes nobody's change."""

    def __init__(self, declared: type[BaseType], reader: Reader, data: Any = None) -> None:
        super().__init__(data and data.copy())
        self.declared, self.in_force = declared, wordings.current()
        self.changes: dict[Place, str | None] = {}
        places = (Place(reader.tenant_id, declared.name, reader.language, field) for field in FIELDS)
        self.texts = {
            place.field: Text(declared, place, self.in_force)
            for place in places
            if place.field in fields_of(declared) or place in self.in_force.texts
        }
        for name, text in self.texts.items():
            attributes = {"rows": 4 if name == "body" else 2, "dir": "auto", "lang": reader.language}
            attributes |= {"aria-describedby": f"belfry-errors-{name} belfry-placeholders"}
            self.fields[name] = LinesField(
                label=LABELS[name],
                required=False,
                initial=text.now,
                max_length=conf.MAX_WORDING_LENGTH,
                widget=forms.Textarea(attributes),
            )
            self.fields[f"shown_{name}"] = LinesField(
                required=False, initial=text.now, widget=forms.HiddenInput
            )

    def rows(self) -> list[tuple[Any, Any, Text]]:
        return [(self[name], self[f"shown_{name}"], text) for name, text in self.texts.items()]

    def clean(self) -> None:
        for name, text in self.texts.items():
            typed = self.cleaned_data.get(name)
            if name not in self.data or typed in (None, self.cleaned_data.get(f"shown_{name}")):
                continue
            try:
                self.changes[text.place] = (
                    None if typed in ("", text.without_own) else self.checked(name, typed)
                )
            except InvalidInput as error:
                self.add_error(name, error.message)

    def checked(self, name: str, typed: object) -> str:
        check_field(self.declared, name)
        return placeholders.cleaned(self.declared, typed)

    def refuse_overtaken(self) -> None:
        """Ask again where somebody else has changed a text since this form showed it."""
        for place, new in self.changes.items():
            text, shown = self.texts[place.field], f"shown_{place.field}"
            if new != text.own and shown in self.data and self.cleaned_data[shown] != text.now:
                message = _("This was changed meanwhile, to “{text}”. Save again to replace that.")
                self.add_error(place.field, message.format(text=text.now))
                self.data[shown] = text.now  # type: ignore[index]

    def draft(self) -> Wordings:
        """Give the wordings as they would be with those of the changes that are valid."""
        self.is_valid()
        return Wordings({**self.in_force.texts, **self.changes})


class WordingAdmin(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.all_types, "changelist"),
            self.route("<name>/", self.one_type, "change", methods="GET HEAD POST"),
            self.route("<name>/mail/", xframe_options_sameorigin(self.mail), "mail", methods="GET HEAD POST"),
            self.action("<name>/restore/", self.restore, "restore"),
        ]

    def all_types(self, request: HttpRequest) -> HttpResponse:
        reader, in_force = Reader(request, settings.LANGUAGE_CODE), wordings.current()
        rows = [
            {
                "name": declared.name,
                "label": declared.label,
                "text": Text(
                    declared, Place(reader.tenant_id, declared.name, reader.language, "text"), in_force
                ),
                **coverage(declared, reader, in_force),
            }
            for declared in sorted(choices.types_in_use(), key=lambda one: one.name)
        ]
        return self.render(request, "wordings", reader=reader, rows=rows)

    def one_type(self, request: HttpRequest, name: str) -> HttpResponse:
        declared, reader = type_named(name), reader_of(request)
        here, is_saving = self.url("change", name) + reader.query(), "save" in request.POST
        with one_editor_at_a_time() if is_saving else nullcontext():
            form = WordingForm(declared, reader, request.POST or None)
            if is_saving and self.save(request, form):
                message = _("The wording is saved.") if form.changes else _("Nothing was changed.")
                return self.done(request, message, here)
        example = Example(request, declared, reader)
        return self.render(
            request,
            "wording",
            title=str(declared.label),
            section_url=self.url("changelist") + reader.query(),
            reader=reader,
            form=form,
            here=here,
            placeholders=list(map(str, placeholders.allowed(declared))),
            has_bundles="bundle_text" in declared.format_strings(),
            event=example.event,
            shown=example.shown(form.draft()),
            mail_url=self.url("mail", name) + reader.query(),
            restore_url=self.url("restore", name) + reader.query(),
            history=history(declared, reader),
            may_change=may(request, "change", Wording),
            **coverage(declared, reader, form.in_force),
        )

    def save(self, request: HttpRequest, form: WordingForm) -> bool:
        if not may(request, "change", Wording):
            raise PermissionDenied
        if form.is_valid():
            form.refuse_overtaken()
        if form.errors:
            return False
        for place, text in form.changes.items():
            self.store(request, place, text)
        return True

    def store(self, request: HttpRequest, place: Place, text: str | None) -> None:
        tenant, name, language, field = place
        set_wording(name, field, text, language=language, tenant=tenant or None, by=request.user)
        label = " ".join(filter(None, (f"{name}.{field}", language, tenant)))
        # Without the text, which must go with its tenant.
        self.log(request, None, _("The wording is saved.") if text else _("The wording was removed."), label)

    def mail(self, request: HttpRequest, name: str) -> HttpResponse:
        declared, reader = type_named(name), reader_of(request)
        form = WordingForm(declared, reader, request.POST or None)
        return Example(request, declared, reader).shown(form.draft()).mail_response()

    def restore(self, request: HttpRequest, name: str) -> HttpResponse:
        """Go back to the text of one change, or with `remove` to none. That is a change too."""
        here = self.url("change", type_named(name).name) + reader_of(request).query()
        id = parse_id(request.POST.get("change") or request.POST.get("remove", ""))
        rows, is_removal = Wording.objects.filter(pk=id, type=name), "remove" in request.POST
        try:
            with one_editor_at_a_time():
                if (row := rows.first()) is None or (is_removal and not row.is_latest):
                    raise NotStored(_("That wording has been changed or deleted meanwhile."), here)
                place = Place(row.tenant, row.type, row.language, row.field)
                self.store(request, place, None if is_removal else row.text)
        except InvalidInput as error:  # The code has changed since.
            messages.error(request, error.message)
            return HttpResponseRedirect(here)
        return self.done(request, _("The wording is saved."), here)


@contextmanager
def one_editor_at_a_time() -> Iterator[None]:
    with transactions.atomic():
        transactions.lock("wordings")
        yield


def reader_of(request: HttpRequest) -> Reader:
    reader = Reader(request, settings.LANGUAGE_CODE)
    # Or a deleted tenant's wording would be saved as the site's.
    if reader.form.errors and request.method == "POST":
        raise BadRequest("This language or tenant does not exist.")
    return reader


def coverage(declared: type[BaseType], reader: Reader, in_force: Wordings) -> dict[str, Any]:
    """Divide the languages into those with a wording, each with its fields, and those that have only the code's."""
    reworded, of_code = list[object](), list[object]()
    for code, name in languages().items():
        fields = in_force.find(declared, reader.tenant_id, code) if declared.name in in_force.types else {}
        entry = {
            "name": name,
            "query": reader.query(code),
            "fields": [LABELS[one] for one in FIELDS if one in fields],
        }
        (reworded if fields else of_code).append(entry)
    return {"reworded": reworded, "of_code": of_code}


def history(declared: type[BaseType], reader: Reader) -> list[dict[str, Any]]:
    changes = Wording.objects.filter(tenant=reader.tenant_id, type=declared.name, language=reader.language)
    rows = list(changes.order_by("-pk")[:CHANGES_SHOWN])
    users = get_user_model()._base_manager.using(DEFAULT_DB_ALIAS)
    names = {
        one.pk: one.get_username() for one in users.filter(pk__in={row.by_id for row in rows if row.by_id})
    }
    return [
        {"row": row, "label": LABELS[row.field], "by": row.by_id and names.get(row.by_id)} for row in rows
    ]
