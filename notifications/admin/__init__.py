"""Pages for support staff. Django imports this only where django.contrib.admin is installed.

A project with an admin site of its own calls `register(site)`.
"""

from django.contrib import admin

from notifications import models
from notifications.admin.announcements import AnnouncementScreen
from notifications.admin.events import EventScreen
from notifications.admin.failures import DeliveryScreen, JobScreen
from notifications.admin.inboxes import InboxScreen
from notifications.admin.overview import OverviewScreen
from notifications.admin.types import TypeScreen


def register(site: admin.AdminSite) -> None:
    site.register(models.Announcement, AnnouncementScreen)
    site.register(models.DeclaredType, TypeScreen)
    site.register(models.Delivery, DeliveryScreen)
    site.register(models.Event, EventScreen)
    site.register(models.InboxState, InboxScreen)
    site.register(models.Job, JobScreen)
    site.register(models.Overview, OverviewScreen)


register(admin.site)
