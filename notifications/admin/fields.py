"""The form fields that several pages have."""

from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from notifications import conf
from notifications.models import Event
from notifications.types import tenants

MAX_LISTED_TENANTS = 200


class LinesField(forms.CharField):
    """Text of several lines, with plain newlines whatever the browser sent."""

    def to_python(self, value: Any) -> str:
        return "\n".join((super().to_python(value) or "").splitlines())


class TenantField(forms.CharField):
    """Takes an id, and gives the tenant or None."""

    def __init__(self, **options: Any) -> None:
        super().__init__(label=_("Tenant"), max_length=conf.MAX_KEY_LENGTH, required=False, **options)

    def clean(self, value: Any) -> Any:
        id = super().clean(value)
        tenant = tenants.load(id) if id else None
        if id and tenant is None:
            raise forms.ValidationError(gettext("No tenant has this id."))
        return tenant


def tenant_widget(blank: str = "---------") -> forms.Widget:
    """Offer a list where tenants are few, a box for the id where they are many, and nothing without any."""
    if model := tenants.configured().model:
        rows = list(model._default_manager.all()[: MAX_LISTED_TENANTS + 1])
        if len(rows) <= MAX_LISTED_TENANTS:
            choices = sorted(((str(row.pk), str(row)) for row in rows), key=lambda choice: choice[1])
            return forms.Select(choices=[("", blank), *choices])
    has_tenants = conf.setting("TENANTS") or Event.objects.filter(tenant_id__isnull=False).exists()
    return forms.TextInput({"placeholder": _("id")}) if has_tenants else forms.HiddenInput()
