"""Follows the host's deletions: a user or a tenant is erased, and a subject's notifications are retracted."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from django.apps import apps
from django.contrib.auth import get_user_model
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model, Q
from django.db.models.signals import post_delete, pre_delete
from django.utils import timezone

from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.inbox import counts, retracting, wordings
from notifications.models import HELD, Answer, Delivery, Event, InboxState, Job, Notification, State, Wording
from notifications.preferences import mutes, watches
from notifications.types import ids, registry, tenants
from notifications.types.base import BaseType
from notifications.work import jobs

# A send that raced with a user's deletion can commit after the first pass, so a second one follows.
SECOND_PASS_AFTER = timedelta(minutes=5)


class Deleting:
    """The instances of one model that a connection is deleting, by id(). Weak, so a failed delete leaks nothing."""

    def __init__(self) -> None:
        self.announced: WeakValueDictionary[int, Model] = WeakValueDictionary()
        self.followed: WeakValueDictionary[int, Model] = WeakValueDictionary()


deleting: WeakKeyDictionary[object, dict[type[Model], Deleting]] = WeakKeyDictionary()


# Hearing of deletions


def follow(declared: type[Model] | None) -> None:
    # By sender: a receiver for every model would switch off Django's fast deletes for the whole project.
    for model in apps.get_models() if declared else ():
        if declared and issubclass(model, ids.concrete(declared)):
            pre_delete.connect(before_delete, sender=model)
            post_delete.connect(after_delete, sender=model)


def state_of(model: type[Model], database: str) -> Deleting:
    connection = connections[database]
    if connection not in deleting:
        deleting[connection] = defaultdict(Deleting)
    return deleting[connection][model]


def before_delete(sender: type[Model], instance: Model, using: str, **kwargs: Any) -> None:
    state = state_of(sender, using)
    state.followed.pop(id(instance), None)
    state.announced[id(instance)] = instance


def after_delete(sender: type[Model], instance: Model, using: str = DEFAULT_DB_ALIAS, **kwargs: Any) -> None:
    """Follow a whole batch when its first instance is gone, since Django announces all before it deletes any."""
    state = state_of(sender, using)
    if state.followed.pop(id(instance), None) is not None:
        return
    state.announced.pop(id(instance), None)
    label = ids.label_of(sender, using)
    others = [(ids.key_of(other), other) for other in state.announced.values() if other.pk is not None]
    # Ask the database which are really gone: some may belong to a failed deletion, or to an outer one.
    gone = host.missing_rows((label, key) for key, _ in others)
    keys = {ids.key_of(instance)}
    for key, other in others:
        if (label, key) in gone:
            keys.add(key)
            state.followed[id(other)] = state.announced.pop(id(other))
    transactions.with_commit_of([using], partial(forget, sender, using, sorted(keys)))


def forget(model: type[Model], database: str, keys: list[str]) -> None:
    label = ids.label_of(model, database)
    # After the commit, so that the host's transaction locks none of them. The daily job makes up for a crash.
    transactions.after_commit(partial(watches.prune, watches.on_rows(label, keys)))
    # Deleting a multi-table child also signals for its parent, unless the parent is kept.
    if is_exactly(model, get_user_model()) and database == DEFAULT_DB_ALIAS:
        erase_users(sorted(map(host.key, host.primary_keys(keys))))
    if is_exactly(model, tenants.configured().model) and "@" not in label:
        erase_tenants(keys)
    if not any(is_about(declared, model) for declared in registry.declared.values()):
        return
    event_ids = events_about(model, database, keys)
    retracting.retract_events(event_ids)

    def look_again() -> None:
        # For a send that committed while this deletion was open, and so still saw its subject.
        if late := set(events_about(model, database, keys)).difference(event_ids):
            retracting.retract_events(host.orphaned(list(Event.objects.filter(sql.Among("id", late)))))

    if transactions.in_host_transaction():
        transactions.after_commit(look_again)


def is_exactly(model: type[Model], other: type[Model] | None) -> bool:
    return other is not None and ids.concrete(model) is ids.concrete(other)


def is_about(declared: type[BaseType], model: type[Model]) -> bool:
    return declared.subject_model is not None and issubclass(model, ids.concrete(declared.subject_model))


def events_about(model: type[Model], database: str, keys: list[str]) -> list[int]:
    """List the events in effect about these rows, of the types whose notifications go with this model's rows."""
    by_labels = defaultdict(list)
    for declared in registry.declared.values():
        if is_about(declared, model):
            whole_row = is_exactly(model, declared.subject_model)
            labels = ids.labels_of(model, database) if whole_row else [ids.label_of(model, database)]
            by_labels[tuple(labels)].append(declared.name)
    about = Event.objects.filter(sql.Among("subject_id", keys))
    found = (about.filter(subject_model__in=labels, type__in=names) for labels, names in by_labels.items())
    return [id for events in found for id in retracting.in_effect(events)]


# The jobs that erase


def erase_users(keys: Sequence[Key]) -> None:
    jobs.run_after_commit([jobs.add(Job.Kind.ERASE, users=part) for part in sql.chunked(keys)])


def erase_tenants(tenant_ids: Collection[str]) -> None:
    jobs.run_after_commit([jobs.add(Job.Kind.ERASE_TENANT, arguments={"tenants": list(tenant_ids)})])


def users_step(job: Job) -> bool:
    """Erase a chunk. Says whether there is more to do."""
    everyone = get_user_model()._base_manager.using(DEFAULT_DB_ALIAS)
    present = set(host.keys_of(everyone.filter(sql.Among("pk", job.users))))
    # By the second pass, a new user may have reused a deleted user's primary key. Leave that user alone.
    keys = host.without(job.users, present) if job.kind == Job.Kind.ERASE_AGAIN else job.users
    if not keys:
        return False
    labels = ids.labels_of(get_user_model(), DEFAULT_DB_ALIAS)
    as_text = [str(key) for key in host.primary_keys(keys)]
    more = erase_matching(
        job,
        Q(sql.Among("actor_id", as_text), actor_model__in=labels)
        | Q(sql.Among("subject_id", as_text), subject_model__in=labels)
        | Q(sql.Among("recipient", [str(key) for key in keys])),
    )

    locks.inboxes(keys)
    theirs = sql.Among("user", keys)
    held = set(Notification.objects.filter(theirs).values_list("event", flat=True))
    for model in models_with("user"):
        if model is not InboxState:
            model._default_manager.filter(theirs).delete()
    counts.delete_unused_events(held)
    Answer.objects.filter(sql.Among("by", keys)).update(by=None, by_name="")
    Wording.objects.filter(sql.Among("by", keys)).update(by=None)
    mutes.forget(labels[0], as_text)
    watches.on_rows(labels[0], as_text).delete()
    # A user who stays may have clients open, which must see the version rise.
    InboxState.objects.filter(sql.Among("user", gone := host.without(keys, present))).delete()
    counts.reset_clients(keys, unread_count=0, tenant_unread=0)
    if not more and job.kind == Job.Kind.ERASE and gone:
        jobs.add(Job.Kind.ERASE_AGAIN, users=gone, due_at=timezone.now() + SECOND_PASS_AFTER)
    return more


def tenants_step(job: Job) -> bool:
    tenant_ids = job.arguments["tenants"]
    if erase_matching(job, Q(sql.Among("tenant_id", tenant_ids))):
        return True
    wordings.forget("tenant", tenant_ids)
    for model in models_with("tenant"):
        if model is not Notification:  # Those rows stay for a while, to tell clients of their removal.
            model._default_manager.filter(sql.Among("tenant", tenant_ids)).delete()
    return False


def models_with(field_name: str) -> list[type[Model]]:
    models = (model for model in apps.get_app_config("notifications").get_models() if not model._meta.proxy)
    return [one for one in models if field_name in {field.name for field in one._meta.concrete_fields}]


def erase_matching(job: Job, events: Q) -> bool:
    """Erase a chunk of the events. Says whether there may be more."""
    event_ids, more = sql.first_chunk(Event.objects.filter(events))
    return erase_events(event_ids).goes_on(job) or more


def erase_events(event_ids: list[int]) -> counts.Taken:
    """Take the events out of a chunk of inboxes, and delete them if those were the last."""
    retracting.cancel_jobs(event_ids)
    taken = counts.take(Notification.objects.filter(sql.Among("event", event_ids), state__in=HELD))
    counts.change(taken.rows, state=State.GONE, state_at=timezone.now())
    if not (taken.more or taken.busy):
        Event.objects.filter(sql.Among("id", event_ids)).delete()
        # A bare address may be that of the very user who is erased.
        Delivery.objects.filter(sql.Among("event", event_ids), user=None).delete()
    return taken


jobs.register(Job.Kind.ERASE, jobs.stepwise(users_step))
jobs.register(Job.Kind.ERASE_AGAIN, jobs.stepwise(users_step))
jobs.register(Job.Kind.ERASE_TENANT, jobs.stepwise(tenants_step))
