"""What the import and the admin's chart remember."""

from django.db import models

from notifications.models.base import Primary


class Import(models.Model):
    """How far a table of django-notifications has been copied.

    A pass takes the ids above `done_id` up to `last_id`, oldest first. The next pass takes what was added since.
    """

    table = models.CharField(primary_key=True, max_length=255)
    done_id = models.BigIntegerField(default=0)
    last_id = models.BigIntegerField(default=0)
    cursor = models.JSONField(default=list)  # the time and id of the pass's latest row
    seen = models.IntegerField(default=0)  # rows, in all passes

    objects = Primary["Import"]()

    class Meta:
        db_table = "belfry_import"
        default_permissions = ()


class Tally(models.Model):
    """One day of the admin's chart, where there is too much to count while the page loads."""

    day = models.DateField(primary_key=True)
    counts = models.JSONField()  # type name -> [sent, read, failed]
    counted_at = models.DateTimeField()

    objects = Primary["Tally"]()

    class Meta:
        db_table = "belfry_tally"
        default_permissions = ()
