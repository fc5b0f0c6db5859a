"""The mail that tells a user what became of their reply, if not all of it was taken."""

from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from notifications import conf
from notifications.db import host
from notifications.db.host import Key
from notifications.inbound.redacting import without_secrets
from notifications.inbox import sending
from notifications.types import registry, tenants
from notifications.types.arguments import draft
from notifications.types.base import ALWAYS, BaseType
from notifications.types.items import Item
from notifications.types.text import storable

MAX_SUBJECT_LENGTH = 100
MAX_REASON_LENGTH = 2_000


class ReplyNotice(BaseType):
    """It has no card. It has no `reply` either, so its mail has no reply address and cannot start a loop."""

    name = "reply_notice"
    built_in = True
    label = gettext_lazy("Problems with replies by email")
    body = "{reason}"
    channels = {"email": ALWAYS}

    def render(self, notification: Item) -> str:
        subject = notification.payload.get("subject")
        if notification.payload.get("text_was_taken"):
            sentence = _("Your reply was posted without its attachments")
        else:
            sentence = _("Your reply was not posted")
        return f"{sentence} ({subject})" if subject else sentence

    def in_preferences(self, user: Any) -> bool:
        return False


def declare() -> None:
    """Declare the type, which only a site with REPLY_TO has."""
    if conf.setting("REPLY_TO") and ReplyNotice not in registry.declared.values():
        registry.register(ReplyNotice)


def send(user: Key, tenant_id: str, subject: str, reason: str, *, text_was_taken: bool = False) -> None:
    """Queue the mail in the caller's transaction. `reason` is in the user's language already."""
    declare()  # A host's test may have set REPLY_TO after the start.
    payload = {
        "subject": storable(without_secrets(subject)[:MAX_SUBJECT_LENGTH]),
        "reason": storable(reason[:MAX_REASON_LENGTH]),
        "text_was_taken": text_was_taken,
    }
    # One who has left the tenant must still be told, and so hears from the site.
    tenant = tenants.load(tenant_id) if tenant_id and host.members(tenant_id, [user]) else None
    sending.send([(draft(ReplyNotice, {"payload": payload, "tenant": tenant}), [user])])
