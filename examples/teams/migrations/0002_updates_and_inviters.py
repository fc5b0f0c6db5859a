import json
from typing import Any

from django.conf import settings
from django.db import migrations, models

from notifications.db.migrating import OnlineMigration

RETRACTED = 6


def fill_from_events(apps: Any, schema_editor: Any) -> None:
    """Recover the updates and the inviters that were stored only in notifications."""
    events = apps.get_model("notifications", "Event").objects.exclude(actor_id=None).order_by("pk")
    users, workspaces = (
        apps.get_model(settings.AUTH_USER_MODEL).objects,
        apps.get_model("teams", "Workspace").objects,
    )
    updates = apps.get_model("teams", "Update").objects
    cards = apps.get_model("notifications", "Notification").objects
    for event in events.filter(type="workspace_update").iterator():
        if set(cards.filter(event=event.pk).values_list("state", flat=True)) == {RETRACTED}:
            continue  # Staff have withdrawn it.
        author, workspace = (
            users.filter(pk=event.actor_id).first(),
            workspaces.filter(pk=event.subject_id).first(),
        )
        if author and workspace:
            made = updates.create(
                author=author, workspace=workspace, message=json.loads(event.payload)["message"]
            )
            updates.filter(pk=made.pk).update(created_at=event.created_at)
    for invitation in apps.get_model("teams", "Invitation").objects.all():
        sent = events.filter(type="workspace_invitation", subject_id=str(invitation.pk)).last()
        admins = users.filter(memberships__workspace=invitation.workspace_id, memberships__role="admin")
        if sent and (inviter := admins.filter(pk=sent.actor_id).first()):
            invitation.inviter, invitation.sent_at = inviter, sent.created_at
            invitation.save()


class Migration(OnlineMigration):
    dependencies = [
        ("teams", "0001_initial"),
        ("notifications", "0003_indexes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Update",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("message", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "author",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=models.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=models.CASCADE,
                        related_name="updates",
                        to="teams.workspace",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="invitation",
            name="inviter",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=models.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="invitation",
            name="sent_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="invitation",
            index=models.Index(fields=["inviter"], name="invitation_inviter"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="color",
            field=models.CharField(blank=True, db_default="", max_length=7, verbose_name="colour"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="logo",
            field=models.CharField(blank=True, db_default="", max_length=500, verbose_name="logo URL"),
        ),
        migrations.RunPython(fill_from_events, migrations.RunPython.noop),
    ]
