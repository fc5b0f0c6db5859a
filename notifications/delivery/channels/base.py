"""What a channel is: the class to subclass, the message and the site that it is given, and its errors."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from urllib.parse import urlsplit
from uuid import UUID

from django.dispatch import Signal
from django.urls import reverse
from django.utils.module_loading import import_string
from django.utils.text import Truncator, capfirst
from django.utils.translation import get_language, ngettext
from django.utils.translation import gettext as _

from notifications import conf
from notifications.types import registry, tenants
from notifications.types.errors import InvalidInput
from notifications.types.items import Button, Item
from notifications.types.logs import URL
from notifications.types.rendering import origin_of, thread_title
from notifications.types.text import isolate, storable

if TYPE_CHECKING:
    from django.core.checks import CheckMessage
    from django.db.models import QuerySet
    from django_stubs_ext import StrOrPromise

    from notifications.models import Device
    from notifications.types.base import BaseType


BUILT_IN = {
    "push": "notifications.delivery.channels.push.Push",
    "email": "notifications.delivery.channels.email.Email",
}
MAX_URL_LENGTH = 2048

# What notifications must have in common to share a message. A "line" is one notification or bundle, and a "thread" is
# a subject's notifications, each in full.
MergedBy = Literal["recipient", "subject", "thread", "line"]

# Sent with a channel's `name`, an `address` and a `reason`, when a service reports later that the address has ended.
address_ended = Signal()


@dataclass(eq=False, repr=False, kw_only=True)
class Message(list[Item]):
    """The notifications that leave together for one address, newest first, with each bundle as one item."""

    id: str = ""  # the same whenever a message that may have arrived is repeated
    address: str | None = None
    address_key: int | None = None  # stands for the address where that must not be shown, as in a link
    unread_count: int = 0
    tenant: Any = None  # with `id` and `name`. A message never mixes tenants.
    more: int = 0  # how many notifications there are beyond the channel's `max_items`
    # By a bundle's id, its newest members, oldest first. Only where they say more than the bundle, as by a body.
    members: dict[UUID, list[Item]] = field(default_factory=dict)
    thread_title: str = ""  # set if the channel has merged it as a thread
    types: set[type[BaseType]] = field(default_factory=set)
    locked: set[type[BaseType]] = field(default_factory=set)  # those of `types` that the user cannot stop
    # Whether its notifications are urgent or ALWAYS. A message never mixes those with others.
    urgent: bool = False
    digest: str | None = None  # "daily" or "weekly", if it waited for the user's digest
    in_inbox: bool = False  # whether any of it can be found in the inbox
    device: Device | None = None  # for a channel that has `devices`
    purpose: str = ""  # "test" or "badge", for a message that has no items
    prepared: Any = None  # what the channel's `prepare` returned
    deadline: float = field(default_factory=lambda: time.monotonic() + 60)

    @classmethod
    def of(cls, item: Item) -> Message:
        """Make the message that one notification would leave in, for a preview."""
        message = cls(id="preview", tenant=item.tenant, types={registry.declared[item.type]}, in_inbox=True)
        message.append(item)
        message.thread_title = thread_title(item)
        return message

    @property
    def text(self) -> str:
        """The items' texts, one to a line."""
        return "\n".join(item.text for item in self)

    @property
    def timeout(self) -> float:
        """How many more seconds the worker can wait for this message to be answered."""
        return max(0.1, self.deadline - time.monotonic())

    @property
    def only_item(self) -> Item | None:
        """The notification or bundle, if there is just one."""
        return self[0] if len(self) == 1 and not self.more else None

    @property
    def link(self) -> str:
        """The absolute link of the only item, or else nothing."""
        return (self.only_item and self.only_item.links.email) or ""

    @property
    def summary(self) -> str:
        total = self.more + sum(item.bundle_size for item in self)
        return ngettext("{count} new notification", "{count} new notifications", total).format(count=total)

    @property
    def title(self) -> str:
        """The newest item's text if that stands for the message, as an urgent one does, or else the summary."""
        return self[0].text if self.only_item or self.urgent else self.summary

    @property
    def and_more(self) -> str:
        more = self.more
        return ngettext("and {count} more", "and {count} more", more).format(count=more) if more else ""

    @property
    def full_text(self) -> str:
        """All that the message says, as plain text with no link."""
        return self.as_text(line for item in self for line in (item.text, *self.bodies(item)))

    def text_within(self, fits: Callable[[str], bool]) -> str:
        """Give `full_text`, or for several items the longest form that `fits`, so that no body crowds out a line.

        The last resort has no bodies, and starts with the title, as it may still be cut.
        """
        if fits(whole := self.full_text) or self.only_item:
            return whole
        for length in (300, 100):
            cut = ([item.text, *(Truncator(one).chars(length) for one in self.bodies(item))] for item in self)
            if fits(text := self.as_text(chain.from_iterable(cut))):
                return text
        return self.as_text([self.title, *(item.text for item in self[1 if self.urgent else 0 :])])

    def as_text(self, lines: Iterable[str]) -> str:
        return storable(self.with_tenant("\n".join(filter(None, [*lines, self.and_more]))))

    def bodies(self, item: Item) -> list[str]:
        """List an item's body or, for a bundle, those of its members, each after its actor's name."""
        if item.body:
            return [item.body]
        return [
            _("{name}: {text}").format(name=isolate(one.actor.name), text=one.body) if one.actor else one.body
            for one in self.members.get(item.id, ())
            if one.body
        ]

    @property
    def tenant_name(self) -> str:
        return isolate(self.tenant.name) if self.tenant else ""

    def with_tenant(self, text: str) -> str:
        name = self.tenant_name
        return _("{tenant}: {text}").format(tenant=name, text=text) if name else text


class Channel:
    """A way to reach people. Name a subclass in NOTIFICATIONS["DELIVERY_CHANNELS"], and offer it in a type.

    Only `deliver` is needed. A worker calls it from several threads, and an instance serves one call at a time.
    If it is `async`, the calls share one instance and one event loop.
    """

    name = ""  # as in DELIVERY_CHANNELS; set once the instance is made
    label: ClassVar[StrOrPromise] = ""  # its name in the preferences

    # Calls at once in one lane: by all workers together, or, where that has no limit, by each of them.
    connections: ClassVar[int | None] = None
    concurrency: ClassVar[int] = 8

    per_recipient: ClassVar[int | None] = (
        None  # messages an hour to one user's address or device, or a bare address
    )
    max_items: ClassVar[int | None] = None  # in one message; the rest are counted in `message.more`
    merges: ClassVar[bool] = True  # False: each notification is a message of its own
    digests: ClassVar[bool] = False  # True: it waits for the user's digest
    replaces_bundles: ClassVar[bool] = False  # True: an item's `bundle_size` counts all of its unread bundle
    # A message that may have arrived is sent again: once if it got no answer, and after each crash of its worker.
    # With False it fails, and only an admin can send it again.
    repeat_unknown: ClassVar[bool] = True
    # True: the receiver drops repeats, by `message.id`, so such a message is retried like any other.
    idempotent: ClassVar[bool] = False
    keep_idle: ClassVar[float] = 15  # the seconds for which an idle instance is kept, before `close`

    def deliver(self, user: Any, message: Message) -> Any:
        """Send one message, or raise a `DeliveryError`. `user` is None for a bare address.

        It runs outside any transaction, with the user's language and time zone active.
        """
        raise NotImplementedError(f"{type(self).__name__} must define deliver(user, message).")

    def addresses(self, user: Any) -> Iterable[str | None]:
        """List where this user is reached. Each address is tried and logged by itself."""
        return [None]

    def clean_address(self, value: str) -> str:
        """Give the one spelling of an address, or raise `InvalidInput`."""
        return value.strip()

    def redact(self, address: str) -> str:
        """Cut an address short for the log, the admin and exports."""
        if URL.match(address):
            return URL.sub(r"\1\2/…", address, count=1).split()[0][:100]
        name, at, domain = address.rpartition("@")
        return (
            f"{name[:1]}…@{domain[:100]}" if at else "…" + address[len(address) - min(4, len(address) // 3) :]
        )

    def lane(self, address: str) -> str:
        """Name what is slow or down together with this address, such as its host. By default all is one lane."""
        return ""

    def prepare(self, user: Any, message: Message) -> Any:
        """Do what needs the database, one message at a time. `deliver` finds the result in `message.prepared`."""

    def close(self) -> Any:
        """Close what `deliver` kept open for the next message. It may be `async` where `deliver` is."""

    def finished(self, outcomes: list[Outcome]) -> None:
        """Act on a batch's outcomes, in the transaction that records them. It may replace an outcome's `error`."""

    def check(self) -> list[CheckMessage]:
        """Report what is wrong with the channel's settings, as a system check does."""
        return []

    @classmethod
    def is_configured(cls) -> bool:
        """Say whether the site can send by this channel. Nothing is queued for one that it cannot."""
        return True

    @classmethod
    def merged_by(cls, notification_type: type[BaseType]) -> MergedBy:
        """Say with which others a type's notifications share a message, outside a digest."""
        return "recipient"

    @classmethod
    def reachable(cls) -> QuerySet[Any] | None:
        """Select the users who may have an address, so that a fan-out queues nothing for the others."""
        return None

    @classmethod
    def reaches_users(cls) -> bool:
        """Say whether any user can have an address. If not, their preferences and details leave the channel out."""
        return cls.addresses is not no_addresses or cls.devices() is not None

    @classmethod
    def awaits_confirmation(cls, user: Any) -> bool:
        """Say whether a user who has no address has given one that is not confirmed yet, for `Inbox.explain`."""
        return False

    @classmethod
    def devices(cls) -> QuerySet[Device] | None:
        """Select the devices that take the place of `addresses`. Each device's service is a lane."""
        return None


def no_addresses(self: Channel, user: Any) -> Iterable[str | None]:
    """Stand for `addresses` in a channel that reaches only bare addresses, until a subclass defines its own."""
    return []


@dataclass(frozen=True, slots=True)
class Site:
    """Where a message's links lead, and who sends its mail: the project's own site, or a tenant's."""

    url: str | None
    from_email: str | None = None
    # `reverse` is slow, and a batch's messages share some links. A link may depend on the language.
    links: dict[tuple[object, ...], str] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url or "").hostname or "localhost"

    def absolute(self, link: str) -> str:
        """Put the site's origin before a path. A site with no URL leaves it a path."""
        return origin_of(self.url) + link if self.url and link.startswith("/") else link

    def adopt(self, item: Item) -> Item:
        """Make an item's link for mail lead to this site, where it led to SITE_URL."""
        link = item.links.email or item.links.web
        if not link:
            return item
        if (usual := conf.setting("SITE_URL")) and link.startswith(origin_of(usual) + "/"):
            link = link.removeprefix(origin_of(usual))
        return replace(item, links=replace(item.links, email=self.absolute(link)))

    def page(self, name: str, *arguments: object) -> str:
        """Link to one of the app's own pages."""
        if (key := (name, arguments, get_language())) not in self.links:
            self.links[key] = self.absolute(reverse(f"notifications:{name}", args=arguments))
        return self.links[key]

    def opening(self, item: Item) -> str:
        """Link to the page that reads an item and follows its link. One member of a bundle stands for no other."""
        return self.page("open", item.id) + (
            "?single=true" if item.bundle_key and item.bundle_size == 1 else ""
        )

    def buttons(self, item: Item) -> list[tuple[Button, str]]:
        """Pair each of an item's actions with the page on which it is confirmed."""
        return [(action, self.page("answer", item.id, action.name)) for action in item.actions]


def site_for(tenant_id: str | None) -> Site:
    """Find a tenant's site, or with None the project's own. It runs the host's code, which may query."""
    own, tenant = conf.setting("SITE_URL"), tenant_id and tenants.load(tenant_id)
    if not tenant:
        return Site(own)
    declared = tenants.configured()
    return Site(declared.site_url(tenant) or own, declared.from_email(tenant))


class SiteChannel(Channel):
    """A channel whose messages link to their tenant's site, which `deliver` finds in `message.prepared`."""

    @cached_property
    def site_of(self) -> Callable[[str | None], Site]:
        return cache(site_for)

    def prepare(self, user: Any, message: Message) -> Any:
        site = self.site_of(message.tenant and message.tenant.id)
        if site.url != conf.setting("SITE_URL"):
            message[:] = map(site.adopt, message)
        return site


class DeliveryError(Exception):
    """Says why a message did not get through. `code` is the reason as `Inbox.explain` gives it."""

    code = "error"

    def __init__(
        self, reason: object = "", after: timedelta | float | None = None, *, code: str = ""
    ) -> None:
        super().__init__(reason)
        self.reason, self.code = str(reason), code or self.code
        self.after = after if isinstance(after, timedelta | None) else timedelta(seconds=min(after, 10**9))


class Retry(DeliveryError):
    """Nothing was sent. Try again `after` a timedelta or a number of seconds, or else after the usual backoff."""

    code = "busy"

    def __init__(
        self, after: timedelta | float | None = None, reason: object = "", *, code: str = ""
    ) -> None:
        super().__init__(reason, after, code=code)


class Throttled(Retry):
    """Nothing was sent, and this address wants no more for now. Its other messages wait too.

    Like any refusal, it pauses the lane or the tenant if several addresses meet it in a row.
    """


class Unavailable(DeliveryError):
    """Nothing was sent, and no other message would be. The lane pauses, for `after` if that is given."""

    code = "unreachable"


class OutcomeUnknown(DeliveryError):
    """The message left, but no answer came. The channel's `repeat_unknown` and `idempotent` decide what follows."""

    code = "timeout"


class Undeliverable(DeliveryError):
    """The message fails, unless like refusals show that the fault is the site's. The recipient sees the reason."""

    code = "refused"


class BadAddress(Undeliverable):
    """The fault is plainly this address's, so however many come in a row, no lane pauses for them."""


class AddressGone(BadAddress):
    """The address has ended. It is not used again until the user or an admin restores it."""

    code = "address_gone"


class Dropped(DeliveryError):
    """The message should not be sent after all. That is no failure."""

    code = "not_wanted"


@dataclass(eq=False, slots=True)
class Outcome:
    """How a message fared. `error` is None if it was sent."""

    message: Message
    error: DeliveryError | None


def channel_paths() -> dict[str, str]:
    """Map each channel's name to its class's dotted path. A host's class takes the place of a built-in one."""
    return {**BUILT_IN, **conf.as_mapping(conf.setting("DELIVERY_CHANNELS"))}


def find_channel(name: str) -> type[Channel] | None:
    """Import a channel's class. None if this process has no such channel, which the system checks explain."""
    try:
        return import_string(channel_paths()[name])
    except (KeyError, ImportError):
        return None


def make_channel(name: str) -> Channel:
    """Make an instance of a channel. Raises LookupError if this process has none of that name."""
    channel_class = find_channel(name)
    if channel_class is None:
        raise LookupError(f"This process has no channel named {name!r}.")
    channel = channel_class()
    channel.name = name
    return channel


def channels_without_users() -> set[str]:
    """Name the channels that reach only bare addresses."""
    return {name for name in channel_paths() if not (find_channel(name) or Channel).reaches_users()}


def channel_label(name: str) -> str:
    """Give a channel's name as users see it."""
    return str((find_channel(name) or Channel).label or capfirst(name.replace("_", " ")))


def stripped(field: str, given: object, limit: int) -> str:
    """Take the spaces off a typed address, and refuse one that is too long. What is not text becomes empty."""
    text = given.strip() if isinstance(given, str) else ""
    if len(text) > limit:
        message = _("{field} is longer than the limit of {limit} characters.")
        raise InvalidInput(field, message.format(field=field, limit=limit))
    return text
