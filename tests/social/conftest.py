import pytest

from tests.support.factories import UserFactory


@pytest.fixture
def cleo(db):
    """A private account."""
    return UserFactory(username="cleo", first_name="Cleo", is_private=True)
