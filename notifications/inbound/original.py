"""Knows the mail that a reply answers, well enough to tell its lines from those that the user typed."""

import re
from collections.abc import Iterable, Sequence
from email.utils import parseaddr
from itertools import chain, pairwise
from urllib.parse import unquote

# Mail clients add, rewrite and drop these as they quote.
LINK = re.compile(r"(?:https?://|mailto:|cid:)[^\s<>]*|\[image: [^\]\n]{0,200}\]")
HOST = re.compile(r"https?://([^\s/<>]+)")
# Scripts without spaces are wrapped anywhere, so each of their characters counts as a word. So does an emoji.
UNSPACED, EMOJI = "\u0e00-\u0eff\u3040-\u9fff", "\u2600-\u27bf\U0001f300-\U0001faff"
WORD = re.compile(rf"[{UNSPACED}{EMOJI}?]|[^\W_{UNSPACED}]+")
FEW_WORDS = 3  # A user may well type so few words of the mail again, as in "on Friday".
NEARLY_ALL = 0.8

Words = tuple[str, ...]


def words_of(text: str) -> Words:
    return tuple(WORD.findall(LINK.sub(" ", text).casefold()))


class Original:
    """It goes by words, since each mail client wraps, indents and decorates a quote in its own way."""

    def __init__(
        self, sender: str, reply_subject: str, versions: Iterable[Sequence[str]] = (), exact: bool = False
    ) -> None:
        """`versions` has the lines of its text and of its HTML. `exact` says that no line of the mail is missing."""
        self.sender_name, self.sender_address = parseaddr(sender.casefold())
        self.reply_subject, self.exact = words_of(reply_subject), exact
        self.lines: set[Words] = set()
        self.pairs_by_version = []
        self.hosts: set[str] = set()
        for version in versions:
            lines = list(map(words_of, version))
            self.lines.update(filter(None, lines))
            self.pairs_by_version.append(set(pairwise(chain.from_iterable(lines))))
            self.hosts.update(HOST.findall("\n".join(version)))
        self.pairs = set(chain.from_iterable(self.pairs_by_version))

    def holds(self, line: Words, before: Words = (), after: Words = ()) -> bool:
        """Say whether a line comes from the mail. A short piece of a line must also fit one of its neighbours."""
        if line in self.lines:
            return True
        if not line or not self.pairs.issuperset(pairwise(line)):
            return False
        neighbours = {(*before[-1:], line[0]), (line[-1], *after[:1])}
        return len(line) > FEW_WORDS or not self.pairs.isdisjoint(neighbours)

    def is_whole_in(self, lines: Iterable[Words]) -> bool:
        """Say whether a quote is surely of this very mail, so that any other line in it was typed."""
        found = set(pairwise(chain.from_iterable(lines)))
        return self.exact and any(len(own & found) > NEARLY_ALL * len(own) for own in self.pairs_by_version)

    def has_foreign_link(self, text: str) -> bool:
        hosts = HOST.findall(unquote(text))  # A mail filter may have put our link inside its own.
        return bool(hosts) and self.hosts.isdisjoint(hosts)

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
