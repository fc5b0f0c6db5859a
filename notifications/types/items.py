"""What an inbox gives its reader. Each class has the fields of its JSON, except those marked INTERNAL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, time
from functools import cache
from typing import Any, Literal
from uuid import UUID

INTERNAL = {"internal": True}
PLAIN = frozenset({str, int, float, bool, dict, type(None)})

Status = Literal["sent", "waiting", "failed", "not_sent"]
MuteKind = Literal["channel", "topic", "subject", "actor", "tenant"]


def timestamp(moment: datetime | None) -> str | None:
    return moment.isoformat().replace("+00:00", "Z") if moment else None


class JsonShape:
    """Gives a dataclass its JSON. OpenAPI is made from the same fields, so the two cannot differ."""

    __slots__ = ()

    def as_json(self) -> dict[str, Any]:
        return object_json(self)


@cache
def json_fields(shape: Any) -> list[str]:
    """Name the fields of a dataclass or a NamedTuple that its JSON has."""
    return list(getattr(shape, "_fields", ())) or [f.name for f in fields(shape) if f.metadata != INTERNAL]


def object_json(value: Any) -> dict[str, Any]:
    result = {}
    for name in json_fields(value.__class__):
        part = getattr(value, name)
        result[name] = part if part.__class__ in PLAIN else value_json(part)
    return result


def value_json(value: Any) -> Any:
    if isinstance(value, datetime):
        return timestamp(value)
    if isinstance(value, list):
        return [value_json(part) for part in value]
    if isinstance(value, JsonShape | tuple):
        return object_json(value)
    return f"{value:%H:%M}" if isinstance(value, time) else str(value)


@dataclass(frozen=True, slots=True)
class Links(JsonShape):
    """`mobile` and `email` follow `web` unless they are given."""

    web: str | None = None
    mobile: str | None = None
    email: str | None = None


@dataclass(frozen=True, slots=True)
class Party(JsonShape):
    """A subject or an actor, as it was when the notification was sent."""

    id: str | None
    name: str
    url: str | None
    # Names it in a filter or a mute: "app.model:pk", or ":name" for an actor with no row.
    ref: str = field(default="", compare=False, kw_only=True, metadata=INTERNAL)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class ActorParty(Party):
    image: str | None = None


@dataclass(frozen=True, slots=True)
class Tenant(JsonShape):
    id: str
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Button(JsonShape):
    """An action that the reader can take."""

    name: str
    label: str
    primary: bool


@dataclass(frozen=True, slots=True)
class Answer(JsonShape):
    """The action that was taken."""

    action: str
    text: str
    at: datetime


@dataclass(slots=True, kw_only=True)
class Item(JsonShape):
    """A notification, in the reader's language."""

    id: UUID
    type: str
    text: str = ""
    body: str | None = None
    actor: ActorParty | None
    subject: Party | None
    topic: str | None
    tenant: Tenant | None = None
    payload: dict[str, Any] = field(default_factory=dict)
    payload_version: int
    links: Links = field(default_factory=Links)
    actions: list[Button] = field(default_factory=list)
    answer: Answer | None = None
    can_reply: bool = False
    created_at: datetime
    read_at: datetime | None = None
    archived_at: datetime | None = None
    snoozed_until: datetime | None = None
    expires_at: datetime | None = None
    bundle_key: str | None = None
    event_id: int = 0  # the same for all recipients
    position: int = 0  # the list is in descending order of this
    # How many notifications this one stands for: above 1 only where bundles are shown as one.
    bundle_size: int = field(default=1, metadata=INTERNAL)
    payload_types: dict[str, list[Any]] = field(default_factory=dict, repr=False, metadata=INTERNAL)
    # By field, the stored texts to try before the type's own.
    wordings: Mapping[str, list[str]] | None = field(
        default=None, repr=False, compare=False, metadata=INTERNAL
    )


@dataclass(frozen=True, slots=True)
class Badge:
    unread_count: int
    version: int
    # Whether the user has ever had a notification with a tenant.
    has_tenants: bool = field(default=False, compare=False, kw_only=True, metadata=INTERNAL)
    # It differs once any wording has changed, which changes texts and no version.
    wording_revision: int | None = field(
        default=None, compare=False, repr=False, kw_only=True, metadata=INTERNAL
    )

    def as_arguments(self) -> dict[str, Any]:
        """Give the fields that a `Page` or `Changes` takes over."""
        return {one.name: getattr(self, one.name) for one in fields(Badge)}


@dataclass(frozen=True, slots=True)
class Page(Badge):
    items: list[Item]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class Changes(Badge):
    changed: list[Item]
    removed: list[UUID]
    reset: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Mute(JsonShape):
    """Something that the user does not want to hear of."""

    id: int
    kind: MuteKind
    value: str  # the channel, the topic, or "app.model:pk". Empty for a whole tenant
    name: str  # of the subject or the actor, when it was muted; else the value
    tenant: str | None  # where it holds. None is everywhere
    until: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Watch(JsonShape):
    """Something that the user watches."""

    id: int
    value: str  # "app.model:pk"
    name: str  # when it was watched
    url: str | None
    tenant: str | None  # where it holds. None is everywhere
    automatic: bool


@dataclass(frozen=True, slots=True)
class WatchPage:
    items: list[Watch]
    next_cursor: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation(JsonShape):
    """The answer to "why wasn't I told?", for one channel and device."""

    channel: str
    device: str | None
    status: Status
    reason: str
    text: str
    at: datetime | None  # when it was sent, dropped or given up, or when it is due
    attempts: int
    link: str | None  # to the switch that would change it
