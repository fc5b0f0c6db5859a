from copy import copy

from django.contrib import messages
from django.contrib.auth import login, logout
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_required
from django.contrib.messages.views import SuccessMessageMixin
from django.core.exceptions import ValidationError
from django.core.signing import BadSignature
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from accounts import flows, forms, mail
from accounts.limits import client_address, count_attempt, explains_limits
from accounts.models import User
from notifications.conf import setting


class SignedInRequest(HttpRequest):
    """For type checking: a request that `login_required` let through."""

    user: User


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def redirect_to_next(request: HttpRequest, default: str) -> HttpResponse:
    """Go to the posted `next` if it is a path on this site."""
    target = request.POST.get("next", "")
    is_ours = target.startswith("/") and url_has_allowed_host_and_scheme(target, None)
    return redirect(target if is_ours and len(target) < 500 else default)


@explains_limits
@sensitive_post_parameters("password")
def sign_up(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return redirect("feed")
    form = forms.SignUpForm(posted(request))
    if form.is_bound:
        count_attempt("sign-up", client_address(request))
    if form.is_valid():
        try:
            user = flows.sign_up(**form.cleaned_data)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            login(request, user)
            messages.success(request, f"Welcome, {user.name}. Find someone to follow.")
            return redirect_to_next(request, "people")
    next_path = request.POST.get("next") or request.GET.get("next", "")
    return render(request, "accounts/sign_up.html", {"form": form, "next": next_path})


@login_required
@explains_limits
def edit_profile(request: SignedInRequest) -> HttpResponse:
    user = request.user
    # A copy, or the page's header would show the values of a refused form.
    form = forms.ProfileForm(posted(request), instance=copy(user), initial={"email": user.latest_email})
    if form.is_valid():
        changes = {field: form.cleaned_data[field] for field in form.changed_data}
        flows.update_profile(user, **changes)
        messages.success(request, "Your profile is saved.")
        return redirect("settings")
    return render(request, "accounts/settings.html", {"form": form})


@require_POST
@login_required
@explains_limits
def resend_confirmation(request: SignedInRequest) -> HttpResponse:
    if address := request.user.unconfirmed_email:
        flows.update_profile(request.user, email=address)
        messages.success(request, f"A new link is on its way to {address}.")
    return redirect("settings")


def confirm_email(request: HttpRequest, token: str) -> HttpResponse:
    """GET only asks, since mail scanners fetch links."""
    try:
        user_id, address = mail.read_confirmation_token(token)
    except BadSignature:
        return render(request, "accounts/bad_link.html", status=400)
    if request.method != "POST":
        return render(request, "accounts/confirm_email.html", {"address": address})
    if not flows.confirm_email(user_id, address):
        return render(request, "accounts/bad_link.html", status=400)
    messages.success(request, f"{address} is confirmed.")
    return redirect("feed")


@explains_limits
def request_password_reset(request: HttpRequest) -> HttpResponse:
    form = forms.ResetRequestForm(posted(request))
    if form.is_valid():
        count_attempt("sign-in", client_address(request))
        flows.request_password_reset(form.cleaned_data["email"])
        messages.success(request, "If that address is confirmed here, a link is on its way to it.")
        return redirect("sign-in")
    return render(request, "accounts/password_reset.html", {"form": form})


class ResetPassword(SuccessMessageMixin, auth_views.PasswordResetConfirmView):
    template_name = "accounts/password_reset_confirm.html"
    success_url = reverse_lazy("sign-in")
    success_message = "Your password is changed. Sign in with it."


class ChangePassword(SuccessMessageMixin, auth_views.PasswordChangeView):
    template_name = "accounts/password_change.html"
    success_url = reverse_lazy("settings")
    success_message = "Your password is changed, and your other devices are signed out."


@login_required
@sensitive_post_parameters("password")
def delete_account(request: SignedInRequest) -> HttpResponse:
    user = request.user
    form = forms.DeleteAccountForm(user, posted(request))
    if form.is_valid():
        logout(request)
        flows.delete_account(user)
        messages.success(request, "Your account is deleted.")
        return redirect("feed")
    return render(request, "accounts/delete.html", {"form": form})


def privacy(request: HttpRequest) -> HttpResponse:
    return render(request, "privacy.html", {"retention_days": setting("RETENTION_DAYS")})
