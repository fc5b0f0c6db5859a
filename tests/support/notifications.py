from importlib import import_module
from pkgutil import iter_modules

from tests.support import types

for module in iter_modules(types.__path__):
    import_module(f"{types.__name__}.{module.name}")
