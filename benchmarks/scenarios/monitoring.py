"""A scrape of the metrics, on the large data set."""

from prometheus_client import CollectorRegistry, generate_latest

from benchmarks import data, sql
from benchmarks.figures import Row, Section
from benchmarks.measuring import expect, timed, typical
from benchmarks.scenario import Turns, scenario
from benchmarks.scenarios.admin import log_deliveries
from benchmarks.sides.belfry import Belfry
from notifications.metrics import Collector
from notifications.models import Delivery


@scenario("large")
def scrape(side: Belfry) -> Turns:
    registry = CollectorRegistry()
    registry.register(Collector())
    sql.run("DELETE FROM belfry_delivery")  # what another scenario has left
    log_deliveries(data.NOTIFICATIONS // 5)
    count = Delivery.objects.count()

    def check() -> None:
        waiting = sum(
            registry.get_sample_value("belfry_lane_waiting", {"lane": name}) or 0
            for name in ("email", "push")
        )
        expect("the deliveries that wait", waiting, Delivery.objects.filter(finished_at=None).count())

    check()
    row = Row(f"A scrape of the metrics, with {count:,} deliveries", limit=0.1, section=Section.READING)
    yield [row.ours(typical(generate_latest, registry))]

    sql.run(f"UPDATE belfry_delivery SET state = 0, finished_at = NULL, due_at = {sql.ago('-86400')}")
    sql.settle("belfry_delivery")
    first = Row(f"The first scrape, while all {count:,} wait", section=Section.READING)
    later = Row(f"Each later scrape, while all {count:,} wait", limit=0.1, section=Section.READING)
    yield [first.ours(timed(generate_latest, registry)), later.ours(typical(generate_latest, registry))]
    check()
    sql.run("DELETE FROM belfry_delivery")
    sql.settle("belfry_delivery")
