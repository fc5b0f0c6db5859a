"""The texts that take the place of a type's own."""

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from notifications import conf
from notifications.models.base import LOOSE, USER, Table


class Wording(Table):
    """One change to a text. Earlier changes stay, as its history."""

    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")  # empty for the whole site
    type = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    language = models.CharField(max_length=35)
    field = models.CharField(max_length=20)
    text = models.TextField(null=True)  # NULL where the change removed the wording
    is_latest = models.BooleanField()
    by = models.ForeignKey(USER, null=True, **LOOSE)
    at = models.DateTimeField()

    class Meta:
        db_table = "belfry_wording"
        default_permissions = ("view", "change")
        verbose_name = _("wording")
        verbose_name_plural = _("wordings")
        indexes = (models.Index(name="belfry_wording_history", fields=["tenant", "type", "language"]),)
        constraints = (
            models.UniqueConstraint(
                name="belfry_wording_latest",
                fields=["tenant", "type", "language", "field"],
                condition=Q(is_latest=True),
            ),
        )


class WordingRevision(Table):
    """Has one row, whose number is drawn anew at each change. Processes keep the wordings until they see another.

    A counter would not do, since it repeats a number after a rollback or a restore.
    """

    id = models.SmallIntegerField(primary_key=True)
    number = models.BigIntegerField()

    class Meta:
        db_table = "belfry_wording_revision"
        default_permissions = ()
