"""Has each owner watch the activities from before there were comments, as they do new ones."""

from typing import Any

from django.db import migrations

CHUNK = 1000


def watch(apps: Any, editor: Any) -> None:
    watches = apps.get_model("notifications.Watch")._base_manager.using(editor.connection.alias)
    activities = apps.get_model("social.Activity")._base_manager.using(editor.connection.alias)
    rows, last = activities.order_by("pk").values_list("pk", "owner", "title"), 0
    while chunk := list(rows.filter(pk__gt=last)[:CHUNK]):
        last = chunk[-1][0]
        watches.bulk_create(
            watches.model(
                user_id=owner,
                target=f"social.activity:{id}",
                name=title,
                url=f"/activities/{id}",
                watching=True,
                automatic=True,
            )
            for id, owner, title in chunk
        )


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("social", "0003_comments"), ("notifications", "0004_logins")]

    operations = [migrations.RunPython(watch, migrations.RunPython.noop)]
