"""Event loops in a process whose threads are greenlets."""

import sys

import pytest

from tests.support.processes import output_of

PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()",
    "eventlet": "import eventlet; eventlet.monkey_patch()",
}

TWO_LOOPS = """
import asyncio
from threading import Event

import greenlet
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import connection

from notifications.db.threads import in_thread, run_loop

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
switches = []
greenlet.settrace(lambda *switch: switches.append(switch))  # as gevent's monitor and profilers do
first_runs, second_runs, first_may_end, second_may_end = Event(), Event(), Event(), Event()

def query(who):
    with connection.cursor() as cursor:
        print(*cursor.execute("SELECT %s", [who]).fetchone())

async def words():
    yield "one"
    yield "two"

async def first():
    first_runs.set()
    await asyncio.to_thread(second_runs.wait)
    await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80)
    await sync_to_async(query)("first")
    generator = words()
    await anext(generator)
    second_may_end.set()
    first_may_end.wait()  # It blocks, so other greenlets run in the middle of this step.
    await asyncio.sleep(0)
    print(await anext(generator))

async def second():
    second_runs.set()
    await asyncio.to_thread(second_may_end.wait)

outlasting = in_thread(run_loop, first())
first_runs.wait()
query("host")
in_thread(run_loop, second()).join()
query("host")
switches.clear()
first_may_end.set()
outlasting.join()
assert switches
"""


@pytest.mark.parametrize("library", PATCHES)
def test_loops_disturb_neither_queries_nor_each_other(library):
    output = output_of([sys.executable, "-W", "ignore", "-c", PATCHES[library] + TWO_LOOPS])
    assert output.split() == ["host", "first", "host", "two"]
