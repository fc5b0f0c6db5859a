"""Reading, adding and deleting comments. Whoever may see an activity may read and write its comments."""

from typing import Any

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from accounts.flows import lock_users
from accounts.models import User
from social import activities, signals
from social.models import Activity, Comment
from social.paging import PAGE_SIZE


def shown() -> QuerySet[Comment]:
    return Comment.objects.filter(author__is_active=True).select_related("author")


def on(activity: Activity) -> QuerySet[Comment]:
    return shown().filter(activity=activity)


def count_on(some: list[Activity]) -> None:
    """Give each activity its `comment_count`, in one query for all."""
    counts = dict(shown().filter(activity__in=some).values_list("activity").annotate(Count("pk")))
    for activity in some:
        activity.comment_count = counts.get(activity.pk, 0)


def url_of_page(activity: Activity, first_id: int) -> str:
    """Give the page that starts with this comment, or the newest page if that has it."""
    later = on(activity).filter(pk__gte=first_id).order_by("pk").values_list("pk", flat=True)
    cursor = later[PAGE_SIZE:].first()
    return activity.get_absolute_url() + (f"?cursor={cursor}" if cursor else "")


@transaction.atomic
def add(author: User, activity_id: int, text: str) -> Comment:
    """Save a comment, or raise `Http404`. The same one twice in a row, within seconds, is saved once."""
    visible = activities.visible_to(author).filter(pk=activity_id)
    # All that ends someone's access takes one of these locks. So it is either seen here, or it comes later
    # and withdraws this comment's notifications.
    lock_users(author.pk, get_object_or_404(visible).owner_id)
    get_object_or_404(Activity.objects.select_for_update(no_key=True), pk=activity_id)
    activity = get_object_or_404(visible)
    last = activity.comments.filter(author=author).order_by("pk").last()
    if last is not None and last.text == text and timezone.now() - last.created_at < activities.DOUBLE_CLICK:
        return last
    comment = activity.comments.create(author=author, text=text)
    signals.comment_added.send(Comment, comment=comment)
    return comment


def deletable_by(user: User) -> QuerySet[Comment]:
    """Select the comments on the user's activities, and their own, also where they have since lost access."""
    return shown().filter(Q(author=user) | Q(activity__owner=user))


@transaction.atomic
def delete(user: User, comment_id: int) -> Comment:
    comment = get_object_or_404(deletable_by(user), pk=comment_id)
    comment.delete()
    return comment


def announce_deletion(instance: Comment, origin: object, **_: Any) -> None:
    if isinstance(origin, Comment) or getattr(origin, "model", None) is Comment:
        signals.comment_deleted.send(Comment, comment=instance)
