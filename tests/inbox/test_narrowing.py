"""Filters and tenants narrow a list, without reading the rest of the inbox."""

from contextlib import contextmanager

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.db import connection

from notifications import Inbox, InvalidInput, NotificationNotFound, Tenants
from notifications.db import sql
from tests.support.types.engine import Cheered, Hello, Nag

pytestmark = pytest.mark.django_db


class Groups(Tenants):
    model = Group

    def current(self, request):
        return request.group


@pytest.fixture
def groups_are_tenants(settings, monkeypatch):
    monkeypatch.setattr("tests.support.tenancy.Groups", Groups, raising=False)
    settings.NOTIFICATIONS = {**settings.NOTIFICATIONS, "TENANTS": "tests.support.tenancy.Groups"}


def numbers(inbox, **filters):
    found, cursor = [], None
    while True:
        page = inbox.page(cursor=cursor, limit=2, **filters)
        found += [item.payload["n"] for item in page.items]
        if not (cursor := page.next_cursor):
            return found


@pytest.mark.parametrize(
    ("chunk_size", "other_rows"), [(5000, 0), (8, 100), (1, 0)], ids=["newest rows", "events", "whole list"]
)
def test_filter_gives_the_same_by_each_route(ana, ben, declare, configure, chunk_size, other_rows):
    choir = Group.objects.create(name="Choir")
    for n in range(24):
        options = {"subject": choir if n % 2 else None, "topic": f"t{n % 4}", "payload": {"n": n}}
        to = [ana, ben] if n % 5 else ana
        (Hello, Cheered, Nag)[n % 3].send(to, tenant="acme" if n in (3, 9, 12) else None, **options)
    inbox = Inbox(ana)
    inbox.mark_read([item.id for item in inbox.page().items[::3]])
    inbox.delete([inbox.page().items[-2].id])
    declare().send_many([{"to": ana}] * other_rows)
    configure(CHUNK_SIZE=chunk_size)
    everything = [n for n in range(23, -1, -1) if n != 1]
    subject = inbox.page(subject=choir).items[0].subject
    for named in (choir, subject, f" Auth.Group:{choir.pk} ", str(choir.pk)):
        assert numbers(inbox, subject=named) == [n for n in everything if n % 2]
    assert numbers(inbox, subject=f"sessions.session:{choir.pk}") == []
    assert numbers(inbox, topic="t1", types=[Hello, Nag]) == [21, 17, 9, 5]
    assert numbers(inbox, types=[Nag], unread=True) == []
    assert numbers(Inbox(ana, "other"), types=[Hello]) == [21, 18, 15, 6, 0]
    assert numbers(inbox, types=[Cheered], bundled=True) == [22, 19]
    bundle = inbox.page(types=[Cheered]).items[0].bundle_key
    assert numbers(inbox, bundle=bundle.upper(), bundled=True) == [22, 16, 10, 4]


@pytest.mark.parametrize(
    "given", [{"bundle": "xyz"}, {"subject": "no.model:1"}, {"topic": 1.5}, {"types": 5}]
)
def test_bad_filter_is_refused(ana, given):
    with pytest.raises(InvalidInput) as refused:
        Inbox(ana).page(**given)
    assert [refused.value.field] == list(given)


def test_id_of_another_tenant_is_unknown(ana):
    Hello.send(ana, tenant="acme")
    id, other = Inbox(ana).page().items[0].id, Inbox(ana, "other")
    for read in (other.get, other.peek, other.open, other.explain):
        with pytest.raises(NotificationNotFound):
            read(id)
    assert other.delete([id]) == other.mark_all_read() == other.recount() == 0
    other.clear()
    assert (other.unread_by_tenant(), Inbox(ana).unread_by_tenant()) == ({}, {"acme": 1})


@pytest.mark.usefixtures("groups_are_tenants")
def test_bad_tenant_is_refused(ana):
    for tenant, complaint in [
        (ana, "instance of Group"),
        ("x" * 256, "255"),
        ("", "empty"),
        (Group(), "not saved"),
    ]:
        with pytest.raises(InvalidInput, match=complaint):
            Inbox(ana, tenant)


@pytest.mark.usefixtures("groups_are_tenants")
def test_request_is_never_widened(ana, rf):
    def inbox_for(query="", **attributes):
        request = rf.get(f"/{query}")
        vars(request).update(user=ana, **attributes)
        inbox = Inbox.for_request(request)
        return inbox.tenant_id, inbox.confined

    choir = Group.objects.create(name="Choir")
    assert inbox_for("?tenant=", group=choir) == (str(choir.pk), True)
    assert (inbox_for(group=None), inbox_for("?tenant=7", group=None)) == ((None, False), ("7", False))
    for query, attributes in [("?tenant=0", {"group": choir}), ("", {"group": ana}), ("", {})]:
        with pytest.raises(PermissionDenied):
            inbox_for(query, **attributes)


@contextmanager
def effort():
    """Counts the rows that PostgreSQL reads from the inbox, or about as much in steps of SQLite's engine."""
    spent = [0]
    if connection.vendor == "postgresql":
        text = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = %s"
        [(before,)] = sql.run(text, ["belfry_notification"])
        yield spent
        spent[0] = sql.run(text, ["belfry_notification"])[0][0] - before
        return
    connection.connection.set_progress_handler(lambda: spent.__setitem__(0, spent[0] + 1), 20)
    try:
        yield spent
    finally:
        connection.connection.set_progress_handler(None, 0)


def test_narrow_read_or_write_does_not_walk_a_large_inbox(ana, ben, configure):
    choir = Group.objects.create(name="Choir")
    Hello.send(ana)
    Cheered.send_many([{"to": ana, "tenant": "acme"}] * 3)
    Hello.send_many([{"to": ana, "tenant": "large"}] * 6000)
    Nag.send_many([{"to": ben, "topic": "roof"}] * 3000)
    sql.run("ANALYZE")
    configure(CHUNK_SIZE=125)
    inbox, acme = Inbox(ana), Inbox(ana, "acme")
    card = acme.page(bundled=True).items[0]
    calls = {
        "type": lambda: inbox.page(types=[Nag], bundled=True),
        "topic": lambda: inbox.page(topic="roof"),
        "subject": lambda: inbox.page(subject=choir),
        "members": lambda: inbox.page(bundle=card.bundle_key),
        "tenant": lambda: (acme.page(), acme.page(bundled=True), acme.badge()),
        "changes": lambda: acme.changes(0),
        "view": lambda: inbox.mark_all_read(subject=choir),
        "bundle": lambda: (inbox.archive([card.id], bundled=True), inbox.undo([card.id], bundled=True)),
        "read all": lambda: (acme.mark_all_read(), acme.mark_unread([card.id])),
    }
    costly = {}
    for name, call in [*calls.items()] * 12:  # Often enough for PostgreSQL to settle on a kept plan.
        with effort() as spent:
            call()
        if spent[0] > 500:
            costly[name] = spent[0]
    assert costly == {}
    with effort() as spent:
        inbox.mark_all_read()
    assert spent[0] > 5000
