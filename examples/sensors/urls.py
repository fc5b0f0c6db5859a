from django.urls import include, path

from examples.sensors import api, views

domain_buttons = [
    path("join", views.set_membership, {"joined": True}, name="sensors-join"),
    path("leave", views.set_membership, {"joined": False}, name="sensors-leave"),
    path("push-on", views.set_push, {"enabled": True}, name="sensors-push-on"),
    path("push-off", views.set_push, {"enabled": False}, name="sensors-push-off"),
    path("rooms/<int:room_id>/overheat", views.overheat, name="sensors-overheat"),
]

urlpatterns = [
    path("push/temperature", api.Temperature.as_view()),
    path("preferences", api.OptIns.as_view()),
    path("preferences/<str:accountName>", api.NamedOptIns.as_view()),
    path("examples/sensors", views.page, name="sensors"),
    path("examples/sensors/<slug:domain>/", include(domain_buttons)),
]
