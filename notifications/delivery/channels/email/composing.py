"""Writes one mail for all that is due, from templates that a host may override, with its link to unsubscribe."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from email.policy import Policy
from hashlib import sha256
from typing import Any

from django.core import signing
from django.core.mail import EmailMultiAlternatives
from django.template import Context
from django.template.loader import select_template
from django.utils import formats, timezone, translation
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db.host import address_of
from notifications.delivery.channels.base import Channel, Message, Site
from notifications.delivery.channels.email import reply_addresses
from notifications.delivery.channels.text import strip_invisible
from notifications.preferences import switches
from notifications.types import registry
from notifications.types.base import BaseType
from notifications.types.items import Item
from notifications.types.text import isolate, storable

SUBJECT_LENGTH = 150
SALT = "notifications.unsubscribe"
# Common mail clients do not show an SVG picture.
SVG = re.compile(r"\.svgz?($|[?#])|^data:image/svg", re.IGNORECASE)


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


def compose(user: Any, message: Message, site: Site, extras: Sequence[dict[str, Any]] = ()) -> Mail:
    """Write the mail in the active language and time zone. `extras` has each item's `email_context`."""
    context = context_of(user, message, site)
    for line, extra in zip(context["lines"], extras, strict=False):
        if extra.get("url"):
            line["url"] = site.absolute(extra["url"])
    if extras and context["notification"]:
        context |= extras[0]
    folders = [f"{message[0].type}/", ""] if context["notification"] else [""]
    mail = Mail(
        one_line(render("subject.txt", folders, context)),
        render("body.txt", folders, context),
        from_email=site.from_email,
        to=[recipient(user, message.address)],
        headers=headers_of(message, site, context["unsubscribe_url"]),
    )
    if message.only_item and (reply_to := reply_addresses.of(user, message[0])):
        mail.reply_to = [reply_to]
    mail.attach_alternative(render("body.html", folders, context), "text/html")
    return mail


def recipient(user: Any, address: str | None) -> str:
    """Spell a user's address as they did. Its lower case only says which addresses are the same."""
    typed = "" if user is None else strip_invisible(address_of(user))
    return typed if address is None or address == typed.lower() else address


def preview(user: Any, item: Item) -> Mail:
    """Write the mail of one notification, for the admin. It has no `email_context`, which may hold a secret."""
    return compose(user, Message.of(item), Site(conf.setting("SITE_URL")))


def context_of(user: Any, message: Message, site: Site) -> dict[str, Any]:
    item = None if message.digest else message.only_item
    has_account = user is not None
    lines = [
        {
            "notification": one,
            "text": one.text,
            "body": one.body,
            "time": local_time(one.created_at),
            "url": site.opening(one) if has_account else one.links.email,
            "actions": [
                {"name": action.name, "label": action.label, "primary": action.primary, "url": url}
                for action, url in (site.buttons(one) if has_account else ())
            ],
        }
        for one in message
    ]
    image = item and item.actor and item.actor.image
    return {
        "user": user,
        "notification": item,
        "lines": lines,
        "more": message.and_more,
        "title": title(message),
        "image": site.absolute(image) if image and not SVG.search(image) else None,
        "tenant": message.tenant_name,
        "sent_to": sent_to(user, message, site),
        "action_label": registry.declared.get(message[0].type, BaseType).action_label,
        "inbox_url": site.page("inbox") if has_account else None,
        "preferences_url": site.page("preferences") if has_account else None,
        "unsubscribe_url": unsubscribe_url(user, message, site),
        "language": translation.get_language(),
        "direction": "rtl" if translation.get_language_bidi() else "ltr",
    }


def local_time(moment: datetime) -> str:
    local = timezone.localtime(moment)
    return f"{formats.date_format(local, 'DATETIME_FORMAT')} ({local.tzname()})"


def title(message: Message) -> str:
    if message.digest is None:
        return message.title
    heading = _("Your daily digest: {news}") if message.digest == "daily" else _("Your weekly digest: {news}")
    return heading.format(news=message.summary)


def sent_to(user: Any, message: Message, site: Site) -> str:
    if user is None:
        sentence = _("{site} sent this to {account}. Times are in {zone}.")
    else:
        sentence = _("{site} sent this to the account {account}. Times are in {zone}.")
    account = isolate(str(message.address if user is None else user.get_username()))
    return sentence.format(site=site.host, account=account, zone=timezone.get_current_timezone())


def unsubscribe_url(user: Any, message: Message, site: Site) -> str | None:
    names = sorted(one.name for one in message.types if switches.is_optional(one, "email"))
    if not names:
        return None
    tenant = message.tenant and message.tenant.id
    if user is None:
        shown = Channel().redact(message.address or "")
        link = Unsubscription(types=names, tenant=tenant, key=message.address_key, address=shown)
    else:
        link = Unsubscription(types=names, tenant=tenant, user=str(user.pk))
    return site.page("unsubscribe", link.token())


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
    subjects = {(item.subject and item.subject.ref) or None for item in message}
    if message.digest or message.more or len(subjects) > 1 or None in subjects:
        return None
    return sha256(repr((*subjects, message.tenant and message.tenant.id)).encode()).hexdigest()[:32]


def render(name: str, folders: list[str], context: dict[str, Any]) -> str:
    found: Any = select_template([f"notifications/email/{folder}{name}" for folder in folders])
    return storable(found.template.render(Context(context, autoescape=name.endswith(".html"))))


def one_line(subject: str) -> str:
    # A word joiner, or a mail client would decode text that looks like an RFC 2047 word.
    line = " ".join(subject.split()).replace("=?", "=\u2060?")
    return line if len(line) <= SUBJECT_LENGTH else line[: SUBJECT_LENGTH - 1] + "…"


@dataclass(frozen=True, slots=True, kw_only=True)
class Unsubscription:
    """Whose mail a link stops: a user's, or that to a bare address, which it holds only as a key and cut short."""

    types: list[str]
    user: str | None = None
    key: int | None = None
    address: str = ""
    tenant: str | None = None

    def token(self) -> str:
        # Links never expire, so a user with no tenant keeps the list that release 0.1 signed.
        fields = {name: given for name, given in asdict(self).items() if given}
        value = [self.user, *self.types] if self.user is not None and self.tenant is None else fields
        # Compressed only when it is long, because a header's line has a limit.
        return signing.Signer(salt=SALT).sign_object(value, compress=len(self.types) > 4)


def read_unsubscription(token: str) -> Unsubscription | None:
    """Read a token. None if this site did not sign it."""
    try:
        value = signing.Signer(salt=SALT).unsign_object(token)
    except signing.BadSignature:
        return None
    fields = {"user": value[0], "types": value[1:]} if isinstance(value, list) else value
    return Unsubscription(**fields)
