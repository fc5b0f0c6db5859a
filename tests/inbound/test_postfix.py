"""Replies sent by SMTP to a real Postfix, which pipes them to `manage.py notifications_receive`."""

import json
import smtplib
import sys
from email import policy
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import Group

from tests.inbound import clients
from tests.support.postfix import Postfix
from tests.support.replying import REPLY_TO, answer, new_mails
from tests.support.types.conversations import replies
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postfix, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def postfix(monkeypatch):
    monkeypatch.setenv("TEST_NOTIFICATIONS", json.dumps({"REPLY_TO": REPLY_TO}))
    with Postfix(pipe=[sys.executable, "manage.py", "notifications_receive", "--recipient"]) as server:
        yield server
        print(server.output, *(run.stderr.decode() for run in server.piped), sep="\n")


def test_reply_is_retried_after_an_error_taken_once_and_never_bounced(ana, sent, postfix):
    def send(mail, sender=ana.email):
        with smtplib.SMTP("127.0.0.1", urlsplit(postfix.url).port) as smtp:
            smtp.sendmail(sender, [sent.reply_to[0].upper()], mail.as_bytes(policy=policy.SMTP))

    reply = clients.gmail(sent, "Grüße\n.\nFrom here on, yes.")
    reply.replace_header("To", "list@example.org")  # The token is in the envelope alone.
    obstacle = Group.objects.create(
        name="ana: Grüße\n.\nFrom here on, yes."
    )  # `reply` fails on its unique name.
    send(reply)
    assert wait_until(lambda: postfix.piped)[0].returncode == 75
    obstacle.delete()
    send(reply)
    send(answer(sent, "I am away."), sender="<>")
    send(answer(sent, "Not Ana.", From="cleo@example.com"), sender="cleo@example.com")

    wait_until(lambda: sum(run.returncode == 0 for run in postfix.piped) == 4)
    assert postfix.delivered() == []  # A bounce would be in a mailbox at example.com.
    outcomes = sorted(run.stdout.decode().strip() for run in postfix.piped if run.returncode == 0)
    assert outcomes == ["accepted", "dropped", "dropped", "repeated"]
    assert (replies(), new_mails()) == ([obstacle.name], [])
