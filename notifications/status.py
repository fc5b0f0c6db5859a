from dataclasses import dataclass
from datetime import datetime

from notifications import store


@dataclass(frozen=True)
class Health:
    worker_alive: bool
    swept_at: datetime | None
    lag_seconds: float  # how long the oldest due job has waited
    due_jobs: int
    failed_jobs: int


def health() -> Health:
    """How the workers are keeping up. Cheap enough for a health endpoint."""
    return store.jobs.health()
