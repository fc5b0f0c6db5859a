"""Pages for support staff. Django imports this only where django.contrib.admin is installed.

A project with an admin site of its own calls `register(site)`.
"""

from django.contrib import admin

from notifications import models
from notifications.admin.announcements import AnnouncementAdmin
from notifications.admin.deliveries import BlockedAddressAdmin, DeliveryAdmin, JobAdmin
from notifications.admin.events import EventAdmin
from notifications.admin.inboxes import InboxAdmin
from notifications.admin.overview import OverviewAdmin
from notifications.admin.types import TypeAdmin
from notifications.admin.wordings import WordingAdmin


def register(site: admin.AdminSite) -> None:
    site.register(models.Announcement, AnnouncementAdmin)
    site.register(models.BlockedAddress, BlockedAddressAdmin)
    site.register(models.DeclaredType, TypeAdmin)
    site.register(models.Delivery, DeliveryAdmin)
    site.register(models.Event, EventAdmin)
    site.register(models.InboxState, InboxAdmin)
    site.register(models.Job, JobAdmin)
    site.register(models.Overview, OverviewAdmin)
    site.register(models.Wording, WordingAdmin)


register(admin.site)
