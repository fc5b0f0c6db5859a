"""What each user holds. These rows are written only under the lock on the user's InboxState."""

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from notifications.models.base import LOOSE, USER, Table
from notifications.models.events import Event


class State(models.IntegerChoices):
    UNREAD = 0, _("Unread")
    READ = 1, _("Read")
    ARCHIVED = 2, _("Archived")
    SNOOZED = 3, _("Snoozed")
    HIDDEN = 4, _("Not in the inbox")  # it went by other channels only
    # The rest are kept for a while, so that clients learn of the removal.
    DELETED = 5, _("Deleted")  # by the user; still holds its key
    RETRACTED = 6, _("Retracted")  # or expired; may come back
    GONE = 7, _("Gone")  # replaced, purged or erased; holds no key, and its event may be missing


LISTED = (State.UNREAD, State.READ)
VISIBLE = (*LISTED, State.ARCHIVED, State.SNOOZED)
LIVE = (*VISIBLE, State.HIDDEN)
HELD = (*LIVE, State.DELETED, State.RETRACTED)


class Cause(models.IntegerChoices):
    """Changes that a stream cannot tell from others by the rows alone."""

    READ_ONE = 1
    READ_MANY = 2
    READ_ALL = 3
    RESTORED = 4


class InboxState(Table):
    user = models.OneToOneField(USER, primary_key=True, **LOOSE)
    version = models.IntegerField(db_default=0)
    unread_count = models.IntegerField(db_default=0)
    floor = models.IntegerField(db_default=0)  # a client below this version must load the list again
    cause = models.SmallIntegerField(null=True, choices=Cause)  # of the change that made `cause_version`
    cause_version = models.IntegerField(null=True)
    tenant_unread = models.IntegerField(db_default=0)  # the part of `unread_count` that has a tenant
    tenants_since = models.IntegerField(null=True)  # no notification below this position has a tenant

    class Meta:
        db_table = "belfry_inbox"
        verbose_name = _("inbox")
        verbose_name_plural = _("inboxes")

    def __str__(self) -> str:
        return f"inbox of {self.user_id}"


class TenantCount(Table):
    """How many of a user's unread notifications belong to one tenant."""

    pk = models.CompositePrimaryKey("user", "tenant")
    user = models.ForeignKey(USER, db_index=False, **LOOSE)
    tenant = models.TextField()
    unread_count = models.IntegerField()

    class Meta:
        db_table = "belfry_tenant_count"
        default_permissions = ()


class Notification(Table):
    """One person's share of an event. Fan-out pays for each column and index here, so there are few.

    `born`, `position` and `changed` are versions of the inbox, which unlike ids are in commit order.
    """

    # The key is the order of the list. What names a row for life is (slot, user, born).
    pk = models.CompositePrimaryKey("user", "state", "bundled", "position")
    slot = models.BigIntegerField()  # a hash of the type, tenant and key; an inbox holds one row in each
    event = models.ForeignKey(Event, db_index=False, **LOOSE)
    created_at = models.DateTimeField()
    user = models.ForeignKey(USER, db_index=False, **LOOSE)
    born = models.IntegerField()  # the version that it first arrived in
    position = models.IntegerField()  # its place in the list
    state = models.SmallIntegerField(choices=State)
    bundled = models.BooleanField()  # in the list's index, so that a list can step over a bundle's members
    changed = models.IntegerField(null=True)  # NULL until its first change
    bundle = models.BigIntegerField(null=True)
    read_at = models.DateTimeField(null=True)
    state_at = models.DateTimeField(
        null=True
    )  # when it was archived or removed, or when its snooze ends or ended
    # Without a tenant it is NULL below the inbox's `tenants_since`, and "" from there on. So a tenant's list finds
    # such rows without stepping over other tenants', and a project with no tenants has an empty index.
    tenant = models.TextField(null=True)
    answer_id = models.BigIntegerField(null=True)
    prior_state = models.SmallIntegerField(null=True)  # what "Undo" goes back to
    prior_at = models.DateTimeField(null=True)
    aged = models.BooleanField(null=True)  # past retention, and kept only until it is read

    class Meta:
        db_table = "belfry_notification"
        default_permissions = ()
        indexes = (
            # No wider: only for two columns does PostgreSQL fill the pages that a fan-out adds to the middle.
            models.Index(name="belfry_notification_slot", fields=["slot", "user"]),
            models.Index(name="belfry_notification_event", fields=["event", "state"]),
            models.Index(
                name="belfry_notification_changed",
                fields=["user", "changed"],
                condition=Q(changed__isnull=False),
            ),
            models.Index(
                name="belfry_notification_bundle",
                fields=["user", "bundle", "state"],
                condition=Q(bundle__isnull=False),
            ),
            models.Index(
                name="belfry_notification_timed",
                fields=["state", "state_at"],
                condition=Q(state_at__isnull=False),
            ),
            models.Index(
                name="belfry_notification_tenant",
                fields=["user", "tenant", "state", "bundled", "position"],
                condition=Q(tenant__isnull=False),
            ),
            models.Index(name="belfry_notification_aged", fields=["state"], condition=Q(aged__isnull=False)),
        )


class Bundle(Table):
    """The members of a bundle that are in one state, summed up so that showing it costs the same at any size."""

    pk = models.CompositePrimaryKey("user", "key", "state")
    user = models.ForeignKey(USER, db_index=False, **LOOSE)
    key = models.BigIntegerField()
    state = models.SmallIntegerField(choices=State)
    size = models.IntegerField()
    position = models.IntegerField()  # of the newest
    tenant = models.TextField(null=True)  # as that member's

    class Meta:
        db_table = "belfry_bundle"
        default_permissions = ()
        indexes = (
            models.Index(name="belfry_bundle_list", fields=["user", "state", "position"]),
            models.Index(
                name="belfry_bundle_tenant",
                fields=["user", "tenant", "state", "position"],
                condition=Q(tenant__isnull=False),
            ),
        )
