"""Every code block of docs/recipes runs, in a project that is built from them."""

import shutil
import sys

import pytest
from playwright.sync_api import expect

from scripts.programs import find_program
from tests.project.manual import append
from tests.recipes.project import RECIPES, Tracker, shell_blocks
from tests.support.processes import Process, free_port
from tests.support.vendors import TwilioService

PLAYED = {
    "everyday": [
        *("reminder", "assigning", "mentions", "approval", "sms"),
        *("invitation", "slack", "blocking", "losing-access"),
        *("prometheus", "trigger", "repeated-reminder", "deputy", "standing-announcement"),
    ],
    "wagtail_and_allauth": ["wagtail-allauth"],
    "replica": ["replica"],
    "anymail": ["anymail", "renaming"],
}
SETTINGS = {
    "wagtail_and_allauth": """
INSTALLED_APPS += ["wagtail", "wagtail.search", "taggit", "allauth", "allauth.account"]
MIDDLEWARE += ["allauth.account.middleware.AccountMiddleware"]
LANGUAGE_CODE = "en"
""",
    "replica": 'DATABASES["replica"] = {**DATABASES["default"], "NAME": "replica.sqlite3"}',
}
VARIABLES = {
    "TWILIO_ACCOUNT_SID": TwilioService.account_sid,
    "TWILIO_AUTH_TOKEN": TwilioService.auth_token,
    "METRICS_TOKEN": "for-metrics",
    "BUILD_SERVER_TOKEN": "for-builds",
    "POSTMARK_SERVER_TOKEN": "sample",
    "ANYMAIL_WEBHOOK_SECRET": "sample:secret",
}
PRELUDE = """
from notifications import Inbox
from tracker.models import Task, User
from tracker.recipe_renaming import TaskClosed
ana = User.objects.get_or_create(username="ana")[0]
inbox = Inbox(ana)
def close(title):
    TaskClosed.send(ana, subject=Task.objects.create(title=title))
"""
ASGI = """
from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application
from notifications.asgi import with_live_updates

application = with_live_updates(ASGIStaticFilesHandler(get_asgi_application()))
"""
HOME = """
from django.contrib import auth
from django.shortcuts import render

def home(request):
    auth.login(request, auth.get_user_model().objects.get())
    return render(request, "home.html")

urlpatterns += [path("", home)]
"""


def test_every_recipe_is_run_here_and_listed():
    pages = {page.stem for page in RECIPES.glob("*.md")} - {"README"}
    in_tests_of_monitoring = {"opentelemetry", "sentry"}
    assert pages == {"htmx", "backup", *in_tests_of_monitoring}.union(*PLAYED.values())
    assert [page for page in pages if f"({page}.md)" not in (RECIPES / "README.md").read_text()] == []


@pytest.mark.sqlite
@pytest.mark.parametrize("scenarios", PLAYED)
def test_recipes_do_what_they_say(tmp_path, scenarios):
    tracker = Tracker(tmp_path, *PLAYED[scenarios], settings=SETTINGS.get(scenarios, ""), **VARIABLES)
    assert " passed" in tracker.play(scenarios)


@pytest.mark.sqlite
def test_renamed_type_keeps_its_cards_and_preferences(tmp_path):
    tracker, module = Tracker(tmp_path, "renaming"), tmp_path / "tracker/recipe_renaming.py"
    renamed = module.read_text()
    module.write_text(renamed.replace("task_closed", "ticket_closed"))
    tracker.manage("migrate", "--run-syncdb")
    tracker.python(PRELUDE + "close('Oiling'); inbox.set_preference(TaskClosed, 'inbox', enabled=False)")

    module.write_text(renamed)
    tracker.shell(*shell_blocks("renaming"))

    shown = tracker.python(
        PRELUDE + "close('Casting'); print([(i.type, i.text) for i in inbox.page().items])"
    )
    assert shown == "[('task_closed', 'Oiling is closed')]"


def test_restored_backup_has_the_old_inbox_and_resets_clients(tmp_path, servers):
    if postgres := servers.get("postgres"):
        tracker = Tracker(tmp_path, "renaming", DATABASE_URL=postgres.create_database("recipe"))
        (back_up, restore), programs = shell_blocks("backup")[:2], find_program("postgres").resolve().parent
    else:
        tracker = Tracker(tmp_path, "renaming")
        (back_up, restore), programs = shell_blocks("backup")[2:], ""
    tracker.manage("migrate", "--run-syncdb")
    tracker.python(PRELUDE + "close('Kept')")
    tracker.shell(back_up, programs)
    version = tracker.python(PRELUDE + "close('Lost'); print(inbox.version)")

    tracker.shell(restore, programs)

    after = f"close('New'); print(inbox.changes({version}).reset, [i.text for i in inbox.page().items])"
    assert tracker.python(PRELUDE + after) == "True ['New is closed', 'Kept is closed']"


@pytest.mark.sqlite
def test_htmx_list_follows_the_inbox(tmp_path, node_modules, new_context):
    tracker = Tracker(tmp_path, "htmx", "renaming", settings='STATICFILES_DIRS = ["static"]')
    append(tmp_path / "asgi.py", ASGI)
    append(tmp_path / "urls.py", HOME)
    (tmp_path / "static").mkdir()
    shutil.copy(node_modules / "htmx.org/dist/htmx.min.js", tmp_path / "static")
    tracker.manage("migrate", "--run-syncdb")
    tracker.python(PRELUDE)
    port = free_port()
    daphne = [sys.executable, "-m", "daphne", "--port", port, "asgi:application"]
    with Process(daphne, env=tracker.env, cwd=tmp_path, port=port):
        page = new_context(f"http://127.0.0.1:{port}").new_page()
        page.goto("/")
        unread = page.locator("#unread")
        expect(unread).to_have_text("Nothing new.")
        tracker.python(PRELUDE + "close('Oiling')")
        expect(unread).to_contain_text("Oiling is closed")
        unread.get_by_role("button", name="Mark read").click()
        expect(unread).to_have_text("Nothing new.")
        page.close()
