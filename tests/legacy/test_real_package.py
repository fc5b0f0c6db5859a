"""The real old package writes a database, and then Belfry takes its place."""

import subprocess
import sys

import pytest

from tests.support.odd_host import OddHost

OLD_PACKAGE = ["django-notifications-community==1.12.3"]

# These run unchanged under either package.
CALLS = """
from datetime import datetime, timezone
from django.contrib.auth.models import Group
from notifications.signals import notify

def day(number):
    return datetime(2026, 11, number, 9, 30, 0, number - 1, timezone.utc)

def person(name):
    return Person.objects.get_or_create(email=f"{name}@example.com", name=name)[0]

def send_all(to):
    ana, cal, club = person("Ana"), person("Cal"), Group.objects.get_or_create(name="Climbers")[0]
    notify.send(ana, recipient=to, verb="posted in", target=club, timestamp=day(2), level="success",
                description="Línea 1\\n<b>{x}</b> 🏔", url="/groups/1", n=3)
    notify.send(ana, recipient=[to, cal], verb="followed you", timestamp=day(1))
    notify.send(cal, recipient=to, verb="invited", action_object=ana, target=club, timestamp=day(3))
"""
UNDER_THE_OLD_PACKAGE = """
from django.conf import settings
settings.DJANGO_NOTIFICATIONS_CONFIG = {"USE_JSONFIELD": True, "SOFT_DELETE": True}
import notifications.base.models as base
base.EXTRA_DATA = True  # Where hq keeps that setting.

ben, gone = person("Ben"), person("Gone")
send_all(ben)
notify.send(gone, recipient=ben, verb="commented", timestamp=day(4))
notify.send(ben, recipient=ben, verb="deleted", timestamp=day(5))
gone.delete()
ben.notifications.filter(verb="followed you").mark_all_as_read()
ben.notifications.filter(verb="deleted").mark_all_as_deleted()
print(json.dumps([[n.verb, n.unread, n.timestamp.isoformat()] for n in ben.notifications.active()]))
"""
UNDER_BELFRY = """
from django.core import checks
from django.db import connection
from notifications import Inbox

def items(name):
    return Inbox(person(name)).page().items

def content(item):
    return [item.text, item.payload, item.links.web, item.actor.id, item.created_at.isoformat()]

seen = {"checks": [message.id for message in checks.run_checks(databases=["default"])]}
call_command("notifications_import")
call_command("notifications_import")
seen["listed"] = [[i.payload["verb"], i.read_at is None, i.created_at.isoformat()] for i in items("Ben")]
seen["counts"] = [Inbox(person(name)).unread_count for name in ("Ana", "Ben", "Cal")]
seen["imported"] = list(map(content, items("Ben")))
send_all(person("Dee"))
seen["sent"] = list(map(content, items("Dee")))
connection.cursor().execute("DROP TABLE notifications_notification")
person("Ana").delete()
seen["after erasure"] = [item.text for item in items("Ben")]
print(json.dumps(seen))
"""


@pytest.mark.slow
def test_database_of_the_real_package_is_imported(tmp_path, servers):
    old = tmp_path / "old"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", old]
    subprocess.run([*pip, *OLD_PACKAGE], check=True)
    host = OddHost(tmp_path, servers)

    listed_before = host.run(CALLS + UNDER_THE_OLD_PACKAGE, apps="", path=old)
    seen = host.run(CALLS + UNDER_BELFRY)

    assert "notifications.W026" in seen["checks"]
    assert seen["listed"] == listed_before
    assert seen["counts"] == [0, 3, 1]
    texts = ["Someone commented", "Cal invited Ana on Climbers", "Ana posted in Climbers", "Ana followed you"]
    assert [text for text, *_ in seen["imported"]] == texts
    assert sorted(seen["imported"][1:]) == sorted(seen["sent"])
    assert seen["after erasure"] == ["Someone commented"]
