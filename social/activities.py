"""Who sees which activity, and every change to one."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.shortcuts import get_object_or_404
from django.utils import timezone

from accounts.flows import lock_users
from accounts.models import User
from social.models import Activity, Follow, FollowState, Visibility
from social.paging import Rows, Scattered
from social.people import Viewer

DOUBLE_CLICK = timedelta(seconds=5)
WIDE_CIRCLE = 100  # With fewer people, a page is rarely among the newest activities of all.


def _circle_of(user: User) -> QuerySet[Any]:
    """The ids of the user and of those they follow. A union, as an OR would use no index."""
    followed = user.following.filter(state=FollowState.ACCEPTED).values("followed")
    return followed.union(User.objects.filter(pk=user.pk).values("pk"), all=True)


def visible_to(viewer: Viewer) -> QuerySet[Activity]:
    """Every page and route reads activities through this. `viewers_of` and `feed_of` repeat the rule."""
    allowed = Q(visibility=Visibility.PUBLIC, owner__is_private=False)
    if viewer.is_authenticated:
        allowed |= Q(owner=viewer) | (Q(owner__in=_circle_of(viewer)) & ~Q(visibility=Visibility.PRIVATE))
    return Activity.objects.filter(allowed, owner__is_active=True).select_related("owner")


def viewers_of(activity: Activity) -> QuerySet[User]:
    """Select the users who may see an activity, by what is stored when the query runs."""
    stored = Activity.objects.filter(pk=activity.pk, owner__is_active=True)
    follow = Follow.objects.filter(
        follower=OuterRef("pk"), followed=activity.owner_id, state=FollowState.ACCEPTED
    )
    is_open = Exists(stored.filter(visibility=Visibility.PUBLIC, owner__is_private=False))
    is_follower = Exists(stored.exclude(visibility=Visibility.PRIVATE)) & Exists(follow)
    return User.objects.filter(is_open | is_follower | (Q(pk=activity.owner_id) & Exists(stored)))


def feed_of(user: User) -> Rows[Activity]:
    by_owner = visible_to(user).filter(owner__in=_circle_of(user))
    if _circle_of(user)[:WIDE_CIRCLE].count() < WIDE_CIRCLE:
        return by_owner
    # The same rows, judged one by one. With a join, PostgreSQL may read all users to fill one page.
    follow = user.following.filter(followed=OuterRef("owner"), followed__is_active=True)
    each = Activity.objects.alias(follow=Subquery(follow.filter(state=FollowState.ACCEPTED).values("pk")))
    shown = Q(owner=user) | (Q(follow__isnull=False) & ~Q(visibility=Visibility.PRIVATE))
    return Scattered(each.filter(shown).prefetch_related("owner"), by_owner)


@transaction.atomic
def create(owner: User, *, title: str, body: str = "", visibility: str = "public") -> Activity:
    """Save a new activity. The same one twice in a row, within seconds, is saved once."""
    lock_users(owner.pk)
    last = owner.activities.order_by("pk").last()
    if (
        last is not None
        and (last.title, last.body, last.visibility) == (title, body, visibility)
        and timezone.now() - last.created_at < DOUBLE_CLICK
    ):
        return last
    return owner.activities.create(title=title, body=body, visibility=visibility)


@transaction.atomic
def edit(owner: User, activity_id: int, **changes: str) -> Activity:
    activity = get_object_or_404(owner.activities.select_for_update(), pk=activity_id)
    for field, value in changes.items():
        setattr(activity, field, value)
    activity.save()
    return activity


@transaction.atomic
def delete(owner: User, activity_id: int) -> None:
    get_object_or_404(owner.activities.select_for_update(), pk=activity_id).delete()
