from contextlib import ExitStack, closing

import pytest

from tests.live.clients import Events, Socket
from tests.support.site import Web


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda client: stack.enter_context(closing(client))


@pytest.fixture
def events(opened):
    return lambda *args, **options: opened(Events(*args, **options))


@pytest.fixture
def socket(opened):
    return lambda *args, **options: opened(Socket(*args, **options))


@pytest.fixture(scope="session")
def shared_host(django_db_setup):
    with closing(Web(application="tests.live.host:application", options=["--verbosity", "0"])) as server:
        yield server


@pytest.fixture
def host(shared_host, transactional_db):
    """daphne with tests/live/host.py: another project's URLs, and timers that a test can wait for."""
    printed = len(shared_host.output)
    yield shared_host.start()
    print(shared_host.output[printed:], end="")
