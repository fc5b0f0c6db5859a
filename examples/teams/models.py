import secrets
from base64 import b64encode
from datetime import datetime, timedelta

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from accounts.models import User
from notifications import Address

ACCEPT_WITHIN = timedelta(days=7)


def new_webhook_secret() -> str:
    return "whsec_" + b64encode(secrets.token_bytes(24)).decode()


def shared_channels() -> list[str]:
    """Return the channels that reach a whole workspace. A site may leave either out of its settings."""
    return [
        name for name in ("slack", "webhook") if name in settings.NOTIFICATIONS.get("DELIVERY_CHANNELS", ())
    ]


def place_in_list(list_url: str, pk: int) -> str:
    """Link to the page of a list that starts with this row, however many have been added since."""
    return f"{list_url}?cursor={pk + 1}#row-{pk}"


class Role(models.TextChoices):
    """Each may do all that those before it may."""

    MEMBER = "member"
    APPROVER = "approver"
    ADMIN = "admin"


class Workspace(models.Model):
    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=60)
    members = models.ManyToManyField(
        settings.AUTH_USER_MODEL, through="Membership", related_name="workspaces"
    )
    logo = models.CharField("logo URL", max_length=500, blank=True, db_default="")
    color = models.CharField("colour", max_length=7, blank=True, db_default="")
    slack_url = models.CharField("Slack URL", max_length=500, blank=True)
    webhook_url = models.CharField("webhook URL", max_length=500, blank=True, db_index=True)
    webhook_secret = models.CharField(max_length=38, default=new_webhook_secret, editable=False)
    escalate_after = models.PositiveIntegerField(
        "minutes before an expense escalates",
        default=24 * 60,
        validators=[MinValueValidator(1), MaxValueValidator(30 * 24 * 60)],
        help_text="If no approver has answered by then, the admins are asked.",
    )

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("workspace", args=[self.slug])

    @property
    def addresses(self) -> dict[str, Address]:
        """Its URLs, by channel."""
        urls = {"slack": self.slack_url, "webhook": self.webhook_url}
        return {name: Address(name, urls[name]) for name in shared_channels() if urls[name]}

    def having(self, role: Role) -> models.QuerySet[User]:
        return User.objects.filter(memberships__workspace=self, memberships__role=role, is_active=True)


class Membership(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="memberships", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=8, choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "user"], name="member_once"),)

    def __str__(self) -> str:
        return f"{self.user} in {self.workspace}"

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def may_decide(self) -> bool:
        return self.role != Role.MEMBER

    def is_below(self, role: str) -> bool:
        return Role.values.index(self.role) < Role.values.index(role)


class Update(models.Model):
    # No constraints, so that the release before this table can still delete a workspace or a user.
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="updates", db_constraint=False)
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_constraint=False
    )
    message = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.message


class Invitation(models.Model):
    """Deleted when it is accepted or withdrawn, or when its inviter stops being an admin."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="invitations", db_index=False)
    email = models.EmailField()
    role = models.CharField(max_length=8, choices=Role, default=Role.MEMBER)
    # Both are null in the rows of the release before these columns, which must also be able to delete a user.
    inviter = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        related_name="+",
        db_constraint=False,
        db_index=False,
    )
    sent_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "email"], name="invited_once"),)
        indexes = (models.Index(fields=["inviter"], name="invitation_inviter"),)

    def __str__(self) -> str:
        return str(self.workspace)

    @property
    def is_valid(self) -> bool:
        """One that names no inviter is not, since it may be from an admin who has been removed."""
        if self.inviter_id is None or self.sent_at is None or timezone.now() > self.sent_at + ACCEPT_WITHIN:
            return False
        return self.workspace.having(Role.ADMIN).filter(pk=self.inviter_id).exists()


class ExpenseState(models.TextChoices):
    WAITING = "waiting"
    APPROVED = "approved"
    DECLINED = "declined"


class Expense(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="expenses")
    requester = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    title = models.CharField("what is it for?", max_length=120)
    amount = models.PositiveIntegerField(
        "amount in USD", validators=[MinValueValidator(1), MaxValueValidator(10**6)]
    )
    state = models.CharField(max_length=8, choices=ExpenseState, default=ExpenseState.WAITING)
    decided_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return place_in_list(reverse("workspace-expenses", args=[self.workspace.slug]), self.pk)

    @property
    def escalates_at(self) -> datetime:
        return self.created_at + timedelta(minutes=self.workspace.escalate_after)
