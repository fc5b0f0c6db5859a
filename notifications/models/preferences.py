from django.db import models

from notifications import conf
from notifications.models.base import LOOSE, USER, Primary


class Preference(models.Model):
    user = models.ForeignKey(USER, **LOOSE)
    type = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    channel = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    topic = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")  # empty for the type as a whole
    enabled = models.BooleanField()

    objects = Primary["Preference"]()

    class Meta:
        db_table = "belfry_preference"
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(
                name="belfry_preference_choice", fields=["type", "topic", "user", "channel"]
            ),
        )

    def __str__(self) -> str:
        return f"{self.type} by {self.channel}: {'on' if self.enabled else 'off'}"
