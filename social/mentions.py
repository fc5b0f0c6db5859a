"""Finds the people whom a text names, as in `@ana`."""

import re
from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db.models.functions import Lower
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext_lazy as _

from accounts.models import User

MAX_MENTIONS = 20
# The first branch uses up links, and the look-behind skips email addresses, since an @ in those names nobody.
MENTION = re.compile(r"https?://\S+|(?<![\w@])@([A-Za-z0-9][A-Za-z0-9._-]*+)(?!\w)")
TRAILING = "._-"  # A username may end in one of these, and so may a sentence.


def names_in(text: str) -> set[str]:
    return {name.lower() for name in MENTION.findall(text) if name}


def validate_count(text: str) -> None:
    if len(names_in(text)) > MAX_MENTIONS:
        message = _("A comment can mention at most %(limit)d people.")
        raise ValidationError(message, code="too_many_mentions", params={"limit": MAX_MENTIONS})


def people_named(names: Collection[str]) -> dict[str, User]:
    """Look up names from `names_in` in one query. `ana.` is Ana, unless someone has that very username."""
    spellings = {*names, *(name.rstrip(TRAILING) for name in names)}
    users = User.objects.alias(lower=Lower("username")).filter(lower__in=spellings, is_active=True)
    known = {user.username.lower(): user for user in users}
    return {name: user for name in names if (user := known.get(name) or known.get(name.rstrip(TRAILING)))}


def linked(text: str, people: dict[str, User]) -> SafeString:
    """Escape a text, and link each mention of one of `people` to that profile."""
    html, done = [], 0
    for match in MENTION.finditer(text):
        if person := people.get((match[1] or "").lower()):
            end = match.start(1) + len(person.username)
            link = format_html('<a href="{}">{}</a>', person.get_absolute_url(), text[match.start() : end])
            html += [escape(text[done : match.start()]), link]
            done = end
    return mark_safe("".join([*html, escape(text[done:])]))
