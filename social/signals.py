"""What happens in `social`. Each is sent once per change, inside the transaction that makes it."""

from django.dispatch import Signal

# With `follow`. The two that end one are not sent when a whole account is deleted.
follow_started = Signal()
follow_ended = Signal()
follow_requested = Signal()
request_withdrawn = Signal()

# With `followed` and `followers`, a list of users.
requests_approved = Signal()

# With `activity`.
activity_became_public = Signal()
activity_stopped_being_public = Signal()
