from argparse import ArgumentParser, ArgumentTypeError
from email.message import EmailMessage
from email.utils import make_msgid, parseaddr
from typing import Any

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.core.validators import validate_email

from notifications import receive_email

FAILURES = {
    "dropped": "The answer was dropped, for the reason above. Copy both addresses from the printed mail, "
    "and set the variables that `make run` was given.",
    "refused": "The answer was refused. The worker prints a mail that says why.",
}


def address(text: str) -> str:
    _name, found = parseaddr(text)
    try:
        validate_email(found)
    except ValidationError:
        raise ArgumentTypeError(f"{text!r} is not an email address") from None
    return found


class Command(BaseCommand):
    help = "Answer a mail that `make run` has printed, as its recipient's mail program would."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--from", required=True, type=address, help="the address that the mail went to")
        parser.add_argument("--to", required=True, type=address, help="its Reply-To address")
        parser.add_argument("text")

    def handle(self, *args: Any, **options: Any) -> None:
        mail = EmailMessage()
        mail["From"], mail["To"] = options["from"], options["to"]
        mail["Message-ID"] = make_msgid(domain="localhost")
        mail.set_content(options["text"].encode(errors="replace").decode())  # A shell can pass any bytes.
        try:
            outcome = receive_email(mail.as_bytes())
        except ImproperlyConfigured as error:
            raise CommandError(error) from None
        if outcome in FAILURES:
            raise CommandError(FAILURES[outcome])
        self.stdout.write("The answer is posted.")
