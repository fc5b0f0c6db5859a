import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import notifications.models.events


def leave_room_for_updates(apps: object, schema_editor: BaseDatabaseSchemaEditor) -> None:
    # A fan-out updates every row of a page at once. With room beside them, PostgreSQL need not touch the index.
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("ALTER TABLE belfry_inbox SET (fillfactor = 45)")


# Not 0001_initial: django-notifications has the same app label, and has recorded that name as applied.
class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Import",
            fields=[
                ("table", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("done_id", models.BigIntegerField(default=0)),
                ("last_id", models.BigIntegerField(default=0)),
                ("cursor", models.JSONField(default=list)),
                ("seen", models.IntegerField(default=0)),
            ],
            options={
                "db_table": "belfry_import",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="InboxState",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("version", models.IntegerField(db_default=0)),
                ("unread_count", models.IntegerField(db_default=0)),
                ("floor", models.IntegerField(db_default=0)),
                (
                    "cause",
                    models.SmallIntegerField(
                        choices=[(1, "Read One"), (2, "Read Many"), (3, "Read All"), (4, "Restored")],
                        null=True,
                    ),
                ),
                ("cause_version", models.IntegerField(null=True)),
            ],
            options={
                "verbose_name": "inbox",
                "verbose_name_plural": "inboxes",
                "db_table": "belfry_inbox",
            },
        ),
        migrations.CreateModel(
            name="News",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("users", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "db_table": "belfry_news",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("day", models.DateField(primary_key=True, serialize=False)),
                ("counts", models.JSONField()),
                ("counted_at", models.DateTimeField()),
            ],
            options={
                "db_table": "belfry_tally",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Timer",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("until", models.DateTimeField(db_index=True)),
            ],
            options={
                "db_table": "belfry_timer",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="UserSettings",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("language", models.CharField(default="", max_length=35)),
                ("browser_language", models.CharField(default="", max_length=35)),
                ("timezone", models.CharField(default="", max_length=100)),
                ("quiet_start", models.TimeField(null=True)),
                ("quiet_end", models.TimeField(null=True)),
                ("digest_hour", models.SmallIntegerField(null=True)),
                ("digest_weekday", models.SmallIntegerField(null=True)),
            ],
            options={
                "db_table": "belfry_settings",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Device",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("endpoint", models.TextField()),
                ("endpoint_hash", models.CharField(max_length=64, unique=True)),
                ("service", models.TextField()),
                ("p256dh", models.TextField()),
                ("auth", models.TextField()),
                ("vapid_key", models.TextField()),
                ("name", models.TextField()),
                ("login", models.CharField(default="", max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                "verbose_name": "device",
                "verbose_name_plural": "devices",
                "db_table": "belfry_device",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("type", models.CharField(max_length=100)),
                ("key", models.CharField(default="", max_length=255)),
                ("slot", models.BigIntegerField()),
                ("priority", models.IntegerField(null=True)),
                ("actor_model", models.TextField(null=True)),
                ("actor_id", models.TextField(null=True)),
                ("actor_name", models.TextField(null=True)),
                ("actor_url", models.TextField(null=True)),
                ("subject_model", models.TextField(null=True)),
                ("subject_id", models.TextField(null=True)),
                ("subject_name", models.TextField(null=True)),
                ("subject_url", models.TextField(null=True)),
                ("topic", models.CharField(default="", max_length=255)),
                ("payload", models.TextField(default="{}")),
                ("payload_version", models.IntegerField(default=1)),
                ("digest", models.BigIntegerField()),
                ("created_at", models.DateTimeField()),
                ("scheduled", models.BooleanField(default=False)),
                ("expires_at", models.DateTimeField(null=True)),
                ("expiry_queued", models.BooleanField(db_default=False)),
            ],
            options={
                "verbose_name": "event",
                "verbose_name_plural": "events",
                "db_table": "belfry_event",
                "indexes": [
                    models.Index(fields=["slot"], name="belfry_event_slot"),
                    models.Index(fields=["created_at"], name="belfry_event_created"),
                    models.Index(
                        condition=models.Q(("actor_id__isnull", False)),
                        fields=["actor_id", "actor_model"],
                        name="belfry_event_actor",
                    ),
                    models.Index(
                        condition=models.Q(("subject_id__isnull", False)),
                        fields=["subject_id", "subject_model"],
                        name="belfry_event_subject",
                    ),
                    models.Index(
                        condition=models.Q(("expires_at__isnull", False), ("expiry_queued", False)),
                        fields=["expires_at"],
                        name="belfry_event_expiry",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slot", models.BigIntegerField()),
                ("born", models.IntegerField()),
                ("channel", models.CharField(max_length=100)),
                ("lane", models.TextField()),
                ("device_name", models.TextField(db_default="")),
                (
                    "state",
                    models.SmallIntegerField(
                        choices=[(0, "Waiting"), (1, "Sending"), (2, "Sent"), (3, "Dropped"), (4, "Failed")],
                        db_default=0,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("queued", "It is about to be sent."),
                            ("email_after", "It waits to see whether you read it here first."),
                            ("digest", "It waits for your digest."),
                            ("quiet_hours", "It waits for your quiet hours to end."),
                            ("read", "You read it before it was due."),
                            ("snoozed", "You snoozed it before it was due."),
                            ("deleted", "You deleted it before it was due."),
                            ("retracted", "It was withdrawn before it was due."),
                            ("expired", "It expired before it was due."),
                            ("off", "This is switched off for this type of notification."),
                            ("off_for_topic", "This is switched off for this topic."),
                            ("off_then", "This was switched off or not set up at the time."),
                            ("inactive", "Your account was not active."),
                            ("no_device", "No device of yours was set up for push."),
                            ("no_address", "Your account had no email address."),
                            ("device_removed", "The device was removed before it was due."),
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
                ("detail", models.TextField(db_default="")),
                ("attempts", models.SmallIntegerField(db_default=0)),
                ("message", models.BigIntegerField(null=True)),
                ("in_doubt", models.BooleanField(db_default=False)),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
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
                (
                    "device",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="notifications.device",
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="notifications.event",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "deliveries",
                "db_table": "belfry_delivery",
            },
        ),
        migrations.CreateModel(
            name="Announcement",
            fields=[],
            options={
                "verbose_name": "announcement",
                "verbose_name_plural": "announcements",
                "proxy": True,
                "default_permissions": ("add",),
                "indexes": [],
                "constraints": [],
            },
            bases=("notifications.event",),
        ),
        migrations.CreateModel(
            name="DeclaredType",
            fields=[],
            options={
                "verbose_name": "type",
                "verbose_name_plural": "types",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("notifications.event",),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("publish", "Find the audience"),
                            ("send", "Notify recipients"),
                            ("retract", "Retract"),
                            ("erase", "Erase a user"),
                            ("purge", "Apply retention"),
                            ("signal", "Call a signal receiver"),
                        ],
                        max_length=10,
                    ),
                ),
                ("users", notifications.models.events.UserKeys(default=list)),
                ("excluded", notifications.models.events.UserKeys(default=list)),
                ("cursor", models.JSONField(null=True)),
                ("rank", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(default="")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="notifications.event",
                    ),
                ),
            ],
            options={
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
                "db_table": "belfry_job",
            },
        ),
        migrations.CreateModel(
            name="Notification",
            fields=[
                # Widest first, so that PostgreSQL pads nothing.
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "user",
                        "state",
                        "bundled",
                        "position",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("slot", models.BigIntegerField()),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="notifications.event",
                    ),
                ),
                ("created_at", models.DateTimeField()),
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
                ("born", models.IntegerField()),
                ("position", models.IntegerField()),
                (
                    "state",
                    models.SmallIntegerField(
                        choices=[
                            (0, "Unread"),
                            (1, "Read"),
                            (2, "Archived"),
                            (3, "Snoozed"),
                            (4, "Not in the inbox"),
                            (5, "Deleted"),
                            (6, "Retracted"),
                            (7, "Gone"),
                        ]
                    ),
                ),
                ("bundled", models.BooleanField()),
                ("changed", models.IntegerField(null=True)),
                ("bundle", models.BigIntegerField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                ("state_at", models.DateTimeField(null=True)),
            ],
            options={
                "db_table": "belfry_notification",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Preference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("type", models.CharField(max_length=100)),
                ("channel", models.CharField(max_length=100)),
                ("topic", models.CharField(default="", max_length=255)),
                ("enabled", models.BooleanField()),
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
                "db_table": "belfry_preference",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Retraction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="notifications.event",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="notifications.job",
                    ),
                ),
            ],
            options={
                "db_table": "belfry_retraction",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Overview",
            fields=[],
            options={
                "verbose_name": "overview",
                "verbose_name_plural": "overview",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("notifications.tally",),
        ),
        migrations.CreateModel(
            name="Bundle",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "user", "key", "state", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("key", models.BigIntegerField()),
                (
                    "state",
                    models.SmallIntegerField(
                        choices=[
                            (0, "Unread"),
                            (1, "Read"),
                            (2, "Archived"),
                            (3, "Snoozed"),
                            (4, "Not in the inbox"),
                            (5, "Deleted"),
                            (6, "Retracted"),
                            (7, "Gone"),
                        ]
                    ),
                ),
                ("size", models.IntegerField()),
                ("position", models.IntegerField()),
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
                "db_table": "belfry_bundle",
                "default_permissions": (),
                "indexes": [models.Index(fields=["user", "state", "position"], name="belfry_bundle_list")],
            },
        ),
        migrations.AddIndex(
            model_name="device",
            index=models.Index(fields=["login"], name="belfry_device_login"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["user", "slot"], name="belfry_delivery_of"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["lane", "due_at"],
                name="belfry_delivery_due",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["user", "due_at"],
                name="belfry_delivery_pending",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False)),
                fields=["state", "finished_at"],
                name="belfry_delivery_log",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["rank", "due_at"], name="belfry_job_due"),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(fields=["slot", "user"], name="belfry_notification_slot"),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(fields=["event", "state"], name="belfry_notification_event"),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(
                condition=models.Q(("changed__isnull", False)),
                fields=["user", "changed"],
                name="belfry_notification_changed",
            ),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(
                condition=models.Q(("bundle__isnull", False)),
                fields=["user", "bundle", "state"],
                name="belfry_notification_bundle",
            ),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(
                condition=models.Q(("state_at__isnull", False)),
                fields=["state", "state_at"],
                name="belfry_notification_timed",
            ),
        ),
        migrations.AddConstraint(
            model_name="preference",
            constraint=models.UniqueConstraint(
                fields=("type", "topic", "user", "channel"), name="belfry_preference_choice"
            ),
        ),
        migrations.RunPython(leave_room_for_updates, migrations.RunPython.noop),
    ]
