from typing import Any

from rest_framework import serializers

from accounts.models import User
from social import people
from social.models import Activity, Comment, Follow, FollowState, Visibility

FOLLOW_STATE = "Your follow of this person, if any."


class PersonSerializer(serializers.ModelSerializer):
    name = serializers.CharField(read_only=True)
    url = serializers.CharField(source="get_absolute_url", read_only=True)

    class Meta:
        model = User
        fields: tuple[str, ...] = ("id", "username", "name", "url", "is_private")
        read_only_fields = fields


class FollowStateSerializer(serializers.Serializer):
    follow_state = serializers.ChoiceField(FollowState.choices, allow_null=True, help_text=FOLLOW_STATE)


class ListedPersonSerializer(PersonSerializer, FollowStateSerializer):
    class Meta(PersonSerializer.Meta):
        fields = (*PersonSerializer.Meta.fields, "bio", "follow_state")


class ProfileSerializer(ListedPersonSerializer):
    follower_count = serializers.SerializerMethodField(help_text=f"At most {people.COUNT_LIMIT}.")
    following_count = serializers.SerializerMethodField(help_text=f"At most {people.COUNT_LIMIT}.")

    class Meta(ListedPersonSerializer.Meta):
        fields = (*ListedPersonSerializer.Meta.fields, "follower_count", "following_count")

    def get_follower_count(self, person: User) -> int:
        return people.count_around(person, "follower")

    def get_following_count(self, person: User) -> int:
        return people.count_around(person, "followed")


class FollowRequestSerializer(serializers.ModelSerializer):
    follower = PersonSerializer()

    class Meta:
        model = Follow
        fields = ("id", "follower", "created_at")


class RequestCountSerializer(serializers.Serializer):
    count = serializers.IntegerField(help_text="At most 100.")


class AnyCaseChoiceField(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(data.strip().lower() if isinstance(data, str) else data)


class ActivitySerializer(serializers.ModelSerializer):
    owner = PersonSerializer(read_only=True)
    url = serializers.CharField(source="get_absolute_url", read_only=True)
    visibility = AnyCaseChoiceField(Visibility.choices, required=False)
    comment_count = serializers.IntegerField(read_only=True)

    class Meta:
        model = Activity
        fields = (
            "id",
            "url",
            "owner",
            "title",
            "body",
            "visibility",
            "comment_count",
            "created_at",
            "updated_at",
        )


class CommentSerializer(serializers.ModelSerializer):
    author = PersonSerializer(read_only=True)
    url = serializers.CharField(source="get_absolute_url", read_only=True)

    class Meta:
        model = Comment
        fields = ("id", "url", "author", "text", "created_at")


class WatchStateSerializer(serializers.Serializer):
    watching = serializers.BooleanField()
    token = serializers.CharField(help_text="For `POST` and `DELETE /api/notifications/watches`.")
