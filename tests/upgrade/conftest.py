"""Opens a database that a release wrote, in place of the run's own."""

from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.serialization import load_der_private_key
from django.contrib.auth import get_user_model
from django.core.management import call_command

from config.mail import mail_settings
from tests.support.mail_server import MailServer
from tests.support.push_service import PushService, decode, trust
from tests.support.servers import empty_database
from tests.upgrade.dumps import connected_to, copy_database, load, released_files
from tests.upgrade.formats.write import COMMITS, KEYS


def browser_at(push_service, name, keys):
    browser = push_service.subscribe(token=name)
    browser.private_key = load_der_private_key(bytes.fromhex(keys["key"]), None)
    browser.auth, browser.public_key = bytes.fromhex(keys["auth"]), decode(keys["p256dh"])
    return browser


@pytest.fixture(params=COMMITS, ids="format {}".format)
def released_format(request):
    """Each released format in turn, unless a module or a test names one."""
    return request.param


@pytest.fixture(scope="module")
def push_service():
    """One for the module, since its address is in `migrated_copies`. Each test has browsers of its own."""
    with PushService() as service:
        yield service


@pytest.fixture(scope="module")
def migrated_copies():
    """For each format, the URL of a database just after `migrate`, and its facts."""
    return {}


@pytest.fixture
def released(
    released_format,
    push_service,
    servers,
    django_db_setup,
    django_db_blocker,
    tmp_path,
    settings,
    monkeypatch,
):
    """The released database, not yet migrated, with the mail server and the browsers that it delivers to."""
    with MailServer() as smtp:
        dump, facts = released_files(released_format, push_service.host)
        url = empty_database(servers, tmp_path)
        load(dump, url)
        browsers = {name: browser_at(push_service, name, keys) for name, keys in facts["browsers"].items()}

        settings.SECRET_KEY = KEYS["SECRET_KEY"]
        monkeypatch.setattr("django_q.conf.Conf.SECRET_KEY", KEYS["SECRET_KEY"])  # It keeps a copy.
        settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"VAPID_PRIVATE_KEY": KEYS["VAPID_PRIVATE_KEY"]}
        for name, value in mail_settings(smtp.url).items():
            setattr(settings, name, value)
        for name, value in trust().items():
            monkeypatch.setenv(name, value)
        env = {**KEYS, "DATABASE_URL": url, "EMAIL_URL": smtp.url}
        with django_db_blocker.unblock(), connected_to(url):
            yield SimpleNamespace(facts=facts, smtp=smtp, browsers=browsers, url=url, env=env)


@pytest.fixture
def upgraded(released, released_format, migrated_copies, servers, tmp_path_factory):
    """The same after `migrate`, with each user by name. That takes seconds, so a module's later tests get a copy."""
    if released_format in migrated_copies:
        url, released.facts = migrated_copies[released_format]
        copy_database(url, released.url)
    else:
        call_command("migrate", verbosity=0)
        url = empty_database(servers, tmp_path_factory.mktemp("migrated"))
        copy_database(released.url, url)
        migrated_copies[released_format] = url, released.facts
    vars(released).update({user.username: user for user in get_user_model().objects.all()})
    return released
