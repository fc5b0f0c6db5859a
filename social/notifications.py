"""All that `social` knows of notifications: four types, and the signals that send them."""

from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver
from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from accounts.models import User
from notifications import OFF, ON, Item, Links, NotificationType
from social import signals
from social.models import Activity, Follow, Visibility
from social.people import followers_of


class FollowReceived(NotificationType):
    name = "follow_received"
    label = _("New follower")
    text = _("{actor} followed you")
    bundle_text = ngettext_lazy(
        "{actor} and {others} other followed you", "{actor} and {others} others followed you", "others"
    )
    action_label = _("View profile")
    channels = {"inbox": ON, "push": ON, "email": OFF}


class FollowRequestReceived(NotificationType):
    name = "follow_request_received"
    label = _("Follow request")
    text = _("{actor} asked to follow you")
    action_label = _("View requests")
    channels = {"inbox": ON, "push": ON, "email": ON}

    def links(self, notification: Item) -> Links:
        return Links(reverse("follow-requests"))


class FollowRequestApproved(NotificationType):
    name = "follow_request_approved"
    label = _("Follow request approved")
    text = _("{actor} approved your follow request")
    action_label = _("View profile")
    channels = {"inbox": ON, "push": ON, "email": OFF}


class ActivityPublished(NotificationType):
    name = "activity_published"
    label = _("New activity from someone you follow")
    text = _("{actor} published {subject}")
    action_label = _("View activity")
    subject_model = Activity  # Deleting an activity retracts its notifications.
    channels = {"inbox": ON, "push": ON, "email": OFF}

    def audience(self, event: Any) -> QuerySet[User]:
        return followers_of(event.actor)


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
    if not follow.followed.is_private:
        return
    announced = follow.followed.activities.filter(
        visibility=Visibility.PUBLIC, updated_at__gte=follow.created_at
    )
    for activity_id in announced.values_list("pk", flat=True):
        ActivityPublished.retract(key=str(activity_id), to=follow.follower)


@receiver(signals.follow_requested)
def tell_of_request(follow: Follow, **kwargs: Any) -> None:
    FollowRequestReceived.send(follow.followed, actor=follow.follower, key=_request_key(follow))


@receiver(signals.request_withdrawn)
def retract_request(follow: Follow, **kwargs: Any) -> None:
    FollowRequestReceived.retract(key=_request_key(follow), to=follow.followed)


@receiver(signals.requests_approved)
def tell_of_approval(followed: User, followers: list[User], **kwargs: Any) -> None:
    FollowRequestApproved.send(followers, actor=followed)


@receiver(signals.activity_became_public)
def tell_of_activity(activity: Activity, **kwargs: Any) -> None:
    ActivityPublished.publish(actor=activity.owner, subject=activity, key=str(activity.pk))


@receiver(signals.activity_stopped_being_public)
def retract_activity(activity: Activity, **kwargs: Any) -> None:
    ActivityPublished.retract(key=str(activity.pk))
