"""The runner for Django's own `django.tasks`, or its backport for Django 5.2."""

from datetime import timedelta
from importlib import import_module

import django
from django.core.checks import CheckMessage, Error
from django.utils import timezone
from django.utils.module_loading import import_string

from notifications.work.queue import Runner

framework = import_module("django.tasks" if django.VERSION >= (6, 0) else "django_tasks")


@framework.task
def run(name: str) -> None:
    import_string(f"notifications.tasks.{name}")()


class DjangoTasks(Runner):
    command = "your task backend's worker, and `manage.py notifications_work` from cron"

    def __init__(self) -> None:
        self.backend = framework.task_backends["default"]
        self.supports_delay = self.backend.supports_defer
        self.is_local = type(self.backend).__module__.startswith("django_tasks_db.")

    def enqueue(self, task: str, delay: float) -> None:
        (run.using(run_after=timezone.now() + timedelta(seconds=delay)) if delay else run).enqueue(task)

    def check(self) -> list[CheckMessage]:
        if type(self.backend).__name__ != "ImmediateBackend":
            return []
        message = (
            "The default backend in TASKS is the immediate one, so web processes would do the workers' work."
        )
        hint = (
            'Use a backend with a worker, as in TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}, '
            'or set NOTIFICATIONS["RUNNER"] to "cron".'
        )
        return [Error(message, hint, id="notifications.E018")]
