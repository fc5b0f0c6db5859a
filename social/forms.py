from copy import copy

from django import forms

from accounts.forms import KeepsPrivacy, MultilineField
from social.models import Activity, Comment, Visibility


class ActivityForm(KeepsPrivacy, forms.ModelForm):
    body = MultilineField(label="Details", required=False, max_length=5000)

    privacy_field, privacy_levels = "visibility", Visibility.values

    class Meta:
        model = Activity
        fields = ("title", "body", "visibility")
        labels = {"title": "What did you do?", "visibility": "Who can see it"}

    def clean(self) -> None:
        super().clean()
        opens = self.instance.pk and "visibility" in self.edited and self.privacy_step < 0
        if opens and (unseen := self._text_edited_elsewhere()):
            self.data = copy(self.data)
            for name, text in unseen.items():
                self.data[name] = self.data[self.add_initial_prefix(name)] = text  # type: ignore[index]
            raise forms.ValidationError(
                "The text was edited elsewhere, so nothing was saved. Read it below before more people can."
            )

    def _text_edited_elsewhere(self) -> dict[str, str]:
        """Return the stored text that saving would keep, though the form did not show it."""
        kept = {name: self.initial[name] for name in ("title", "body") if name not in self.edited}
        # By words, since a browser changes line breaks.
        return {name: text for name, text in kept.items() if text.split() != self.data.get(name, "").split()}


class CommentForm(forms.ModelForm):
    text = MultilineField(
        label="Add a comment",
        max_length=5000,
        help_text="Whoever can see this activity, now or later, can read it. Mention someone with @username.",
    )

    class Meta:
        model = Comment
        fields = ("text",)
