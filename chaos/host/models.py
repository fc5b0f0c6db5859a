from django.db import models


class Entry(models.Model):
    """The journal. An entry commits or rolls back with the calls that it lists."""

    steps = models.TextField()
    # Calls outside a transaction are entered before they are made, and marked afterwards.
    finished = models.BooleanField()

    class Meta:
        db_table = "journal"


class Thing(models.Model):
    name = models.TextField(primary_key=True)
