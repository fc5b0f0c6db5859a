from django.urls import path

from social import views
from social.api import views as api

FOLLOWERS, FOLLOWING = {"side": "follower"}, {"side": "followed"}
APPROVE, REJECT = {"approve": True}, {"approve": False}

urlpatterns = [
    path("", views.feed, name="feed"),
    path("people", views.find_people, name="people"),
    path("users/<str:username>", views.profile, name="profile"),
    path("users/<str:username>/followers", views.follow_list, FOLLOWERS, name="followers"),
    path("users/<str:username>/following", views.follow_list, FOLLOWING, name="following"),
    path("users/<str:username>/follow", views.follow, name="follow"),
    path("users/<str:username>/unfollow", views.unfollow, name="unfollow"),
    path("followers/<str:username>/remove", views.remove_follower, name="remove-follower"),
    path("follows/requests", views.follow_requests, name="follow-requests"),
    path("follows/requests/<int:id>/approve", views.answer_request, APPROVE, name="approve"),
    path("follows/requests/<int:id>/reject", views.answer_request, REJECT, name="reject"),
    path("activities/new", views.new_activity, name="new-activity"),
    path("activities/<int:id>", views.activity, name="activity"),
    path("activities/<int:id>/edit", views.edit_activity, name="edit-activity"),
    path("activities/<int:id>/delete", views.delete_activity, name="delete-activity"),
    path("activities/<int:id>/comments", views.new_comment, name="new-comment"),
    path("activities/<int:id>/comments/<int:comment_id>", views.activity, name="comment"),
    path("comments/<int:id>/delete", views.delete_comment, name="delete-comment"),
    path("api/users", api.People.as_view()),
    path("api/users/<str:username>", api.Profile.as_view()),
    path("api/users/<str:username>/followers", api.FollowList.as_view(), FOLLOWERS),
    path("api/users/<str:username>/following", api.FollowList.as_view(), FOLLOWING),
    path("api/users/<str:username>/follow", api.MyFollow.as_view()),
    path("api/users/<str:username>/activities", api.ActivitiesOfPerson.as_view()),
    path("api/followers/<str:username>", api.MyFollower.as_view()),
    path("api/follows/requests", api.Requests.as_view()),
    path("api/follows/requests/count", api.RequestCount.as_view(), name="request-count"),
    path("api/follows/requests/<int:id>/approve", api.AnswerRequest.as_view(), APPROVE),
    path("api/follows/requests/<int:id>/reject", api.AnswerRequest.as_view(), REJECT),
    path("api/activities", api.MyActivities.as_view()),
    path("api/activities/<int:id>", api.OneActivity.as_view()),
    path("api/activities/<int:id>/watch", api.MyWatch.as_view()),
    path("api/activities/<int:id>/comments", api.Comments.as_view()),
    path("api/comments/<int:id>", api.OneComment.as_view()),
    path("api/feed", api.Feed.as_view()),
]
