"""Knows the mail that a reply answers, well enough to tell its lines from those that the user typed."""

import re
from collections.abc import Sequence
from email.utils import parseaddr

from notifications.delivery.channels.email.checksums import Checksummer, Checksums, words_of
from notifications.inbound.lines import Line
from notifications.inbound.matching import Match
from notifications.models import SentMail

LIST_NUMBER = re.compile(r"\d{1,3}[.)] ")  # which a client writes for the items of an <ol>


class Original:
    def __init__(self, sent: SentMail, secret: bytes, reply_subject: str) -> None:
        self.sender_name, self.sender_address = parseaddr(sent.sender.casefold())
        self.reply_subject = words_of(reply_subject)
        self.checksummer, self.checksums = Checksummer(secret), Checksums.unpacked(bytes(sent.checksums))

    def find_in(self, lines: Sequence[Line], *, only_marked: bool = False) -> Match:
        """Find the mail among the lines of a reply. A client quotes either its text or its HTML."""
        marked = {index for index, line in enumerate(lines) if line.quoted}
        considered = sorted(marked) if only_marked else range(len(lines))
        worded = {at: words for at in considered if (words := self.checksummer.words(lines[at].text))}
        numbered = {at for at in worded if len(worded[at]) > 1 and LIST_NUMBER.match(lines[at].content)}
        matches = list(map(Match, self.checksums.versions))
        for match in matches:
            unnumbered = {at: worded[at][1:] for at in numbered if worded[at] not in match.mail}
            match.find(worded | unnumbered, marked)
        return max(matches, key=lambda match: match.words)

    def could_be_typed(self, line: Line) -> bool:
        """Judge a line that was not found. One with no words may be the mail's link or ":-)", or a client's rule."""
        # Between < and >, a mail client shows where a link leads, which a provider may have rewritten to track clicks.
        signs = self.checksummer.signs(re.sub(r"<https?://[^\s<>]*>", " ", line.content))
        return bool(words_of(line.text) or (signs and set(signs).isdisjoint(self.checksums.signs)))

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
