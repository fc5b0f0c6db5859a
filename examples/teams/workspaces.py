"""Every change to a workspace and its members."""

from typing import Any

from django.core import signing
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from accounts.flows import lock_users
from accounts.limits import count_attempt
from accounts.models import User
from examples.teams.models import ACCEPT_WITHIN, Invitation, Membership, Role, Update, Workspace
from examples.teams.notifications import INVITATION_SALT, Invited, UpdatePosted
from notifications import (
    ON,
    Address,
    AddressStatus,
    address_status,
    get_defaults,
    refresh,
    retract,
    set_default,
)
from social.activities import DOUBLE_CLICK

DEFAULT_CHANNELS = ("push", "email")
NO_MAIL = {
    "unsubscribed": "That address has unsubscribed from this workspace's invitations, so none was sent.",
    "gone": "That address no longer takes this site's mail, so no invitation was sent.",
    "invalid": "No mail can go to that address, so no invitation was sent.",
}


def _lock(workspace: Workspace) -> None:
    """Keep others from joining or leaving until the transaction ends."""
    list(Workspace.objects.select_for_update(no_key=True).filter(pk=workspace.pk))


@transaction.atomic
def post_update(workspace: Workspace, author: User, message: str) -> None:
    lock_users(author.pk)
    same = workspace.updates.filter(author=author, message=message)
    if same.filter(created_at__gt=timezone.now() - DOUBLE_CLICK).exists():
        return
    update = workspace.updates.create(author=author, message=message)
    payload = {"message": message, "update": update.pk}
    UpdatePosted.publish(actor=author, subject=workspace, key=str(update.pk), payload=payload)


def update_defaults(workspace: Workspace) -> dict[str, bool]:
    """Return whether updates go by each channel for members who have not chosen, and whether that is `locked`."""
    stored = [one for one in get_defaults(workspace) if one["type"] == UpdatePosted.name]
    usual = {channel: UpdatePosted.channels[channel] == ON for channel in DEFAULT_CHANNELS}
    chosen = {one["channel"]: one["enabled"] for one in stored if one["channel"] in usual}
    return usual | chosen | {"locked": any(one["locked"] for one in stored)}


@transaction.atomic
def configure(workspace: Workspace, **changes: Any) -> None:
    _lock(workspace)  # So that two admins' changes to the defaults cannot undo each other.
    before = update_defaults(workspace)
    if (defaults := {name: changes.pop(name, before[name]) for name in before}) != before:
        for channel in DEFAULT_CHANNELS:
            set_default(
                workspace, UpdatePosted, channel, enabled=defaults[channel], locked=defaults["locked"]
            )
    Workspace.objects.filter(pk=workspace.pk).update(**changes)


def mail_status(workspace: Workspace, email: str) -> AddressStatus:
    return address_status(Address("email", email), type=Invited, tenant=workspace)


def invite(workspace: Workspace, admin: User, email: str, role: str) -> Membership | None:
    """Invite an address, or send its invitation again. Return the member whose address it is, if any."""
    email = email.lower()
    # Counted even if it is refused, since a refusal tells something about the address.
    count_attempt("invitation", str(admin.pk))
    member = workspace.memberships.filter(user__email__iexact=email).order_by("pk").first()
    if member and not member.is_below(role):
        raise ValidationError({"email": f"They are in the workspace already, as {member.role}."})
    if member and not member.user.is_active:
        raise ValidationError({"email": "That member's account is deactivated, so no invitation was sent."})
    if not (status := mail_status(workspace, email)).in_use:
        raise ValidationError({"email": NO_MAIL[status.state]})
    with transaction.atomic():
        count_attempt("mail", f"invite {email}")
        terms = {"role": role, "inviter": admin}
        # A link that has already gone out must not take on new terms.
        workspace.invitations.filter(email=email).exclude(**terms).delete()
        invitation, _ = workspace.invitations.update_or_create(
            email=email, defaults=terms | {"sent_at": timezone.now()}
        )
        Invited.send(Address("email", email), actor=admin, subject=invitation)
    return member


def invitation_for(token: str) -> Invitation | None:
    try:
        # The link has an age of its own, so that inviting the address again revives no old one.
        pk = signing.loads(token, salt=INVITATION_SALT, max_age=ACCEPT_WITHIN)
    except signing.BadSignature:
        return None
    found = Invitation.objects.filter(pk=pk).first()
    return found if found and found.is_valid else None


@transaction.atomic
def accept(invitation: Invitation, user: User) -> Membership | None:
    """Give the user the invitation's role, and return their membership. It is not used up on one who gains nothing."""
    workspace = invitation.workspace
    _lock(workspace)  # So that two people with the same link cannot both use it.
    member = workspace.memberships.filter(user=user).first()
    current = workspace.invitations.filter(pk=invitation.pk).first()
    if current and (member is None or member.is_below(current.role)):
        member, _ = workspace.memberships.update_or_create(user=user, defaults={"role": current.role})
        current.delete()
    return member


@transaction.atomic
def remove(workspace: Workspace, user_id: int) -> bool:
    """Remove a member, and say whether they still were one."""
    _lock(workspace)  # So that the last two admins cannot remove each other at once.
    if [admin.pk for admin in workspace.having(Role.ADMIN)] == [user_id]:
        raise ValidationError("A workspace needs an admin, so its last one stays.")
    return bool(workspace.memberships.filter(user=user_id).delete()[0])


# Receivers of model signals


def _is_deleted_alone(instance: Membership | Update, origin: Any) -> bool:
    """Say that it does not go with its user or workspace, whose deletion already removes all that was theirs."""
    return getattr(origin, "model", type(origin)) is type(instance)


def forget_former_member(instance: Membership, origin: Any, **kwargs: Any) -> None:
    if _is_deleted_alone(instance, origin):
        retract(tenant=instance.workspace, to=instance.user)
        instance.workspace.invitations.filter(email=instance.user.email.lower()).delete()
        end_former_admins_invitations(instance)


def end_former_admins_invitations(instance: Membership, raw: bool = False, **kwargs: Any) -> None:
    """Delete them, or they would be valid again if their inviter became an admin again."""
    if not raw:
        admins = instance.workspace.having(Role.ADMIN)
        instance.workspace.invitations.exclude(inviter=None).exclude(inviter__in=admins).delete()


def withdraw_what_inactive_user_sent(instance: User, **kwargs: Any) -> None:
    if not instance.is_active:
        Invitation.objects.filter(inviter=instance).delete()
        UpdatePosted.retract(actor=instance)


def withdraw_deleted_update(instance: Update, origin: Any, **kwargs: Any) -> None:
    if _is_deleted_alone(instance, origin):
        UpdatePosted.retract(key=str(instance.pk), tenant=instance.workspace)


def show_new_name(instance: Workspace, created: bool, **kwargs: Any) -> None:
    if not created:
        refresh(instance)
        for invitation in instance.invitations.all():  # It has the workspace's name, and its mail may wait.
            refresh(invitation)
