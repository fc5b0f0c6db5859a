"""Follows the host's deletions: a user is erased, and a subject's notifications are retracted."""

from typing import Any

from django.apps import apps
from django.db.models import Model
from django.db.models.signals import post_delete

from notifications import store, types


def watch_users(user_model: type[Model]) -> None:
    for model in apps.get_models():
        # Deleting a multi-table child also signals for its parent, unless the parent is kept.
        if model._meta.concrete_model is user_model._meta.concrete_model:
            post_delete.connect(erase_user, sender=model)


def watch_subjects(kind: type[types.NotificationType]) -> None:
    # By sender: a receiver for every model would switch off Django's fast deletes for the whole project.
    for model in apps.get_models():
        if is_about(kind, model):
            post_delete.connect(retract_subject, sender=model)


def is_about(kind: type[types.NotificationType], model: type[Model]) -> bool:
    subject = kind.subject_model
    return subject is not None and issubclass(model, subject._meta.concrete_model or subject)


def erase_user(instance: Model, **kwargs: Any) -> None:
    store.background.erasing.erase(instance)


def retract_subject(sender: type[Model], instance: Model, **kwargs: Any) -> None:
    kinds = [kind for kind in types.declared().values() if is_about(kind, sender)]
    store.retracting.retract(kinds, subject=instance)
