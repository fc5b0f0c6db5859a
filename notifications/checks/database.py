"""The database, and how Django connects to it."""

import re
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import DEFAULT_DB_ALIAS, connection, router

from notifications import conf
from notifications.db import sql
from notifications.legacy import importing
from notifications.models import InboxState
from notifications.preferences import choices
from notifications.types import registry

SQLITE_OPTIONS = '{"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 20}'
READ_COMMITTED = 2  # in psycopg's IsolationLevel


@register("notifications")
def check_database(**kwargs: Any) -> list[CheckMessage]:
    return list(mistakes())


def mistakes() -> Iterator[CheckMessage]:
    options = connection.settings_dict["OPTIONS"]
    if connection.vendor == "sqlite":
        yield from sqlite_mistakes(options)
    elif connection.vendor == "postgresql":
        yield from postgresql_mistakes(options)
    else:
        yield Error(
            f"Notifications cannot be stored in {connection.display_name}.",
            'Use PostgreSQL or SQLite as DATABASES["default"].',
            id="notifications.E020",
        )
    if not settings.USE_TZ:
        message = "USE_TZ is off, but quiet hours, digests and timers need times with a zone."
        yield Error(message, "Set USE_TZ = True.", id="notifications.E021")
    if router.db_for_write(get_user_model()) != DEFAULT_DB_ALIAS:
        yield Error(
            "Users are not in the default database, where inboxes are joined to them.",
            'Make the database that holds the users DATABASES["default"].',
            id="notifications.E022",
        )
    if not router.allow_migrate_model(DEFAULT_DB_ALIAS, InboxState):
        yield Error(
            "A database router keeps the app's tables out of the default database, where it looks for them.",
            'Have DATABASE_ROUTERS leave the app "notifications" in "default". '
            "With django-tenants, list it in SHARED_APPS.",
            id="notifications.E027",
        )
    yield from schema_mistakes()


def schema_mistakes() -> Iterator[CheckMessage]:
    """django-tenants gives each tenant its own copy of an app's tables, and a worker sees only the shared ones."""
    per_tenant = list(getattr(settings, "TENANT_APPS", ()))
    for name, tenant_type in getattr(settings, "TENANT_TYPES", {}).items():
        if name != getattr(settings, "PUBLIC_SCHEMA_NAME", "public"):
            per_tenant += tenant_type.get("APPS", ())
    consequences = {
        "notifications": "no worker would find its notifications, and nothing would be delivered",
        "django_q": "no worker would find its tasks",
        get_user_model()._meta.app_config.name: "two tenants' users with the same id would share one inbox",
    }
    for app, consequence in consequences.items():
        if any(entry == app or entry.startswith(f"{app}.apps.") for entry in per_tenant):
            yield Error(
                f"{app} is in TENANT_APPS, so each schema has its own tables: {consequence}.",
                f'List "{app}" in SHARED_APPS only, and pass tenant= when you send.',
                id="notifications.E028",
            )


def sqlite_mistakes(options: dict[str, Any]) -> Iterator[CheckMessage]:
    if sqlite3.sqlite_version_info < (3, 35):
        message = f"SQLite {sqlite3.sqlite_version} has no RETURNING."
        yield Error(message, "Use SQLite 3.35 or later, or PostgreSQL.", id="notifications.E020")
    present = {
        "WAL": re.search(r"journal_mode\W+wal", options.get("init_command", ""), re.IGNORECASE),
        "immediate transactions": str(options.get("transaction_mode")).upper() in {"IMMEDIATE", "EXCLUSIVE"},
        "a timeout of 20 seconds": options.get("timeout", 5) >= 20,
    }
    missing = [name for name, found in present.items() if not found]
    if missing and not connection.is_in_memory_db():  # type: ignore[attr-defined]
        yield Warning(
            f"SQLite is set up without {', '.join(missing)}. The web server and the worker both write, "
            'so under load one of them would fail with "database is locked".',
            f'Set DATABASES["default"]["OPTIONS"] = {SQLITE_OPTIONS}',
            id="notifications.W023",
        )


def postgresql_mistakes(options: dict[str, Any]) -> Iterator[CheckMessage]:
    if options.get("isolation_level", READ_COMMITTED) > READ_COMMITTED:
        yield Warning(
            "Above READ COMMITTED, two writes to one inbox fail where they would take turns.",
            'Remove "isolation_level" from DATABASES["default"]["OPTIONS"].',
            id="notifications.W024",
        )
    # Web processes may pool, and a check is not told which command runs it.
    if options.get("pool") and "qcluster" in sys.argv:
        yield Error(
            "psycopg's connection pool does not survive the forks of qcluster.",
            'Set "pool" in web processes only, and give workers a CONN_MAX_AGE instead.',
            id="notifications.E025",
        )


@register("notifications", Tags.database)
def check_contents(databases: Sequence[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """Reads the database, so it runs only with `migrate`, `check --database` and `notifications_status`."""
    if DEFAULT_DB_ALIAS not in (databases or ()):
        return []
    return [*default_isolation(), *old_table_in_the_way(), *orphaned_choices()]


def default_isolation() -> Iterator[CheckMessage]:
    if connection.vendor != "postgresql":
        return
    [(level, user, database)] = sql.run(
        "SELECT current_setting('default_transaction_isolation'), quote_ident(current_user), "
        "quote_ident(current_database())"
    )
    if level in ("repeatable read", "serializable"):
        yield Warning(
            f"The database's default isolation level is {level.upper()}, "
            "so two writes to one inbox fail where they would take turns.",
            f"Run: ALTER ROLE {user} IN DATABASE {database} SET default_transaction_isolation = 'read committed'; "
            'and remove any such setting from DATABASES["default"]["OPTIONS"].',
            id="notifications.W024",
        )


def old_table_in_the_way() -> Iterator[CheckMessage]:
    if importing.blocks_deleting_users():
        yield Warning(
            f"The table of django-notifications, {importing.TABLE}, still refers to users, so they cannot be deleted.",
            f"Run `manage.py notifications_import`, check the result, and then: DROP TABLE {importing.TABLE};",
            id="notifications.W026",
        )


def orphaned_choices() -> Iterator[CheckMessage]:
    for field, known in {"type": registry.declared, "channel": conf.channel_names()}.items():
        option = " --channel" if field == "channel" else ""
        for name in sorted(choices.stored_names(field) - set(known)):
            yield Warning(
                f"Stored preferences name the {field} {name!r}, which no code declares. "
                "If it was renamed, users who switched it off get it again.",
                f"Run `manage.py notifications_rename{option} {name} NEW_NAME`. "
                f"If it is gone for good, run `manage.py notifications_rename{option} {name} --forget`.",
                id="notifications.W029",
            )
