"""Teams, Discord, Telegram and a hundred more, through the optional `apprise` package."""

import re
from functools import partial
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error
from django.utils.translation import gettext as _

from notifications.delivery.channels.base import (
    MAX_URL_LENGTH,
    DeliveryError,
    Message,
    OutcomeUnknown,
    Retry,
    SiteChannel,
    Undeliverable,
    no_addresses,
)
from notifications.delivery.channels.http import CALL_SECONDS, Response
from notifications.delivery.channels.text import shorten, strip_invisible, utf16_length
from notifications.types.errors import InvalidInput

# Apprise passes these on as mentions in Slack and Discord. A zero-width space makes them plain text.
MENTION = re.compile(r"<(?=[!@#])|@(?=\w)(?<!\w@)")
# A result has no HTTP status, but its log has: most plugins end their warning with "error=400."
LOGGED_STATUS = re.compile(r"\berror=([45]\d\d)\b")


class Apprise(SiteChannel):
    """An address is an Apprise URL. It can reach any host, so it must not come from a customer."""

    max_items = 20
    addresses = no_addresses

    def clean_address(self, value: str) -> str:
        url = strip_invisible(value)
        if len(url) > MAX_URL_LENGTH or import_module("apprise").Apprise.instantiate(url) is None:
            raise InvalidInput("address", _("The address is not a URL that Apprise knows."))
        return url

    def redact(self, address: str) -> str:
        """Keep only the scheme, because many services have their token where a host would be."""
        return address.partition(":")[0][:20] + "://…"

    def lane(self, address: str) -> str:
        return f"{address.partition(':')[0][:20]}#{sha256(address.encode()).hexdigest()[:12]}"

    def deliver(self, user: Any, message: Message) -> None:
        apprise = import_module("apprise")  # It is optional, and slow to load.
        service = apprise.Apprise.instantiate(message.address)
        text = MENTION.sub("\\g<0>\u200b", message.text_within(partial(fits, service)))
        # Three dots, because many services send an SMS, and "…" is outside the GSM alphabet.
        body = shorten(text, message.link, partial(fits, service), "...").strip()
        seconds = min(message.timeout, CALL_SECONDS)
        with apprise.Apprise(service).notify(body, body_format="text", timeout=seconds) as result:
            if result.status == apprise.AppriseResultStatus.TIMEOUT:
                raise OutcomeUnknown("The service did not answer.")
            if any(one.status == apprise.AppriseResultStatus.UNSUPPORTED for one in result):
                raise Undeliverable("The service cannot take this message.")
            if not result:
                raise refusal("\n".join(entry.message for entry in result.logs()))

    def check(self) -> list[CheckMessage]:
        if find_spec("apprise"):
            return []
        hint = 'Run: pip install "django-belfry[apprise]"'
        return [Error(f"The channel {self.name!r} needs the package apprise.", hint, id="notifications.E041")]


def fits(service: Any, text: str) -> bool:
    """Say whether a service takes a text, once Apprise has converted it to that service's markup."""
    markup = service.resolve_format("text")
    body = service.dialect_convert(
        import_module("apprise.conversion").convert_between("text", markup, text), markup
    )
    if service.body_max_line_count:
        if body.count("\n") >= service.body_max_line_count:
            return False
        body = body.replace("\n", "\r\n")  # as Apprise does when it counts lines
    if service.overflow_mode == "split" or service.body_maxlen <= 0:
        return True
    # Some services count an emoji as two characters.
    return (len(body.encode()) if service.maxlen_in_bytes else utf16_length(body)) <= service.body_maxlen


def refusal(log: str) -> DeliveryError:
    """Judge a failure by the statuses in its log. It is final only if each of them is."""
    errors = [
        Response(int(status), {}, "").error(pauses=[402], retried=[408])
        for status in LOGGED_STATUS.findall(log)
    ]
    if not errors:
        return Retry(reason="Apprise could not send it. The logger `apprise` has the cause.")
    return next((error for error in errors if not isinstance(error, Undeliverable)), errors[0])
