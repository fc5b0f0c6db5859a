"""How the workers and each lane are keeping up, and a chart of the last two weeks."""

from datetime import date
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.http import urlencode

from notifications.admin.base import BaseAdmin, may
from notifications.models import Delivery, Event, Job
from notifications.monitoring import render_check, statistics
from notifications.monitoring.health import LaneHealth, health

JOB_LANES = ("inboxes", "audience", "receiver")  # All others are lanes of deliveries.


class LaneRow(NamedTuple):
    name: str
    figures: LaneHealth
    warning: bool
    url: str | None


class OverviewAdmin(BaseAdmin):
    max_wait_seconds = 300  # as in notifications_status

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.overview, "changelist")]

    def overview(self, request: HttpRequest) -> HttpResponse:
        now, daily = health(), statistics.daily()
        chosen = name if (name := request.GET.get("type")) in daily.names() else None
        # Each customer's webhook host is a lane, so there may be thousands. Those in trouble come first.
        lanes = sorted(now.lanes.items(), key=lambda pair: (not pair[1].paused, not self.warns(pair[1])))
        return self.render(
            request,
            "overview",
            health=now,
            lanes=[self.lane_row(request, *lane) for lane in lanes[: self.list_per_page]],
            more_lanes=len(lanes[self.list_per_page :]),
            faults=[
                (self.link(request, one.event, Event, one.event.pk), one.fault)
                for one in render_check.faults()
            ],
            counted_at=daily.counted_at,
            chosen=chosen,
            by_type=daily.by_type().items(),
            **chart(daily.by_day(chosen)),
        )

    def warns(self, lane: LaneHealth) -> bool:
        return bool(lane.paused or lane.retrying or lane.error) or lane.oldest_seconds > self.max_wait_seconds

    def lane_row(self, request: HttpRequest, name: str, lane: LaneHealth) -> LaneRow:
        model, waiting = (Job, "queued") if name.partition(":")[0] in JOB_LANES else (Delivery, "waiting")
        query = {"state": waiting if lane.waiting else "failed", "lane": "" if name == "inboxes" else name}
        url = f"{self.url('changelist', model=model)}?{urlencode(query)}"
        return LaneRow(name, lane, self.warns(lane), url if may(request, "view", model) else None)


def chart(by_day: dict[date, list[int]]) -> dict[str, Any]:
    """Scale each bar to a percentage of a round maximum. Anything above zero stays visible."""
    highest = max(2, *(count for counts in by_day.values() for count in counts))
    step = max(2, 10 ** (len(str(highest)) - 1))
    top = -(-highest // step) * step
    days = [
        (day, counts, [max(1, round(100 * count / top)) if count else 0 for count in counts])
        for day, counts in by_day.items()
    ]
    return {"days": days, "ticks": [top, top // 2, 0]}
