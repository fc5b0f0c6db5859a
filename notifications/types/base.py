"""What a type of notification declares, and how it is worded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from django.contrib.auth import get_user_model
from django.db.models import Model, QuerySet
from django.utils.functional import Promise
from django.utils.translation import gettext, gettext_lazy

from notifications.types.items import Item, Links
from notifications.types.text import fill, typed

if TYPE_CHECKING:
    from django.core.mail import EmailMultiAlternatives
    from django_stubs_ext import StrOrPromise


@dataclass(frozen=True)
class Actor:
    """Someone who has no row in this database."""

    name: str
    url: str | None = None


class Default(Enum):
    """What a channel does until the user chooses. ALWAYS leaves no choice."""

    ON = "on"
    OFF = "off"
    ALWAYS = "always"


ON, OFF, ALWAYS = Default.ON, Default.OFF, Default.ALWAYS


@dataclass
class Result:
    """How many recipients had each outcome. A `publish` has queued one job, and knows no more."""

    created: int = 0
    updated: int = 0
    replaced: int = 0
    skipped: int = 0
    queued: int = 0
    throttled: bool = False

    def __add__(self, other: Result) -> Result:
        return Result(
            self.created + other.created,
            self.updated + other.updated,
            self.replaced + other.replaced,
            self.skipped + other.skipped,
            self.queued + other.queued,
            self.throttled or other.throttled,
        )


@dataclass(frozen=True)
class Published:
    """The event that `audience` and `watched` are asked about."""

    actor: Any
    subject: Any
    payload: dict[str, Any]
    topic: str | None
    tenant: Any = None


class Address(NamedTuple):
    """A recipient with no account, such as `Address("email", "new@example.com")`."""

    channel: str
    value: str


@dataclass(frozen=True)
class Action:
    """A button on a notification. `done` is shown once it is pressed, and may use {user}."""

    name: str
    label: StrOrPromise
    done: StrOrPromise | None = None
    primary: bool = False


class BaseType:
    """All that a type declares. Hosts subclass `NotificationType`, which adds the calls that send it."""

    name: ClassVar[str] = ""
    text: ClassVar[StrOrPromise] = ""
    body: ClassVar[StrOrPromise] = ""
    label: ClassVar[StrOrPromise] = ""
    category: ClassVar[StrOrPromise] = ""
    action_label: ClassVar[StrOrPromise] = gettext_lazy("Open")
    bundle_text: ClassVar[StrOrPromise | None] = None
    thread_title: ClassVar[StrOrPromise | None] = None
    channels: ClassVar[Mapping[str, Default]] = {"inbox": ON, "push": ON}
    subject_model: ClassVar[type[Model] | None] = None
    payload_version: ClassVar[int] = 1
    priority_group: ClassVar[str | None] = None
    priority: ClassVar[int | None] = None
    resurface: ClassVar[bool] = False
    throttle: ClassVar[timedelta | None] = None
    email_after: ClassVar[timedelta] = timedelta(minutes=10)
    urgent: ClassVar[bool] = False
    actions: ClassVar[Sequence[Action]] = ()
    first_answer_settles: ClassVar[bool] = False

    def audience(self, event: Published) -> QuerySet[Any]:
        """Select the users whom `publish` notifies. Runs in a worker."""
        raise NotImplementedError

    def watched(self, event: Published) -> Iterable[Model | None]:
        """List the objects whose watchers `publish` is limited to, the narrowest first."""
        return ()

    def addresses(self, event: Published) -> Iterable[Address]:
        """List the bare addresses that `publish` reaches. Runs in a worker."""
        return ()

    def topics(self, user: Any) -> Iterable[str | tuple[str, StrOrPromise]]:
        """List the topics for which the preferences page offers this user a switch, each alone or with a label."""
        return ()

    def in_preferences(self, user: Any) -> bool:
        """Say whether this user's preferences and filters list the type."""
        return True

    def should_deliver(self, user: Any, notification: Item) -> bool:
        """Say whether a message may leave, just before it does. `user` is None for a bare address."""
        return True

    def email_context(self, user: Any, notification: Item) -> dict[str, Any]:
        """Give more context for this type's mail templates, made only when the mail leaves."""
        return {}

    def prepare_email(self, mail: EmailMultiAlternatives, user: Any, notifications: list[Item]) -> None:
        """Change a finished mail that holds these notifications of this type, oldest first."""

    def uses_channel(self, channel: str, payload: dict[str, Any]) -> bool:
        """Say whether this one event may go by a channel other than the inbox."""
        return True

    def act(self, action: str, user: Any, notification: Item) -> None:
        """Carry out an answer, in the transaction that records it. Raise `Refused` to turn it down."""

    def reply(self, text: str, user: Any, notification: Item) -> None:
        """Take a user's reply, in the transaction that records it. Raise `Refused` to turn it down."""

    def image(self, obj: Any) -> str | None:
        """Give the URL of an actor's picture."""
        return None

    def display_name(self, obj: Any) -> str:
        """Name an actor or a subject. An empty name is shown as "Someone", in the reader's language."""
        if not isinstance(obj, get_user_model()):
            return str(obj)
        full_name = obj.get_full_name().strip() if hasattr(obj, "get_full_name") else ""
        # An email address is private, and some user models give it as the full name.
        private = {"", getattr(obj, obj.get_email_field_name(), "")}
        username = str(obj.get_username())
        return full_name if full_name not in private else "" if "@" in username else username

    def render(self, notification: Item) -> str:
        return self.fill(self.text, notification)

    def render_bundle(self, notification: Item) -> str:
        return self.fill(self.bundle_text or "", notification, others=notification.bundle_size - 1)

    def fill(self, template: StrOrPromise, notification: Item, /, **more: Any) -> str:
        """Fill in a format string as `text` is, with any further values."""
        actor, subject = notification.actor, notification.subject
        values = {**typed(notification.payload, notification.payload_types)}
        values["actor"] = actor.name if actor else gettext("Someone")
        if subject:
            values["subject"] = subject.name
        return fill(template, values | more)

    def links(self, notification: Item) -> Links:
        subject, actor = notification.subject, notification.actor
        return Links((subject.url if subject else None) or (actor.url if actor else None))

    def upgrade(self, payload: dict[str, Any], version: int) -> dict[str, Any]:
        """Bring a payload that was stored at `version` up to `payload_version`."""
        return payload

    @classmethod
    def fills_in_text(cls) -> bool:
        """Say whether `text` is filled from the payload. A type's own `render` may use other values, or no `text`."""
        return cls.render is BaseType.render

    @classmethod
    def overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(BaseType, method)

    @classmethod
    def has_threads(cls) -> bool:
        return "thread_title" in cls.format_strings()

    @classmethod
    def format_strings(cls) -> dict[str, StrOrPromise]:
        """List the type's format strings, by the name under which it declares them."""
        found = {
            "text": cls.text,
            "body": cls.body,
            "bundle_text": cls.bundle_text,
            "thread_title": cls.thread_title,
        }
        found |= {f"actions[{index}].done": action.done for index, action in enumerate(cls.actions)}
        # A lazy string is not tested for emptiness, as it cannot be translated before the apps are loaded.
        return {field: one for field, one in found.items() if isinstance(one, Promise) or one}

    @classmethod
    def action_named(cls, name: object) -> Action | None:
        return next((action for action in cls.actions if action.name == name), None)
