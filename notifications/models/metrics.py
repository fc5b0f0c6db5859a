"""What workers count for `notifications.metrics`."""

from typing import Any

from django.db import models

from notifications import conf
from notifications.models.base import Table


class OutcomeCount(Table):
    """How many deliveries have ended alike. It only rises, also when the log is pruned."""

    channel = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    type = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    outcome = models.CharField(max_length=10)
    bucket = models.IntegerField()  # for sent ones, the most seconds that they took from due to sent
    deliveries = models.BigIntegerField()
    seconds = models.FloatField()  # the sum of those times

    class Meta:
        db_table = "belfry_outcome_count"
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(
                name="belfry_outcome_once", fields=["channel", "type", "outcome", "bucket"]
            ),
        )


class LaneSnapshot(Table):
    """Has one row, with the lanes' figures, once a backlog has been too large to count during a scrape."""

    id = models.SmallIntegerField(primary_key=True)
    lanes: Any = models.JSONField()
    counted_at = models.DateTimeField()
    scraped_at = models.DateTimeField()

    class Meta:
        db_table = "belfry_lane_snapshot"
        default_permissions = ()
