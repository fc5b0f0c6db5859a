"""Finds where each line of a reply stands in the mail that it quotes. Both are given as checksums, one for a word."""

from collections.abc import Iterator
from itertools import accumulate

from notifications.inbound.parsing import TooLarge

FEW_WORDS = 3  # A user may well type so few words of the mail again, as in "on Friday".
NEARLY_ALL = 0.8
MAX_COMPARISONS = 100_000_000  # the reply's lines times the mail's words


class Match:
    """No word of the mail is given out twice, so an answer may repeat its question."""

    def __init__(self, passages: list[str]) -> None:
        self.mail = "".join(passages)
        self.taken = bytearray(len(self.mail))
        # Where a short line may start and end: with a passage, or beside a line that has been found.
        self.edges = set(accumulate(map(len, passages), initial=0))
        self.lines = dict[int, int]()  # for the number of each that has been found, where it ends in the mail
        # Each goes on where it stopped, since a line may be there thousands of times.
        self.searches = dict[tuple[str, bool], Iterator[int]]()

    @property
    def words(self) -> int:
        return self.taken.count(1)

    @property
    def is_whole(self) -> bool:
        return self.words > NEARLY_ALL * len(self.mail)

    @property
    def has_start(self) -> bool:
        return self.is_whole or self.taken[:1] == b"\1"

    @property
    def has_end(self) -> bool:
        return self.is_whole or self.taken[-1:] == b"\1"

    def find(self, lines: dict[int, str], marked: set[int]) -> None:
        """Place the lines that follow each other first, so that no typed line takes the place of a quoted one."""
        if len(lines) * len(self.mail) > MAX_COMPARISONS:
            raise TooLarge
        for alone in (False, True):
            position = 0
            for number, following in zip(lines, [*lines.values(), ""][1:], strict=True):
                if number not in self.lines:
                    words = lines[number]
                    if self.goes_on_at(position, words, following):
                        self.take(number, position, words)
                    elif not alone and following:
                        self.take(number, self.search(words + following, from_an_edge=True), words)
                    elif alone and (len(words) > FEW_WORDS or number in marked):
                        self.take(number, self.search(words, from_an_edge=len(words) <= FEW_WORDS), words)
                position = self.lines.get(number, position)

    def goes_on_at(self, start: int, words: str, following: str) -> bool:
        stop = start + len(words)
        if not self.mail.startswith(words, start) or 1 in self.taken[start:stop]:
            return False
        is_followed = bool(following) and self.mail.startswith(following, stop)
        return len(words) > FEW_WORDS or stop in self.edges or is_followed

    def search(self, words: str, *, from_an_edge: bool) -> int | None:
        for start in self.searches.setdefault((words, from_an_edge), self.free_places(words)):
            may_start = start in self.edges or not from_an_edge
            if may_start and (len(words) > FEW_WORDS or start + len(words) in self.edges):
                return start
        return None

    def free_places(self, words: str) -> Iterator[int]:
        start = 0
        while (start := self.mail.find(words, start)) >= 0:
            if (clash := self.taken.rfind(1, start, start + len(words))) < 0:
                yield start
                start += 1
            elif (start := self.taken.find(0, clash)) < 0:
                return

    def take(self, number: int, start: int | None, words: str) -> None:
        if start is not None:
            self.lines[number] = stop = start + len(words)
            self.taken[start:stop] = b"\1" * len(words)
            self.edges |= {start, stop}
