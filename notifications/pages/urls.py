from django.urls import re_path

from notifications.pages import inbox, opening

ID = "(?P<id>[0-9A-Fa-f-]{32,36})"

urlpatterns = [
    re_path(r"^notifications/?$", inbox.inbox_page, name="inbox"),
    re_path(rf"^notifications/{ID}/open/?$", opening.open_page, name="open"),
]
