"""What a scenario reports: samples, each of which belongs to a row of the final table."""

from dataclasses import dataclass, field
from statistics import median

PEER = "the peer"


@dataclass(frozen=True)
class Row:
    """Something measured, for which less is better. It has one target at most."""

    name: str
    beside: str = PEER
    unit: str = "s"  # s, B, or the plural of what is counted
    gain: float | None = None  # the baseline divided by ours is at least this
    cost: float | None = None  # ours divided by the baseline is at most this
    limit: float | None = None  # ours is at most this

    @property
    def is_beside_peer(self) -> bool:
        return self.beside.startswith((PEER, "a webpush", "a send_mail"))

    def ours(self, value: float) -> "Sample":
        return Sample(self, value, is_baseline=False)

    def baseline(self, value: float) -> "Sample":
        return Sample(self, value, is_baseline=True)


@dataclass(frozen=True)
class Sample:
    row: Row
    value: float
    is_baseline: bool


@dataclass
class Figure:
    """All the samples of one row on one database."""

    database: str
    row: Row
    ours: list[float] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)

    @property
    def gain(self) -> float | None:
        if not self.ours or not self.baseline or min(median(self.ours), median(self.baseline)) <= 0:
            return None
        return median(self.baseline) / median(self.ours)

    @property
    def met(self) -> bool | None:
        """None without a target. A figure that lacks one of its halves has missed."""
        if self.row.limit is not None:
            return bool(self.ours) and median(self.ours) <= self.row.limit
        least = 1 / self.row.cost if self.row.cost else self.row.gain
        return None if least is None else (self.gain or 0) >= least
