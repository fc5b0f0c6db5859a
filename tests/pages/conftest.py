import pytest


@pytest.fixture
def signed_in(client, ana):
    """Ana's client."""
    client.force_login(ana)
    return client


@pytest.fixture
def bare(settings):
    """The app's own base template, in place of the site's."""
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": []}]
