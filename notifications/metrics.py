"""Metrics for Prometheus. They are read from the database, so any one process can serve them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import registry as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from notifications.types import registry

__all__ = ["Collector"]

# For each field of a lane's figures: the gauge's name and its help.
LANE_GAUGES = {
    "waiting": ("belfry_lane_waiting", "Unfinished deliveries or jobs, whether they are due or not."),
    "due": ("belfry_lane_due", "Those that are due, and that no worker has claimed."),
    "retrying": ("belfry_lane_retrying", "Those that have failed before, and will be tried again."),
    "oldest_seconds": ("belfry_lane_oldest_seconds", "How long the oldest has been due."),
    "paused": ("belfry_lane_paused", "1 while the lane is paused. Where each host has a lane, how many are."),
    "failed": ("belfry_lane_failed_jobs", "Jobs that have failed for good, until an admin retries them."),
}


class Collector(prometheus.Collector):
    def describe(self) -> list[Metric]:
        """Keep `register` from collecting, as the database may not be ready by then."""
        return []

    def collect(self) -> Iterator[Metric]:
        # Here, since a host may register the collector before Django has loaded its apps.
        from notifications.monitoring import gauges, health

        yield GaugeMetricFamily(
            "belfry_worker_alive", "1 if a sweep ran in the last two minutes.", health.worker_alive()
        )
        lanes = gauges.read()
        for field, (name, text) in LANE_GAUGES.items():
            gauge = GaugeMetricFamily(name, text, labels=["lane"])
            for lane, figures in sorted(lanes.items()):
                gauge.add_metric([lane], figures[field])
            yield gauge
        yield from outcome_metrics()


def outcome_metrics() -> Iterator[Metric]:
    from notifications.delivery.outcomes import BUCKETS, OUTCOMES
    from notifications.models import OutcomeCount

    # Each series starts at 0, or `increase()` would miss its first failure.
    offered = [(channel, one.name) for one in registry.declared.values() for channel in one.channels]
    totals = Counter({(*pair, outcome): 0 for pair in offered for outcome in OUTCOMES if pair[0] != "inbox"})
    buckets = defaultdict[str, Counter[int]](Counter, {channel: Counter() for channel, _, _ in totals})
    sums = defaultdict[str, float](float)
    for channel, name, outcome, bucket, count, seconds in OutcomeCount.objects.values_list(
        "channel", "type", "outcome", "bucket", "deliveries", "seconds"
    ):
        totals[channel, name, outcome] += count
        if outcome == "sent":
            buckets[channel][bucket] += count
            sums[channel] += seconds

    counter = CounterMetricFamily(
        "belfry_deliveries",
        "Deliveries that a worker has finished, or will try again.",
        labels=["channel", "type", "outcome"],
    )
    for labels, count in sorted(totals.items()):
        counter.add_metric(labels, count)
    yield counter

    histogram = HistogramMetricFamily(
        "belfry_delivery_delay_seconds", "The time from due to sent, retries included.", labels=["channel"]
    )
    bounds = [*(str(float(bound)) for bound in BUCKETS[:-1]), "+Inf"]
    for channel, counts in sorted(buckets.items()):
        running = accumulate(counts[bound] for bound in BUCKETS)
        histogram.add_metric([channel], list(zip(bounds, running, strict=True)), sums[channel])
    yield histogram
