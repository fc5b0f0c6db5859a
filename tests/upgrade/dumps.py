"""Loads the dumps in formats/, and connects to them."""

import json
import re
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import psycopg
from django.contrib.contenttypes.models import ContentType
from django.db import connection, connections

from tests.upgrade.formats.write import HERE

TIME = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d")


def released_files(number, push_host):
    """The dump and its facts, as if they had been written a moment ago, with their browsers at `push_host`."""
    dump, facts = ((HERE / f"{number}/{connection.vendor}.{end}").read_text() for end in ("sql", "json"))
    written = json.loads(facts)
    age = timedelta(
        seconds=(datetime.now(UTC) - datetime.fromisoformat(written["written_at"])) // timedelta(seconds=1)
    )
    hosts = written["push_host"], push_host

    def moved(text):
        text = TIME.sub(lambda time: (datetime.fromisoformat(time[0]) + age).isoformat(time[1]), text)
        for name in written["browsers"]:
            text = text.replace(*(sha256(f"https://{one}/send/{name}".encode()).hexdigest() for one in hosts))
        return text.replace(*hosts)

    return moved(dump), json.loads(moved(facts)) | {"age": age}


def name_of(url):
    return url.removeprefix("sqlite:///") if connection.vendor == "sqlite" else url.rpartition("/")[2]


@contextmanager
def connected_to(url):
    def switch(name):
        connections.close_all()
        connection.settings_dict["NAME"] = name
        ContentType.objects.clear_cache()

    own = connection.settings_dict["NAME"]
    switch(name_of(url))
    try:
        yield
    finally:
        switch(own)


def load(dump, url):
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(name_of(url))) as database:
            database.executescript(dump)
    else:
        with psycopg.connect(url) as database:
            database.execute(dump)


def copy_database(source_url, target_url):
    """Replace one database with a copy of another."""
    connections.close_all()
    source, target = name_of(source_url), name_of(target_url)
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
            original.backup(copy)
    else:
        with psycopg.connect(source_url, dbname="postgres", autocommit=True) as server:
            server.execute(f'DROP DATABASE "{target}"')
            server.execute(f'CREATE DATABASE "{target}" TEMPLATE "{source}"')
