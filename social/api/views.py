from typing import Any

from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions
from rest_framework.response import Response

from accounts.models import User
from accounts.routes import Route, SignedInAPIRequest, example, validated
from social import activities, comments, follows, people
from social.api import serializers
from social.api.lists import ListView
from social.api.serializers import ActivitySerializer, CommentSerializer
from social.models import Activity, Comment, Follow
from social.notifications import watch_state
from social.paging import Rows, list_query

SEARCH = OpenApiParameter("q", description="Words in a name, or `@` and the start of a username.")


@extend_schema(tags=["people"], parameters=[SEARCH])
class People(ListView):
    """Find people."""

    serializer_class = serializers.ListedPersonSerializer

    def rows(self, user: User, **route: Any) -> Rows[User]:
        return people.find_people(user, list_query(self.request)["q"])


@extend_schema(tags=["people"], responses=serializers.ProfileSerializer)
class Profile(Route):
    def get(self, request: SignedInAPIRequest, username: str) -> Response:
        """One person."""
        person = people.get_person(request.user, username)
        return Response(serializers.ProfileSerializer(person).data)


@extend_schema(tags=["follows"])
class FollowList(ListView):
    """A private account shows this list to its followers only."""

    serializer_class = serializers.ListedPersonSerializer

    def rows(self, user: User, **route: Any) -> QuerySet[Follow]:
        person = people.get_person(user, route["username"])
        return people.follows_around(user, person, route["side"])

    def paginate_queryset(self, queryset: Any) -> list[Any]:
        page = super().paginate_queryset(queryset)
        return people.people_in(list(page or ()), self.kwargs["side"])


@extend_schema(tags=["follows"], request=None, responses=serializers.FollowStateSerializer)
class MyFollow(Route):
    def post(self, request: SignedInAPIRequest, username: str) -> Response:
        """Follow a public account, or ask a private one. Safe to repeat."""
        try:
            follow = follows.follow(request.user, people.get_person(request.user, username))
        except BadRequest as refusal:
            raise exceptions.ValidationError({"username": [str(refusal)]}) from None
        return Response({"follow_state": follow.state})

    @extend_schema(responses={200: serializers.FollowStateSerializer})
    def delete(self, request: SignedInAPIRequest, username: str) -> Response:
        """Unfollow, or withdraw your request. Safe to repeat."""
        follows.unfollow(request.user, people.get_person(request.user, username))
        return Response({"follow_state": None})


@extend_schema(tags=["follows"], responses={204: None})
class MyFollower(Route):
    def delete(self, request: SignedInAPIRequest, username: str) -> Response:
        """Remove one of your followers."""
        follows.remove_follower(request.user, people.get_person(request.user, username))
        return Response(status=204)


@extend_schema(tags=["follows"])
class Requests(ListView):
    """The requests that wait for your answer."""

    serializer_class = serializers.FollowRequestSerializer

    def rows(self, user: User, **route: Any) -> QuerySet[Follow]:
        return follows.requests_to(user)


@extend_schema(tags=["follows"], responses=serializers.RequestCountSerializer)
class RequestCount(Route):
    def get(self, request: SignedInAPIRequest) -> Response:
        """How many requests wait for your answer."""
        return Response({"count": follows.count_requests(request.user)})


@extend_schema(tags=["follows"], request=None, responses={204: None})
class AnswerRequest(Route):
    def post(self, request: SignedInAPIRequest, id: int, approve: bool) -> Response:
        """Answer a request. Only an approval is told to the asker."""
        answer = follows.approve if approve else follows.reject
        if not answer(request.user, id):
            raise exceptions.NotFound("No such request is waiting.")
        return Response(status=204)


class ActivityList(ListView):
    serializer_class = ActivitySerializer

    def paginate_queryset(self, queryset: Any) -> list[Any]:
        page = list(super().paginate_queryset(queryset) or ())
        comments.count_on(page)
        return page


def _answer_with(activity: Activity, status: int = 200) -> Response:
    comments.count_on([activity])
    return Response(ActivitySerializer(activity).data, status=status)


@extend_schema(tags=["activities"])
class Feed(ActivityList):
    """Your activities, and those of the people whom you follow."""

    def rows(self, user: User, **route: Any) -> Rows[Activity]:
        return activities.feed_of(user)


@extend_schema(tags=["activities"])
class ActivitiesOfPerson(ActivityList):
    """Those of one person's activities that you may see."""

    def rows(self, user: User, **route: Any) -> QuerySet[Activity]:
        return activities.visible_to(user).filter(owner=people.get_person(user, route["username"]))


@extend_schema(tags=["activities"])
class MyActivities(ActivityList):
    """Your own activities."""

    def rows(self, user: User, **route: Any) -> QuerySet[Activity]:
        return activities.visible_to(user).filter(owner=user)

    @extend_schema(
        responses={201: ActivitySerializer}, examples=example(title="A run", body="8 km", visibility="public")
    )
    def post(self, request: SignedInAPIRequest) -> Response:
        """Add an activity. If it is public, your followers are notified."""
        activity = activities.create(request.user, **validated(ActivitySerializer, request.data))
        return _answer_with(activity, status=201)


@extend_schema(tags=["activities"], request=ActivitySerializer, responses=ActivitySerializer)
class OneActivity(Route):
    def get(self, request: SignedInAPIRequest, id: int) -> Response:
        """One activity. One that you may not see answers as an unknown one does."""
        return _answer_with(get_object_or_404(activities.visible_to(request.user), pk=id))

    @extend_schema(examples=example(visibility="followers"))
    def patch(self, request: SignedInAPIRequest, id: int) -> Response:
        """Edit your activity. If it stops being public, its notifications are withdrawn."""
        changes = validated(ActivitySerializer, request.data, partial=True)
        return _answer_with(activities.edit(request.user, id, **changes))

    @extend_schema(responses={204: None})
    def delete(self, request: SignedInAPIRequest, id: int) -> Response:
        """Delete your activity, and withdraw its notifications."""
        activities.delete(request.user, id)
        return Response(status=204)


@extend_schema(tags=["comments"], responses=serializers.WatchStateSerializer)
class MyWatch(Route):
    def get(self, request: SignedInAPIRequest, id: int) -> Response:
        """Whether you are told of an activity's comments, and the token with which to change that."""
        activity = get_object_or_404(activities.visible_to(request.user), pk=id)
        return Response(watch_state(request.user, activity))


@extend_schema(tags=["comments"])
class Comments(ListView):
    """The comments on an activity that you may see."""

    serializer_class = CommentSerializer

    def rows(self, user: User, **route: Any) -> QuerySet[Comment]:
        return comments.on(get_object_or_404(activities.visible_to(user), pk=route["id"]))

    @extend_schema(responses={201: CommentSerializer}, examples=example(text="Come along, @sample-ben!"))
    def post(self, request: SignedInAPIRequest, id: int) -> Response:
        """Comment, and watch the activity unless you have unwatched it. Watchers and those mentioned are notified."""
        comment = comments.add(request.user, id, **validated(CommentSerializer, request.data))
        return Response(CommentSerializer(comment).data, status=201)


@extend_schema(tags=["comments"], responses={204: None})
class OneComment(Route):
    def delete(self, request: SignedInAPIRequest, id: int) -> Response:
        """Delete your comment, or one on your activity, and withdraw its notifications."""
        comments.delete(request.user, id)
        return Response(status=204)
