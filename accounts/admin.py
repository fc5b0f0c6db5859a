from django.contrib import admin
from django.contrib.auth import admin as auth_admin

from accounts.models import User


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):
    list_display = ("username", "name", "email", "is_private", "is_active", "is_staff")
    list_filter = ("is_private", "is_active", "is_staff")
    show_full_result_count = False
    fieldsets = (
        *(auth_admin.UserAdmin.fieldsets or ()),
        ("Profile", {"fields": ("bio", "is_private", "unconfirmed_email")}),
    )
