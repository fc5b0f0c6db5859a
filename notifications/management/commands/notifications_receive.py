import logging
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from notifications.inbound import parsing
from notifications.types.logs import describe

logger = logging.getLogger("notifications")

TRY_AGAIN_LATER = 75  # EX_TEMPFAIL. On most other statuses, a mail server bounces the mail.


class Command(BaseCommand):
    help = "Take a user's reply from the mail on standard input. For a mail server to pipe to."

    requires_system_checks = ()  # One that failed would end the command with status 1.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--recipient", help="the address in the envelope, which the headers may lack")

    def handle(self, *args: Any, recipient: str | None, **options: Any) -> None:
        raw = sys.stdin.buffer.read(parsing.MAX_BYTES + 1)
        while sys.stdin.buffer.read(1024 * 1024):  # Some mail servers take a closed pipe for a failure.
            pass
        try:
            from notifications.inbound import receiving  # Needs the extra `replies`.

            self.stdout.write(receiving.receive(raw, recipient))
        except Exception as error:
            logger.exception("A mail could not be taken, and is left to the mail server to deliver again.")
            message = f"The mail could not be taken: {describe(error)}"
            raise CommandError(message, returncode=TRY_AGAIN_LATER) from error
