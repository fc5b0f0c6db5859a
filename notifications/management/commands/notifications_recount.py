from typing import Any

from django.core.management.base import BaseCommand

from notifications.db import host, sql
from notifications.inbox import counts
from notifications.models import InboxState


class Command(BaseCommand):
    help = "Count every inbox's unread notifications again, and correct what is stored. Safe on a live site."

    def handle(self, *args: Any, **options: Any) -> None:
        checked = corrected = 0
        for users in sql.each_chunk(InboxState.objects.all()):
            checked += len(users)
            corrected += counts.recount([host.key(user) for user in users])
        self.stdout.write(f"Inboxes checked: {checked}. Corrected: {corrected}.")
