"""What users and tenants have chosen, and what users have answered or replied to."""

from django.db import models
from django.db.models import Q

from notifications import conf
from notifications.models.base import LOOSE, USER, Table


class Preference(Table):
    """A user's choice or, with no user, a tenant's default."""

    user = models.ForeignKey(USER, null=True, **LOOSE)
    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="", db_default="")  # empty for all
    type = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    channel = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    topic = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")  # empty for the type as a whole
    enabled = models.BooleanField()
    locked = models.BooleanField(db_default=False)  # a default that users cannot overrule

    class Meta:
        db_table = "belfry_preference"
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(
                name="belfry_preference_switch", fields=["type", "topic", "user", "channel", "tenant"]
            ),
            models.UniqueConstraint(
                name="belfry_preference_default", fields=["tenant", "type", "channel"], condition=Q(user=None)
            ),
        )


class Mute(Table):
    user = models.ForeignKey(USER, db_index=False, **LOOSE)
    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")  # empty for all
    target = models.TextField()  # such as "channel:email" or "actor:auth.user:7"
    name = models.TextField(default="")
    until = models.DateTimeField(null=True)
    # It was made from a notification with no tenant, so its name gives nothing of one tenant away to another.
    named_everywhere = models.BooleanField(db_default=False)

    class Meta:
        db_table = "belfry_mute"
        default_permissions = ()
        constraints = (models.UniqueConstraint(name="belfry_mute_of", fields=["user", "target", "tenant"]),)
        indexes = (models.Index(name="belfry_mute_target", fields=["target"]),)


class Watch(Table):
    """A user's choice to watch an object, or not to. preferences/watches.py says which of several decides."""

    user = models.ForeignKey(USER, db_index=False, **LOOSE)
    tenant = models.CharField(max_length=conf.MAX_KEY_LENGTH, default="")  # empty for all
    target = models.TextField()  # such as "tracker.issue:7"
    watching = models.BooleanField()
    automatic = models.BooleanField(default=False)  # made by the host
    # As they were when the user watched it. Empty for an unwatch.
    name = models.TextField(default="")
    url = models.TextField(null=True)

    class Meta:
        db_table = "belfry_watch"
        default_permissions = ()
        indexes = (
            # Not unique, or a host's transaction would wait for another that adds the same watch.
            # With the last two fields, a publish reads only the index.
            models.Index(name="belfry_watch_of", fields=["target", "user", "watching", "tenant"]),
            models.Index(name="belfry_watch_list", fields=["user", "id"]),
            # A publish asks whether an unwatch outranks each watch, and few do unwatch.
            models.Index(name="belfry_watch_ended", fields=["target", "user"], condition=Q(watching=False)),
        )


class Reply(Table):
    """Shows that a reply has been dealt with, so that a repeat of it does nothing. Its text is the host's to keep."""

    key = models.BigIntegerField(primary_key=True)  # the fingerprint of the user and what names the reply
    user = models.ForeignKey(USER, **LOOSE)
    text_fingerprint = models.BigIntegerField()
    at = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "belfry_reply"
        default_permissions = ()


class Answer(Table):
    """An action that was taken. It covers the notifications that had been sent in its slot by then."""

    slot = models.BigIntegerField()
    type = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    last_event_id = models.BigIntegerField()
    user = models.ForeignKey(USER, null=True, **LOOSE)  # whose notification it covers. NULL is everyone's
    action = models.CharField(max_length=conf.MAX_NAME_LENGTH)
    by = models.ForeignKey(USER, null=True, **LOOSE)
    by_name = models.TextField(default="")
    at = models.DateTimeField()

    class Meta:
        db_table = "belfry_answer"
        default_permissions = ()
        indexes = (models.Index(name="belfry_answer_slot", fields=["slot", "user"]),)


class UserSettings(Table):
    user = models.OneToOneField(USER, primary_key=True, **LOOSE)
    language = models.CharField(max_length=35, default="")
    browser_language = models.CharField(max_length=35, default="")
    timezone = models.CharField(max_length=100, default="")
    quiet_start = models.TimeField(null=True)
    quiet_end = models.TimeField(null=True)
    digest_hour = models.SmallIntegerField(null=True)  # NULL for no digest
    digest_weekday = models.SmallIntegerField(null=True)  # NULL for every day

    class Meta:
        db_table = "belfry_settings"
        default_permissions = ()
