import sys
from collections import Counter
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from tqdm import tqdm

from notifications import conf
from notifications.legacy import importing
from notifications.types.errors import InvalidInput


class Command(BaseCommand):
    help = (
        "Copy the notifications of django-notifications into inboxes. It alerts nobody, "
        "leaves the old table as it is, and can be interrupted and run again."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="read every row, and write nothing")
        parser.add_argument("--table", default=importing.TABLE, help="the table of a swapped-in model")

    def handle(self, *args: Any, table: str, dry_run: bool, verbosity: int, **options: Any) -> None:
        try:
            left = importing.count_left(importing.progress_of(table))
        except InvalidInput as error:
            raise CommandError(error) from None
        counts: Counter[str] = Counter()
        # Not self.stderr, which would end each redrawing of the bar with a new line.
        stream = options.get("stderr") or sys.stderr
        try:
            with tqdm(total=left, unit=" rows", file=stream, disable=not verbosity or not left) as bar:
                for rows, outcomes in importing.run(table, dry=dry_run):
                    counts += outcomes
                    bar.update(rows)
        except KeyboardInterrupt:
            raise CommandError("Interrupted. Run it again to go on.", returncode=130) from None
        self.report(counts, dry_run)

    def report(self, counts: Counter[str], dry_run: bool) -> None:
        self.stdout.write(
            f"{'Would import' if dry_run else 'Imported'}: {counts['read'] + counts['unread']} "
            f"({counts['unread']} unread). Left out: {counts['deleted']} soft-deleted, "
            f"{counts['orphaned']} whose recipient is gone."
        )
        if counts["past retention"]:
            self.stdout.write(
                f"Read and older than {conf.setting('RETENTION_DAYS')} days: {counts['past retention']}. "
                "The daily purge removes those, unless you raise RETENTION_DAYS first.",
                self.style.WARNING,
            )
