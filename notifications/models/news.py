from django.db import models

from notifications.models.base import Primary


class News(models.Model):
    """Tells the web processes which inboxes have changed, where there is no channel layer to do it."""

    users = models.TextField()  # their keys, as a JSON list
    created_at = models.DateTimeField()

    objects = Primary["News"]()

    class Meta:
        db_table = "belfry_news"
        default_permissions = ()
