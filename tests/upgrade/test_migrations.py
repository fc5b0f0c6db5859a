"""The released migrations make the schema that they made, and all but the first leave busy tables alone."""

import re
from hashlib import sha256
from io import StringIO

import pytest
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import connection, migrations, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from notifications import Inbox
from notifications.db.migrating import OnlineMigration
from tests.support.processes import ROOT
from tests.support.servers import empty_database
from tests.support.types.upgrade import Memo
from tests.upgrade.dumps import connected_to, load, released_files

RELEASED = {
    "accounts/migrations/0001_initial.py": "d46584b4605c4110",
    "examples/challenges/migrations/0001_initial.py": "6b0e4b20bbbe78be",
    "examples/sensors/migrations/0001_initial.py": "397062160da3cb11",
    "examples/teams/migrations/0001_initial.py": "7f687ff0934bdea7",
    "notifications/migrations/0001_belfry.py": "b352845265a7925b",
    "social/migrations/0001_initial.py": "c405bdd5475edcf4",
}
FORMAT_2 = [("notifications", "0003_indexes"), ("accounts", "0002_fold_names"), ("teams", "0001_initial")]
# The locks that stop an INSERT or an UPDATE.
BLOCKING = ["ShareLock", "ShareRowExclusiveLock", "ExclusiveLock", "AccessExclusiveLock"]


@pytest.mark.parametrize("path", RELEASED)
def test_released_migration_is_unchanged(path):
    assert sha256((ROOT / path).read_text().encode()).hexdigest()[:16] == RELEASED[path]


def test_models_need_no_further_migration(db):
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)


def test_every_later_migration_is_applied_online():
    found = {
        name: one
        for (app, name), one in MigrationLoader(None).disk_migrations.items()
        if app == "notifications"
    }
    assert [name for name, one in found.items() if not isinstance(one, OnlineMigration)] == ["0001_belfry"]


def schema():
    """Each table's columns, indexes and constraints, as the database describes them."""
    with connection.cursor() as cursor:
        found = {}
        for table in connection.introspection.table_names():
            columns = connection.introspection.get_table_description(cursor, table)
            found[table] = {
                one.name: (one.type_code, one.display_size, one.null_ok, one.default) for one in columns
            }
            found[table] |= connection.introspection.get_constraints(cursor, table)
        cursor.execute(
            "SELECT name, sql FROM sqlite_master WHERE type IN ('index', 'trigger')"
            if connection.vendor == "sqlite"
            else """SELECT relname, concat(pg_get_indexdef(oid), reloptions) FROM pg_class
                    WHERE relnamespace = 'public'::regnamespace"""
        )
        return found, dict(cursor.fetchall())


@pytest.mark.parametrize("released_format", [1])
def test_released_migrations_make_the_released_schema(released, servers, tmp_path_factory):
    MigrationExecutor(connection).migrate(FORMAT_2)
    tables, indexes = schema()
    url = empty_database(servers, tmp_path_factory.mktemp("format"))
    load(released_files(2, "")[0], url)
    with connected_to(url):
        released_tables, released_indexes = schema()
    ours = [name for name in released_tables if not name.startswith("django_tasks")]
    assert {name: tables[name] for name in ours} == {name: released_tables[name] for name in ours}
    assert indexes.items() <= released_indexes.items()


@pytest.mark.timeout(300)
@pytest.mark.parametrize("released_format", [1])
def test_migrate_goes_on_where_it_was_interrupted(released, servers, tmp_path_factory):
    url = empty_database(servers, tmp_path_factory.mktemp("whole"))
    load(released_files(1, "")[0], url)
    with connected_to(url):
        call_command("migrate", verbosity=0)
        expected = schema(), sorted(MigrationRecorder(connection).applied_migrations())
    seen, interruptions = set(), 0

    def interrupt(execute, sql, params, *arguments):
        # Just before every fourth step is recorded, which is when the most is left half done.
        steps = {one for one in params or () if " step " in str(one)} if sql.startswith("INSERT") else set()
        is_new = not steps <= seen
        seen.update(steps)
        if is_new and len(seen) % 4 == 2:
            raise KeyboardInterrupt
        return execute(sql, params, *arguments)

    while True:
        try:
            with connection.execute_wrapper(interrupt):
                call_command("migrate", verbosity=0)
            break
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions > 10
    assert (schema(), sorted(MigrationRecorder(connection).applied_migrations())) == expected


@pytest.mark.parametrize("released_format", [1])
def test_ids_of_deleted_rows_are_not_given_out_again(released):
    with connection.cursor() as cursor:
        cursor.execute("SELECT max(id) FROM belfry_event")
        [last] = cursor.fetchone()
        cursor.execute("DELETE FROM belfry_event")
    call_command("migrate", verbosity=0)
    user = get_user_model().objects.get(username="ana")
    Memo.send(user, payload={"title": "new"})
    assert Inbox(user).page().items[0].event_id > last


def test_migrations_can_be_printed_and_taken_back(upgraded):
    printed = call_command("sqlmigrate", "notifications", "0003_indexes", stdout=StringIO())
    assert ("CREATE INDEX CONCURRENTLY" in printed) == (connection.vendor == "postgresql")
    assert "belfry_event_young" in printed
    migrated = schema()
    call_command("migrate", "notifications", "0003_indexes", verbosity=0)
    assert schema() != migrated
    call_command("migrate", verbosity=0)
    assert schema() == migrated


def hazards_of(migrate):
    """The statements that rewrite a released table, or read all of it while its writers are locked out.

    PostgreSQL is asked, so this holds for any operation: an index, a constraint, a change of type or an UPDATE.
    """
    found, tables = [], connection.introspection.table_names()

    def observe():
        rows = connection.connection.execute(
            """SELECT relname, relfilenode, pg_stat_get_xact_numscans(oid), EXISTS (
                   SELECT FROM pg_locks WHERE relation = c.oid AND pid = pg_backend_pid() AND mode = ANY(%s))
               FROM pg_class c WHERE relname = ANY(%s)""",
            [BLOCKING, tables],
        )
        return {name: rest for name, *rest in rows}

    def watch(execute, sql, *arguments):
        if re.search(r"\bCONCURRENTLY\b|^\s*(BEGIN|SAVEPOINT|RELEASE|SET)\b", str(sql)):
            return execute(sql, *arguments)
        # In a transaction, so that the statement's locks can still be seen after it.
        with connection.connection.transaction():
            before = observe()
            result = execute(sql, *arguments)
            for table, (file, scans, locked) in observe().items():
                rewritten = file != before[table][0] or re.match(
                    r'\s*UPDATE "?belfry_notification\b', str(sql)
                )
                if rewritten or (locked and scans > before[table][1]):
                    found.append(str(sql))
        return result

    with connection.execute_wrapper(watch):
        migrate()
    return list(dict.fromkeys(found))


@pytest.mark.postgres
def test_no_migration_rewrites_or_blocks_a_table(released):
    assert hazards_of(lambda: call_command("migrate", verbosity=0)) == []
    with connection.cursor() as cursor:
        cursor.execute("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid")
        assert cursor.fetchall() == []


@pytest.mark.postgres
@pytest.mark.parametrize("released_format", [1])
def test_hazards_are_noticed(released):
    state = MigrationExecutor(connection).loader.project_state(("notifications", "0001_belfry"))

    def hazards(operation):
        migration = migrations.Migration("trial", "notifications")
        migration.operations = [operation]

        def migrate():
            with connection.schema_editor() as editor:
                migration.apply(state.clone(), editor)

        return len(hazards_of(migrate))

    assert hazards(migrations.AddField("notification", "harmless", models.TextField(db_default=""))) == 0
    for operation in [
        migrations.AddIndex("notification", models.Index(name="trial", fields=["born"])),
        migrations.AlterField("notification", "born", models.BigIntegerField()),
        migrations.AddField("notification", "checked", models.PositiveIntegerField(null=True)),
        migrations.RunSQL("UPDATE belfry_notification SET harmless = 'x'"),
    ]:
        assert hazards(operation) == 1, operation
