"""Mail about the account itself. Jobs send it, so a dead mail server stalls no request.

A job makes its own link, so no usable link is ever stored in the queue.
"""

from datetime import timedelta

from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.core.mail import send_mail
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from accounts.models import User
from notifications.conf import setting

CONFIRM_WITHIN = timedelta(days=3)
SALT = "accounts.confirm-email"


def send_confirmation_link(user_id: int, address: str) -> None:
    for user in User.objects.filter(pk=user_id, unconfirmed_email=address):
        path = reverse("confirm-email", args=[signing.dumps([user_id, address], salt=SALT)])
        _send(address, "Confirm your email address", "accounts/mail/confirm.txt", user, path)


def read_confirmation_token(token: str) -> tuple[int, str]:
    """The user id and address in a link. Raises `BadSignature` if altered or expired."""
    user_id, address = signing.loads(token, salt=SALT, max_age=CONFIRM_WITHIN)
    return user_id, address


def send_password_reset_links(address: str) -> None:
    for user in User.objects.filter(email__iexact=address, is_active=True):
        encoded_id = urlsafe_base64_encode(str(user.pk).encode())
        token = default_token_generator.make_token(user)
        path = reverse("password-reset-confirm", args=[encoded_id, token])
        _send(user.email, "Choose a new password", "accounts/mail/reset.txt", user, path)


def _send(address: str, subject: str, template: str, user: User, path: str) -> None:
    link = setting("SITE_URL").rstrip("/") + path
    body = render_to_string(template, {"username": user.username, "link": link})
    send_mail(subject, body, None, [address])
