"""The runner for Celery."""

from collections.abc import Callable, Mapping

from celery import current_app, shared_task
from django.core.checks import CheckMessage, Error, Warning

from notifications import conf
from notifications.work.queue import Runner

BEAT_ENTRY = '"notifications": {"task": "notifications.sweep", "schedule": 20}'


class Celery(Runner):
    supports_delay = True

    def __init__(self) -> None:
        self.queue = conf.queue_name()
        option = f" with `-Q {self.queue}`" if self.queue else ""
        self.command = f"a Celery worker{option}, and `celery beat`"

    @property
    def timeout(self) -> float:  # type: ignore[override]
        limits = (current_app.conf.task_soft_time_limit, current_app.conf.task_time_limit)
        return min(filter(None, limits), default=Runner.timeout)

    def enqueue(self, task: str, delay: float) -> None:
        # By name, which needs no import of the task and ignores `task_always_eager`. The sweep stands in for retries.
        current_app.send_task(
            f"notifications.{task}",
            queue=self.queue,
            countdown=delay or None,
            ignore_result=True,
            retry=False,
        )

    def register(self, tasks: Mapping[str, Callable[[], None]]) -> None:
        for name, function in tasks.items():
            # A hard limit replaces the process, which is the only way to end a thread that hangs.
            options = {"ignore_result": True, "time_limit": self.timeout}
            # Beat sends the sweep to its task's own queue, so the entry in beat_schedule need not name one.
            shared_task(name=f"notifications.{name}", queue=self.queue, **options)(function)

    def check(self) -> list[CheckMessage]:
        return [*self.check_queue(), *self.check_beat()]

    def check_queue(self) -> list[CheckMessage]:
        if not self.queue or current_app.conf.task_create_missing_queues:
            return []
        declared = current_app.amqp.Queues(current_app.conf.task_queues)
        if self.queue in declared or self.queue in declared.aliases:
            return []
        message = (
            f'NOTIFICATIONS["QUEUE"] is {self.queue!r}, which is not in Celery\'s task_queues, '
            "and task_create_missing_queues is off."
        )
        hint = f"Add Queue({self.queue!r}) to task_queues, or use one of: {', '.join(declared)}."
        return [Error(message, hint, id="notifications.E008")]

    def check_beat(self) -> list[CheckMessage]:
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
