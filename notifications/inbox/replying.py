"""Passes a user's reply to the type's `reply`, from a card, the API or a mail."""

from contextlib import suppress
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import transactions
from notifications.db.host import Key
from notifications.inbox import answering, marking, reading
from notifications.inbox.reading import Scope
from notifications.models import Reply
from notifications.types import arguments, ids, logs, registry
from notifications.types.errors import InvalidInput, NotificationNotFound, invalid
from notifications.types.items import Item
from notifications.types.text import storable


def reply(user: Any, scope: Scope, id: object, text: object, key: object = None) -> Item:
    """Run the type's `reply` and mark the notification read. A repeat of a `key` does neither."""
    text, key = cleaned(text), arguments.label("key", key)
    row = reading.find(scope, id)
    answering.check_member(scope.user, row)
    with transactions.atomic():
        if key and (earlier := record(scope.user, row.id(scope.user), key, text=text)):
            if earlier.text_fingerprint != ids.fingerprint(text):
                raise InvalidInput("key", _("This key has been used for another text."))
            return reading.get(scope, id, hidden=True)  # Again, as the first may have finished only now.
        item = answering.answerable(scope, id).item(scope.user)
        if not item.can_reply:
            raise InvalidInput("id", _("This notification cannot be replied to."))
        # Before the inbox is locked, since the host's `reply` may wait for rows whose holder waits for the inbox.
        with logs.handling(item.payload, [text]):
            registry.declared[item.type]().reply(text, user, item)
        marking.mark_read(scope, [item.id], bundled=False)
        # The host's `reply`, or a retraction, may have removed the row by now.
        with suppress(NotificationNotFound):
            item = reading.get(scope, id, hidden=True)
    return item


def cleaned(text: object) -> str:
    if not isinstance(text, str):
        raise invalid("text", _("{field} must be text."))
    plain = storable(text).replace("\r\n", "\n").replace("\r", "\n").strip()
    if not plain:
        raise InvalidInput("text", _("The reply is empty."))
    if len(plain) > conf.MAX_REPLY_LENGTH:
        message = _("The reply is longer than the limit of {limit} characters.")
        raise invalid("text", message, limit=conf.MAX_REPLY_LENGTH)
    return plain


def record(user: Key, *name: object, text: str = "") -> Reply | None:
    """Note in the caller's transaction that a user's reply of this name is dealt with. Returns an earlier note of it.

    Of two at once, the second waits here until the first has committed or rolled back.
    """
    key = ids.fingerprint("reply", user, *name)
    transactions.lock(key)
    if earlier := Reply.objects.filter(key=key).first():
        return earlier
    Reply.objects.create(key=key, user_id=user, text_fingerprint=ids.fingerprint(text), at=timezone.now())
    return None
