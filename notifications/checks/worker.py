"""The runner, the lanes' limits and the worker's timings."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, register
from django.utils.module_loading import import_string

from notifications import conf
from notifications.delivery.channels.base import channel_paths
from notifications.work import queue
from notifications.work.lanes import Timings

PACKAGES = {"django_q": "django-q2", "celery": "celery", "tasks": "django-tasks"}
WRONG_RUNNER = "notifications.E012"


@register("notifications")
def check_worker(**kwargs: Any) -> list[CheckMessage]:
    return [*runner_mistakes(conf.setting("RUNNER")), *limit_mistakes(), *timing_mistakes()]


def runner_mistakes(name: object) -> list[CheckMessage]:
    if name == "django_q" and not apps.is_installed("django_q"):
        hint = (
            'Add "django_q" to INSTALLED_APPS, and run `manage.py migrate`. For another queue, set '
            'NOTIFICATIONS["RUNNER"] to "celery", "tasks" or "cron".'
        )
        return [Error("django-q is not installed, so no job can run.", hint, id="notifications.E010")]
    if name == "django_q" and not getattr(settings, "Q_CLUSTER", None):
        hint = 'Add Q_CLUSTER = {"orm": "default", "timeout": 60, "retry": 120} to the settings.'
        return [Error("Q_CLUSTER is not set, so django-q has no broker.", hint, id="notifications.E011")]

    hint = 'Use "django_q", "celery", "tasks", "cron", or the dotted path of a subclass of notifications.work.Runner.'
    try:
        found = import_string(queue.RUNNERS.get(name, name)) if isinstance(name, str) else None
    except ImportError as error:
        if name in PACKAGES:
            hint = f"Run: pip install {PACKAGES[str(name)]}"
        elif meant := get_close_matches(str(name), queue.RUNNERS, n=1):
            hint = f'Did you mean "{meant[0]}"? {hint}'
        return [
            Error(
                f'NOTIFICATIONS["RUNNER"] is {name!r}, which cannot be used: {error}', hint, id=WRONG_RUNNER
            )
        ]
    if (
        not (isinstance(found, type) and issubclass(found, queue.Runner))
        or found.enqueue is queue.Runner.enqueue
    ):
        message = f'NOTIFICATIONS["RUNNER"] is {name!r}, which is no runner that defines enqueue().'
        return [Error(message, hint, id=WRONG_RUNNER)]
    return found().check()


def limit_mistakes() -> Iterator[CheckMessage]:
    def mistake(message: str) -> Error:
        hint = (
            'Write it as in "LIMITS": {"email": {"connections": 32, "per_minute": 600}}, with whole numbers from 1 up. '
            f"The channels are: {', '.join(channel_paths())}."
        )
        return Error(f'NOTIFICATIONS["LIMITS"] {message}.', hint, id="notifications.E016")

    limits = conf.setting("LIMITS")
    if not isinstance(limits, Mapping):
        yield mistake("is not a dict")
    for channel, chosen in conf.as_mapping(limits).items():
        if channel not in channel_paths():
            yield mistake(f"names {channel!r}, which is no channel that delivers")
        elif not isinstance(chosen, Mapping):
            yield mistake(f"has {chosen!r} for {channel!r}, which is not a dict")
        for key, value in conf.as_mapping(chosen).items():
            if key not in ("connections", "per_minute"):
                yield mistake(f"has the unknown key {key!r} for {channel!r}")
            elif value is not None and not (type(value) is int and value > 0):
                yield mistake(f"has {key} = {value!r} for {channel!r}")


def timing_mistakes() -> Iterator[CheckMessage]:
    names, given = [field.name for field in fields(Timings)], conf.setting("WORKER")
    wrong = [
        repr(name)
        for name, value in conf.as_mapping(given).items()
        if name not in names or type(value) not in (int, float) or not value > 0
    ]
    if wrong or not isinstance(given, Mapping):
        what = f"is wrong in {', '.join(wrong)}" if wrong else "is not a dict"
        hint = f"Give a number of seconds above 0 for any of: {', '.join(names)}."
        yield Error(f'NOTIFICATIONS["WORKER"] {what}.', hint, id="notifications.E019")
