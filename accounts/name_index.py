"""A trigram index of users' names, which finds a piece of a name. The database itself keeps it up to date.

SQLite drops a table's triggers when a migration alters that table, so such a migration must `drop` and `create`.
"""

from typing import Any

from django.db import connection
from django.db.models import Q
from django.db.models.expressions import RawSQL

SHORTEST_WORD = 3

# SQLite's index ignores letter case, except that of the Turkish i.
NAMES = "replace(replace(new.username || ' ' || new.first_name || ' ' || new.last_name, 'İ', 'i'), 'ı', 'i')"
CREATE = {
    "postgresql": [
        "CREATE EXTENSION IF NOT EXISTS pg_trgm",
        """CREATE INDEX accounts_names ON accounts_user
           USING gin (username gin_trgm_ops, first_name gin_trgm_ops, last_name gin_trgm_ops)""",
    ],
    "sqlite": [
        "CREATE VIRTUAL TABLE accounts_names USING fts5(names, tokenize = trigram)",
        f"INSERT INTO accounts_names (rowid, names) SELECT id, {NAMES} FROM accounts_user new",
        f"""CREATE TRIGGER accounts_names_insert AFTER INSERT ON accounts_user
            BEGIN INSERT INTO accounts_names (rowid, names) VALUES (new.id, {NAMES}); END""",
        f"""CREATE TRIGGER accounts_names_update AFTER UPDATE OF username, first_name, last_name ON accounts_user
            BEGIN UPDATE accounts_names SET names = {NAMES} WHERE rowid = new.id; END""",
        """CREATE TRIGGER accounts_names_delete AFTER DELETE ON accounts_user
           BEGIN DELETE FROM accounts_names WHERE rowid = old.id; END""",
    ],
}
DROP = {
    "postgresql": ["DROP INDEX accounts_names"],
    "sqlite": [
        *(f"DROP TRIGGER IF EXISTS accounts_names_{change}" for change in ("insert", "update", "delete")),
        "DROP TABLE accounts_names",
    ],
}


def create(apps: Any, editor: Any) -> None:
    for statement in CREATE[editor.connection.vendor]:
        editor.execute(statement)


def drop(apps: Any, editor: Any) -> None:
    for statement in DROP[editor.connection.vendor]:
        editor.execute(statement)


def candidates(words: list[str]) -> Q:
    """Narrows a search for words of `SHORTEST_WORD` letters or more. PostgreSQL uses its index unasked."""
    if connection.vendor != "sqlite":
        return Q()
    phrases = " ".join('"{}"'.format(word.replace('"', '""')) for word in words)
    found = "SELECT rowid FROM accounts_names WHERE accounts_names MATCH %s"
    return Q(pk__in=RawSQL(found, [phrases.replace("İ", "i").replace("ı", "i")]))
