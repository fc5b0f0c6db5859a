"""Makes `loaddata` refuse a dump whose users get other ids than they had.

Inboxes, actors and waiting jobs name users by id, which natural keys do not translate. Loaded, they would go to
whoever has those ids now. `loaddata` is one transaction, so a refusal loads nothing.
"""

from typing import Any
from weakref import WeakSet

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.management import CommandError
from django.core.serializers.base import DeserializationError
from django.db import transaction
from django.db.models import CompositePrimaryKey, Model
from django.db.models.signals import pre_init, pre_save

from notifications.models import Event, Job


class UsersRenumbered(DeserializationError, CommandError):
    """Has both bases, so that the deserializers pass it on and `manage.py` prints it without a traceback."""

    def __init__(self) -> None:
        super().__init__(
            "Nothing was loaded: this dump would give users new ids, and so each other's notifications. "
            "Run dumpdata again without --natural-primary, and load it into a database that has no users. "
            "Or leave the notifications out, with `loaddata --exclude notifications`."
        )


class Load:
    """What a running `loaddata` has saved so far.

    Only its transaction's commit hooks hold it, so it is forgotten at the commit and at a rollback alike.
    """

    running: WeakSet["Load"] = WeakSet()

    def __init__(self, using: str) -> None:
        self.connection = transaction.get_connection(using)
        self.has_new_users = self.has_our_rows = False
        self.running.add(self)
        transaction.on_commit(lambda: self.running.discard(self), using)

    @classmethod
    def on(cls, using: str) -> "Load":
        connection = transaction.get_connection(using)
        return next((load for load in cls.running if load.connection is connection), None) or cls(using)


def guard() -> None:
    """Watch the saving of users, and of our rows that name one."""
    pre_save.connect(check_load, sender=get_user_model())
    for model in apps.get_app_config("notifications").get_models():
        # Events and jobs hold their users' ids as text.
        if model in (Event, Job) or any(
            field.related_model is get_user_model() for field in model._meta.fields
        ):
            pre_save.connect(check_load, sender=model)
        if isinstance(model._meta.pk, CompositePrimaryKey) and model._meta.pk.field_names[0] == "user":
            pre_init.connect(clear_wrong_owner, sender=model)
            pre_save.connect(check_owner, sender=model)


def check_load(sender: type[Model], instance: Model, raw: bool, using: str, **kwargs: Any) -> None:
    is_user = sender is get_user_model()
    if raw and (instance.pk is None or not is_user):
        load = Load.on(using)
        load.has_new_users |= is_user
        load.has_our_rows |= not is_user
        if load.has_new_users and load.has_our_rows:
            raise UsersRenumbered


def clear_wrong_owner(kwargs: dict[str, Any], **others: Any) -> None:
    """Mark a row whose owner exists under another id. The dump names them twice: by old id, and by natural key.

    `check_owner` refuses it only when it is saved, as `loaddata --exclude` also builds the rows that it skips.
    """
    if "pk" in kwargs and "user_id" in kwargs and str(kwargs["pk"][0]) != str(kwargs["user_id"]):
        kwargs["pk"] = (None, *kwargs["pk"][1:])


def check_owner(instance: Any, raw: bool, **kwargs: Any) -> None:
    if raw and instance.user_id is None:
        raise UsersRenumbered
