"""Who may reply by mail, how often it counts, and what the user is told."""

import io
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone, translation

from notifications import Inbox, InvalidInput, Refused, Tenants, receive_email
from notifications.delivery.channels.email import Email
from notifications.delivery.channels.email.checksums import Checksums
from notifications.inbox import retention
from notifications.models import Notification, Reply, SentMail
from tests.support.replying import answer, new_mails, notify
from tests.support.types.conversations import Discussed, replies

POSTED = ["ana: Friday is fine."]


class TwoAddresses(Email):
    def addresses(self, user):
        return [user.email, f"{user.username}@bücher.example"]


class Teams(Tenants):
    def members(self, tenant):
        return Group.objects.get(name=tenant).user_set.all()

    def from_email(self, tenant):
        return f"{tenant}@example.org"


def receive(mail, recipient=None):
    return receive_email(bytes(mail), recipient)


def notice_for(user):
    [notice] = new_mails()
    assert (notice.to, notice.reply_to, notice.extra_headers["Auto-Submitted"]) == (
        [user.email],
        [],
        "auto-generated",
    )
    assert "List-Unsubscribe" not in notice.extra_headers
    return notice


# Who may reply


def test_reply_is_taken_and_marks_the_notification_read(ana, sent):
    assert (
        receive(answer(sent, From=f'"Sample, Ana" <{ana.email.upper()}>', Auto_Submitted="no")) == "accepted"
    )
    assert (replies(), Inbox(ana).unread_count, new_mails()) == (POSTED, 0, [])


@pytest.mark.parametrize("retracted", [None, "Third"])
def test_reply_to_a_thread_answers_the_newest_that_is_left(
    retracted, ana, ben, issue, time_machine, monkeypatch
):
    answered = []
    monkeypatch.setattr(Discussed, "reply", lambda self, text, user, item: answered.append(item.body))
    for words in ("First", "Second", "Third"):
        Discussed.send(ana, actor=ben, subject=issue, key=words, payload={"words": words})
    time_machine.move_to(timezone.now() + timedelta(minutes=11))
    [sent] = new_mails()
    Discussed.send(ana, actor=ben, subject=issue, payload={"words": "Later"})
    if retracted:
        Discussed.retract(key=retracted)
    assert (receive(answer(sent)), answered) == ("accepted", ["Second" if retracted else "Third"])
    assert [item.body for item in Inbox(ana).page(unread=True).items] == ["Later"]


def test_two_mails_of_the_same_words_store_nothing_alike(ana, ben, issue):
    for _ in range(2):
        notify(ana, ben, issue)
    first, second = (Checksums.unpacked(bytes(one.checksums)).versions[0] for one in SentMail.objects.all())
    assert len(first) == len(second) > 5
    assert {one for one in first if len(one) > 1}.isdisjoint(second)


def test_token_is_found_in_any_recipient_header_or_the_envelope(ana, ben, issue, sent, texts):
    address, bens = sent.reply_to[0], notify(ben, ana, issue).reply_to[0]
    for header in ("Cc", "Delivered_To", "X_Original_To"):
        assert receive(answer(sent, To="cleo@example.org", **{header: address})) == "accepted"
    assert receive(answer(sent, To=f"{bens}, Belfry <{address.upper()}>")) == "accepted"
    assert receive(answer(sent, To="undisclosed-recipients:;"), f"<{address}>") == "accepted"
    assert len(texts) == 5


def test_mail_of_others_and_of_programs_is_dropped_logged_and_never_answered(ana, ben, sent, caplog):
    address = sent.reply_to[0]
    token = address.removeprefix("reply+").partition("@")[0]
    wrong = [
        {"From": ben.email},
        {"From": None},
        {"From": f'"{ana.email}" <cleo@example.org>'},
        {"From": f"{ana.email}, cleo@example.org"},
        {
            "From": "cleo@example.org",
            "Sender": ana.email,
            "Reply_To": ana.email,
            "Message_ID": f"<{address}>",
        },
        {"To": "reply@in.example.com"},
        {"To": address.replace(token, token[:-1])},
        {"To": address.replace(token, token[:25] + ("b" if token[25] == "a" else "a") + token[26:])},
        {"Auto_Submitted": "Auto-Replied (vacation)"},
        {"Return_Path": "<>"},
        {"Precedence": "bulk"},
        {"X_Autoreply": "yes"},
        {"X_Autorespond": "Away"},
        {"X_Auto_Response_Suppress": "All"},
        {"X_Failed_Recipients": ana.email},
    ]
    mails = [answer(sent, "forbidden", **headers) for headers in wrong]
    mails.append(receipt := answer(sent))
    receipt.make_mixed()
    receipt.set_type("multipart/report")
    assert {receive(mail) for mail in mails} == {"dropped"}
    assert (replies(), new_mails(), Reply.objects.count()) == ([], [], 0)
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * len(mails)
    assert not any(secret in caplog.text for secret in (token[:20], ana.email, ben.email))


def test_inactive_and_deleted_users_have_no_voice(ana, sent):
    ana.is_active = False
    ana.save()
    assert receive(answer(sent)) == "dropped"
    ana.delete()
    assert (receive(answer(sent)), new_mails()) == ("dropped", [])


def test_each_address_that_the_hosts_channel_gives_is_the_users_own(sent, configure):
    other = answer(sent, From="ana@xn--bcher-kva.example")
    assert receive(other) == "dropped"
    configure(DELIVERY_CHANNELS={"email": f"{__name__}.TwoAddresses"})
    assert receive(other) == "accepted"


# Once


@pytest.mark.parametrize("headers", [{}, {"Message_ID": None}], ids=["with an id", "with none"])
def test_repeat_does_nothing_even_after_a_retraction(headers, issue, sent):
    raw = bytes(answer(sent, **headers))
    assert [receive(raw), receive(b"Received: by a second server\r\n" + raw.replace(b"\n", b"\r\n"))] == [
        "accepted",
        "repeated",
    ]
    assert receive(answer(sent, "And Monday.", **headers)) == "accepted"
    Discussed.retract(subject=issue)
    assert (receive(raw), replies(), new_mails()) == ("repeated", [*POSTED, "ana: And Monday."], [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("text", ["Friday is fine.", "forbidden"])
def test_of_several_at_once_one_counts(text, sent):
    raw, barrier = bytes(answer(sent, text)), Barrier(4)

    def deliver(_):
        barrier.wait()
        try:
            return receive(raw)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(deliver, range(4))).count("repeated") == 3
    assert len(replies()) + len(new_mails()) == 1
    assert Notification.objects.count() + len(replies()) == 2


@pytest.mark.parametrize("error", [RuntimeError("broken"), InvalidInput("payload", "broken")])
def test_error_in_reply_records_nothing_and_the_command_asks_for_a_retry(error, sent, monkeypatch):
    raw = bytes(answer(sent))

    def broken(self, text, user, notification):
        Group.objects.create(name="ana: half done")
        raise error

    def run(raw):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(raw)))
        call_command("notifications_receive", stdout=(printed := io.StringIO()))
        return printed.getvalue().strip()

    with monkeypatch.context() as patch, pytest.raises(CommandError, match="broken") as raised:
        patch.setattr(Discussed, "reply", broken) or run(raw)
    assert (raised.value.returncode, replies(), new_mails()) == (75, [], [])
    assert (run(raw), run(b""), replies()) == ("accepted", "dropped", POSTED)


def test_wrong_call_says_what_is_wrong(configure):
    with pytest.raises(InvalidInput, match="as bytes, not str"):
        receive_email("From: ana@example.com")
    configure(REPLY_TO=None)
    with pytest.raises(ImproperlyConfigured, match="REPLY_TO"):
        receive_email(b"")


# What the user is told


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n-- \nAna", "The reply is empty."),
        ("long " * 4_001, "limit of 20000 characters"),
        ("forbidden", "That word is not allowed here."),
    ],
    ids=["empty", "too long", "refused"],
)
def test_one_mail_says_why_a_reply_was_not_posted(text, reason, ana, sent):
    mail = answer(sent, text, Subject="Re: Grüße {0} <b>", Reply_To="cleo@example.org")
    assert [receive(mail), receive(mail)] == ["refused", "repeated"]
    notice = notice_for(ana)
    assert notice.subject == "Your reply was not posted (Re: Grüße {0} <b>)"
    assert reason in notice.body
    assert "{0} <b>" not in notice.alternatives[0][0]
    assert (replies(), [item.type for item in Inbox(ana).page().items], Inbox(ana).unread_count) == (
        [],
        ["discussed"],
        1,
    )
    assert "reply_notice" not in str(Inbox(ana).preferences())


@pytest.mark.parametrize(
    "how",
    ["retracted", "deleted", "expired", "purged", "past retention", "sent anew", "no longer answerable"],
)
def test_late_reply_is_told_so(how, ana, ben, issue, time_machine, monkeypatch):
    sent = notify(ana, ben, issue, key="latest", expires_at=timezone.now() + timedelta(days=1))
    if how == "retracted":
        Discussed.retract(subject=issue)
    elif how == "deleted":
        Inbox(ana).delete([Inbox(ana).page().items[0].id])
    elif how == "expired":
        time_machine.move_to(timezone.now() + timedelta(days=2))
    elif how == "purged":
        Notification.objects.all().delete()
    elif how == "past retention":
        sent = notify(ana, ben, issue)
        time_machine.move_to(timezone.now() + timedelta(days=91))
        retention.start()
        assert (new_mails(), SentMail.objects.count()) == ([], 0)
    elif how == "sent anew":
        Notification.objects.all().delete()
        notify(ana, ben, issue, key="latest")
    else:
        monkeypatch.delattr(Discussed, "reply")
    assert (receive(answer(sent)), replies()) == ("refused", [])
    assert "can no longer be replied to" in notice_for(ana).body


def test_one_who_has_left_the_tenant_is_refused_and_told(ana, ben, issue, configure):
    configure(TENANTS=f"{__name__}.Teams")
    ana.groups.add(Group.objects.create(name="acme"))
    sent = notify(ana, ben, issue, tenant="acme")
    assert [receive(answer(sent)), receive(answer(sent, "forbidden"))] == ["accepted", "refused"]
    assert notice_for(ana).from_email == sent.from_email == "acme@example.org"
    ana.groups.clear()
    assert receive(answer(sent, "And Monday.")) == "refused"
    assert "no longer a member" in notice_for(ana).body


def test_reply_runs_in_the_users_language(ana, sent, monkeypatch):
    def refuse(self, text, user, notification):
        raise Refused(translation.gettext("This has already been answered."))

    monkeypatch.setattr(Discussed, "reply", refuse)
    Inbox(ana).configure(language="de")
    receive(answer(sent))
    with translation.override("de"):
        expected = translation.gettext("This has already been answered.")
    assert "answered" not in expected
    assert expected in notice_for(ana).body


# Attachments

PHOTO, LOGO = bytes(30_000), bytes(3_000)
PICTURE = '<img src="cid:one@example.com">'
HEADING = "<div>On 1/4/27 10:00, Belfry wrote:</div>"


def with_file(sent, type, text="Friday is fine.", **options):
    mail = answer(sent, text)
    mail.add_attachment(LOGO, *type.split("/"), **options)
    return mail


def with_picture(sent, html, content):
    mail = answer(sent, "Friday is fine.[cid:one@example.com]")
    mail.add_alternative(f"<div>Friday is fine.</div>{html}", "html")
    mail.get_body().add_related(content, "image", "png", cid="<one@example.com>")
    return mail


def test_text_is_taken_and_one_mail_says_that_the_attachment_was_not(ana, sent, texts):
    forwarded, split = answer(sent), with_file(sent, "image/jpeg", "Friday", disposition="inline")
    forwarded.add_attachment(answer(sent, "Another mail"))
    split.add_attachment("is fine.", disposition="inline")  # as Apple Mail puts a photo within the text
    for mail in (
        with_file(sent, "application/pdf", filename="plan.pdf"),
        with_file(sent, "text/plain", filename="log.txt", disposition="inline"),
        with_picture(sent, PICTURE, PHOTO),
        with_picture(sent, "", LOGO),
        forwarded,
        split,
    ):
        assert [receive(mail), receive(mail)] == ["accepted", "repeated"]
        assert texts.pop().split() == ["Friday", "is", "fine."]
        assert notice_for(ana).subject.startswith("Your reply was posted without its attachments")
    assert receive(with_file(sent, "application/pdf", text="")) == "refused"
    assert "The reply is empty. Files and pictures cannot be added" in notice_for(ana).body


def test_logos_digital_signatures_and_quoted_pictures_are_no_attachments(sent, texts):
    for mail in (
        with_file(sent, "application/pkcs7-signature", filename="smime.p7s"),
        with_file(sent, "application/pgp-signature", filename="signature.asc"),
        with_picture(sent, PICTURE, LOGO),
        with_picture(sent, f'<div id="Signature">{PICTURE}</div>', PHOTO),
        with_picture(sent, f"{HEADING}<blockquote>{PICTURE}</blockquote>", PHOTO),
    ):
        assert (receive(mail), texts.pop()) == ("accepted", "Friday is fine.")
    assert new_mails() == []
