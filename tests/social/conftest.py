import pytest

from social import activities
from tests.support.factories import UserFactory


@pytest.fixture
def cleo(db):
    """A private account."""
    return UserFactory(username="cleo", first_name="Cleo", is_private=True)


@pytest.fixture
def run(ana):
    """A public activity."""
    return activities.create(ana, title="A run")
