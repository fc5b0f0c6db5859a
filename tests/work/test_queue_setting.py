"""Which queue tasks go to, and what the checks say about it. test_runners.py has real workers serve it."""

import sys

import pytest
from celery import Celery
from django.core import checks
from django.core.management import call_command
from django_q.models import OrmQ, Schedule
from django_tasks_db.models import DBTaskResult
from kombu import Queue

from notifications.work import queue
from tests.support.processes import output_of

BEAT = {"ours": {"task": "notifications.sweep", "schedule": 20}}


def hints():
    found = checks.run_checks(tags=["notifications"], databases=[])
    return {one.id.removeprefix("notifications."): one.hint for one in found}


@pytest.mark.parametrize("runner", ["django_q", "celery", "tasks"])
@pytest.mark.parametrize("value", [["bells"], True, "bells,default", "bells "])
def test_value_that_is_no_name_is_an_error(configure, runner, value):
    configure(RUNNER=runner, QUEUE=value)
    assert "one queue" in hints()["E003"]


def test_cron_has_no_queue_to_miss(configure):
    configure(RUNNER="cron", QUEUE="nowhere")
    assert hints() == {}


# django-q


@pytest.fixture
def alternative(settings, configure):
    """`alternative(**options)` adds the cluster "bells", and names it as the queue."""

    def add(**options):
        settings.Q_CLUSTER = settings.Q_CLUSTER | {"ALT_CLUSTERS": {"bells": options}}
        configure(QUEUE="bells")

    return add


def test_migrate_moves_the_sweep_to_the_cluster_and_back_and_keeps_other_edits(db, configure):
    queue.schedule_sweep()
    Schedule.objects.update(name="Renamed")
    for name in ("bells", None):
        configure(QUEUE=name)
        call_command("migrate", verbosity=0)
        assert list(Schedule.objects.values_list("name", "cluster")) == [("Renamed", name)]


def test_delayed_task_goes_to_the_cluster_too(db, alternative):
    alternative()
    queue.enqueue("work", 30)
    assert OrmQ.objects.get().key == "bells"


@pytest.mark.parametrize(("options", "timeout"), [({}, 60), ({"timeout": 90}, 90)])
def test_timeout_is_the_clusters_in_every_process(alternative, options, timeout):
    alternative(**options)
    assert (queue.current_runner().timeout, hints()) == (timeout, {})


@pytest.mark.parametrize(("options", "id"), [({"timeout": 600}, "W014"), ({"scheduler": False}, "W015")])
def test_clusters_own_settings_are_checked(alternative, options, id):
    alternative(**options)
    assert list(hints()) == [id]


def test_cluster_must_be_the_main_one_or_an_alternative(alternative, configure):
    alternative()
    configure(QUEUE="belfry")
    assert hints() == {}
    configure(QUEUE="bels")
    assert "one of: bells, belfry" in hints()["W009"]


# Celery


def test_celery_needs_the_queue_declared_only_if_it_creates_none(configure):
    configure(RUNNER="celery", QUEUE="bells")
    Celery(beat_schedule=BEAT).set_default()
    assert hints() == {}
    Celery(beat_schedule=BEAT, task_create_missing_queues=False).set_default()
    assert "one of: celery" in hints()["E008"]
    Celery(beat_schedule=BEAT, task_create_missing_queues=False, task_queues=[Queue("bells")]).set_default()
    assert hints() == {}


@pytest.mark.parametrize(("name", "expected"), [(None, "routed"), ("bells", "bells")])
def test_queue_comes_before_celerys_routes(configure, name, expected):
    configure(RUNNER="celery", QUEUE=name)
    app = Celery(broker="memory://", task_routes={"notifications.*": {"queue": "routed"}})
    app.set_default()
    queue.current_runner().enqueue("work", 0)
    with app.connection() as broker, broker.SimpleQueue(expected) as waiting:
        assert waiting.get_nowait().headers["task"] == "notifications.work"


# django.tasks


@pytest.mark.parametrize(
    ("queues", "name", "expected", "ids"),
    [
        (["bells", "default"], None, "default", []),
        ([], None, "default", []),
        ([], "any", "any", []),
        (["only"], None, "only", []),
        (["slow", "fast"], "slow", "slow", []),
        (["slow", "fast"], None, "fast", ["W009"]),
    ],
)
def test_backends_queue_is_chosen(db, settings, configure, queues, name, expected, ids):
    settings.TASKS = {"default": settings.TASKS["default"] | {"QUEUES": queues}}
    configure(RUNNER="tasks", QUEUE=name)
    assert list(hints()) == ids
    queue.enqueue("work")
    assert DBTaskResult.objects.get().queue_name == expected


NO_DEFAULT_QUEUE = """
import django
from django.conf import settings
from django.core.checks import run_checks

settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django_tasks_db", "notifications"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    TASKS={"default": {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": ["slow", "fast"]}},
    NOTIFICATIONS={"RUNNER": "tasks", "QUEUE": "fsat"},
)
django.setup()
import notifications.tasks
print(*(message.hint for message in run_checks() if message.id == "notifications.E008"))
"""


def test_project_starts_with_no_default_queue_and_a_misspelled_one():
    assert "one of: fast, slow." in output_of([sys.executable, "-c", NO_DEFAULT_QUEUE])
