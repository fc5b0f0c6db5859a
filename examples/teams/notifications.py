"""The workspaces' types, and the life of an expense, whose cards call back into it."""

from typing import Any

from django.core import signing
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from accounts import avatars
from accounts.flows import lock_users
from accounts.models import User
from examples.teams.models import (
    Expense,
    ExpenseState,
    Invitation,
    Role,
    Workspace,
    place_in_list,
    shared_channels,
)
from notifications import ALWAYS, OFF, ON, Action, Address, Item, Links, NotificationType, Refused
from social.activities import DOUBLE_CLICK

INVITATION_SALT = "teams.invitation"


class InAWorkspace(NotificationType):
    abstract = True
    category = _("Workspaces example")

    def image(self, person: User) -> str:
        return avatars.url_of(person)

    def in_preferences(self, user: User) -> bool:
        return user.memberships.exists()


class UpdatePosted(InAWorkspace):
    """Each member gets a card. Slack and the webhook get one post, however many members there are."""

    name = "workspace_update"
    label = _("Update in a workspace")
    text = _("{actor} posted an update")
    body = "{message}"
    action_label = _("View update")
    subject_model = Workspace
    channels = {"inbox": ON, "push": ON, "email": OFF} | dict.fromkeys(shared_channels(), ALWAYS)

    def audience(self, event: Any) -> QuerySet[User]:
        return event.subject.members.all()

    def addresses(self, event: Any) -> list[Address]:
        return list(event.subject.addresses.values())

    def links(self, notification: Item) -> Links:
        assert notification.subject
        url, update = notification.subject.url, notification.payload.get("update")
        return Links(place_in_list(url, update) if url and update else url)


class Invited(InAWorkspace):
    """It goes to a bare address. The mail is optional, so a stranger can unsubscribe."""

    name = "workspace_invitation"
    label = _("Invitation to a workspace")
    text = _("{actor} invited you to {subject}")
    body = _("The link works once, within 7 days. You can create an account on the way.")
    action_label = _("View invitation")
    subject_model = Invitation  # Withdrawing it drops a mail that still waits.
    channels = {"email": ON}

    def in_preferences(self, user: User) -> bool:
        return False

    def should_deliver(self, user: None, notification: Item) -> bool:
        assert notification.subject
        assert notification.subject.id
        return any(one.is_valid for one in Invitation.objects.filter(pk=notification.subject.id))

    def email_context(self, user: None, notification: Item) -> dict[str, Any]:
        assert notification.subject
        token = signing.dumps(notification.subject.id, salt=INVITATION_SALT)
        return {"url": reverse("workspace-invitation", args=[token])}


class AboutAnExpense(InAWorkspace):
    abstract = True
    subject_model = Expense
    action_label = _("View expense")
    channels = {"inbox": ON, "push": ON, "email": ON}


class Question(AboutAnExpense):
    abstract = True
    body = _("It costs {amount} USD.")
    first_answer_settles = True
    actions = [
        Action("approve", _("Approve"), done=_("Approved by {user}"), primary=True),
        Action("decline", _("Decline"), done=_("Declined by {user}")),
    ]

    def act(self, action: str, user: User, notification: Item) -> None:
        assert notification.subject
        assert notification.subject.id
        decide(notification.subject.id, user, action)


class ApprovalRequested(Question):
    name = "expense_approval"
    label = _("An expense needs approval")
    text = _("{actor} asks for approval of {subject}")


class ApprovalEscalated(Question):
    """Scheduled with the request. Its audience is read when it is due."""

    name = "expense_escalation"
    label = _("Nobody has answered an expense")
    text = _("Nobody has answered {actor} about {subject}")

    def audience(self, event: Any) -> QuerySet[User]:
        admins = event.subject.workspace.having(Role.ADMIN)
        return admins if event.subject.state == ExpenseState.WAITING else admins.none()


class ExpenseApproved(AboutAnExpense):
    name = "expense_approved"
    label = _("Your expense is approved")
    text = _("{actor} approved {subject}")


class ExpenseDeclined(AboutAnExpense):
    name = "expense_declined"
    label = _("Your expense is declined")
    text = _("{actor} declined {subject}")


OUTCOMES = {
    "approve": (ExpenseState.APPROVED, ExpenseApproved),
    "decline": (ExpenseState.DECLINED, ExpenseDeclined),
}


def deciders(workspace: Workspace, requester: User) -> tuple[QuerySet[User], QuerySet[User]]:
    """Return the approvers and the admins who may answer this member's expenses."""
    return (
        workspace.having(Role.APPROVER).exclude(pk=requester.pk),
        workspace.having(Role.ADMIN).exclude(pk=requester.pk),
    )


@transaction.atomic
def ask_for_approval(expense: Expense) -> None:
    """Save the expense, ask the approvers now, and the admins later. With no approver, ask the admins now."""
    workspace = expense.workspace
    lock_users(expense.requester_id)
    same = workspace.expenses.filter(requester=expense.requester, title=expense.title, amount=expense.amount)
    if same.filter(created_at__gt=timezone.now() - DOUBLE_CLICK).exists():
        return
    approvers, admins = deciders(workspace, expense.requester)
    if not approvers and not admins:
        raise ValidationError("Nobody else here can approve it, so it was not sent.")
    expense.save()
    about: dict[str, Any] = {
        "actor": expense.requester,
        "subject": expense,
        "payload": {"amount": expense.amount},
    }
    if approvers:
        ApprovalRequested.send(approvers, **about)
        ApprovalEscalated.publish(send_at=expense.escalates_at, **about)
    else:
        ApprovalRequested.send(admins, **about)


@transaction.atomic
def decide(expense_id: int | str, user: User, action: str) -> None:
    """Record the one answer to an expense, whether it comes from either card or from the page."""
    expense = Expense.objects.select_for_update().filter(pk=expense_id, state=ExpenseState.WAITING).first()
    if expense is None:
        raise Refused(_("That expense has already been answered."))
    member = user.memberships.filter(workspace=expense.workspace).first()
    if member is None or not member.may_decide or user == expense.requester:
        raise Refused(_("You may not answer that expense."))
    expense.state, outcome = OUTCOMES[action]
    expense.decided_by = user
    expense.save()
    for question in (ApprovalRequested, ApprovalEscalated):
        question.resolve(action, subject=expense, by=user)
    outcome.send(expense.requester, actor=user, subject=expense)
