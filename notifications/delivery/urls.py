from django.urls import re_path

from notifications.delivery import unsubscribing

urlpatterns = [
    re_path(r"^notifications/unsubscribe/(?P<token>[^/]+)/?$", unsubscribing.unsubscribe, name="unsubscribe"),
]
