"""What the import and the admin's chart remember."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from notifications.models.base import Table
from notifications.models.events import Event


class Import(Table):
    """How far a table of django-notifications has been copied.

    A pass takes the ids above `done_id` up to `last_id`, oldest first. The next pass takes what was added since.
    """

    table = models.CharField(primary_key=True, max_length=255)
    done_id = models.BigIntegerField(default=0)
    last_id = models.BigIntegerField(default=0)
    cursor = models.JSONField(default=list)  # the time and id of the pass's latest row
    seen = models.IntegerField(default=0)  # rows, in all passes

    class Meta:
        db_table = "belfry_import"
        default_permissions = ()


class Tally(Table):
    """One day of the admin's chart, where there is too much to count while the page loads."""

    day = models.DateField(primary_key=True)
    counts = models.JSONField()  # rows of type, channel, figure and number
    counted_at = models.DateTimeField()

    class Meta:
        db_table = "belfry_tally"
        default_permissions = ()


class News(Table):
    """Tells the web processes which inboxes have changed, where there is no channel layer to do it."""

    users = models.TextField()  # their keys, as a JSON list
    created_at = models.DateTimeField()

    class Meta:
        db_table = "belfry_news"
        default_permissions = ()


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
