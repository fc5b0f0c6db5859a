"""Writing, reading and deleting comments, on the pages, in the API and in the admin."""

import json
import re
from datetime import timedelta
from functools import partial

import pytest
from django.test import Client
from django.utils import timezone

from accounts import flows
from social import activities, comments, follows, mentions
from social.models import Comment
from tests.social.clients import ODD_JSON, ODD_TEXT, app, at_once, browser, fields_in, told
from tests.support.factories import PASSWORD, UserFactory


def texts_on(response):
    return re.findall(r'<p dir="auto">(.*?)</p>', response.text)


def test_comment_shows_as_text_with_its_author_and_linked_mentions(run, ana, ben):
    text = "<b>Hi</b> @Ana.\r\n@nobody"
    page = browser(ben).post(f"/activities/{run.pk}/comments", {"text": text}, follow=True)
    assert page.redirect_chain[-1][0] == f"/activities/{run.pk}#comment-{Comment.objects.get().pk}"
    assert texts_on(page) == ['&lt;b&gt;Hi&lt;/b&gt; <a href="/users/ana">@Ana</a>.<br>@nobody']
    visitor = Client().get(run.get_absolute_url())
    assert texts_on(visitor) == texts_on(page)
    assert "<bdi>Ben</bdi>" in visitor.text
    assert "Sign in to comment" in visitor.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@ben, (@ANA)", {"ben", "ana"}),
        ("Ask @ben... or @ben.k.", {"ben", "ben.k"}),
        ("@ana_", {"ana_"}),
        ("me@ben.k https://example.com/@ben @@ben @benny @bené", set()),
    ],
)
def test_mention_is_a_whole_username(ana, ben, text, expected):
    UserFactory(username="ben.k"), UserFactory(username="ana_")
    assert {user.username for user in mentions.people_named(mentions.names_in(text)).values()} == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (" ", "This field is required"),
        ("x" * 5001, "at most 5000 characters"),
        (" ".join(f"@u{n}" for n in range(21)), "at most 20 people"),
    ],
    ids=["empty", "long", "mentions"],
)
def test_refused_comment_says_why_and_keeps_its_text(run, ben, text, error):
    page = browser(ben).post(f"/activities/{run.pk}/comments", {"text": text})
    assert error in page.text
    assert fields_in(page)["text"] == text
    assert app(ben).post(f"/api/activities/{run.pk}/comments", {"text": text}).status_code == 400
    assert not Comment.objects.exists()


def test_longest_comment_fits_its_notification(run, ana, ben):
    assert app(ben).post(f"/api/activities/{run.pk}/comments", {"text": "🔔" * 5000}).status_code == 201
    assert told(ana) == ["Ben commented on A run"]


def test_odd_text_is_never_a_server_error(run, ben):
    pages, api, path = browser(ben), app(ben), f"/activities/{run.pk}/comments"
    assert {pages.post(path, {"text": odd}, follow=True).status_code for odd in ODD_TEXT} == {200}
    bodies = [json.dumps(body) for odd in ODD_JSON for body in (odd, {"text": odd})]
    answers = {api.post(f"/api{path}", body, content_type="application/json").status_code for body in bodies}
    assert answers == {201, 400}
    assert pages.get(f"{path}/{'9' * 30}").status_code == 302


def test_text_outlasts_the_login(run, ben):
    client = browser(ben)
    form = fields_in(client.get(run.get_absolute_url())) | {"text": "Well done"}
    client.logout()
    sign_in = client.post(
        f"/activities/{run.pk}/comments", form, HTTP_REFERER=f"http://testserver/activities/{run.pk}"
    )
    page = client.post(sign_in["Location"], {"username": "ben", "password": PASSWORD}, follow=True)
    assert fields_in(page)["text"] == "Well done"
    assert not Comment.objects.exists()


def test_text_outlasts_access_and_a_hidden_activity_answers_as_a_deleted_one(run, ana, ben):
    activities.edit(ana, run.pk, visibility="private")
    for id in (run.pk, run.pk + 1):
        page = browser(ben).post(f"/activities/{id}/comments", {"text": "Well done"})
        assert (page.status_code, "Well done" in page.text, "A run" in page.text) == (403, True, False)
        path = f"/activities/{id}/comments"
        answers = [browser(ben).get(path), browser(ben).get(f"{path}/1"), app(ben).get(f"/api{path}")]
        answers += [app(ben).post(f"/api{path}", {"text": "Hi"}), app(ben).get(f"/api/activities/{id}/watch")]
        assert {answer.status_code for answer in answers} == {404}
    assert not Comment.objects.exists()


def test_double_submit_adds_one(transactional_db, run, ana, ben, time_machine):
    at_once(*[partial(comments.add, ben, run.pk, "+1")] * 3)
    assert len(told(ana)) == Comment.objects.count() == 1
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    comments.add(ben, run.pk, "+1")
    assert Comment.objects.count() == 2


def test_pages_read_downwards_and_a_link_finds_its_comment(run, ben):
    made = Comment.objects.bulk_create(Comment(activity=run, author=ben, text=n) for n in range(45))
    client = Client()

    def numbers(page):
        return list(map(int, texts_on(page)))

    def follow_link(page, rel):
        return client.get(re.search(f'rel="{rel}" href="(.*?)#', page.text)[1])

    newest = client.get(run.get_absolute_url())
    assert numbers(newest) == list(range(25, 45))
    assert 'rel="next"' not in newest.text
    oldest = follow_link(follow_link(newest, "prev"), "prev")
    assert numbers(oldest) == list(range(5))
    assert numbers(follow_link(oldest, "next")) == list(range(5, 25))
    for n in (0, 24, 25, 44):
        assert numbers(client.get(made[n].get_absolute_url(), follow=True))[0] == min(n, 25)
    listed = app(ben).get(f"/api/activities/{run.pk}/comments").json()
    assert (listed["results"][0]["text"], len(app(ben).get(listed["next"]).json()["results"])) == ("44", 20)


def test_count_leaves_out_deactivated_and_deleted_authors(run, ana, ben, cleo):
    for author in (ana, ben, cleo):
        comments.add(author, run.pk, "Hi")
    assert "3 comments" in browser(ana).get("/").text
    ben.is_active = False
    ben.save()
    flows.delete_account(cleo)
    assert "1 comment<" in Client().get("/users/ana").text
    assert app(ana).get("/api/feed").json()["results"][0]["comment_count"] == 1
    assert (texts_on(Client().get(run.get_absolute_url())), told(ana)) == (["Hi"], [])


@pytest.mark.parametrize("way", ["page", "API"])
def test_only_the_two_authors_delete_a_comment(run, ana, ben, cleo, way):
    def deletes(user, comment):
        if way == "page":
            asked = browser(user).get(f"/comments/{comment.pk}/delete").status_code
            assert asked == (404 if user == cleo else 200)
            browser(user).post(f"/comments/{comment.pk}/delete")
        else:
            app(user).delete(f"/api/comments/{comment.pk}")
        return not Comment.objects.filter(pk=comment.pk).exists()

    follows.follow(cleo, ana)
    first, second = (comments.add(ben, run.pk, text) for text in ("One", "Two"))
    assert (deletes(cleo, first), deletes(ana, first)) == (False, True)
    activities.edit(ana, run.pk, visibility="private")
    assert deletes(ben, second)
    assert told(ana) == ["Cleo followed you"]


def test_staff_find_and_delete_comments_but_cannot_edit(run, ana, ben):
    comment, staff = comments.add(ben, run.pk, "Rude"), browser(UserFactory(is_staff=True, is_superuser=True))
    assert "Rude" in staff.get("/admin/social/comment/?q=@ben").text
    assert staff.post(f"/admin/social/comment/{comment.pk}/change/", {"text": "Kind"}).status_code == 403
    assert told(ana) == ["Ben commented on A run"]
    chosen = {"action": "delete_selected", "_selected_action": comment.pk, "post": "yes"}
    staff.post("/admin/social/comment/", chosen)
    assert (Comment.objects.count(), told(ana)) == (0, [])
