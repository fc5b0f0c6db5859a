from django.contrib import admin
from django.http import HttpResponseNotFound
from django.urls import include, path

urlpatterns = [
    path("admin/", admin.site.urls),
    path("users/<str:username>", lambda request, username: HttpResponseNotFound(), name="profile"),
    path("", include("notifications.urls")),
]
