"""docs/tutorial.md, followed from top to bottom in an empty folder."""

import re
import sys

import pytest

from tests.project.environment import bare_environment
from tests.project.manual import answer_as_in, blocks_of, follow, readme_set_up
from tests.support.processes import ROOT, output_of

PROGRAMS = {"python": [sys.executable], "django-admin": [sys.executable, "-m", "django"]}
BEN_WATCHES = """
import time_machine
from datetime import timedelta
from django.contrib.auth.models import User
from comments.models import Thread
from notifications import Inbox
from notifications.testing import run_jobs
ana, ben = (User.objects.create_user(name, f"{name}@example.com") for name in ("ana", "ben"))
Inbox(ben).watch(thread := Thread.objects.create(slug="lunch"))
for text in ("Soup?", "At noon, @ben?"):
    thread.comment_set.create(author=ana, text=text)
    run_jobs()
with time_machine.travel(timedelta(minutes=1)):
    run_jobs()
"""
LAST_COMMENT = (
    "from comments.models import Comment; last = Comment.objects.last(); print(last.author, last.text)"
)


@pytest.mark.sqlite  # The new project is on SQLite in every pass.
def test_tutorial_leads_to_passing_tests_and_a_mail_that_can_be_answered(tmp_path):
    env = {**bare_environment(tmp_path), "PYTHONPATH": ROOT}
    start, *rest, answer = blocks_of("docs/tutorial.md")

    def run(program, *arguments):
        return output_of([*PROGRAMS[program], *arguments], env=env, cwd=tmp_path)

    output = follow([start, *readme_set_up(), *rest], tmp_path, run)

    assert re.search(r"Ran 4 tests in \S+\s+OK", output)
    assert "WARNINGS" not in output

    printed = run("python", "manage.py", "shell", "-c", BEN_WATCHES)
    assert re.findall("^Subject: (.*)", printed, re.M) == ["lunch"]
    assert printed.index("Soup?") < printed.index("At noon, @ben?")
    output_of(answer_as_in(answer, printed, sys.executable), env=env, cwd=tmp_path)
    assert "ben Count me in." in run("python", "manage.py", "shell", "-c", LAST_COMMENT)
