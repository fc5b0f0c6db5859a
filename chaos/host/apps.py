import os

from django.apps import AppConfig
from django.utils.module_loading import import_string


class HostConfig(AppConfig):
    name = "chaos.host"

    def ready(self) -> None:
        from chaos.host import celery, clock, dying, poisons  # noqa: F401

        if file := os.environ.get("CHAOS_CLOCK"):
            clock.install(file)
        if name := os.environ.get("CHAOS_BREAK"):
            import_string("chaos.host.breaks.BREAKS")[name]()
