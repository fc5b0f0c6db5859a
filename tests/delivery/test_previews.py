import re
from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext

from notifications import ON, Actor, Address, Inbox, InvalidInput, Tenants, set_default, set_wording
from notifications.testing import run_jobs
from tests.support.types.conversations import Discussed, new_issue, new_project

OPTIONS = {"actor": Actor("Ben"), "payload": {"at": datetime(2027, 3, 1, 12, tzinfo=UTC)}, "tenant": "acme"}
PARTICULAR = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}")  # a notification's id


class Shops(Tenants):
    def site_url(self, tenant):
        return f"https://{tenant}.example.com"

    def from_email(self, tenant):
        return f"post@{tenant}.example.com"

    def brand(self, tenant):
        return {"color": "teal"}


@pytest.fixture
def moved(db, declare, configure):
    configure(TENANTS=f"{__name__}.Shops")
    return declare(
        text="{actor} moved it to {at:%A %H:%M}",
        channels={"inbox": ON, "push": ON, "email": ON},
        email_after=timedelta(),
    )


def test_preview_writes_nothing_and_is_what_then_leaves(ana, moved, subscribe, mailoutbox, clock):
    browser = subscribe(ana)
    Inbox(ana).configure(language="de", timezone="Asia/Tokyo")
    set_wording(moved, "body", "Grüße von {actor}", language="de", tenant="acme")
    with CaptureQueriesContext(connection) as queries:
        preview = moved.preview(ana, **OPTIONS)
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    assert (preview.item.text, preview.item.body) == ("Ben moved it to Montag 21:00", "Grüße von Ben")

    moved.send(ana, **OPTIONS)
    run_jobs()

    def parts(mail):
        texts = [PARTICULAR.sub("", text) for text in (mail.subject, mail.body, mail.alternatives[0][0])]
        return [mail.from_email, mail.to, mail.extra_headers["List-Unsubscribe"], *texts]

    assert parts(preview.email) == parts(mailoutbox[0])
    assert preview.email.from_email == "post@acme.example.com"
    [push] = [one["notification"] for one in browser.messages]
    assert (preview.push.title, preview.push.body) == (push["title"], push["body"])


def test_language_can_be_chosen_and_preferences_do_not_count(ana, moved):
    Inbox(ana).mute(channel="email")
    assert "lundi" in async_to_sync(moved.apreview)(ana, language="FR", **OPTIONS).email.subject


def test_only_the_channels_that_it_would_use(ana, declare, moved):
    assert (declare("card").preview(ana).push, declare("plain").preview(ana).email) == (None, None)
    assert (
        declare("quiet", (moved,), channels=moved.channels, uses_channel=lambda *_: False).preview(ana).email
        is None
    )
    to_guest = moved.preview(Address("email", " New@Example.com"), **OPTIONS)
    assert (to_guest.push, to_guest.email.to) == (None, ["new@example.com"])


def test_thread_has_its_title_and_says_why_it_came(ana):
    issue = new_issue(new_project())
    Inbox(ana).watch(issue)
    mail = Discussed.preview(ana, subject=issue, payload={"words": "Hi"}).email
    assert (mail.subject, f"You watch {issue}." in mail.body) == ("Broken link", True)


def test_locked_mail_has_no_link_to_unsubscribe(ana, moved):
    set_default("acme", moved, "email", enabled=True, locked=True)
    assert "List-Unsubscribe" not in moved.preview(ana, **OPTIONS).email.extra_headers


def test_mail_hooks_run_and_what_they_store_is_undone(ana, declare, configure):
    configure(REPLY_TO="reply+{token}@in.example.com")
    hooked = declare(
        channels={"email": ON},
        email_context=lambda self, user, item: {"url": f"/token/{Group.objects.create(name='token').name}"},
        prepare_email=lambda self, mail, user, items: mail.attach("a.txt", "A"),
        reply=lambda *_: None,
    )
    mail = hooked.preview(ana).email
    assert ("/token/token" in mail.body, len(mail.attachments), len(mail.reply_to)) == (True, 1, 1)
    assert not Group.objects.exists()


def test_mistakes_are_raised_as_by_send(ana, moved, declare):
    with pytest.raises(InvalidInput, match=r"uses \{at\}"):
        moved.preview(ana)
    with pytest.raises(InvalidInput, match="must be one of"):
        moved.preview(ana, language="tlh", **OPTIONS)
    with pytest.raises(InvalidInput, match="user takes"):
        moved.preview("ana", **OPTIONS)
    with pytest.raises(ZeroDivisionError):
        declare("broken", render=lambda self, item: 1 / 0).preview(ana)
