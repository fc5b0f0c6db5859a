import secrets
from typing import Any

from django.contrib.auth import get_user_model
from django.core.management.base import BaseCommand
from django.db.models import F

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.inbox import ledger
from notifications.models import InboxState

# Far more changes than one inbox has between two backups. Versions have room for a hundred such jumps.
MIN_JUMP = 10_000_000


class Command(BaseCommand):
    help = "Make every client load its list again. Run it after restoring a backup, before the site opens."

    def handle(self, *args: Any, **options: Any) -> None:
        # By chance, so that restoring one backup twice does not hand out the same versions twice.
        jump, total = MIN_JUMP + secrets.randbelow(MIN_JUMP), 0
        # Every user, as a client may have seen an inbox that was opened after the backup.
        everyone = get_user_model()._base_manager.using("default").order_by("pk").values_list("pk", flat=True)
        batch = list(everyone[: conf.chunk_size()])
        while batch:
            reset(list(map(host.key, batch)), jump)
            total += len(batch)
            batch = list(everyone.filter(pk__gt=batch[-1])[: conf.chunk_size()])
        self.stdout.write(f"Inboxes whose clients will load their list again: {total}.")


def reset(keys: list[Key], jump: int) -> None:
    """Move each inbox past every version that a client may hold, and refuse to give changes from before."""
    with transactions.atomic():
        InboxState.objects.bulk_create((InboxState(user_id=key) for key in keys), ignore_conflicts=True)
        locks.inboxes(keys)
        version = F("version") + jump
        InboxState.objects.filter(sql.Among("user", keys)).update(version=version, floor=version)
        ledger.announce(keys)
