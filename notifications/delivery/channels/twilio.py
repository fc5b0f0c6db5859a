"""SMS through Twilio. Each segment is billed, so a text is shortened, and never sent twice."""

import re
from base64 import b64encode
from typing import Any
from urllib.parse import urlencode

from django.core.checks import CheckMessage, Error
from django.utils.translation import gettext_lazy

from notifications.delivery.channels import http, sms
from notifications.delivery.channels.base import (
    AddressGone,
    DeliveryError,
    Message,
    OutcomeUnknown,
    Unavailable,
)
from notifications.delivery.channels.http import HttpChannel

MAX_SEGMENTS = 10  # Twilio takes 1,600 characters.
MESSAGING_SERVICE = re.compile("MG[0-9a-f]{32}")
TOLL_FREE = re.compile(r"\+?18(00|33|44|55|66|77|88)[0-9]{7}")

GONE = (21211, 21610, 21614)  # no such number, the recipient sent STOP, not a mobile number
SENDER_REFUSED = (21212, 21603, 21606, 21659, 21660, 21701, 21703)
QUEUE_FULL = 21611


class Twilio(HttpChannel):
    """An address is an E.164 number. A subclass sets the first three attributes, and defines `addresses`."""

    account_sid = ""
    auth_token = ""
    sender = ""  # a number, a sender name, or the MG… id of a messaging service
    url = "https://api.twilio.com"
    max_segments = 2

    label = gettext_lazy("SMS")
    per_recipient = 10
    max_items = 10
    repeat_unknown = False

    def clean_address(self, value: str) -> str:
        return sms.clean_number(value)

    async def deliver(self, user: Any, message: Message) -> None:
        is_service = bool(MESSAGING_SERVICE.fullmatch(self.sender))
        # To the US and Canada, a toll-free number's segments are shorter. A messaging service may pick such a number.
        may_be_toll_free = is_service or bool(TOLL_FREE.fullmatch(self.sender))
        toll_free = may_be_toll_free and str(message.address).startswith("+1")
        text = message.text_within(
            lambda text: sms.fits(sms.plain(text[:2000]), self.max_segments, toll_free)
        )
        form = {
            "To": message.address,
            "MessagingServiceSid" if is_service else "From": self.sender,
            "Body": sms.fit(text, message.link, self.max_segments, toll_free=toll_free),
        }
        headers = {
            "Authorization": "Basic " + b64encode(f"{self.account_sid}:{self.auth_token}".encode()).decode(),
            "Content-Type": "application/x-www-form-urlencoded",
        }
        url = f"{self.url.rstrip('/')}/2010-04-01/Accounts/{self.account_sid}/Messages.json"
        response = await self.client.post(url, urlencode(form).encode(), headers, seconds=message.timeout)
        if not response.ok:
            raise refusal(response)

    def check(self) -> list[CheckMessage]:
        wrong = [name for name in ("account_sid", "auth_token", "sender") if not getattr(self, name)]
        if self.max_segments not in range(1, MAX_SEGMENTS + 1):
            wrong.append("max_segments")
        if not wrong:
            return []
        hint = f"Subclass Twilio, and set account_sid, auth_token and sender. max_segments is 1 to {MAX_SEGMENTS}."
        problem = f"The channel {self.name!r} has no valid {', '.join(wrong)}."
        return [Error(problem, hint, id="notifications.E045")]


def refusal(response: http.Response) -> DeliveryError:
    status, error = response.status, response.json()
    code = error.get("code")
    said = re.sub(r"[+]?[0-9X]{6,}", "…", str(error.get("message", "")))  # Twilio's words quote the number.
    detail = f"HTTP {status} {code or ''} {said}".strip()
    if code in GONE:
        return AddressGone(detail)
    if status in (401, 403, 404) or code in SENDER_REFUSED:
        return Unavailable(detail, code="key_refused")
    if code == QUEUE_FULL:
        return Unavailable(detail, response.retry_after, code="busy")
    # Only a 503 is sure not to have been sent and billed.
    return OutcomeUnknown(detail, code="busy") if status >= 500 and status != 503 else response.error(detail)
