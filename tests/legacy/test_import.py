import json
from datetime import timedelta
from io import StringIO

import pytest
from django.contrib.auth.models import Group
from django.contrib.contenttypes.models import ContentType
from django.core import checks
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone
from django_q.models import OrmQ

from notifications import Inbox
from notifications.db import sql
from notifications.inbox import counts
from notifications.legacy import importing
from notifications.models import Event, Import, InboxState, Job
from notifications.signals import notifications_created, notify
from notifications.testing import run_jobs
from tests.support.legacy import TABLE, add_old_row, create_old_table, fill_old_table
from tests.support.types.engine import Hello


@pytest.fixture(autouse=True)
def old_table(db, configure):
    create_old_table()
    configure(CHUNK_SIZE=3)


def run_import(*arguments):
    output = StringIO()
    call_command("notifications_import", *arguments, stdout=output, stderr=output)
    return output.getvalue()


def everything(user):
    items, cursor = [], None
    while True:
        page = Inbox(user).page(limit=2, cursor=cursor)
        items += page.items
        if not (cursor := page.next_cursor):
            assert page.unread_count == sum(item.read_at is None for item in items)
            return items


def verbs(user):
    return [item.payload.get("verb", item.type) for item in everything(user)]


def ago(days):
    return timezone.now() - timedelta(days=days)


def test_row_keeps_its_words_time_state_and_data(ana, ben):
    group, then = Group.objects.create(name="Climbers"), ago(3)
    description = "Línea 1\nline 2 <b>{x}</b> 🏔"
    more = {"level": "success", "description": description, "data": '{"url": "/groups/1", "n": 3}'}
    add_old_row(ben, "posted in", actor=ana, target=group, unread=False, timestamp=then, **more)
    run_import()
    [item] = everything(ben)
    assert (item.type, item.text, item.links.web) == ("message", "Ana posted in Climbers", "/groups/1")
    assert item.created_at == item.read_at == then
    assert (item.actor.id, item.subject.id) == (str(ana.pk), str(group.pk))
    assert (item.payload["n"], item.payload["level"], item.payload["description"]) == (
        3,
        "success",
        description,
    )


def test_imported_row_reads_as_a_new_send_does(ana, ben):
    what = {"action_object": ben, "target": Group.objects.create(name="Climbers")}
    add_old_row(ben, "invited", actor=ana, data='{"n": 1}', public=False, **what)
    run_import()
    notify.send(ana, recipient=ben, verb="invited", n=1, public=False, **what)
    new, old = (
        item.as_json() | dict.fromkeys(["id", "created_at", "position", "event_id"])
        for item in everything(ben)
    )
    assert new == old


def test_order_is_by_time_and_below_what_is_new(ana, ben):
    Hello.send(ben, actor=ana)
    [new] = everything(ben)
    tie = ago(2)
    for verb, time in [("f", ago(1)), ("a", ago(9)), *((verb, tie) for verb in "bcde")]:
        add_old_row(ben, verb, actor=ana, timestamp=time)
    run_import()
    Hello.send(ben, actor=ana)
    assert verbs(ben) == ["hello", "hello", *"fedcba"]
    assert Inbox(ben).get(new.id) == new


def test_client_converges_and_imported_rows_are_ordinary(ana, ben):
    inbox = Inbox(ben)
    Hello.send(ben)
    before = inbox.version
    for verb in "abc":
        add_old_row(ben, verb, actor=ana)
    run_import()
    assert inbox.changes(before).reset
    after = inbox.version
    assert after > before
    _, c, b, a = everything(ben)
    inbox.archive([a.id])
    inbox.delete([b.id])
    inbox.mark_read([c.id])
    changes = inbox.changes(after)
    assert ({item.id for item in changes.changed}, changes.removed) == ({a.id, c.id}, [b.id])
    assert (changes.reset, changes.unread_count) == (False, 1)
    assert inbox.page(unread=True, archived=True).items == []


def test_soft_deleted_rows_are_left_out(ana, ben):
    add_old_row(ben, "kept", actor=ana)
    add_old_row(ben, "deleted", actor=ana, deleted=True)
    assert "Imported: 1 (1 unread). Left out: 1 soft-deleted" in run_import()
    assert verbs(ben) == ["kept"]


def test_rows_whose_actor_or_target_is_gone_are_kept(ana, ben):
    removed_model = ContentType.objects.create(app_label="gone", model="thing")
    add_old_row(ben, "commented", actor=(ana, 10**6))
    add_old_row(ben, "left", actor=ana, target=(Group, 10**6))
    add_old_row(ben, "sold", actor=(removed_model, 1), action_object=(Group, "not a number"))
    run_import()
    assert [item.text for item in everything(ben)] == ["Someone sold", "Ana left", "Someone commented"]


def test_object_that_cannot_be_named_does_not_stop_it(ana, ben, monkeypatch, caplog):
    add_old_row(ben, "joined", actor=ana, target=Group.objects.create(name="Climbers"))
    monkeypatch.setattr(Group, "__str__", lambda group: 1 / 0)
    run_import()
    assert [item.text for item in everything(ben)] == ["Ana joined"]
    assert "auth.Group" in caplog.text


@pytest.mark.parametrize(
    ("data", "kept"),
    [
        ("[1, 2]", {"data": [1, 2]}),
        ("not JSON", {"data": "not JSON"}),
        ('{"verb": "mine", "target": 1}', {"data": {"verb": "mine", "target": 1}}),
        ('{"a": NaN, "b": 1e999, "c": "\\ud800\\u0000"}', {"a": "NaN", "b": "1e999", "c": "\ufffd\0"}),
        ("[" * 5_000, {"data": "[" * 5_000}),
        (json.dumps({"large": "x" * 100_000}), {"large": "x" * 100_000}),
        ("null", {}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_odd_data_is_not_lost(ana, ben, data, kept):
    add_old_row(ben, "waved", actor=ana, data=data)
    run_import()
    [item] = everything(ben)
    assert item.text == "Ana waved"
    assert item.payload == {"verb": "waved", "description": None, "level": "info", **kept}


def test_one_send_is_one_event_and_equal_rows_stay_apart(ana, ben):
    then = ago(1)
    for recipient in (ana, ben, ben):
        add_old_row(recipient, "waved", actor=ana, timestamp=then)
    run_import()
    assert Event.objects.count() == 2
    assert len({item.id for item in everything(ana) + everything(ben)}) == 3


def test_repeat_brings_back_nothing_that_was_deleted_or_cleared(ana, ben):
    for recipient in (ana, ben, ben):
        add_old_row(recipient, "old", actor=ana)
    run_import()
    Inbox(ana).clear()
    Inbox(ben).delete([everything(ben)[0].id])
    assert "Imported: 0" in run_import()
    add_old_row(ben, "added later, and backdated", actor=ana, timestamp=ago(5))
    assert "Imported: 1" in run_import()
    assert (verbs(ana), verbs(ben)) == ([], ["added later, and backdated", "old"])


def test_interrupted_import_goes_on(ana, ben, monkeypatch):
    fill_old_table(10)
    write = importing.write

    def write_until_interrupted(batch):
        write(batch)
        if Event.objects.count() > 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(CommandError, match="Run it again"):  # noqa: PT012
        patch.setattr(importing, "write", write_until_interrupted)
        run_import()
    assert "Imported: 7" in run_import()
    assert sorted(item.payload["n"] for item in everything(ana) + everything(ben)) == list(range(10))


def test_two_imports_at_once_share_the_work(ana, ben):
    fill_old_table(10)
    first, second = (importing.run(TABLE) for _ in range(2))
    taken = [next(run, (0,))[0] for _ in range(6) for run in (first, second)]
    assert sum(taken) == len(everything(ana) + everything(ben)) == 10


def test_dry_run_writes_nothing(ana, ben):
    fill_old_table(10)
    output = run_import("--dry-run")
    assert "Would import: 10 (4 unread)" in output
    assert "10/10" in output
    assert not Event.objects.exists()
    assert not Import.objects.exists()


def test_it_alerts_nobody_and_leaves_the_old_table_alone(ana, ben):
    fill_old_table(10)
    before, heard = sql.run(f"SELECT * FROM {TABLE} ORDER BY id"), []

    def listen(**details):
        heard.append(details)

    notifications_created.connect(listen)
    run_import()
    assert (heard, Job.objects.count(), OrmQ.objects.count()) == ([], 0, 0)
    assert sql.run(f"SELECT * FROM {TABLE} ORDER BY id") == before
    assert (InboxState.objects.count(), counts.miscounted([ana.pk, ben.pk])) == (2, {})


def test_erasure_reaches_imported_rows(ana, ben):
    add_old_row(ben, "as actor", actor=ana)
    add_old_row(ben, "as target", actor=ben, action_object=Group.objects.create(name="Club"), target=ana)
    add_old_row(ben, "other", actor=ben)
    run_import()
    sql.run(f"DROP TABLE {TABLE}")
    ana.delete()
    run_jobs()
    assert verbs(ben) == ["other"]
    assert Event.objects.count() == 1


def test_it_says_what_retention_will_remove(ana, ben):
    add_old_row(ben, "read", actor=ana, timestamp=ago(100), unread=False)
    add_old_row(ben, "unread", actor=ana, timestamp=ago(100))
    assert "Read and older than 90 days: 1." in run_import()
    run_jobs()
    assert verbs(ben) == ["unread"]


@pytest.mark.parametrize(("table", "cause"), [("nowhere; --", "no table"), ("auth_group", "It lacks")])
def test_wrong_table_is_refused(table, cause):
    with pytest.raises(CommandError, match=cause):
        run_import("--table", table)


def test_check_names_the_table_while_it_blocks_deleting_users(ana):
    def hints():
        return [
            message.hint
            for message in checks.run_checks(tags=["notifications"], databases=[connection.alias])
        ]

    assert hints() == []
    add_old_row(ana, "waved", actor=ana)
    [hint] = hints()
    assert f"DROP TABLE {TABLE}" in hint
    sql.run(f"DROP TABLE {TABLE}")
    assert hints() == []


def test_second_table_goes_above_the_first(ana, ben):
    add_old_row(ben, "first", actor=ana)
    sql.run(f'CREATE TABLE "Own_notification" AS SELECT * FROM {TABLE}')
    sql.run("""UPDATE "Own_notification" SET verb = 'second'""")
    run_import()
    run_import("--table", "Own_notification")
    assert verbs(ben) == ["second", "first"]
