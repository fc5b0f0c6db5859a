import pytest

from tests.pages.conversation import issue  # noqa: F401
from tests.support.declaring import declare  # noqa: F401


@pytest.fixture
def signed_in(client, ana):
    """Ana's client."""
    client.force_login(ana)
    return client


@pytest.fixture
def bare(settings):
    """The app's own base template, in place of the site's."""
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": []}]


@pytest.fixture
def templates(settings):
    """A dict of the host's own templates."""
    own, loader = {}, "django.template.loaders.{}.Loader".format
    [engine] = settings.TEMPLATES
    loaders = [(loader("locmem"), own), loader("filesystem"), loader("app_directories")]
    settings.TEMPLATES = [{**engine, "APP_DIRS": False, "OPTIONS": {**engine["OPTIONS"], "loaders": loaders}}]
    return own
