"""All that `social` knows of notifications: six types, and the signals that send them."""

from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.dispatch import receiver
from django.http import Http404
from django.urls import reverse
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from accounts import avatars
from accounts.models import User
from notifications import (
    OFF,
    ON,
    Action,
    Inbox,
    Item,
    Links,
    NotificationType,
    Refused,
    refresh,
    retract,
    watch_token,
)
from social import activities, comments, follows, mentions, signals
from social.forms import CommentForm
from social.models import Activity, Comment, Follow, Visibility
from social.people import followers_of

EXCERPT_LENGTH = 140


class FromAPerson(NotificationType):
    abstract = True
    category = _("Follows")
    channels = {"inbox": ON, "push": ON, "email": OFF}

    def image(self, person: User) -> str:
        return avatars.url_of(person)


class FollowReceived(FromAPerson):
    name = "follow_received"
    label = _("New follower")
    text = _("{actor} followed you")
    bundle_text = ngettext_lazy(
        "{actor} and {others} other followed you", "{actor} and {others} others followed you", "others"
    )
    action_label = _("View profile")


class FollowRequestReceived(FromAPerson):
    name = "follow_request_received"
    label = _("Follow request")
    text = _("{actor} asked to follow you")
    body = _("Only followers whom you approve can see your activities.")
    action_label = _("View requests")
    channels = {"inbox": ON, "push": ON, "email": ON}
    actions = [
        Action("approve", _("Approve"), done=_("You approved this request"), primary=True),
        Action("reject", _("Reject"), done=_("You rejected this request")),
    ]

    def links(self, notification: Item) -> Links:
        return Links(reverse("follow-requests"))

    def act(self, action: str, user: User, notification: Item) -> None:
        assert notification.actor
        assert notification.actor.id
        request = user.followers.filter(follower=int(notification.actor.id)).first()
        if action == "approve":
            stands = request is not None and follows.approve(user, request.pk)
        else:
            stands = request is None or follows.reject(user, request.pk)
        if not stands:
            raise Refused(_("That request is no longer waiting."))


class FollowRequestApproved(FromAPerson):
    name = "follow_request_approved"
    label = _("Follow request approved")
    text = _("{actor} approved your follow request")
    action_label = _("View profile")


class ActivityPublished(FromAPerson):
    name = "activity_published"
    category = _("Activities")
    label = _("New activity from someone you follow")
    text = _("{actor} published {subject}")
    body = "{excerpt}"
    action_label = _("View activity")
    subject_model = Activity  # Deleting an activity retracts its notifications.

    def audience(self, event: Any) -> QuerySet[User]:
        return followers_of(event.actor)

    def fill(self, template: Any, notification: Item, /, **more: Any) -> str:
        # The excerpt is optional.
        return super().fill(template, notification, excerpt=notification.payload.get("excerpt", ""), **more)


class AboutAComment(FromAPerson):
    """Its subject is the activity, so that comments and mentions share one thread of mail."""

    abstract = True
    category = _("Activities")
    body = "{text}"
    thread_title = "{subject}"
    action_label = _("View comment")
    subject_model = Activity
    channels = {"inbox": ON, "push": ON, "email": ON}
    email_after = settings.COMMENT_MAIL_AFTER

    def links(self, notification: Item) -> Links:
        return Links(reverse("comment", args=[_activity_id(notification), notification.payload["comment"]]))

    def should_deliver(self, user: User, notification: Item) -> bool:
        # A retraction covers each change that sends a signal. This also covers an `update()` in a script.
        visible = activities.visible_to(user).filter(pk=_activity_id(notification))
        return comments.shown().filter(pk=notification.payload["comment"], activity__in=visible).exists()

    def reply(self, text: str, user: User, notification: Item) -> None:
        form = CommentForm({"text": text})
        if not form.is_valid():
            raise Refused(form.errors["text"][0])
        try:
            comments.add(user, _activity_id(notification), form.cleaned_data["text"])
        except Http404:
            raise Refused(_("That activity was deleted, or you can no longer see it.")) from None


class CommentAdded(AboutAComment):
    name = "comment_added"
    label = _("Comment on an activity you watch")
    text = _("{actor} commented on {subject}")

    def audience(self, event: Any) -> QuerySet[User]:
        return activities.viewers_of(event.subject)

    def watched(self, event: Any) -> list[Activity]:
        return [event.subject]


class MentionReceived(AboutAComment):
    name = "mention_received"
    label = _("Mention in a comment")
    text = _("{actor} mentioned you in {subject}")


def _activity_id(notification: Item) -> int:
    assert notification.subject
    assert notification.subject.id
    return int(notification.subject.id)


def watch_state(user: User, activity: Activity) -> dict[str, Any]:
    """Give what an app needs for its own watch button. The user must be allowed to see the activity."""
    return {"watching": Inbox(user).is_watching(activity), "token": watch_token(user, activity)}


def _follow_key(follow: Follow) -> str:
    # The pair and not the row, so that following, unfollowing and following alerts once.
    return f"{follow.follower_id}:{follow.followed_id}"


def _request_key(follow: Follow) -> str:
    # Withdrawing and asking again is the same request. Asking after an answer is a new one.
    return f"{_follow_key(follow)}:{follow.earlier_answers}"


@receiver(signals.follow_started)
def tell_of_follower(follow: Follow, **kwargs: Any) -> None:
    FollowReceived.send(follow.followed, actor=follow.follower, key=_follow_key(follow))


@receiver(signals.follow_ended)
def retract_follower(follow: Follow, **kwargs: Any) -> None:
    FollowReceived.retract(key=_follow_key(follow), to=follow.followed)


@receiver(signals.follow_ended)
def retract_private_activities(follow: Follow, **kwargs: Any) -> None:
    """A former follower of a private account keeps no titles, and gets no mail that waits."""
    # Read again, since the caller's copy may be from before the account went private.
    if User.objects.filter(pk=follow.followed_id, is_private=True).exists():
        ActivityPublished.retract(actor=follow.followed, to=follow.follower)


@receiver(signals.account_renamed)
def show_new_name(user: User, **kwargs: Any) -> None:
    refresh(user)


@receiver(signals.account_went_private)
def retract_from_former_followers(user: User, **kwargs: Any) -> None:
    ActivityPublished.retract(actor=user, to=User.objects.exclude(pk__in=followers_of(user)))


@receiver(signals.account_deactivated)
def retract_hidden_account(user: User, **kwargs: Any) -> None:
    """Its profile and activities answer 404. Its requests stay, in case it comes back."""
    for notification_type in (
        FollowReceived,
        FollowRequestApproved,
        ActivityPublished,
        CommentAdded,
        MentionReceived,
    ):
        notification_type.retract(actor=user)


@receiver(signals.follow_requested)
def tell_of_request(follow: Follow, **kwargs: Any) -> None:
    FollowRequestReceived.send(follow.followed, actor=follow.follower, key=_request_key(follow))


@receiver(signals.request_withdrawn)
def retract_request(follow: Follow, **kwargs: Any) -> None:
    FollowRequestReceived.retract(key=_request_key(follow), to=follow.followed)


@receiver(signals.requests_approved)
def tell_of_approval(followed: User, requests: list[Follow], **kwargs: Any) -> None:
    FollowRequestReceived.resolve("approve", key=[_request_key(each) for each in requests], by=followed)
    FollowRequestApproved.send([each.follower for each in requests], actor=followed)


@receiver(signals.request_rejected)
def settle_rejected_request(follow: Follow, **kwargs: Any) -> None:
    FollowRequestReceived.resolve("reject", key=_request_key(follow), by=follow.followed)


@receiver(signals.activity_became_public)
def tell_of_activity(activity: Activity, **kwargs: Any) -> None:
    payload = {"excerpt": Truncator(" ".join(activity.body.split())).chars(EXCERPT_LENGTH)}
    ActivityPublished.publish(actor=activity.owner, subject=activity, key=str(activity.pk), payload=payload)


@receiver(signals.activity_renamed)
def show_new_title(activity: Activity, **kwargs: Any) -> None:
    refresh(activity)


@receiver(signals.activity_opened)
def read_activity(activity: Activity, reader: User, **kwargs: Any) -> None:
    Inbox(reader).mark_all_read(subject=activity)


@receiver(signals.activity_stopped_being_public)
def retract_activity(activity: Activity, **kwargs: Any) -> None:
    ActivityPublished.retract(key=str(activity.pk))


@receiver(signals.activity_created)
def watch_own_activity(activity: Activity, **kwargs: Any) -> None:
    Inbox(activity.owner).watch(activity, automatic=True)


@receiver(signals.comment_added)
def tell_of_comment(comment: Comment, **kwargs: Any) -> None:
    activity, author = comment.activity, comment.author
    # The owner again, for an activity that the last release saved during an upgrade.
    for user in {author, activity.owner}:
        Inbox(user).watch(activity, automatic=True)
    named = [user.pk for user in mentions.people_named(mentions.names_in(comment.text)).values()]
    mentioned = list(activities.viewers_of(activity).filter(pk__in=named).exclude(pk=author.pk))
    payload = {"comment": comment.pk, "text": comment.text}
    about: dict[str, Any] = {"actor": author, "subject": activity, "key": comment.pk, "payload": payload}
    MentionReceived.send(mentioned, **about)
    CommentAdded.publish(exclude=mentioned, **about)


@receiver(signals.comment_deleted)
def retract_comment(comment: Comment, **kwargs: Any) -> None:
    for notification_type in (CommentAdded, MentionReceived):
        notification_type.retract(key=comment.pk)


def _discussed(owner: User) -> QuerySet[Activity]:
    return owner.activities.filter(Exists(Comment.objects.filter(activity=OuterRef("pk"))))


@receiver(signals.activity_narrowed)
def retract_from_former_viewers(activity: Activity, **kwargs: Any) -> None:
    if activity.comments.exists():
        may_see = activities.viewers_of(activity).filter(pk=OuterRef("pk"))
        retract(subject=activity, to=User.objects.filter(~Exists(may_see)))


@receiver(signals.follow_ended)
def retract_comments_from_former_follower(follow: Follow, **kwargs: Any) -> None:
    still_visible = activities.visible_to(follow.follower).filter(owner=follow.followed)
    # As a QuerySet, which `retract` narrows to those who hold a card. Most activities then need no job.
    follower = User.objects.filter(pk=follow.follower_id)
    for activity in _discussed(follow.followed).exclude(pk__in=still_visible):
        retract(subject=activity, to=follower)


@receiver(signals.account_went_private)
def retract_comments_from_strangers(user: User, **kwargs: Any) -> None:
    for activity in _discussed(user).filter(visibility=Visibility.PUBLIC):
        retract_from_former_viewers(activity)


@receiver(signals.account_deactivated)
def retract_comments_on_hidden_activities(user: User, **kwargs: Any) -> None:
    for activity in _discussed(user):
        retract(subject=activity)
