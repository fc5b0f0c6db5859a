"""The answer to "why wasn't I told?", for one channel and device."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from notifications.items import timestamp

Status = Literal["sent", "waiting", "failed", "not_sent"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    channel: str
    device: str | None
    status: Status
    reason: str
    text: str
    at: datetime | None  # when it was sent, dropped or given up, or when it is due
    attempts: int
    link: str | None  # to the switch that would change it

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"at": timestamp(self.at)}
