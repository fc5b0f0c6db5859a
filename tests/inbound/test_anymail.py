"""A reply in each provider's form, posted to Anymail's own inbound views."""

import hmac
import json
from base64 import b64encode

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import include, path

from tests.inbound import clients
from tests.inbound.test_bad_input import head, nested
from tests.support.replying import answer, new_mails
from tests.support.types.conversations import Discussed, replies

pytestmark = pytest.mark.urls(__name__)
urlpatterns = [path("", include("anymail.urls")), path("", include("config.urls"))]

KEY, LOGIN = "sample-key", "site:secret"
TYPED = "Grüße, 金曜日で大丈夫です。"
PHOTO = bytes(range(256)) * 4


def headers_of(mail):
    return [(name, str(value)) for name, value in mail.items()]


def body_of(mail, subtype):
    return part.get_content() if (part := mail.get_body([subtype])) else ""


def files_of(mail):
    return [part.get_content() for part in mail.iter_attachments()]


def as_json(url, event, **headers):
    return {"path": url, "data": json.dumps(event), "content_type": "application/json", "headers": headers}


def amazon_ses(mail, to, sender):
    action = {"type": "SNS", "encoding": "BASE64"}
    event = {
        "notificationType": "Received",
        "mail": {"source": sender},
        "content": b64encode(bytes(mail)).decode(),
    }
    event["receipt"] = {"action": action, "recipients": [to]}
    notification = {"Type": "Notification", "MessageId": "1", "Message": json.dumps(event)}
    return as_json(
        "/amazon_ses/inbound/", notification, x_amz_sns_message_type="Notification", x_amz_sns_message_id="1"
    )


def mailgun_form(to, sender):
    signature = hmac.new(KEY.encode(), b"1803902400sample", "sha256").hexdigest()
    return {
        "timestamp": "1803902400",
        "token": "sample",
        "signature": signature,
        "recipient": to,
        "sender": sender,
    }


def mailgun_raw(mail, to, sender):
    return {
        "path": "/mailgun/inbound_mime/",
        "data": mailgun_form(to, sender) | {"body-mime": bytes(mail).decode()},
    }


def mailgun_parsed(mail, to, sender):
    form = {"message-headers": json.dumps(headers_of(mail)), "attachment-count": len(files_of(mail))}
    form |= {"body-plain": body_of(mail, "plain"), "body-html": body_of(mail, "html")}
    for file in files_of(mail):
        form["attachment-1"] = SimpleUploadedFile("photo.png", file, "image/png")
    return {"path": "/mailgun/inbound/", "data": mailgun_form(to, sender) | form}


def postmark(mail, to, sender):
    headers = [
        ("Return-Path", f"<{sender}>"),
        *(one for one in headers_of(mail) if one[0] not in ("From", "To", "Subject")),
    ]
    [author] = mail["From"].addresses
    # Gmail gives a Content-ID to a file too, and Anymail then calls it inline.
    file = {"Name": "photo.png", "ContentType": "image/png", "ContentID": "f_1"}
    event = {
        "FromFull": {"Name": author.display_name, "Email": author.addr_spec},
        "OriginalRecipient": to,
        "Subject": mail["Subject"],
        "Headers": [{"Name": name, "Value": value} for name, value in headers],
        "TextBody": body_of(mail, "plain"),
        "HtmlBody": body_of(mail, "html"),
        "Attachments": [file | {"Content": b64encode(content).decode()} for content in files_of(mail)],
    }
    return as_json("/postmark/inbound/", event)


def sendgrid_parsed(mail, to, sender):
    form = {"headers": "".join(f"{name}: {value}\n" for name, value in headers_of(mail))}
    form |= {"text": body_of(mail, "plain"), "html": body_of(mail, "html")}
    form["envelope"] = json.dumps({"to": [to], "from": sender})
    for file in files_of(mail):
        form |= {
            "attachment-info": '{"attachment1": {}}',
            "attachment1": SimpleUploadedFile("a.png", file, "image/png"),
        }
    return {"path": "/sendgrid/inbound/", "data": form}


def sparkpost(mail, to, sender):
    content = {"email_rfc822": bytes(mail).decode(), "email_rfc822_is_base64": False}
    event = {"protocol": "smtp", "rcpt_to": to, "msg_from": sender, "content": content}
    return as_json("/sparkpost/inbound/", [{"msys": {"relay_message": event}}])


@pytest.fixture
def post(settings, sent):
    settings.ANYMAIL = {"WEBHOOK_SECRET": LOGIN, "MAILGUN_WEBHOOK_SIGNING_KEY": KEY}
    client = Client(
        raise_request_exception=False,
        headers={"Authorization": f"Basic {b64encode(LOGIN.encode()).decode()}"},
    )
    return lambda provider, mail, sender=sent.to[0]: (
        client.post(**provider(mail, sent.reply_to[0], sender)).status_code
    )


@pytest.mark.filterwarnings("ignore::anymail.exceptions.AnymailWarning")
@pytest.mark.parametrize(
    "provider", [amazon_ses, mailgun_raw, mailgun_parsed, postmark, sendgrid_parsed, sparkpost]
)
def test_reply_comes_through_once(provider, ana, sent, post):
    mail = clients.gmail(sent, TYPED)
    mail.replace_header("From", f"Ána Sämple <{ana.email}>")
    mail.replace_header("To", "list@example.org")  # The token is in the envelope alone.
    html_only, with_photo = clients.outlook_html(sent, "In HTML."), answer(sent, "See this.", Message_ID=None)
    with_photo.add_attachment(PHOTO, "image", "png", filename="photo.png")
    assert {post(provider, one) for one in (mail, mail, html_only, with_photo, with_photo)} == {200}
    assert {
        post(provider, answer(sent, "Bounced"), sender=""),
        post(provider, answer(sent, From="cleo@example.org")),
    } == {200}
    assert replies() == [f"ana: {TYPED}", "ana: In HTML.", "ana: See this."]
    [notice] = new_mails()
    assert "without its attachments" in notice.subject


def test_provider_is_asked_to_try_again_after_an_error(sent, post, monkeypatch):
    mail = answer(sent)
    with monkeypatch.context() as patch:
        patch.setattr(Discussed, "reply", lambda *arguments: 1 / 0)
        assert post(postmark, mail) == 500
    assert (post(postmark, mail), replies()) == (200, ["ana: Friday is fine."])


def test_deep_mail_is_refused_and_not_tried_again(sent, post):
    assert [post(mailgun_raw, head(sent, depth) + nested(depth)) for depth in (20, 400)] == [200, 200]
    assert (replies(), len(new_mails())) == ([], 1)


def test_site_without_the_setting_leaves_inbound_mail_to_its_own_receivers(sent, post, configure, caplog):
    configure(REPLY_TO=None)
    assert (post(postmark, answer(sent)), replies(), caplog.text) == (200, [], "")
