"""The work that both libraries can do, each in its own way."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from benchmarks.figures import Row, Sample
from benchmarks.measuring import rounds

if TYPE_CHECKING:
    from benchmarks.data import History
    from benchmarks.host.models import Post, User


class Side(ABC):
    is_peer: bool
    table_prefix: str
    tables: tuple[str, ...]  # that `fill` writes to; the first has a row for each notification
    list_url: str  # of 25 notifications, as JSON
    list_field: str
    count_url: str
    count_field: str
    card_mark: str  # occurs once in each card of the page
    bell: str  # a template

    def sample(self, row: Row, value: float) -> Sample:
        return Sample(row, value, is_baseline=self.is_peer)

    def slow_rounds(self, of_peer: int) -> range:
        """For work that takes the peer so long that it gets fewer turns."""
        return rounds(of_peer if self.is_peer else 3)

    def workers(self, count: int = 2) -> AbstractContextManager[Any]:
        """Whatever must be running for `fan_out`."""
        return nullcontext()

    def store_preferences(self, first_user: int, users: int) -> int:
        """Have some of the users switch channels off, and return how many still have the inbox on."""
        return users

    @abstractmethod
    def fill(self, *histories: History) -> None:
        """Write past notifications straight into the tables."""

    @abstractmethod
    def fan_out(self, *posts: Post) -> None:
        """Notify the followers of each post's author, and return when the last row is committed."""

    @abstractmethod
    def fan_out_live(self, post: Post) -> None:
        """Set off all that it takes to notify the followers and tell their open pages."""

    @abstractmethod
    def reached(self, post: Post) -> int:
        """How many unread notifications are about the post."""

    @abstractmethod
    def send(self, user: User, post: Post) -> None:
        """The least that the library can do to notify one user."""

    @abstractmethod
    def send_live(self, user: User, post: Post) -> None:
        """Notify one user, and tell their open pages."""

    @abstractmethod
    def mark_all_read(self, user: User) -> int: ...

    @abstractmethod
    def unread_count(self, user: User) -> int: ...
