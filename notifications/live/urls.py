from django.urls import re_path

from notifications.live import views

urlpatterns = [
    re_path(r"^api/notifications/events/?\Z", views.events, name="events"),
]
