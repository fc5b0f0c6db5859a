import secrets
from typing import Any

from django.contrib.auth import get_user_model
from django.core.management.base import BaseCommand

from notifications.db import host, locks, sql, transactions
from notifications.inbox import counts
from notifications.models import InboxState

# Far more changes than one inbox has between two backups. Versions have room for a hundred such jumps.
MIN_JUMP = 10_000_000


class Command(BaseCommand):
    help = "Make every client load its list again. Run it after restoring a backup, before the site opens."

    def handle(self, *args: Any, **options: Any) -> None:
        # Random, so that restoring one backup twice does not hand out the same versions twice.
        jump, total = MIN_JUMP + secrets.randbelow(MIN_JUMP), 0
        # Every user, as a client may have seen an inbox that was opened after the backup.
        for users in sql.each_chunk(get_user_model()._base_manager.using("default")):
            keys = [host.key(user) for user in users]
            with transactions.atomic():
                InboxState.objects.bulk_create(
                    (InboxState(user_id=key) for key in keys), ignore_conflicts=True
                )
                locks.inboxes(keys)
                counts.reset_clients(keys, jump=jump)
            total += len(keys)
        self.stdout.write(f"Inboxes whose clients will load their list again: {total}.")
