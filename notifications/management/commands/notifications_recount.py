from typing import Any

from django.core.management.base import BaseCommand

from notifications.inbox import ledger


class Command(BaseCommand):
    help = (
        "Count every inbox's unread notifications again, and correct the stored counts. Safe on a live site."
    )

    def handle(self, *args: Any, **options: Any) -> None:
        checked, corrected = ledger.recount_all()
        self.stdout.write(f"Inboxes checked: {checked}. Corrected: {corrected}.")
