"""Writes the mail of a message, from templates that a host may override."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from email.policy import Policy
from hashlib import sha256
from typing import Any
from uuid import UUID

from django.core.mail import EmailMultiAlternatives
from django.template import Context, Template, TemplateDoesNotExist
from django.template.loader import select_template

from notifications.db.host import address_of
from notifications.delivery.channels.base import Message, Site
from notifications.delivery.channels.email import sent_mails
from notifications.delivery.channels.email.context import context_of, is_about_one_thing, subject_of
from notifications.delivery.channels.text import strip_invisible
from notifications.inbox.watch_reasons import WatchReason
from notifications.types import registry
from notifications.types.base import BaseType
from notifications.types.brands import Brand
from notifications.types.items import Item
from notifications.types.text import storable

SUBJECT_LENGTH = 150
TEMPLATES = ("subject.txt", "body.txt", "body.html")


class Mail(EmailMultiAlternatives):
    def message(self, **options: Any) -> Any:
        message = super().message(**options)
        # Left to choose a boundary, Python compiles a regular expression for each mail.
        if message.is_multipart():
            message.set_boundary(secrets.token_hex(12))
        return message


class ListUnsubscribe(str):
    """A header that is never folded. Under Django 6, Python would encode a long URL, and mail clients ignore it."""

    name = "List-Unsubscribe"

    def fold(self, *, policy: Policy) -> str:
        return f"{self.name}: {self}{policy.linesep}"


def compose(
    user: Any,
    message: Message,
    site: Site,
    brand: Brand,
    extras: Mapping[UUID, dict[str, Any]],
    watch: tuple[Item, WatchReason] | None,
    templates_in: Callable[..., list[Template]],
) -> Mail:
    """Write the mail in the active language and time zone. `extras` has each item's `email_context`."""
    context = context_of(user, message, site, extras, watch)
    context["brand"] = brand | {"name": brand["name"] or message.tenant_name}
    context["can_reply"] = sent_mails.can_be_answered(user, message)
    folders = [""]
    if context["notification"] or message.thread_title:
        folders[:0] = dict.fromkeys(f"{item.type}/" for item in message)
        for item in reversed(message):
            context |= extras.get(item.id, {})
    subject, text, html = templates_in(*folders)
    mail = Mail(
        one_line(render(subject, context)),
        render(text, context),
        from_email=site.from_email,
        to=[recipient(user, message.address)],
        headers=headers_of(message, site, context["unsubscribe_url"]),
    )
    mail.attach_alternative(render(html, context, autoescape=True), "text/html")
    return mail


def has_own_mail(declared: type[BaseType]) -> bool:
    if declared.overrides("email_context") or declared.overrides("prepare_email"):
        return True
    try:
        select_template([f"notifications/email/{declared.name}/{name}" for name in TEMPLATES])
    except (
        Exception
    ) as error:  # One that is broken fails when it is rendered, and then only its own mail waits.
        return not isinstance(error, TemplateDoesNotExist)
    return True


def give_types_the_last_word(mail: Mail, user: Any, message: Message) -> None:
    """Call each type's `prepare_email`. A digest takes only its attachments: a Cc must not get the other lines."""
    by_type = defaultdict[type[BaseType], list[Item]](list)
    for item in reversed(message):
        by_type[registry.declared[item.type]] += message.members.get(item.id) or [item]
    for declared, items in by_type.items():
        if declared.overrides("prepare_email"):
            given = deepcopy(mail) if message.digest else mail
            declared().prepare_email(given, user, items)
            mail.attachments = given.attachments


def recipient(user: Any, address: str | None) -> str:
    """Spell a user's address as they did. Its lower case only says which addresses are the same."""
    typed = "" if user is None else strip_invisible(address_of(user))
    return typed if address is None or address == typed.lower() else address


def headers_of(message: Message, site: Site, unsubscribe_url: str | None) -> dict[str, str]:
    domain = site.host.encode("idna").decode()
    headers = {
        "Message-Id": f"<{message.id}@{domain}>",  # Mailjet refuses the spelling Message-ID.
        "Auto-Submitted": "auto-generated",  # RFC 3834: no out-of-office replies
        # Exchange goes by this header. "All" would also suppress the bounces that tell of a dead address.
        "X-Auto-Response-Suppress": "OOF, AutoReply",
    }
    if thread := thread_of(message):
        headers["References"] = f"<{thread}@{domain}>"
    if unsubscribe_url:
        headers["List-Unsubscribe"] = ListUnsubscribe(f"<{unsubscribe_url}>")
        headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    return headers


def thread_of(message: Message) -> str | None:
    """Name the thread of a mail that is all about one subject. Mail clients need no mail of that id to exist."""
    if not (is_about_one_thing(message) and (subject := subject_of(message[0]))):
        return None
    return sha256(repr((subject, message.tenant and message.tenant.id)).encode()).hexdigest()[:32]


def find_templates(*folders: str) -> list[Template]:
    """Find the subject's, the text's and the HTML's template, each in the first folder that has it."""
    names = ([f"notifications/email/{folder}{name}" for folder in folders] for name in TEMPLATES)
    found: list[Any] = [select_template(one) for one in names]
    return [one.template for one in found]


def render(template: Template, context: dict[str, Any], *, autoescape: bool = False) -> str:
    return storable(template.render(Context(context, autoescape=autoescape)))


def one_line(subject: str) -> str:
    # A word joiner, or a mail client would decode text that looks like an RFC 2047 word.
    line = " ".join(subject.split()).replace("=?", "=\u2060?")
    return line if len(line) <= SUBJECT_LENGTH else line[: SUBJECT_LENGTH - 1] + "…"
