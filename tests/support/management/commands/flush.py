from django.apps import apps
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.commands import flush
from django.db import IntegrityError, OperationalError, connections, transaction
from django.db.models.signals import post_migrate

from tests.support.waiting import wait_until

# Running servers have cached the ids of these rows.
KEPT_TABLES = {"django_content_type", "auth_permission"}


class Command(flush.Command):
    """Empties the database after a transactional test, quickly and under running servers."""

    def handle(self, database, **options):
        connection = connections[database]
        tables = set(connection.introspection.django_table_names(only_existing=True)) - KEPT_TABLES

        def emptied():
            try:
                with transaction.atomic(database), connection.cursor() as cursor:
                    for table in tables:
                        cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
            except (IntegrityError, OperationalError):  # A server was writing.
                return False
            return True

        wait_until(emptied)
        # These stand for projects, in types/conversations.py. A raw delete, since that sends no signal.
        for rows in (
            Permission.objects.filter(content_type__app_label="tracker"),
            ContentType.objects.filter(app_label="tracker"),
        ):
            rows._raw_delete(database)
        app = apps.get_app_config("notifications")
        post_migrate.send(app, app_config=app, verbosity=0, interactive=False, using=database)
