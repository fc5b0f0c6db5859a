import re
import sys
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from notifications import Address, Inbox
from notifications.delivery import AddressGone, Retry, Unavailable, Undeliverable, outcomes
from notifications.metrics import Collector
from notifications.models import Delivery, LaneSnapshot, OutcomeCount
from notifications.monitoring import gauges
from notifications.testing import run_jobs
from tests.project.manual import blocks_of
from tests.support.pager import Hosts, accept, crowd, in_threads, refuse, sent, tell
from tests.support.processes import ROOT, output_of
from tests.support.types.delivery import Mailed, Pushed
from tests.support.waiting import wait_until
from tests.support.work import workers


class Scrape:
    """What Prometheus would read now."""

    def __init__(self):
        registry = CollectorRegistry()
        registry.register(Collector())
        self.text = generate_latest(registry).decode()
        self.samples = [one for family in text_string_to_metric_families(self.text) for one in family.samples]

    def __call__(self, name, **labels):
        found = [
            one
            for one in self.samples
            if one.name == f"belfry_{name}" and labels.items() <= one.labels.items()
        ]
        assert found
        return sum(one.value for one in found)


def test_idle_site_has_every_series_at_zero(db):
    scrape = Scrape()
    assert {one.value for one in scrape.samples} == {0}
    assert (
        scrape("lane_waiting", lane="email")
        == scrape("deliveries_total", type="mailed", outcome="failed")
        == 0
    )
    run_jobs()
    assert Scrape()("worker_alive") == 1


def test_lane_shows_its_backlog_age_and_pause(use, clock):
    people = crowd(3)
    tell(people, Mailed)
    refuse(Unavailable("down"))
    tell(people)
    run_jobs()
    clock.shift(seconds=40)

    scrape = Scrape()
    figures = ("waiting", "due", "oldest_seconds", "paused")
    assert [scrape(f"lane_{name}", lane="pager") for name in figures] == [3, 3, 40, 1]
    assert [scrape(f"lane_{name}", lane="email") for name in figures] == [3, 0, 0, 0]


def test_outcomes_are_counted_by_channel_and_type_and_outlast_the_log(use, clock):
    ana, ben = crowd(2)
    tell(ana)
    tell(ben, Mailed)
    Inbox(ben).mark_all_read()
    run_jobs()
    for error in (Undeliverable("no"), AddressGone("gone")):
        refuse(error)
        tell(Address("pager", str(error)))
        run_jobs()
    clock.run_after(minutes=11)
    clock.run_after(days=31)

    assert not Delivery.objects.exists()
    counted = {
        tuple(one.labels.values()): one.value
        for one in Scrape().samples
        if "outcome" in one.labels and one.value
    }
    assert {tuple(sorted(labels)): value for labels, value in counted.items()} == {
        ("paged", "pager", "sent"): 1,
        ("failed", "paged", "pager"): 1,
        ("gone", "paged", "pager"): 1,
        ("dropped", "email", "mailed"): 1,
    }


def test_delay_runs_from_due_to_sent_through_retries(ana, use, clock):
    tell(ana, Mailed)
    refuse(Retry(after=100))
    tell(ana)
    clock.run_after(seconds=200)
    accept()
    clock.run_after(seconds=403)

    scrape = Scrape()
    assert scrape("delivery_delay_seconds_sum", channel="email") == 3
    assert scrape("delivery_delay_seconds_sum", channel="pager") == 603
    assert scrape("deliveries_total", outcome="retried") == 1
    buckets = [
        scrape("delivery_delay_seconds_bucket", channel="pager", le=le) for le in ("300.0", "900.0", "+Inf")
    ]
    assert buckets == [0, 1, 1]


def test_no_label_names_a_user_a_tenant_or_a_customers_host(ana, use, subscribe, configure):
    use(Hosts)
    refuse(Unavailable("down"))
    tell([Address("pager", f"secret-{number}.example/x") for number in range(2)], tenant="secret")
    run_jobs()
    subscribe(ana)
    tell(ana, Pushed, tenant="secret")

    scrape = Scrape()
    assert (scrape("lane_waiting", lane="pager"), scrape("lane_paused", lane="pager")) == (2, 2)
    assert scrape("lane_waiting", lane="push:127.0.0.1:*") == 1
    assert "secret" not in scrape.text
    configure(PUSH_HOSTS=[])
    assert Scrape()("lane_waiting", lane="push") == 1


def test_large_backlog_is_counted_by_the_sweep_while_somebody_scrapes(use, clock, monkeypatch):
    monkeypatch.setattr(gauges, "ROWS_IN_A_SCRAPE", 2)
    people = crowd(3)

    def queue_more():
        tell(people, Mailed)
        Delivery.objects.update(due_at=Delivery.objects.first().due_at + timedelta(days=1))

    def waiting():
        return Scrape()("lane_waiting", lane="email")

    queue_more()
    clock.run_after(seconds=20)
    assert (LaneSnapshot.objects.exists(), waiting()) == (False, 3)
    queue_more()
    assert waiting() == 3
    clock.run_after(seconds=20)
    assert waiting() == 6
    queue_more()
    clock.shift(seconds=91)  # with no worker
    assert waiting() == 9
    queue_more()
    clock.run_after(minutes=11)
    assert LaneSnapshot.objects.get().lanes["email"]["waiting"] == 9


@in_threads
def test_several_workers_count_each_delivery_once(use):
    people = crowd(60)
    with workers(3):
        for person in people:
            tell(person)
        wait_until(lambda: sent() == 60)
    assert Scrape()("deliveries_total", outcome="sent") == 60


def test_project_without_the_library_counts_nothing(ana, use, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    monkeypatch.setattr(outcomes, "are_counted", outcomes.are_counted.__wrapped__)
    tell(ana)
    run_jobs()
    assert (sent(), OutcomeCount.objects.count()) == (1, 0)


@pytest.mark.sqlite
def test_collector_can_be_registered_before_django_is_set_up():
    code = "import prometheus_client as p, notifications.metrics as m; p.REGISTRY.register(m.Collector())"
    assert output_of([sys.executable, "-c", code], env={"DJANGO_SETTINGS_MODULE": None}) == ""


def test_manual_and_alerts_name_exactly_the_metrics_that_exist(db):
    served = {re.sub("_(bucket|count|sum)$", "", one.name) for one in Scrape().samples}
    [rules] = [block.code for block in blocks_of("docs/recipes/prometheus.md") if block.language == "yaml"]
    assert (
        len(served & set(re.findall(r"belfry_\w+", rules))) == len(set(re.findall(r"belfry_\w+", rules))) == 4
    )
    assert set(re.findall(r"`(belfry_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == served
