"""The class that a host's types subclass, and the calls that send and retract them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from asgiref.sync import sync_to_async
from django.apps import apps
from django.db.models import Manager, Model, QuerySet

from notifications.public.lazy import (
    answering,
    erasing,
    guests,
    host,
    previews,
    refreshing,
    retracting,
    sending,
)
from notifications.types import registry
from notifications.types.arguments import SendOptions, Snapshots, draft
from notifications.types.base import Address, BaseType, Result
from notifications.types.errors import InvalidInput

if TYPE_CHECKING:
    from notifications.delivery.previews import Preview

To = Model | Address | Iterable[Model | Address]


class Matching(TypedDict, total=False):
    subject: Model | None
    actor: Model | None
    tenant: Model | str | None
    to: To | None


class NotificationType(BaseType):
    """Subclass this in an app's notifications.py. A base class that is never sent says `abstract = True`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not vars(cls).get("abstract"):
            registry.register(cls)
            if apps.models_ready:
                erasing.follow(cls.subject_model)

    @classmethod
    def send(cls, to: To, **options: Unpack[SendOptions]) -> Result:
        """Notify a user, an `Address`, an iterable of either, or a user QuerySet."""
        return sending.send([(draft(cls.sendable(), options), recipients_of(to, cls))])

    @classmethod
    def send_many(cls, rows: Iterable[Mapping[str, Any]]) -> Result:
        """Send each row, a dict with `to` and any other arguments of `send`. All are checked before any is written."""
        declared, calls, snapshots = cls.sendable(), [], Snapshots()
        for number, row in enumerate(rows):
            try:
                if not isinstance(row, Mapping) or "to" not in row:
                    raise InvalidInput("to", 'Each row must be a dict with the key "to".')
                options: Any = {name: value for name, value in row.items() if name != "to"}
                calls.append((draft(declared, options, snapshots), recipients_of(row["to"], cls)))
            except InvalidInput as error:
                raise InvalidInput(error.field, f"Row {number}: {error.message}") from None
        return sending.send(calls)

    @classmethod
    def publish(cls, *, exclude: To | None = None, **options: Unpack[SendOptions]) -> Result:
        """Record the event and return. A worker notifies `audience()` and `addresses()`, except those in `exclude`."""
        if cls.audience is BaseType.audience and cls.addresses is BaseType.addresses:
            name = cls.__name__
            raise TypeError(f"{name}.publish() needs audience(self, event). Define it, or call send(to).")
        excluded = [] if exclude is None else recipients_of(exclude, field="exclude")
        return sending.publish(draft(cls.sendable(), options), excluded)

    @classmethod
    def preview(
        cls, user: Model | Address, *, language: str | None = None, **options: Unpack[SendOptions]
    ) -> Preview:
        """Show the `item`, `push` and `email` that `send` would make, whatever the user has switched off."""
        to = guests.clean(user, cls, "user") if isinstance(user, Address) else user
        return previews.of_draft(draft(cls.sendable(), options), to, language)

    @classmethod
    def retract(cls, *, key: object = None, **matching: Unpack[Matching]) -> None:
        """Withdraw the notifications of this type that match all that is given."""
        withdraw([cls.sendable()], key, **matching)

    @classmethod
    def resolve(
        cls, action: str, *, key: Any = None, subject: Model | None = None, by: Any = None, tenant: Any = None
    ) -> None:
        """Record an answer that was given elsewhere, without calling `act`. `key` may be a list of keys."""
        answering.resolve(cls.sendable(), action, key, subject, by, tenant)

    @classmethod
    async def aresolve(cls, action: str, **matching: Any) -> None:
        await sync_to_async(cls.resolve)(action, **matching)

    @classmethod
    async def asend(cls, to: To, **options: Unpack[SendOptions]) -> Result:
        return await sync_to_async(cls.send)(to, **options)

    @classmethod
    async def asend_many(cls, rows: Iterable[Mapping[str, Any]]) -> Result:
        return await sync_to_async(cls.send_many)(rows)

    @classmethod
    async def apublish(cls, *, exclude: To | None = None, **options: Unpack[SendOptions]) -> Result:
        return await sync_to_async(cls.publish)(exclude=exclude, **options)

    @classmethod
    async def apreview(cls, user: Model | Address, **options: Any) -> Preview:
        return await sync_to_async(cls.preview)(user, **options)

    @classmethod
    async def aretract(cls, *, key: object = None, **matching: Unpack[Matching]) -> None:
        await sync_to_async(cls.retract)(key=key, **matching)

    @classmethod
    def sendable(cls) -> type[BaseType]:
        if cls is NotificationType or vars(cls).get("abstract"):
            raise TypeError(f"{cls.__name__} is abstract. Use a subclass that has a name.")
        return cls


def retract(**matching: Unpack[Matching]) -> None:
    """Withdraw the notifications of every type that match all that is given."""
    withdraw(None, None, **matching)


async def aretract(**matching: Unpack[Matching]) -> None:
    await sync_to_async(retract)(**matching)


def erase(user: Model | Address) -> None:
    """Remove what deleting this user would, for a host that anonymises an account. Or forget a bare address."""
    if isinstance(user, Address):
        guests.erase(user)
    else:
        erasing.erase_users([host.key_of(user, "user")])


def refresh(instance: Model) -> None:
    """Copy an actor's, subject's or tenant's name, URL and image into its notifications again."""
    refreshing.refresh(instance)


def withdraw(types: list[type[BaseType]] | None, key: object, /, to: Any = None, **matching: Any) -> None:
    if to is not None:
        to = host.user_queryset(to, "to") if isinstance(to, QuerySet | Manager) else recipients_of(to)
    retracting.retract(types, key=key, to=to, **matching)


def recipients_of(to: Any, sender: type[BaseType] | None = None, field: str = "to") -> list[Any]:
    """Check a `to` argument, and list its users' keys and then its bare addresses."""
    # Model is tested first, because the lazy request.user claims to be iterable.
    if isinstance(to, Model | QuerySet | Manager) or not isinstance(to, Iterable):
        return host.keys_of(to, field)
    given = [to] if isinstance(to, Address) else list(to)
    addresses = {guests.clean(one, sender, field): None for one in given if isinstance(one, Address)}
    return [*host.keys_of((one for one in given if not isinstance(one, Address)), field), *addresses]
