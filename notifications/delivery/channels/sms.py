"""What every SMS has in common: its number's spelling, and a text that is billed by the segment."""

import re
import unicodedata
from urllib.parse import unquote

from django.utils.translation import gettext as _

from notifications.delivery.channels.text import graphemes, shorten, strip_invisible, utf16_length
from notifications.types.errors import InvalidInput

E164 = re.compile(r"\+[1-9][0-9]{6,14}")

# The GSM alphabet, in which the second set takes two places. One character outside it makes the whole text UCS-2.
GSM = set(
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
GSM_EXTENDED = set("\f^{}\\[~]|€")

# The plain twins of typographic marks: by character, or else by Unicode category.
TWINS = {
    **dict.fromkeys("‘’‚‛‹›′´`", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("−•", "-"),
    "…": "...",
    "⁄": "/",
    "\t": " ",
}
CATEGORY_TWINS = {"Zs": " ", "Zl": "\n", "Zp": "\n", "Pd": "-", "Cf": ""}


def clean_number(value: str) -> str:
    """Give a typed or pasted phone number in E.164 form, or raise `InvalidInput`."""
    typed = strip_invisible(value[:100])
    if uri := re.match("tel:/*(.*)", typed, re.IGNORECASE):
        typed = unquote(uri[1])
    # \d matches the digits of any script.
    typed = re.sub(r"\d", lambda digit: str(int(digit[0])), plain(typed))
    number = re.sub(r"^00", "+", re.sub(r"\(0\)|[\s().-]", "", typed))
    if not E164.fullmatch(number):
        raise InvalidInput("address", _("A phone number needs its country code, as in +15005550006."))
    return number


def plain(text: str) -> str:
    """Replace typographic spaces, quotes and dashes by their plain twins. Letters stay as they are."""
    return "".join(map(twin, unicodedata.normalize("NFC", text)))


def twin(character: str) -> str:
    kind = unicodedata.category(character)
    if not kind.startswith("L") and unicodedata.decomposition(character).startswith("<wide>"):
        character = unicodedata.normalize("NFKC", character)
    return TWINS.get(character, CATEGORY_TWINS.get(kind, character))


def is_gsm(text: str) -> bool:
    return set(text) <= GSM | GSM_EXTENDED


def segments(text: str, *, toll_free: bool = False) -> int:
    """Count the segments that a text is billed as. No grapheme is split between two."""
    if is_gsm(text):
        sizes, alone, each = [1 + (character in GSM_EXTENDED) for character in text], 160, 153
    else:
        sizes, alone, each = [utf16_length(grapheme) for grapheme in graphemes(text)], 70, 67
    if sum(sizes) <= alone:
        return 1
    if toll_free:
        each -= 1
    count, used = 1, 0
    for size in sizes:
        count, used = (count + 1, size) if used + size > each else (count, used + size)
    return count


def fits(text: str, limit: int, toll_free: bool) -> bool:
    return segments(text, toll_free=toll_free) <= limit


def fit(text: str, link: str, limit: int, *, toll_free: bool = False) -> str:
    """Fit a text and its link into `limit` segments, in the GSM alphabet if plain twins are all that it takes."""

    def fitted(text: str) -> str:
        return shorten(text[: 160 * limit + 1], link, lambda sms: fits(sms, limit, toll_free), "...")

    simple = fitted(plain(text))
    # A text that needs UCS-2 anyway keeps its marks, since right-to-left names and emoji depend on them.
    return simple if is_gsm(simple) else fitted(text)
