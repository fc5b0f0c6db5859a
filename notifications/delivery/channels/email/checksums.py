"""Reduces a mail to checksums of its words and links, by which its lines can be found in a reply that quotes it.

It goes by words, since each mail client wraps, indents and decorates a quote in its own way. The checksums are keyed
with a secret that only the mail's reply address holds, so the database cannot be made to give up the text.
"""

import re
import zlib
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from html import unescape
from itertools import chain
from typing import NamedTuple, Self
from urllib.parse import unquote

# Mail clients add, rewrite and drop these as they quote.
LINK = re.compile(r"(?:https?://|mailto:|cid:|<tel:)[^\s<>]*|\[image: [^\]\n]{0,200}\]")
WEB_LINK = re.compile(r"""https?://[^\s<>"')\]]+""")
# Where a mail filter has put a link into its own.
INNER_LINK = re.compile(r"https?%3A[^\s<>&]+", re.IGNORECASE)
DECORATION = " \t\xa0\ufeff\ufffc\u200b|_=*-<>[]·•"  # what clients draw rules, tables and lists with
# Scripts without spaces are wrapped anywhere, so each of their characters counts as a word. So does an emoji.
UNSPACED, EMOJI = "\u0e00-\u0eff\u3040-\u9fff", "\u2600-\u27bf\U0001f300-\U0001faff"
WORD = re.compile(rf"[{UNSPACED}{EMOJI}]|[^\W_{UNSPACED}]+")
EMPHASIS = re.compile(r"</?(?:b|bdi|code|em|i|span|strong|u)\b[^>]*>", re.IGNORECASE)
MARKUP = re.compile(r"<style\b.*?</style>|<title\b.*?</title>|<!--.*?-->|<[^>]*>", re.DOTALL | re.IGNORECASE)


def words_of(text: str) -> list[str]:
    return WORD.findall(LINK.sub(" ", text).casefold())


class Checksummer:
    """Writes each word or link as one character, so that a passage can be searched for as a string."""

    def __init__(self, secret: bytes) -> None:
        @cache
        def character(word: str) -> str:
            digest = blake2b(word.encode(errors="replace"), key=secret, digest_size=3).digest()
            return chr(0x10000 + (int.from_bytes(digest) >> 4))

        self.character = character

    def words(self, text: str) -> str:
        return "".join(map(self.character, words_of(text)))

    def signs(self, line: str) -> str:
        """Give what there is to go by where words are lacking: a line's links, or else its symbols."""
        links = [*WEB_LINK.findall(line), *map(unquote, INNER_LINK.findall(line))]
        symbols = "" if links or WORD.search(line) else line.strip(DECORATION)
        return "".join(map(self.character, filter(None, [*links, symbols])))

    def passages(self, texts: Iterable[str]) -> list[str]:
        parts = (part for text in texts for part in LINK.split(text))
        return list(filter(None, map(self.words, parts)))


class Checksums(NamedTuple):
    signs: str
    # Of the text, and of the HTML. A passage ends wherever a line, a link or a block does.
    versions: list[list[str]]

    @classmethod
    def of(cls, secret: bytes, text: str, pages: list[str]) -> Self:
        checksummer = Checksummer(secret)
        versions = [text.splitlines()]
        versions += [
            [unescape(one) for one in MARKUP.split(EMPHASIS.sub("", page)) if one.strip()] for page in pages
        ]
        # The pages themselves too, for the links in their attributes.
        signs = "".join(map(checksummer.signs, chain(*versions, map(unescape, pages))))
        return cls("".join(set(signs)), list(map(checksummer.passages, versions)))

    def packed(self) -> bytes:
        return zlib.compress("\n".join([self.signs, *map(" ".join, self.versions)]).encode())

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        signs, *versions = zlib.decompress(packed).decode().split("\n")
        return cls(signs, [version.split(" ") for version in versions])
