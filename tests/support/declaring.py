"""Types that exist for one test only. Import the fixture into a conftest.py."""

import pytest

from notifications import ON, NotificationType
from notifications.types import registry


@pytest.fixture
def declare(monkeypatch):
    monkeypatch.setattr(registry, "declared", dict(registry.declared))

    def declare(name="sample", bases=(NotificationType,), **attributes):
        return type("Sample", bases, {"name": name, "text": "Hi", "channels": {"inbox": ON}, **attributes})

    return declare
