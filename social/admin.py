from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from accounts.admin import ChangesOnlyAdmin, SearchesHandles
from social import follows
from social.forms import ActivityForm
from social.models import Activity, Comment, Follow


@admin.register(Follow)
class FollowAdmin(SearchesHandles):
    """Staff may answer and delete. Only the follower can start a follow."""

    list_display = ("follower", "followed", "state", "created_at")
    list_filter = ("state",)
    list_select_related = ("follower", "followed")
    search_fields = ("=follower__username", "=followed__username")
    readonly_fields = ("follower", "followed", "state", "earlier_answers", "created_at")
    show_full_result_count = False
    actions = ("approve", "reject")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Follow, form: Any, change: bool) -> None:
        """Nothing is editable, and a save could undo an answer given meanwhile."""

    @admin.action(description="Approve selected requests", permissions=["change"])
    def approve(self, request: HttpRequest, selected: QuerySet[Follow]) -> None:
        approved = sum(follows.approve(each.followed, each.pk) for each in selected)
        self.message_user(request, f"Approved: {approved}.")

    @admin.action(description="Reject selected requests", permissions=["change"])
    def reject(self, request: HttpRequest, selected: QuerySet[Follow]) -> None:
        rejected = sum(follows.reject(each.followed, each.pk) for each in selected)
        self.message_user(request, f"Rejected: {rejected}.")


@admin.register(Activity)
class ActivityAdmin(ChangesOnlyAdmin):
    form = ActivityForm
    fields = ("owner", "title", "body", "visibility")
    list_display = ("title", "owner", "visibility", "created_at")
    list_filter = ("visibility",)
    list_select_related = ("owner",)
    search_fields = ("title", "=owner__username")
    autocomplete_fields = ("owner",)
    show_full_result_count = False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        # Its notifications went to this owner's followers.
        return ("owner",) if obj else ()


@admin.register(Comment)
class CommentAdmin(SearchesHandles):
    """Staff may read and delete. An edit would put words in the author's mouth, and leave the old ones on cards."""

    list_display = ("__str__", "author", "activity", "created_at")
    list_select_related = ("author", "activity")
    search_fields = ("text", "=author__username")
    fields = ("activity", "author", "text", "created_at")
    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
