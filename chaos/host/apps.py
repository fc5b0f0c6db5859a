import os

from django.apps import AppConfig


class HostConfig(AppConfig):
    name = "chaos.host"

    def ready(self) -> None:
        from chaos.host import breaks, dying, pace, poisons  # noqa: F401

        pace.PACES[os.environ["CHAOS_PACE"]]()
        if name := os.environ.get("CHAOS_BREAK"):
            breaks.BREAKS[name]()
