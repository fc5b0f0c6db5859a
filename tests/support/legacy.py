"""The table of django-notifications, made and filled by SQL. For tests and benchmarks, once Django is set up."""

from datetime import UTC, datetime, timedelta

from django.contrib.auth import get_user_model
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction

TABLE = "notifications_notification"
ROLES = ("actor", "action_object", "target")


def create_old_table(data_type="text"):
    user = get_user_model()._meta
    time_type = "timestamptz" if connection.vendor == "postgresql" else "datetime"
    references = "".join(f"{role}_content_type_id integer, {role}_object_id varchar(255), " for role in ROLES)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""CREATE TABLE {TABLE} (
                id integer PRIMARY KEY, level varchar(20) DEFAULT 'info', verb varchar(255), description text,
                unread bool DEFAULT TRUE, public bool DEFAULT TRUE, deleted bool DEFAULT FALSE,
                emailed bool DEFAULT FALSE, {references} data {data_type}, timestamp {time_type},
                recipient_id {user.pk.rel_db_type(connection)} REFERENCES {user.db_table} ({user.pk.column}))"""
        )
        cursor.execute(f"CREATE INDEX {TABLE}_time ON {TABLE} (timestamp)")


def add_old_row(recipient, verb, **columns):
    """An actor, action object or target is an instance, or a model with the id of a row that it may not have."""
    for role in ROLES:
        if thing := columns.pop(role, None):
            model, key = thing if isinstance(thing, tuple) else (thing, thing.pk)
            content_type = (
                model if isinstance(model, ContentType) else ContentType.objects.get_for_model(model)
            )
            columns |= {f"{role}_content_type_id": content_type.pk, f"{role}_object_id": str(key)}
    time = connection.ops.adapt_datetimefield_value(columns.get("timestamp", datetime.now(UTC)))
    columns |= {"recipient_id": recipient.pk, "verb": verb, "timestamp": time}
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {TABLE} (id, {", ".join(columns)})
                VALUES ((SELECT coalesce(max(id), 0) + 1 FROM {TABLE}){", %s" * len(columns)})""",
            list(columns.values()),
        )


def fill_old_table(rows, *, days=14):
    """Spread rows over the existing users and the last `days`. No two are alike, which is the import's worst case."""
    user_model = get_user_model()
    keys = [
        user_model._meta.pk.get_db_prep_value(pk, connection)
        for pk in user_model.objects.values_list("pk", flat=True)
    ]
    user_type = ContentType.objects.get_for_model(user_model).pk
    start, gap = datetime.now(UTC) - timedelta(days=days), timedelta(days=days) / rows
    for first in range(0, rows, 1_000):
        numbers = range(first, min(first + 1_000, rows))
        values = [
            value
            for n in numbers
            for value in (
                n + 1,
                keys[n * 7919 % len(keys)],
                str(keys[n * 31 % len(keys)]),
                n % 3 == 0,
                f'{{"n": {n}}}',
                connection.ops.adapt_datetimefield_value(start + gap * n),
            )
        ]
        marks = ", ".join([f"(%s, %s, %s, %s, %s, %s, {user_type}, 'waved')"] * len(numbers))
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(
                f"""INSERT INTO {TABLE} (id, recipient_id, actor_object_id, unread, data, timestamp,
                    actor_content_type_id, verb) VALUES {marks}""",
                values,
            )
