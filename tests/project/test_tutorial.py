"""docs/tutorial.md, followed from top to bottom in an empty folder."""

import re
import shlex
import sys

import pytest

from tests.project.environment import bare_environment
from tests.project.manual import append, code_blocks
from tests.support.processes import ROOT, output_of

PROGRAMS = {"python": [sys.executable], "django-admin": [sys.executable, "-m", "django"]}


@pytest.mark.sqlite  # The new project is on SQLite in every pass.
def test_tutorial_leads_to_passing_tests(tmp_path):
    env = {**bare_environment(tmp_path), "PYTHONPATH": ROOT}
    start, *rest = code_blocks((ROOT / "docs/tutorial.md").read_text())
    set_up = [
        block._replace(file=f"mysite/{block.file}")
        for block in code_blocks((ROOT / "README.md").read_text())
        if block.file in ("settings.py", "urls.py", "asgi.py")
    ]

    output = ""
    for block in [start, *set_up, *rest]:
        if block.language == "sh":
            for program, *arguments in map(shlex.split, block.code.splitlines()):
                output += output_of([*PROGRAMS[program], *arguments], env=env, cwd=tmp_path)
        else:
            append(tmp_path / block.file, block.code)

    assert re.search(r"Ran 4 tests in \S+\s+OK", output)
    assert "WARNINGS" not in output
