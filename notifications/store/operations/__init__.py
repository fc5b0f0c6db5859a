"""What the admin and the management commands read, repair and import."""

from notifications.store import modules_on_demand

__getattr__ = modules_on_demand(__name__)
