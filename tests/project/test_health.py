from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from config.health import paused_channels
from config.mail import mail_settings
from notifications.monitoring.health import LaneHealth
from notifications.testing import run_jobs
from tests.support.mail_server import MailServer
from tests.support.types.project import Deployed


def test_all_is_well_while_work_gets_done(db, client, pytestconfig):
    run_jobs()

    assert client.get("/health").json() == {
        "status": "ok",
        "database": {"ok": True},
        "worker": {"ok": True, "lag_seconds": 0},
        "layer": {"ok": True, "through": "redis" if pytestconfig.option.redis else "database"},
    }


@pytest.mark.django_db(transaction=True)
def test_waiting_work_shows_as_lag(client):
    with time_machine.travel(timezone.now(), tick=False) as clock:
        Deployed.publish()
        clock.shift(timedelta(minutes=5))
        response = client.get("/health")

    assert (response.status_code, response.json()["status"]) == (200, "degraded")
    assert response.json()["worker"] == {"ok": False, "lag_seconds": 300}


def test_paused_lane_shows_with_its_error_until_it_resumes(ana, client, settings, time_machine):
    with MailServer() as server:
        for name, value in mail_settings(server.url).items():
            setattr(settings, name, value)
        server.greeting = "421 Try again later"
        client.post("/password-reset", {"email": ana.email})
        run_jobs()
        paused = client.get("/health")
        server.greeting = None
        time_machine.move_to(timezone.now() + timedelta(hours=1))
        run_jobs()

    assert (paused.status_code, paused.json()["status"]) == (200, "degraded")
    assert "421" in paused.json()["lanes"]["paused"]["email"]["error"]
    assert client.get("/health").json()["status"] == "ok"


def test_paused_lanes_name_no_customer_and_no_recipient():
    lanes = {
        "email": LaneHealth(1, paused=True, error="554 5.7.1 <ana@example.com>: Relay access denied"),
        "webhook:one.example": LaneHealth(2, paused=True, error="Cannot connect to one.example"),
        "webhook:two.example": LaneHealth(3, paused=True),
        "webhook:three.example": LaneHealth(4),
    }
    assert paused_channels(lanes) == {
        "email": {"waiting": 1, "error": "554 5.7.1 … Relay access denied"},
        "webhook": {"waiting": 5, "error": ""},
    }


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_redis_outage_is_reported_but_keeps_the_process_in_service(db, client, redis_server, outage):
    run_jobs()
    with getattr(redis_server, outage)():
        response = client.get("/health")

    assert (response.status_code, response.json()["status"]) == (200, "degraded")
    assert response.json()["layer"] == {"ok": False, "through": "redis"}


def test_database_outage_is_a_503(client, postgres_server):
    with postgres_server.stopped():
        response = client.get("/health")

    assert (response.status_code, response.json()["status"]) == (503, "down")
