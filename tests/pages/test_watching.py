"""The watch button, and stopping from a notification, without scripts. This module is its own URLconf."""

import pytest
from django.contrib.auth.models import Permission
from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path

from notifications import Inbox
from tests.pages.markup import filled, find
from tests.support.types.conversations import Discussed, new_issue, new_project
from tests.support.work import run_due_jobs

BUTTON = "{% load notifications %}{% watch_button issue issue.content_type tenant=request.GET.org %}"


def issue_page(request, pk):
    return HttpResponse(
        Template(BUTTON).render(RequestContext(request, {"issue": Permission.objects.get(pk=pk)}))
    )


urlpatterns = [path("issues/<int:pk>", issue_page), path("", include("config.urls"))]
pytestmark = pytest.mark.urls(__name__)


@pytest.fixture
def issue(db):
    return new_issue(new_project())


def submit(client, page, **options):
    [form] = [one for one in find(page, "form") if "/watch" in one.get("action", "")]
    [button] = find(page, "button", name="choice")
    return client.post(form["action"], {**filled(page), "choice": button["value"]}, **options)


def test_button_does_what_it_says_and_returns_to_the_page(signed_in, ana, issue):
    url = f"/issues/{issue.pk}?tab=comments"
    page = signed_in.get(url)
    for _press in range(2):
        assert submit(signed_in, page).url == url
        assert Inbox(ana).is_watching(issue)
    submit(signed_in, signed_in.get(url))
    assert not Inbox(ana).is_watching(issue)


def comment_on(issue, user, actor, **options):
    Discussed.publish(actor=actor, subject=issue, payload={"words": "Hello"}, **options)
    run_due_jobs()
    return Inbox(user).page().items[0]


def test_link_from_a_mail_only_asks(signed_in, ana, ben, issue):
    Inbox(ana).watch(issue.content_type)
    url = f"/notifications/{comment_on(issue, ana, ben).id}/unwatch"
    assert "Stop watching <bdi>Broken link</bdi>?" in signed_in.get(url).text
    assert Inbox(ana).is_watching(issue, issue.content_type)
    assert "You no longer watch <bdi>Broken link" in signed_in.post(url).text
    assert not Inbox(ana).is_watching(issue, issue.content_type)
    assert Inbox(ana).is_watching(issue.content_type)
