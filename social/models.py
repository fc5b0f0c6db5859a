from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.db.models import F, Q
from django.urls import reverse
from django.utils.text import Truncator

from social import mentions, signals


class FollowState(models.TextChoices):
    PENDING = "pending"
    ACCEPTED = "accepted"


class Follow(models.Model):
    """A follow, or a request for one. Change it through `social.follows`."""

    # The indexes in Meta start with these columns, so they need none of their own.
    follower = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="following", db_index=False
    )
    followed = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="followers", db_index=False
    )
    state = models.CharField(max_length=8, choices=FollowState, default=FollowState.ACCEPTED)
    earlier_answers = models.PositiveIntegerField(
        default=0, help_text="How many of this follower's requests were answered before this one."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    # Set just before `delete()`, to tell a rejection from a withdrawal.
    rejected = False

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["follower", "followed"], name="follow_once"),
            models.CheckConstraint(condition=~Q(follower=F("followed")), name="follow_not_self"),
        )
        indexes = (
            # A fan-out walks this one in key order; the pages read the others, newest first.
            models.Index(fields=["followed", "state", "follower"], name="follow_audience"),
            models.Index(fields=["followed", "state", "id"], name="follow_newest"),
            models.Index(fields=["follower", "state", "id"], name="following_newest"),
        )

    def __str__(self) -> str:
        return f"{self.follower} → {self.followed}"


class Answer(models.Model):
    """A request was approved or rejected, so the next one between the two is a new request."""

    follower = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    followed = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    class Meta:
        indexes = (models.Index(fields=["follower", "followed"], name="answer_pair"),)

    def __str__(self) -> str:
        return f"{self.followed} answered {self.follower}"


class Visibility(models.TextChoices):
    """From the most open to the most private."""

    PUBLIC = "public"
    FOLLOWERS = "followers", "Followers only"
    PRIVATE = "private", "Only me"


class Activity(models.Model):
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="activities", db_index=False
    )
    title = models.CharField(max_length=120)
    body = models.TextField(max_length=5000, blank=True)
    visibility = models.CharField(max_length=9, choices=Visibility, default=Visibility.PUBLIC)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    comment_count: int  # Set by `comments.count_on`.

    class Meta:
        verbose_name_plural = "activities"
        indexes = (models.Index(fields=["owner", "id"], name="activity_newest"),)

    def __str__(self) -> str:
        return self.title

    def save(self, **options: Any) -> None:
        with transaction.atomic():
            was, old_title = self._stored()
            super().save(**options)
            now, title = self._stored()
            if was is None:
                signals.activity_created.send(Activity, activity=self)
            elif Visibility.values.index(now) > Visibility.values.index(was):
                signals.activity_narrowed.send(Activity, activity=self)
            elif title != old_title:
                signals.activity_renamed.send(Activity, activity=self)
            if now == Visibility.PUBLIC != was:
                signals.activity_became_public.send(Activity, activity=self)
            elif was == Visibility.PUBLIC != now:
                signals.activity_stopped_being_public.send(Activity, activity=self)

    def get_absolute_url(self) -> str:
        return reverse("activity", args=[self.pk])

    def _stored(self) -> tuple[Any, Any]:
        """Return the stored visibility and title, or None twice."""
        # Locked, so that two edits at once see each other's result.
        stored = Activity.objects.select_for_update().filter(pk=self.pk).values_list("visibility", "title")
        return stored.first() or (None, None)


class Comment(models.Model):
    """Add one through `social.comments`."""

    activity = models.ForeignKey(Activity, models.CASCADE, related_name="comments", db_index=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="comments")
    text = models.TextField(max_length=5000, validators=[mentions.validate_count])
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = (models.Index(fields=["activity", "id"], name="comment_newest"),)

    def __str__(self) -> str:
        return Truncator(self.text).chars(60)

    def get_absolute_url(self) -> str:
        return reverse("comment", args=[self.activity_id, self.pk])
