from django.contrib import admin
from django.urls import include, path
from members import views

urlpatterns = [
    path("", views.home),
    path("join", views.join),
    path("greet", views.greet),
    path("leave", views.leave),
    path("admin/", admin.site.urls),
    path("club/news/", include("notifications.urls")),
]
