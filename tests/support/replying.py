"""Mails a notification of `Discussed`, and answers it."""

from datetime import timedelta
from email.message import EmailMessage
from email.utils import make_msgid
from unittest.mock import patch

from django.core import mail

from notifications.testing import run_jobs
from tests.support.types.conversations import Discussed

REPLY_TO = "reply+{token}@in.example.com"
WORDS = "Shall we ship on Friday?\nAnd who writes the notes?"


def notify(user, actor, issue, words=WORDS, declared=Discussed, **options):
    """Send a notification, and return its mail."""
    with patch.object(declared, "email_after", timedelta()):
        declared.send(user, actor=actor, subject=issue, payload={"words": words}, **options)
        [sent] = new_mails()
    return sent


def new_mails():
    mail.outbox.clear()
    run_jobs()
    return list(mail.outbox)


def answer(sent, text="Friday is fine.", **headers):
    """Write a reply to a mail. A header's name has _ for -, and None leaves it out."""
    usual = {
        "From": sent.to[0],
        "To": sent.reply_to[0],
        "Subject": f"Re: {sent.subject}",
        "Date": "Mon, 04 Jan 2027 10:30:00 +0000",
        "Message_ID": make_msgid(domain="mail.example.com"),
    }
    message = EmailMessage()
    for name, value in (usual | headers).items():
        if value is not None:
            message[name.replace("_", "-")] = value
    message.set_content(text)
    return message
