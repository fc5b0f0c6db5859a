"""Every read and write of the app's tables. docs/architecture.md follows a notification through these modules."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def modules_on_demand(package: str) -> Callable[[str], Any]:
    """The modules import models, and the public names that use them must import before the apps are loaded."""

    def module(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"{package}.{name}")

    return module


__getattr__ = modules_on_demand(__name__)
