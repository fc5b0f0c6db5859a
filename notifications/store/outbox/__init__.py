"""What waits to leave by push, mail or a host's channel. `deliveries` puts it in, `leasing` takes it out as
`messages` after a `fresh_look`, and `settling` records how it fared.
"""

from notifications.store import modules_on_demand

__getattr__ = modules_on_demand(__name__)
