from django.apps import apps
from django.urls import re_path

import notifications.api.inbox  # These three declare their routes.
import notifications.api.preferences
import notifications.api.watches  # noqa: F401
from notifications.api import routes
from notifications.live.views import events
from notifications.pages import export, inbox, preferences, push, replies, unsubscribe, watching

if apps.is_installed("drf_spectacular"):
    from notifications.api import openapi

    for route in routes.routes:
        openapi.describe(route)

app_name = "notifications"

ID = "(?P<id>[0-9A-Fa-f-]{32,36})"

urlpatterns = [
    re_path(r"^notifications/?$", inbox.inbox_page, name="inbox"),
    re_path(rf"^notifications/{ID}/open/?$", inbox.open_page, name="open"),
    re_path(rf"^notifications/{ID}/answer/(?P<action>[^/]+)/?$", inbox.answer_page, name="answer"),
    re_path(rf"^notifications/{ID}/details/?$", inbox.details_page, name="details"),
    re_path(rf"^notifications/{ID}/reply/?$", replies.reply_page, name="reply"),
    re_path(rf"^notifications/{ID}/unwatch/?$", watching.unwatch_page, name="unwatch"),
    re_path(r"^notifications/watch/?$", watching.watch_page, name="watch"),
    re_path(r"^notifications/preferences/?$", preferences.preferences_page, name="preferences"),
    re_path(r"^notifications/devices/?$", preferences.device_buttons, name="devices"),
    re_path(r"^notifications/export/?$", export.export, name="export"),
    re_path(r"^notifications/push/state/?$", push.state, name="push-state"),
    re_path(r"^notifications/unsubscribe/(?P<token>[^/]+)/?$", unsubscribe.unsubscribe, name="unsubscribe"),
    # This folder is the worker's scope, so no page may lie in it.
    re_path(r"^notifications/push/worker\.js$", push.service_worker, name="service-worker"),
    re_path(r"^api/notifications/events/?\Z", events, name="events"),
    # The API comes last: it answers every path under its prefix, if only with a 404.
    *routes.urlpatterns(),
]
