"""How a development site prints its mail."""

import os
import shlex
import sys

from django.core.mail import EmailMessage
from django.core.mail.backends import console


class EmailBackend(console.EmailBackend):
    """Prints the text without the HTML and the encoding, and a command that answers the mail."""

    def write_message(self, message: EmailMessage) -> None:
        lines = [f"To: {', '.join(message.to)}", f"Subject: {message.subject}", "", str(message.body).strip()]
        if message.reply_to:
            command = [os.path.relpath(sys.executable), "manage.py", "answer_mail"]
            command += ["--from", message.to[0], "--to", message.reply_to[0], "Your answer"]
            lines += ["", "To answer this mail, run this in another terminal:", f"  {shlex.join(command)}"]
        self.stream.write("\n".join([*lines, "-" * 79, ""]))
