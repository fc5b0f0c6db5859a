import faulthandler
from typing import Any

from django.core.management.base import BaseCommand
from django.db import connection

from notifications.tasks import Worker
from notifications.testing.worker import run_all_due


class Command(BaseCommand):
    help = "Do all work that is due, the sweep included, and exit. For cron."

    owns_process = False

    def run_from_argv(self, argv: list[str]) -> None:
        self.owns_process = True
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        if connection.in_atomic_block:  # as in a host's TestCase
            run_all_due()
            return
        more = True
        while more:
            worker = Worker()
            if self.owns_process:
                # No queue watches this process, so it ends itself if the host's code hangs, and prints where.
                faulthandler.dump_traceback_later(worker.timings.timeout * 1.25, exit=True)
            more = worker.run_slice()
