"""The runner for Celery."""

from collections.abc import Callable, Mapping

from celery import current_app, shared_task
from django.core.checks import CheckMessage, Warning

from notifications.work.queue import Runner

BEAT_ENTRY = '"notifications": {"task": "notifications.sweep", "schedule": 20}'


class Celery(Runner):
    command = "a Celery worker, and `celery beat`"
    supports_delay = True

    @property
    def timeout(self) -> float:  # type: ignore[override]
        limits = (current_app.conf.task_soft_time_limit, current_app.conf.task_time_limit)
        return min(filter(None, limits), default=Runner.timeout)

    def enqueue(self, task: str, delay: float) -> None:
        # By name, which needs no import of the task and ignores `task_always_eager`. The sweep stands in for retries.
        current_app.send_task(
            f"notifications.{task}", countdown=delay or None, ignore_result=True, retry=False
        )

    def register(self, tasks: Mapping[str, Callable[[], None]]) -> None:
        for name, function in tasks.items():
            # A hard limit replaces the process, which is the only way to end a thread that hangs.
            options = {"ignore_result": True, "time_limit": self.timeout}
            shared_task(name=f"notifications.{name}", **options)(function)

    def check(self) -> list[CheckMessage]:
        entries = current_app.conf.beat_schedule.values()
        if any(entry.get("task") == "notifications.sweep" for entry in entries):
            return []
        message = (
            "Celery's beat_schedule does not run notifications.sweep: timed notifications, retries and "
            "retention would wait for ever."
        )
        hint = (
            f"Add {BEAT_ENTRY} to beat_schedule, and import the Celery app in your project's __init__.py. "
            "If you schedule it in another way, silence this check."
        )
        return [Warning(message, hint, id="notifications.W017")]
