"""The runner for Django's own `django.tasks`, or its backport for Django 5.2."""

from datetime import timedelta
from importlib import import_module

import django
from django.core.checks import CheckMessage, Error, Warning
from django.utils import timezone
from django.utils.module_loading import import_string

from notifications import conf
from notifications.work.queue import Runner

framework = import_module("django.tasks" if django.VERSION >= (6, 0) else "django_tasks")


def usual_queue() -> str:
    """Choose a queue that the backend has, and the same in every process. One that lists none takes any name."""
    queues = framework.task_backends["default"].queues
    return "default" if not queues or "default" in queues else min(queues)


# Not the setting's queue: a wrong name would raise here, before a system check could explain it.
@framework.task(queue_name=usual_queue())
def run(name: str) -> None:
    import_string(f"notifications.tasks.{name}")()


class DjangoTasks(Runner):
    def __init__(self) -> None:
        self.backend = framework.task_backends["default"]
        self.queue = conf.queue_name() or usual_queue()
        self.command = f"a worker for the queue {self.queue}, and `manage.py notifications_work` from cron"
        self.supports_delay = self.backend.supports_defer
        self.is_local = type(self.backend).__module__.startswith("django_tasks_db.")

    def enqueue(self, task: str, delay: float) -> None:
        run_after = timezone.now() + timedelta(seconds=delay) if delay else None
        run.using(queue_name=self.queue, run_after=run_after).enqueue(task)

    def check(self) -> list[CheckMessage]:
        return [*self.check_queue(), *self.check_backend()]

    def check_queue(self) -> list[CheckMessage]:
        queues = sorted(self.backend.queues)
        if queues and self.queue not in queues:
            message = (
                f'NOTIFICATIONS["QUEUE"] is {self.queue!r}, which the default backend in TASKS does not have.'
            )
            hint = f'Add it to that backend\'s "QUEUES", or use one of: {", ".join(queues)}.'
            return [Error(message, hint, id="notifications.E008")]
        if not conf.queue_name() and len(queues) > 1 and "default" not in queues:
            message = (
                'The default backend in TASKS has several queues and none named "default", '
                f"so notifications go to {self.queue!r}, the first in the alphabet."
            )
            hint = f'Set NOTIFICATIONS["QUEUE"] to one of: {", ".join(queues)}.'
            return [Warning(message, hint, id="notifications.W009")]
        return []

    def check_backend(self) -> list[CheckMessage]:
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
