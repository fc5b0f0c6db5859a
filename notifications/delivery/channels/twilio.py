"""SMS through Twilio. Each segment is billed, so a text is shortened, and never sent twice."""

import re
from base64 import b64encode
from bisect import bisect_right
from typing import Any
from urllib.parse import urlencode

from django.core.checks import CheckMessage, Error
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from notifications.delivery.channels import http
from notifications.delivery.channels.base import (
    AddressGone,
    DeliveryError,
    Message,
    OutcomeUnknown,
    Unavailable,
)
from notifications.delivery.channels.http import HttpChannel
from notifications.types.errors import InvalidInput

E164 = re.compile(r"\+[1-9][0-9]{6,14}")
MAX_SEGMENTS = 10  # Twilio takes 1,600 characters.

# The GSM alphabet, in which the second set takes two places. One character outside it makes the whole text UCS-2.
GSM = set(
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
GSM_EXTENDED = set("\f^{}\\[~]|€")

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
    max_items = 10
    repeat_unknown = False

    def clean_address(self, value: str) -> str:
        number = re.sub(r"^00", "+", re.sub(r"\(0\)|[\s().-]", "", value[:100]))
        if not E164.fullmatch(number):
            raise InvalidInput("address", _("A phone number needs its country code, as in +15005550006."))
        return number

    async def deliver(self, user: Any, message: Message) -> None:
        form = {
            "To": message.address,
            "MessagingServiceSid" if re.fullmatch("MG[0-9a-f]{32}", self.sender) else "From": self.sender,
            "Body": shortened(message.full_text, message.link, self.max_segments),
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


def segments(text: str) -> int:
    """Count the segments that a text is billed as. No character is split between two."""
    if set(text) <= GSM | GSM_EXTENDED:
        sizes, alone, each = [1 + (character in GSM_EXTENDED) for character in text], 160, 153
    else:
        sizes, alone, each = [1 + (ord(character) > 0xFFFF) for character in text], 70, 67
    if sum(sizes) <= alone:
        return 1
    count, used = 1, 0
    for size in sizes:
        count, used = (count + 1, size) if used + size > each else (count, used + size)
    return count


def shortened(text: str, link: str, limit: int) -> str:
    """Fit a text and its link into `limit` segments. The link stays whole, or is left out if it leaves no room."""
    text, ending = text[: 160 * limit + 1], f"\n{link}" if link else ""
    if segments(text[:20] + "..." + ending) > limit:
        ending = ""
    if segments(text + ending) <= limit:
        return text + ending
    # Three dots, because "…" is outside the GSM alphabet.
    fitting = bisect_right(
        range(len(text)), limit, key=lambda length: segments(f"{text[:length]}...{ending}")
    )
    return f"{text[: fitting - 1]}...{ending}"
