"""Teams, Discord, Telegram and a hundred more, through the optional `apprise` package."""

import re
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error
from django.utils.translation import gettext as _

from notifications.delivery.channels.base import (
    MAX_URL_LENGTH,
    Message,
    OutcomeUnknown,
    Retry,
    SiteChannel,
    Undeliverable,
)
from notifications.types.errors import InvalidInput

# Apprise passes these on as mentions in Slack and Discord. A zero-width space makes them plain text.
MENTION = re.compile(r"<(?=[!@#])|@(?=\w)(?<!\w@)")


class Apprise(SiteChannel):
    """An address is an Apprise URL. It can reach any host, so it must not come from a customer."""

    max_items = 20

    def addresses(self, user: Any) -> list[str]:
        return []

    def clean_address(self, value: str) -> str:
        url = value.strip()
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
        text = MENTION.sub("\\g<0>\u200b", message.full_text)
        result = apprise.Apprise(apprise.Apprise.instantiate(message.address)).notify(
            f"{text}\n{message.link}".strip(), body_format="text", timeout=message.timeout
        )
        if result.status == apprise.AppriseResultStatus.TIMEOUT:
            raise OutcomeUnknown("The service did not answer.")
        if result.status == apprise.AppriseResultStatus.UNSUPPORTED:
            raise Undeliverable("The service cannot take this message.")
        if not result:
            raise Retry(reason="Apprise could not send it. The logger `apprise` has the cause.")

    def check(self) -> list[CheckMessage]:
        if find_spec("apprise"):
            return []
        hint = 'Run: pip install "django-belfry[apprise]"'
        return [Error(f"The channel {self.name!r} needs the package apprise.", hint, id="notifications.E041")]
