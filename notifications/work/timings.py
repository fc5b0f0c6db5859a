"""How long a worker waits for what."""

from dataclasses import dataclass
from datetime import timedelta

LONGEST_BACKOFF = timedelta(hours=3)


@dataclass(frozen=True, kw_only=True)
class Timings:
    """All in seconds. These are the arguments of `Worker`, and the keys of NOTIFICATIONS["WORKER"]."""

    timeout: float = 60  # when the runner ends a task
    time_slice: float = 4  # about the longest that a task of the host's waits behind ours
    lease: float = 30  # how long the work of a killed worker stays untouched
    first_retry: float = 15  # of a delivery
    first_job_retry: float = 10
    first_pause: float = 5  # of a lane; then twice as long each time
    patience: float = 3 * 24 * 3600  # how long a delivery is tried, and work waits for a worker that knows it
    sweep_every: float = 20  # what is due later than this is left to the sweep

    @property
    def permit_lease(self) -> float:
        """Shorter than the lease of the work, since a killed worker's permits hold up other messages too."""
        return self.lease / 3

    def retry_for_unknown_code(self, waited: timedelta) -> timedelta:
        """Give the delay for work whose type or channel this process lacks, as in a deploy."""
        return min(max(waited / 10, timedelta(seconds=self.first_retry / 3)), timedelta(hours=1))


def backoff(first: float, attempts: int) -> timedelta:
    """Give the wait after a number of failed attempts: `first` seconds, and then three times as long each time."""
    return min(timedelta(seconds=first * 3 ** min(attempts - 1, 15)), LONGEST_BACKOFF)
