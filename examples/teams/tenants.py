"""What the NOTIFICATIONS setting names: the tenants, and the channel that signs with a workspace's secret."""

from typing import Any

from django.db.models import QuerySet

from accounts.models import User
from examples.teams.models import Expense, Invitation, Workspace
from examples.teams.notifications import InAWorkspace
from notifications import Tenants
from notifications.delivery import Webhook


class Workspaces(Tenants):
    """It has no `current`, so no request is confined: the bell counts all workspaces and the rest of the site."""

    model = Workspace

    def of(self, subject: Any) -> Workspace | None:
        if isinstance(subject, Expense | Invitation):
            return subject.workspace
        return subject if isinstance(subject, Workspace) else None

    def brand(self, tenant: Workspace) -> dict[str, str]:
        return {"logo": tenant.logo, "color": tenant.color}

    def members(self, tenant: Workspace) -> QuerySet[User]:
        return tenant.members.all()

    def offers(self, tenant: Workspace, notification_type: Any) -> bool:
        return issubclass(notification_type, InAWorkspace) or notification_type.name == "announcement"


class WorkspaceWebhook(Webhook):
    def secrets(self, address: str) -> list[str]:
        return list(Workspace.objects.filter(webhook_url=address).values_list("webhook_secret", flat=True))
