from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.utils import translation

from accounts.forms import ChangesOnly, MultilineField
from examples.teams.models import Expense, Role, Workspace
from examples.teams.tenants import WorkspaceWebhook
from notifications import InvalidInput, clean_brand
from notifications.delivery import Channel, Slack


class UpdateForm(forms.Form):
    message = MultilineField(label="Tell the workspace", max_length=500)


class ExpenseForm(forms.ModelForm):
    class Meta:
        model = Expense
        fields = ("title", "amount")


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254, help_text="They need no account yet.")
    role = forms.ChoiceField(choices=Role.choices)


class SettingsForm(ChangesOnly, forms.ModelForm):
    push = forms.BooleanField(label="Send updates by push", required=False)
    email = forms.BooleanField(label="Send updates by email", required=False)
    locked = forms.BooleanField(
        label="Lock these two",
        required=False,
        help_text="Without a lock they are defaults, and a member's own choice wins.",
    )
    # Longer than the stored spelling, which `clean_color` makes of it.
    color = forms.CharField(
        label="Colour",
        max_length=40,
        required=False,
        help_text="Of the button in its mail, as in #0a7d5a or teal.",
    )

    field_order = ("push", "email", "locked", "logo", "color")

    class Meta:
        model = Workspace
        fields = ("logo", "color", "escalate_after", "slack_url", "webhook_url")
        help_texts = {
            "logo": "It heads the workspace's mail. Use a PNG or a JPEG, since many mail clients show no SVG.",
            "slack_url": "An incoming webhook of Slack. Each update is posted there once.",
            "webhook_url": "It gets each update as a signed POST, by the Standard Webhooks specification.",
        }

    def clean_logo(self) -> str:
        return self._of_brand("logo")

    def clean_color(self) -> str:
        return self._of_brand("color")

    def _of_brand(self, field: str) -> str:
        with refusals_in_english():
            return clean_brand({field: self.cleaned_data[field]})[field]

    def clean_slack_url(self) -> str:
        return self._address(Slack(), "slack_url")

    def clean_webhook_url(self) -> str:
        url = self._address(WorkspaceWebhook(), "webhook_url")
        # Secrets are found by URL, so another workspace with this URL could send posts that are signed as ours.
        if url and Workspace.objects.filter(webhook_url=url).exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError("Another workspace uses that URL.")
        return url

    def _address(self, channel: Channel, field: str) -> str:
        typed = self.cleaned_data[field]
        # A stored URL that would be refused now must not keep the other settings from being saved.
        if not typed or field not in self.changed_data:
            return typed
        with refusals_in_english():
            return channel.clean_address(typed)


@contextmanager
def refusals_in_english() -> Iterator[None]:
    """Turn the app's refusal into the form's, in the page's language."""
    try:
        with translation.override("en"):
            yield
    except InvalidInput as error:
        raise forms.ValidationError(str(error)) from None
