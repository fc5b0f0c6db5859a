"""A host whose pages are under i18n_patterns. This module is also its URLconf."""

import re

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.http import HttpResponse
from django.test.utils import override_script_prefix
from django.urls import include, path, reverse
from django.utils import translation

from notifications import Actor, Inbox
from notifications.testing import run_jobs
from tests.support.types.delivery import Receipt
from tests.support.types.engine import Hello

urlpatterns = [
    path("plain", lambda request: HttpResponse()),
    *i18n_patterns(
        path("people/<name>", lambda request, name: HttpResponse(), name="person"),
        path("", include("notifications.urls")),
    ),
]
pytestmark = pytest.mark.urls(__name__)


def link_for(user, language):
    with translation.override(language):
        [item] = Inbox(user).page().items
    assert item.actor.url == item.links.web
    return item.links.web


@pytest.mark.parametrize("prefix", ["/", "/site/"])
@pytest.mark.parametrize("sent_in", ["fr", "de", "en-us"])
def test_link_is_in_the_readers_language(ana, prefix, sent_in):
    with override_script_prefix(prefix):
        with translation.override(sent_in):
            Hello.send(ana, actor=Actor("Zoë", reverse("person", args=["zoë b"]) + "?tab=1#top"))
        for read_in, served in {"de": "de", "en-us": "en", "ja": "en"}.items():
            assert link_for(ana, read_in) == f"{prefix}{served}/people/zo%C3%AB%20b?tab=1#top"


@pytest.mark.parametrize("url", ["/plain", "/fr/unknown", "https://example.org/fr/people/zoe"])
def test_other_links_stay_as_they_are(ana, url):
    Hello.send(ana, actor=Actor("Zoë", url))
    assert link_for(ana, "de") == url


def test_each_mail_of_a_batch_links_to_pages_in_its_own_language(ana, ben, mailoutbox):
    Inbox(ana).configure(language="de")
    Inbox(ben).configure(language="fr")
    Receipt.send([ana, ben], payload={"words": "Hello"})
    run_jobs()
    found = {mail.to[0]: re.findall(r"/(\w+)/notifications/preferences", mail.body) for mail in mailoutbox}
    assert found == {ana.email: ["de"], ben.email: ["fr"]}
