"""Finds the links to our pages in a quoted mail, where a client may have wrapped them."""

import re

WRAP = r"(?: ?\n[> ]{0,8})?"  # A mail client may wrap a long word anywhere, and quote both halves.


def wrapped(word: str) -> str:
    return WRAP.join(word) + WRAP


SIGNED_TOKEN = rf"(?:[\w.:-]{WRAP}){{8,1000}}(?::|%3A|%253A|-3A)(?:{WRAP}[\w-]){{43}}"
WHOLE_LINK = re.compile(
    r"<https?://[^\s<>]*(?: ?\n[> ]{0,8}[^\s<>]+){1,30}>"
    rf"|{wrapped('/notifications/')}(?:{wrapped('unsubscribe/')}{SIGNED_TOKEN}"
    rf"|(?:[0-9a-f-]{WRAP}){{36}}/{WRAP}(?:{WRAP.join('open')}|{wrapped('unwatch')}\?{WRAP}{wrapped('for=')}{SIGNED_TOKEN})"
    rf"|{WRAP.join('preferences')})"
)


def rejoined(text: str) -> str:
    """Put each wrapped link on one line, so that its second half does not pass for something typed."""
    return WHOLE_LINK.sub(lambda link: re.sub(WRAP, "", link[0]), text)
