"""Fixtures for every test. CONTRIBUTING.md shows how to use them."""

from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from unittest.mock import patch

import hypothesis
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connections
from django.utils import timezone, translation
from django_q.models import OrmQ
from hypothesis.internal.conjecture import providers

from notifications.delivery import send
from scripts import npm
from tests.support.browser import TIMEOUT_MS, launch, launch_chromium
from tests.support.credentials import cookies_for
from tests.support.factories import UserFactory
from tests.support.plugin import SERVERS
from tests.support.site import Web, Worker
from tests.support.waiting import wait_until

hypothesis.settings.register_profile(
    "belfry", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("belfry")
# Hypothesis also draws on the literals of whichever of our modules are loaded, which depends on earlier tests.
patch.object(providers, "_get_local_constants", providers.Constants).start()


# The database and Redis


@pytest.fixture(scope="session", autouse=True)
def servers(pytestconfig):
    """Each xdist worker has servers of its own, so a test may stop them."""
    return {name: server.start() for name, server in pytestconfig.stash[SERVERS].items()}


@pytest.fixture(scope="session")
def django_db_setup(servers, django_test_environment, django_db_blocker):
    """The database is new and is thrown away whole, so it only needs its tables."""
    with django_db_blocker.unblock():
        call_command("migrate", run_syncdb=True, verbosity=0)
    yield
    connections.close_all()


@pytest.fixture
def postgres_server(servers, transactional_db):
    yield servers["postgres"]
    servers["postgres"].thaw()
    servers["postgres"].start()
    connections.close_all()


@pytest.fixture
def redis_server(servers):
    yield servers["redis"]
    servers["redis"].thaw()
    servers["redis"].start()


# Users


@pytest.fixture(autouse=True)
def _default_language():
    """A request through the test client leaves its language active."""
    yield
    translation.deactivate()


@pytest.fixture(autouse=True)
def _no_kept_connections():
    """A worker keeps its connections for the next task, which would be another test's."""
    yield
    send.close_idle()


@pytest.fixture
def configure(settings):
    """Changes keys of the NOTIFICATIONS setting."""

    def configure(**keys):
        settings.NOTIFICATIONS = settings.NOTIFICATIONS | keys

    return configure


@pytest.fixture
def ana(db):
    return UserFactory(username="ana", first_name="Ana")


@pytest.fixture
def ben(db):
    return UserFactory(username="ben", first_name="Ben")


# Real processes


@pytest.fixture(scope="session")
def shared_web(django_db_setup):
    with closing(Web()) as first, closing(Web()) as second:
        yield first, second


@pytest.fixture(scope="session")
def shared_worker(django_db_setup):
    with closing(Worker()) as worker:
        yield worker.start(wait=False)


@pytest.fixture
def web(shared_web, transactional_db):
    with _lent(shared_web[0]) as process:
        yield process


@pytest.fixture
def second_web(shared_web, transactional_db):
    with _lent(shared_web[1]) as process:
        yield process


@pytest.fixture
def worker(shared_worker, transactional_db):
    with _lent(shared_worker) as process:
        yield process
        # A job that outlived its test would write into the next one.
        with suppress(TimeoutError):
            wait_until(lambda: not process.running or not _unfinished_jobs().exists(), timeout=5)


@contextmanager
def _lent(process):
    """Starts a shared process if need be, and adds what it prints to the report of a failed test."""
    printed_before = len(process.output)
    yield process.start()
    process.thaw()
    print(process.output[printed_before:], end="")


def _unfinished_jobs():
    """Due or leased. A job that is put off to a later time has a `lock` in the future too."""
    now = timezone.now()
    lease_ends = now + timedelta(seconds=settings.Q_CLUSTER["retry"])
    leased = OrmQ.objects.filter(lock__range=(lease_ends - timedelta(seconds=10), lease_ends))
    return OrmQ.objects.filter(lock__lte=now) | leased


# Browsers


@pytest.fixture(scope="session")
def chromium():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def caching_chromium(chromium):
    """With the back/forward cache, which users have and Playwright turns off."""
    with launch(chromium.browser_type, ignore_default_args=["--disable-back-forward-cache"]) as browser:
        yield browser


@pytest.fixture(scope="session")
def node_modules():
    """The folder with the packages of package.json."""
    return npm.install()


@pytest.fixture
def new_context(chromium, request):
    """`new_context(url, user=None, **options)`: a browser profile of its own, signed in at `url`."""
    with ExitStack() as contexts:

        def make(url, user=None, back_forward_cache=False, **options):
            browser = request.getfixturevalue("caching_chromium") if back_forward_cache else chromium
            context = browser.new_context(base_url=url, **options)
            contexts.callback(context.close)
            context.set_default_timeout(TIMEOUT_MS)
            if user:
                cookies = cookies_for(user).items()
                context.add_cookies([{"name": name, "value": value, "url": url} for name, value in cookies])
            return context

        yield make


@pytest.fixture
def page_for(web, new_context):
    """`page_for(user, path=None, **options)`: a tab on `web` in a new context. `user` may be None."""

    def make(user, path=None, **options):
        page = new_context(web.url, user, **options).new_page()
        if path:
            page.goto(path)
        return page

    return make
