"""The signed address at which a user answers one mail.

Its token is base32, so that a change of case does no harm:

    8 bytes          a random secret, which finds the mail's `SentMail` and is the key of its checksums
    1 byte           the form of the user's key
    1 to 16 bytes    the user's key, so that a reply which comes after that row has gone can be told so
    8 bytes          the signature
"""

import re
from base64 import b32decode, b32encode
from dataclasses import dataclass
from enum import IntEnum
from hashlib import md5
from math import ceil
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth import get_user_model
from django.db.models import IntegerField, TextField
from django.db.models.functions import MD5, Cast
from django.utils.crypto import constant_time_compare, salted_hmac

from notifications import conf
from notifications.db import host
from notifications.types import ids

SALT = "notifications.reply"
PLACEHOLDER = "{token}"
SECRET_BYTES, KEY_BYTES, SIGNATURE_BYTES = 8, 16, 8
MAX_MAILBOX_LENGTH = 64  # RFC 5321
TOKEN = "[a-z2-7]{29,53}"


class KeyForm(IntEnum):
    NUMBER = 0  # an integer or a UUID
    TEXT = 1
    HASH = 2  # of a text that does not fit


@dataclass(frozen=True)
class Token:
    """What an address that this site has signed stands for."""

    secret: bytes
    key_form: KeyForm
    key: bytes

    def user(self) -> Any:
        """Load the user. None if they are deleted or inactive."""
        users = host.active_users()
        if self.key_form is KeyForm.HASH:
            return (
                users.alias(belfry_hash=MD5(Cast("pk", TextField())))
                .filter(belfry_hash=self.key.hex())
                .first()
            )
        key = int.from_bytes(self.key) if self.key_form is KeyForm.NUMBER else self.key.decode()
        return users.filter(pk__in=host.primary_keys([key])).first()


def of(user: Any, secret: bytes) -> str:
    form, key = packed(user._meta.pk.to_python(user.pk))
    content = secret + form.to_bytes() + key
    token = b32encode(content + signature(content, settings.SECRET_KEY)).decode().rstrip("=").lower()
    return conf.setting("REPLY_TO").replace(PLACEHOLDER, token)


def packed(key: object) -> tuple[KeyForm, bytes]:
    number = key.int if isinstance(key, UUID) else key
    if isinstance(number, int) and number >= 0:
        return KeyForm.NUMBER, number.to_bytes(ceil(number.bit_length() / 8) or 1)
    if len(text := str(key).encode()) <= KEY_BYTES:
        return KeyForm.TEXT, text
    # MD5, because both databases can compute it. It only finds the user: the signature is what protects.
    return KeyForm.HASH, md5(text, usedforsecurity=False).digest()


def signature(content: bytes, secret: str | bytes) -> bytes:
    return salted_hmac(SALT, content, secret, algorithm="sha256").digest()[:SIGNATURE_BYTES]


def fault_of(template: object) -> str | None:
    """Say why a value of REPLY_TO cannot work, for the system check."""
    if (
        not isinstance(template, str)
        or template.count(PLACEHOLDER) != 1
        or PLACEHOLDER not in template.split("@")[0]
    ):
        return "must have {token} once, before the @"
    key_bytes = 8 if isinstance(ids.root(get_user_model())._meta.pk, IntegerField) else KEY_BYTES
    longest = ceil((SECRET_BYTES + 1 + key_bytes + SIGNATURE_BYTES) * 8 / 5)
    address = template.replace(PLACEHOLDER, "a" * longest)
    if not re.fullmatch(r"[\w+=-]+(\.[\w+=-]+)*@[\w-]+(\.[\w-]+)*", address, re.ASCII):
        return "is not a plain email address"
    if address.index("@") > MAX_MAILBOX_LENGTH:
        return f"has more than {MAX_MAILBOX_LENGTH - longest} characters beside the token before the @"
    return None


def around_token() -> tuple[str, str, str]:
    """Split REPLY_TO into what is before the token, what is between it and the @, and the domain."""
    mailbox, _, domain = conf.setting("REPLY_TO").lower().rpartition("@")
    before, _, after = mailbox.partition(PLACEHOLDER)
    return before, after, domain


def read(address: str) -> Token | None:
    """Read the token in an address. None if this site did not sign it.

    The domain is not compared, since a mail server may rewrite it.
    """
    before, after, _domain = around_token()
    mailbox = address.lower().rpartition("@")[0].lstrip("< ")
    found = re.fullmatch(f"{re.escape(before)}({TOKEN}){re.escape(after)}", mailbox)
    if not found or len(found[1]) % 8 in (1, 3, 6):  # No bytes give base32 of such a length.
        return None
    signed = b32decode(found[1] + "=" * (-len(found[1]) % 8), casefold=True)
    content, given = signed[:-SIGNATURE_BYTES], signed[-SIGNATURE_BYTES:]
    secrets = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    if not any(constant_time_compare(given, signature(content, secret)) for secret in secrets):
        return None
    return Token(content[:SECRET_BYTES], KeyForm(content[SECRET_BYTES]), content[SECRET_BYTES + 1 :])
