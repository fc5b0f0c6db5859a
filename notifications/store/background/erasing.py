"""Removes all that is stored about a deleted user, and their name from other people's inboxes."""

from datetime import timedelta

from django.apps import apps
from django.contrib.auth import get_user_model
from django.db.models import Exists, Model, OuterRef, Q
from django.utils import timezone

from notifications.models import HELD, Event, Job, Notification, State
from notifications.store import ledger, retracting, sql, users
from notifications.store.background import jobs

# A send that raced with the deletion can commit after the first pass, so a second one follows.
SECOND_PASS_AFTER = timedelta(minutes=5)
SECOND_PASS = "second pass"


def erase(user: Model) -> None:
    jobs.run_after_commit([Job.objects.create(kind=Job.Kind.ERASE, users=[users.key_of(user, "user")])])


def step(job: Job) -> bool:
    """Says whether there is more to do."""
    user_model = get_user_model()
    [primary_key] = users.primary_keys(job.users)
    if job.cursor == SECOND_PASS and user_model._base_manager.filter(pk=primary_key).exists():
        return False  # Someone new has the key now.

    labels = [model._meta.label_lower for model in apps.get_models() if issubclass(model, user_model)]
    about = Event.objects.filter(
        Q(actor_id=str(primary_key), actor_model__in=labels)
        | Q(subject_id=str(primary_key), subject_model__in=labels)
    )
    event_ids = list(about.values_list("pk", flat=True)[: retracting.EVENTS_A_STEP])
    retracting.cancel_jobs(event_ids)
    more = retracting.withdraw(event_ids, HELD, State.GONE)
    if not more:
        Event.objects.filter(pk__in=event_ids).delete()

    ledger.lock(job.users)
    forget_own_events(job.users[0])
    for model in apps.get_app_config("notifications").get_models():
        if any(field.name == "user" for field in model._meta.concrete_fields):
            model._default_manager.filter(sql.Among("user", job.users)).delete()

    if more or len(event_ids) == retracting.EVENTS_A_STEP:
        return True
    if job.cursor != SECOND_PASS:
        later = timezone.now() + SECOND_PASS_AFTER
        Job.objects.create(kind=Job.Kind.ERASE, users=job.users, cursor=SECOND_PASS, due_at=later)
    return False


def forget_own_events(user: users.Key) -> None:
    """What was said to this user alone is part of their inbox, though the event holds its words."""
    own = Notification.objects.filter(user=user).values("event")
    shared = Notification.objects.filter(event=OuterRef("pk"), state__in=HELD).exclude(user=user)
    carried = Job.objects.filter(event=OuterRef("pk"))
    Event.objects.filter(~Exists(shared), ~Exists(carried), pk__in=own).delete()
