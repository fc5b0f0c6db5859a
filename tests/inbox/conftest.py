from contextlib import contextmanager

import pytest
import time_machine
from django.db import connection, transaction
from django.utils import timezone

from tests.support.declaring import declare  # noqa: F401


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now().replace(hour=9)) as clock:
        yield clock


@pytest.fixture
def small_chunks(configure):
    """So that a dozen users make a large fan-out."""
    configure(CHUNK_SIZE=3)


@pytest.fixture
def crash_before_hooks(transactional_db):
    """Within this, a commit happens and its hooks don't, as when the process dies in between."""

    @contextmanager
    def crashing():
        with transaction.atomic():
            yield
            connection.run_on_commit.clear()

    return crashing
