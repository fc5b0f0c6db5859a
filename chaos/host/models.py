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


class Team(models.Model):
    """A tenant. Its members are the users from `first` to `last`, less those who have left."""

    name = models.TextField(primary_key=True)
    first = models.IntegerField()
    last = models.IntegerField()


class Leaver(models.Model):
    team = models.TextField(db_index=True)
    user_id = models.IntegerField()


class Act(models.Model):
    """One run of a type's `act` that committed."""

    story = models.TextField()
    user_id = models.IntegerField()
    action = models.TextField()

    class Meta:
        db_table = "acts"


class Comment(models.Model):
    """One run of a type's `reply` that committed."""

    text = models.TextField()

    class Meta:
        db_table = "comments"
