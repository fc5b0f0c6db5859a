from copy import copy
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from accounts.limits import explains_limits
from accounts.returning import keeps_draft, posted, posted_or_draft
from accounts.views import SignedInRequest
from examples.teams import forms, workspaces
from examples.teams.models import Expense, Membership
from examples.teams.notifications import ask_for_approval, decide
from notifications import Inbox, Refused
from social.paging import page_of


def _membership(request: SignedInRequest, slug: str, *, as_admin: bool = False) -> Membership:
    member = get_object_or_404(request.user.memberships.select_related("workspace"), workspace__slug=slug)
    if as_admin and not member.is_admin:
        raise PermissionDenied("Only the workspace's admins may do that.")
    return member


def _page(request: SignedInRequest, name: str, member: Membership, **context: Any) -> HttpResponse:
    unread = Inbox(request.user).unread_by_tenant()
    switcher = [(each, unread.get(str(each.pk), 0)) for each in request.user.workspaces.order_by("name")]
    context |= {"member": member, "workspace": member.workspace, "switcher": switcher}
    return render(request, f"teams/{name}.html", context)


@require_safe
@login_required
def start(request: SignedInRequest) -> HttpResponse:
    first = request.user.workspaces.order_by("name").first()
    return redirect(first) if first else render(request, "teams/no_workspace.html")


@keeps_draft
def workspace(request: SignedInRequest, slug: str) -> HttpResponse:
    member = _membership(request, slug)
    form = forms.UpdateForm(posted_or_draft(request))
    if request.method == "POST" and form.is_valid():
        workspaces.post_update(member.workspace, request.user, form.cleaned_data["message"])
        messages.success(request, "The other members are being told.")
        return redirect(member.workspace)
    return _page(request, "updates", member, form=form)


@keeps_draft
def expenses(request: SignedInRequest, slug: str) -> HttpResponse:
    member = _membership(request, slug)
    new = Expense(workspace=member.workspace, requester=request.user)
    form = forms.ExpenseForm(posted_or_draft(request), instance=new)
    if request.method == "POST" and form.is_valid():
        ask_for_approval(new)
        messages.success(request, "Your expense waits for an answer.")
        return redirect(new)
    page = page_of(member.workspace.expenses.select_related("requester", "decided_by"), request)
    return _page(request, "expenses", member, form=form, page=page)


@require_POST
@login_required
def answer(request: SignedInRequest, slug: str, id: int, action: str) -> HttpResponse:
    expense = get_object_or_404(_membership(request, slug).workspace.expenses, pk=id)
    try:
        decide(expense.pk, request.user, action)
    except Refused as refusal:
        messages.error(request, refusal.message)
    return redirect(expense)


@login_required
@explains_limits
def members(request: SignedInRequest, slug: str) -> HttpResponse:
    member = _membership(request, slug, as_admin=request.method == "POST")
    form = forms.InvitationForm(posted(request))
    if form.is_valid():
        workspaces.invite(member.workspace, request.user, **form.cleaned_data)
        messages.success(request, f"An invitation is on its way to {form.cleaned_data['email']}.")
        return redirect("workspace-members", slug)
    page = page_of(member.workspace.memberships.select_related("user"), request)
    return _page(request, "members", member, form=form, page=page)


@require_POST
@login_required
def remove_member(request: SignedInRequest, slug: str, id: int) -> HttpResponse:
    """An admin removes anyone, and anyone may leave."""
    leaves = id == request.user.pk
    workspace = _membership(request, slug, as_admin=not leaves).workspace
    try:
        workspaces.remove(workspace, id)
    except ValidationError as refusal:
        messages.error(request, refusal.message)
    else:
        messages.success(request, f"You have left {workspace}." if leaves else "The member is removed.")
        if leaves:
            return redirect("teams")
    return redirect("workspace-members", slug)


@require_POST
@login_required
def withdraw_invitation(request: SignedInRequest, slug: str, id: int) -> HttpResponse:
    _membership(request, slug, as_admin=True).workspace.invitations.filter(pk=id).delete()
    return redirect("workspace-members", slug)


@login_required
def settings(request: SignedInRequest, slug: str) -> HttpResponse:
    member = _membership(request, slug, as_admin=True)
    defaults = workspaces.update_defaults(member.workspace)
    form = forms.SettingsForm(posted(request), instance=copy(member.workspace), initial=defaults)
    if form.is_valid():
        workspaces.configure(member.workspace, **form.changes)
        messages.success(request, "The settings are saved.")
        return redirect("workspace-settings", slug)
    return _page(request, "settings", member, form=form)


@login_required
def invitation(request: SignedInRequest, token: str) -> HttpResponse:
    """GET only asks, since mail scanners fetch links."""
    found = workspaces.invitation_for(token)
    if found and request.method == "POST":
        workspaces.accept(found, request.user)
        request.session["joined"] = {token: found.workspace.get_absolute_url()}
        return redirect(found.workspace)
    if request.method == "POST" and token in request.session.get("joined", {}):  # a second click
        return redirect(request.session["joined"][token])
    return render(request, "teams/invitation.html", {"invitation": found}, status=200 if found else 400)
