"""Work that outlasts a request: `jobs` and their kinds, the sweep, and how django-q is asked to run them."""

from notifications.store import modules_on_demand

__getattr__ = modules_on_demand(__name__)
