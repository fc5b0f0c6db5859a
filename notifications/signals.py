"""Signals in and out. Outgoing ones fire after commit, once a batch, with the type as sender."""

from django.dispatch import Signal

# Incoming: notify.send(actor, recipient=..., notification_type="name", **what)
notify = Signal()

# Outgoing, each with `user_ids`.
notifications_created = Signal()
notifications_read = Signal()
delivery_failed = Signal()
