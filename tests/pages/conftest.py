import pytest


@pytest.fixture
def signed_in(client, ana):
    """Ana's client."""
    client.force_login(ana)
    return client
