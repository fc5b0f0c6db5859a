"""Sends what is in the outbox. A host needs only these names, to write a channel or to set up a shipped one."""

from notifications.delivery.channels.apprise import Apprise
from notifications.delivery.channels.base import (
    AddressGone,
    BadAddress,
    Channel,
    DeliveryError,
    Dropped,
    Message,
    OutcomeUnknown,
    Retry,
    Throttled,
    Unavailable,
    Undeliverable,
)
from notifications.delivery.channels.slack import Slack
from notifications.delivery.channels.twilio import Twilio
from notifications.delivery.channels.webhook import Webhook

__all__ = [
    "AddressGone",
    "Apprise",
    "BadAddress",
    "Channel",
    "DeliveryError",
    "Dropped",
    "Message",
    "OutcomeUnknown",
    "Retry",
    "Slack",
    "Throttled",
    "Twilio",
    "Unavailable",
    "Undeliverable",
    "Webhook",
]
