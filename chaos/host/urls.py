from django.contrib import admin
from django.urls import include, path

from chaos.host import views

urlpatterns = [
    path("act", views.act),
    path("mail", views.mail),
    path("reply-address/<int:user>/<id>", views.reply_address),
    path("sweep", views.sweep),
    path("mail-pause", views.mail_pause),
    path("admin/", admin.site.urls),
    path("", include("notifications.urls")),
]
