from django.conf import settings
from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("admin/", admin.site.urls),
    path("notifications/" if getattr(settings, "IS_PEER", False) else "", include("notifications.urls")),
]
