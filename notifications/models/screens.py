"""The admin's pages that have no table. A proxy gives each its line in the index and its permission."""

from django.utils.translation import gettext_lazy as _

from notifications.models.bookkeeping import Tally
from notifications.models.events import Event


class Overview(Tally):
    class Meta:
        proxy = True
        default_permissions = ("view",)
        verbose_name = verbose_name_plural = _("overview")


class DeclaredType(Event):
    class Meta:
        proxy = True
        default_permissions = ("view",)
        verbose_name = _("type")
        verbose_name_plural = _("types")


class Announcement(Event):
    class Meta:
        proxy = True
        default_permissions = ("add",)
        verbose_name = _("announcement")
        verbose_name_plural = _("announcements")
