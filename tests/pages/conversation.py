"""Comments on an issue, for the tests of watches and replies."""

import pytest

from notifications import Actor, Inbox
from tests.support.types.conversations import Discussed, new_issue, new_project


@pytest.fixture
def issue(db):
    """An issue named Broken link, whose project is its `content_type`. Import the fixture into a conftest.py."""
    project = new_project("intranet")
    yield new_issue(project)
    project.delete()  # Emptying the database after a test spares these tables.


def comment(user, issue, name="Ben", kind=Discussed, **options):
    """Send a comment, and return the user's notification of it."""
    kind.send(user, actor=Actor(name), subject=issue, payload={"words": f"Words by {name}"}, **options)
    return Inbox(user).page().items[0]
