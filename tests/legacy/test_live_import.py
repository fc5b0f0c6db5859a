from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.core.management import call_command
from django.db import connections

from notifications import Inbox
from notifications.db import sql
from notifications.inbox import counts
from notifications.models import InboxState, Notification
from tests.support.legacy import TABLE, create_old_table, fill_old_table
from tests.support.types.engine import Hello


def test_two_imports_race_with_sends_and_reads(transactional_db, ana, ben, configure, request):
    configure(CHUNK_SIZE=10)
    create_old_table()
    request.addfinalizer(lambda: sql.run(f"DROP TABLE {TABLE}"))
    fill_old_table(300)

    def copy():
        call_command("notifications_import", verbosity=0)

    def use():
        for _ in range(15):
            Hello.send([ben, ana])
            Inbox(ana).mark_all_read()

    def in_thread(work):
        with closing(connections["default"]):
            work()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(in_thread, [copy, copy, use]))
    assert Notification.objects.count() == 300 + 2 * 15
    assert (InboxState.objects.count(), counts.miscounted([ana.pk, ben.pk])) == (2, {})
