"""Every read and write of the app's tables. docs/architecture.md follows a notification through these modules."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # The modules import models, and the public names that use them must import before the apps are loaded.
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
