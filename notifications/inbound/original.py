"""Knows the mail that a reply answers, well enough to tell its lines from those that the user typed."""

import re
from collections.abc import Iterator, Mapping
from email.utils import parseaddr
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from notifications.delivery.channels.email.checksums import Checksummer, Checksums, words_of
from notifications.inbound.parsing import TooLarge
from notifications.models import SentMail

FEW_WORDS = 3  # A user may well type so few words of the mail again, as in "on Friday".
NEARLY_ALL = 0.8
MAX_COMPARISONS = 500_000_000  # the reply's lines times the mail's words


class Quote(NamedTuple):
    """The part of the mail that was found in a reply."""

    words: int
    lines: set[int]
    has_start: bool
    is_whole: bool


class Original:
    def __init__(self, sent: SentMail, secret: bytes, reply_subject: str) -> None:
        self.sender_name, self.sender_address = parseaddr(sent.sender.casefold())
        self.reply_subject = words_of(reply_subject)
        self.checksummer, self.checksums = Checksummer(secret), Checksums.unpacked(bytes(sent.checksums))

    def find_in(self, lines: Mapping[int, str]) -> Quote:
        """Find the mail among numbered lines. A client quotes either its text or its HTML."""
        worded = {index: words for index, text in lines.items() if (words := self.checksummer.words(text))}
        return max((match(one, worded) for one in self.checksums.versions), key=lambda quote: quote.words)

    def has_foreign_link(self, text: str) -> bool:
        # Between < and >, a mail client shows where a link leads, which a provider may have rewritten to track clicks.
        links = self.checksummer.links(re.sub(r"<https?://[^\s<>]*>", " ", text))
        return bool(links) and not any(link in self.checksums.links for link in links)

    def has_sender_address(self, text: str) -> bool:
        return bool(self.sender_address) and self.sender_address in text.casefold()

    def names_sender(self, text: str) -> bool:
        return self.has_sender_address(text) or (
            bool(self.sender_name) and self.sender_name in text.casefold()
        )

    def is_subject(self, text: str) -> bool:
        """Say whether a text is the reply's subject, apart from a "Re:" in any language."""
        words = words_of(text)
        return (
            bool(words)
            and self.reply_subject[-len(words) :] == words
            and len(self.reply_subject) <= len(words) + 2
        )


def match(passages: list[str], lines: dict[int, str]) -> Quote:
    """Find each line's place in the mail. No word is given out twice, so an answer may repeat its question."""
    mail = "".join(passages)
    if len(lines) * len(mail) > MAX_COMPARISONS:
        raise TooLarge
    taken, edges = bytearray(len(mail)), set(accumulate(map(len, passages), initial=0))
    untried, found = cache(lambda words: free_places(words, mail, taken)), set()
    for (index, words), (_next, following) in pairwise([*lines.items(), (-1, " ")]):
        for start in untried(words):
            stop = start + len(words)
            fits = start in edges and (stop in edges or mail.startswith(following, stop))
            if fits or len(words) > FEW_WORDS:
                taken[start:stop] = b"\1" * len(words)
                edges |= {start, stop}
                found.add(index)
                break
    is_whole = taken.count(1) > NEARLY_ALL * len(mail)
    # The first passage of HTML is its title, which few clients show.
    return Quote(taken.count(1), found, is_whole or 1 in taken[: len(passages[0]) + 1], is_whole)


def free_places(words: str, mail: str, taken: bytearray) -> Iterator[int]:
    start = 0
    while (start := mail.find(words, start)) >= 0:
        if (clash := taken.rfind(1, start, start + len(words))) < 0:
            yield start
            start += 1
        elif (start := taken.find(0, clash)) < 0:
            return
