"""What happens in `social`. Each is sent once per change, inside the transaction that makes it."""

from django.dispatch import Signal

# With `follow`. Those that end one are not sent when a whole account is deleted.
follow_started = Signal()
follow_ended = Signal()
follow_requested = Signal()
request_withdrawn = Signal()
request_rejected = Signal()

# With `followed` and `requests`, a list of follows.
requests_approved = Signal()

# With `user`.
account_renamed = Signal()
account_went_private = Signal()
account_deactivated = Signal()

# With `activity`.
activity_created = Signal()
activity_became_public = Signal()
activity_stopped_being_public = Signal()
activity_narrowed = Signal()  # Fewer people may see it.
activity_renamed = Signal()  # Not if it is also narrowed, since the new title is not for all who had the old.

# With `comment`. Deleting its activity or its author sends nothing.
comment_added = Signal()
comment_deleted = Signal()

# With `activity` and `reader`, each time that a signed-in user opens its page.
activity_opened = Signal()
