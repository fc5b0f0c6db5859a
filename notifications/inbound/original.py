"""Knows the mail that a reply answers, well enough to tell its lines from those that the user typed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from email.utils import parseaddr
from typing import Self

# Mail clients add, rewrite and drop these as they quote.
LINKS = re.compile(r"(?:https?://|mailto:|cid:)[^\s<>]*|\[image: [^\]\n]{0,200}\]")
# Scripts without spaces are wrapped anywhere, so each of their characters counts as a word.
WORD = re.compile(
    r"[\u0e00-\u0eff\u2e80-\u9fff]|[^\W_\u0e00-\u0eff\u2e80-\u9fff]+|[\u2600-\u27bf\U0001f300-\U0001faff]"
)


def words_of(text: str) -> str:
    return " ".join(WORD.findall(LINKS.sub(" ", text).casefold()))


@dataclass(frozen=True)
class Original:
    sender_name: str = ""
    sender_address: str = ""
    reply_subject: str = ""
    words: str = ""

    @classmethod
    def of(cls, sender: str, reply_subject: str, texts: Iterable[str]) -> Self:
        name, address = parseaddr(sender.casefold())
        return cls(name, address, words_of(reply_subject), f" {' | '.join(map(words_of, texts))} ")

    def holds(self, line: str) -> bool:
        """Say whether the mail had this line's words, in this order."""
        return bool(words := words_of(line)) and f" {words} " in self.words

    def is_sender_in(self, text: str) -> bool:
        return any(one and one in text.casefold() for one in (self.sender_address, self.sender_name))

    def has_subject(self, text: str) -> bool:
        """Say whether a text is the reply's subject, apart from a "Re:" in any language."""
        words = words_of(text)
        before = f" {self.reply_subject}".removesuffix(f" {words}")
        return bool(words) and before != f" {self.reply_subject}" and len(before.split()) <= 2
