from collections.abc import Iterator
from datetime import timedelta
from importlib import import_module
from itertools import islice
from typing import Any

import django.db.models.deletion
from django.apps import apps as installed
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.db import connections, migrations, models, router
from django.db.models.functions import Coalesce, Concat, Left, Length
from django.utils import timezone

from notifications.db.migrating import OnlineMigration
from notifications.types.ids import fingerprint

CHUNK = 500
MAX_NAME, MAX_URL = 255, 2048
WAITING, SENDING = 0, 1
RETIRED_TASKS = ("notifications.tasks.deliver", "notifications.tasks.tally")


def rows_of(apps: Any, editor: Any, label: str) -> Any:
    return apps.get_model(label)._base_manager.using(editor.connection.alias)


def chunks(rows: Any) -> Iterator[Any]:
    """Divide rows, so that no write holds its locks for long."""
    ids = iter(list(rows.values_list("pk", flat=True)))
    while part := list(islice(ids, CHUNK)):
        yield rows.filter(pk__in=part)


def has_table(model: Any, database: str) -> bool:
    """Say whether another app's table exists yet. That app is optional, so it cannot be a dependency."""
    return model._meta.db_table in connections[database].introspection.table_names()


def tie_devices_to_logins(apps: Any, editor: Any) -> None:
    devices, users = (
        rows_of(apps, editor, "notifications.Device"),
        rows_of(apps, editor, settings.AUTH_USER_MODEL),
    )
    has_password = any(field.name == "password" for field in users.model._meta.concrete_fields)
    marked, unmarked = live_sessions() if devices.exclude(login="").exists() else ({}, set())
    for part in chunks(devices):
        found, owners = list(part), users.filter(pk__in=part.values("user"))
        passwords = dict(owners.values_list("pk", "password")) if has_password else {}
        for device in found:
            if device.user_id in passwords:
                device.password_fingerprint = fingerprint("password", passwords[device.user_id])
            # A session that began after the device was registered has no mark, and may still be that browser's.
            may_be_signed_in = str(device.user_id) in unmarked or not (marked or unmarked)
            if device.login:
                device.session_key = marked.get(device.login, None if may_be_signed_in else "")
        devices.bulk_update(found, ["password_fingerprint", "session_key"])


def live_sessions() -> tuple[dict[str, str], set[str]]:
    """Find the sessions that have registered a device, as keys by mark, and the ids of all other sessions' users."""
    marked, unmarked, store = {}, set(), import_module(settings.SESSION_ENGINE).SessionStore()
    model = store.get_model_class() if hasattr(store, "get_model_class") else None
    if model and has_table(model, database := router.db_for_write(model)):
        live = model.objects.using(database).filter(expire_date__gt=timezone.now())
        for key, data in live.values_list("session_key", "session_data").iterator():
            session = store.decode(data)
            if SESSION_KEY in session and "belfry_browser" in session:
                marked[session["belfry_browser"]] = key
            elif SESSION_KEY in session:
                unmarked.add(session[SESSION_KEY])
    return marked, unmarked


def give_jobs_their_lanes(apps: Any, editor: Any) -> None:
    jobs = rows_of(apps, editor, "notifications.Job").filter(lane="")
    for part in chunks(
        jobs.filter(models.Q(kind="publish", event__type__isnull=False) | models.Q(kind="signal"))
    ):
        found = list(part.select_related("event").defer("event__payload"))
        for job in found:
            job.lane = f"audience:{job.event.type}" if job.event else f"receiver:{job.cursor['receiver']}"
        jobs.bulk_update(found, ["lane"])


def put_work_into_flows(apps: Any, editor: Any) -> None:
    deliveries = rows_of(apps, editor, "notifications.Delivery").filter(finished_at=None)
    deliveries.filter(state=SENDING).update(state=WAITING, crashes=models.F("crashes") + 1)
    for part in chunks(deliveries):
        for tenant, name, urgent in part.values_list("tenant", "event__type", "urgent").distinct():
            alike = part.filter(tenant=tenant, event__type=name, urgent=urgent)
            alike.update(flow=fingerprint(tenant, name, urgent), rank=Coalesce("rank", 1))
    for part in chunks(rows_of(apps, editor, "notifications.Job").filter(attempts=0, event__isnull=False)):
        for tenant, scheduled in part.values_list("event__tenant_id", "event__scheduled").distinct():
            alike = part.filter(event__tenant_id=tenant, event__scheduled=scheduled)
            alike.update(tenant=tenant, flow=fingerprint(tenant, False, scheduled))


def move_purposes(apps: Any, editor: Any) -> None:
    """Take the purpose of a message with no notification out of `slot`, where 0 was a test and 1 a badge."""
    empty = rows_of(apps, editor, "notifications.Delivery").filter(user__isnull=False, born=0, purpose=None)
    for slot, purpose in enumerate(["test", "badge"]):
        for part in chunks(empty.filter(slot=slot)):
            part.update(slot=0, purpose=purpose)


def move_last_runs(apps: Any, editor: Any) -> None:
    """Take two rows out of the throttles' table: the sweep's, which held its last run, and retention's next."""
    windows = rows_of(apps, editor, "notifications.ThrottleWindow")
    for key, name, days in ((-1, "sweep", 0), (-2, "retention", 1)):
        for until in windows.filter(key=key).values_list("until", flat=True):
            rows_of(apps, editor, "notifications.LastRun").create(name=name, at=until - timedelta(days=days))
        windows.filter(key=key).delete()


def cut_long_names(apps: Any, editor: Any) -> None:
    events = rows_of(apps, editor, "notifications.Event")
    for name, url in (("actor_name", "actor_url"), ("subject_name", "subject_url")):
        for part in chunks(events.alias(length=Length(name)).filter(length__gt=MAX_NAME)):
            cut = Concat(Left(name, MAX_NAME - 1), models.Value("…"), output_field=models.TextField())
            part.update(**{name: cut})
        for part in chunks(events.alias(length=Length(url)).filter(length__gt=MAX_URL)):
            part.update(**{url: None})


def drop_retired_tasks(apps: Any, editor: Any) -> None:
    """Take tasks that no longer exist out of django-q's table. The sweep finds the work that they stood for."""
    if not installed.is_installed("django_q"):
        return
    from django_q.conf import Conf
    from django_q.models import OrmQ
    from django_q.signing import SignedPackage

    def is_retired(payload: str) -> bool:
        try:
            return SignedPackage.loads(payload)["func"] in RETIRED_TASKS
        except Exception:  # A task of the host's, under another key or with arguments that no longer load.
            return False

    if editor.connection.alias == Conf.ORM and has_table(OrmQ, Conf.ORM):
        for part in chunks(OrmQ.objects.using(Conf.ORM)):
            part.filter(
                pk__in=[id for id, task in part.values_list("pk", "payload") if is_retired(task)]
            ).delete()


class Migration(OnlineMigration):
    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
        ("notifications", "0003_indexes"),
    ]

    operations = [
        # First, so that a worker of 0.2 that was left running stops with an error before it takes more work.
        migrations.DeleteModel(
            name="Seat",
        ),
        migrations.AddField(
            model_name="device",
            name="password_fingerprint",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="device",
            name="session_key",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="mute",
            name="named_everywhere",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="reason",
            field=models.CharField(
                choices=[
                    ("queued", "It is about to be sent."),
                    ("email_after", "It waits to see whether you read it here first."),
                    ("digest", "It waits for your digest."),
                    ("quiet_hours", "It waits for your quiet hours to end."),
                    ("per_recipient", "Too many messages had been sent to you within an hour."),
                    ("read", "You read it before it was due."),
                    ("snoozed", "You snoozed it before it was due."),
                    ("deleted", "You deleted it before it was due."),
                    ("retracted", "It was withdrawn before it was due."),
                    ("expired", "It expired before it was due."),
                    ("off", "This is switched off for this type of notification."),
                    ("off_for_topic", "This is switched off for this topic."),
                    ("locked_off", "Your workspace has switched this off."),
                    ("off_then", "This was switched off or not set up at the time."),
                    ("inactive", "Your account was not active."),
                    ("no_device", "No device of yours was set up for push."),
                    ("no_address", "Your account had no address for this."),
                    ("device_removed", "The device was removed before it was due."),
                    ("signed_out", "You were no longer signed in on this device."),
                    ("unconfirmed", "Your email address is not confirmed yet."),
                    ("address_gone", "The address did not take messages at the time."),
                    ("unsubscribed", "This address has unsubscribed."),
                    ("muted", "You have muted this."),
                    ("answered", "It was answered before it was due."),
                    ("not_member", "You were no longer a member when it was due."),
                    ("not_wanted", "It no longer applied when it was due."),
                    ("not_configured", "This site is not set up to send it."),
                    ("forgotten", "It is too long ago: no record is kept."),
                    ("device_gone", "The device's subscription has ended, so it was removed."),
                    ("key_refused", "The push service refused this site's key."),
                    ("refused", "It was refused."),
                    ("busy", "The service was busy or out of order."),
                    ("unreachable", "The service could not be reached."),
                    ("timeout", "The service did not answer in time."),
                    ("interrupted", "Sending was interrupted."),
                    ("error", "Something went wrong on this site."),
                ],
                db_default="",
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="LastRun",
            fields=[
                ("name", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
            options={
                "db_table": "belfry_last_run",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PushAcceptance",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("until", models.DateTimeField()),
            ],
            options={
                "db_table": "belfry_push_acceptance",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Permit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("number", models.IntegerField()),
                ("holder", models.BigIntegerField()),
                ("leased_until", models.DateTimeField()),
            ],
            options={
                "db_table": "belfry_permit",
                "default_permissions": (),
            },
        ),
        migrations.RenameModel(
            old_name="Timer",
            new_name="ThrottleWindow",
        ),
        migrations.RemoveIndex(
            model_name="delivery",
            name="belfry_delivery_queue",
        ),
        migrations.RemoveIndex(
            model_name="delivery",
            name="belfry_delivery_later",
        ),
        migrations.RemoveIndex(
            model_name="job",
            name="belfry_job_due",
        ),
        migrations.AddField(
            model_name="delivery",
            name="flow",
            field=models.BigIntegerField(db_default=1),
        ),
        migrations.AddField(
            model_name="delivery",
            name="leased_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="delivery",
            name="ready",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="delivery",
            name="purpose",
            field=models.CharField(choices=[("test", "Test"), ("badge", "Badge")], max_length=10, null=True),
        ),
        # Two fields are renamed. Their columns are not, since web processes of 0.2 go on using them.
        migrations.AlterField(
            model_name="delivery",
            name="device_name",
            field=models.TextField(db_column="device_name", db_default=""),
        ),
        migrations.RenameField(model_name="delivery", old_name="device_name", new_name="label"),
        migrations.AlterField(
            model_name="delivery",
            name="tried_at",
            field=models.DateTimeField(db_column="tried_at", null=True),
        ),
        migrations.RenameField(model_name="delivery", old_name="tried_at", new_name="first_failed_at"),
        migrations.AddField(
            model_name="job",
            name="arguments",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="crashes",
            field=models.SmallIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="flow",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="holder",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="leased_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="ready",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="tenant",
            field=models.CharField(max_length=255, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="urgent",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="lane",
            name="used_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="paused_by_refusals",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="lane",
            name="last_id_before_pause",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="refused_flows",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="kind",
            field=models.CharField(
                choices=[("whole", "Whole"), ("tenant", "Tenant"), ("recipient", "Recipient")],
                db_default="whole",
                default="whole",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="lane",
            name="fault",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="forget_fault_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="next_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="parent",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="refusals",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="lane",
            name="tenant",
            field=models.CharField(max_length=255, null=True),
        ),
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("publish", "Find the audience"),
                    ("send", "Notify recipients"),
                    ("retract", "Retract"),
                    ("erase", "Erase a user"),
                    ("reerase", "Erase what reached a user late"),
                    ("untenant", "Erase a tenant"),
                    ("rename", "Copy a changed name"),
                    ("refresh", "Show a changed name"),
                    ("answer", "Show an answer"),
                    ("read", "Read a large bundle"),
                    ("purge", "Apply retention"),
                    ("unread", "Remove old unread notifications"),
                    ("watches", "Forget the watches of what is deleted"),
                    ("signal", "Call a signal receiver"),
                    ("tally", "Count a day for the chart"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="RecentMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("recipient", models.BigIntegerField()),
                ("number", models.IntegerField()),
                ("at", models.DateTimeField(db_index=True)),
            ],
            options={
                "db_table": "belfry_recent_message",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("recipient", "number"), name="belfry_recent_once")
                ],
            },
        ),
        migrations.AddField(
            model_name="delivery",
            name="held_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.CreateModel(
            name="Reply",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("text_fingerprint", models.BigIntegerField()),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "belfry_reply",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SentMail",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("tenant", models.CharField(default="", max_length=255)),
                ("sender", models.TextField()),
                ("notifications", models.JSONField()),
                ("checksums", models.BinaryField()),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "belfry_sent_mail",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant", models.CharField(default="", max_length=255)),
                ("target", models.TextField()),
                ("watching", models.BooleanField()),
                ("automatic", models.BooleanField(default=False)),
                ("name", models.TextField(default="")),
                ("url", models.TextField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "belfry_watch",
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["target", "user", "watching", "tenant"], name="belfry_watch_of"),
                    models.Index(fields=["user", "id"], name="belfry_watch_list"),
                    models.Index(
                        condition=models.Q(("watching", False)),
                        fields=["target", "user"],
                        name="belfry_watch_ended",
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("ready", True), ("due_at__isnull", False)),
                fields=["lane", "flow", "rank", "id"],
                name="belfry_delivery_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("leased_until", None), ("ready", False), ("due_at__isnull", False)),
                fields=["urgent", "due_at"],
                name="belfry_delivery_coming",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("leased_until__isnull", False)),
                fields=["leased_until"],
                name="belfry_delivery_leased",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("ready", True), ("due_at__isnull", False)),
                fields=["lane", "flow", "rank", "id"],
                name="belfry_job_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("leased_until", None), ("ready", False), ("due_at__isnull", False)),
                fields=["urgent", "due_at"],
                name="belfry_job_coming",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("leased_until__isnull", False)),
                fields=["leased_until"],
                name="belfry_job_leased",
            ),
        ),
        migrations.AddIndex(
            model_name="lane",
            index=models.Index(fields=["parent", "kind"], name="belfry_lane_parts"),
        ),
        migrations.AddConstraint(
            model_name="permit",
            constraint=models.UniqueConstraint(fields=("name", "number"), name="belfry_permit_once"),
        ),
        migrations.CreateModel(
            name="LaneSnapshot",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                ("lanes", models.JSONField()),
                ("counted_at", models.DateTimeField()),
                ("scraped_at", models.DateTimeField()),
            ],
            options={
                "db_table": "belfry_lane_snapshot",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="WordingRevision",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
            ],
            options={
                "db_table": "belfry_wording_revision",
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="delivery",
            name="first_due_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="event",
            name="trace",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="preference",
            name="locked",
            field=models.BooleanField(db_default=False),
        ),
        migrations.CreateModel(
            name="OutcomeCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("channel", models.CharField(max_length=100)),
                ("type", models.CharField(max_length=100)),
                ("outcome", models.CharField(max_length=10)),
                ("bucket", models.IntegerField()),
                ("deliveries", models.BigIntegerField()),
                ("seconds", models.FloatField()),
            ],
            options={
                "db_table": "belfry_outcome_count",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("channel", "type", "outcome", "bucket"), name="belfry_outcome_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Wording",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant", models.CharField(default="", max_length=255)),
                ("type", models.CharField(max_length=100)),
                ("language", models.CharField(max_length=35)),
                ("field", models.CharField(max_length=20)),
                ("text", models.TextField(null=True)),
                ("is_latest", models.BooleanField()),
                ("at", models.DateTimeField()),
                (
                    "by",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "wording",
                "verbose_name_plural": "wordings",
                "db_table": "belfry_wording",
                "default_permissions": ("view", "change"),
                "indexes": [
                    models.Index(fields=["tenant", "type", "language"], name="belfry_wording_history")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_latest", True)),
                        fields=("tenant", "type", "language", "field"),
                        name="belfry_wording_latest",
                    )
                ],
            },
        ),
        migrations.RunPython(tie_devices_to_logins, migrations.RunPython.noop, atomic=False),
        migrations.RunPython(give_jobs_their_lanes, migrations.RunPython.noop, atomic=False),
        migrations.RunPython(put_work_into_flows, migrations.RunPython.noop, atomic=False),
        migrations.RunPython(move_purposes, migrations.RunPython.noop, atomic=False),
        migrations.RunPython(move_last_runs, migrations.RunPython.noop),
        migrations.RunPython(cut_long_names, migrations.RunPython.noop, atomic=False),
        migrations.RunPython(drop_retired_tasks, migrations.RunPython.noop, atomic=False),
    ]
