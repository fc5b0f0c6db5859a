"""The reply box without scripts."""

import re
from html import unescape

import pytest
from django.contrib.auth.models import Group
from django.test import Client

from notifications import Inbox, conf
from tests.pages.conversation import comment
from tests.pages.markup import filled, find, notice
from tests.support.types.conversations import Discussed, replies
from tests.support.types.pages import Letter

LIST = "/notifications"


def typed(page):
    """The texts in a page's boxes, as a browser reads them."""
    return [unescape(text) for text in re.findall(r"<textarea[^>]*>\n(.*?)</textarea>", page.text, re.S)]


def send(client, page, item, text, **more):
    [button] = find(page, "button", name="reply", value=str(item.id))
    assert find(page, "textarea", name=f"reply-{item.id}")
    form = {**filled(page), f"reply-{item.id}": text, "reply": item.id, **more}
    return client.post(button["formaction"], form, follow=True)


@pytest.mark.parametrize("url", [LIST + "?unread=true", LIST + "/{id}/details"])
def test_double_press_replies_once_and_another_text_again(signed_in, ana, issue, url):
    item = comment(ana, issue)
    page = signed_in.get(url := url.format(id=item.id))
    for text in ("One\r\nTwo", "One\r\nTwo", "Three"):
        response = send(signed_in, page, item, text)
        assert (notice(response), response.redirect_chain[0][0]) == ("Your reply is sent.", url)
    assert replies() == ["ana: One\nTwo", "ana: Three"]
    Group.objects.all().delete()
    send(signed_in, signed_in.get(LIST), item, "Three")
    assert replies() == ["ana: Three"]
    assert Inbox(ana).unread_count == 0


def test_type_without_reply_has_no_box(signed_in, ana):
    Letter.send(ana)
    id = Inbox(ana).page().items[0].id
    assert typed(signed_in.get(LIST)) == typed(signed_in.get(f"{LIST}/{id}/details")) == []
    refusal = signed_in.post(f"{LIST}/{id}/reply", {f"reply-{id}": "Hello", "reply": id})
    assert (refusal.status_code, "cannot be replied to" in refusal.text) == (400, True)


@pytest.mark.parametrize(
    ("text", "status", "why"),
    [
        ("\n</textarea> forbidden & <b>", 422, "That word is not allowed here."),
        ("x" * (conf.MAX_REPLY_LENGTH + 1), 400, "longer than the limit"),
        ("crash", 500, "Something went wrong"),
    ],
    ids=["refused", "too long", "failing"],
)
def test_text_that_is_not_taken_comes_back(signed_in, ana, issue, declare, text, status, why):
    def reply(self, text, *more):
        Discussed.reply(self, text, *more)
        assert text != "crash"

    item = comment(ana, issue, kind=declare(bases=(Discussed,), reply=reply))
    page = send(signed_in, signed_in.get(LIST), item, text)
    assert (page.status_code, why in page.text, typed(page), replies()) == (status, True, [text], [])
    assert send(signed_in, page, item, "Better").redirect_chain == [(LIST, 302)]
    assert replies() == ["ana: Better"]


def test_text_outlasts_a_withdrawn_notification(signed_in, ana, issue):
    item = comment(ana, issue, key="one")
    page = signed_in.get(LIST)
    Discussed.retract(key="one")
    page = send(signed_in, page, item, "Too late")
    assert (page.status_code, typed(page), replies()) == (404, ["Too late"], [])
    assert "no longer available" in page.text
    assert "Words by Ben" not in page.text


def test_text_outlasts_the_other_buttons_of_the_list(signed_in, ana, issue):
    first, second = comment(ana, issue), comment(ana, issue, "Cy")
    page, draft = signed_in.get(LIST), {f"reply-{first.id}": "Half a thought"}
    after = [
        send(signed_in, page, second, "Done", **draft),
        signed_in.post(f"{LIST}/{second.id}/open", filled(page) | draft),
        signed_in.post(LIST, filled(page) | draft | {"archive": second.id}),
    ]
    assert [typed(one) for one in after] == [["Half a thought"]] * 3
    assert [notice(one) for one in after] == ["Your reply is sent.", "", "Archived."]
    assert replies() == ["ana: Done"]


@pytest.mark.parametrize("then", ["nobody", "ben"])
def test_text_outlasts_the_login(ana, ben, issue, then):
    client, item = Client(enforce_csrf_checks=True), comment(ana, issue)
    client.force_login(ana)
    page = client.get(LIST)
    client.logout()
    if then == "ben":
        client.force_login(ben)
    page = send(client, page, item, "Still here")
    assert (page.status_code, typed(page), replies()) == (403, ["Still here"], [])
    assert "no-store" in page["Cache-Control"]
    assert not find(page, "button", name="reply")
