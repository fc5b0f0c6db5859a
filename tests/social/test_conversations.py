"""Who is told of a comment, who stops being told, and how they answer."""

import shlex
from datetime import timedelta
from functools import partial
from importlib import import_module
from io import StringIO
from itertools import product
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from accounts import flows
from accounts.models import User
from config import console
from notifications import Inbox, Refused, watchers
from notifications.testing import run_jobs
from social import activities, comments, follows
from social.models import Activity, Comment, Follow, Visibility
from tests.social.clients import app, at_once, browser, told
from tests.support.factories import UserFactory


@pytest.fixture
def mail_later(time_machine, mailoutbox):
    """Let the wait for mail pass, and give all mail so far."""

    def wait():
        run_jobs()
        time_machine.move_to(timezone.now() + timedelta(minutes=11))
        run_jobs()
        return mailoutbox

    return wait


def say(user, activity, text):
    comment = comments.add(user, activity.pk, text)
    run_jobs()
    return comment


def heard(user):
    """The comments in a user's inbox, oldest first."""
    run_jobs()
    return [item.body for item in Inbox(user).page(types=["comment_added", "mention_received"]).items][::-1]


def test_owner_and_commenters_watch_until_they_stop(run, ana, ben, cleo):
    assert list(watchers(run)) == [ana]
    say(ben, run, "One")
    say(ana, run, "Two")
    assert (heard(ana), heard(ben), heard(cleo)) == (["One"], ["Two"], [])
    for user, method in [(ana, "delete"), (cleo, "post")]:
        state = app(user).get(f"/api/activities/{run.pk}/watch").json()
        assert state["watching"] == (user == ana)
        assert (
            getattr(app(user), method)("/api/notifications/watches", {"token": state["token"]}).status_code
            < 300
        )
    say(ana, run, "Three")
    say(ben, run, "Four")
    assert (heard(ana), heard(cleo)) == (["One"], ["Three", "Four"])


def test_upgrade_has_owners_watch_their_old_activities(run, ana, ben, monkeypatch):
    migration = import_module("social.migrations.0004_owners_watch")
    monkeypatch.setattr(migration, "CHUNK", 2)
    old = Activity.objects.bulk_create(Activity(owner=ben, title=title) for title in "ABC")
    Inbox(ana).unwatch(run)
    migration.watch(apps, SimpleNamespace(connection=connection))
    listed = [(watch.name, watch.url) for watch in Inbox(ben).watches().items]
    assert listed == [(each.title, each.get_absolute_url()) for each in reversed(old)]
    assert (Inbox(ben).is_watching(old[0]), Inbox(ana).is_watching(run)) == (True, False)

    [during] = Activity.objects.bulk_create([Activity(owner=ben, title="Saved by the last release")])
    say(ana, during, "Hi")
    assert heard(ben) == ["Hi"]


def test_mention_gets_through_once_and_only_to_those_who_may_see(ana, ben, cleo):
    fan, stranger = UserFactory(username="fan"), UserFactory(username="stranger")
    for follower in (ben, cleo, fan):
        follows.follow(follower, ana)
    walk = activities.create(ana, title="A walk", visibility="followers")
    Inbox(cleo).unwatch(walk)
    Inbox(stranger).watch(walk)
    say(ben, walk, "@ana @Ana @ben @cleo @fan @stranger")
    assert told(ana)[:2] == ["Ben mentioned you in A walk", f"{fan.name} followed you"]
    assert told(cleo) == told(fan) == ["Ben mentioned you in A walk"]
    assert told(ben) == told(stranger) == []


def test_viewers_are_those_to_whom_it_is_visible(run, ana, ben, cleo):
    Follow.objects.bulk_create(
        [Follow(follower=ben, followed=ana), Follow(follower=cleo, followed=ana, state="pending")]
    )
    users = [ana, ben, cleo, UserFactory()]
    for visibility, is_private, is_active in product(Visibility.values, (False, True), (False, True)):
        Activity.objects.update(visibility=visibility)
        User.objects.filter(pk=ana.pk).update(is_private=is_private, is_active=is_active)
        assert set(activities.viewers_of(run)) == {user for user in users if activities.visible_to(user)}


def deactivate(user):
    user.is_active = False
    user.save()


@pytest.mark.parametrize(
    ("visibility", "change", "others_keep_them"),
    [
        ("public", lambda it, ben: activities.edit(it.owner, it.pk, visibility="followers"), True),
        ("public", lambda it, ben: flows.update_profile(it.owner, is_private=True), True),
        ("followers", lambda it, ben: follows.remove_follower(it.owner, ben), True),
        ("followers", lambda it, ben: activities.edit(it.owner, it.pk, visibility="private"), False),
        ("public", lambda it, ben: activities.delete(it.owner, it.pk), False),
        ("public", lambda it, ben: deactivate(it.owner), False),
        ("public", lambda it, ben: flows.delete_account(it.owner), False),
        ("public", lambda it, ben: Comment.objects.all().delete(), False),
    ],
    ids=[
        "narrowed",
        "private account",
        "removed",
        "only me",
        "deleted",
        "deactivated",
        "left",
        "no comments",
    ],
)
def test_losing_access_withdraws_cards_and_waiting_mail(
    ana, ben, cleo, mail_later, visibility, change, others_keep_them
):
    writer = UserFactory()
    for follower in [cleo, writer, *[ben] * (visibility == "followers")]:
        follows.follow(follower, ana)
    walk = activities.create(ana, title="A walk", visibility=visibility)
    for user in (ben, cleo):
        Inbox(user).watch(walk)
    say(writer, walk, "One")
    say(writer, walk, "Two, @ben")
    assert len(heard(ben)) == 2
    comments.add(writer, walk.pk, "Three, still on its way")
    change(walk, ben)
    assert (heard(ben), len(heard(cleo))) == ([], 3 * others_keep_them)
    assert {mail.to[0] for mail in mail_later()} - {ana.email} == (
        {cleo.email} if others_keep_them else set()
    )


def test_former_viewer_never_learns_a_later_title(run, ana, ben):
    say(ben, run, "Hi")
    say(ana, run, "Hello")
    activities.edit(ana, run.pk, visibility="private")
    activities.edit(ana, run.pk, title="A secret")
    run_jobs()
    assert [watch.name for watch in Inbox(ben).watches().items] == ["A run"]
    assert b"A secret" not in browser(ben).get("/notifications/export").getvalue()


def test_unfollowing_keeps_the_comments_of_a_public_activity(run, ana, ben):
    follows.follow(ben, ana)
    say(ana, run, "Hi @ben")
    follows.unfollow(ben, ana)
    assert heard(ben) == ["Hi @ben"]


def test_no_card_outlasts_a_race_with_the_end_of_access(transactional_db, ana, ben):
    walk = activities.create(ana, title="A walk")
    for n, end in enumerate(
        [partial(follows.unfollow, ben, ana), partial(activities.edit, ana, walk.pk, visibility="private")]
        * 3
    ):
        follows.follow(ben, ana)
        activities.edit(ana, walk.pk, visibility="followers")
        at_once(partial(comments.add, ana, walk.pk, f"{n} @ben"), end)
        assert heard(ben) == []


def test_access_that_ends_without_a_signal_still_stops_mail_and_replies(run, ana, ben, mail_later):
    say(ana, run, "Hi @ben")
    Activity.objects.update(visibility="private")
    assert mail_later() == []
    with pytest.raises(Refused, match="can no longer see it"):
        Inbox(ben).reply(Inbox(ben).page().items[0].id, "Hello")
    assert Comment.objects.count() == 1


def test_card_follows_the_title_opens_its_comment_and_takes_a_reply(ana, ben):
    follows.follow(ben, ana)
    walk = activities.create(ana, title="A walk", visibility="followers")
    comment = say(ana, walk, "Hi @ben")
    activities.edit(ana, walk.pk, title="A hike")
    assert told(ben) == ["Ana mentioned you in A hike"]
    [card] = Inbox(ben).page().items
    assert card.links.web == comment.get_absolute_url()
    with pytest.raises(Refused, match="at most 5000 characters"):
        Inbox(ben).reply(card.id, "x" * 5001)
    Inbox(ben).reply(card.id, "Hello")
    assert (heard(ana), Inbox(ben).is_watching(walk)) == (["Hello"], True)
    browser(ana).get(Inbox(ana).page().items[0].links.web, follow=True)
    assert Inbox(ana).page(unread=True, subject=walk).items == []


def test_discussion_is_one_mail_and_the_printed_command_answers_it(
    run, ana, ben, cleo, configure, mail_later
):
    configure(REPLY_TO="reply+{token}@in.example.com")
    say(ben, run, "How far?")
    say(cleo, run, "Deleted").delete()
    say(cleo, run, "Tell us, @ana")
    [mail] = [one for one in mail_later() if one.to == [ana.email]]
    assert mail.subject == "A run"
    assert mail.body.index("How far?") < mail.body.index("Tell us, @ana")
    assert "Deleted" not in mail.body

    console.EmailBackend(stream=(printed := StringIO())).send_messages([mail])
    *command, _ = shlex.split(printed.getvalue().splitlines()[-2])[2:]
    call_command(*command, "Zwölf km", stdout=StringIO())
    assert heard(ben)[-1] == "Zwölf km"
    assert Comment.objects.last().author == ana
    for sender, text, error in [
        (ben.email, "Hi", "dropped"),
        ("a@[", "Hi", "not an email"),
        (ana.email, "", "refused"),
    ]:
        with pytest.raises(CommandError, match=error):
            call_command(*command, "--from", sender, text)
    assert Comment.objects.count() == 3
